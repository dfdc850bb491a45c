// Kernels as Lua values, and calling them.
#pragma once

#include "dsl/routine.h"

#include <lua.h>

void kernel_open(lua_State *L); // adds its functions to the table on top of the stack

bool kernel_test(lua_State *L, int index);

// For callers outside Lua. Pops a kernel and a sample of each argument, and gives a routine that serves all
// arguments of the same kinds; the caller frees it. What the kernel captures keeps its present value. A
// sample of a field is a view, such as field_push_shared and view_of_field make. Raises Lua errors.
Routine *kernel_prepare(lua_State *L, int argument_count);

// A lua_CFunction that calls its first argument, a kernel, with the rest, and passes over any interceptor.
int kernel_run(lua_State *L);

// What the latest call of the kernel ran or began to run, or NULL. It lasts until the next call.
const Routine *kernel_latest(lua_State *L, int index);
const char *kernel_name(lua_State *L, int index);
