// The IR builder as the evaluator sees it: the Lua module "weft.ir".
#pragma once

#include "ir/ir.h"

#include <lua.h>

int dsl_open_ir(lua_State *L);

// The function in a specialisation's `ir`. That userdata frees whatever is left in the function's arena.
IrFunction *dsl_check_ir(lua_State *L, int index);
