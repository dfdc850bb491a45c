// Copying between strided arrays in the host's memory. A fill is a copy whose source has zero strides.
//
// The work goes in tiles over two axes: along the target's rows, and across them, the way that the source
// runs. Memory is quickest when a few long runs are read at once, while lines that bypass the cache may be
// written anywhere. So a large copy that changes the order has tiles that are short along and long across.
#include "base/floats.h"
#include "base/forked.h"
#include "codegen/cpu/compiler.h"
#include "runtime/copy/tile.h"
#include "runtime/transfer.h"

#include <omp.h>
#include <stdlib.h>
#include <string.h>

enum {
  SHORT_ROW_BYTES = 256, // such a row is moved as one element, or streamed together with its neighbours
  SMALL_TILE_BYTES = 16 << 10,
  LARGE_TILE_BYTES = 128 << 10,
  READ_RUN_BYTES = 4 << 10,
  PARALLEL_BYTES = 384 << 10, // read and written
};

int64_t host_streaming_bytes = 16 << 20;

typedef struct {
  Stride stride;
  int64_t tile, tiles;
} Axis;

typedef struct {
  Block first; // element
  int rank;
  Axis axes[MAX_RANK];  // along, across, and the rest
  int64_t bytes, tiles; // in all
  bool is_streamed, is_aligned, is_padded, is_one_run;
} Copy;

// ---- Running

static const TileCopier *widest_copier(void) {
#ifdef __x86_64__
  static const TileCopier *_Atomic widest;
  CpuIsa isa;
  if (widest) return widest;
  cpu_choose_isa(&isa, &(Error){0}); // opening the device has reported any error
  widest = isa == ISA_AVX512 ? &tile_copier_64 : isa == ISA_AVX2 ? &tile_copier_32 : &tile_copier_16;
  return widest;
#else
  return &tile_copier_16;
#endif
}

// `place` counts tiles along each axis.
static Block block_at(const Copy *copy, const int64_t *place) {
  Block block = copy->first;
  for (int k = 0; k < copy->rank; k++) {
    const Axis *axis = &copy->axes[k];
    Stride stride = axis->stride;
    int64_t first = place[k] * axis->tile;
    block.to += first * stride.to;
    block.from += first * stride.from;
    stride.count = min64(axis->tile, stride.count - first);
    if (k < 2) *(k ? &block.across : &block.along) = stride;
  }
  return block;
}

static void advance(const Copy *copy, int64_t *place) {
  for (int k = 0; k < copy->rank && ++place[k] == copy->axes[k].tiles; k++) place[k] = 0;
}

static void copy_tiles(const Copy *copy, int64_t *place, int64_t count) {
  for (; count > 0; count--, advance(copy, place)) {
    Block block = block_at(copy, place);
    widest_copier()->copy(&block);
  }
}

static Tile tile_at(const Copy *copy, const int64_t *place) {
  Tile tile = {block_at(copy, place), .before = place[0] * copy->axes[0].tile, .is_aligned = copy->is_aligned,
               .is_padded = copy->is_padded && copy->is_aligned, .is_one_run = copy->is_one_run};
  tile.after = copy->axes[0].stride.count - tile.before - tile.block.along.count;
  if (!tile.is_aligned) tile.overhang = min64(tile.after, ceil_div(LINE_BYTES, tile.block.bytes));
  return tile;
}

static void stream_tiles(const Copy *copy, int64_t *place, int64_t count) {
  Staging stage = {{0}}; // padding gets what is left in it
  for (Tile next = tile_at(copy, place); count > 0; count--) {
    Tile tile = next;
    advance(copy, place);
    next = tile_at(copy, place);
    tile.next = next.block;
    tile.next.from += tile.overhang * next.block.along.from;
    tile.next.along.count += next.overhang - tile.overhang;
    widest_copier()->stream(&tile, &stage);
  }
#ifdef __x86_64__
  _mm_sfence();
#endif
}

static void run_share(const Copy *copy, int thread, int threads) {
  int64_t first = ceil_div(copy->tiles * thread, threads),
          end = ceil_div(copy->tiles * (thread + 1), threads);
  int64_t place[MAX_RANK] = {0};
  for (int64_t k = 0, rest = first; rest && k < copy->rank; rest /= copy->axes[k++].tiles)
    place[k] = rest % copy->axes[k].tiles;
  Floats host;
  floats_enter(&host);
  (copy->is_streamed ? stream_tiles : copy_tiles)(copy, place, end - first);
  floats_leave(&host);
}

// ---- Planning

// Keeps the axes in order of their strides in the target, which it makes positive.
static void insert_axis(Copy *copy, Stride stride) {
  if (stride.to < 0) {
    copy->first.to += (stride.count - 1) * stride.to;
    copy->first.from += (stride.count - 1) * stride.from;
    stride = (Stride){stride.count, -stride.to, -stride.from};
  }
  int k = copy->rank++;
  for (; k > 0 && copy->axes[k - 1].stride.to > stride.to; k--) copy->axes[k] = copy->axes[k - 1];
  copy->axes[k] = (Axis){stride, .tile = 1};
}

static void remove_axis(Copy *copy, int k) {
  memmove(&copy->axes[k], &copy->axes[k + 1], (size_t)(--copy->rank - k) * sizeof(Axis));
}

static void merge_axes(Copy *copy) {
  for (int k = copy->rank - 1; k > 0; k--) {
    Stride *inner = &copy->axes[k - 1].stride, outer = copy->axes[k].stride;
    if (outer.to != inner->count * inner->to || outer.from != inner->count * inner->from) continue;
    inner->count *= outer.count;
    remove_axis(copy, k);
  }
  Stride row = copy->axes[0].stride;
  bool is_solid = row.to == copy->first.bytes && row.from == row.to && !copy->first.conversion;
  if (copy->rank > 1 && is_solid && row.count * row.to <= SHORT_ROW_BYTES &&
      copy->axes[1].stride.to == row.count * row.to) {
    copy->first.bytes *= row.count;
    remove_axis(copy, 0);
  }
  copy->is_padded &= copy->rank > 1;
  while (copy->rank < 2) copy->axes[copy->rank++] = (Axis){{.count = 1}, .tile = 1};
}

static int64_t pace(const Axis *axis) { return llabs(axis->stride.from); }

// Of the other axes, the source's fastest goes across the rows. Gives where it was.
static int choose_across(Copy *copy) {
  int fastest = 1;
  for (int k = 2; k < copy->rank; k++)
    if (pace(&copy->axes[k]) < pace(&copy->axes[fastest])) fastest = k;
  Axis across = copy->axes[fastest];
  memmove(&copy->axes[2], &copy->axes[1], sizeof(Axis) * (size_t)(fastest - 1));
  copy->axes[1] = across;
  return fastest;
}

// Into tiles of about that length, and a multiple of `grain`.
static void cut(Axis *axis, int64_t length, int64_t grain) {
  int64_t count = axis->stride.count, pieces = ceil_div(count, max64(length / grain, 1) * grain);
  axis->tile = min64(round_up(ceil_div(count, pieces), grain), count);
}

// Elements in a line, if they divide it.
static int64_t line_grain(int64_t bytes) { return LINE_BYTES % bytes ? 1 : LINE_BYTES / bytes; }

// Each thread gets as many tiles.
static void cut_for_cache(Copy *copy, bool turns, int64_t threads) {
  enum { TURNED_ROW_BYTES = 1024 };
  Axis *along = &copy->axes[0], *across = &copy->axes[1];
  int64_t bytes = copy->first.bytes, grain = line_grain(bytes), rows_grain = turns ? grain : 1;
  int64_t tile_bytes = ceil_div(copy->bytes, round_up(ceil_div(copy->bytes, LARGE_TILE_BYTES), threads));
  int64_t row_bytes = turns ? max64(TURNED_ROW_BYTES, SMALL_TILE_BYTES / across->stride.count) : tile_bytes;
  cut(along, round_up(ceil_div(row_bytes, bytes), grain), grain);
  cut(across, round_up(ceil_div(tile_bytes, along->tile * bytes), rows_grain), rows_grain);
}

static void find_alignment(Copy *copy, bool is_across_next) {
  int64_t bytes = copy->first.bytes, row_bytes = copy->axes[0].stride.count * bytes;
  int64_t gap = copy->axes[1].stride.to - row_bytes;
  bool gap_is_padding = copy->is_padded && is_across_next && gap > 0 && gap < LINE_BYTES;
  copy->is_one_run = row_bytes <= SHORT_ROW_BYTES && (gap == 0 || gap_is_padding);
  copy->is_aligned =
      (uintptr_t)copy->first.to % LINE_BYTES == 0 && line_grain(bytes) * bytes % LINE_BYTES == 0;
  for (int k = 1; k < copy->rank; k++) copy->is_aligned &= copy->axes[k].stride.to % LINE_BYTES == 0;
}

static void cut_for_streaming(Copy *copy, bool turns, bool is_across_next) {
  find_alignment(copy, is_across_next);
  Axis *along = &copy->axes[0], *across = &copy->axes[1];
  int64_t bytes = copy->first.bytes, grain = line_grain(bytes);
  int64_t row_bytes = STAGE_BYTES / (turns ? min64(grain, across->stride.count) : 1) - 2 * LINE_BYTES - bytes;
  int64_t rows = turns ? min64(READ_RUN_BYTES / bytes, across->stride.count) : 1;
  int64_t lines = copy->is_aligned ? 4 : 3; // rows that start anywhere read one more square
  if (turns) row_bytes = min64(row_bytes, max64(lines * LINE_BYTES, SMALL_TILE_BYTES / rows));
  cut(along, copy->is_one_run ? round_up(along->stride.count, grain) : row_bytes / bytes, grain);
  cut(across, max64(rows, 2 * SMALL_TILE_BYTES / (along->tile * bytes)), turns ? grain : 1);
}

static void run(Copy *copy) {
  merge_axes(copy);
  bool is_across_next = choose_across(copy) == 1;
  bool turns = copy->axes[1].stride.count > 1 && pace(&copy->axes[1]) < pace(&copy->axes[0]);
  int64_t effort = turns ? 4 : pace(&copy->axes[0]) ? 2 : 1;
  int threads = copy->bytes < PARALLEL_BYTES / effort || was_forked() ? 1 : omp_get_max_threads();
  copy->is_streamed = copy->bytes > host_streaming_bytes && copy->axes[0].stride.to == copy->first.bytes;
  if (copy->is_streamed)
    cut_for_streaming(copy, turns, is_across_next);
  else if (threads > 1 || turns)
    cut_for_cache(copy, turns, threads);
  else
    for (int k = 0; k < 2; k++) copy->axes[k].tile = copy->axes[k].stride.count;
  copy->tiles = 1;
  for (Axis *axis = copy->axes; axis < copy->axes + copy->rank; axis++)
    copy->tiles *= axis->tiles = ceil_div(axis->stride.count, axis->tile);
  if (threads == 1) {
    run_share(copy, 0, 1);
    return;
  }
#pragma omp parallel
  run_share(copy, omp_get_thread_num(), omp_get_num_threads());
}

static void copy_from(const Array *to, const void *from, Cell from_cell, const int64_t *from_stride) {
  int64_t bytes = cell_bytes(to->cell), from_bytes = cell_bytes(from_cell);
  Conversion conversion = to->cell == from_cell ? AS_IT_IS : to->cell == CELL_F32 ? F64_TO_F32 : F32_TO_F64;
  Copy copy = {.first = {array_address(to), from, .bytes = bytes, .conversion = conversion},
               .bytes = array_cells(to) * bytes,
               .is_padded = array_is_whole(to)};
  for (int k = 0; k < to->rank; k++)
    if (to->extent[k] > 1)
      insert_axis(&copy, (Stride){to->extent[k], to->stride[k] * bytes, from_stride[k] * from_bytes});
  if (copy.bytes) run(&copy);
}

void host_copy(const Array *to, const Array *from) {
  copy_from(to, array_address(from), from->cell, from->stride);
}

void host_fill(const Array *to, Word value) {
  Word cell;
  cell_write(&cell, to->cell, 0, value);
  copy_from(to, &cell, to->cell, (const int64_t[MAX_RANK]){0});
}
