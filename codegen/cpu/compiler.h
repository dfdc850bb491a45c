// The library's side of compiling for the CPU: it starts the helper, and loads what that makes.
#pragma once

#include "cache/cache.h"
#include "codegen/cpu/abi.h"
#include "schedule/variant.h"

typedef struct {
  CpuFunction *function;
  Bindings bindings; // `param` is a port
  int lanes;         // cells in a vector
  int cost;          // a rough count of cycles for one vector of iterations
} CpuCode;

// The `source` of a job for cpu_compiler. Its `loaded` is a `CpuCode *`.
typedef struct {
  const Variant *variant;
  CpuIsa isa;
  int lane_axis;
} CpuSource;

extern Compiler cpu_compiler;

Digest cpu_key(const CpuSource *source);

// The best that this processor has, or the one that WEFT_CPU_ISA names if that is lower.
bool cpu_choose_isa(CpuIsa *isa, Error *error);
