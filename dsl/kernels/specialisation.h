// A specialisation is what the evaluator makes of a kernel for one call, in the form that later calls use: a
// routine, and the guards under which it serves them. Lua's collector owns it.
#pragma once

#include "dsl/kernels/guards.h"
#include "dsl/kernels/routine.h"

// A kernel call on the stack: the kernel, then its arguments.
typedef struct {
  int kernel, argument_count;
} Call;

// The user values of a kernel.
enum {
  KERNEL_DEFINITION = 1, // types/core.lua
  KERNEL_BODY,           // its function
  KERNEL_SPECIALISATIONS,
  KERNEL_VALUES = KERNEL_SPECIALISATIONS,
};

typedef struct {
  Routine *routine;   // NULL once it is finalised or taken
  int argument_count; // if the function has `...`; otherwise -1, for any
  int ignored;        // the session's `listening` when tuning.lua last lost interest in it
  // Per input of the routine: the read that gives it, from 1, and room to pass it.
  struct Passing {
    int read;
    Array array;
  } passing[];
} Specialisation;

// Evaluates the kernel for this call. Returns NULL if the call belongs on the reference device. Otherwise it
// pushes the specialisation, and then what specialisation_serves does.
Specialisation *specialisation_push_new(lua_State *L, Call call);

// Whether the specialisation on top of the stack serves the call. If so, pushes what the guards read.
bool specialisation_serves(lua_State *L, Call call);

// Sets a word per input of the routine, from what specialisation_serves pushed after the specialisation at
// that index. The arrays last until the next call.
void specialisation_bind(lua_State *L, int index, Word *inputs);

void specialisation_push_inputs(lua_State *L, int index);       // the same, as a list of Lua values
Word specialisation_word(lua_State *L, int index, Array *room); // of one of those values

// Takes the routine from the specialisation at that index, with the present values of all that it captures.
Routine *specialisation_detach(lua_State *L, int index);
