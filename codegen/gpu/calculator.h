// The kernel that does the host's arithmetic on promises (schedule/promise.h), on one thread. It takes a link
// and a GpuFormula.
#pragma once

#include "codegen/gpu/source.h"
#include "ir/ir.h"

enum { GPU_LONGEST_FORMULA = 12 };

// Step k keeps promise number `first + k`. Each operand is a value or an earlier promise.
typedef struct {
  int32_t first, count;
  struct {
    int64_t calculation;
    Word in[3];
  } steps[GPU_LONGEST_FORMULA];
} GpuFormula;

const char *calculator_source(Arena *arena, Dialect platform);
