// A vector that straddles two cache lines costs more than two that do not. So where a stencil reads
// neighbours along a row, this loads the aligned vectors that hold them, and shifts those.
#pragma once

#include "codegen/cpu/lower.h"
#include "codegen/cpu/ops.h"

typedef struct Stretch Stretch;

// For the loads among one list of steps, which share a mask.
typedef struct {
  const Lowered *code;
  const Steps *steps;
  VEC(Stretch *) stretches;
} Shifter;

// Gives NULL if the load is better done by itself. Any mask must be a prefix of the lanes, and not empty.
Value shifted_load(Jit *j, Shifter *shifter, const IrNode *load, const Access *access);
