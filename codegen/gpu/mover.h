// The GPU kernel that copies or fills an array of any shape and strides.
//
// A block reads a tile in the order of the source and writes it in the order of the target, by way of shared
// memory, so that both sides are coalesced. A thread has the same offsets in every tile, and knows
// beforehand which of its cells a tile at an edge lacks.
#pragma once

#include "codegen/gpu/abi.h"
#include "codegen/gpu/source.h"

enum { MOVER_THREADS = 128, MOVER_CELLS_EACH = 8 }; // a tile's cells must lie within 2^31 of its first

typedef struct {
  GpuAxis cut; // `threads` is the tile's width in cells
  int64_t to_stride, from_stride;
  uint32_t last_width;  // of a tile
  uint32_t tile_stride; // in the target's order
  uint32_t read_next;   // in axis k: the axis that is kth fastest in the source
} MoverAxis;

// The kernel's one parameter.
typedef struct {
  void *to;
  const void *from; // NULL to fill
  Word value;
  int64_t tiles;
  uint32_t rank, tile_cells;
  uint64_t reorders;
  MoverAxis axes[MAX_RANK]; // the target's fastest first
} Move;

// Cells of two sizes are floats, and are converted.
const char *mover_source(Arena *arena, Dialect platform, int to_bytes, int from_bytes);
