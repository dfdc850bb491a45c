// Running a user's script.
//
// No signal handler is installed, so Ctrl-C ends the process at once, even in the middle of a kernel.
#include "cli/cli.h"

#include "dsl/source.h"

#include <lualib.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  const Request *request;
  lua_CFunction body;
} Job;

// Follows the message with the script's own calls that led to it, unless it names the only one already.
static int add_calls(lua_State *L) {
  enum { MOST_CALLS = 12 };
  const char *message = luaL_tolstring(L, 1, NULL);
  luaL_checkstack(L, MOST_CALLS + 2, NULL);
  int lines = 1;
  lua_Debug frame;
  for (int level = 1; lines <= MOST_CALLS && lua_getstack(L, level, &frame); level++) {
    lua_getinfo(L, "Sl", &frame);
    if (!session_is_users(&frame)) continue;
    const char *place = lua_pushfstring(L, "%s:%d:", frame.short_src, frame.currentline);
    bool named = lines == 1 && strncmp(message, place, strlen(place)) == 0;
    lua_pop(L, 1);
    if (named) continue;
    lua_pushfstring(L, "\n  called from %s:%d", frame.short_src, frame.currentline);
    lines++;
  }
  lua_concat(L, lines);
  return 1;
}

// Sets `arg`, and pushes the script's arguments.
static int push_arguments(lua_State *L, char **operands) {
  int count = 0;
  lua_newtable(L);
  for (; operands[count]; count++) {
    lua_pushstring(L, operands[count]);
    lua_rawseti(L, -2, count);
  }
  lua_setglobal(L, "arg");
  luaL_checkstack(L, count, "too many arguments");
  for (int k = 1; k < count; k++) lua_pushstring(L, operands[k]);
  return count - 1;
}

int script_push(lua_State *L, const Request *request) {
  const char *file = request->operands[0];
  if (source_load_file(L, strcmp(file, "-") == 0 ? NULL : file) != LUA_OK) return lua_error(L);
  return push_arguments(L, request->operands);
}

int script_main(lua_State *L) {
  lua_call(L, script_push(L, lua_touserdata(L, 1)), 0);
  return 0;
}

static int run_job(lua_State *L) {
  const Job *job = lua_touserdata(L, 1);
  luaL_openlibs(L);
  luaL_requiref(L, "weft", luaopen_weft, false);
  lua_pushcfunction(L, job->body);
  lua_pushlightuserdata(L, (void *)job->request);
  lua_call(L, 1, 0);
  return 0;
}

int script_run(const Request *request, lua_CFunction body) {
  // Through the environment, so that the script sees them too, and so do the processes that it starts.
  if (request->device) setenv("WEFT_DEVICE", request->device, true);
  if (request->order) setenv("WEFT_ORDER", request->order, true);

  lua_State *L = luaL_newstate();
  if (!L) return complain(EXIT_FAILURE, "not enough memory");
  lua_gc(L, LUA_GCGEN, 0, 0);
  lua_pushcfunction(L, add_calls);
  lua_pushcfunction(L, run_job);
  lua_pushlightuserdata(L, &(Job){request, body});
  int status =
      lua_pcall(L, 1, 0, 1) == LUA_OK ? EXIT_SUCCESS : complain(EXIT_FAILURE, "%s", lua_tostring(L, -1));
  lua_close(L);
  return status;
}
