// The storage of a field: making it, freeing it in time, and reaching single cells on any device.
#include "dsl/fields/field.h"

#include "runtime/transfer.h"
#include "split/bulk.h"

#include <stdlib.h>
#include <string.h>

static const char FIELD[] = "weft.storage";

// ---- Life

static void release(LuaField *field) {
  mirror_free(&field->mirror);
  free(field->trace);
  buffer_release(field->array.buffer);
  field->trace = NULL;
  field->array.buffer = NULL;
}

static int field_finalise(lua_State *L) {
  release(lua_touserdata(L, 1));
  return 0;
}

void field_open(lua_State *L) {
  luaL_newmetatable(L, FIELD);
  lua_pushcfunction(L, field_finalise);
  lua_setfield(L, -2, "__gc");
  lua_pop(L, 1);
}

bool is_reference(const char *device) { return strcmp(device, "reference") == 0; }

Device *field_device(lua_State *L, const char *name) {
  Error error;
  Device *device = device_open(is_reference(name) ? "cpu" : name, &error);
  if (!device) session_raise_error(L, &error);
  return device;
}

const char *field_device_name(const LuaField *field) {
  return field->reference ? "reference" : field->array.buffer->device->name;
}

static LuaField *push_empty(lua_State *L, const Array *shape) {
  Session *session = session_of(L);
  LuaField *field = lua_newuserdatauv(L, sizeof(LuaField), FIELD_VALUES);
  *field = (LuaField){.array = *shape, .session = session, .depth = session->progress.depth};
  field->array.buffer = NULL;
  luaL_setmetatable(L, FIELD);
  return field;
}

// The collector cannot see a field's cells, and in generational mode no number of steps reaches a field that
// has grown old. So collect in full whenever fields have taken enough memory to pay for it.
static void collect_for(lua_State *L, Session *session, size_t bytes) {
  enum { ALLOWANCE = 8 << 20 };
  size_t heap = (size_t)max64(lua_gc(L, LUA_GCCOUNT), 0) << 10;
  session->fresh_bytes += bytes;
  if (session->fresh_bytes < ALLOWANCE + 2 * heap || lua_gc(L, LUA_GCISRUNNING) != 1) return;
  session->fresh_bytes = 0;
  lua_gc(L, LUA_GCCOLLECT);
}

LuaField *field_push_new(lua_State *L, const Array *shape, const char *device_name) {
  Device *device = field_device(L, device_name);
  LuaField *field = push_empty(L, shape);
  field->reference = is_reference(device_name);
  Error error;
  size_t bytes;
  if (!array_lay_out(&field->array, &bytes, &error)) session_raise_error(L, &error);
  collect_for(L, field->session, bytes);
  if (array_allocate(&field->array, device, &error)) return field;
  lua_gc(L, LUA_GCCOLLECT);
  if (!array_allocate(&field->array, device, &error)) session_raise_error(L, &error);
  return field;
}

LuaField *field_push_split(lua_State *L, const Array *shape, const char *device_name,
                           const Cutting *cutting) {
  Device *device = field_device(L, device_name);
  LuaField *field = push_empty(L, shape);
  Error error;
  size_t bytes = 0;
  if (array_lay_out(&field->array, &bytes, &error))
    collect_for(L, field->session, bytes / team_in_use()->size);
  if (!team_agree(share_allocate(&field->array, cutting, device, NULL, &error), &error))
    session_raise_error(L, &error);
  return field;
}

LuaField *field_push_copy(lua_State *L, const Array *array) {
  Array shape = *array;
  for (int k = 0; k < shape.rank; k++) shape.order[k] = shape.rank - 1 - k;
  shape.blocking = (Blocking){0};
  LuaField *copy = field_push_new(L, &shape, "cpu");
  Error error;
  if (!array_copy(&copy->array, array, &error)) session_raise_error(L, &error);
  return copy;
}

LuaField *field_push_shared(lua_State *L, const Array *array) {
  LuaField *field = push_empty(L, array);
  buffer_retain(array->buffer);
  field->array.buffer = array->buffer;
  return field;
}

void field_read_order(lua_State *L, Array *shape) {
  int axes[MAX_RANK + 1];
  for (int k = 0; k < COUNT_OF(axes); k++, lua_pop(L, 1)) {
    lua_rawgeti(L, -1, k + 1);
    axes[k] = (int)lua_tointeger(L, -1) - 1;
  }
  Error error;
  if (!array_set_order(shape, axes, member_integer(L, -1, "block"), &error)) session_raise_error(L, &error);
  lua_pop(L, 1);
}

static bool same_order(const Array *a, const Array *b) {
  const Blocking *x = &a->blocking, *y = &b->blocking;
  return memcmp(a->order, b->order, a->rank) == 0 && x->size == y->size && x->axis == y->axis &&
         x->place == y->place;
}

void field_reorder(lua_State *L, LuaField *field) {
  Array shape = field->array;
  field_read_order(L, &shape);
  if (same_order(&shape, &field->array)) return;
  const Share *share = share_of(&field->array);
  if (!share && field->array.buffer->kind != BUFFER_OWNED)
    session_raise(L, "this field cannot be reordered, because the host program has its address");
  field_synchronise(L, field);
  Error error;
  // A call prepared from C may have captured the field, and must go on finding its cells where they were.
  if (!share && !field->trace && field->array.buffer->references == 1) {
    mirror_free(&field->mirror);
    if (!array_reorder(&field->array, shape, &error)) session_raise_error(L, &error);
    return;
  }
  const char *device = field_device_name(field);
  LuaField *moved =
      share ? field_push_split(L, &shape, device, share->cutting) : field_push_new(L, &shape, device);
  if (!array_copy(&moved->array, &field->array, &error)) session_raise_error(L, &error);
  release(field);
  field->array = moved->array;
  moved->array.buffer = NULL;
  lua_pop(L, 1);
}

// ---- Cells

void field_synchronise(lua_State *L, LuaField *field) {
  Error error;
  if (field->mirror.held && !mirror_return(&field->mirror, field->array.buffer, &error))
    session_raise_error(L, &error);
}

// Where the host can reach a cell. NULL if it is in a GPU's memory that the host program may use at any time,
// and that therefore cannot be mirrored, or if the field is split.
static void *reach(lua_State *L, LuaField *field, size_t byte, bool writing) {
  Buffer *buffer = field->array.buffer;
  if (buffer->device->is_host && !buffer->share) return buffer->data + byte;
  if (buffer->kind != BUFFER_OWNED) return NULL;
  Error error;
  char *cell = mirror_cell(&field->mirror, buffer, byte, writing, &error);
  if (!cell) session_raise_error(L, &error);
  return cell;
}

Word field_load(lua_State *L, LuaField *field, int64_t cell) {
  const Array *array = &field->array;
  int bytes = cell_bytes(array->cell);
  const void *from = reach(L, field, cell * bytes, false);
  if (from) return cell_read_wide(from, array->cell, 0);
  Word copy;
  Error error;
  Device *device = array->buffer->device;
  if (!(share_of(array)
            ? split_read(share_of(array), cell, &copy, &error)
            : device->ops->download(device, &copy, array->buffer->data + cell * bytes, bytes, &error)))
    session_raise_error(L, &error);
  return cell_read_wide(&copy, array->cell, 0);
}

void field_store(lua_State *L, LuaField *field, int64_t cell, Word value) {
  const Array *array = &field->array;
  int bytes = cell_bytes(array->cell);
  Word copy;
  void *to = reach(L, field, cell * bytes, true);
  cell_write(to ? to : &copy, array->cell, 0, array->cell == CELL_F32 ? word_f32((float)value.f64) : value);
  if (to) return;
  Error error;
  Device *device = array->buffer->device;
  if (!(share_of(array)
            ? split_write(share_of(array), cell, &copy, &error)
            : device->ops->upload(device, array->buffer->data + cell * bytes, &copy, bytes, &error)))
    session_raise_error(L, &error);
}

void cell_push(lua_State *L, Cell cell, Word value) {
  if (cell_is_float(cell))
    lua_pushnumber(L, value.f64);
  else
    lua_pushinteger(L, value.i);
}

static bool fits(Cell cell, int64_t value) {
  return cell == CELL_I32 ? value == (int32_t)value : cell != CELL_U8 || value == (uint8_t)value;
}

Word cell_check(lua_State *L, Cell cell, int index) {
  if (lua_type(L, index) != LUA_TNUMBER)
    session_raise(L, "cannot store %s in a field, which holds numbers", session_describe(L, index));
  if (cell_is_float(cell)) return (Word){.f64 = lua_tonumber(L, index)};
  int whole;
  Word value = {.i = lua_tointegerx(L, index, &whole)};
  if (!whole || !fits(cell, value.i))
    session_raise(L, "%s does not fit a field of type %s", session_describe(L, index), cell_name(cell));
  return value;
}
