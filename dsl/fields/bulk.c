// The methods of a view that work on all its cells. Each is all or nothing: what comes from Lua is gathered
// in a field on the host, and copied over only once all of it has proved good.
#include "dsl/fields/bulk.h"

#include "dsl/fields/cursor.h"
#include "dsl/fields/view.h"
#include "io/io.h"
#include "runtime/transfer.h"
#include "split/bulk.h"
#include "split/file.h"

#include <limits.h>
#include <math.h>
#include <string.h>

// In a parallel loop on the reference device, every cell must go through its trace.
static bool is_traced(lua_State *L) { return session_of(L)->progress.depth > 0; }

static void check_receiver(lua_State *L) {
  if (!view_test(L, 1) || lua_gettop(L) < 2)
    session_raise(L, "this takes a colon and one argument, as in u:fill(0) or u:copy(v)");
}

static Array array_at(lua_State *L, int index) {
  Array array;
  view_array(L, view_check(L, index), &array);
  return array;
}

static Array check_array(lua_State *L, int index) {
  if (is_traced(L)) session_raise(L, "this cannot be done to a field in a parallel loop");
  return array_at(L, index);
}

// Methods that change a view return it.
static int finish(lua_State *L, bool succeeded, const Error *error) {
  if (!succeeded) session_raise_error(L, error);
  lua_settop(L, 1);
  return 1;
}

// A copy of the view on the host, and a place in it.
typedef struct {
  LuaField *field;
  Cursor at;
} Staging;

static Staging push_staging(lua_State *L, int index) {
  const View *view = view_check(L, index);
  Array array = array_at(L, index);
  luaL_checkstack(L, 2 * MAX_RANK + LUA_MINSTACK, NULL);
  LuaField *copy = field_push_copy(L, &array);
  for (Cursor at = cursor_at_start(&copy->array); !at.done && is_traced(L); cursor_advance(&at))
    field_store(L, copy, cursor_cell(&at), trace_load(L, view->field, view_cell(view, at.subscript)));
  return (Staging){copy, cursor_at_start(&copy->array)};
}

// Copies the array over the first argument. If that is traced, the array is a staging's.
static int commit(lua_State *L, const Array *from) {
  const View *view = view_check(L, 1);
  if (is_traced(L)) {
    for (Cursor at = cursor_at_start(from); !at.done; cursor_advance(&at))
      trace_store(L, view->field, view_cell(view, at.subscript), cursor_value(&at).word);
    return finish(L, true, NULL);
  }
  Array to = array_at(L, 1);
  Error error;
  return finish(L, array_copy(&to, from, &error), &error);
}

// An array to read the view from, or to change it through; `changed` then ends the method.
static Array push_operand(lua_State *L, int index) {
  return is_traced(L) ? push_staging(L, index).field->array : array_at(L, index);
}

static int changed(lua_State *L, const Array *operand, bool succeeded, const Error *error) {
  return succeeded && is_traced(L) ? commit(L, operand) : finish(L, succeeded, error);
}

static void pop_into_cell(lua_State *L, const Staging *staging) {
  field_store(L, staging->field, cursor_cell(&staging->at), cell_check(L, staging->field->array.cell, -1));
  lua_pop(L, 1);
}

// ---- Fill

static void push_filling(lua_State *L, const Cursor *at) {
  const View *view = view_check(L, 1);
  lua_pushvalue(L, 2);
  for (int a = 0; a < view->rank; a++) lua_pushinteger(L, view_slice(view, a)->first + at->subscript[a]);
  lua_call(L, view->rank, 1);
}

static int fill_from_function(lua_State *L) {
  Staging staging = push_staging(L, 1);
  for (; !staging.at.done; cursor_advance(&staging.at)) {
    push_filling(L, &staging.at);
    pop_into_cell(L, &staging);
  }
  return commit(L, &staging.field->array);
}

// Every process makes every call, since the function may have a state, but keeps only its own cells.
static int fill_split_from_function(lua_State *L) {
  Array whole = array_at(L, 1), mine = whole;
  Box owned = split_owned(&whole, team_in_use()->rank);
  for (int a = 0; a < whole.rank; a++) mine.extent[a] = interval_length(owned.along[a]);
  luaL_checkstack(L, 2 * MAX_RANK + LUA_MINSTACK, NULL);
  LuaField *cells = field_push_new(L, &mine, "cpu");
  Cursor kept = cursor_at_start(&cells->array);
  for (Cursor at = cursor_at_start(&whole); !at.done; cursor_advance(&at), lua_pop(L, 1)) {
    push_filling(L, &at);
    Word value = cell_check(L, whole.cell, -1);
    int a = 0;
    while (a < whole.rank && at.subscript[a] == owned.along[a].low + kept.subscript[a]) a++;
    if (kept.done || a < whole.rank) continue;
    field_store(L, cells, cursor_cell(&kept), value);
    cursor_advance(&kept);
  }
  whole = array_at(L, 1); // the function may have reordered it
  Error error;
  return finish(L, split_take_cells(&whole, box_is_empty(&owned) ? &(Array){0} : &cells->array, &error),
                &error);
}

static int bulk_fill(lua_State *L) {
  check_receiver(L);
  if (lua_isfunction(L, 2))
    return share_of(&view_check(L, 1)->field->array) ? fill_split_from_function(L) : fill_from_function(L);
  if (lua_type(L, 2) != LUA_TNUMBER)
    session_raise(L, "fill takes a number or a function of the indices, not %s", session_describe(L, 2));
  Array to = push_operand(L, 1);
  Error error;
  return changed(L, &to, array_fill_soon(&to, cell_check(L, to.cell, 2), cell_is_float(to.cell), &error),
                 &error);
}

// ---- Tables

static _Noreturn void raise_misshapen(lua_State *L, const Staging *staging, int axis) {
  const char *found =
      lua_istable(L, -1) ? lua_pushfstring(L, "one of %I", luaL_len(L, -1)) : session_describe(L, -1);
  const char *place = "table";
  for (int a = 0; a < axis; a++)
    place = lua_pushfstring(L, "%s[%I]", place, (lua_Integer)staging->at.subscript[a] + 1);
  session_raise(L, "cannot copy: %s should be a list of %I entries, not %s", place,
                (lua_Integer)staging->field->array.extent[axis], found);
}

// Pops the table, or at the innermost level the number.
static void gather_from_table(lua_State *L, Staging *staging, int axis) {
  if (axis == staging->field->array.rank) {
    pop_into_cell(L, staging);
    return;
  }
  int64_t count = staging->field->array.extent[axis];
  if (!lua_istable(L, -1) || luaL_len(L, -1) != count) raise_misshapen(L, staging, axis);
  for (int64_t k = 0; k < count; k++) {
    staging->at.subscript[axis] = k;
    lua_geti(L, -1, k + 1);
    gather_from_table(L, staging, axis + 1);
  }
  lua_pop(L, 1);
}

static int bulk_copy(lua_State *L) {
  check_receiver(L);
  if (lua_istable(L, 2)) {
    Staging staging = push_staging(L, 1);
    lua_pushvalue(L, 2);
    gather_from_table(L, &staging, 0);
    return commit(L, &staging.field->array);
  }
  if (!view_test(L, 2)) session_raise(L, "copy takes a field or a table, not %s", session_describe(L, 2));
  Array to = push_operand(L, 1), from = push_operand(L, 2);
  Error error;
  return changed(L, &to, array_copy_soon(&to, &from, &error), &error);
}

static void push_nested(lua_State *L, Staging *staging, int axis) {
  LuaField *field = staging->field;
  if (axis == field->array.rank) {
    cell_push(L, field->array.cell, cursor_value(&staging->at).word);
    return;
  }
  lua_createtable(L, (int)min64(field->array.extent[axis], INT_MAX), 0);
  for (int64_t k = 0; k < field->array.extent[axis]; k++) {
    staging->at.subscript[axis] = k;
    push_nested(L, staging, axis + 1);
    lua_rawseti(L, -2, k + 1);
  }
}

static int bulk_totable(lua_State *L) {
  Staging staging = push_staging(L, 1);
  push_nested(L, &staging, 0);
  return 1;
}

// ---- Order

static int bulk_reorder(lua_State *L) {
  check_array(L, 1);
  LuaField *field = view_check(L, 1)->field;
  lua_settop(L, 2);
  session_require(L, "weft.fields.grid", "axes_in_order");
  view_push_field_value(L, 1, FIELD_DIMENSIONS);
  lua_pushvalue(L, 2);
  if (lua_isnil(L, -2)) session_raise(L, "this field cannot be reordered, because its axes have no names");
  lua_call(L, 2, 1);
  field_reorder(L, field);
  return finish(L, true, NULL);
}

// ---- Files

static const char *check_path(lua_State *L) {
  size_t length;
  const char *path = luaL_checklstring(L, 2, &length);
  if (strlen(path) != length) session_raise(L, "a file name cannot hold a zero byte");
  return path;
}

static int bulk_save(lua_State *L) {
  Array array = check_array(L, 1);
  Error error;
  return finish(L, npy_save(&array, check_path(L), &error), &error);
}

static int bulk_load(lua_State *L) {
  Array array = check_array(L, 1);
  Error error;
  return finish(L, npy_load(&array, check_path(L), &error), &error);
}

static int bulk_image(lua_State *L) {
  Array array = check_array(L, 1);
  ColourRange colours = {luaL_optnumber(L, 3, NAN), luaL_optnumber(L, 4, NAN)};
  Error error;
  return finish(L, image_save(&array, colours, check_path(L), &error), &error);
}

const luaL_Reg bulk_methods[] = {
    {"fill", bulk_fill}, {"copy", bulk_copy},   {"totable", bulk_totable}, {"save", bulk_save},
    {"load", bulk_load}, {"image", bulk_image}, {"reorder", bulk_reorder}, {NULL, NULL},
};
