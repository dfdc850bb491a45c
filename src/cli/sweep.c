// `weft sweep`: hands the options and the script to dsl/experiments/sweep.lua.
#include "cli/cli.h"

#include <stdlib.h>

static bool all_good;

static void set_flag(lua_State *L, const char *name, const char *value) {
  lua_pushstring(L, value);
  lua_setfield(L, -2, name);
}

static int sweep_script(lua_State *L) {
  const Request *request = lua_touserdata(L, 1);
  session_require(L, "weft.experiments.sweep", "command");
  lua_newtable(L);
  set_flag(L, "order", request->orders);
  set_flag(L, "device", request->devices);
  set_flag(L, "type", request->types);
  set_flag(L, "threads", request->threads);
  set_flag(L, "repeats", request->repeats);
  set_flag(L, "csv", request->csv);
  set_flag(L, "svg", request->svg);
  lua_call(L, 2 + script_push(L, request), 1);
  all_good = lua_toboolean(L, -1);
  return 0;
}

int command_sweep(const Request *request) {
  setenv("WEFT_TUNE", "off", false); // or each trial would start from what the earlier ones found
  int status = script_run(request, sweep_script);
  return status == EXIT_SUCCESS && !all_good ? EXIT_FAILURE : status;
}
