// The storage of a field, owned by Lua's collector. Scripts reach it only through views (view.h).
#pragma once

#include "dsl/fields/mirror.h"
#include "dsl/session.h"
#include "split/share.h"

typedef struct {
  Array array; // holds a reference to its buffer, which is NULL once the field is finalised
  Session *session;
  Mirror mirror;
  bool reference;      // it belongs to the reference device, and its memory is the CPU's
  int depth;           // how many parallel loops were open on the reference device when it was made
  struct Trace *trace; // per cell of the buffer, once a parallel loop there has touched it
} LuaField;

// The user values of a field.
enum {
  FIELD_DIMENSIONS = 1, // per axis, a name or false
  FIELD_SIZES,          // those of its grid, by dimension
  FIELD_VALUES = FIELD_SIZES,
};

void field_open(lua_State *L);

bool is_reference(const char *device);
Device *field_device(lua_State *L, const char *name); // the one with the memory; raises if it is absent
const char *field_device_name(const LuaField *field);

// Pushes a zeroed field with the cell type, rank, order and extents of `shape`.
LuaField *field_push_new(lua_State *L, const Array *shape, const char *device);
// The same, divided among the processes, which must all call it.
LuaField *field_push_split(lua_State *L, const Array *shape, const char *device, const Cutting *cutting);
// Pushes a field on the CPU with the shape and values of an array, and its last axis fastest.
LuaField *field_push_copy(lua_State *L, const Array *array);
// Pushes a field over an existing array, and takes a reference to its buffer.
LuaField *field_push_shared(lua_State *L, const Array *array);

// Pops an AxisOrder (order.lua), and moves the cells to new memory in that order.
void field_reorder(lua_State *L, LuaField *field);
// Pops an AxisOrder into the order and blocking of a shape.
void field_read_order(lua_State *L, Array *shape);

// Makes the device's memory current. Needed before anything but field_load and field_store uses it.
void field_synchronise(lua_State *L, LuaField *field);

// A cell is counted from the start of the buffer, and its value is of ir_cell_type, but with f32 widened.
Word field_load(lua_State *L, LuaField *field, int64_t cell);
void field_store(lua_State *L, LuaField *field, int64_t cell, Word value);

void cell_push(lua_State *L, Cell cell, Word value);
Word cell_check(lua_State *L, Cell cell, int index); // raises if the value there does not fit such a cell
