// The functions that weft.math adds to Lua's own. Each is named after an opcode, and means what that does.
#include "dsl/libm.h"

#include "ir/ir.h"

#include <lauxlib.h>

static int apply(lua_State *L) {
  IrOp op = (IrOp)lua_tointeger(L, lua_upvalueindex(1));
  Word in[3] = {0};
  for (int k = 0; k < ir_ops[op].arity; k++) in[k].f64 = luaL_checknumber(L, k + 1);
  lua_pushnumber(L, ir_evaluate(op, IR_F64, IR_F64, in[0], in[1], in[2]).f64);
  return 1;
}

void libm_open(lua_State *L) {
  lua_newtable(L);
  for (IrOp op = 0; op < IR_OP_COUNT; op++) {
    if (ir_ops[op].class != IR_LIBM && op != IR_RSQRT) continue;
    lua_pushinteger(L, op);
    lua_pushcclosure(L, apply, 1);
    lua_setfield(L, -2, ir_ops[op].name);
  }
  lua_setfield(L, -2, "libm");
}
