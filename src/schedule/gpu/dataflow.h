// A run of stages with its fields in SSA form. Each stencil makes new versions of the slices that it writes:
//
//     version(point) = point in the stencil's box ? function(earlier versions near point) : previous(point)
//
// Only the first version of a slice is loaded, and only the last is stored.
#pragma once

#include "schedule/gpu/stencil.h"

typedef struct Version Version;
struct Version {
  int id; // rises in the order of computation
  Slice slice;
  enum { VERSION_LOADED, VERSION_ZERO, VERSION_COMPUTED } origin;
  Box extent;        // of its field
  Version *previous; // of a computed one; NULL if nothing wants it outside the stencil's box
  Region wanted;     // the cells that affect memory; the others may hold anything
  Region stored;
  bool shared; // some point needs it at another point, directly or through later versions
};

// One application of a stencil.
typedef struct {
  const Stencil *stencil;
  int stage;         // counted from the first of the run
  Version **sources; // per operand; NULL where that is no cell
  Version **results; // per write
} Piece;

typedef struct {
  const Chain *chain;
  Space space;
  int count;     // of stages
  int lookahead; // how many later stages had a say in what is stored
  VEC(Version *) versions;
  VEC(Piece) pieces; // those whose results are wanted
  Box domain;        // holds all that is stored; empty if later stages overwrite it all
  Box halo;          // the distances from any stored cell to the cells that it depends on
  bool layered;      // some point needs a result from another point, and not just loaded cells
  bool periodic[SPACE_RANK];
  Box period;
  // Fields in which a tile would overwrite what another still has to read. They are stored whole, to other
  // memory.
  FieldSet shadowed;
} Dataflow;

// `stencils` is per stage from `first`, and none has an obstacle. Gives why they cannot run as one, or NULL.
const char *dataflow_build(Dataflow *flow, Arena *arena, const Chain *chain, const Space *space, int first,
                           int count, const Stencils *const *stencils);

static inline bool region_is_empty(const Region *region) { return !region->boxes.count; }
static inline bool version_is_wanted(const Version *version) { return !region_is_empty(&version->wanted); }
static inline bool version_is_stored(const Version *version) { return !region_is_empty(&version->stored); }
static inline const Field *version_field(const Dataflow *flow, const Version *version) {
  return &flow->chain->fields[version->slice.field];
}
