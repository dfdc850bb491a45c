// The GPU kernel that copies or fills an array of any shape and strides.
//
// A block reads a tile in the order of the source and writes it in the order of the target, by way of shared
// memory, so that both sides are coalesced. A tile at an edge is moved back until it fits: the cells that it
// shares with its neighbour are merely written twice. So a thread has the same offsets in every tile.
#pragma once

#include "codegen/gpu/abi.h"
#include "codegen/gpu/source.h"

enum { MOVER_THREADS = 256, MOVER_TILE_CELLS = 2048 }; // a tile's cells must lie within 2^31 of its first

typedef struct {
  GpuAxis cut;         // `threads` is the tile's width in cells
  int64_t last_origin; // of a tile
  int64_t to_stride, from_stride;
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

const char *mover_source(Arena *arena, Dialect platform, int cell_bytes);
