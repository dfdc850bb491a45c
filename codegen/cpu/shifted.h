// Loads whose lanes are picked out of whole vectors, which neighbouring loads share.
#pragma once

#include "codegen/cpu/lower.h"
#include "codegen/cpu/ops.h"

typedef struct Stretch Stretch;

typedef struct {
  const IrNode *load;
  Operand value;
} EarlyLoad;

// For the loads among one list of steps, which share a mask.
typedef struct {
  const Lowered *code;
  const Steps *steps;
  VEC(Stretch *) stretches;
  VEC(EarlyLoad) early; // made along with an earlier one
} Shifter;

// The lanes of an access are at base + offset, and on from there by the stride. The base may be NULL.
typedef struct {
  const IrNode *array, *base, *stride;
  int64_t offset;
} LanePlace;

static inline bool same_line(LanePlace a, LanePlace b) {
  return a.array == b.array && a.base == b.base && a.stride == b.stride;
}

// ---- shifted.c

bool find_place(const IrNode *access, LanePlace *place);
int step_of(const Shifter *shifter, const IrNode *node);
bool holds_back(const Step *step, const IrNode *array); // must a load from the array stay after this step?

// Gives NULL if the load is better done by itself. Any mask must be a prefix of the lanes, and not empty.
Value shifted_load(Jit *j, Shifter *shifter, const IrNode *load, const Access *access);

// ---- spaced.c

// A whole pack, of which the first `lanes` are on. It has no value if the load is better done by itself.
Operand spaced_load(Jit *j, Shifter *shifter, const IrNode *load, const Access *access, Operand mask,
                    Value lanes);

// Does the index rise by at most one from lane to lane, as `i // 2` does? Then a register of lanes reads a
// few `cells` from the `first` on.
bool rises_slowly(const IrNode *index, const bool *varying);
Value repeated_load(Jit *j, const Access *access, Value first, Value cells);
