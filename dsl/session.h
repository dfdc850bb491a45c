// What the bindings keep for each Lua state, and the helpers that all of them use.
#pragma once

#include "dsl/kernels/routine.h"

#include <lauxlib.h>
#include <lua.h>
#include <stdint.h>

// Where the reference device stands among nested parallel loops (trace.h).
typedef struct {
  int depth;         // how many are open
  int64_t iteration; // of the outermost; every iteration of every loop has its own, higher number
  int64_t first;     // the first iteration of the outermost
} Progress;

// A tool's stand-in for routine_invoke, in calls from Lua. The kernel is at index 1 of the stack.
typedef bool Watcher(lua_State *L, Routine *routine, Invocation *call);

typedef struct {
  size_t fresh_bytes; // in fields made since the last collection that weft asked for
  double evaluating;  // seconds spent on turning kernels into plans
  Watcher *watcher;   // or NULL
  bool interpreting;  // a kernel is running on the reference device
  bool trapping;      // and it may not store a NaN or an infinity
  int listening;      // rises whenever tuning.lua wants to hear of every kernel's calls again
  Progress progress;
  weft_status raised; // by the latest session_raise_error, for the C API
} Session;

Session *session_of(lua_State *L);

// While the session is `interpreting`, a table gives the size of each dimension of the running kernel.
void session_push_sizes(lua_State *L);
void session_set_sizes(lua_State *L); // pops that table, or nil

// Pushes one of the modules under dsl/, such as "weft.reference", or a member of it.
void session_require(lua_State *L, const char *module, const char *member);

// Whether a frame, filled in by lua_getinfo with "Sl", is at a line of Lua that is not weft's own.
bool session_is_users(const lua_Debug *frame);
// Pushes "file:line: " for the innermost such line.
void session_push_position(lua_State *L);
// Raises an error at that position. The format is that of lua_pushfstring.
_Noreturn void session_raise(lua_State *L, const char *format, ...);
_Noreturn void session_raise_error(lua_State *L, const Error *error);

// A short description of any value, for a message. It may push onto the stack.
const char *session_describe(lua_State *L, int index);

// table[key] as an integer, a truth, the position of a name in a list that ends in NULL, or a type of cell.
lua_Integer member_integer(lua_State *L, int table, const char *key);
bool member_boolean(lua_State *L, int table, const char *key);
int member_option(lua_State *L, int table, const char *key, const char *const *names);
Cell member_cell(lua_State *L, int table, const char *key);
