// A pocket stands in for a store that matters only while a script runs: a temp, or a shadow.
//
// It is a small array, private to a thread, that holds the cells of one tile and moves on with the tiles. So
// its memory stays in the cache. The store itself is touched only for the cells that pass from one row of
// tiles, or one thread, to another.
#pragma once

#include "schedule/cpu/cut.h"

// What one tile of one cut does with the store, in cells along the cut's axis.
typedef struct {
  Interval touched;
  Interval fresh; // that no earlier tile touches
  Interval final; // that no later tile touches
  bool scattered; // it touches cells far apart, as at a periodic edge, and so uses the store itself
} Visit;

typedef struct {
  int axis;      // of the field, or NO_AXIS
  Visit *visits; // per tile
} Round;

typedef struct {
  int store;
  Array shape;   // holds any tile; with no buffer
  size_t bytes;  // that it needs
  int alignment; // its first cell along the fastest axis is a multiple of this
  Round *rounds; // per cut
} Pocket;

// Fails if the store can have no pocket, or if that would be no smaller. `profiles` has an array per cut.
bool pocket_plan(Arena *arena, Arena *scratch, const Script *script, const Cut *cuts,
                 const Profile *const *profiles, int cut_count, int store, Pocket *pocket);

// A new layout for a shadow or pocket of a field, which the field's variants can address. Gives its bytes.
size_t lay_out_like(Arena *arena, const Array *field, const int64_t *extent, Array *shape);
