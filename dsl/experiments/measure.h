// What a sweep learns from each kernel call: how long it took, and sums by which to compare what it computed.
#pragma once

#include <lua.h>

void measure_open(lua_State *L); // adds its functions to the table on top of the stack
