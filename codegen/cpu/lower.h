// What the compile helper does with a variant: lower it to vector code, and translate that.
#pragma once

#include "codegen/cpu/jit.h"
#include "passes/place.h"
#include "passes/simd.h"

typedef struct Lowered {
  IrFunction *function;
  Placement placement;
  Simd simd;
  const bool *varying;
  const uint8_t *widths;
  Bindings bindings;
  IrReduction *reductions; // per result: how to combine its lanes
  int halves;              // as in Jit
  int lane_bytes;          // likewise
  int lanes;               // as in CpuCode
  int cost;                // as in CpuCode
  // Other code with the same bindings, for when these parameters of the variant are all below SIMD_SHORT_ROW.
  const struct Lowered *for_short_rows;
  IrNodes row_lengths;
} Lowered;

Lowered lower_for_cpu(const IrFunction *variant, const CpuRequest *request);

// Defines CPU_ENTRY in the context.
void translate(Jit *j, const Lowered *code);
