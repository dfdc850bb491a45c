// Runs one variant over its whole box: picks the axis for vectors, cuts the box into tiles, and decides
// whether threads and streaming stores will pay.
#include "runtime/cpu/device.h"
#include "split/team.h"

#include "passes/simd.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Work is counted in the rough cycles of CpuCode, several of which pass in a real one.
enum {
  ROW_WORK = 40, // to begin and end a row
  WORTH_CUTTING = 14000,
  WORTH_A_THREAD = 2000, // what each adds to the cost of starting and joining them
  DOUBTFUL = 8,          // times the work that seems worth threads
  SMALL_TILE = 6000,
  LARGE_TILE = 24000,
  HEAVY_BODY = 200,
  LINE_PASSING = 100, // from one core to another
  THIN_ROW = 4,       // cells
  MOST_COMPONENTS = 12,
  FEW_SUM_BLOCKS = 32,       // enough for the threads that a short loop can use
  WORTH_COMPILING = 1 << 21, // code for a thin box
  TILES_PER_THREAD = 8,      // so that one that is held up can be helped
  MOST_SUM_BLOCKS = 512,
  // A stencil keeps a few planes of a few fields in a core's cache. Sums need the same tiles on any machine.
  CELLS_IN_A_ROW = 1 << 13,
  CELLS_IN_A_PLANE = 1 << 14,
  SHORTEST_STREAMED = 128, // cells in a row, whose ends go through the cache
  CUT_MULTIPLE = 64,       // cells, along the vectors' axis
};

// In a virtual machine the C library may report the sum over a whole socket, so the kernel is asked first.
static int64_t cache_bytes(const char *path, int name) {
  char text[32] = "";
  FILE *file = fopen(path, "re");
  int64_t kilobytes = file && fgets(text, sizeof text, file) ? strtoll(text, NULL, 10) : 0;
  if (file) fclose(file);
  return kilobytes > 0 ? kilobytes << 10 : sysconf(name);
}

CpuCaches cpu_caches(void) {
  static _Atomic int64_t core, shared; // asking can take a trip to the hypervisor
  if (!core) {
    int64_t second = cache_bytes("/sys/devices/system/cpu/cpu0/cache/index2/size", _SC_LEVEL2_CACHE_SIZE);
    int64_t third = cache_bytes("/sys/devices/system/cpu/cpu0/cache/index3/size", _SC_LEVEL3_CACHE_SIZE);
    shared = third > 0 ? third : 16 << 20;
    core = second > 0 ? second : 512 << 10;
  }
  return (CpuCaches){core, shared / (team_in_use() ? team_in_use()->on_this_node : 1)};
}

typedef struct {
  const CpuCode *code;
  int rank, lane_axis;
  const int64_t *count;
  int64_t block[MAX_RANK], tiles[MAX_RANK];
  double cost_factor;
} Tiling;

static int rank_of(const Variant *variant) { return variant->loop ? variant->loop->count : 0; }

static double work_of(const CpuCode *code, int rank, const int64_t *count, int lane_axis) {
  if (!rank) return code->cost;
  int64_t vectors = ((count[lane_axis] - 1) >> __builtin_ctz((unsigned)code->lanes)) + 1;
  double work = (double)vectors * code->cost + ROW_WORK;
  for (int axis = 0; axis < rank; axis++)
    if (axis != lane_axis) work *= (double)count[axis];
  return work;
}

// ---- Tiles

static int64_t tile_count(const Tiling *t) {
  int64_t total = 1;
  for (int axis = 0; axis < t->rank; axis++) total *= t->tiles[axis];
  return total;
}

// Into about that many even pieces.
static void cut(Tiling *t, int axis, int64_t pieces) {
  int64_t block = ceil_div(t->count[axis], min64(pieces, t->count[axis]));
  if (axis == t->lane_axis)
    block = round_up(block, block >= 4 * (int64_t)CUT_MULTIPLE ? CUT_MULTIPLE : t->code->lanes);
  t->block[axis] = min64(block, t->count[axis]);
  t->tiles[axis] = ceil_div(t->count[axis], t->block[axis]);
}

static void cut_for_cache(Tiling *t) {
  for (int axis = 0; axis < t->rank; axis++) cut(t, axis, 1);
  if (t->lane_axis > 0) { // the faster axes go round the vectors' loop, and come back to the same lines
    cut(t, t->lane_axis, ceil_div(t->count[t->lane_axis], CELLS_IN_A_ROW / 16));
    return;
  }
  if (t->rank >= 2) cut(t, 0, ceil_div(t->count[0], CELLS_IN_A_ROW));
  if (t->rank >= 3) cut(t, 1, ceil_div(t->count[1], max64(CELLS_IN_A_PLANE / t->block[0], 8)));
}

// Cuts the slowest axes first, and the vectors' axis last.
static void cut_further(Tiling *t, int64_t wanted) {
  for (int axis = t->rank - 1; axis >= -1 && t->rank && tile_count(t) < wanted; axis--) {
    if (axis == t->lane_axis && axis == 0) continue;
    int chosen = axis < 0 ? t->lane_axis : axis;
    cut(t, chosen, ceil_div(wanted, tile_count(t) / t->tiles[chosen]));
  }
}

static int64_t tiles_worth(const Tiling *t, double work_of_each, int64_t most) {
  double tiles = t->cost_factor * work_of(t->code, t->rank, t->count, t->lane_axis) / work_of_each;
  return tiles < (double)most ? (int64_t)tiles : most;
}

static void tile_for_sums(Tiling *t) {
  for (int axis = 0; axis < t->rank; axis++) cut(t, axis, 1);
  if (!tiles_worth(t, WORTH_CUTTING, 1)) return;
  int64_t worth =
      max64(tiles_worth(t, SMALL_TILE, FEW_SUM_BLOCKS), tiles_worth(t, LARGE_TILE, MOST_SUM_BLOCKS));
  cut_for_cache(t);
  cut_further(t, (int64_t)1 << (63 - __builtin_clzll((uint64_t)worth | 1)));
}

// If the slowest axis would give some threads much more than others, it is shared out among teams of them.
static void cut_evenly(Tiling *t, int64_t wanted) {
  int axis = t->rank - 1;
  if (axis < 2 || axis == t->lane_axis || tile_count(t) > 1) return cut_further(t, wanted);
  int64_t count = t->count[axis], pieces = wanted;
  while (pieces % 2 == 0 && 9 * round_up(count, pieces) > 10 * count) pieces /= 2;
  cut(t, axis, pieces);
  t->rank--;
  cut_further(t, wanted / pieces);
  t->rank++;
}

static void tile_for_threads(Tiling *t, const Schedule *schedule, int threads) {
  cut_for_cache(t);
  const int asked[] = {schedule->tile_x, schedule->tile_y, schedule->tile_z};
  for (int axis = 0; axis < t->rank && axis < COUNT_OF(asked); axis++)
    if (asked[axis] > 0) cut(t, axis, ceil_div(t->count[axis], asked[axis]));
  // Small tiles stay with their own thread, whose cache holds their cells from the last loop.
  int64_t each = tiles_worth(t, 8.0 * LARGE_TILE * threads, TILES_PER_THREAD);
  if (threads == 1) return;
  // So do those of a loop over components, if it leaves these whole and cuts the grid as other loops do.
  int rank = t->rank;
  while (t->rank > 2 && t->rank - 1 > t->lane_axis && t->count[t->rank - 1] <= MOST_COMPONENTS &&
         t->tiles[t->rank - 1] == 1)
    t->rank--;
  cut_evenly(t, threads * max64(each, 1));
  t->rank = rank;
  if (tile_count(t) <= threads / 2) cut_further(t, threads);
}

int64_t cpu_blocks(const Variant *variant, const int64_t *count, int64_t *block) {
  Tiling t = {.code = cpu_code(variant), .rank = rank_of(variant), .count = count, .cost_factor = 1};
  tile_for_sums(&t);
  memcpy(block, t.block, sizeof *block * (size_t)t.rank);
  return tile_count(&t);
}

// Of `count` words that lie `stride` apart, in a tree whose left branches are full.
static Word combine(IrOp op, IrType type, const Word *words, int64_t count, int stride) {
  if (count == 1) return *words;
  int64_t half = (int64_t)1 << (63 - __builtin_clzll((uint64_t)count - 1));
  Word left = combine(op, type, words, half, stride);
  Word right = combine(op, type, words + half * stride, count - half, stride);
  return op == IR_ADD && type == IR_F64 ? (Word){.f64 = left.f64 + right.f64}
                                        : ir_evaluate(op, type, type, left, right, left);
}

void cpu_combine(const Variant *variant, const Word *partial, int64_t blocks, Word *results) {
  int count = variant->function->results.count;
  for (int64_t k = 0; k < blocks * count; k += CPU_LINE / sizeof(Word)) __builtin_prefetch(&partial[k]);
  for (int k = 0; k < count; k++) {
    const IrNode *result = variant->function->results.at[k];
    IrReduction reduction = result->op == IR_FINAL ? ir_reduction_of(result->in[0]) : IR_LAST;
    results[k] = reduction == IR_LAST
                     ? partial[k]
                     : combine(ir_reduction_op(reduction), result->type, partial + k, blocks, count);
  }
}

// ---- Choices

// Lanes across rows cost more to load and store, which only very short rows or a heavy body make up for.
bool cpu_is_thin(const Variant *variant, int64_t count) {
  const CpuCode *code = cpu_code(variant);
  return rank_of(variant) > 1 && count <= code->lanes / 2 && (count <= THIN_ROW || code->cost >= HEAVY_BODY);
}

static int choose_lane_axis(const Variant *variant, const int64_t *count, double work) {
  const CpuKernel *kernel = variant->code;
  int best = 0, rank = rank_of(variant);
  if (work < WORTH_COMPILING || !cpu_is_thin(variant, count[0])) return best;
  for (int axis = rank - 1; axis > 0; axis--)
    if (count[axis] >= 2 * (int64_t)kernel->code.lanes) best = axis;
  return best;
}

// Roughly. Of an array that is far larger than the loop, it touches a slice.
static double bytes_touched(const Dispatch *dispatch, const Tiling *t, double iterations) {
  const CpuCode *code = t->code;
  double bytes = 0;
  VEC_EACH (binding, code->bindings) {
    if (binding.what != BIND_ADDRESS) continue;
    const Array *array = dispatch->arguments[binding.param].pointer;
    double cells = 1;
    for (int axis = 0; axis < array->rank; axis++) cells *= (double)array->extent[axis];
    bytes +=
        (cells < iterations * code->cost * t->cost_factor ? cells : iterations) * cell_bytes(array->cell);
  }
  return bytes;
}

// Once the arrays outgrow the cache, a store is evicted before anything reads it.
static bool should_stream(const Dispatch *dispatch, double bytes) {
  if (dispatch->schedule->stream) return dispatch->schedule->stream > 0;
  return dispatch->count[0] >= SHORTEST_STREAMED && bytes > (double)min64(cpu_caches().shared, 64 << 20);
}

// ---- Running

typedef struct {
  Dispatch dispatch; // with short rows joined
  Tiling tiling;
  const Word *packed;
  Word *partial; // the results of each tile
  uint64_t stream, owned;
  bool prefetch;
  CpuCopies copies;
} Sweep;

static bool run_box(CpuWorker *worker, const Sweep *sweep, const Word *packed, int64_t tile) {
  const Variant *variant = sweep->dispatch.variant;
  CpuFrame *frame = &worker->frame;
  frame->stream = sweep->stream;
  frame->owned = sweep->owned;
  frame->prefetch = sweep->prefetch;
  frame->strip = sweep->dispatch.schedule->strip;
  frame->results = sweep->partial ? sweep->partial + tile * variant->function->results.count : NULL;
  return cpu_run_code(worker, variant, sweep->tiling.code, packed);
}

static bool run_whole(CpuWorker *worker, int64_t tile, const void *data) {
  const Sweep *sweep = data;
  memset(worker->frame.low, 0, sizeof worker->frame.low);
  memcpy(worker->frame.high, sweep->dispatch.count, sizeof worker->frame.high);
  return run_box(worker, sweep, sweep->packed, tile);
}

static bool run_tile(CpuWorker *worker, int64_t tile, const void *data) {
  const Sweep *sweep = data;
  const Tiling *t = &sweep->tiling;
  int64_t rest = tile;
  for (int axis = 0; axis < t->rank; rest /= t->tiles[axis++]) {
    worker->frame.low[axis] = rest % t->tiles[axis] * t->block[axis];
    worker->frame.high[axis] = worker->frame.low[axis] +
                               min64(t->block[axis], sweep->dispatch.count[axis] - worker->frame.low[axis]);
  }
  if (!sweep->copies.ports) return run_box(worker, sweep, sweep->packed, tile);
  Word packed[t->code->bindings.count + 1];
  memcpy(packed, sweep->packed, sizeof(Word) * (size_t)t->code->bindings.count);
  cpu_copies_bind(&sweep->copies, &sweep->dispatch, t->code, worker->index, packed);
  return run_box(worker, sweep, packed, tile);
}

static void tell_tuner(const Sweep *sweep, int threads) {
  const Tiling *t = &sweep->tiling;
  const Variant *variant = sweep->dispatch.variant;
  bool has_columns = false, has_tiles = !variant->function->results.count;
  VEC_EACH (statement, variant->loop->loop->body) has_columns |= statement->op == IR_FOR;
  int strip = sweep->dispatch.schedule->strip;
  schedule_chosen((Schedule){.tile_y = has_tiles && t->rank > 2 ? (int)min64(t->block[1], INT_MAX) : 0,
                             .strip = !has_columns ? 0
                                      : strip > 0  ? (int)min64(strip, SIMD_WIDEST_STRIP)
                                                   : SIMD_WIDEST_STRIP / 4,
                             .stream = sweep->stream ? 1 : -1,
                             .threads = threads > 1 ? threads : 0});
}

static bool run_tiles(Queue *queue, Sweep *sweep, int threads, Error *error) {
  const Dispatch *dispatch = &sweep->dispatch;
  Tiling *t = &sweep->tiling;
  int results = dispatch->variant->function->results.count;
  results ? tile_for_sums(t) : tile_for_threads(t, dispatch->schedule, threads);
  int64_t tiles = tile_count(t);
  sweep->partial = results ? cpu_borrow(sizeof(Word) * (size_t)results * (size_t)tiles) : NULL;
  if (results && !sweep->partial) return fail_memory(error);

  double iterations = 1;
  for (int axis = 0; axis < t->rank; axis++) iterations *= (double)t->count[axis];
  if (tiles == 1) threads = 1;
  double bytes = bytes_touched(dispatch, t, iterations);
  sweep->stream = should_stream(dispatch, bytes) ? UINT64_MAX : 0;
  sweep->prefetch = bytes > 2.0 * threads * (double)cpu_caches().core;
  tell_tuner(sweep, threads);
  sweep->copies = cpu_copies_new(dispatch, threads, iterations);
  sweep->owned = threads == 1 ? UINT64_MAX : sweep->copies.ports;
  if (threads > 1)
    sweep->packed = cpu_brief(queue, sweep->packed, sizeof(Word) * (size_t)t->code->bindings.count);
  const Sweep *shared = threads > 1 ? cpu_brief(queue, sweep, sizeof *sweep) : sweep;
  bool done = cpu_parallel(queue, threads, tiles, run_tile, shared, error) &&
              cpu_copies_merge(queue, &sweep->copies, dispatch, threads, error);
  if (done && results) cpu_combine(dispatch->variant, sweep->partial, tiles, dispatch->results);
  if (sweep->copies.block) cpu_return(sweep->copies.block);
  if (sweep->partial) cpu_return(sweep->partial);
  return done;
}

void cpu_join_short_rows(const Variant *variant, const Word *arguments, int64_t *count) {
  const CpuKernel *kernel = variant->code;
  if (kernel->rows.axes > 1 && (!kernel->has_float_results || cpu_is_thin(variant, count[0])))
    cpu_join_rows(&kernel->rows, arguments, count);
}

const CpuCode *cpu_code_for(const Variant *variant, const int64_t *count, Error *error) {
  double work = work_of(cpu_code(variant), rank_of(variant), count, 0);
  return cpu_code_across(variant, choose_lane_axis(variant, count, work), error);
}

// Threads that scatter into a few cache lines spend their time passing those to and fro.
static bool scatters_into_cache(const Dispatch *dispatch, const CpuCode *code) {
  const Recipe *recipe = &dispatch->variant->recipe;
  for (int port = 0; port < recipe->port_count && code->cost < LINE_PASSING * code->lanes; port++) {
    if (recipe->ports[port].kind < PORT_OWNERS) continue;
    const Array *tracks = dispatch->arguments[port].pointer;
    if ((int64_t)tracks->buffer->bytes < cpu_caches().core / 8 * cell_bytes(tracks->cell)) return true;
  }
  return false;
}

static bool run_sweep(Queue *queue, Sweep *sweep, double work, Error *error) {
  const Dispatch *dispatch = &sweep->dispatch;
  CpuKernel *kernel = dispatch->variant->code;
  int threads = cpu_threads(dispatch->schedule);
  if (threads == 1 || dispatch->schedule->threads > 0) return run_tiles(queue, sweep, threads, error);
  if (scatters_into_cache(dispatch, &kernel->code)) return run_tiles(queue, sweep, 1, error);
  double worth = WORTH_CUTTING + (double)WORTH_A_THREAD * threads;
  if (work > DOUBTFUL * worth) return run_tiles(queue, sweep, threads, error);
  CpuAttempt attempt = cpu_trial_begin(&kernel->trial, work, work < worth);
  bool done = run_tiles(queue, sweep, attempt.alone ? 1 : threads, error);
  cpu_trial_end(&kernel->trial, attempt);
  return done;
}

bool cpu_dispatch(Queue *queue, const Dispatch *dispatch, Error *error) {
  const Variant *variant = dispatch->variant;
  const CpuKernel *kernel = variant->code;
  Word packed[kernel->code.bindings.count + 1];
  bindings_pack(&kernel->code.bindings, dispatch->arguments, packed);
  Sweep sweep;
  sweep.dispatch = *dispatch;
  sweep.packed = packed;
  sweep.tiling.code = &kernel->code;
  int64_t *count = sweep.dispatch.count;
  cpu_join_short_rows(variant, dispatch->arguments, count);

  int rank = rank_of(variant);
  double factor = cpu_cost_factor(variant, dispatch->arguments),
         work = factor * work_of(&kernel->code, rank, count, 0);
  if (!rank || work < WORTH_CUTTING) {
    sweep.partial = dispatch->results;
    sweep.stream = dispatch->schedule->stream > 0 ? UINT64_MAX : 0;
    sweep.owned = UINT64_MAX;
    sweep.prefetch = false;
    return cpu_parallel(queue, 1, 1, run_whole, &sweep, error);
  }
  int axis = choose_lane_axis(variant, count, work);
  sweep.tiling =
      (Tiling){cpu_code_across(variant, axis, error), rank, axis, .count = count, .cost_factor = factor};
  return sweep.tiling.code && run_sweep(queue, &sweep, work, error);
}
