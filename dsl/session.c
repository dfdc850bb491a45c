// What the bindings keep for each Lua state, and the helpers that all of them use.
#include "dsl/session.h"

#include <string.h>

static const char session_key = 0;

// The session is made on first use, and has no finaliser, so it outlasts every object that points to it.
static Session *push_session(lua_State *L) {
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, &session_key) == LUA_TNIL) {
    lua_pop(L, 1);
    *(Session *)lua_newuserdatauv(L, sizeof(Session), 1) = (Session){0};
    lua_pushvalue(L, -1);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &session_key);
  }
  return lua_touserdata(L, -1);
}

Session *session_of(lua_State *L) {
  Session *session = push_session(L);
  lua_pop(L, 1);
  return session;
}

void session_push_sizes(lua_State *L) {
  push_session(L);
  lua_getiuservalue(L, -1, 1);
  lua_remove(L, -2);
}

void session_set_sizes(lua_State *L) {
  Session *session = push_session(L);
  session->interpreting = !lua_isnil(L, -2);
  lua_insert(L, -2);
  lua_setiuservalue(L, -2, 1);
  lua_pop(L, 1);
}

void session_require(lua_State *L, const char *module, const char *member) {
  lua_getfield(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
  lua_getfield(L, -1, module);
  luaL_requiref(L, module, lua_tocfunction(L, -1), false);
  if (member) {
    lua_getfield(L, -1, member);
    lua_remove(L, -2);
  }
  lua_replace(L, -3);
  lua_pop(L, 1);
}

bool session_is_users(const lua_Debug *frame) {
  static const char own[] = "=weft.";
  return frame->currentline > 0 && strncmp(frame->source, own, sizeof own - 1) != 0;
}

void session_push_position(lua_State *L) {
  lua_Debug frame;
  for (int level = 0; lua_getstack(L, level, &frame); level++) {
    lua_getinfo(L, "Sl", &frame);
    if (session_is_users(&frame)) {
      lua_pushfstring(L, "%s:%d: ", frame.short_src, frame.currentline);
      return;
    }
  }
  lua_pushliteral(L, "");
}

void session_raise(lua_State *L, const char *format, ...) {
  luaL_checkstack(L, 4, NULL);
  session_push_position(L);
  va_list arguments;
  va_start(arguments, format);
  lua_pushvfstring(L, format, arguments);
  va_end(arguments);
  lua_concat(L, 2);
  lua_error(L);
  __builtin_unreachable();
}

void session_raise_error(lua_State *L, const Error *error) {
  session_of(L)->raised = error->status;
  if (!error->located) session_raise(L, "%s", error->message);
  lua_pushstring(L, error->message);
  lua_error(L);
  __builtin_unreachable();
}

const char *session_describe(lua_State *L, int index) {
  index = lua_absindex(L, index);
  switch (lua_type(L, index)) {
  case LUA_TNONE: return "nothing";
  case LUA_TNIL:
  case LUA_TBOOLEAN:
  case LUA_TNUMBER: return luaL_tolstring(L, index, NULL);
  case LUA_TSTRING: return lua_pushfstring(L, "the string \"%s\"", lua_tostring(L, index));
  default: break;
  }
  bool named = luaL_getmetafield(L, index, "__name") == LUA_TSTRING;
  return lua_pushfstring(L, "a %s", named ? lua_tostring(L, -1) : luaL_typename(L, index));
}

lua_Integer member_integer(lua_State *L, int table, const char *key) {
  lua_getfield(L, table, key);
  lua_Integer value = lua_tointeger(L, -1);
  lua_pop(L, 1);
  return value;
}

bool member_boolean(lua_State *L, int table, const char *key) {
  lua_getfield(L, table, key);
  bool value = lua_toboolean(L, -1);
  lua_pop(L, 1);
  return value;
}

int member_option(lua_State *L, int table, const char *key, const char *const *names) {
  lua_getfield(L, table, key);
  int option = luaL_checkoption(L, -1, NULL, names);
  lua_pop(L, 1);
  return option;
}

Cell member_cell(lua_State *L, int table, const char *key) {
  const char *names[CELL_COUNT + 1] = {0};
  for (Cell cell = 0; cell < CELL_COUNT; cell++) names[cell] = cell_name(cell);
  return member_option(L, table, key, names);
}
