// Guards: the part of every kernel call that decides whether compiled code still applies.
#include "dsl/kernels/guards.h"

#include <string.h>

enum { INTEGER_TYPE = -2 };

// Where the user value keeps each read's key and expected value.
static int key_slot(int read) { return 2 * read + 1; }
static int value_slot(int read) { return 2 * read + 2; }

// The type and bits that tell the value on top of the stack from every other, long strings apart.
static int identify(lua_State *L, Word *bits) {
  int type = lua_type(L, -1);
  if (lua_isinteger(L, -1)) {
    bits->i = lua_tointeger(L, -1);
    return INTEGER_TYPE;
  }
  if (type == LUA_TNUMBER)
    bits->f64 = lua_tonumber(L, -1);
  else
    bits->i = type == LUA_TBOOLEAN ? lua_toboolean(L, -1) : (intptr_t)lua_topointer(L, -1);
  return type;
}

// ---- Making them

static void expect_field(lua_State *L, int read, Guard *guard) {
  guard->cell = member_cell(L, read, "cell");
  guard->rank = (int)member_integer(L, read, "rank");
  guard->cursor = (int)member_integer(L, read, "cursor") - 1;
  guard->placed = lua_getfield(L, read, "first") == LUA_TTABLE;
  for (int a = 0; guard->placed && a < guard->rank; a++) {
    lua_rawgeti(L, -1, a + 1);
    guard->first[a] = lua_tointeger(L, -1);
    lua_pop(L, 1);
  }
  lua_pop(L, 1);
}

Guards *guards_push_new(lua_State *L, int reads) {
  static const char *const hows[] = {"argument", "upvalue",  "slot",    "metatable", "length",
                                     "size",     "constant", "derived", NULL};
  static const char *const tests[] = {"same", "code", "table", "integer", "float", "boolean", "field", NULL};
  int count = (int)lua_rawlen(L, reads);
  Guards *guards = lua_newuserdatauv(L, sizeof(Guards) + count * sizeof(Guard), 1);
  *guards = (Guards){.count = count};
  lua_createtable(L, 2 * count, 0);
  int anchors = lua_gettop(L), read = anchors + 1;
  for (int k = 0; k < count; k++) {
    lua_rawgeti(L, reads, k + 1);
    Guard *guard = &guards->at[k];
    *guard = (Guard){.how = member_option(L, read, "how", hows),
                     .from = (int)member_integer(L, read, "from"),
                     .number = (int)member_integer(L, read, "key"),
                     .test = member_option(L, read, "test", tests)};
    if (guard->test == TEST_FIELD) expect_field(L, read, guard);
    lua_getfield(L, read, "key");
    lua_rawseti(L, anchors, key_slot(k));
    if (guard->test == TEST_SAME || guard->test == TEST_CODE || guard->how >= READ_CONSTANT) {
      lua_getfield(L, read, "value");
      guard->type = identify(L, &guard->bits);
      lua_rawseti(L, anchors, value_slot(k));
    }
    lua_pop(L, 1);
  }
  lua_setiuservalue(L, -2, 1);
  return guards;
}

// ---- Testing them

typedef struct {
  int anchors, body; // stack indices; the value of read n, from 1, is at body + n
  int first_argument, argument_count;
  const Device *device;
} Walk;

static lua_Integer count_keys(lua_State *L, int table) {
  lua_Integer count = 0;
  for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) count++;
  return count;
}

static void push_read(lua_State *L, const Walk *walk, const Guard *guard, int read) {
  int from = walk->body + guard->from;
  switch (guard->how) {
  case READ_ARGUMENT:
    if (guard->number > walk->argument_count) break;
    lua_pushvalue(L, walk->first_argument + guard->number - 1);
    return;
  case READ_UPVALUE:
    if (!lua_getupvalue(L, from, guard->number)) break;
    return;
  case READ_SLOT:
    lua_rawgeti(L, walk->anchors, key_slot(read));
    lua_rawget(L, from);
    return;
  case READ_METATABLE:
    if (!lua_getmetatable(L, from)) break;
    return;
  case READ_LENGTH: lua_pushinteger(L, (lua_Integer)lua_rawlen(L, from)); return;
  case READ_CONSTANT: lua_rawgeti(L, walk->anchors, value_slot(read)); return;
  case READ_DERIVED:
    if (!walk->device) break;
    lua_rawgeti(L, walk->anchors, value_slot(read));
    lua_pushvalue(L, from);
    lua_pushstring(L, walk->device->name);
    lua_call(L, 2, 1);
    return;
  case READ_SIZE: lua_pushinteger(L, count_keys(L, from)); return;
  }
  lua_pushnil(L);
}

static bool is_same(lua_State *L, const Walk *walk, const Guard *guard, int read) {
  Word bits;
  if (identify(L, &bits) != guard->type) return false;
  if (bits.i == guard->bits.i || guard->type != LUA_TSTRING) return bits.i == guard->bits.i;
  lua_rawgeti(L, walk->anchors, value_slot(read));
  bool equal = lua_rawequal(L, -1, -2);
  lua_pop(L, 1);
  return equal;
}

typedef struct {
  const char *next;
  size_t left;
} Dump;

// A lua_Writer that fails at the first piece that differs from the expected dump.
static int match_piece(lua_State *L, const void *piece, size_t bytes, void *data) {
  (void)L;
  Dump *expected = data;
  if (bytes > expected->left || (bytes && memcmp(piece, expected->next, bytes) != 0)) return 1;
  expected->next += bytes;
  expected->left -= bytes;
  return 0;
}

static bool has_same_code(lua_State *L, const Walk *walk, int read) {
  Dump expected;
  lua_rawgeti(L, walk->anchors, value_slot(read));
  expected.next = lua_tolstring(L, -1, &expected.left);
  lua_pop(L, 1);
  return lua_isfunction(L, -1) && lua_dump(L, match_piece, &expected, false) == 0 && expected.left == 0;
}

static bool is_expected_field(lua_State *L, const Walk *walk, const Guard *guard) {
  if (guard->how == READ_DERIVED && !walk->device) return true; // it cannot be made yet
  const View *view = view_test(L, -1);
  if (!view || view->rank != guard->rank || view->field->array.cell != guard->cell) return false;
  if (walk->device && (view->field->reference || view->field->array.buffer->device != walk->device))
    return false;
  for (int a = 0; guard->placed && a < view->rank; a++)
    if (view_slice(view, a)->first != guard->first[a]) return false;
  return !guard->placed || view->cursor == guard->cursor;
}

static bool passes(lua_State *L, const Walk *walk, const Guard *guard, int read) {
  switch (guard->test) {
  case TEST_SAME: return is_same(L, walk, guard, read);
  case TEST_CODE: return has_same_code(L, walk, read);
  case TEST_TABLE: return lua_istable(L, -1);
  case TEST_INTEGER: return lua_isinteger(L, -1);
  case TEST_FLOAT: return lua_type(L, -1) == LUA_TNUMBER && !lua_isinteger(L, -1);
  case TEST_BOOLEAN: return lua_isboolean(L, -1);
  default: return is_expected_field(L, walk, guard);
  }
}

bool guards_pass(lua_State *L, int body, int first_argument, int argument_count) {
  const Guards *guards = lua_touserdata(L, -1);
  int top = lua_gettop(L);
  luaL_checkstack(L, guards->count + LUA_MINSTACK, "the kernel captures too much");
  lua_getiuservalue(L, top, 1);
  lua_pushvalue(L, body);
  Walk walk = {top + 1, top + 2, first_argument, argument_count, guards->device};
  for (int k = 0; k < guards->count; k++) {
    push_read(L, &walk, &guards->at[k], k);
    if (!passes(L, &walk, &guards->at[k], k)) {
      lua_settop(L, top);
      return false;
    }
  }
  return true;
}
