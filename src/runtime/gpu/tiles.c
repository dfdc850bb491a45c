// The numbers here are constants, not traits of the device, so that a sum has the same bits on any size of
// GPU.
#include "runtime/gpu/tiles.h"

enum {
  LEAST_THREADS = 64,
  FEWEST_SWEEPERS = 128,
  USUAL_SWEEPERS = 192,
  SHARED_LINE_BYTES = 180 << 10, // of a processor; the rest stays a cache
  LONG_RUNNING_TILES = 1 << 19,
  ENOUGH_BLOCKS = 8 * GPU_PROCESSORS, // to fill a large GPU once
  ENOUGH_THREADS = 1 << 16,           // to hide the latency of arithmetic
  MOST_BLOCKS = 1 << 21,
  TILES_PER_MEETING = 8,   // a block that ends in a reduction should have this much to do first
  BAND_BYTES = 14 << 20,   // Less is no better: blocks that run together would then wait for the same lines.
  SCRATCH_BYTES = 1 << 30, // for private lines, unless one block needs more
};

GpuDivisor gpu_divisor(int64_t by) {
  unsigned shift = by > 1 ? 64 - __builtin_clzll((uint64_t)by - 1) : 0;
  unsigned __int128 scale = (unsigned __int128)1 << (63 + shift);
  uint64_t magic = (uint64_t)((scale + (uint64_t)by - 1) / (uint64_t)by);
  return (GpuDivisor){by, magic, (uint32_t)((magic - 1) >> 32) + 1, shift};
}

// The narrowest width that needs no more pieces than `widest` does.
static int64_t even_width(int64_t length, int64_t widest) {
  return ceil_div(length, ceil_div(length, widest));
}

// Small blocks spread a small box over more processors, but a tiny one is best done by a single block.
static int64_t usual_threads(const GpuLoop *loop, const int64_t *length) {
  int64_t all = 1,
          threads = loop->is_simple || loop->histograms.count ? GPU_USUAL_THREADS : GPU_USUAL_THREADS / 2;
  for (int axis = 0; axis < loop->rank; axis++) all *= length[axis];
  if (loop->sweeps) return LEAST_THREADS;
  if (loop->is_simple && all <= threads) return threads;
  int64_t enough = loop->is_simple ? ENOUGH_BLOCKS / 8 : ENOUGH_BLOCKS;
  while (threads > LEAST_THREADS && all / threads < enough) threads /= 2;
  return threads;
}

static void choose_widths(const GpuLoop *loop, const int64_t *length, const Schedule *schedule, int lanes,
                          int64_t *width) {
  int64_t threads = usual_threads(loop, length);
  // Threads that are stacked along axis 1 share their neighbours in the first-level cache.
  int64_t widest = loop->has_neighbours[1] && loop->row_axis != 1 ? 64 : 128;
  if (schedule->block_x > 0) widest = min64(schedule->block_x, loop->most_threads);
  threads = schedule->block_y > 0 ? min64(widest * schedule->block_y, loop->most_threads) : threads;
  if (schedule->block_x > 0) threads = max64(threads, widest);

  int64_t across = 1;
  for (int axis = 1; axis < loop->rank; axis++) across *= length[axis];
  if (schedule->block_x <= 0) widest = min64(max64(widest, threads / across), threads);
  width[0] = length[0] <= widest ? length[0] : min64(round_up(even_width(length[0], widest), lanes), widest);
  int64_t room = threads / width[0];
  for (int axis = 1; axis < loop->rank; axis++) {
    width[axis] = even_width(length[axis], room);
    room /= width[axis];
  }
}

// Rows that lie apart can be left out, by putting the second beyond the box. A small box needs the threads
// more.
static int rows_to_use(const GpuLoop *loop, const GpuBox *box, const Schedule *schedule) {
  int64_t cells = 1;
  for (int axis = 0; axis < loop->rank; axis++) cells *= box->count[axis];
  return loop->adjacent || schedule->rows > 0 || cells / loop->rows >= ENOUGH_THREADS ? loop->rows : 1;
}

// On each processor; 0 for as many as will fit.
static int64_t resident_threads(const GpuLoop *loop, const GpuBox *box, const Schedule *schedule) {
  if (schedule->resident > 0 || !loop->sweeps) return max64(schedule->resident, 0);
  int64_t with_room = SHARED_LINE_BYTES / max64(box->line_bytes, 1) / LEAST_THREADS * LEAST_THREADS;
  return box->line_bytes && with_room >= FEWEST_SWEEPERS ? min64(with_room, 2 * USUAL_SWEEPERS)
                                                         : USUAL_SWEEPERS;
}

// Blocks that end by meeting should each have several tiles to do first, but there must be enough of them
// that the last wave is a small part of the whole.
static int64_t most_blocks(const GpuLoop *loop, const GpuBox *box, const Schedule *schedule,
                           const GpuTiles *t) {
  int64_t most = MOST_BLOCKS, shares = t->tiles / TILES_PER_MEETING;
  if (loop->is_simple && loop->histograms.count)
    most = min64(max64(shares, GPU_PROCESSORS), 4 * ENOUGH_BLOCKS);
  else if (loop->is_simple && loop->function->results.count)
    most = ENOUGH_BLOCKS * min64(max64(shares / ENOUGH_BLOCKS, 1), t->tiles > LONG_RUNNING_TILES ? 32 : 4);
  else if (loop->function->results.count || loop->histograms.count)
    most = (loop->histograms.count ? 1 : 16) * ENOUGH_BLOCKS;
  int64_t resident = loop->is_simple ? 0 : resident_threads(loop, box, schedule);
  if (resident) most = min64(most, GPU_PROCESSORS * ceil_div(resident, t->threads));
  if (box->line_bytes) most = min64(most, max64(SCRATCH_BYTES / box->line_bytes / t->threads, 1));
  return most;
}

void gpu_cut_tiles(const GpuLoop *loop, const GpuBox *box, const Schedule *schedule, GpuTiles *t) {
  static const Schedule usual;
  if (loop->rounds) schedule = &usual;
  t->shares_lines = false;
  t->tiles = t->blocks = t->threads = 1;
  if (!loop->rank) return;

  int64_t length[MAX_RANK], width[MAX_RANK], threads = 1; // in threads
  int rows[MAX_RANK];
  for (int axis = 0; axis < loop->rank; axis++) {
    rows[axis] = axis == loop->row_axis ? rows_to_use(loop, box, schedule) : 1;
    length[axis] = ceil_div(box->count[axis] + (axis ? 0 : box->skew), rows[axis]);
  }
  choose_widths(loop, length, schedule, box->lanes, width);

  for (int axis = 0; axis < loop->rank; axis++) {
    int64_t tiles = ceil_div(length[axis], width[axis]), bands = 1;
    if (axis == 1 && loop->banded) {
      int64_t band =
          schedule->tile_y > 0 ? schedule->tile_y : BAND_BYTES / max64(loop->plane_bytes, 1) / box->count[0];
      bands = ceil_div(tiles, max64(band / width[1] / rows[1], 1));
      tiles = ceil_div(tiles, bands);
    }
    t->axes[axis] = (GpuAxis){gpu_divisor(tiles), gpu_divisor(width[axis]), width[axis] * rows[axis]};
    t->tiles *= tiles * bands;
    threads *= width[axis];
  }
  t->spacing = rows[loop->row_axis] > 1 ? width[loop->row_axis] : box->count[loop->row_axis];
  t->threads = (unsigned)round_up(threads, max64(box->lanes, loop->pitch));
  t->blocks = (unsigned)min64(t->tiles, most_blocks(loop, box, schedule, t));
  int64_t shared = ceil_div(t->blocks, GPU_PROCESSORS) * t->threads * box->line_bytes;
  t->shares_lines =
      loop->sweeps && !loop->histograms.count && shared <= min64(SHARED_LINE_BYTES, box->shared_bytes);
}
