#include "codegen/gpu/mover.h"

#include "codegen/gpu/loop.h"

static const char declarations[] =
    "struct mover_axis {\n"
    "  weft_axis cut;\n"
    "  i64 to_stride, from_stride;\n"
    "  u32 last_width, tile_stride, read_next;\n"
    "};\n"
    "struct mover {\n"
    "  To *to;\n"
    "  const From *from;\n"
    "  To value;\n"
    "  i64 tiles;\n"
    "  u32 rank, tile_cells;\n"
    "  u64 reorders;\n"
    "  mover_axis axes[8];\n"
    "};\n"
    "HELPER u32 padded(u32 slot) { return slot + slot / 32; } // keeps a column out of a single bank\n"
    "#define EACH_CELL(k) _Pragma(\"unroll\") for (u32 k = 0; k < EACH; k++)\n";

// Bit k of `all` says whether the thread has a kth cell in a tile. Byte a of `unread` and `unwritten` has the
// bits of those that lie outside the array, in a tile that is the last along axis a. Slots are kept two to a
// word, since registers limit the loads in flight.
static const char body[] =
    "(const mover m) {\n"
    "  __shared__ To staged[EACH * THREADS / 32 * 33];\n"
    "  i32 to_at[EACH] = {}, from_at[EACH] = {};\n"
    "  u32 slots[EACH / 2] = {}, reading[EACH], writing[EACH], all = 0;\n"
    "  u64 unread = 0, unwritten = 0;\n"
    "  EACH_CELL(k) {\n"
    "    reading[k] = writing[k] = threadIdx.x + k * THREADS;\n"
    "    all |= (u32)(reading[k] < m.tile_cells) << k;\n"
    "  }\n"
    "  _Pragma(\"unroll 1\") for (u32 a = 0; a < m.rank; a++) {\n"
    "    const mover_axis &written = m.axes[a], &read = m.axes[written.read_next];\n"
    "    u32 past_read = 0, past_written = 0;\n"
    "    EACH_CELL(k) {\n"
    "      const u32 i = split(reading[k], read.cut.threads), j = split(writing[k], written.cut.threads);\n"
    "      from_at[k] += i * (u32)read.from_stride;\n"
    "      slots[k / 2] += i * read.tile_stride << k % 2 * 16;\n"
    "      to_at[k] += j * (u32)written.to_stride;\n"
    "      past_read |= (u32)(i >= read.last_width) << k;\n"
    "      past_written |= (u32)(j >= written.last_width) << k;\n"
    "    }\n"
    "    unread |= (u64)past_read << 8 * written.read_next;\n"
    "    unwritten |= (u64)past_written << 8 * a;\n"
    "  }\n"
    "  for (i64 tile = blockIdx.x; tile < m.tiles; tile += gridDim.x) {\n"
    "    i64 rest = tile, to = 0, from = 0;\n"
    "    u32 reads = all, writes = all;\n"
    "    _Pragma(\"unroll 1\") for (u32 a = 0; a < m.rank; a++) {\n"
    "      const mover_axis &axis = m.axes[a];\n"
    "      const i64 index = split(rest, axis.cut.tiles), origin = index * axis.cut.step;\n"
    "      to += origin * axis.to_stride;\n"
    "      from += origin * axis.from_stride;\n"
    "      if (index + 1 == axis.cut.tiles.by) reads &= ~(unread >> 8 * a), writes &= ~(unwritten >> 8 * "
    "a);\n"
    "    }\n"
    "    From cells[EACH] = {};\n"
    "    if (m.from) EACH_CELL(k) if (reads >> k & 1) cells[k] = (m.from + from)[from_at[k]];\n"
    "    To values[EACH];\n"
    "    EACH_CELL(k) values[k] = m.from ? (To)cells[k] : m.value;\n"
    "    if (m.reorders) {\n"
    "      __syncthreads();\n"
    "      EACH_CELL(k) if (reads >> k & 1) staged[padded(slots[k / 2] >> k % 2 * 16 & 0xffff)] = "
    "values[k];\n"
    "      __syncthreads();\n"
    "      EACH_CELL(k) values[k] = staged[padded(threadIdx.x + k * THREADS)];\n"
    "    }\n"
    "    EACH_CELL(k) if (writes >> k & 1) (m.to + to)[to_at[k]] = values[k];\n"
    "  }\n"
    "}";

const char *mover_source(Arena *arena, Dialect platform, int to_bytes, int from_bytes) {
  Source *source = source_new(arena, platform, false);
  char kind = to_bytes == from_bytes ? 'u' : 'f';
  source_line(source, "typedef %c%d To;\ntypedef %c%d From;", kind, 8 * to_bytes, kind, 8 * from_bytes);
  source_line(source, "enum { THREADS = %d, EACH = %d };", MOVER_THREADS, MOVER_CELLS_EACH);
  source_line(source, "%s%s%s", declarations, gpu_entry_heading(arena, MOVER_THREADS, 0), body);
  return source_finish(source);
}
