// A cut deals the iterations of a script into tiles, by their place along one axis of the grid.
//
// Each tile has a seed, a stretch of the axis, and a phase. An iteration belongs to the tile in whose seed it
// lies, unless it depends on one in a later phase: then it joins that tile. So running the phases in order
// keeps every dependence, whatever the loops do. Skewed tiles, trapezoids and the wedge at a periodic edge
// all come from this one rule. Cuts nest freely: the iterations that two tiles share can be run together.
#pragma once

#include "schedule/cpu/script.h"

typedef struct {
  int axis; // of the grid
  // A serial cut has seeds of this width, each in a phase of its own.
  int64_t width;
  // A parallel cut has this many tiles in each phase, which do not depend on each other. First come peaks,
  // which narrow from sweep to sweep, then valleys between them, whose seeds have the given width. A width of
  // 0 leaves no valleys. Whenever two tiles of a phase would meet, the same seeds begin a new round.
  int across;
  int64_t shift; // moves its seeds down the axis
  int64_t grain; // a power of two: it is cut only between blocks of this many cells, or more
} CutShape;

// Some iterations of one sweep.
typedef struct {
  int sweep;
  int axis;         // the sweep's own that is cut, or NO_AXIS for all of the sweep
  Interval indices; // along that axis
} Piece;

typedef VEC(Piece) Pieces; // in the order of their sweeps

typedef struct {
  Pieces pieces;
  Interval places; // holds them all
} Tile;

typedef struct {
  CutShape shape;
  int per_phase;
  VEC(Tile) tiles; // phase by phase
} Cut;

// Long axes are cut in blocks of cells, so that planning stays cheap.
int64_t cut_grain(int64_t extent);

// Fails in the rare case that a block of a sum cannot go to any one tile.
bool cut_script(Arena *arena, Arena *scratch, const Script *script, const Profile *profiles, CutShape shape,
                Cut *cut);

// The stretch of the axis that the script touches or iterates over, in blocks of 1 << shift places.
typedef struct {
  int64_t first, count;
  int shift;
} Ruler;

Ruler ruler_for(const Script *script, const Profile *profiles, const CutShape *shape);

static inline Interval ruler_blocks(const Ruler *ruler, Interval places) {
  return (Interval){(places.low >> ruler->shift) - ruler->first,
                    (places.high >> ruler->shift) - ruler->first};
}
static inline Interval ruler_places(const Ruler *ruler, Interval blocks) {
  int64_t grain = (int64_t)1 << ruler->shift;
  return (Interval){(blocks.low + ruler->first) * grain, (blocks.high + ruler->first + 1) * grain - 1};
}
