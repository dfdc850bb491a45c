// A task is one outlined loop: the unit that a device compiles and runs.
#pragma once

#include "base/digest.h"
#include "passes/passes.h"
#include "schedule/options.h"

// The function's body is a single EACH, whose counts are parameters or constants, with no EACH inside it.
// Sequential code that touches fields is an EACH with no axes. The results are the finals of its carries.
// Arrays are parameters or LOCALs, never selected or carried. Rounding is settled: no later pass changes a
// bit.
typedef struct {
  IrFunction *function;
  IrNode *loop;
  IrNodes accesses;   // to parameters, in program order
  IrNodes checks;     // in program order
  bool *steers;       // per parameter: a number that a count, subscript, guard or check depends on
  bool *written;      // per parameter
  IrNodes recomputed; // earlier loops' stores to temps, whose values it computes for itself
  bool ordered;       // its reductions must run in index order, on one thread
  bool erratic;       // it uses the old value that an atomic gives, which may differ from run to run
  bool promises;      // its results may be promises (promise.h)
  bool *promised;     // per parameter: it may be one; NULL if none may
  Digest digest;      // equal for tasks that compute the same
  struct Variant *variants;
  struct Derived *derived;
} Task;

// Where its loop, or failing that its first access, stands in the source.
static inline const IrSite *task_site(const Task *task) {
  static const IrSite unknown = {.file = "?"};
  if (task->loop->site) return task->loop->site;
  return task->accesses.count && task->accesses.at[0]->site ? task->accesses.at[0]->site : &unknown;
}

Task *task_describe(IrFunction *function, bool exact); // in the function's arena

// Of a constant or a parameter.
static inline int64_t task_number(const IrNode *node, const Word *inputs) {
  return node->op == IR_CONST ? node->imm.i : inputs[node->imm.i].i;
}

static inline int64_t task_count(const Task *task, int axis, const Word *inputs) {
  return task_number(task->loop->in[axis], inputs);
}

// A kernel after outlining: host code, in which each task is a LAUNCH and no field is touched.
typedef struct {
  IrFunction *host;
  VEC(Task *) tasks;
} Program;

// Runs the passes that do not depend on a launch, in the kernel's arena, and may raise there. (lower.c)
Program program_lower(const IrFunction *kernel, const Options *options, Arithmetic arithmetic);

// Its results if it has no iterations.
void task_first_values(const Task *task, const Word *inputs, Word *results);
