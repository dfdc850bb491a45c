#include "dsl/source.h"

#include <lauxlib.h>
#include <string.h>

static void search_beside(lua_State *L, const char *script) {
  const char *slash = strrchr(script, '/');
  if (!slash || strpbrk(script, ";?")) return;
  int top = lua_gettop(L);
  if (lua_getglobal(L, "package") == LUA_TTABLE && lua_getfield(L, -1, "path") == LUA_TSTRING) {
    const char *path = lua_tostring(L, -1), *folder = lua_pushlstring(L, script, slash - script);
    const char *entry = lua_pushfstring(L, ";%s/?.lua", folder);
    if (!strstr(path, entry)) {
      lua_pushfstring(L, "%s%s", path, entry);
      lua_setfield(L, top + 1, "path");
    }
  }
  lua_settop(L, top);
}

// Lua stops at the first byte of UTF-16's mark, which UTF-8 never has.
static int explain_encoding(lua_State *L, int status) {
  const char *message = status == LUA_ERRSYNTAX ? lua_tostring(L, -1) : "";
  if (strstr(message, ":1: unexpected symbol near '<\\255>'") ||
      strstr(message, ":1: unexpected symbol near '<\\254>'")) {
    lua_pushliteral(L, "; the script seems to be in UTF-16, so save it as UTF-8");
    lua_concat(L, 2);
  }
  return status;
}

int source_load_file(lua_State *L, const char *path) {
  if (path) search_beside(L, path);
  return explain_encoding(L, luaL_loadfilex(L, path, "t"));
}

// As Lua does in a file, it passes over a byte order mark and a first line such as "#!/usr/bin/env lua".
int source_load_text(lua_State *L, const char *text, const char *name) {
  static const char mark[] = "\xEF\xBB\xBF";
  if (strncmp(text, mark, strlen(mark)) == 0) text += strlen(mark);
  if (*text == '#') text += strcspn(text, "\n");
  int status = luaL_loadbufferx(L, text, strlen(text), lua_pushfstring(L, "=%s", name), "t");
  lua_remove(L, -2);
  return explain_encoding(L, status);
}
