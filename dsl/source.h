// Loading a user's script, in whatever way an editor has saved it. Both functions push a chunk or a message,
// and give the status of lua_load.
#pragma once

#include <lua.h>

// The script can then require the modules that lie beside it. A NULL path is the standard input.
int source_load_file(lua_State *L, const char *path);
int source_load_text(lua_State *L, const char *text, const char *name);
