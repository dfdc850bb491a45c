// Views: indexing them from Lua, and describing them to the rest of weft.
#include "dsl/fields/view.h"

#include <math.h>
#include <string.h>

static const char VIEW[] = "weft.field", RANGE[] = "weft.range";

// The user values of a view.
enum {
  VIEW_FIELD = 1,
  VIEW_CHILD, // the last view that an integer index gave, since loops ask for the same one many times over
  VIEW_VALUES = VIEW_CHILD,
};

static View *check_alive(lua_State *L, View *view) {
  if (view && !view->field->array.buffer) session_raise(L, "this field has been freed");
  return view;
}

View *view_test(lua_State *L, int index) { return check_alive(L, luaL_testudata(L, index, VIEW)); }
View *view_check(lua_State *L, int index) { return check_alive(L, luaL_checkudata(L, index, VIEW)); }

// The first argument of a metamethod needs no test, because scripts cannot get at the metatable.
static View *view_self(lua_State *L) { return check_alive(L, lua_touserdata(L, 1)); }

static size_t view_bytes(const LuaField *field) { return sizeof(View) + field->array.rank * sizeof(Slice); }

View *view_of_field(lua_State *L, const int64_t *first) {
  LuaField *field = lua_touserdata(L, -1);
  View *view = lua_newuserdatauv(L, view_bytes(field), VIEW_VALUES);
  *view = (View){.field = field, .rank = field->array.rank};
  for (int a = 0; a < view->rank; a++) {
    view->axis[a] = a;
    view->slices[a] = (Slice){.step = 1, .count = field->array.extent[a], .first = first ? first[a] : 1};
  }
  luaL_setmetatable(L, VIEW);
  lua_insert(L, -2);
  lua_setiuservalue(L, -2, VIEW_FIELD);
  return view;
}

// Pushes a copy of the first argument, for the caller to narrow.
static View *push_copy(lua_State *L, const View *view) {
  View *copy = lua_newuserdatauv(L, view_bytes(view->field), VIEW_VALUES);
  memcpy(copy, view, view_bytes(view->field));
  lua_getmetatable(L, 1);
  lua_setmetatable(L, -2);
  lua_getiuservalue(L, 1, VIEW_FIELD);
  lua_setiuservalue(L, -2, VIEW_FIELD);
  return copy;
}

void view_push_field(lua_State *L, int view_index) { lua_getiuservalue(L, view_index, VIEW_FIELD); }

int view_push_field_value(lua_State *L, int view_index, int which) {
  view_push_field(L, view_index);
  int type = lua_getiuservalue(L, -1, which);
  lua_remove(L, -2);
  return type;
}

// Pushes the name of the dimension along an axis of the field, or false.
static void push_dimension(lua_State *L, int view_index, int field_axis) {
  if (view_push_field_value(L, view_index, FIELD_DIMENSIONS) == LUA_TTABLE)
    lua_rawgeti(L, -1, field_axis + 1);
  else
    lua_pushboolean(L, false);
  lua_remove(L, -2);
}

static int64_t last_index(const Slice *slice) { return (int64_t)((uint64_t)slice->first + slice->count - 1); }

// ---- Addresses

void view_array(lua_State *L, const View *view, Array *array) {
  field_synchronise(L, view->field);
  Array part = view->field->array;
  int position[MAX_RANK] = {0}; // in the view, from 1, of each axis of the field
  for (int a = 0; a < view->rank; a++) position[view->axis[a]] = a + 1;
  for (int a = 0; a < part.rank; a++) {
    const Slice *slice = &view->slices[a];
    bool whole = position[a] && slice->count == part.extent[a] && slice->step == 1;
    if (!whole) part = array_slice(part, a, slice->start, slice->step, position[a] ? slice->count : 1);
  }
  *array = part;
  array->rank = view->rank;
  array->blocking.axis = position[part.blocking.axis] - 1;
  for (int a = 0; a < view->rank; a++) {
    array->extent[a] = part.extent[view->axis[a]];
    array->stride[a] = part.stride[view->axis[a]];
  }
  for (int k = 0, kept = 0; k < part.rank; k++)
    if (position[part.order[k]]) array->order[kept++] = position[part.order[k]] - 1;
}

static _Noreturn void raise_outside(lua_State *L, int view_index, int axis, int64_t index) {
  const View *view = lua_touserdata(L, view_index);
  const Slice *slice = view_slice(view, axis);
  push_dimension(L, view_index, view->axis[axis]);
  const char *name =
      lua_isstring(L, -1) ? lua_tostring(L, -1) : lua_pushfstring(L, "axis %d", view->axis[axis] + 1);
  session_raise(L, "index %I is out of range: along %s the field has %I..%I", (lua_Integer)index, name,
                (lua_Integer)slice->first, (lua_Integer)last_index(slice));
}

// How many steps an index is from the start of an axis.
static int64_t steps_to(lua_State *L, int view_index, const View *view, int axis, int64_t index) {
  const Slice *slice = view_slice(view, axis);
  uint64_t steps = (uint64_t)index - (uint64_t)slice->first;
  if (steps >= (uint64_t)slice->count) raise_outside(L, view_index, axis, index);
  return (int64_t)steps;
}

static int64_t check_index(lua_State *L, int at) {
  int whole = 0;
  lua_Integer index = lua_type(L, at) == LUA_TNUMBER ? lua_tointegerx(L, at, &whole) : 0;
  if (!whole) session_raise(L, "an index must be an integer, not %s", session_describe(L, at));
  return index;
}

int64_t view_cell(const View *view, const int64_t *steps) {
  const Array *array = &view->field->array;
  int64_t subscript[MAX_RANK];
  for (int a = 0; a < array->rank; a++) subscript[a] = view->slices[a].start;
  for (int a = 0; a < view->rank; a++) subscript[view->axis[a]] += steps[a] * view_slice(view, a)->step;
  return array_cell(array, subscript);
}

static int64_t locate(lua_State *L, int view_index, const View *view, int first_index) {
  int64_t steps[MAX_RANK];
  for (int a = 0; a < view->rank; a++)
    steps[a] = steps_to(L, view_index, view, a, check_index(L, first_index + a));
  return view_cell(view, steps);
}

int64_t view_locate(lua_State *L, int view_index, int first_index) {
  return locate(L, view_index, view_check(L, view_index), first_index);
}

// ---- Indexing. The view is the first argument and the key is the second.

static void push_without_axis(lua_State *L, const View *view) {
  int axis = view->cursor;
  const Slice *slice = view_slice(view, axis);
  int64_t index = check_index(L, 2), start = slice->start + steps_to(L, 1, view, axis, index) * slice->step;
  lua_getiuservalue(L, 1, VIEW_CHILD);
  const View *latest = lua_touserdata(L, -1);
  if (latest && latest->slices[view->axis[axis]].first == index) return;

  View *child = push_copy(L, view);
  child->slices[view->axis[axis]] = (Slice){.start = start, .step = 1, .count = 1, .first = index};
  child->rank--;
  for (int a = axis; a < child->rank; a++) child->axis[a] = view->axis[a + 1];
  if (child->cursor == child->rank) child->cursor = 0;
  lua_pushvalue(L, -1);
  lua_setiuservalue(L, 1, VIEW_CHILD);
}

// A dimension has the size that the running kernel gives it, or else the field's grid.
static int64_t count_of_range(lua_State *L) {
  if (session_of(L)->interpreting || !member_boolean(L, 2, "dimension")) return luaL_len(L, 2);
  lua_getfield(L, 2, "dimension");
  const char *name = lua_tostring(L, -1);
  if (view_push_field_value(L, 1, FIELD_SIZES) != LUA_TTABLE || lua_getfield(L, -1, name) == LUA_TNIL)
    session_raise(L, "the grid of this field has no dimension '%s'", name);
  return max64(0, (int64_t)((uint64_t)lua_tointeger(L, -1) + member_integer(L, 2, "length")));
}

static void push_narrowed(lua_State *L, const View *view) {
  int axis = view->cursor;
  const Slice *whole = view_slice(view, axis);
  int64_t first = member_integer(L, 2, "first"), step = member_integer(L, 2, "step");
  Slice part = {.start = whole->start, .step = whole->step, .count = count_of_range(L), .first = first};
  if (part.count > 0) part.start += steps_to(L, 1, view, axis, first) * whole->step;
  if (part.count > 1) {
    int64_t last;
    if (__builtin_mul_overflow(part.count - 1, step, &last) || __builtin_add_overflow(first, last, &last))
      last = step > 0 ? INT64_MAX : INT64_MIN;
    steps_to(L, 1, view, axis, last);
    part.step *= step;
  }
  View *child = push_copy(L, view);
  child->slices[view->axis[axis]] = part;
  child->cursor = (axis + 1) % view->rank;
}

static void push_shape(lua_State *L, const View *view) {
  lua_createtable(L, view->rank, 0);
  for (int a = 0; a < view->rank; a++) {
    lua_pushinteger(L, view_slice(view, a)->count);
    lua_rawseti(L, -2, a + 1);
  }
}

static void push_order(lua_State *L, const View *view) {
  const Array *whole = &view->field->array;
  const Blocking *blocks = &whole->blocking;
  int pieces = 0;
  luaL_checkstack(L, 2 * MAX_RANK + 4, NULL);
  for (int k = 0; k < whole->rank + (blocks->size > 0); k++) {
    bool outer = blocks->size && k == blocks->place;
    int axis = outer ? blocks->axis : whole->order[k - (blocks->size && k > blocks->place)];
    if (!memchr(view->axis, axis, view->rank)) continue;
    push_dimension(L, 1, axis);
    if (lua_isstring(L, -1)) {
      bool inner = blocks->size && !outer && axis == blocks->axis;
      lua_pushfstring(L, inner ? "%s%s:%d" : "%s%s", pieces++ ? " " : "", lua_tostring(L, -1),
                      (int)blocks->size);
      lua_insert(L, -2);
    }
    lua_pop(L, 1);
  }
  lua_concat(L, pieces);
}

// The methods are in the first upvalue.
static void push_member(lua_State *L, const View *view) {
  const char *name = lua_tostring(L, 2);
  if (strcmp(name, "first") == 0)
    lua_pushinteger(L, view_slice(view, 0)->first);
  else if (strcmp(name, "last") == 0)
    lua_pushinteger(L, last_index(view_slice(view, 0)));
  else if (strcmp(name, "shape") == 0)
    push_shape(L, view);
  else if (strcmp(name, "type") == 0)
    lua_pushstring(L, cell_name(view->field->array.cell));
  else if (strcmp(name, "device") == 0)
    lua_pushstring(L, field_device_name(view->field));
  else if (strcmp(name, "order") == 0)
    push_order(L, view);
  else if (lua_getfield(L, lua_upvalueindex(1), name) == LUA_TNIL)
    session_raise(L, "a field has no member '%s'", name);
}

static bool is_range(lua_State *L, int index) {
  return lua_getmetatable(L, index) && luaL_getmetatable(L, RANGE) && lua_rawequal(L, -1, -2);
}

static int view_index(lua_State *L) {
  const View *view = view_self(L);
  int key = lua_type(L, 2);
  if (key == LUA_TSTRING) {
    push_member(L, view);
  } else if (key == LUA_TTABLE && is_range(L, 2)) {
    push_narrowed(L, view);
  } else if (view->rank > 1) {
    push_without_axis(L, view);
  } else {
    cell_push(L, view->field->array.cell, trace_load(L, view->field, locate(L, 1, view, 2)));
  }
  return 1;
}

void view_trap_nan(lua_State *L, const View *view, double value) {
  const Array *array = &view->field->array;
  if (isfinite(array->cell == CELL_F32 ? (float)value : value)) return;
  const char *cell = "";
  for (int a = 0, given = 0; a < array->rank; a++) {
    bool is_free = given < view->rank && a == view->axis[given];
    cell = lua_pushfstring(L, "%s[%I]", cell,
                           is_free ? lua_tointeger(L, 2 + given++) : (lua_Integer)view->slices[a].first);
  }
  session_raise(L, "%s is stored in cell %s", isnan(value) ? "a NaN" : "an infinity", cell);
}

static int view_assign(lua_State *L) {
  const View *view = view_self(L);
  if (view->rank > 1 || lua_istable(L, 2))
    session_raise(L, "only a single cell can be assigned: give every index, or use :fill or :copy");
  int64_t cell = locate(L, 1, view, 2);
  Cell type = view->field->array.cell;
  Word value = cell_check(L, type, 3);
  if (view->field->session->trapping && cell_is_float(type)) view_trap_nan(L, view, value.f64);
  trace_store(L, view->field, cell, value);
  return 0;
}

static int view_length(lua_State *L) {
  lua_pushinteger(L, view_slice(view_self(L), 0)->count);
  return 1;
}

static int view_tostring(lua_State *L) {
  const View *view = view_self(L);
  lua_pushfstring(L, "%s field", cell_name(view->field->array.cell));
  for (int a = 0; a < view->rank; a++) {
    const Slice *slice = view_slice(view, a);
    lua_pushfstring(L, "%s[%I..%I]", a ? "" : " ", (lua_Integer)slice->first, (lua_Integer)last_index(slice));
  }
  lua_pushfstring(L, " on %s", field_device_name(view->field));
  lua_concat(L, view->rank + 2);
  return 1;
}

// ---- For weft's own Lua code, which types/core.lua describes

static void read_integers(lua_State *L, int table, const char *key, int64_t *values, int count) {
  lua_getfield(L, table, key);
  for (int k = 0; k < count; k++) {
    lua_rawgeti(L, -1, k + 1);
    values[k] = lua_tointeger(L, -1);
    lua_pop(L, 1);
  }
  lua_pop(L, 1);
}

static bool read_cutting(lua_State *L, int layout, Cutting *cutting) {
  bool is_split = lua_getfield(L, layout, "split") == LUA_TTABLE;
  for (int axis = 0; is_split && axis < MAX_RANK; axis++, lua_pop(L, 1))
    if (lua_rawgeti(L, -1, axis + 1) == LUA_TTABLE)
      cutting[axis] = (Cutting){(int)member_integer(L, -1, "parts"), (int)member_integer(L, -1, "pitch")};
  lua_pop(L, 1);
  return is_split;
}

static int core_new_field(lua_State *L) {
  Array shape = {.cell = member_cell(L, 1, "cell"), .rank = (int)member_integer(L, 1, "rank")};
  if (shape.rank < 1 || shape.rank > MAX_RANK) session_raise(L, "a field has from 1 to %d axes", MAX_RANK);
  int64_t first[MAX_RANK];
  read_integers(L, 1, "first", first, shape.rank);
  read_integers(L, 1, "count", shape.extent, shape.rank);
  lua_getfield(L, 1, "order");
  field_read_order(L, &shape);

  lua_getfield(L, 1, "device");
  Cutting cutting[MAX_RANK] = {0};
  if (read_cutting(L, 1, cutting))
    field_push_split(L, &shape, lua_tostring(L, -1), cutting);
  else
    field_push_new(L, &shape, lua_tostring(L, -1));
  lua_getfield(L, 1, "dimension");
  lua_setiuservalue(L, -2, FIELD_DIMENSIONS);
  lua_getfield(L, 1, "sizes");
  lua_setiuservalue(L, -2, FIELD_SIZES);
  view_of_field(L, first);
  return 1;
}

static int core_view_info(lua_State *L) {
  const View *view = view_test(L, 1);
  if (!view) {
    lua_pushnil(L);
    return 1;
  }
  lua_createtable(L, 0, 7);
  lua_pushstring(L, cell_name(view->field->array.cell));
  lua_setfield(L, -2, "cell");
  lua_pushstring(L, field_device_name(view->field));
  lua_setfield(L, -2, "device");
  lua_pushinteger(L, view->rank);
  lua_setfield(L, -2, "rank");
  lua_pushinteger(L, view->cursor + 1);
  lua_setfield(L, -2, "cursor");
  push_shape(L, view);
  lua_setfield(L, -2, "count");
  lua_createtable(L, view->rank, 0);
  lua_createtable(L, view->rank, 0);
  for (int a = 0; a < view->rank; a++) {
    push_dimension(L, 1, view->axis[a]);
    lua_rawseti(L, -2, a + 1);
    lua_pushinteger(L, view_slice(view, a)->first);
    lua_rawseti(L, -3, a + 1);
  }
  lua_setfield(L, -3, "dimension");
  lua_setfield(L, -2, "first");
  return 1;
}

static int core_renumber(lua_State *L) {
  View *view = push_copy(L, view_check(L, 1));
  view->cursor = 0;
  for (int a = 0; a < view->rank; a++) {
    lua_rawgeti(L, 2, a + 1);
    view->slices[view->axis[a]].first = member_integer(L, -1, "first");
    lua_pop(L, 1);
  }
  return 1;
}

void view_open(lua_State *L, const luaL_Reg *methods) {
  static const luaL_Reg functions[] = {{"new_field", core_new_field},
                                       {"view_info", core_view_info},
                                       {"renumber", core_renumber},
                                       {NULL, NULL}};
  static const luaL_Reg metamethods[] = {{"__index", view_index},
                                         {"__newindex", view_assign},
                                         {"__len", view_length},
                                         {"__tostring", view_tostring},
                                         {NULL, NULL}};
  luaL_setfuncs(L, functions, 0);
  luaL_newmetatable(L, RANGE);
  lua_setfield(L, -2, "Range");

  luaL_newmetatable(L, VIEW);
  lua_newtable(L);
  luaL_setfuncs(L, methods, 0);
  luaL_setfuncs(L, metamethods, 1);
  lua_pushstring(L, VIEW);
  lua_setfield(L, -2, "__metatable");
  lua_pop(L, 1);
}
