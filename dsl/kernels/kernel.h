// Kernels as Lua values, and calling them.
#pragma once

#include "dsl/kernels/routine.h"

#include <lua.h>

void kernel_open(lua_State *L); // adds its functions to the table on top of the stack

bool kernel_test(lua_State *L, int index);

// For callers outside Lua. Pops a kernel and a sample of each argument, and gives a routine that serves all
// arguments of the same kinds; the caller frees it. What the kernel captures keeps its present value. A
// sample of a field is a view, such as field_push_shared and view_of_field make. Raises Lua errors.
Routine *kernel_prepare(lua_State *L, int argument_count);

const char *kernel_name(lua_State *L, int index);

// Pushes the text of a cell as the kernel at that index would write it, such as "u[0][3]".
const char *kernel_push_cell_name(lua_State *L, int index, int argument, const int64_t *subscript);

// For the kernel at index 1 and the arguments after it, which must be all that is on the stack: pushes one
// value, and then what specialisation_push_new would. False if the call belongs on the reference device.
bool kernel_push_specialisation(lua_State *L, int argument_count);
