// The memory of the reference device, and its atomics.
#include "dsl/reference/trace.h"

#include "dsl/fields/view.h"

#include <stdlib.h>

typedef enum { USE_NONE, USE_READ, USE_WRITTEN, USE_ATOMIC } Use;

typedef struct Trace {
  int64_t iteration; // that of the last use, or of the store
  Use use;
  Word old; // what it held before the loop, if it is written
} Trace;

// A field made inside a parallel loop is private to one iteration, and needs no trace.
static bool is_shared(const LuaField *field) {
  return field->depth == 0 && field->session->progress.depth > 0;
}

// What the open loop has done to a cell.
static Trace *trace_of(lua_State *L, LuaField *field, int64_t cell) {
  const Array *array = &field->array;
  int64_t lowest, highest;
  array_span(array, &lowest, &highest);
  if (!field->trace) field->trace = calloc(highest - lowest + 1, sizeof(Trace));
  if (!field->trace) session_raise(L, "not enough memory to check this field for races");
  const Progress *progress = &field->session->progress;
  Trace *trace = &field->trace[cell - array->offset - lowest];
  if (trace->iteration < progress->first) *trace = (Trace){.iteration = progress->iteration};
  return trace;
}

static void check_atomicity(lua_State *L, const Trace *trace, bool atomic) {
  if (trace->use != USE_NONE && (trace->use == USE_ATOMIC) != atomic)
    session_raise(L, "a parallel loop that updates a field atomically cannot also read or write it");
}

static void check_nesting(lua_State *L, const LuaField *field) {
  if (field->session->progress.depth > max64(field->depth, 1))
    session_raise(L, "a weft.each inside another may only reduce; use a plain for loop to write to a field");
}

Word trace_load(lua_State *L, LuaField *field, int64_t cell) {
  if (!is_shared(field)) return field_load(L, field, cell);
  Trace *trace = trace_of(L, field, cell);
  check_atomicity(L, trace, false);
  if (trace->use == USE_NONE) trace->use = USE_READ;
  bool hidden = trace->use == USE_WRITTEN && trace->iteration != field->session->progress.iteration;
  return hidden ? trace->old : field_load(L, field, cell);
}

void trace_store(lua_State *L, LuaField *field, int64_t cell, Word value) {
  check_nesting(L, field);
  if (is_shared(field)) {
    int64_t iteration = field->session->progress.iteration;
    Trace *trace = trace_of(L, field, cell);
    check_atomicity(L, trace, false);
    if (trace->use != USE_WRITTEN)
      *trace = (Trace){iteration, USE_WRITTEN, field_load(L, field, cell)};
    else if (trace->iteration != iteration)
      session_raise(L, "two iterations of a parallel loop write the same cell; "
                       "reduce into a variable, or use weft.atomic_add");
  }
  field_store(L, field, cell, value);
}

// ---- Atomics

// Pushes the cell's new value, given its old one on top of the stack and the operand below that.
typedef void Update(lua_State *L);

static void add(lua_State *L) {
  lua_pushvalue(L, -1);
  lua_pushvalue(L, -3);
  lua_arith(L, LUA_OPADD);
}
static void least(lua_State *L) { lua_pushvalue(L, lua_compare(L, -2, -1, LUA_OPLT) ? -2 : -1); }
static void greatest(lua_State *L) { lua_pushvalue(L, lua_compare(L, -1, -2, LUA_OPLT) ? -2 : -1); }

static int atomic(lua_State *L, Update *update) {
  const View *view = view_check(L, 1);
  if (lua_gettop(L) != view->rank + 2)
    session_raise(L, "an atomic update of this field takes %d indices and a value", view->rank);
  LuaField *field = view->field;
  Cell type = field->array.cell;
  int64_t cell = view_locate(L, 1, 2);
  check_nesting(L, field);
  if (is_shared(field)) {
    Trace *trace = trace_of(L, field, cell);
    check_atomicity(L, trace, true);
    trace->use = USE_ATOMIC;
  }
  cell_push(L, type, cell_check(L, cell_is_float(type) ? CELL_F64 : CELL_I64, -1));
  cell_push(L, type, field_load(L, field, cell));
  update(L);
  Word value = cell_check(L, type, -1);
  if (field->session->trapping && cell_is_float(type)) view_trap_nan(L, view, value.f64);
  field_store(L, field, cell, value);
  lua_pop(L, 1);
  return 1;
}

static int atomic_add(lua_State *L) { return atomic(L, add); }
static int atomic_min(lua_State *L) { return atomic(L, least); }
static int atomic_max(lua_State *L) { return atomic(L, greatest); }

// ---- Loops

static int enter_loop(lua_State *L) {
  Progress *progress = &session_of(L)->progress;
  if (progress->depth++ == 0) progress->first = progress->iteration + 1;
  return 0;
}

static int next_iteration(lua_State *L) {
  Progress *progress = &session_of(L)->progress;
  if (progress->depth == 1) progress->iteration++;
  return 0;
}

static int leave_loop(lua_State *L) {
  session_of(L)->progress.depth--;
  return 0;
}

void trace_open(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"enter_loop", enter_loop},
      {"next_iteration", next_iteration},
      {"leave_loop", leave_loop},
      {"atomic_add", atomic_add},
      {"atomic_min", atomic_min},
      {"atomic_max", atomic_max},
      {NULL, NULL},
  };
  luaL_setfuncs(L, functions, 0);
}
