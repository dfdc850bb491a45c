// Copies and fills on a GPU: by the driver if the cells are contiguous, else by the kernel of mover.h.
#include "codegen/gpu/mover.h"
#include "runtime/gpu/private.h"
#include "runtime/gpu/tiles.h"

#include <stdlib.h>

enum { READ_RUN = 64, WRITTEN_RUN = 16, RAGGED_RUN = 64 }; // cells
enum { SECTOR_BYTES = 32, BLOCKS_PER_PROCESSOR = 64 };

typedef struct {
  int64_t extent, to_stride, from_stride, width;
  int64_t grain; // of its widths, so that tiles do not share the memory's sectors
} Axis;

// The axes that matter, the target's fastest first.
typedef struct {
  int rank;
  Axis axes[MAX_RANK];
  int read_order[MAX_RANK];
  int64_t cells;
} Shape;

static int by_target_stride(const void *a, const void *b) {
  int64_t first = llabs(((const Axis *)a)->to_stride), second = llabs(((const Axis *)b)->to_stride);
  return (first > second) - (first < second);
}

// Joins the axes that continue each other on both sides.
static Shape find_shape(const Array *to, const Array *from) {
  Axis sorted[MAX_RANK];
  Shape s = {.cells = 1};
  for (int a = 0; a < to->rank; a++) {
    sorted[a] = (Axis){to->extent[a], to->stride[a], (from ? from : to)->stride[a], 1, 1};
    s.cells *= to->extent[a];
  }
  qsort(sorted, (size_t)to->rank, sizeof *sorted, by_target_stride);
  for (const Axis *axis = sorted; axis < sorted + to->rank; axis++) {
    Axis *last = &s.axes[s.rank ? s.rank - 1 : 0];
    if (s.rank && axis->to_stride == last->to_stride * last->extent &&
        axis->from_stride == last->from_stride * last->extent)
      last->extent *= axis->extent;
    else if (axis->extent > 1)
      s.axes[s.rank++] = *axis;
  }
  for (int a = 0; a < s.rank; a++) {
    int at = a;
    for (; at > 0 && llabs(s.axes[s.read_order[at - 1]].from_stride) > llabs(s.axes[a].from_stride); at--)
      s.read_order[at] = s.read_order[at - 1];
    s.read_order[at] = a;
  }
  return s;
}

static bool is_contiguous(const Shape *s) {
  return s->rank == 0 || (s->rank == 1 && s->axes[0].to_stride == 1 && s->axes[0].from_stride == 1);
}

static int64_t tile_cells(const Shape *s) {
  int64_t cells = 1;
  for (int a = 0; a < s->rank; a++) cells *= s->axes[a].width;
  return cells;
}

static void widen(Shape *s, Axis *axis, int64_t wanted, int64_t most_cells) {
  int64_t longest_stride = max64(max64(llabs(axis->to_stride), llabs(axis->from_stride)), 1);
  wanted = min64(wanted, INT32_MAX / MAX_RANK / longest_stride + 1);
  int64_t width = max64(axis->width, min64(wanted, most_cells / (tile_cells(s) / axis->width)));
  int64_t grain = width < axis->grain ? 1 : axis->grain;
  int64_t pieces = width < axis->extent ? ceil_div(axis->extent, width / grain * grain) : 1;
  int64_t even = min64(round_up(ceil_div(axis->extent, pieces), grain), axis->extent);
  axis->width = max64(axis->width, even);
}

// Widens the tile towards runs of that many cells, in the source's order or the target's.
static void lengthen_runs(Shape *s, bool read, int64_t run, int64_t most_cells) {
  for (int k = 0; k < s->rank && run > 1; k++) {
    Axis *axis = &s->axes[read ? s->read_order[k] : k];
    widen(s, axis, run, most_cells);
    run = axis->width == axis->extent ? ceil_div(run, axis->width) : 1;
  }
}

// Do the target's rows begin inside sectors? Then each run writes two of them in part, which is slow.
static bool has_ragged_rows(const Shape *s) {
  for (int a = 1; a < s->rank; a++)
    if (s->axes[a].to_stride % s->axes[0].grain) return true;
  return false;
}

static void cut(Shape *s, int to_bytes, int from_bytes, int64_t most_cells, Move *move) {
  s->axes[s->read_order[0]].grain = SECTOR_BYTES / from_bytes;
  s->axes[0].grain = SECTOR_BYTES / to_bytes;
  lengthen_runs(s, false, has_ragged_rows(s) ? RAGGED_RUN : WRITTEN_RUN, most_cells);
  lengthen_runs(s, true, READ_RUN, most_cells);
  for (int a = 0; a < s->rank; a++) widen(s, &s->axes[a], most_cells, most_cells);

  move->rank = (uint32_t)s->rank;
  move->tiles = move->tile_cells = 1;
  for (int a = 0; a < s->rank; a++) {
    const Axis *axis = &s->axes[a];
    int64_t tiles = ceil_div(axis->extent, axis->width);
    move->axes[a] = (MoverAxis){.cut = {gpu_divisor(tiles), gpu_divisor(axis->width), axis->width},
                                .last_width = (uint32_t)(axis->extent - (tiles - 1) * axis->width),
                                .to_stride = axis->to_stride,
                                .from_stride = axis->from_stride,
                                .tile_stride = move->tile_cells,
                                .read_next = (uint32_t)s->read_order[a]};
    move->reorders |= s->read_order[a] != a;
    move->tile_cells *= (uint32_t)axis->width;
    move->tiles *= tiles;
  }
}

static const char *write_mover(Arena *arena, Dialect platform, const void *data) {
  const Cell *cells = data;
  return mover_source(arena, platform, cell_bytes(cells[0]), cell_bytes(cells[1]));
}

static bool launch_mover(Queue *queue, Cell to, Cell from, Shape *shape, Move move, Error *error) {
  Gpu *gpu = gpu_of(queue);
  const GpuKernel *kernel =
      gpu_kernel_kept(gpu, &gpu->movers[to][to != from], write_mover, (Cell[]){to, from}, error);
  if (!kernel) return false;
  int64_t processors = gpu->traits.processors, most_cells = (int64_t)MOVER_THREADS * MOVER_CELLS_EACH;
  while (most_cells > MOVER_THREADS && shape->cells / most_cells < 2 * processors) most_cells /= 2;
  cut(shape, cell_bytes(to), cell_bytes(from), most_cells, &move);
  GpuGrid grid = {.blocks = {(unsigned)min64(move.tiles, BLOCKS_PER_PROCESSOR * processors), 1, 1},
                  .threads = {MOVER_THREADS, 1, 1}};
  return gpu_launch(queue, kernel, &grid, &GPU_PARAMETER(move), 1, error);
}

bool gpu_copy(Queue *queue, const Array *to, const Array *from, Error *error) {
  Gpu *gpu = gpu_of(queue);
  Shape shape = find_shape(to, from);
  if (!shape.cells) return true;
  Move move = {.to = array_address(to), .from = array_address(from)};
  if (!is_contiguous(&shape) || to->cell != from->cell)
    return launch_mover(queue, to->cell, from->cell, &shape, move, error);
  size_t bytes = (size_t)shape.cells * cell_bytes(to->cell);
  return gpu_succeeded(gpu, GPU_CALL(gpu, copy, move.to, move.from, bytes, gpu_queue_stream(queue)),
                       "copying", error);
}

bool gpu_fill(Queue *queue, const Array *to, Word value, Error *error) {
  Gpu *gpu = gpu_of(queue);
  Shape shape = find_shape(to, NULL);
  if (!shape.cells) return true;
  Move move = {.to = array_address(to), .value = value};
  if (value.i || !is_contiguous(&shape)) return launch_mover(queue, to->cell, to->cell, &shape, move, error);
  size_t bytes = (size_t)shape.cells * cell_bytes(to->cell);
  return gpu_succeeded(gpu, GPU_CALL(gpu, set, move.to, 0, bytes, gpu_queue_stream(queue)), "filling", error);
}
