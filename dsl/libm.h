// The functions that weft.math adds to Lua's own, as the interpreter runs them.
#pragma once

#include <lua.h>

void libm_open(lua_State *L); // sets `libm` in the table on top of the stack
