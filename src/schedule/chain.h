// A chain is a run of launches seen as a whole: stages that read and write fields on one grid.
//
// The time loop is already unrolled in it and its fields swapped, so temporal blocking is fusion. A chain
// names no memory and no scalar: it serves every run of launches with the same surveys and the same flow of
// fields. A device splits it into groups of stages that it runs together (runtime/device.h).
#pragma once

#include "schedule/box.h"

enum { CHAIN_MAX_FIELDS = 64, NO_AXIS = -1, NO_STAGE = -1 };

typedef uint64_t FieldSet;

static inline FieldSet field_bit(int field) { return (FieldSet)1 << field; }

// The lowest field of a set that is above `after`, or -1.
static inline int field_after(FieldSet set, int after) {
  set = after < 0 ? set : set & ~(FieldSet)1 << after;
  return set ? __builtin_ctzll(set) : -1;
}
#define FIELDS_EACH(field, set) for (int field = -1; ((field) = field_after(set, field)) >= 0;)

// Where the axes of a field or a stage lie: index i along axis a is at i + origin[a] on grid axis axis[a].
// No two share a grid axis.
typedef struct {
  int axis[MAX_RANK]; // or NO_AXIS
  int64_t origin[MAX_RANK];
} Placing;

// The axis that lies on a grid axis, or NO_AXIS.
static inline int placing_find(const Placing *placing, int rank, int grid_axis) {
  for (int a = 0; a < rank; a++)
    if (placing->axis[a] == grid_axis) return a;
  return NO_AXIS;
}

// Fields that a chain writes overlap no other. Temps of one shape whose lives do not overlap may be one
// field.
typedef struct {
  Array shape;   // with no buffer
  bool can_move; // it is all of a buffer whose memory may be exchanged for a shadow's
  Placing placing;
} Field;

// An access of a stage. Its subscripts are in `reach`, along the field's own axes.
typedef struct {
  int field;  // or -1 if the access is never made
  int source; // the last earlier stage that wrote to the field since it was born, or NO_STAGE
  bool writes;
  bool old; // a load that must not see what other iterations of this stage write
  const Reach *reach;
} Tap;

// The taps of a stage on one field, taken together. An array of two has its live taps, then its old ones.
typedef struct {
  int field;
  Box touched[2]; // empty if there are none
  Box needed[2];  // the part whose earlier values matter: it is read, or a store may skip it
  Region written; // perhaps
} Footprint;

typedef struct {
  Task *task;
  Survey *survey;
  const int *fields; // per parameter of the task; -1 for a scalar
  FieldSet born;     // temps that read as zeros just before this stage, whatever their memory holds
  FieldSet dies;     // temps that nothing reads after this stage, unless they are born again

  // The rest follows from the above.
  Tap *taps;             // per access of the task
  Footprint *footprints; // per field that it reads or writes
  int footprint_count;
  int twin; // the first stage that is the same launch: an earlier one, or itself
  FieldSet reads, writes;
  FieldSet snapshots; // the fields that it has old taps on
  Placing placing;    // of the task's own axes, such that its first store has no offset
  const char *alone;  // why it cannot be run with others, or NULL
  bool may_close; // but that is only for its reductions, so some devices can run it as the last of a group
} Stage;

#define WAITS_FOR_RESULT "the program waits for its result"

static inline int stage_rank(const Stage *stage) { return stage->task->loop->count; }

typedef struct Chain {
  Arena arena;
  Arena scratch; // freed once the groups are made
  int field_count, stage_count;
  Field *fields;
  Stage *stages;

  // The grid is the largest field that the chain writes: its axes, fastest first, from its subscript zero.
  int rank;
  int64_t extent[MAX_RANK];
} Chain;

// Stages that a device runs together.
typedef struct Group {
  int first, count; // with a count of 0, stage `first` runs by itself, through launch_run
  // How many stages after its last the device took into account, as to what is live. The same `code` then
  // serves wherever count + lookahead equal stages come again, so it must count stages from `first`.
  int lookahead;
  // While it is being made: an earlier group of the same variants over the same counts, whose choices would
  // do
  // again, or NULL. The subscripts may differ, as when they follow the step number.
  const struct Group *precedent;
  void *code;       // the device's own, in the chain's arena
  const char *note; // for `weft explain`: how the group is blocked, or why there is none
  // While explain_is_on: per stage, a line for each copy or temp that goes with it. Any may be NULL.
  const char **copies;
} Group;

// Fills in the grid, the placings and what follows in each stage. May raise in the chain's arena.
void chain_analyse(Chain *chain);

// Whether two stages run the same survey on the same fields.
bool same_launch(const Stage *a, const Stage *b);

// Whether the `count` stages from `first` come again from `again`, with the same lives for their temps.
bool chain_repeats(const Chain *chain, int first, int again, int count);

// The stages in one step of the time loop that is under way at `first`, or 0 if there is none. Fields may be
// swapped from one step to the next.
int chain_period(const Chain *chain, int first);

// Whether a subscript of a tap is edge(the stage's place + offset) along its grid axis, as in a stencil.
bool tap_offset(const Chain *chain, const Stage *stage, const Tap *tap, int field_axis, int64_t *offset);

// Whether a tap is a store that surely writes every cell in the box of its subscripts' ranges.
bool tap_covers(const Chain *chain, const Stage *stage, const Tap *tap);

// Holds every cell that the tap touches.
Box tap_box(const Chain *chain, const Tap *tap);

// The one axis of its stage that a subscript depends on, or NO_AXIS if there are none or several.
int subscript_axis(const Subscript *subscript, int stage_rank);

// Whether the stage writes all of a field and reads none of it.
bool stage_overwrites(const Chain *chain, const Stage *stage, int field);
