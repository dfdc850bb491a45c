// Pure operations on one value. Each means what ir/evaluate.c says, and none can trap.
#include "codegen/cpu/ops.h"

// libgccjit has no conditional expression, but GCC turns this branch into a conditional move.
static Value choose(Jit *j, IrType type, Value condition, Value yes, Value no) {
  if (type == IR_BOOL)
    return JIT_OP(j, BITWISE_OR, JIT_OP(j, BITWISE_AND, condition, yes),
                  JIT_OP(j, BITWISE_AND, JIT_UNARY(j, LOGICAL_NEGATE, condition), no));
  Variable chosen = jit_variable(j, j->scalar[type], NULL);
  jit_assign(j, chosen, no);
  Block after = jit_if(j, condition);
  jit_assign(j, chosen, yes);
  jit_end(j, after);
  return jit_read(chosen);
}

static Value is_below(Jit *j, Value a, Value b) {
  return JIT_IS(j, jit_cast(j, j->u64, a), LT, jit_cast(j, j->u64, b));
}

static Value floor_divide(Jit *j, Value a, Value b) {
  Variable quotient = jit_variable(j, j->scalar[IR_I64], NULL);
  Value would_trap = is_below(j, JIT_OP(j, PLUS, b, jit_int(j, 1)), jit_int(j, 2)); // 0 and -1
  Block after = jit_if(j, jit_rarely(j, would_trap));
  jit_assign(j, quotient, JIT_OP(j, MULT, a, b));
  after = jit_else(j, after);
  Value remainder = JIT_OP(j, MODULO, a, b), zero = jit_int(j, 0);
  Value rounded_up = JIT_OP(j, BITWISE_AND, JIT_IS(j, remainder, NE, zero),
                            JIT_IS(j, JIT_OP(j, BITWISE_XOR, remainder, b), LT, zero));
  jit_assign(j, quotient, JIT_OP(j, MINUS, JIT_OP(j, DIVIDE, a, b), jit_cast(j, jit_type(a), rounded_up)));
  jit_end(j, after);
  return jit_read(quotient);
}

static Value modulo(Jit *j, Value a, Value b) {
  return JIT_OP(j, MINUS, a, JIT_OP(j, MULT, floor_divide(j, a, b), b));
}

// For a < 0, a // d is ~(~a // d).
static Value divide_by_constant(Jit *j, IrOp op, Value a, int64_t divisor) {
  Value quotient = JIT_OP(j, RSHIFT, a, jit_int(j, __builtin_ctzll((uint64_t)divisor)));
  if (divisor & (divisor - 1)) {
    Value sign = JIT_OP(j, RSHIFT, a, jit_int(j, 63));
    quotient = JIT_OP(j, DIVIDE, jit_cast(j, j->u64, JIT_OP(j, BITWISE_XOR, a, sign)),
                      jit_number(j, j->u64, divisor));
    quotient = JIT_OP(j, BITWISE_XOR, sign, jit_cast(j, jit_type(a), quotient));
  }
  return op == IR_IDIV ? quotient : JIT_OP(j, MINUS, a, JIT_OP(j, MULT, quotient, jit_int(j, divisor)));
}

static Value if_negative(Jit *j, Value a, Value then) {
  return JIT_OP(j, BITWISE_AND, JIT_OP(j, RSHIFT, a, jit_int(j, 63)), then);
}

// Most indices are within one period of their range. A body may have hundreds of these, and each branch takes
// long to compile.
static Value wrap(Jit *j, Value a, Value extent) {
  Variable wrapped = jit_variable(j, j->scalar[IR_I64], NULL);
  Value lowered = JIT_OP(j, MINUS, JIT_OP(j, PLUS, a, if_negative(j, a, extent)), extent);
  jit_assign(j, wrapped, JIT_OP(j, PLUS, lowered, if_negative(j, lowered, extent)));
  Block after =
      jit_if(j, jit_rarely(j, JIT_UNARY(j, LOGICAL_NEGATE, is_below(j, jit_read(wrapped), extent))));
  Value spare = JIT_OP(j, MINUS, extent, jit_int(j, 1));
  Value positive = JIT_OP(j, MINUS, extent, if_negative(j, spare, spare)),
        remainder = JIT_OP(j, MODULO, a, positive);
  jit_assign(j, wrapped, JIT_OP(j, PLUS, remainder, if_negative(j, remainder, positive)));
  jit_end(j, after);
  return jit_read(wrapped);
}

static Value shift(Jit *j, enum gcc_jit_binary_op op, Value a, Value amount) {
  amount = jit_cast(j, j->u64, JIT_OP(j, BITWISE_AND, amount, jit_int(j, 63)));
  return jit_cast(j, jit_type(a), jit_binary(j, op, jit_cast(j, j->u64, a), amount));
}

static Value call_libm(Jit *j, IrOp op, IrType type, Value a, Value b, Value c) {
  const char *name = text_format(j->arena, "%s%s", ir_ops[op].name, type == IR_F32 ? "f" : "");
  bool came_with_avx2 = op == IR_FMA || op == IR_FLOOR || op == IR_CEIL || op == IR_TRUNC || op == IR_RINT;
  bool is_instruction = op == IR_SQRT || op == IR_COPYSIGN || (came_with_avx2 && j->isa >= ISA_AVX2);
  if (is_instruction) return jit_builtin(j, text_format(j->arena, "__builtin_%s", name), VALUES(a, b, c));
  if (op != IR_LGAMMA) return jit_call(j, name, j->scalar[type], VALUES(a, b, c));
  Value sign =
      gcc_jit_lvalue_get_address(jit_variable(j, j->cell[CELL_I32], "sign"), NULL); // else a global gets it
  return jit_call(j, text_format(j->arena, "%s_r", name), j->scalar[type], VALUES(a, sign));
}

static Value power(Jit *j, IrType type, Value a, Value b) {
  Value is_square = JIT_IS(j, b, EQ, jit_number(j, jit_type(b), 2)); // Lua multiplies then
  return choose(j, type, is_square, JIT_OP(j, MULT, a, a), call_libm(j, IR_POW, type, a, b, NULL));
}

Value scalar_op(Jit *j, IrOp op, IrType type, const Operand *in) {
  Value a = in[0].value, b = in[1].value, c = in[2].value;
  const IrNode *divisor = op == IR_IDIV || op == IR_IMOD || op == IR_WRAP ? in[1].node : NULL;
  if (divisor && divisor->op == IR_CONST && divisor->imm.i > 0)
    return divide_by_constant(j, op, a, divisor->imm.i);
  switch (op) {
  case IR_SELECT: return choose(j, type, a, b, c);
  case IR_CONVERT: return jit_keep(j, jit_cast(j, j->scalar[type], a));
  case IR_BITCAST: return jit_keep(j, jit_bitcast(j, j->scalar[type], a));
  case IR_ADD: return JIT_OP(j, PLUS, a, b);
  case IR_SUB: return JIT_OP(j, MINUS, a, b);
  case IR_MUL: return JIT_OP(j, MULT, a, b);
  case IR_DIV: return JIT_OP(j, DIVIDE, a, b);
  case IR_NEG: return JIT_UNARY(j, MINUS, a);
  case IR_ABS: return JIT_UNARY(j, ABS, a);
  case IR_MIN: return choose(j, type, JIT_IS(j, b, LT, a), b, a);
  case IR_MAX: return choose(j, type, JIT_IS(j, a, LT, b), b, a);
  case IR_LT: return JIT_IS(j, a, LT, b);
  case IR_LE: return JIT_IS(j, a, LE, b);
  case IR_EQ: return JIT_IS(j, a, EQ, b);
  case IR_ULT: return is_below(j, a, b);
  case IR_AND: return JIT_OP(j, BITWISE_AND, a, b);
  case IR_OR: return JIT_OP(j, BITWISE_OR, a, b);
  case IR_XOR: return JIT_OP(j, BITWISE_XOR, a, b);
  case IR_NOT: return type == IR_BOOL ? JIT_UNARY(j, LOGICAL_NEGATE, a) : JIT_UNARY(j, BITWISE_NEGATE, a);
  case IR_IDIV: return floor_divide(j, a, b);
  case IR_IMOD: return modulo(j, a, b);
  case IR_WRAP: return wrap(j, a, b);
  case IR_SHL: return shift(j, GCC_JIT_BINARY_OP_LSHIFT, a, b);
  case IR_SHR: return shift(j, GCC_JIT_BINARY_OP_RSHIFT, a, b);
  case IR_RSQRT:
    return JIT_OP(j, DIVIDE, jit_number(j, j->scalar[type], 1), call_libm(j, IR_SQRT, type, a, NULL, NULL));
  case IR_POW: return power(j, type, a, b);
  default: return call_libm(j, op, type, a, b, c);
  }
}

Value scalar_int(Jit *j, IrOp op, Value a, Value b) {
  return scalar_op(j, op, IR_I64, (Operand[3]){{.value = a}, {.value = b}});
}
