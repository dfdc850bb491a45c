// A task is one outlined loop: the unit that a device compiles and runs.
#pragma once

#include "base/digest.h"
#include "ir/ir.h"

// The function's body is a single EACH, whose counts are parameters or constants, with no EACH inside it.
// Sequential code that touches fields is an EACH with no axes. The results are the finals of its carries.
// Arrays are parameters or LOCALs, never selected or carried. Rounding is settled: no later pass changes a
// bit.
typedef struct {
  IrFunction *function;
  IrNode *loop;
  IrNodes accesses; // to parameters, in program order
  IrNodes checks;   // in program order
  bool ordered;     // its reductions must run in index order, on one thread
  Digest digest;    // equal for tasks that compute the same
  struct Variant *variants;
} Task;

// A kernel after outlining: host code, in which each task is a LAUNCH and no field is touched.
typedef struct {
  IrFunction *host;
  VEC(Task *) tasks;
} Program;
