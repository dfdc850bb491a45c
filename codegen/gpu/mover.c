#include "codegen/gpu/mover.h"

#include "codegen/gpu/loop.h"

static const char declarations[] =
    "struct mover_axis { weft_axis cut; i64 last_origin, to_stride, from_stride; u32 tile_stride, read_next; "
    "};\n"
    "struct mover {\n"
    "  Cell *to;\n"
    "  const Cell *from;\n"
    "  u64 value;\n"
    "  i64 tiles;\n"
    "  u32 rank, tile_cells;\n"
    "  u64 reorders;\n"
    "  mover_axis axes[8];\n"
    "};\n"
    "HELPER u32 padded(u32 slot) { return slot + slot / 32; } // keeps a column out of a single bank\n"
    "#define EACH_CELL(k) _Pragma(\"unroll\") for (u32 k = 0; k < CELLS / THREADS; k++) \\\n"
    "  if (threadIdx.x + k * THREADS < m.tile_cells)\n";

static const char body[] =
    "(const mover m) {\n"
    "  __shared__ Cell staged[CELLS + CELLS / 32];\n"
    "  i32 to_at[CELLS / THREADS] = {}, from_at[CELLS / THREADS] = {};\n"
    "  u32 slot[CELLS / THREADS] = {};\n"
    "  EACH_CELL(k) {\n"
    "    u32 writing = threadIdx.x + k * THREADS, reading = writing;\n"
    "    _Pragma(\"unroll 1\") for (u32 a = 0; a < m.rank; a++) {\n"
    "      const mover_axis &written = m.axes[a], &read = m.axes[written.read_next];\n"
    "      const u32 index = split(reading, read.cut.threads);\n"
    "      from_at[k] += index * read.from_stride;\n"
    "      slot[k] += index * read.tile_stride;\n"
    "      to_at[k] += split(writing, written.cut.threads) * written.to_stride;\n"
    "    }\n"
    "  }\n"
    "  for (i64 tile = blockIdx.x; tile < m.tiles; tile += gridDim.x) {\n"
    "    i64 rest = tile, to = 0, from = 0;\n"
    "    _Pragma(\"unroll 1\") for (u32 a = 0; a < m.rank; a++) {\n"
    "      const mover_axis &axis = m.axes[a];\n"
    "      const i64 origin = min_i64(split(rest, axis.cut.tiles) * axis.cut.step, axis.last_origin);\n"
    "      to += origin * axis.to_stride;\n"
    "      from += origin * axis.from_stride;\n"
    "    }\n"
    "    Cell cells[CELLS / THREADS];\n"
    "    EACH_CELL(k) cells[k] = m.from ? (m.from + from)[from_at[k]] : (Cell)m.value;\n"
    "    if (m.reorders) {\n"
    "      __syncthreads();\n"
    "      EACH_CELL(k) staged[padded(slot[k])] = cells[k];\n"
    "      __syncthreads();\n"
    "      EACH_CELL(k) cells[k] = staged[padded(threadIdx.x + k * THREADS)];\n"
    "    }\n"
    "    EACH_CELL(k) (m.to + to)[to_at[k]] = cells[k];\n"
    "  }\n"
    "}";

const char *mover_source(Arena *arena, Dialect platform, int cell_bytes) {
  Source *source = source_new(arena, platform, false);
  source_line(source, "typedef u%d Cell;", 8 * cell_bytes);
  source_line(source, "enum { THREADS = %d, CELLS = %d };", MOVER_THREADS, MOVER_TILE_CELLS);
  source_line(source, "%s%s%s", declarations, gpu_entry_heading(arena, MOVER_THREADS, 0), body);
  return source_finish(source);
}
