// A context: a private Lua state, in which scripts are loaded and kernels specialised.
#include "api/api.h"
#include "base/floats.h"
#include "dsl/kernels/kernel.h"
#include "dsl/session.h"
#include "dsl/source.h"

#include <locale.h>
#include <lualib.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct weft_context {
  pthread_mutex_t lock;
  lua_State *L;
  locale_t plain; // Lua reads and writes numbers by the thread's locale
  Session *session;
};

static const char KERNELS[] = "weft.kernels"; // in the registry, by name

// ---- Entering Lua

// Whatever was raised becomes a string while errors can still be caught.
static int to_message(lua_State *L) {
  luaL_tolstring(L, 1, NULL);
  return 1;
}

static weft_status report_raised(const weft_context *context, int code) {
  const char *message = lua_tostring(context->L, -1);
  weft_status status = context->session ? context->session->raised : WEFT_OK;
  if (code == LUA_ERRMEM || strstr(message, "not enough memory")) status = WEFT_NO_MEMORY;
  Error error;
  fail(&error, status != WEFT_OK ? status : WEFT_INVALID, "%s", message);
  return api_report(&error);
}

weft_status context_call(weft_context *context, lua_CFunction body, void *data) {
  if (!context) return api_refuse("the context is NULL");
  Floats host_floats;
  floats_enter(&host_floats);
  locale_t host_locale = uselocale(context->plain);
  pthread_mutex_lock(&context->lock);

  lua_State *L = context->L;
  if (context->session) context->session->raised = WEFT_OK;
  lua_pushcfunction(L, to_message);
  lua_pushcfunction(L, body);
  lua_pushlightuserdata(L, data);
  int code = lua_pcall(L, 1, 0, 1);
  weft_status status = code == LUA_OK ? WEFT_OK : report_raised(context, code);
  lua_settop(L, 0);

  pthread_mutex_unlock(&context->lock);
  uselocale(host_locale);
  floats_leave(&host_floats);
  return status;
}

// ---- Kernels by name

static void remember(lua_State *L, const char *name, int kernel) {
  kernel = lua_absindex(L, kernel);
  luaL_getsubtable(L, LUA_REGISTRYINDEX, KERNELS);
  lua_pushvalue(L, kernel);
  lua_setfield(L, -2, name);
  lua_pop(L, 1);
}

// Wraps its upvalue: first weft.kernel, and then the function that weft.kernel "name" gives.
static int define_and_remember(lua_State *L) {
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_insert(L, 1);
  lua_call(L, lua_gettop(L) - 1, 1);
  if (kernel_test(L, 1))
    remember(L, kernel_name(L, 1), 1);
  else
    lua_pushcclosure(L, define_and_remember, 1);
  return 1;
}

static void remember_returned(lua_State *L, int returned) {
  if (kernel_test(L, returned)) remember(L, kernel_name(L, returned), returned);
  if (!lua_istable(L, returned)) return;
  for (lua_pushnil(L); lua_next(L, returned); lua_pop(L, 1))
    if (lua_type(L, -2) == LUA_TSTRING && kernel_test(L, -1)) remember(L, lua_tostring(L, -2), -1);
}

void context_push_kernel(lua_State *L, const char *name) {
  luaL_getsubtable(L, LUA_REGISTRYINDEX, KERNELS);
  int kernels = lua_gettop(L);
  if (lua_getfield(L, kernels, name) != LUA_TNIL) {
    lua_remove(L, kernels);
    return;
  }
  session_require(L, "weft.options", "sorted_keys");
  lua_pushvalue(L, kernels);
  lua_call(L, 1, 1);
  int names = lua_gettop(L);
  lua_pushstring(L, lua_rawlen(L, names) ? "these are: " : "none is");
  for (int k = 1; k <= (int)lua_rawlen(L, names); k++) {
    lua_pushstring(L, k > 1 ? ", " : "");
    lua_rawgeti(L, names, k);
    lua_concat(L, 3);
  }
  session_raise(L, "no kernel '%s' is loaded; %s", name, lua_tostring(L, -1));
}

// ---- Opening and closing

static int open_libraries(lua_State *L) {
  weft_context *context = lua_touserdata(L, 1);
  luaL_openlibs(L);
  luaL_requiref(L, "weft", luaopen_weft, false);
  lua_getfield(L, -1, "kernel");
  lua_pushcclosure(L, define_and_remember, 1);
  lua_setfield(L, -2, "kernel");
  lua_newtable(L);
  lua_setglobal(L, "arg");
  context->session = session_of(L);
  return 0;
}

weft_status weft_open(weft_context **context) {
  if (!context) return api_refuse("the place for the context is NULL");
  Error error;
  weft_context *made = *context = malloc(sizeof *made);
  if (made)
    *made = (weft_context){PTHREAD_MUTEX_INITIALIZER, luaL_newstate(),
                           .plain = newlocale(LC_ALL_MASK, "C", NULL)};
  weft_status status = made && made->L && made->plain ? context_call(made, open_libraries, made)
                                                      : api_status(fail_memory(&error), &error);
  if (status != WEFT_OK) {
    weft_close(made);
    *context = NULL;
  }
  return status;
}

void weft_close(weft_context *context) {
  if (!context) return;
  Floats host_floats; // a script's finalisers may compute
  floats_enter(&host_floats);
  if (context->L) lua_close(context->L);
  floats_leave(&host_floats);
  if (context->plain) freelocale(context->plain);
  pthread_mutex_destroy(&context->lock);
  free(context);
}

// ---- Loading

typedef struct {
  const char *text, *name;
} Source;

static int run_chunk(lua_State *L, int loaded) {
  if (loaded == LUA_ERRFILE) session_of(L)->raised = WEFT_IO;
  if (loaded != LUA_OK) return lua_error(L);
  lua_call(L, 0, 1);
  remember_returned(L, lua_gettop(L));
  return 0;
}

static int load_file(lua_State *L) {
  const Source *source = lua_touserdata(L, 1);
  if (!source->name) session_raise(L, "the path is NULL");
  return run_chunk(L, source_load_file(L, source->name));
}

static int load_string(lua_State *L) {
  const Source *source = lua_touserdata(L, 1);
  if (!source->text) session_raise(L, "the source is NULL");
  return run_chunk(L, source_load_text(L, source->text, source->name ? source->name : "(string)"));
}

weft_status weft_load_file(weft_context *context, const char *path) {
  return context_call(context, load_file, &(Source){.name = path});
}

weft_status weft_load_string(weft_context *context, const char *source, const char *name) {
  return context_call(context, load_string, &(Source){source, name});
}
