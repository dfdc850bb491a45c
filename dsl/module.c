// Opens the module: makes weft's own Lua files known to `require`, and gathers the C half, "weft.core".
#include "base/clock.h"
#include "base/settings.h"
#include "cache/cache.h"
#include "dsl/evaluator/ir.h"
#include "dsl/experiments/measure.h"
#include "dsl/experiments/tuning.h"
#include "dsl/fields/bulk.h"
#include "dsl/fields/view.h"
#include "dsl/kernels/kernel.h"
#include "dsl/libm.h"
#include "dsl/scripts.h"

#include <string.h>

static const char globals_key = 0;

static int core_raise(lua_State *L) { session_raise(L, "%s", luaL_checkstring(L, 1)); }

static int core_position(lua_State *L) {
  session_push_position(L);
  return 1;
}

static int core_describe(lua_State *L) {
  lua_pushstring(L, session_describe(L, 1));
  return 1;
}

static int core_size_of(lua_State *L) {
  const char *name = luaL_checkstring(L, 1);
  session_push_sizes(L);
  if (lua_isnil(L, -1))
    session_raise(L, "dimension '%s' has a size only inside a kernel; use that of a field, as in #u", name);
  if (lua_getfield(L, -1, name) == LUA_TNIL)
    session_raise(L, "dimension '%s' has no size, because no field parameter is declared along it", name);
  return 1;
}

static int core_set_scope(lua_State *L) {
  session_of(L)->trapping = lua_toboolean(L, 2);
  lua_settop(L, 1);
  session_set_sizes(L);
  return 0;
}

static int core_open_device(lua_State *L) {
  const char *name = luaL_checkstring(L, 1);
  lua_pushstring(L, is_reference(name) ? name : field_device(L, name)->name);
  return 1;
}

static int core_setting(lua_State *L) {
  Setting value;
  lua_pushstring(L, setting_get(luaL_checkstring(L, 1), &value) ? value.text : NULL);
  return 1;
}

static int core_override(lua_State *L) {
  Error error;
  if (!setting_set(luaL_checkstring(L, 1), lua_tostring(L, 2), &error)) session_raise_error(L, &error);
  return 0;
}

static int core_clock(lua_State *L) {
  Error error;
  if (!devices_wait(&error)) session_raise_error(L, &error);
  lua_pushnumber(L, clock_seconds());
  return 1;
}

static int core_compiles(lua_State *L) {
  lua_pushinteger(L, cache_compiles());
  return 1;
}

static int core_join_team(lua_State *L) {
  Error error;
  const Team *team = team_open(&error);
  if (!team) session_raise_error(L, &error);
  lua_pushinteger(L, team->size);
  return 1;
}

static int core_team(lua_State *L) {
  const Team *team = team_in_use();
  lua_pushinteger(L, team ? team->rank : 0);
  lua_pushinteger(L, team ? team->size : 1);
  lua_pushinteger(L, team_traffic.messages);
  lua_pushinteger(L, team_traffic.bytes);
  return 4;
}

static int open_core(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"clock", core_clock},
      {"compiles", core_compiles},
      {"describe", core_describe},
      {"join_team", core_join_team},
      {"team", core_team},
      {"open_device", core_open_device},
      {"override", core_override},
      {"position", core_position},
      {"raise", core_raise},
      {"set_scope", core_set_scope},
      {"setting", core_setting},
      {"size_of", core_size_of},
      {NULL, NULL},
  };
  luaL_newlib(L, functions);
  lua_pushliteral(L, WEFT_VERSION);
  lua_setfield(L, -2, "version");
  lua_pushinteger(L, MAX_RANK);
  lua_setfield(L, -2, "max_rank");
  field_open(L);
  view_open(L, bulk_methods);
  trace_open(L);
  kernel_open(L);
  libm_open(L);
  tuning_open(L);
  measure_open(L);
  return 1;
}

static int open_script(lua_State *L) {
  const char *name = luaL_checkstring(L, 1);
  const Script *script = dsl_scripts;
  while (script->name && strcmp(script->name, name) != 0) script++;
  if (!script->name) return luaL_error(L, "weft has no module '%s'", name);
  if (luaL_loadbufferx(L, (const char *)script->code, script->bytes, name, "b") != LUA_OK)
    return lua_error(L);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &globals_key);
  lua_setupvalue(L, -2, 1);
  lua_call(L, 0, 1);
  return 1;
}

// Weft's scripts see the globals as they were at the start, so a user's global named `error` does no harm.
static void remember_globals(lua_State *L) {
  lua_newtable(L);
  lua_pushglobaltable(L);
  for (lua_pushnil(L); lua_next(L, -2);) {
    lua_pushvalue(L, -2);
    lua_insert(L, -2);
    lua_rawset(L, -5);
  }
  lua_pop(L, 1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &globals_key);
}

static void preload(lua_State *L, const char *name, lua_CFunction open) {
  luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
  lua_pushcfunction(L, open);
  lua_setfield(L, -2, name);
  lua_pop(L, 1);
}

int luaopen_weft(lua_State *L) {
  luaL_checkversion(L);
  remember_globals(L);
  preload(L, "weft.core", open_core);
  preload(L, "weft.ir", dsl_open_ir);
  for (const Script *script = dsl_scripts; script->name; script++) preload(L, script->name, open_script);
  session_require(L, "weft.language", NULL);
  return 1;
}
