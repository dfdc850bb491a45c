// Builds variants for a GPU, and launches them.
#include "runtime/gpu/private.h"
#include "runtime/gpu/tiles.h"
#include "runtime/transfer.h"
#include "schedule/promise.h"

#include <stdlib.h>
#include <string.h>

enum {
  LINE_BYTES = 128,       // of the cache
  WORTH_ALIGNING = 512,   // cells along the fastest axis
  BIN_WORDS = 4096,       // of shared memory, for all of a kernel's histograms
  COPIED_BIN_WORDS = 2048 // copies of a cell are added only up to here
};

// A variant's `code` is a list of these: first for the usual shape, then for any that schedules have asked
// for. Variants that are built together, and are equal, share one list.
typedef struct Code {
  struct Code *_Atomic next;
  int users; // variants, if it is the first of its list
  Arena arena;
  const Variant *variant;
  Dialect platform;
  GpuShape shape;
  GpuLoop *loop;
  IrNodes host_values; // what the host must compute for a launch, in order
  char *source;        // from malloc
  GpuKernel *kernel;
} Code;

// ---- Building

static IrNodes find_host_values(Arena *arena, const GpuLoop *loop) {
  IrNodes nodes = loop->function->nodes, found = {0};
  bool *needed = ARENA_NEW(arena, bool, nodes.count);
  VEC_EACH (line, loop->lines) needed[line->in[0]->id] = true;
  if (loop->aligning) needed[loop->aligning->in[0]->id] = needed[loop->aligning->in[1]->id] = true;
  for (int id = nodes.count - 1; id >= 0; id--)
    for (int k = 0; needed[id] && ir_ops[nodes.at[id]->op].class != IR_LEAF && k < nodes.at[id]->count; k++)
      needed[nodes.at[id]->in[k]->id] |= !ir_is_statement(nodes.at[id]);
  VEC_EACH (n, nodes)
    if (needed[n->id]) VEC_PUSH(arena, found, n);
  return found;
}

static void translate(void *data) {
  Code *code = data;
  code->loop = gpu_lower(&code->arena, code->variant, code->shape);
  code->host_values = find_host_values(&code->arena, code->loop);
  Arena before = code->arena;
  Source *source = source_new(&code->arena, code->platform, false);
  gpu_print_kernel(source, code->loop,
                   gpu_entry_heading(&code->arena, code->loop->most_threads, code->loop->least_blocks));
  code->source = strdup(source_finish(source));
  arena_rewind(&code->arena, before);
  if (!code->source) arena_raise(&code->arena, WEFT_NO_MEMORY, "not enough memory");
}

static void free_codes(Device *device, Code *code) {
  if (code && --code->users) return;
  while (code) {
    Code *next = code->next;
    gpu_kernel_release(device, code->kernel);
    arena_free(&code->arena);
    free(code->source);
    free(code);
    code = next;
  }
}

// Not yet compiled.
static Code *code_new(Device *device, const Variant *variant, GpuShape shape, Error *error) {
  Code *code = malloc(sizeof *code);
  if (!code) {
    fail_memory(error);
    return NULL;
  }
  *code = (Code){.users = 1, .variant = variant, .platform = gpu_dialect(device), .shape = shape};
  if (arena_protect(&code->arena, translate, code, error)) return code;
  free_codes(device, code);
  return NULL;
}

static bool have_same_code(const Variant *a, const Variant *b) {
  return digest_equal(a->digest, b->digest) && !a->task->promised && !b->task->promised &&
         a->recipe.port_count == b->recipe.port_count &&
         (!a->recipe.port_count ||
          !memcmp(a->recipe.ports, b->recipe.ports, sizeof(Port) * (size_t)a->recipe.port_count));
}

bool gpu_build(Device *device, Variant *const *variants, int count, Error *error) {
  Code **codes = calloc((size_t)count + 1, sizeof *codes);
  const char **sources = calloc((size_t)count + 1, sizeof *sources);
  GpuKernel **kernels = calloc((size_t)count + 1, sizeof *kernels);
  bool ok = (codes && sources && kernels) || fail_memory(error);
  for (int i = 0; ok && i < count; i++) {
    int twin = 0;
    while (twin < i && !have_same_code(variants[twin], variants[i])) twin++;
    if (twin < i) codes[twin]->users++;
    codes[i] = twin < i ? codes[twin] : code_new(device, variants[i], gpu_shape(&(Schedule){0}), error);
    ok = codes[i];
    if (ok) sources[i] = codes[i]->source;
  }
  ok = ok && gpu_kernels_obtain(device, sources, kernels, count, error);
  for (int i = 0; codes && i < count; i++) {
    if (ok) {
      gpu_kernel_release(device, codes[i]->kernel);
      codes[i]->kernel = kernels[i];
      variants[i]->code = codes[i];
    } else {
      free_codes(device, codes[i]);
    }
  }
  free(codes);
  free(sources);
  free(kernels);
  return ok;
}

void gpu_forget(Device *device, Variant *variant) {
  free_codes(device, variant->code);
  variant->code = NULL;
}

static const Code *code_for(Device *device, const Variant *variant, GpuShape shape, Error *error) {
  Code *usual = variant->code;
  for (Code *code = usual; code; code = code->next)
    if (code->shape.rows == shape.rows && code->shape.batch == shape.batch &&
        code->shape.most_threads == shape.most_threads && code->shape.wide == shape.wide)
      return code;

  Code *code = code_new(device, variant, shape, error);
  if (!code || !gpu_kernels_obtain(device, (const char *[]){code->source}, &code->kernel, 1, error)) {
    free_codes(device, code);
    return NULL;
  }
  Code *next = usual->next;
  do code->next = next;
  while (!atomic_compare_exchange_weak(&usual->next, &next, code));
  return code;
}

// ---- Launching

typedef struct {
  Word memory, cells, offset;
} Line;

// A launch's arguments, as loop.h lists them. Its lists lie in the queue's `words`.
typedef struct {
  const GpuLoop *loop;
  const GpuKernel *kernel;
  Word *ports, *packed, *values; // the last by id
  Line *lines;
  GpuBins *bins;
  GpuParameter *parameters;
  GpuLink link;
  GpuResult *results;
  GpuBox box;
  GpuTiles tiles;
  unsigned shared_bytes;
} Arguments;

enum { FIXED_PARAMETERS = 5 + MAX_RANK };

static bool find_room(GpuQueue *q, Arguments *a, int ports, Error *error) {
  const GpuLoop *loop = a->loop;
  size_t parameters =
      FIXED_PARAMETERS + loop->bindings.count + 3 * loop->lines.count + loop->histograms.count;
  size_t bytes = sizeof(Word) * (ports + 1 + loop->bindings.count + loop->function->nodes.count) +
                 sizeof(Line) * loop->lines.count + sizeof(GpuBins) * loop->histograms.count +
                 sizeof(GpuParameter) * parameters;
  if (bytes > q->words.bytes) {
    void *grown = realloc(q->words.data, bytes);
    if (!grown) return fail_memory(error);
    q->words = (Reserve){grown, bytes};
  }
  a->ports = q->words.data;
  a->packed = a->ports + ports + 1;
  a->values = a->packed + loop->bindings.count;
  a->lines = (Line *)(a->values + loop->function->nodes.count);
  a->bins = (GpuBins *)(a->lines + loop->lines.count);
  a->parameters = (GpuParameter *)(a->bins + loop->histograms.count);
  return true;
}

// What only a running kernel knows counts as zero: that gives the first iteration, which will do for
// aligning.
static void compute_host_values(const Code *code, Arguments *a) {
  VEC_EACH (n, code->host_values) {
    Word *value = &a->values[n->id], in[3] = {0};
    if (ir_ops[n->op].class == IR_LEAF || ir_is_statement(n) || n->op == IR_FINAL) {
      *value = n->op == IR_CONST ? n->imm : n->op == IR_PARAM ? a->packed[n->imm.i] : (Word){0};
      continue;
    }
    for (int k = 0; k < n->count; k++) in[k] = a->values[n->in[k]->id];
    *value = ir_evaluate(n->op, n->type, n->in[0]->type, in[0], in[1], in[2]);
  }
}

static int64_t skew(const Arguments *a) {
  const IrNode *store = a->loop->aligning;
  if (!store || a->box.count[0] < WORTH_ALIGNING) return 0;
  uint64_t bytes = cell_bytes(store->in[0]->array->cell);
  uint64_t address =
      (uint64_t)a->values[store->in[0]->id].i + (uint64_t)a->values[store->in[1]->id].i * bytes;
  return (int64_t)(address % LINE_BYTES / bytes);
}

static bool measure_lines(Arguments *a, Error *error) {
  IrNodes lines = a->loop->lines;
  for (int k = 0; k < lines.count; k++) {
    int64_t cells = a->lines[k].cells.i = max64(a->values[lines.at[k]->in[0]->id].i, 0);
    if (cells > INT64_MAX / (int)sizeof(Word) / GPU_MOST_THREADS / lines.count)
      return fail(error, WEFT_NO_MEMORY, "not enough memory for a temp of %lld cells", (long long)cells);
    a->box.line_bytes += round_up(cells * cell_bytes(lines.at[k]->array->cell), sizeof(Word));
  }
  return true;
}

// With no scratch, they go in shared memory.
static void place_lines(Arguments *a, char *scratch) {
  IrNodes lines = a->loop->lines;
  int64_t words = 0; // of one thread
  for (int k = 0; k < lines.count; k++) {
    a->lines[k].offset.i = words * a->tiles.threads;
    a->lines[k].memory.pointer =
        scratch ? scratch + sizeof(Word) * a->lines[k].offset.i * a->tiles.blocks : NULL;
    words += ceil_div(a->lines[k].cells.i * cell_bytes(lines.at[k]->array->cell), sizeof(Word));
  }
  if (a->tiles.shares_lines) a->shared_bytes = (unsigned)(sizeof(Word) * words * a->tiles.threads);
}

static void place_bins(Arguments *a) {
  IrNodes histograms = a->loop->histograms;
  uint64_t words = 0;
  for (int k = 0; k < histograms.count; k++) {
    const Array *array = a->ports[a->loop->bindings.at[histograms.at[k]->in[0]->imm.i].param].pointer;
    int64_t lowest, highest;
    GpuBins *bins = &a->bins[k];
    *bins = (GpuBins){.copies = 1, .offset = words};
    if (!array_span(array, &lowest, &highest) || highest - lowest >= BIN_WORDS / histograms.count) continue;
    bins->lowest = lowest;
    bins->cells = (uint32_t)(highest - lowest + 1);
    while ((int)bins->copies < a->box.lanes &&
           2 * bins->copies * bins->cells * histograms.count <= COPIED_BIN_WORDS)
      bins->copies *= 2;
    words += bins->cells * bins->copies;
  }
  a->shared_bytes = (unsigned)(words * sizeof(Word));
}

static int list_parameters(GpuQueue *q, Arguments *a) {
  const GpuLoop *loop = a->loop;
  GpuParameter *next = a->parameters;
  for (int k = 0; k < loop->bindings.count; k++) *next++ = GPU_PARAMETER(a->packed[k]);
  *next++ = GPU_PARAMETER(a->link);
  if (loop->rank) {
    *next++ = GPU_PARAMETER(a->tiles.tiles);
    *next++ = GPU_PARAMETER(a->box.skew);
  }
  for (int axis = 0; axis < loop->rank; axis++) *next++ = GPU_PARAMETER(a->tiles.axes[axis]);
  if (loop->function->results.count) {
    *next++ = GPU_PARAMETER(q->partials.data);
    *next++ = GPU_PARAMETER(a->results);
  }
  for (int k = 0; k < loop->lines.count; k++) {
    *next++ = GPU_PARAMETER(a->lines[k].memory);
    *next++ = GPU_PARAMETER(a->lines[k].cells);
    *next++ = GPU_PARAMETER(a->lines[k].offset);
  }
  for (int k = 0; k < loop->histograms.count; k++) *next++ = GPU_PARAMETER(a->bins[k]);
  return (int)(next - a->parameters);
}

static bool prepare(GpuQueue *q, const Dispatch *dispatch, GpuShape shape, Arguments *a, Error *error) {
  Device *device = q->queue.device;
  const Code *code = code_for(device, dispatch->variant, shape, error);
  if (!code) return false;
  const GpuLoop *loop = code->loop;
  a->loop = loop;
  a->kernel = code->kernel;
  a->box = (GpuBox){.count = dispatch->count,
                    .lanes = gpu_traits(device)->lanes,
                    .shared_bytes = gpu_traits(device)->shared_bytes * 7 / 8};
  int ports = dispatch->variant->function->params.count;
  if (!find_room(q, a, ports, error)) return false;
  for (int k = 0; k < ports; k++) a->ports[k] = dispatch->arguments[k];
  a->ports[ports].i = 0;
  bindings_pack(&loop->bindings, a->ports, a->packed);
  if (loop->lines.count || (loop->aligning && a->box.count[0] >= WORTH_ALIGNING))
    compute_host_values(code, a);

  a->box.skew = skew(a);
  if (!measure_lines(a, error)) return false;
  gpu_cut_tiles(loop, &a->box, dispatch->schedule, &a->tiles);
  // The spacing of the rows is the last argument, if it is one.
  if (loop->bindings.count && loop->bindings.at[loop->bindings.count - 1].param == ports)
    a->packed[loop->bindings.count - 1].i = a->tiles.spacing;
  place_bins(a);
  return true;
}

static bool is_promising(const GpuQueue *q, const Dispatch *dispatch) {
  return q->queue.may_promise && dispatch->variant->task->promises;
}

static bool place_results(GpuQueue *q, const Dispatch *dispatch, Arguments *a, Error *error) {
  int count = a->loop->function->results.count;
  if (!count) return true;
  bool promises = is_promising(q, dispatch);
  if (!gpu_expect_results(q, promises ? 0 : count, sizeof(Word) * count * a->tiles.blocks, error))
    return false;
  a->results = promises ? gpu_promise(q, dispatch->results, count, error) : q->results.data;
  return a->results != NULL;
}

static bool collect_results(GpuQueue *q, const Dispatch *dispatch, Error *error) {
  IrNodes results = dispatch->variant->function->results;
  if (!results.count || is_promising(q, dispatch)) return true;
  if (!gpu_await_results(q, dispatch->results, results.count, error)) return false;
  for (int k = 0; k < results.count; k++)
    if (results.at[k]->type == IR_F64) dispatch->results[k] = no_promise(dispatch->results[k]);
  return true;
}

static bool has_wide_subscripts(const Dispatch *dispatch) {
  const Variant *variant = dispatch->variant;
  int64_t lowest, highest;
  VEC_EACH (port, variant->function->params) {
    if (port->array && array_span(dispatch->arguments[port->imm.i].pointer, &lowest, &highest) &&
        max64(-lowest, highest) >= GPU_NARROW_LIMIT)
      return true;
  }
  return false;
}

// A warp spans many rows of a thin box. If each thread had several, the cells of one access would lie apart.
static bool is_too_thin_for_rows(const Dispatch *dispatch) {
  enum { THIN = 16, WORTH_A_COMPILE = 1 << 16 };
  const GpuLoop *usual = ((const Code *)dispatch->variant->code)->loop;
  return usual->adjacent && usual->row_axis == 1 && dispatch->count[0] < THIN &&
         dispatch->count[1] >= WORTH_A_COMPILE;
}

static GpuShape shape_for(const Dispatch *dispatch) {
  GpuShape shape = gpu_shape(dispatch->schedule);
  if (!shape.rows && is_too_thin_for_rows(dispatch)) shape.rows = 1;
  shape.wide = has_wide_subscripts(dispatch);
  for (int axis = 0; axis < MAX_RANK; axis++) shape.wide |= dispatch->count[axis] > GPU_NARROW_LIMIT;
  return shape;
}

bool gpu_foresee(Device *device, const Dispatch *dispatch, Error *error) {
  return code_for(device, dispatch->variant, shape_for(dispatch), error) != NULL;
}

static void tell_tuner(const Arguments *a, const Schedule *asked) {
  const GpuLoop *loop = a->loop;
  if (loop->rounds || a->tiles.blocks < (unsigned)a->box.lanes) return;
  int across = (int)a->tiles.axes[0].threads.by;
  schedule_chosen((Schedule){.block_x = across,
                             .block_y = loop->rank > 1 ? (int)a->tiles.threads / across : 0,
                             .rows = loop->is_simple ? loop->rows : 0});
  if (!loop->is_simple)
    schedule_chosen((Schedule){
        .batch = asked->batch > 0 ? asked->batch : loop->batch,
        .resident = loop->sweeps ? (int)(a->tiles.blocks * a->tiles.threads / GPU_PROCESSORS) : 0});
}

static bool overruns_cache(const Gpu *gpu, const Dispatch *dispatch, const GpuLoop *loop) {
  double bytes = 0, iterations = 1;
  for (int axis = 0; axis < loop->rank; axis++) iterations *= (double)dispatch->count[axis];
  VEC_EACH (port, dispatch->variant->function->params) {
    if (!port->array) continue;
    double cells = (double)array_cells(dispatch->arguments[port->imm.i].pointer);
    bytes += (loop->is_simple && iterations < cells ? iterations : cells) * cell_bytes(port->array->cell);
  }
  return bytes >= gpu->traits.cache_bytes / 2.0;
}

// A loop that overruns the cache leaves its last cells there, so the next such loop had best begin with them.
static bool goes_backwards(Gpu *gpu, const GpuLoop *loop) {
  bool backwards = loop->reverses && gpu->went_forwards;
  gpu->went_forwards = !backwards;
  return backwards;
}

bool gpu_dispatch(Queue *queue, const Dispatch *dispatch, Error *error) {
  Device *device = queue->device;
  GpuQueue *q = (GpuQueue *)queue;
  const Variant *variant = dispatch->variant;
  GpuShape shape = shape_for(dispatch);
  Arguments a;
  if (!prepare(q, dispatch, shape, &a, error)) return false;
  if (!shape.wide && a.tiles.tiles >= GPU_NARROW_LIMIT) {
    shape.wide = true;
    if (!prepare(q, dispatch, shape, &a, error)) return false;
  }
  tell_tuner(&a, dispatch->schedule);
  if (!gpu_run_formula(queue, error) || !place_results(q, dispatch, &a, error)) return false;

  size_t scratch_bytes =
      a.tiles.shares_lines ? 0 : (size_t)a.box.line_bytes * a.tiles.blocks * a.tiles.threads;
  char *scratch = scratch_bytes ? device->ops->allocate(device, queue, scratch_bytes, error) : NULL;
  if (scratch_bytes && !scratch) return false;
  place_lines(&a, scratch);

  a.link = gpu_link(queue, variant->faults.count ? variant->faults.at : NULL);
  GpuGrid grid = {{a.tiles.blocks, 1, 1},
                  {a.tiles.threads, 1, 1},
                  a.shared_bytes,
                  .waits = true,
                  .lengthy = overruns_cache(gpu_of(queue), dispatch, a.loop)};
  a.link.backwards = grid.lengthy && goes_backwards(gpu_of(queue), a.loop);
  bool ok = gpu_launch(queue, a.kernel, &grid, a.parameters, list_parameters(q, &a), error);
  if (scratch) device->ops->release(device, queue, scratch, scratch_bytes);
  return ok && collect_results(q, dispatch, error);
}
