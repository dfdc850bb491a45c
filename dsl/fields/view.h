// Views: what a script holds when it holds a field, or any part of one.
//
// A view never changes. It is described in subscripts of its field, not in addresses, so it stays valid when
// the field's storage order changes.
#pragma once

#include "dsl/reference/trace.h"

// The part of one axis of the field that a view covers.
typedef struct {
  int64_t start, step, count; // in the field's subscripts
  int64_t first;              // the index that stands for `start`
} Slice;

typedef struct {
  LuaField *field; // kept alive by a user value
  int rank;
  int cursor;             // the axis that the next index selects along
  uint8_t axis[MAX_RANK]; // the field's, for each of the view's
  Slice slices[];         // per axis of the field
} View;

// Adds its functions to the table on top of the stack, and gives every view the methods.
void view_open(lua_State *L, const luaL_Reg *methods);

View *view_test(lua_State *L, int index); // NULL for any other value
View *view_check(lua_State *L, int index);

// Replaces the field on top of the stack with a view of all of it. Without `first`, indices start at 1.
View *view_of_field(lua_State *L, const int64_t *first);

void view_push_field(lua_State *L, int view_index);
// Pushes one of the user values of the view's field, and returns its type.
int view_push_field_value(lua_State *L, int view_index, int which);

static inline const Slice *view_slice(const View *view, int axis) { return &view->slices[view->axis[axis]]; }

// Its cells as an array, ready for the device to use. It takes no reference to the buffer.
void view_array(lua_State *L, const View *view, Array *array);

// The cell of the field that lies so many steps along each axis of the view.
int64_t view_cell(const View *view, const int64_t *steps);

// The cell of the field that a view and one index per axis name; all are on the stack. Checks the bounds.
int64_t view_locate(lua_State *L, int view_index, int first_index);
void view_trap_nan(lua_State *L, const View *view, double value); // for the cell whose indices start at 2
