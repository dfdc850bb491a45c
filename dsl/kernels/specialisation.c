// From the evaluator's answer (`Specialisation` in evaluator/init.lua) to a routine and its guards.
#include "dsl/kernels/specialisation.h"

#include "base/clock.h"
#include "base/settings.h"
#include "dsl/evaluator/ir.h"

#include <stdlib.h>
#include <string.h>

static const char SPECIALISATION[] = "weft.specialisation";

// A specialisation that serves a call is followed by the function, the guards, and what guards_pass pushed.
static int value_of_read(int specialisation, int read) { return specialisation + 4 + read; }

bool specialisation_serves(lua_State *L, Call call) {
  const Specialisation *s = lua_touserdata(L, -1);
  if (!s->routine || (s->argument_count >= 0 && s->argument_count != call.argument_count)) return false;
  lua_getiuservalue(L, call.kernel, KERNEL_BODY);
  lua_getiuservalue(L, -2, 1);
  if (guards_pass(L, lua_absindex(L, -2), call.kernel + 1, call.argument_count)) return true;
  lua_pop(L, 2);
  return false;
}

// Of a nil, a boolean or a number.
static Value value_at(lua_State *L, int index) {
  if (lua_isinteger(L, index)) return (Value){IR_I64, {.i = lua_tointeger(L, index)}};
  if (lua_type(L, index) == LUA_TNUMBER) return (Value){IR_F64, {.f64 = lua_tonumber(L, index)}};
  return (Value){lua_isnil(L, index) ? IR_VOID : IR_BOOL, {.i = lua_toboolean(L, index)}};
}

Word specialisation_word(lua_State *L, int index, Array *room) {
  const View *view = lua_touserdata(L, index);
  if (!view) return value_at(L, index).word;
  view_array(L, view, room);
  return (Word){.pointer = room};
}

void specialisation_bind(lua_State *L, int index, Word *inputs) {
  Specialisation *s = lua_touserdata(L, index);
  for (int k = 0; k < s->routine->input_count; k++)
    inputs[k] = specialisation_word(L, value_of_read(index, s->passing[k].read), &s->passing[k].array);
}

void specialisation_push_inputs(lua_State *L, int index) {
  const Specialisation *s = lua_touserdata(L, index);
  lua_createtable(L, s->routine->input_count, 0);
  for (int k = 0; k < s->routine->input_count; k++) {
    lua_pushvalue(L, value_of_read(index, s->passing[k].read));
    lua_rawseti(L, -2, k + 1);
  }
}

Routine *specialisation_detach(lua_State *L, int index) {
  Specialisation *s = lua_touserdata(L, index);
  Routine *routine = s->routine;
  Word words[routine->input_count + 1];
  specialisation_bind(L, index, words);
  for (int k = 0; k < routine->input_count; k++) {
    Input *input = &routine->inputs[k];
    if (input->argument >= 0) continue;
    input->word = words[k];
    if (!s->passing[k].array.buffer) continue;
    input->array = s->passing[k].array;
    input->word.pointer = &input->array;
    buffer_retain(input->array.buffer);
  }
  s->routine = NULL;
  return routine;
}

// ---- The device

// Pushes the option, which may be nil.
static int push_option(lua_State *L, Call call, const char *name) {
  lua_getiuservalue(L, call.kernel, KERNEL_DEFINITION);
  lua_getfield(L, -1, "options");
  int type = lua_getfield(L, -1, name);
  lua_replace(L, -3);
  lua_pop(L, 1);
  return type;
}

// The device for a call whose fields are among the values at `first` .. `last`. NULL is the reference device,
// which can also be asked to run on any other's fields.
static Device *choose_device(lua_State *L, Call call, int first, int last) {
  push_option(L, call, "device");
  const char *asked = lua_tostring(L, -1), *found = NULL;
  lua_pop(L, 1);
  if (asked && is_reference(asked)) return NULL;
  for (int at = first; at <= last; at++) {
    const View *view = view_test(L, at);
    if (!view) continue;
    const char *name = field_device_name(view->field);
    if (asked && strcmp(asked, name) != 0)
      session_raise(L, "this kernel is set to run on %s, but one of its fields is on %s", asked, name);
    if (found && strcmp(found, name) != 0)
      session_raise(L, "a kernel's fields must be on one device, but these are on %s and %s", found, name);
    found = name;
  }
  Setting usual;
  if (!found) found = asked ? asked : setting_get("WEFT_DEVICE", &usual) ? usual.text : "cpu";
  return is_reference(found) ? NULL : field_device(L, found);
}

// ---- The routine

static Options read_options(lua_State *L, Call call, int answer) {
  int top = lua_gettop(L);
  Options options = {.exact = member_boolean(L, answer, "exact"),
                     .reproducible = member_boolean(L, answer, "reproducible")};
  options.unchecked = push_option(L, call, "checks") != LUA_TNIL && !lua_toboolean(L, -1);
  if (push_option(L, call, "schedule") == LUA_TTABLE) {
#define X(name, meaning) options.schedule.name = (int)member_integer(L, -1, #name);
    SCHEDULE_KNOBS(X)
#undef X
  }
  lua_settop(L, top);
  return options;
}

static void *allocate(lua_State *L, size_t count, size_t bytes) {
  void *memory = calloc(count + 1, bytes);
  if (!memory) session_raise(L, "not enough memory");
  return memory;
}

static void read_inputs(lua_State *L, int answer, Specialisation *s, const Guards *guards) {
  Routine *routine = s->routine;
  routine->inputs = allocate(L, routine->input_count, sizeof(Input));
  lua_getfield(L, answer, "parameters");
  for (int k = 0; k < routine->input_count; k++) {
    lua_rawgeti(L, -1, k + 1);
    s->passing[k] = (struct Passing){.read = (int)lua_tointeger(L, -1)};
    const Guard *guard = &guards->at[s->passing[k].read - 1];
    routine->inputs[k].argument = guard->how == READ_ARGUMENT ? guard->number - 1 : -1;
    lua_pop(L, 1);
  }
  lua_pop(L, 1);
}

// Of the table on top of the stack.
static Alternative read_alternative(lua_State *L, const IrFunction *ir, bool last) {
  Alternative alternative = {.when = last ? -1 : (int)member_integer(L, -1, "when") - 1,
                             .result = (int)member_integer(L, -1, "result") - 1};
  int type = lua_getfield(L, -1, "value");
  if (type != LUA_TNIL && type != LUA_TBOOLEAN && type != LUA_TNUMBER)
    session_raise(L, "a kernel can return only numbers and booleans, not %s", session_describe(L, -1));
  alternative.value = value_at(L, -1);
  if (alternative.result >= 0) alternative.value.type = ir->results.at[alternative.result]->type;
  lua_pop(L, 1);
  return alternative;
}

// Outcome 0 is the number of values returned. Gives how many alternatives it has.
static int push_outcome(lua_State *L, int answer, int number) {
  lua_getfield(L, answer, number == 0 ? "result_count" : "results");
  if (number > 0) {
    lua_rawgeti(L, -1, number);
    lua_remove(L, -2);
  }
  return (int)lua_rawlen(L, -1);
}

static void read_outcomes(lua_State *L, int answer, const IrFunction *ir, Routine *routine) {
  lua_getfield(L, answer, "results");
  routine->most_returned = (int)lua_rawlen(L, -1);
  routine->result_count = ir->results.count;
  lua_pop(L, 1);
  int total = 0;
  for (int n = 0; n <= routine->most_returned; n++, lua_pop(L, 1)) total += push_outcome(L, answer, n);

  Alternative *next = routine->alternatives = allocate(L, total, sizeof(Alternative));
  for (int n = 0; n <= routine->most_returned; n++, lua_pop(L, 1)) {
    for (int k = 1, count = push_outcome(L, answer, n); k <= count; k++, lua_pop(L, 1)) {
      lua_rawgeti(L, -1, k);
      *next++ = read_alternative(L, ir, k == count);
    }
  }
}

static bool is_erratic(const Program *program) {
  VEC_EACH (task, program->tasks)
    if (task->erratic) return true;
  return false;
}

static int finalise(lua_State *L) {
  Specialisation *s = lua_touserdata(L, 1);
  routine_free(s->routine);
  s->routine = NULL;
  return 0;
}

static bool has_varargs(lua_State *L, Call call) {
  lua_Debug function;
  lua_getiuservalue(L, call.kernel, KERNEL_BODY);
  lua_getinfo(L, ">u", &function);
  return function.isvararg;
}

// Pushes a specialisation that lacks only its device and plan.
static Guards *push_unplanned(lua_State *L, Call call, int answer, const IrFunction *ir) {
  Specialisation *s = lua_newuserdatauv(L, sizeof *s + ir->params.count * sizeof *s->passing, 1);
  *s = (Specialisation){.argument_count = has_varargs(L, call) ? call.argument_count : -1};
  if (luaL_newmetatable(L, SPECIALISATION)) {
    lua_pushcfunction(L, finalise);
    lua_setfield(L, -2, "__gc");
  }
  lua_setmetatable(L, -2);
  s->routine = allocate(L, 0, sizeof(Routine));
  s->routine->input_count = ir->params.count;

  lua_getfield(L, answer, "reads");
  Guards *guards = guards_push_new(L, lua_gettop(L));
  lua_setiuservalue(L, -3, 1);
  lua_pop(L, 1);
  read_inputs(L, answer, s, guards);
  read_outcomes(L, answer, ir, s->routine);
  return guards;
}

static void walk_guards(lua_State *L, Call call, int specialisation) {
  lua_settop(L, specialisation);
  if (!specialisation_serves(L, call))
    session_raise(L, "what the kernel captures changed while it was compiled");
}

Specialisation *specialisation_push_new(lua_State *L, Call call) {
  int answer = lua_gettop(L) + 1, last_argument = call.kernel + call.argument_count;
  luaL_checkstack(L, call.argument_count + LUA_MINSTACK, NULL);
  if (!choose_device(L, call, call.kernel + 1, last_argument)) return NULL;

  double start = clock_seconds();
  session_require(L, "weft.evaluator", "specialise");
  for (int at = call.kernel; at <= last_argument; at++) lua_pushvalue(L, at);
  lua_call(L, call.argument_count + 1, 1);
  lua_getfield(L, answer, "ir");
  IrFunction *ir = dsl_check_ir(L, -1);
  lua_pop(L, 1);

  Guards *guards = push_unplanned(L, call, answer, ir);
  Specialisation *s = lua_touserdata(L, -1);
  walk_guards(L, call, answer + 1);
  // Only now are the fields that it captures known.
  Device *device = choose_device(L, call, answer, lua_gettop(L));
  if (!device) {
    lua_settop(L, answer - 1);
    return NULL;
  }

  Options options = read_options(L, call, answer);
  Error error;
  guards->device = s->routine->device = device;
  walk_guards(L, call, answer + 1); // and only now can fields be derived from its tables
  s->routine->plan = plan_new(ir, device, &options, &error);
  s->routine->tuner = s->routine->plan ? tuner_new(s->routine->plan, &error) : NULL;
  if (!s->routine->tuner) session_raise_error(L, &error);
  s->routine->erratic = is_erratic(plan_program(s->routine->plan));
  session_of(L)->evaluating += clock_seconds() - start;
  lua_remove(L, answer);
  return s;
}
