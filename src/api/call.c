// Preparing and running calls.
#include "api/call.h"

#include "base/floats.h"
#include "dsl/fields/view.h"
#include "dsl/kernels/kernel.h"
#include "dsl/kernels/specialisation.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// ---- Arguments

static bool blame(const weft_call *call, int argument, Error *error) {
  Error cause = *error;
  return fail(error, cause.status, "argument %d of kernel '%s': %s", argument + 1, call->name, cause.message);
}

typedef struct {
  char text[64];
} Description;

static Description describe(Parameter parameter) {
  static const char *const kinds[] = {"nil",     "a boolean", "an integer",
                                      "a float", "a field",   "of no weft_kind"};
  Description d;
  int length = snprintf(d.text, sizeof d.text, "%s", kinds[min64((unsigned)parameter.kind, WEFT_FIELD + 1)]);
  if (parameter.kind == WEFT_FIELD)
    snprintf(d.text + length, sizeof d.text - length, " of %s and rank %d on %s", cell_name(parameter.cell),
             parameter.rank, parameter.device->name);
  return d;
}

// A field's word points into `operand`.
static inline bool read_argument(weft_value value, Device *likely, Operand *operand, Parameter *found,
                                 Word *word, Error *error) {
  *found = (Parameter){.kind = value.kind};
  word->i = value.kind == WEFT_BOOLEAN ? value.as.boolean : value.as.integer;
  if (value.kind != WEFT_FIELD) return true;
  if (!operand_open(operand, value.as.field, likely, error)) return false;
  *found = (Parameter){WEFT_FIELD, operand->array.cell, operand->array.rank, operand->array.buffer->device};
  word->pointer = &operand->array;
  return true;
}

static bool check_count(int count, const weft_value *values, const char *what, Error *error) {
  return (count >= 0 && count <= WEFT_MAX_ARGUMENTS && (values || count == 0)) ||
         fail(error, WEFT_INVALID, "the %s are NULL, or their count is not from 0 to %d", what,
              WEFT_MAX_ARGUMENTS);
}

// ---- Preparing

typedef struct {
  weft_call *call;
  const char *kernel, *options;
  const weft_value *arguments;
} Preparation;

// The sample has the caller's type and rank, but none of its memory, since Lua's collector will own it.
static void push_sample_field(lua_State *L, Parameter parameter) {
  Array shape = {.cell = parameter.cell, .rank = parameter.rank};
  for (int k = 0; k < shape.rank; k++) shape.order[k] = (uint8_t)k;
  field_push_new(L, &shape, parameter.device->name);
  view_of_field(L, NULL);
}

static void push_sample(lua_State *L, Parameter parameter, Word word) {
  switch (parameter.kind) {
  case WEFT_NIL: lua_pushnil(L); break;
  case WEFT_BOOLEAN: lua_pushboolean(L, word.i != 0); break;
  case WEFT_INTEGER: lua_pushinteger(L, word.i); break;
  case WEFT_NUMBER: lua_pushnumber(L, word.f64); break;
  case WEFT_FIELD: push_sample_field(L, parameter); break;
  default: session_raise(L, "%d is not a weft_kind", (int)parameter.kind);
  }
}

// Replaces the kernel on top of the stack with its variant.
static void apply_options(lua_State *L, const char *options) {
  lua_getfield(L, -1, "with");
  lua_insert(L, -2);
  const char *source = lua_pushfstring(L, "return { %s\n}", options);
  if (luaL_loadbufferx(L, source, strlen(source), "=options", "t") != LUA_OK) lua_error(L);
  lua_remove(L, -2);
  lua_pushnil(L); // no globals, so that `device = cuda` is not taken for nil
  lua_setupvalue(L, -2, 1);
  if (lua_pcall(L, 0, 1, 0) != LUA_OK)
    session_raise(L, "the options must be plain values, with strings in quotes: %s", lua_tostring(L, -1));
  lua_call(L, 2, 1);
}

// Of the kernel on top of the stack.
static void read_dimensions(lua_State *L, weft_call *call) {
  int top = lua_gettop(L);
  lua_getiuservalue(L, top, KERNEL_DEFINITION);
  lua_getfield(L, -1, "parameters");
  lua_getfield(L, -2, "declarations");
  for (int k = 0; k < call->count; k++, lua_settop(L, top + 3)) {
    lua_rawgeti(L, top + 2, k + 1);
    if (lua_rawget(L, top + 3) != LUA_TTABLE) continue;
    for (int axis = 0; axis < MAX_RANK && lua_rawgeti(L, -1, axis + 1) == LUA_TTABLE; axis++, lua_pop(L, 2))
      if (lua_getfield(L, -1, "dimension") == LUA_TSTRING)
        snprintf(call->dimensions[k][axis], sizeof(DimensionName), "%s", lua_tostring(L, -1));
  }
  lua_settop(L, top);
}

static int prepare(lua_State *L) {
  const Preparation *p = lua_touserdata(L, 1);
  weft_call *call = p->call;
  context_push_kernel(L, p->kernel);
  if (p->options) apply_options(L, p->options);
  luaL_checkstack(L, call->count + LUA_MINSTACK, NULL);
  read_dimensions(L, call);
  for (int k = 0; k < call->count; k++) {
    Operand operand;
    Word word;
    Error error;
    if (!read_argument(p->arguments[k], NULL, &operand, &call->parameters[k], &word, &error)) {
      blame(call, k, &error);
      session_raise_error(L, &error);
    }
    push_sample(L, call->parameters[k], word);
    call->field_count += call->parameters[k].kind == WEFT_FIELD;
  }
  call->routine = kernel_prepare(L, call->count);
  return 0;
}

weft_status weft_prepare(weft_call **call, weft_context *context, const char *kernel, const char *options,
                         int argument_count, const weft_value *arguments) {
  if (call) *call = NULL;
  if (!call || !kernel) return api_refuse("the kernel's name or the place for the call is NULL");
  Error error;
  if (!check_count(argument_count, arguments, "arguments", &error)) return api_report(&error);
  weft_call *made =
      calloc(1, sizeof *made + (size_t)argument_count * (sizeof(Parameter) + sizeof *made->dimensions));
  if (!made) return api_status(fail_memory(&error), &error);
  snprintf(made->name, sizeof made->name, "%s", kernel);
  made->count = argument_count;
  made->dimensions = (void *)(made->parameters + argument_count);
  weft_status status = context_call(context, prepare, &(Preparation){made, kernel, options, arguments});
  if (status == WEFT_OK)
    *call = made;
  else
    weft_release(made);
  return status;
}

void weft_release(weft_call *call) {
  if (call) routine_free(call->routine);
  free(call);
}

// ---- Running

bool call_bind(const weft_call *call, int count, const weft_value *arguments, Operand *operands, Word *words,
               Error *error) {
  if (count != call->count)
    return fail(error, WEFT_INVALID, "kernel '%s' was prepared for %d arguments, not %d", call->name,
                call->count, count);
  if (!check_count(count, arguments, "arguments", error)) return false;
  for (int k = 0; k < call->count; k++) {
    Parameter expected = call->parameters[k], found;
    if (!read_argument(arguments[k], expected.device, operands, &found, &words[k], error))
      return blame(call, k, error);
    if (found.kind != expected.kind || found.cell != expected.cell || found.rank != expected.rank ||
        found.device != expected.device)
      return fail(error, WEFT_INVALID, "argument %d of kernel '%s' is %s, but the call was prepared for %s",
                  k + 1, call->name, describe(found).text, describe(expected).text);
    operands += found.kind == WEFT_FIELD;
  }
  return true;
}

static weft_value result_of(Value value) {
  switch (value.type) {
  case IR_BOOL: return weft_boolean(value.word.i != 0);
  case IR_I64: return weft_integer(value.word.i);
  case IR_F64: return weft_number(value.word.f64);
  default: return (weft_value){.kind = WEFT_NIL};
  }
}

static bool run(const weft_call *call, int argument_count, const weft_value *arguments, int result_count,
                weft_value *results, Error *error) {
  Operand operands[call->field_count + 1]; // a field in the wrong place is opened before it is refused
  Word words[call->count + 1];
  Value returned[call->routine->most_returned + 1];
  int count;
  if (!call_bind(call, argument_count, arguments, operands, words, error)) return false;
  Floats host;
  floats_enter(&host);
  bool done = routine_run(call->routine, words, returned, &count, error);
  floats_leave(&host);
  for (int k = 0; done && k < result_count; k++)
    results[k] = result_of(k < count ? returned[k] : (Value){IR_VOID, {0}});
  return done;
}

weft_status weft_run(const weft_call *call, int argument_count, const weft_value *arguments, int result_count,
                     weft_value *results) {
  if (!call) return api_refuse("the call is NULL");
  Error error;
  return api_status(check_count(result_count, results, "results", &error) &&
                        run(call, argument_count, arguments, result_count, results, &error),
                    &error);
}
