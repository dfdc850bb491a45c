// A script is a group of stages with every hidden copy spelt out, as sweeps over boxes of plain memory.
//
// A field has two stores: its own memory, and a shadow. A loop that updates a field in place reads one and
// writes the other, so the field moves to and fro and is not copied. Cells are copied, and temps zeroed, only
// where a sweep is about to read what its store lacks. At the end every field that lives on is back in its
// own memory, or else trades that for its shadow.
#pragma once

#include "schedule/chain.h"

enum { HOME, SHADOW, MAX_STORES = 2 * CHAIN_MAX_FIELDS };

static inline int store_of(int field, int side) { return 2 * field + side; }
static inline int store_field(int store) { return store / 2; }
static inline int store_side(int store) { return store % 2; }
static inline int store_twin(int store) { return store ^ 1; }

typedef struct {
  enum { SWEEP_STAGE, SWEEP_COPY, SWEEP_ZERO } kind;
  int stage; // that it runs or prepares for, counted from the script's first
  Box box;   // counters of the stage, or else cells
  int store; // that is zeroed, or copied to from its twin
  // Of a stage: the fields whose shadow its live ports use. Its old taps use the other store.
  FieldSet in_shadow;
  int twin;     // the first sweep that touches just the same cells: an earlier one, or itself
  bool fetches; // it is the first to touch some store with more than its edge
} Sweep;

typedef struct {
  Box touched;
  bool used, written, fetched;
  bool wanted; // what it holds at the start is read, or what it holds at the end lives on
} StoreUse;

typedef struct {
  const Chain *chain;
  int first, count; // stages
  VEC(Sweep) sweeps;
  StoreUse *stores; // two per field
  FieldSet traded;  // those that end in their shadows
  // If the last stage reduces, the iterations along each of its axes that go into one partial result.
  int64_t sum_block[MAX_RANK];
} Script;

Script script_new(Arena *arena, const Chain *chain, int first, int count, FieldSet may_trade);

static inline const Stage *sweep_stage(const Script *script, const Sweep *sweep) {
  return &script->chain->stages[script->first + sweep->stage];
}

static inline bool sweep_reduces(const Script *script, const Sweep *sweep) {
  return sweep->kind == SWEEP_STAGE && sweep_stage(script, sweep)->may_close;
}

// The store behind a field, for the old taps of a stage's sweep or for its others.
static inline int sweep_store(const Sweep *sweep, int field, bool old) {
  return store_of(field, (int)(sweep->in_shadow >> field & 1) ^ old);
}

// ---- A script seen along one axis of the grid, where both cells and iterations are known by their places

// The iteration at x touches edge(slope * x + rest). A store that lacks the axis is a single cell.
typedef struct {
  int store;
  bool writes;
  int64_t slope;
  Interval rest, span, range;
  int edge;
} Trail;

typedef struct {
  int axis;          // the sweep's own that lies along the grid's, or NO_AXIS
  int64_t origin;    // the place of its index zero
  Interval places;   // of its iterations; with no axis, one place near what it writes
  int64_t quantum;   // it can be split only at multiples of this from its first place
  VEC(Trail) trails; // on the stores that the script writes
} Profile;

// One per sweep.
Profile *script_profiles(Arena *arena, const Script *script, int grid_axis);

// The cells that some iterations may touch, as up to two intervals. Gives their number.
int trail_image(const Trail *trail, Interval places, Interval image[2]);
