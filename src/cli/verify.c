// `weft run --verify`: repeats each kernel call on copies of its fields, by the plainest plan for the CPU,
// and compares all that the two return and leave behind.
#include "cli/cli.h"
#include "dsl/fields/cursor.h"
#include "dsl/kernels/kernel.h"

#include <math.h>
#include <stdlib.h>

// Devices differ in the order of sums and in their math libraries. This much of a field's largest value is
// put down to that.
static const double F64_TOLERANCE = 1e-9, F32_TOLERANCE = 1e-4;

static long long verified, passed_over;

void verify_summarise(void) {
  fflush(stdout);
  fprintf(stderr, "weft: verified %lld kernel calls", verified);
  if (passed_over) fprintf(stderr, ", and passed over %lld that depend on the order of atomics", passed_over);
  fputc('\n', stderr);
}

// This ends the process, since the script might catch an error and carry on.
static _Noreturn void stop(lua_State *L, const char *difference) {
  session_push_position(L);
  exit(complain(EXIT_FAILURE, "%skernel '%s' differs from a plain run on the CPU: %s", lua_tostring(L, -1),
                kernel_name(L, 1), difference));
}

static const char *push_text(lua_State *L, Value value) {
  char text[32];
  if (value.type == IR_F64)
    snprintf(text, sizeof text, "%.17g", value.word.f64);
  else if (value.type == IR_I64)
    snprintf(text, sizeof text, "%lld", (long long)value.word.i);
  else
    snprintf(text, sizeof text, "%s", value.type == IR_VOID ? "nil" : value.word.i ? "true" : "false");
  return lua_pushstring(L, text);
}

static _Noreturn void stop_at(lua_State *L, const char *what, Value found, Value plain) {
  stop(L, lua_pushfstring(L, "%s is %s, not %s", what, push_text(L, found), push_text(L, plain)));
}

static bool agree(Value found, Value plain, double slack) {
  if (found.type != plain.type) return false;
  if (found.type != IR_F64) return found.word.i == plain.word.i;
  double a = found.word.f64, b = plain.word.f64;
  return a == b || (isnan(a) && isnan(b)) || fabs(a - b) <= slack;
}

static double finite_size(Value value) {
  return isfinite(value_number(value)) ? fabs(value_number(value)) : 0;
}

// Returns the size of the largest cell.
static double compare_field(lua_State *L, int argument, const Array *array, const Array *plain,
                            double tolerance) {
  double largest = 0;
  for (Cursor at = cursor_at_start(plain); !at.done; cursor_advance(&at))
    largest = fmax(largest, finite_size(cursor_value(&at)));
  Cursor found = cursor_at_start(&field_push_copy(L, array)->array);
  for (Cursor at = cursor_at_start(plain); !at.done; cursor_advance(&at), cursor_advance(&found))
    if (!agree(cursor_value(&found), cursor_value(&at), tolerance * largest))
      stop_at(L, kernel_push_cell_name(L, 1, argument, at.subscript), cursor_value(&found),
              cursor_value(&at));
  lua_pop(L, 1);
  return largest;
}

static void compare(lua_State *L, const Routine *routine, const Invocation *call, const Invocation *plain) {
  double tolerance = F64_TOLERANCE, largest = 0;
  for (int k = 0; k < routine->input_count; k++) {
    const Array *array = routine_array(routine, call, k);
    if (array && array->cell == CELL_F32) tolerance = F32_TOLERANCE;
  }
  for (int k = 0; k < routine->input_count; k++) {
    const Array *array = routine_array(routine, call, k);
    if (!array || routine->inputs[k].argument < 0) continue;
    double size = compare_field(L, routine->inputs[k].argument, array, plain->inputs[k].pointer, tolerance);
    if (cell_is_float(array->cell)) largest = fmax(largest, size);
  }
  if (call->count != plain->count)
    stop(L, lua_pushfstring(L, "it returns %d values, not %d", call->count, plain->count));
  // A sum may cancel to nothing, and its error still goes by the size of its terms.
  for (int k = 0; k < call->count; k++)
    if (!agree(call->returned[k], plain->returned[k],
               tolerance * fmax(largest, finite_size(plain->returned[k]))))
      stop_at(L, lua_pushfstring(L, "result %d", k + 1), call->returned[k], plain->returned[k]);
}

// Pushes a copy of the whole buffer on the CPU.
static Buffer *push_clone(lua_State *L, Buffer *buffer) {
  Array bytes = {
      .buffer = buffer, .cell = CELL_U8, .rank = 1, .extent = {(int64_t)buffer->bytes}, .stride = {1}};
  return field_push_copy(L, &bytes)->array.buffer;
}

// Arrays that overlap have copies that overlap in the same way.
static void clone_inputs(lua_State *L, const Routine *routine, const Invocation *call, Word *inputs,
                         Array *arrays) {
  for (int k = 0; k < routine->input_count; k++) {
    const Array *array = routine_array(routine, call, k);
    inputs[k] = array ? (Word){.pointer = &arrays[k]} : call->inputs[k];
    if (!array) continue;
    int first = 0;
    while (!routine_array(routine, call, first) ||
           routine_array(routine, call, first)->buffer != array->buffer)
      first++;
    arrays[k] = *array;
    arrays[k].buffer = first < k ? arrays[first].buffer : push_clone(L, array->buffer);
  }
}

bool verify_call(lua_State *L, Routine *routine, Invocation *call) {
  if (routine->erratic) {
    passed_over++;
    return routine_invoke(routine, NULL, call);
  }
  if (!routine->plain && !(routine->plain = plan_plainly(routine->plan, call->error))) return false;
  luaL_checkstack(L, routine->input_count + LUA_MINSTACK, NULL);
  Word inputs[routine->input_count + 1];
  Array arrays[routine->input_count + 1];
  Value returned[routine->most_returned + 1];
  Error error;
  Invocation plain = {.inputs = inputs, .returned = returned, .error = &error};
  clone_inputs(L, routine, call, inputs, arrays);

  // The plain run goes first, because it checks every index even if the kernel is set not to.
  if (!routine_invoke(routine, routine->plain, &plain)) {
    *call->error = error;
    return false;
  }
  if (!routine_invoke(routine, NULL, call)) {
    if (call->error->status != WEFT_FAULT) return false;
    stop(L, lua_pushfstring(L, "it alone raises\n%s", call->error->message));
  }
  compare(L, routine, call, &plain);
  verified++;
  return true;
}
