// Copies a block in the cache, or streams a tile: it gathers a few rows at a time in the nearest cache and
// writes them out in whole lines, while it prefetches the next tile's source in the order of memory.
#include "runtime/copy/tile.h"

#include "base/number.h"
#include "runtime/copy/vector.h"

#define UNROLLED _Pragma("GCC unroll 16")

// ---- Rows

// Quicker than memcpy for short rows. The last move overlaps the one before it.
SPECIALISED void copy_bytes(char *to, const char *from, int64_t bytes) {
  UNROLLED for (int size = VECTOR_BYTES; size > 0; size /= 2) {
    if (bytes < size) continue;
    for (int64_t done = 0; size == VECTOR_BYTES && done + size < bytes; done += size)
      vector_store(to + done, vector_load(from + done));
    if (size < VECTOR_BYTES) memcpy(to, from, (size_t)size);
    memcpy(to + bytes - size, from + bytes - size, (size_t)size);
    return;
  }
}

static void copy_rows(Block b) {
  enum { LONG_ROW_BYTES = 2048 };
  int64_t bytes = b.along.count * b.bytes;
  for (int64_t j = 0; j < b.across.count; j++, b.to += b.across.to, b.from += b.across.from)
    bytes > LONG_ROW_BYTES ? (void)memcpy(b.to, b.from, (size_t)bytes) : copy_bytes(b.to, b.from, bytes);
}

SPECIALISED void fill_rows(Block b, int bytes) {
  char cells[VECTOR_BYTES];
  for (int k = 0; k < VECTOR_BYTES; k += bytes) memcpy(cells + k, b.from, (size_t)bytes);
  Vector v = vector_load(cells);
  for (int64_t j = 0; j < b.across.count; j++) {
    char *to = b.to + j * b.across.to, *last = to + b.along.count * bytes - VECTOR_BYTES;
    for (; to < last; to += VECTOR_BYTES) vector_store(to, v);
    vector_store(last, v);
  }
}

// ---- Single elements

SPECIALISED void move_element(char *to, const char *from, int64_t bytes, Conversion conversion) {
  if (conversion == F64_TO_F32)
    *(float *)to = (float)*(const double *)from;
  else if (conversion == F32_TO_F64)
    *(double *)to = *(const float *)from;
  else
    copy_bytes(to, from, bytes);
}

SPECIALISED void move(Block b, int64_t bytes, Conversion conversion) {
  bool tall = b.along.count < 8 && b.along.count < b.across.count && bytes < LINE_BYTES;
  Stride inner = tall ? b.across : b.along, outer = tall ? b.along : b.across;
  for (int64_t j = 0; j < outer.count; j++) {
    char *to = b.to + j * outer.to;
    const char *from = b.from + j * outer.from;
#pragma GCC unroll 4
    for (int64_t i = 0; i < inner.count; i++)
      move_element(to + i * inner.to, from + i * inner.from, bytes, conversion);
  }
}

SPECIALISED void convert(Block b, int to_bytes, int from_bytes, Conversion conversion) {
  if (b.along.to != to_bytes || b.along.from != from_bytes) {
    move(b, to_bytes, conversion);
    return;
  }
  for (int64_t j = 0; j < b.across.count; j++) {
    char *to = b.to + j * b.across.to;
    const char *from = b.from + j * b.across.from;
#pragma omp simd
    for (int64_t i = 0; i < b.along.count; i++)
      move_element(to + i * to_bytes, from + i * from_bytes, to_bytes, conversion);
  }
}

// ---- Transposing

// Each round of zips moves one bit of a cell's column to its row.
SPECIALISED void turn_square(char *to, int64_t to_stride, const char *from, int64_t from_stride, int bytes) {
  const int side = VECTOR_BYTES / bytes;
  Vector rows[VECTOR_BYTES / 4], zipped[VECTOR_BYTES / 4];
  UNROLLED for (int k = 0; k < side; k++, from += from_stride) rows[k] = vector_load(from);
  UNROLLED for (int done = 1; done < side; done *= 2) {
    UNROLLED for (int k = 0; k < side / 2; k++)
        vector_zip(rows[k], rows[k + side / 2], bytes, &zipped[2 * k]);
    UNROLLED for (int k = 0; k < side; k++) rows[k] = zipped[k];
  }
  UNROLLED for (int k = 0; k < side; k++, to += to_stride) vector_store(to, rows[k]);
}

// A square at an edge is moved back until it fits.
SPECIALISED void turn_squares(Block b, int bytes) {
  const int side = VECTOR_BYTES / bytes;
  for (int64_t row = 0; row < b.across.count; row += side) {
    int64_t j = min64(row, b.across.count - side);
    for (int64_t column = 0; column < b.along.count; column += side) {
      int64_t i = min64(column, b.along.count - side);
      turn_square(b.to + j * b.across.to + i * bytes, b.across.to, b.from + i * b.along.from + j * bytes,
                  b.along.from, bytes);
    }
  }
}

typedef uint32_t __attribute__((may_alias, aligned(1))) Cell4;
typedef uint64_t __attribute__((may_alias, aligned(1))) Cell8;

SPECIALISED void move_cell(char *to, const char *from, int bytes) {
  if (bytes == 4)
    *(Cell4 *)to = *(const Cell4 *)from;
  else
    *(Cell8 *)to = *(const Cell8 *)from;
}

// Between an array of structs and a struct of arrays. Told the size of a struct, the compiler finds shuffles.
SPECIALISED bool turn_structs(Block b, int bytes, int members) {
  if (b.across.count == members && b.along.from == members * bytes) {
#pragma omp simd
    for (int64_t i = 0; i < b.along.count; i++)
      UNROLLED for (int j = 0; j < members; j++)
          move_cell(b.to + j * b.across.to + i * bytes, b.from + (i * members + j) * bytes, bytes);
  } else if (b.along.count == members && b.across.to == members * bytes) {
#pragma omp simd
    for (int64_t j = 0; j < b.across.count; j++)
      UNROLLED for (int i = 0; i < members; i++)
          move_cell(b.to + (j * members + i) * bytes, b.from + i * b.along.from + j * bytes, bytes);
  } else {
    return false;
  }
  return true;
}

SPECIALISED void turn(const Block *b, int bytes) {
  if (turn_structs(*b, bytes, 2) || turn_structs(*b, bytes, 3) || turn_structs(*b, bytes, 4)) return;
  if (min64(b->along.count, b->across.count) * bytes >= VECTOR_BYTES)
    turn_squares(*b, bytes);
  else
#ifdef NARROWER
    NARROWER.copy(b);
#else
    move(*b, bytes, AS_IT_IS);
#endif
}

// ---- Blocks

SPECIALISED void copy_cells(const Block *b, int bytes) {
  bool has_rows = b->along.to == bytes;
  if (has_rows && !b->along.from && !b->across.from && b->along.count * bytes >= VECTOR_BYTES)
    fill_rows(*b, bytes);
  else if (has_rows && bytes >= 4 && b->across.from == bytes)
    turn(b, bytes);
  else
    move(*b, bytes, AS_IT_IS);
}

static void copy(const Block *b) {
  if (b->conversion == F64_TO_F32)
    convert(*b, 4, 8, F64_TO_F32);
  else if (b->conversion == F32_TO_F64)
    convert(*b, 8, 4, F32_TO_F64);
  else if (b->along.to == b->bytes && b->along.from == b->bytes)
    copy_rows(*b);
  else if (b->bytes == 1)
    copy_cells(b, 1);
  else if (b->bytes == 4)
    copy_cells(b, 4);
  else if (b->bytes == 8)
    copy_cells(b, 8);
  else
    move(*b, b->bytes, AS_IT_IS);
}

// ---- Streaming

// A walk over a block's source, run by run.
typedef struct {
  const char *at, *end;
  int64_t runs, stride, bytes;
  int pace; // lines for each that is written
} Prefetcher;

static Prefetcher prefetcher_for(const Block *b) {
  bool lengthwise = __builtin_llabs(b->along.from) <= __builtin_llabs(b->across.from) || b->across.count == 1;
  Stride run = lengthwise ? b->along : b->across, other = lengthwise ? b->across : b->along;
  int64_t bytes = run.count * run.from;
  if (run.from <= 0 || run.from > 4 * LINE_BYTES) return (Prefetcher){0};
  if (other.from == bytes) bytes *= other.count, other.count = 1;
  return (Prefetcher){b->from, b->from + bytes, other.count, other.from, bytes, 1 + (run.from > b->bytes)};
}

SPECIALISED void prefetch_line(Prefetcher *walk) {
  if (!walk->runs) return;
  __builtin_prefetch(walk->at, 0, 2);
  walk->at += LINE_BYTES;
  if (walk->at < walk->end) return;
  __builtin_prefetch(walk->end - 1, 0, 2);
  walk->runs--;
  walk->end += walk->stride;
  walk->at = walk->end - walk->bytes;
}

SPECIALISED int64_t to_next_line(const char *address) { return (int64_t)(-(uintptr_t)address % LINE_BYTES); }

SPECIALISED void stream_line(char *to, const char *from) {
  UNROLLED for (int k = 0; k < LINE_BYTES; k += VECTOR_BYTES) vector_stream(to + k, vector_load(from + k));
}

// Whole lines bypass the cache, which saves reading them first.
SPECIALISED void stream_bytes(char *to, const char *from, int64_t bytes, bool is_padded, Prefetcher *walk) {
  int64_t done = min64(bytes, to_next_line(to));
  if (done) copy_bytes(to, from, done);
  for (; done + LINE_BYTES <= bytes; done += LINE_BYTES) {
    prefetch_line(walk);
    if (walk->pace > 1) prefetch_line(walk);
    stream_line(to + done, from + done);
  }
  if (done == bytes) return;
  char last[LINE_BYTES] = {0};
  copy_bytes(is_padded ? last : to + done, from + done, bytes - done);
  if (is_padded) stream_line(to + done, last);
  prefetch_line(walk);
}

// As many rows as make a few thousand bytes, in whole squares.
static int64_t batch_rows(const Block *b, int64_t row_bytes) {
  enum { USUAL_BYTES = 2048 };
  int64_t side = ceil_div(LINE_BYTES, b->bytes);
  return min64(max64(USUAL_BYTES / (side * row_bytes), 1) * side, STAGE_BYTES / row_bytes);
}

// Gathers `count` rows from `first` on, and gives where they are.
SPECIALISED const char *gather(Block *staged, const Block *b, int64_t first, int64_t count) {
  staged->from = b->from + first * b->across.from;
  staged->across.count = count;
  copy(staged);
  return staged->to;
}

// The stage keeps step with the target's lines, and holds back an unfinished one.
static void stream_run(const Block *b, Staging *stage, Prefetcher walk) {
  int64_t batch = batch_rows(b, b->across.to), skipped = (int64_t)((uintptr_t)b->to % LINE_BYTES),
          held = skipped;
  char *line = b->to - skipped;
  Block staged = *b;
  for (int64_t j = 0; j < b->across.count; j += batch) {
    int64_t count = min64(batch, b->across.count - j);
    staged.to = stage->bytes + held;
    gather(&staged, b, j, count);
    held += count * b->across.to;
    int64_t ready = j + count == b->across.count ? held : held / LINE_BYTES * LINE_BYTES;
    stream_bytes(line + skipped, stage->bytes + skipped, ready - skipped, false, &walk);
    copy_bytes(stage->bytes, stage->bytes + ready, held - ready);
    line += ready, held -= ready, skipped = 0;
  }
}

// A line that a row only partly covers goes through the cache. `bytes` is what is left of each row.
SPECIALISED void prefetch_ends(const Tile *tile, const char *row, int64_t rows, int64_t bytes) {
  bool starts = !tile->before && !tile->is_aligned;
  bool ends = !tile->is_padded && tile->after * tile->block.bytes < LINE_BYTES;
  for (; rows > 0 && (starts || ends); rows--, row += tile->block.across.to) {
    if (starts && to_next_line(row)) __builtin_prefetch(row, 1);
    if (ends && to_next_line(row + bytes)) __builtin_prefetch(row + bytes, 1);
  }
}

static void stream_rows(const Tile *tile, Staging *stage, Prefetcher walk) {
  const Block *b = &tile->block;
  Block staged = *b;
  staged.along.count += tile->overhang;
  staged.to = stage->bytes;
  staged.across.to = round_up(staged.along.count * b->bytes, LINE_BYTES);
  bool is_direct = b->along.from == b->bytes && !b->conversion;
  int64_t batch = batch_rows(b, staged.across.to), stride = is_direct ? b->across.from : staged.across.to;
  int64_t own = b->along.count * b->bytes, left = own + tile->after * b->bytes;
  for (int64_t j = 0; j < b->across.count; j += batch) {
    int64_t count = min64(batch, b->across.count - j);
    char *to = b->to + j * b->across.to;
    prefetch_ends(tile, to + count * b->across.to, count, left);
    const char *from = is_direct ? b->from + j * stride : gather(&staged, b, j, count);
    for (int64_t k = 0; k < count; k++, to += b->across.to, from += stride) {
      int64_t start = tile->before ? to_next_line(to) : 0, end = min64(own + to_next_line(to + own), left);
      if (start < end) stream_bytes(to + start, from + start, end - start, tile->is_padded, &walk);
    }
  }
}

// Elements of whole lines, such as the blocks of a blocked order, need no stage.
static void stream_elements(const Block *b, Prefetcher walk) {
  for (int64_t j = 0; j < b->across.count; j++)
    for (int64_t i = 0; i < b->along.count; i++) {
      char *to = b->to + j * b->across.to + i * b->bytes;
      const char *from = b->from + j * b->across.from + i * b->along.from;
      for (int64_t done = 0; done < b->bytes; done += LINE_BYTES) {
        prefetch_line(&walk);
        stream_line(to + done, from + done);
      }
    }
}

static void stream(const Tile *tile, Staging *stage) {
  Prefetcher walk = prefetcher_for(&tile->next);
  if (tile->is_aligned && tile->block.bytes % LINE_BYTES == 0)
    stream_elements(&tile->block, walk);
  else if (tile->is_one_run)
    stream_run(&tile->block, stage, walk);
  else
    stream_rows(tile, stage, walk);
}

const TileCopier COPIER = {copy, stream};
