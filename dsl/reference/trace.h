// The memory of the reference device. While the interpreter runs the iterations of a parallel loop one after
// another, each cell remembers which of them used it and how. That hides their stores from each other, and
// finds races.
#pragma once

#include "dsl/fields/field.h"

void trace_open(lua_State *L); // adds its functions to the table on top of the stack

// Like field_load and field_store, while a parallel loop is open.
Word trace_load(lua_State *L, LuaField *field, int64_t cell);
void trace_store(lua_State *L, LuaField *field, int64_t cell, Word value);
