// The C half of tuning.lua.
#pragma once

#include <lua.h>

void tuning_open(lua_State *L); // adds its functions to the table on top of the stack
