#include "codegen/gpu/emit.h"
#include "export/exporter.h"
#include "runtime/run.h"

#include <string.h>

static const char *const flags[] = {
    [DIALECT_CUDA] = "nvcc -O3 --fmad=false -arch=native",
    [DIALECT_HIP] = "hipcc -O3 -ffp-contract=off -std=c++17",
    [DIALECT_OPENMP] = "gcc -O3 -march=native -ffp-contract=off -fopenmp",
    [DIALECT_OPENMP_TARGET] = "gcc -O3 -march=native -ffp-contract=off -fopenmp",
    [DIALECT_OPENACC] = "gcc -O3 -march=native -ffp-contract=off -fopenacc",
};

typedef struct {
  Exporter exporter;
  ExportFiles *files;
} Job;

static void write_files(void *data) {
  Exporter *e = &((Job *)data)->exporter;
  ExportFiles *files = ((Job *)data)->files;
  e->source = source_new(e->arena, e->request->dialect, true);
  export_host_code(e);
  export_interface(e, files);
  export_support(e);
  files->source = text_format(e->arena,
                              "// The kernel %s, exported by weft. Its loops follow the helpers. To build "
                              "it, for instance:\n//   %s -c\n%s",
                              e->request->name, flags[e->request->dialect], source_finish(e->source));
}

bool export_kernel(Arena *arena, const ExportRequest *request, ExportFiles *files, Error *error) {
  const Plan *plan = request->routine->plan;
  Job job = {{.arena = arena, .request = request, .program = &plan->program, .options = &plan->options},
             files};
  if (!arena_protect(arena, write_files, &job, error)) return false;
  return !dialect_is_gpu(request->dialect) || gpu_check_source(files->source, request->dialect, error);
}

typedef struct {
  Arena arena;
  const ExportRequest *request;
  Digest digest;
} Summary;

static void summarise(void *data) {
  Summary *s = data;
  const Program *program = &s->request->routine->plan->program;
  IrFunction host = *program->host;
  host.arena = &s->arena;
  s->digest = digest_add(ir_digest(&host), s->request->name, strlen(s->request->name));
  VEC_EACH (task, program->tasks) s->digest = digest_add(s->digest, &task->digest, sizeof task->digest);
  VEC_EACH (param, host.params) {
    const Array *sample = s->request->samples[param->imm.i].pointer;
    if (param->array) s->digest = digest_add(s->digest, sample->order, (size_t)sample->rank);
  }
}

bool export_digest(const ExportRequest *request, Digest *digest, Error *error) {
  Summary summary = {.request = request};
  bool done = arena_protect(&summary.arena, summarise, &summary, error);
  arena_free(&summary.arena);
  *digest = summary.digest;
  return done;
}
