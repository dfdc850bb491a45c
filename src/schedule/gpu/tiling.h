// How a GPU runs a dataflow in one pass over memory.
//
// A block owns a tile. Lanes lie along x and warps along y, and each thread holds a small patch of cells. The
// block streams along z, a plane per iteration, and each version keeps its last few planes in a ring of
// registers. Neighbours along x come by shuffle, and those along y through shared memory. Tiles overlap by
// the halo, so blocks never wait for each other.
//
// One form gives every shape. With a single warp there is no shared memory and no barrier; with no z axis
// there are no rings.
#pragma once

#include "schedule/gpu/dataflow.h"

enum { LANE_AXIS, WARP_AXIS, STREAM_AXIS };
enum { MAX_PATCH = 32, PACK_BYTES = 16 };

typedef struct {
  int lanes, cells; // along x: the lanes of a warp, and the cells of each
  int warps, rows;  // along y: the warps of a block, and the rows of each
  bool turned;      // z is the second axis of space, and y the third
  bool streams;     // else a tile is a single plane
  bool direct;      // threads exchange nothing: each loads the cells around its patch, and there is no halo
} TileShape;

// Where a version is kept. A plane's age counts the iterations since it was made.
typedef struct {
  int lead; // iteration t makes plane t + lead
  int ring; // how many planes stay in registers
  // Its cells matter only outside the box of this piece, so the inner tiles need not load it.
  const Piece *hidden_by;
  int rows_before, rows_after; // that a thread needs from other warps
  int shared_age;              // at which those go to shared memory
  int shared_planes;           // how many stay there; 0 if none
  int64_t shared_offset;       // in bytes
} Holding;

typedef struct {
  const Dataflow *flow;
  TileShape shape;
  int axis[SPACE_RANK]; // of space, for each of x, y and z
  Holding *holdings;    // by version
  bool *barriers;       // by piece: it reads rows that other warps have shared since the last barrier
  int least_lead, most_lead;
  int prefetch; // how many planes ahead of its loads a thread asks the cache for cells; 0 for none
  int warm_up;  // the iterations before a tile's first plane is stored
  int64_t shared_bytes;
  // Along x, y and z. Tile n owns `step` cells from first + n * step, and computes `margin` more before them.
  int64_t first[SPACE_RANK], step[SPACE_RANK], margin[SPACE_RANK], tiles[SPACE_RANK];
} Tiling;

// False if no such tile can do the work. Along z there is one tile, until tiling_cut.
bool tiling_make(Tiling *tiling, Arena *arena, const Dataflow *flow, TileShape shape);
void tiling_cut(Tiling *tiling, int64_t planes);

int64_t thread_work(const Tiling *tiling); // in one iteration of an inner tile

// A box that covers most of the domain. Inner tiles lie inside all such boxes, and outside all others.
bool box_is_bulk(const Dataflow *flow, const Box *box);

static inline const Holding *holding_of(const Tiling *tiling, const Version *version) {
  return &tiling->holdings[version->id];
}
static inline int piece_lead(const Tiling *tiling, const Piece *piece) {
  return holding_of(tiling, piece->results[0])->lead;
}
// Loads run an iteration ahead of their first use.
static inline int youngest_age(const Tiling *tiling, const Version *version) {
  return tiling->shape.streams && version->origin == VERSION_LOADED;
}
// Registers hold narrow integers widened.
static inline IrType version_type(const Dataflow *flow, const Version *version) {
  return ir_cell_type(version_field(flow, version)->shape.cell);
}
static inline int version_bytes(const Dataflow *flow, const Version *version) {
  return version_type(flow, version) == IR_F32 ? 4 : 8;
}
// Of a warp's rows, how many its neighbours need.
static inline int shared_rows(const Tiling *tiling, const Holding *holding) {
  return (int)min64(tiling->shape.rows, holding->rows_before + holding->rows_after);
}
