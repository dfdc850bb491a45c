// The methods of a view that work on all its cells.
#pragma once

#include <lauxlib.h>

extern const luaL_Reg bulk_methods[];
