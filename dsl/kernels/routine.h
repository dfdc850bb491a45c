// A routine is a kernel specialised for certain kinds of argument: its plan, and how values go in and out.
// It has no Lua in it, and any number of threads may run it at once.
#pragma once

#include "tune/tuner.h"

// A nil (IR_VOID), a boolean, an i64 or an f64.
typedef struct {
  IrType type;
  Word word;
} Value;

static inline double value_number(Value value) {
  return value.type == IR_F64 ? value.word.f64 : (double)value.word.i;
}

// One way in which a value that the kernel returns may come from the results of its plan.
typedef struct {
  int when;   // it applies if this result is true, or always if this is -1
  int result; // the word is this result, or the value's own if this is -1
  Value value;
} Alternative;

// A parameter of the plan.
typedef struct {
  int argument; // the kernel's argument that gives it, from 0; or -1 for something captured:
  Word word;    // ... a scalar, or a pointer to
  Array array;  // ... a field, with a reference to its buffer
} Input;

typedef struct Routine {
  Plan *plan;
  Tuner *tuner;
  Plan *plain; // made on demand, to verify the other against
  Device *device;
  bool erratic; // it uses the old values that atomics give, so its results may differ from run to run
  int input_count, result_count; // of the plan
  Input *inputs;
  int most_returned;
  // Runs of alternatives, each ending in one that always applies. The first run gives the number of values
  // returned, and each of the others one value.
  Alternative *alternatives;
} Routine;

void routine_free(Routine *routine);

// `arguments` has a word per argument of the kernel, of the kinds that it was prepared for; a field's is an
// `Array *`. `returned` needs room for `most_returned` values.
bool routine_run(const Routine *routine, const Word *arguments, Value *returned, int *count, Error *error);

void routine_inputs(const Routine *routine, const Word *arguments, Word *inputs); // from such arguments

// One run, given a word per input.
typedef struct Invocation {
  const Word *inputs;
  Value *returned;
  int count; // of values returned
  Error *error;
} Invocation;

bool routine_invoke(const Routine *routine, Plan *plan,
                    Invocation *call); // with either of its plans, or if NULL the tuner's

// The array that is an input of the run, or NULL if that input is a scalar.
static inline const Array *routine_array(const Routine *routine, const Invocation *call, int input) {
  return plan_kernel(routine->plan)->params.at[input]->type == IR_ARRAY ? call->inputs[input].pointer : NULL;
}
