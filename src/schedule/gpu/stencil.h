// Stages as stencils: pure functions from the cells around a point to the cells at that point.
//
// A stage usually gives one stencil. A short axis, such as one over components or ghost layers, is unrolled,
// and an iteration that stores at two points is split, so it may give several.
#pragma once

#include "schedule/chain.h"

enum { SPACE_RANK = 3, MAX_REACH = 8, MAX_COMPONENTS = 32, MAX_COORDINATE = 1 << 29 };

// The axes of a chain's grid that are cut into tiles, fastest first. Boxes in space always have SPACE_RANK
// axes, and the unused ones hold just 0.
typedef struct {
  int rank;
  int axis[SPACE_RANK];
} Space;

// The cells of a field that have the same subscripts outside space: one component.
typedef struct {
  int field;
  int64_t offset; // in cells
} Slice;

// The cell at edge(point + offset).
typedef struct {
  Slice slice;
  int offset[SPACE_RANK];
  Box reach; // holds the distance from every point to its cell
  bool wraps[SPACE_RANK], clamps[SPACE_RANK];
  Box span; // what it wraps or clamps into
} Read;

typedef struct {
  Slice slice;
  const Tap *tap; // one that makes it
} Write;

// What a parameter of a stencil's function stands for.
typedef struct {
  enum {
    OPERAND_INPUT,    // `binding`, on the inputs of the launch
    OPERAND_COUNTER,  // the point less the low end of the box, along axis `index`
    OPERAND_READ,     // read number `index`
    OPERAND_PREVIOUS, // what write number `index` finds there, for a store that may not happen
  } kind;
  int index;
  Binding binding;
  bool promised; // the input may be a promise
} Operand;

typedef struct {
  Box box;
  IrFunction *function; // flattened; result k is the value of write k
  VEC(Operand) operands;
  VEC(Read) reads;
  VEC(Write) writes;
  VEC(const Tap *) lookups; // loads of any other form, which the function makes from memory by itself
  int work;                 // per point, in f32 additions
  int routines;             // divisions and the like: each branches, so a thread does nothing else meanwhile
  bool total;               // it is harmless to run outside its box
} Stencil;

typedef struct {
  VEC(Stencil) list;
  const char *obstacle; // why the stage has no such form, or NULL
} Stencils;

// The space for `count` stages from `first`. Its rank is 0 if they have too many long axes.
Space space_of(const Chain *chain, int first, int count);
int space_axis(const Space *space, const Field *field, int field_axis); // or NO_AXIS
bool space_holds(const Space *space, const Field *field); // does the field lie along every axis?
// For a field that the space holds:
Box space_box(const Space *space, const Field *field, const Box *subscripts);
int64_t space_stride(const Space *space, const Field *field, int axis);

Stencils stencils_of(Arena *arena, const Chain *chain, const Space *space, const Stage *stage,
                     const Options *options);

// The distances along an axis from a point to the cells that an operand stands for.
static inline Interval operand_reach(const Stencil *stencil, int operand, int axis) {
  const Operand *o = &stencil->operands.at[operand];
  return o->kind == OPERAND_READ ? stencil->reads.at[o->index].reach.along[axis] : (Interval){0, 0};
}
static inline int64_t wrapped(int64_t value, Interval span) {
  return value - floor_div(value - span.low, interval_length(span)) * interval_length(span);
}
static inline bool slice_equal(Slice a, Slice b) { return a.field == b.field && a.offset == b.offset; }
