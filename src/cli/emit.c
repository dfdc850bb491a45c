// `weft emit`: runs a script on the CPU, and writes out each kernel that it calls: the library's code for
// each of its loops, or a whole that stands alone, or both.
// Files are written after every call, because a script may end in os.exit.
#include "codegen/gpu/emit.h"
#include "base/file.h"
#include "cli/cli.h"
#include "codegen/cpu/listing.h"
#include "dsl/kernels/kernel.h"
#include "export/export.h"
#include "schedule/derived.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  const char *target, *extension;
  bool (*generate)(const Variant *variant, int kind, Blob *text, Error *error);
  int kind;
} Format;

static bool generate_cpu(const Variant *variant, int kind, Blob *text, Error *error) {
  return cpu_listing(variant, kind, text, error);
}

static bool generate_gpu(const Variant *variant, int kind, Blob *text, Error *error) {
  text->data = gpu_emit(variant, kind, error);
  if (text->data) text->bytes = strlen(text->data);
  return text->data;
}

static const Format formats[] = {
    {"cpu", "c", generate_cpu, CPU_LISTING_C},
    {"cpu", "s", generate_cpu, CPU_LISTING_ASSEMBLY},
    {"cuda", "cu", generate_gpu, DIALECT_CUDA},
    {"hip", "hip", generate_gpu, DIALECT_HIP},
};

static const struct Export {
  const char *target, *extension;
  Dialect dialect;
} exports[] = {
    {"openmp", "c", DIALECT_OPENMP},   {"openmp-target", "c", DIALECT_OPENMP_TARGET},
    {"openacc", "c", DIALECT_OPENACC}, {"cuda", "cu", DIALECT_CUDA},
    {"hip", "hip", DIALECT_HIP},
};

// Tables in the registry.
static const char WRITTEN[] = "weft.emit.written"; // the digests of the variants and exports so far
static const char NAMES[] = "weft.emit.names";     // that files have

static const Request *current;

// Adds the string on top of the stack to that set, and says whether it is new there.
static bool add_to_set(lua_State *L, const char *set) {
  luaL_getsubtable(L, LUA_REGISTRYINDEX, set);
  const char *key = lua_tostring(L, -2);
  bool seen = member_boolean(L, -1, key);
  lua_pushboolean(L, true);
  lua_setfield(L, -2, key);
  lua_pop(L, 1);
  return !seen;
}

// A failure ends the process, since the script might catch an error and carry on.
static void write_file(lua_State *L, const char *stem, const char *extension, const void *text,
                       size_t bytes) {
  const char *path = lua_pushfstring(L, "%s/%s.%s", current->out, stem, extension);
  FILE *file = fopen(path, "w");
  if (!file || fwrite(text, 1, bytes, file) != bytes || fclose(file) != 0)
    exit(complain(EXIT_FAILURE, "cannot write %s: %s", path, strerror(errno)));
  fprintf(stderr, "wrote %s\n", path);
  lua_pop(L, 1);
}

// Pushes an unused name for files: the kernel's own, made an identifier in C and Fortran, and a number if it
// is to have one or needs one.
static const char *push_stem(lua_State *L, bool numbered) {
  char name[48];
  const char *own = kernel_name(L, 1);
  snprintf(name, sizeof name, "%s%s", isalpha((unsigned char)*own) ? "" : "k", own);
  for (char *c = name; *c; c++) *c = isalnum((unsigned char)*c) ? (char)tolower(*c) : '_';
  for (int number = 1;; number++) {
    const char *stem = lua_pushfstring(L, numbered ? "%s_%d" : number > 1 ? "%s_v%d" : "%s", name, number);
    if (add_to_set(L, NAMES)) return stem;
    lua_pop(L, 1);
  }
}

static bool is_new(lua_State *L, Digest digest) {
  lua_pushfstring(L, "%I %I", (lua_Integer)digest.low, (lua_Integer)digest.high);
  bool fresh = add_to_set(L, WRITTEN);
  lua_pop(L, 1);
  return fresh;
}

static void write_variant(lua_State *L, const Format *format, const char *stem, const Variant *variant) {
  Blob text;
  Error error;
  if (!format->generate(variant, format->kind, &text, &error))
    exit(complain(EXIT_FAILURE, "cannot make %s.%s: %s", stem, format->extension, error.message));
  write_file(L, stem, format->extension, text.data, text.bytes);
  free(text.data);
}

static void write_variants(lua_State *L, const char *target, const Task *task) {
  for (const Variant *variant = task->variants; variant; variant = variant->next) {
    if (variant->state != VARIANT_BUILT || !is_new(L, variant->digest)) continue;
    const char *stem = push_stem(L, true);
    for (const Format *format = formats; format < formats + COUNT_OF(formats); format++)
      if (strcmp(format->target, target) == 0) write_variant(L, format, stem, variant);
    lua_pop(L, 1);
  }
  for (const Task *derived = NULL; (derived = derived_next(task, derived));)
    write_variants(L, target, derived);
}

static void write_export(lua_State *L, const struct Export *export, const Routine *routine,
                         const Word *samples) {
  ExportRequest request = {kernel_name(L, 1), export->dialect, routine, samples};
  Digest digest;
  Error error;
  if (!export_digest(&request, &digest, &error)) exit(complain(EXIT_FAILURE, "%s", error.message));
  if (!is_new(L, digest)) return;

  Arena arena = {0};
  ExportFiles files;
  request.name = push_stem(L, false);
  if (!export_kernel(&arena, &request, &files, &error))
    exit(complain(EXIT_FAILURE, "cannot export %s: %s", request.name, error.message));
  write_file(L, request.name, export->extension, files.source, strlen(files.source));
  write_file(L, request.name, "h", files.header, strlen(files.header));
  write_file(L, lua_pushfstring(L, "%s_kernel", request.name), "f90", files.fortran, strlen(files.fortran));
  arena_free(&arena);
  lua_pop(L, 2);
}

static const struct Export *export_for(const char *target) {
  for (int k = 0; k < COUNT_OF(exports); k++)
    if (strcmp(exports[k].target, target) == 0) return &exports[k];
  return NULL;
}

static bool call_and_emit(lua_State *L, Routine *routine, Invocation *call) {
  bool succeeded = routine_invoke(routine, routine->plan, call);
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  VEC_EACH (task, plan_program(routine->plan)->tasks) write_variants(L, current->target, task);
  if (export_for(current->target)) write_export(L, export_for(current->target), routine, call->inputs);
  return succeeded;
}

static int emit_script(lua_State *L) {
  current = lua_touserdata(L, 1);
  session_of(L)->watcher = call_and_emit;
  script_main(L);
  if (lua_getfield(L, LUA_REGISTRYINDEX, NAMES) == LUA_TNIL)
    complain(EXIT_SUCCESS,
             "nothing was written: only the kernels that the script calls are, so call each once");
  return 0;
}

int command_emit(const Request *request) {
  if (!request->target || !request->out) return complain(EXIT_USAGE, "emit needs --target and --out");
  bool known = export_for(request->target);
  for (int k = 0; k < COUNT_OF(formats); k++) known |= strcmp(formats[k].target, request->target) == 0;
  if (!known)
    return complain(EXIT_USAGE,
                    "there is no target '%s'; there are cpu, cuda, hip, openmp, openmp-target and openacc",
                    request->target);
  if (!folder_make(request->out, 0777))
    return complain(EXIT_FAILURE, "cannot make the folder %s: %s", request->out, strerror(errno));
  Request on_cpu = *request;
  on_cpu.device = "cpu";
  return script_run(&on_cpu, emit_script);
}
