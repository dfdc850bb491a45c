// Hands samples (tuning.lua) to src/tune, and brings the trials back.
#include "dsl/experiments/tuning.h"

#include "cache/cache.h"
#include "dsl/fields/view.h"
#include "dsl/kernels/kernel.h"
#include "dsl/kernels/specialisation.h"
#include "split/share.h"
#include "tune/lead.h"

#include <string.h>

// A sample as src/tune takes it, in memory that Lua's collector owns.
typedef struct {
  Routine *routine;
  Word *inputs;
  uint8_t (*dimensions)[MAX_RANK];
} Bound;

static Specialisation *specialisation_of(lua_State *L, int sample) {
  lua_getfield(L, sample, "specialisation");
  Specialisation *s = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return s;
}

static void read_dimensions(lua_State *L, int sample, int input, uint8_t *dimensions) {
  int top = lua_gettop(L);
  bool has =
      lua_getfield(L, sample, "dimensions") == LUA_TTABLE && lua_rawgeti(L, -1, input + 1) == LUA_TTABLE;
  for (int axis = 0; axis < MAX_RANK; axis++) {
    dimensions[axis] =
        has && lua_rawgeti(L, top + 2, axis + 1) == LUA_TNUMBER ? (uint8_t)lua_tointeger(L, -1) : 0;
    lua_settop(L, top + 2 * has);
  }
  lua_settop(L, top);
}

static Bound push_bound(lua_State *L, int sample) {
  Routine *routine = specialisation_of(L, sample)->routine;
  size_t count = (size_t)routine->input_count;
  Array *arrays = lua_newuserdatauv(L, (sizeof(Array) + sizeof(Word) + MAX_RANK) * count, 0);
  Bound bound = {routine, (Word *)(arrays + count), (void *)((Word *)(arrays + count) + count)};
  lua_getfield(L, sample, "inputs");
  for (int k = 0; k < routine->input_count; k++, lua_pop(L, 1)) {
    lua_rawgeti(L, -1, k + 1);
    bound.inputs[k] = specialisation_word(L, -1, &arrays[k]);
    read_dimensions(L, sample, k, bound.dimensions[k]);
  }
  lua_pop(L, 1);
  return bound;
}

static int core_sample(lua_State *L) {
  int top = lua_gettop(L);
  if (!kernel_push_specialisation(L, top - 1)) return 0;
  lua_newtable(L);
  lua_pushvalue(L, top + 2);
  lua_setfield(L, -2, "specialisation");
  specialisation_push_inputs(L, top + 2);
  lua_setfield(L, -2, "inputs");
  return 1;
}

static void push_trial(lua_State *L, const Trial *trial) {
  lua_newtable(L);
  lua_pushnumber(L, trial->time);
  lua_setfield(L, -2, "time");
  lua_pushstring(L, schedule_text(&trial->schedule).text);
  lua_setfield(L, -2, "text");
  lua_newtable(L);
  for (int k = 0; k < KNOB_COUNT; k++) {
    int value = trial->schedule.knob[k];
    if (!value) continue;
    knob_is_switch(k) ? lua_pushboolean(L, value > 0) : lua_pushinteger(L, value);
    lua_setfield(L, -2, schedule_knobs[k].name);
  }
  lua_setfield(L, -2, "schedule");
}

static int core_tune_schedule(lua_State *L) {
  Bound bound = push_bound(L, 1);
  Trials *trials = lua_newuserdatauv(L, sizeof *trials, 0);
  Error error;
  if (!tuner_tune(bound.routine->tuner, bound.inputs, lua_tonumber(L, 2), trials, &error))
    session_raise_error(L, &error);
  lua_createtable(L, trials->count, 0);
  for (int k = 0; k < trials->count; k++) {
    push_trial(L, &trials->at[k]);
    lua_rawseti(L, -2, k + 1);
  }
  lua_pushstring(L, schedule_text(&trials->origin).text);
  return 2;
}

static int core_tune_orders(lua_State *L) {
  int count = (int)lua_rawlen(L, 1), dimensions = (int)lua_tointeger(L, 2);
  luaL_checkstack(L, 2 * count + LUA_MINSTACK, NULL);
  Sample *samples = lua_newuserdatauv(L, sizeof(Sample) * (size_t)count, 0);
  for (int k = 0; k < count; k++) {
    lua_rawgeti(L, 1, k + 1);
    int sample = lua_gettop(L);
    Bound bound = push_bound(L, sample);
    lua_getfield(L, sample, "seconds");
    samples[k] = (Sample){bound.routine->plan, bound.inputs, bound.dimensions, lua_tonumber(L, -1)};
    lua_pop(L, 1);
  }
  OrderTrials trials;
  Error error;
  if (!tune_orders(samples, count, dimensions, lua_tonumber(L, 3), &trials, &error))
    session_raise_error(L, &error);
  lua_createtable(L, trials.count, 0);
  for (int k = 0; k < trials.count; k++) {
    lua_createtable(L, dimensions, 1);
    for (int n = 0; n < dimensions; n++) {
      lua_pushinteger(L, trials.at[k].order[n]);
      lua_rawseti(L, -2, n + 1);
    }
    lua_pushnumber(L, trials.at[k].time);
    lua_setfield(L, -2, "time");
    lua_rawseti(L, -2, k + 1);
  }
  return 1;
}

// Gives the order on record or, given one, puts it there.
static int core_order_record(lua_State *L) {
  const char *order = lua_tostring(L, 2);
  Bound bound = push_bound(L, 1);
  RecordText key = tuner_key(bound.routine->tuner, bound.inputs, true), value;
  if (order && strlen(order) < sizeof value.text && !lead_follows(bound.routine->plan, bound.inputs))
    records_put(key.text, order);
  lua_pushstring(L, !order && records_get(key.text, &value) ? value.text : NULL);
  return 1;
}

static int core_listen(lua_State *L) {
  session_of(L)->listening++;
  return 0;
}

static int core_ignore(lua_State *L) {
  specialisation_of(L, 1)->ignored = session_of(L)->listening;
  return 0;
}

static int core_storage(lua_State *L) {
  const View *view = view_test(L, 1);
  const Share *share = view ? share_of(&view->field->array) : NULL;
  if (!view || (share ? share->lent : view->field->array.buffer->kind != BUFFER_OWNED)) return 0;
  view_push_field(L, 1);
  return 1;
}

static int core_is_split(lua_State *L) {
  Bound bound = push_bound(L, 1);
  lua_pushboolean(L, plan_is_split(bound.routine->plan, bound.inputs));
  return 1;
}

static int core_leaders(lua_State *L) {
  double number = lua_tonumber(L, 1);
  Error error;
  if (!team_tell(&number, sizeof number, &error)) session_raise_error(L, &error);
  lua_pushnumber(L, number);
  return 1;
}

static int core_compile_seconds(lua_State *L) {
  lua_pushnumber(L, cache_seconds());
  return 1;
}

void tuning_open(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"compile_seconds", core_compile_seconds},
      {"ignore", core_ignore},
      {"is_split", core_is_split},
      {"leaders", core_leaders},
      {"listen", core_listen},
      {"order_record", core_order_record},
      {"sample", core_sample},
      {"storage", core_storage},
      {"tune_orders", core_tune_orders},
      {"tune_schedule", core_tune_schedule},
      {NULL, NULL},
  };
  luaL_setfuncs(L, functions, 0);
}
