// Guards tell whether a specialisation of a kernel serves a call. They repeat the evaluator's reads of the
// arguments and of all that the kernel captures (`Read` in evaluator/init.lua), and test each value.
#pragma once

#include "dsl/fields/view.h"

typedef enum {
  READ_ARGUMENT,
  READ_UPVALUE,
  READ_SLOT,
  READ_METATABLE,
  READ_LENGTH,
  READ_SIZE,
  READ_CONSTANT,
  READ_DERIVED
} How;
typedef enum { TEST_SAME, TEST_CODE, TEST_TABLE, TEST_INTEGER, TEST_FLOAT, TEST_BOOLEAN, TEST_FIELD } Test;

typedef struct {
  How how;
  int from, number; // the earlier value that is read, and the number of the argument or upvalue
  Test test;
  int type;  // for TEST_SAME: Lua's type, or a negative one for an integer
  Word bits; // ... and the number, the truth or the address
  Cell cell; // for TEST_FIELD
  int rank;
  bool placed; // its indices must start at `first`, and its next one go to axis `cursor`
  int cursor;
  int64_t first[MAX_RANK];
} Guard;

// A userdata, whose user value keeps the keys and the expected values alive.
typedef struct {
  const Device *device; // where every field must be; NULL until that is known
  int count;
  Guard at[];
} Guards;

// Pushes the guards for a list of reads.
Guards *guards_push_new(lua_State *L, int reads);

// The guards must be on top of the stack, and the arguments start at `first_argument`. If all pass, pushes
// one value of its own, then the function at index `body`, then the value of each read in order.
bool guards_pass(lua_State *L, int body, int first_argument, int argument_count);
