// Copying between strided arrays in the host's memory. A fill is a copy whose source has zero strides.
//
// The work goes in tiles over two axes: along the target's rows, and across them, the way that the source
// runs. A large copy gathers a few rows at a time in the nearest cache and streams them out, while it
// prefetches the next tile's source in the order of memory.
#include "base/forked.h"
#include "runtime/transfer.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum {
  LINE_BYTES = 64,
  SHORT_ROW_BYTES = 128,     // a shorter row is moved as one element
  STAGE_BYTES = 24 << 10,    // gathered at a time
  TILE_BYTES = 128 << 10,    // the unit of work for a thread
  STREAMING_BYTES = 16 << 20 // a larger target would not stay in the cache
};

typedef struct {
  int64_t count, to, from; // the strides are in bytes
  int64_t tile;
} Axis;

typedef struct {
  char *to;
  const char *from;
  int64_t element_bytes;
  bool streaming;
  int rank;
  Axis axes[MAX_RANK]; // along, across, and the rest
} Copy;

typedef struct {
  char *to;
  const char *from;
  Axis along, across;
} Block;

static Block part_of(Block block, int64_t along, int64_t across) {
  block.to += along * block.along.to + across * block.across.to;
  block.from += along * block.along.from + across * block.across.from;
  block.along.count -= along;
  block.across.count -= across;
  return block;
}

// ---- Blocks

#define SPECIALISED static inline __attribute__((always_inline))

SPECIALISED void move(Block block, int64_t bytes) {
  bool tall = block.along.count < 8 && block.along.count < block.across.count;
  Axis inner = tall ? block.across : block.along, outer = tall ? block.along : block.across;
  for (int64_t j = 0; j < outer.count; j++) {
    char *to = block.to + j * outer.to;
    const char *from = block.from + j * outer.from;
#pragma GCC unroll 4
    for (int64_t i = 0; i < inner.count; i++) memcpy(to + i * inner.to, from + i * inner.from, (size_t)bytes);
  }
}

#ifdef __SSE2__
// Transposes a square of 16 bytes a side.
SPECIALISED void turn_square(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                             int64_t bytes) {
  __m128 rows[4];
  int side = bytes == 4 ? 4 : 2;
#pragma GCC unroll 4
  for (int k = 0; k < side; k++) rows[k] = _mm_loadu_ps((const float *)(from + k * from_stride));
  if (bytes == 4) {
    _MM_TRANSPOSE4_PS(rows[0], rows[1], rows[2], rows[3]);
  } else {
    __m128 lows = _mm_movelh_ps(rows[0], rows[1]);
    rows[1] = _mm_movehl_ps(rows[1], rows[0]);
    rows[0] = lows;
  }
#pragma GCC unroll 4
  for (int k = 0; k < side; k++) _mm_storeu_ps((float *)(to + k * to_stride), rows[k]);
}

SPECIALISED void transpose(Block block, int64_t bytes) {
  int64_t side = 16 / bytes, length = block.along.count / side * side,
          rows = block.across.count / side * side;
  if (block.along.to != bytes || block.across.from != bytes) length = rows = 0;
  for (int64_t i = 0; i < length; i += side) {
#pragma GCC unroll 4
    for (int64_t j = 0; j < rows; j += side)
      turn_square(block.to + i * bytes + j * block.across.to, block.across.to,
                  block.from + i * block.along.from + j * bytes, block.along.from, bytes);
  }
  move(part_of(block, 0, rows), bytes);
  block.across.count = rows;
  move(part_of(block, length, 0), bytes);
}

// Whole cache lines bypass the cache, which saves reading them first.
static void stream(char *to, const char *from, int64_t bytes) {
  int64_t done = min64(bytes, (int64_t)(-(uintptr_t)to % LINE_BYTES));
  if (done) memcpy(to, from, (size_t)done);
  while (bytes - done >= LINE_BYTES) {
#pragma GCC unroll 4
    for (int part = 0; part < 4; part++, done += 16)
      _mm_stream_si128((__m128i *)(to + done), _mm_loadu_si128((const __m128i *)(from + done)));
  }
  if (done < bytes) memcpy(to + done, from + done, (size_t)(bytes - done));
}

static void finish_streaming(void) { _mm_sfence(); }
#else
#define transpose move
static void stream(char *to, const char *from, int64_t bytes) { memcpy(to, from, (size_t)bytes); }
static void finish_streaming(void) {}
#endif

// Fills adjoining cells by doubling what is already there.
static void repeat(char *to, const char *cell, int64_t bytes, int64_t row_bytes) {
  memcpy(to, cell, (size_t)bytes);
  for (int64_t done = bytes, piece; done < row_bytes; done += piece) {
    piece = min64(done, row_bytes - done);
    memcpy(to + done, to, (size_t)piece);
  }
}

static void copy_block(Block block, int64_t bytes) {
  int64_t row_bytes = block.along.count * bytes;
  if (block.along.to == bytes && block.along.from == 0 && block.across.from == 0) {
    repeat(block.to, block.from, bytes, row_bytes);
    block.from = block.to; // the other rows copy the first
    block.along.from = bytes;
    block = part_of(block, 0, 1);
  }
  if (block.along.to == bytes && block.along.from == bytes) {
    for (int64_t j = 0; j < block.across.count; j++)
      memcpy(block.to + j * block.across.to, block.from + j * block.across.from, (size_t)row_bytes);
    return;
  }
  switch (bytes) {
  case 1: move(block, 1); break;
  case 4: transpose(block, 4); break;
  case 8: transpose(block, 8); break;
  case 12: move(block, 12); break;
  case 16: move(block, 16); break;
  case 24: move(block, 24); break;
  default: move(block, bytes);
  }
}

// ---- Tiles

// A walk over a tile's source, run by run.
typedef struct {
  const char *run;
  int64_t runs, stride, bytes, done;
} Prefetcher;

static Prefetcher prefetcher_for(Block tile) {
  bool lengthwise = llabs(tile.along.from) <= llabs(tile.across.from) || tile.across.count == 1;
  Axis run = lengthwise ? tile.along : tile.across, other = lengthwise ? tile.across : tile.along;
  if (run.from <= 0 || run.from > 2 * LINE_BYTES) return (Prefetcher){0};
  if (other.from == run.count * run.from)
    return (Prefetcher){tile.from, 1, .bytes = other.count * other.from};
  return (Prefetcher){tile.from, other.count, other.from, .bytes = run.count * run.from + LINE_BYTES - 1};
}

static inline void prefetch(Prefetcher *walk, int64_t bytes) {
  for (bytes += bytes / 8; bytes > 0 && walk->runs > 0; bytes -= LINE_BYTES) {
    __builtin_prefetch(walk->run + walk->done, 0, 2);
    walk->done += LINE_BYTES;
    if (walk->done < walk->bytes) continue;
    walk->run += walk->stride;
    walk->runs--;
    walk->done = 0;
  }
}

// Small pieces keep the reads and the writes going together.
static void stream_row(char *to, const char *from, int64_t bytes, Prefetcher *next) {
  for (int64_t done = 0, piece; done < bytes; done += piece) {
    piece = min64(bytes - done, 1024 - (int64_t)((uintptr_t)(to + done) % LINE_BYTES));
    prefetch(next, piece);
    stream(to + done, from + done, piece);
  }
}

static void stream_tile(Block tile, Block next_tile, int64_t bytes) {
  alignas(LINE_BYTES) char stage[STAGE_BYTES];
  Prefetcher next = prefetcher_for(next_tile);
  int64_t row_bytes = tile.along.count * bytes, batch = STAGE_BYTES / row_bytes;
  if (batch > 4) batch -= batch % 4;
  for (int64_t j = 0; j < tile.across.count; j += batch) {
    Block rows = part_of(tile, 0, j), staged = rows;
    int64_t count = staged.across.count = min64(batch, rows.across.count);
    bool adjoining = rows.across.to == row_bytes;
    // The lines at a row's ends are shared with other tiles, and so go through the cache.
    for (int64_t k = 0; k < count && !adjoining; k++) {
      char *start = rows.to + k * rows.across.to, *end = start + row_bytes;
      if ((uintptr_t)start % LINE_BYTES) __builtin_prefetch(start, 1);
      if ((uintptr_t)end % LINE_BYTES) __builtin_prefetch(end, 1);
    }
    staged.to = stage;
    staged.across.to = row_bytes;
    copy_block(staged, bytes);
    if (adjoining)
      stream_row(rows.to, stage, count * row_bytes, &next);
    else
      for (int64_t k = 0; k < count; k++)
        stream_row(rows.to + k * rows.across.to, stage + k * row_bytes, row_bytes, &next);
  }
}

static Block tile_at(const Copy *copy, int64_t index) {
  Block tile = {copy->to, copy->from, copy->axes[0], copy->axes[1]};
  for (int k = 0; k < copy->rank; k++) {
    const Axis *axis = &copy->axes[k];
    int64_t tiles = ceil_div(axis->count, axis->tile), first = index % tiles * axis->tile;
    index /= tiles;
    tile.to += first * axis->to;
    tile.from += first * axis->from;
    if (k < 2) (k ? &tile.across : &tile.along)->count = min64(axis->tile, axis->count - first);
  }
  return tile;
}

static void copy_tile(const Copy *copy, int64_t index) {
  if (copy->streaming)
    stream_tile(tile_at(copy, index), tile_at(copy, index + 1), copy->element_bytes);
  else
    copy_block(tile_at(copy, index), copy->element_bytes);
}

// ---- Planning

// Keeps the axes in order of their strides in the target, which it makes positive.
static void insert_axis(Copy *copy, Axis axis) {
  if (axis.to < 0) {
    copy->to += (axis.count - 1) * axis.to;
    copy->from += (axis.count - 1) * axis.from;
    axis.to = -axis.to;
    axis.from = -axis.from;
  }
  int k = copy->rank++;
  for (; k > 0 && copy->axes[k - 1].to > axis.to; k--) copy->axes[k] = copy->axes[k - 1];
  copy->axes[k] = axis;
}

static void remove_axis(Copy *copy, int k) {
  memmove(&copy->axes[k], &copy->axes[k + 1], (size_t)(--copy->rank - k) * sizeof(Axis));
}

static void merge_axes(Copy *copy) {
  for (int k = copy->rank - 1; k > 0; k--) {
    Axis *inner = &copy->axes[k - 1], outer = copy->axes[k];
    if (outer.to != inner->count * inner->to || outer.from != inner->count * inner->from) continue;
    inner->count *= outer.count;
    remove_axis(copy, k);
  }
  Axis row = copy->axes[0];
  if (copy->rank > 1 && row.to == copy->element_bytes && row.from == row.to &&
      row.count * row.to < SHORT_ROW_BYTES) {
    copy->element_bytes *= row.count;
    remove_axis(copy, 0);
  }
  while (copy->rank < 2) copy->axes[copy->rank++] = (Axis){.count = 1, .tile = 1};
}

static void cut_evenly(Axis *axis, int64_t longest) {
  axis->tile = min64(round_up(ceil_div(axis->count, ceil_div(axis->count, longest)), 16), axis->count);
}

static void choose_tiles(Copy *copy) {
  Axis *axes = copy->axes;
  int fastest = 0;
  for (int k = 1; k < copy->rank; k++)
    if (axes[k].count > 1 && llabs(axes[k].from) < llabs(axes[fastest].from)) fastest = k;
  if (fastest > 1) {
    Axis second = axes[1];
    axes[1] = axes[fastest];
    axes[fastest] = second;
  }
  // A stage holds a cache line's worth of rows, or all of them if they are few, as in an array of structs.
  int64_t bytes = copy->element_bytes;
  int64_t rows = fastest ? min64(ceil_div(LINE_BYTES, bytes), axes[1].count) : 1;
  cut_evenly(&axes[0], STAGE_BYTES / (rows * bytes) / 16 * 16);
  cut_evenly(&axes[1], TILE_BYTES / (axes[0].tile * bytes));
}

static void run(const Copy *copy) {
  int64_t tiles = 1, bytes = copy->element_bytes;
  for (int k = 0; k < copy->rank; k++) {
    tiles *= ceil_div(copy->axes[k].count, copy->axes[k].tile);
    bytes *= copy->axes[k].count;
  }
  if (bytes <= TILE_BYTES) {
    for (int64_t tile = 0; tile < tiles; tile++) copy_tile(copy, tile);
    return;
  }
#pragma omp parallel if (!was_forked())
  {
#pragma omp for schedule(static) nowait
    for (int64_t tile = 0; tile < tiles; tile++) copy_tile(copy, tile);
    finish_streaming();
  }
}

static void copy_from(const Array *to, const void *from, const int64_t *from_stride) {
  int64_t bytes = cell_bytes(to->cell);
  if (array_cells(to) == 0) return;
  Copy copy = {.to = array_address(to), .from = from, .element_bytes = bytes};
  for (int k = 0; k < to->rank; k++)
    if (to->extent[k] > 1)
      insert_axis(&copy, (Axis){to->extent[k], to->stride[k] * bytes, from_stride[k] * bytes, .tile = 1});
  merge_axes(&copy);
  copy.streaming = array_cells(to) * bytes > STREAMING_BYTES && copy.axes[0].to == copy.element_bytes;
  choose_tiles(&copy);
  run(&copy);
}

void host_copy(const Array *to, const Array *from) { copy_from(to, array_address(from), from->stride); }

void host_fill(const Array *to, Word value) {
  int32_t i32 = (int32_t)value.i;
  uint8_t u8 = (uint8_t)value.i;
  const void *cell = to->cell == CELL_I32 ? (void *)&i32 : to->cell == CELL_U8 ? (void *)&u8 : &value;
  copy_from(to, cell, (const int64_t[MAX_RANK]){0});
}
