// What the bindings keep for each Lua state, and the helpers that all of them use.
#pragma once

#include "base/error.h"

#include <lauxlib.h>
#include <lua.h>
#include <stdint.h>

// Where the reference device stands among nested parallel loops (trace.h).
typedef struct {
  int depth;         // how many are open
  int64_t iteration; // of the outermost; every iteration of every loop has its own, higher number
  int64_t first;     // the first iteration of the outermost
} Progress;

typedef struct {
  size_t fresh_bytes; // in fields made since the last collection that weft asked for
  bool intercepted;   // SESSION_INTERCEPTOR is set
  Progress progress;
  weft_status raised; // by the latest session_raise_error, for the C API
} Session;

// The Lua values of a session.
typedef enum {
  SESSION_SIZES = 1,   // by dimension, while a kernel runs on the reference device
  SESSION_INTERCEPTOR, // a function that is called in place of any kernel, with the kernel and its arguments
  SESSION_VALUES = SESSION_INTERCEPTOR,
} SessionValue;

Session *session_of(lua_State *L);
int session_push(lua_State *L, SessionValue which);  // returns its type
void session_swap(lua_State *L, SessionValue which); // with the top of the stack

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

// The integer, or the truth, of table[key].
lua_Integer member_integer(lua_State *L, int table, const char *key);
bool member_boolean(lua_State *L, int table, const char *key);
