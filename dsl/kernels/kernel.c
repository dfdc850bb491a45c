// Kernels as Lua values, and calling them: find the specialisation whose guards pass, and run its routine.
#include "dsl/kernels/kernel.h"

#include "dsl/kernels/specialisation.h"

static const char KERNEL[] = "weft.kernel";

// A kernel keeps this many specialisations, the most recently used first.
enum { MOST_KEPT = 64 };

typedef struct {
  Session *session;
} Kernel;

bool kernel_test(lua_State *L, int index) { return luaL_testudata(L, index, KERNEL); }

const char *kernel_name(lua_State *L, int index) {
  lua_getiuservalue(L, index, KERNEL_DEFINITION);
  lua_getfield(L, -1, "name");
  const char *name = lua_tostring(L, -1);
  lua_pop(L, 2);
  return name;
}

const char *kernel_push_cell_name(lua_State *L, int index, int argument, const int64_t *subscript) {
  int top = lua_gettop(L);
  lua_getiuservalue(L, index, KERNEL_DEFINITION);
  lua_getfield(L, top + 1, "declarations");
  lua_getfield(L, top + 1, "parameters");
  lua_rawgeti(L, -1, argument + 1);
  const char *name = lua_isstring(L, -1) ? lua_tostring(L, -1) : "...";
  int rank = lua_getfield(L, top + 2, name) == LUA_TTABLE ? (int)lua_rawlen(L, -1) : 0, axes = lua_gettop(L);
  lua_pushstring(L, name);
  for (int a = 0; a < rank; a++) {
    lua_rawgeti(L, axes, a + 1);
    lua_pushfstring(L, "[%I]", member_integer(L, -1, "first") + subscript[a]);
    lua_remove(L, -2);
  }
  lua_concat(L, rank + 1);
  lua_replace(L, top + 1);
  lua_settop(L, top + 1);
  return lua_tostring(L, -1);
}

// The specialisation that follows the list on the stack goes first in it, and leaves `position`.
static void move_to_front(lua_State *L, int list, int position) {
  for (; position > 1; position--) {
    lua_rawgeti(L, list, position - 1);
    lua_rawseti(L, list, position);
  }
  lua_pushvalue(L, list + 1);
  lua_rawseti(L, list, 1);
}

// Pushes the kernel's list, then a specialisation that serves the call, and what its guards read.
static Specialisation *push_specialisation(lua_State *L, Call call) {
  int list = lua_gettop(L) + 1, position = 1;
  lua_getiuservalue(L, call.kernel, KERNEL_SPECIALISATIONS);
  for (; lua_rawgeti(L, list, position) != LUA_TNIL; position++, lua_pop(L, 1)) {
    if (!specialisation_serves(L, call)) continue;
    if (position > 1) move_to_front(L, list, position);
    return lua_touserdata(L, list + 1);
  }
  lua_pop(L, 1);
  Specialisation *made = specialisation_push_new(L, call);
  if (made) move_to_front(L, list, (int)min64(position, MOST_KEPT));
  return made;
}

bool kernel_push_specialisation(lua_State *L, int argument_count) {
  return !session_of(L)->interpreting && push_specialisation(L, (Call){1, argument_count});
}

// Leaves the call to a function in Lua.
static int hand_over(lua_State *L, Call call, const char *module, const char *function) {
  lua_settop(L, call.kernel + call.argument_count);
  session_require(L, module, function);
  lua_insert(L, 1);
  lua_call(L, lua_gettop(L) - 1, LUA_MULTRET);
  return lua_gettop(L);
}

static void push_value(lua_State *L, Value value) {
  switch (value.type) {
  case IR_BOOL: lua_pushboolean(L, value.word.i != 0); break;
  case IR_I64: lua_pushinteger(L, value.word.i); break;
  case IR_F64: lua_pushnumber(L, value.word.f64); break;
  default: lua_pushnil(L); break;
  }
}

// The first argument needs no test, because scripts cannot get at the metatable.
static inline int call_kernel(lua_State *L, bool heard) {
  const Session *session = ((const Kernel *)lua_touserdata(L, 1))->session;
  int top = lua_gettop(L);
  Call call = {.kernel = 1, .argument_count = top - 1};
  // What a kernel on the reference device calls belongs there too, wherever its fields are.
  const Specialisation *s = session->interpreting ? NULL : push_specialisation(L, call);
  if (!s) return hand_over(L, call, "weft.reference", "call");
  if (heard && s->ignored != session->listening) return hand_over(L, call, "weft.experiments.tuning", "hear");

  Routine *routine = s->routine;
  Word inputs[routine->input_count + 1];
  Value returned[routine->most_returned + 1];
  Error error;
  Invocation run = {.inputs = inputs, .returned = returned, .error = &error};
  specialisation_bind(L, top + 2, inputs);
  if (!(session->watcher ? session->watcher(L, routine, &run) : routine_invoke(routine, NULL, &run)))
    session_raise_error(L, &error);
  luaL_checkstack(L, run.count, NULL);
  for (int k = 0; k < run.count; k++) push_value(L, returned[k]);
  return run.count;
}

static int kernel_call(lua_State *L) { return call_kernel(L, true); }
static int core_call_unheard(lua_State *L) { return call_kernel(L, false); }

Routine *kernel_prepare(lua_State *L, int argument_count) {
  int top = lua_gettop(L);
  Call call = {top - argument_count, argument_count};
  if (!kernel_test(L, call.kernel)) session_raise(L, "%s is not a kernel", session_describe(L, call.kernel));
  if (!specialisation_push_new(L, call)) session_raise(L, "the reference device can only be used from Lua");
  Routine *routine = specialisation_detach(L, top + 1);
  lua_settop(L, call.kernel - 1);
  return routine;
}

// ---- For weft's own Lua code, which types/core.lua describes

static int core_new_kernel(lua_State *L) {
  Session *session = session_of(L);
  *(Kernel *)lua_newuserdatauv(L, sizeof(Kernel), KERNEL_VALUES) = (Kernel){.session = session};
  luaL_setmetatable(L, KERNEL);
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, KERNEL_DEFINITION);
  lua_getfield(L, 1, "body");
  lua_setiuservalue(L, -2, KERNEL_BODY);
  lua_newtable(L);
  lua_setiuservalue(L, -2, KERNEL_SPECIALISATIONS);
  return 1;
}

static int core_kernel_definition(lua_State *L) {
  if (kernel_test(L, 1))
    lua_getiuservalue(L, 1, KERNEL_DEFINITION);
  else
    lua_pushnil(L);
  return 1;
}

void kernel_open(lua_State *L) {
  static const luaL_Reg functions[] = {{"call_unheard", core_call_unheard},
                                       {"new_kernel", core_new_kernel},
                                       {"kernel_definition", core_kernel_definition},
                                       {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);

  luaL_newmetatable(L, KERNEL);
  lua_pushcfunction(L, kernel_call);
  lua_setfield(L, -2, "__call");
  lua_pushstring(L, KERNEL);
  lua_setfield(L, -2, "__metatable");
  lua_setfield(L, -2, "Kernel");

  lua_newtable(L);
#define X(name, meaning)                                                                                     \
  lua_pushliteral(L, meaning);                                                                               \
  lua_setfield(L, -2, #name);
  SCHEDULE_KNOBS(X)
#undef X
  lua_setfield(L, -2, "knobs");
}
