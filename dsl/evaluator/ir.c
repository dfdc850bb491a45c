// The IR builder as the evaluator sees it. dsl/types/ir.lua documents each method.
//
// A node is a Lua table, made once. A constant never is: it goes in and comes back as a plain Lua value.
#include "dsl/evaluator/ir.h"

#include "dsl/session.h"

#define BUILDER "weft.ir"

enum { NODES = 1, STRINGS = 2 }; // the builder's user values: tables by id, and arena copies by text
enum { METHOD = 1, OPS = 2 };    // a method's upvalues: its entry in `methods`, and opcodes by name
enum { MAX_OPERANDS = 1 + IR_MAX_DETAILS };

typedef struct {
  Arena arena;
  IrFunction *function;
} Builder;

// A method may raise either in Lua or in the arena. Argument 1 is the builder.
typedef struct {
  const char *name;
  int (*run)(lua_State *L, IrFunction *f);
} Method;

// ---- Arguments

static IrOp check_op(lua_State *L, int index) {
  lua_pushvalue(L, index);
  luaL_argcheck(L, lua_rawget(L, lua_upvalueindex(OPS)) == LUA_TNUMBER, index, "no such operation");
  IrOp op = (IrOp)lua_tointeger(L, -1);
  lua_pop(L, 1);
  return op;
}

static IrType check_type(lua_State *L, int index) {
  static const char *const names[] = {"void", "bool", "i64", "f32", "f64", "array", NULL};
  return (IrType)luaL_checkoption(L, index, NULL, names);
}

// A Lua float becomes an f64, unless `floats` is IR_F32.
static IrNode *check_value(lua_State *L, IrFunction *f, int index, IrType floats) {
  if (lua_isboolean(L, index)) return ir_bool(f, lua_toboolean(L, index));
  if (lua_isinteger(L, index)) return ir_int(f, lua_tointeger(L, index));
  if (lua_type(L, index) == LUA_TNUMBER)
    return ir_float(f, floats == IR_F32 ? IR_F32 : IR_F64, lua_tonumber(L, index));
  luaL_checktype(L, index, LUA_TTABLE);
  lua_Integer id = member_integer(L, index, "id");
  luaL_argcheck(L, id >= 0 && id < f->nodes.count, index, "no such node");
  return f->nodes.at[id];
}

// Sites repeat the same few strings, so each is copied once.
static const char *kept_string(lua_State *L, IrFunction *f, int index) {
  if (lua_type(L, index) != LUA_TSTRING) return NULL;
  index = lua_absindex(L, index);
  lua_getiuservalue(L, 1, STRINGS);
  lua_pushvalue(L, index);
  lua_rawget(L, -2);
  char *kept = lua_touserdata(L, -1);
  if (!kept) {
    kept = arena_string(f->arena, lua_tostring(L, index));
    lua_pushvalue(L, index);
    lua_pushlightuserdata(L, kept);
    lua_rawset(L, -4);
  }
  lua_pop(L, 2);
  return kept;
}

static const char *string_field(lua_State *L, IrFunction *f, int table, const char *key) {
  lua_getfield(L, table, key);
  const char *text = kept_string(L, f, -1);
  lua_pop(L, 1);
  return text;
}

static const IrSite *check_site(lua_State *L, IrFunction *f, int index) {
  luaL_checktype(L, index, LUA_TTABLE);
  IrSite *site = ARENA_NEW(f->arena, IrSite, 1);
  site->file = string_field(L, f, index, "file");
  site->path = string_field(L, f, index, "path");
  site->line = (int)member_integer(L, index, "line");
  site->message = string_field(L, f, index, "message");
  site->trace = string_field(L, f, index, "trace");
  site->essential = member_boolean(L, index, "essential");
  return site;
}

static const IrArray *optional_array(lua_State *L, IrFunction *f, int index) {
  if (lua_isnoneornil(L, index)) return NULL;
  luaL_argcheck(L, lua_istable(L, index) && lua_rawlen(L, index) <= MAX_RANK, index, "bad array");
  IrArray *array = ARENA_NEW(f->arena, IrArray, 1);
  array->cell = member_cell(L, index, "cell");
  array->rank = (int)lua_rawlen(L, index);
  array->unit_axis = -1;
  for (int axis = 0; axis < array->rank; axis++) {
    lua_rawgeti(L, index, axis + 1);
    array->dimension[axis] = (uint8_t)lua_tointeger(L, -1);
    lua_pop(L, 1);
  }
  return array;
}

// ---- Results

static void push_constant(lua_State *L, const IrNode *node) {
  switch (node->type) {
  case IR_BOOL: lua_pushboolean(L, node->imm.i != 0); break;
  case IR_I64: lua_pushinteger(L, node->imm.i); break;
  case IR_F32: lua_pushnumber(L, node->imm.f32); break;
  default: lua_pushnumber(L, node->imm.f64); break;
  }
}

static void push_new_node(lua_State *L, const IrNode *node) {
  static const char *const kinds[] = {"statement", "bit", "integer", "float", "float", "array"};
  lua_createtable(L, 0, node->type == IR_I64 ? 6 : 4);
  lua_pushinteger(L, node->id);
  lua_setfield(L, -2, "id");
  lua_pushstring(L, kinds[node->type]);
  lua_setfield(L, -2, "kind");
  lua_pushstring(L, ir_type_name(node->type));
  lua_setfield(L, -2, "type");
  lua_pushinteger(L, ir_depth(node->scope));
  lua_setfield(L, -2, "depth");
}

static int push_value(lua_State *L, const IrNode *node) {
  if (node->op == IR_CONST) {
    push_constant(L, node);
    return 1;
  }
  lua_getiuservalue(L, 1, NODES);
  if (lua_rawgeti(L, -1, node->id) == LUA_TNIL) {
    lua_pop(L, 1);
    push_new_node(L, node);
    lua_pushvalue(L, -1);
    lua_rawseti(L, -3, node->id);
  }
  lua_remove(L, -2);
  return 1;
}

// ---- Methods

static int build_param(lua_State *L, IrFunction *f) {
  IrNode *param = ir_param(f, check_type(L, 2), optional_array(L, f, 4));
  param->name = kept_string(L, f, 3);
  return push_value(L, param);
}

static int build_pure(lua_State *L, IrFunction *f) {
  IrOp op = check_op(L, 2);
  IrType type = check_type(L, 3);
  luaL_argcheck(L, ir_ops[op].class == IR_PURE || ir_ops[op].class == IR_LIBM, 2, "not pure");
  IrNode *in[3];
  for (int k = 0; k < ir_ops[op].arity; k++) in[k] = check_value(L, f, 4 + k, type);
  return push_value(L, ir_pure(f, op, type, in));
}

static int build_statement(lua_State *L, IrFunction *f) {
  enum { FIRST_OPERAND = 6 };
  IrNode *in[MAX_OPERANDS];
  IrNode model = {.op = check_op(L, 2), .count = lua_gettop(L) - FIRST_OPERAND + 1, .in = in};
  luaL_argcheck(L, model.count >= 0 && model.count <= MAX_OPERANDS, 2, "wrong number of operands");
  model.guard = check_value(L, f, 3, IR_VOID);
  model.site = check_site(L, f, 4);
  model.array = optional_array(L, f, 5);
  for (int k = 0; k < model.count; k++) {
    IrType floats = k > 0 && in[0]->array ? ir_cell_type(in[0]->array->cell) : IR_F64;
    in[k] = check_value(L, f, FIRST_OPERAND + k, floats);
  }
  return push_value(L, ir_statement(f, model));
}

static int build_name(lua_State *L, IrFunction *f) {
  IrNode *node = check_value(L, f, 2, IR_VOID);
  if (node->op != IR_CONST) node->name = kept_string(L, f, 3);
  return 0;
}

static int build_counter(lua_State *L, IrFunction *f) {
  lua_Integer axis = luaL_checkinteger(L, 2) - 1;
  luaL_argcheck(L, f->open && axis >= 0 && axis < MAX_RANK && f->open->loop->counter[axis], 2,
                "no such axis");
  return push_value(L, f->open->loop->counter[axis]);
}

static int build_carry(lua_State *L, IrFunction *f) {
  return push_value(L, ir_carry(f, check_value(L, f, 3, check_type(L, 2)), IR_LAST));
}

static int build_reduce(lua_State *L, IrFunction *f) {
  static const char *const reductions[] = {"last", "sum", "product", "least", "greatest", "all", "any", NULL};
  IrNode *carry = check_value(L, f, 2, IR_VOID);
  carry->imm.i = luaL_checkoption(L, 3, NULL, reductions);
  carry->in[0] = check_value(L, f, 4, carry->type);
  ir_set_next(carry, check_value(L, f, 5, carry->type));
  return 0;
}

static int build_set_next(lua_State *L, IrFunction *f) {
  IrNode *carry = check_value(L, f, 2, IR_VOID);
  ir_set_next(carry, check_value(L, f, 3, carry->type));
  return 0;
}

static int build_close(lua_State *L, IrFunction *f) {
  ir_close(f, check_value(L, f, 2, IR_VOID));
  return 0;
}

static int build_mark(lua_State *L, IrFunction *f) {
  *(IrMark *)lua_newuserdatauv(L, sizeof(IrMark), 0) = ir_mark(f);
  return 1;
}

static int build_rollback(lua_State *L, IrFunction *f) {
  luaL_checktype(L, 2, LUA_TUSERDATA);
  ir_rollback(f, *(IrMark *)lua_touserdata(L, 2));
  return 0;
}

static int build_result(lua_State *L, IrFunction *f) {
  VEC_PUSH(f->arena, f->results, check_value(L, f, 2, IR_F64));
  lua_pushinteger(L, f->results.count);
  return 1;
}

static int build_operands(lua_State *L, IrFunction *f) {
  const IrNode *node = check_value(L, f, 2, IR_VOID);
  if (ir_is_statement(node) || node->op == IR_PARAM) return 0;
  lua_createtable(L, node->count, 0);
  for (int k = 0; k < node->count; k++) {
    push_value(L, node->in[k]);
    lua_rawseti(L, -2, k + 1);
  }
  return 1;
}

static int build_array_type(lua_State *L, IrFunction *f) {
  const IrArray *array = check_value(L, f, 2, IR_VOID)->array;
  luaL_argcheck(L, array, 2, "not an array");
  lua_createtable(L, array->rank, 1);
  lua_pushstring(L, cell_name(array->cell));
  lua_setfield(L, -2, "cell");
  for (int axis = 0; axis < array->rank; axis++) {
    lua_pushinteger(L, array->dimension[axis]);
    lua_rawseti(L, -2, axis + 1);
  }
  return 1;
}

static int build_report(lua_State *L, IrFunction *f) {
  Error error;
  fault_report(&(Fault){.site = check_site(L, f, 2)}, &error);
  lua_pushstring(L, error.message);
  return 1;
}

static int build_verify(lua_State *L, IrFunction *f) {
  (void)L;
  ir_verify(f);
  return 0;
}

static int build_text(lua_State *L, IrFunction *f) {
  Text text = text_new(f->arena);
  ir_print(&text, f);
  lua_pushlstring(L, text.data, text.length);
  return 1;
}

static const Method methods[] = {
    {"param", build_param},
    {"pure", build_pure},
    {"statement", build_statement},
    {"name", build_name},
    {"counter", build_counter},
    {"carry", build_carry},
    {"set_next", build_set_next},
    {"close", build_close},
    {"mark", build_mark},
    {"rollback", build_rollback},
    {"result", build_result},
    {"operands", build_operands},
    {"report", build_report},
    {"verify", build_verify},
    {"text", build_text},
    {"reduce", build_reduce},
    {"array_type", build_array_type},
};

// ---- The builder

typedef struct {
  lua_State *L;
  Builder *builder;
  const Method *method;
  int results;
} Call;

static void run_method(void *data) {
  Call *call = data;
  Builder *builder = call->builder;
  if (!builder->function) {
    builder->function = ir_function(&builder->arena, NULL);
    builder->function->name = arena_string(&builder->arena, lua_tostring(call->L, 2));
    return;
  }
  call->results = call->method->run(call->L, builder->function);
}

static int protect(Call call) {
  Error error;
  call.builder->arena.catcher = NULL; // a Lua error may have jumped out of the last call
  if (arena_protect(&call.builder->arena, run_method, &call, &error)) return call.results;
  lua_pushstring(call.L, error.message);
  return lua_error(call.L);
}

static Builder *check_builder(lua_State *L, int index) {
  Builder *builder = luaL_checkudata(L, index, BUILDER);
  luaL_argcheck(L, builder->arena.chunks, index, "a plan has taken this function");
  return builder;
}

static int call_method(lua_State *L) {
  return protect((Call){L, check_builder(L, 1), lua_touserdata(L, lua_upvalueindex(METHOD)), 0});
}

static int builder_new(lua_State *L) {
  luaL_checkstring(L, 1);
  Builder *builder = lua_newuserdatauv(L, sizeof *builder, 2);
  *builder = (Builder){0};
  luaL_setmetatable(L, BUILDER);
  lua_insert(L, 1);
  for (int which = NODES; which <= STRINGS; which++) {
    lua_newtable(L);
    lua_setiuservalue(L, 1, which);
  }
  protect((Call){.L = L, .builder = builder});
  lua_settop(L, 1);
  return 1;
}

static int builder_free(lua_State *L) {
  arena_free(&((Builder *)luaL_checkudata(L, 1, BUILDER))->arena);
  return 0;
}

IrFunction *dsl_check_ir(lua_State *L, int index) { return check_builder(L, index)->function; }

int dsl_open_ir(lua_State *L) {
  lua_createtable(L, 0, IR_OP_COUNT);
  int ops = lua_gettop(L);
  for (int op = 0; op < IR_OP_COUNT; op++) {
    lua_pushinteger(L, op);
    lua_setfield(L, ops, ir_ops[op].name);
  }

  luaL_newmetatable(L, BUILDER);
  lua_pushcfunction(L, builder_free);
  lua_setfield(L, -2, "__gc");
  lua_createtable(L, 0, COUNT_OF(methods));
  for (int k = 0; k < COUNT_OF(methods); k++) {
    lua_pushlightuserdata(L, (void *)&methods[k]);
    lua_pushvalue(L, ops);
    lua_pushcclosure(L, call_method, 2);
    lua_setfield(L, -2, methods[k].name);
  }
  lua_setfield(L, -2, "__index");

  luaL_newlib(L, ((const luaL_Reg[]){{"new", builder_new}, {NULL, NULL}}));
  return 1;
}
