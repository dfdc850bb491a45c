// Pure operations on vectors. libgccjit 12 has vector arithmetic but no comparisons, conversions or target
// builtins, so those are assembly. What an ISA lacks goes lane by lane through scalar.c.
#include "codegen/cpu/ops.h"

#include <dlfcn.h>

static Value lane_by_lane(Jit *j, IrOp op, IrType type, const Operand *in, Value mask) {
  Operand vectors[3], scalars[3] = {0};
  for (int k = 0; k < ir_ops[op].arity; k++) vectors[k] = spilled(j, in[k]);
  LaneLoop loop = lanes_begin(j, mask, type);
  for (int k = 0; k < ir_ops[op].arity; k++) scalars[k].value = lane_of(j, vectors[k], loop.lane);
  return lanes_end(j, &loop, scalar_op(j, op, type, scalars));
}

static Value float_instruction(Jit *j, IrType type, const char *stem, Value a, Value b) {
  return vector_instruction(j, j->vector[type], text_format(j->arena, "%s%s", stem, lane_suffix(j, type)), a,
                            b);
}

static Value vector_float(Jit *j, IrType type, double value) {
  Word word = type == IR_F32 ? word_f32((float)value) : (Word){.f64 = value};
  return vector_splat(j, j->vector[type], jit_const(j, type, word));
}

// ---- Integers

static Value int_instruction(Jit *j, Type result, const char *stem, Value a, Value b) {
  return vector_instruction(j, result, text_format(j->arena, "%s%s", stem, int_suffix(j)), a, b);
}

static Value as_unsigned(Jit *j, enum gcc_jit_binary_op op, Value a, Value b) {
  Type type = j->form->vector_unsigned;
  return jit_bitcast(j, j->vector[IR_I64],
                     jit_binary(j, op, jit_bitcast(j, type, a), jit_bitcast(j, type, b)));
}

static Value shift_by(Jit *j, IrOp op, Value a, Operand amount) {
  if (amount.varying)
    amount.value = JIT_OP(j, BITWISE_AND, vector_of(j, amount), vector_int(j, 63));
  else
    amount.value = JIT_OP(j, BITWISE_AND, amount.value, jit_int(j, 63));
  return as_unsigned(j, op == IR_SHL ? GCC_JIT_BINARY_OP_LSHIFT : GCC_JIT_BINARY_OP_RSHIFT, a,
                     vector_of(j, amount));
}

static Value sign_mask(Jit *j, Value a) {
  return JIT_OP(j, RSHIFT, a, vector_int(j, 8 * j->form->lane_bytes - 1));
}

static Value compare_ints(Jit *j, IrOp op, Value a, Value b) {
  Type mask = j->vector[IR_BOOL];
  if (j->isa == ISA_AVX512) {
    const char *test = op == IR_ULT ? "ltu" : ir_ops[op].name;
    return int_instruction(j, mask, text_format(j->arena, "pcmp%s", test), a, b);
  }
  if (op == IR_LE) return mask_logic(j, IR_NOT, compare_ints(j, IR_LT, b, a), NULL);
  if (op == IR_ULT) {
    Value sign = vector_int(j, j->is_narrow ? INT32_MIN : INT64_MIN);
    return compare_ints(j, IR_LT, JIT_OP(j, BITWISE_XOR, a, sign), JIT_OP(j, BITWISE_XOR, b, sign));
  }
  if (j->isa == ISA_AVX2) return int_instruction(j, mask, op == IR_EQ ? "pcmpeq" : "pcmpgt", b, a);

  Value difference = JIT_OP(j, MINUS, a, b);
  if (op == IR_EQ)
    return mask_logic(j, IR_NOT,
                      sign_mask(j, JIT_OP(j, BITWISE_OR, difference, JIT_UNARY(j, MINUS, difference))), NULL);
  Value overflowed =
      JIT_OP(j, BITWISE_AND, JIT_OP(j, BITWISE_XOR, a, b), JIT_OP(j, BITWISE_XOR, difference, a));
  return sign_mask(j, JIT_OP(j, BITWISE_XOR, difference, overflowed));
}

// An integer below 2^51 in size, added to the bits of 1.5 * 2^52, is added to its value too.
static const int64_t MAGIC_BITS = 0x4338000000000000;

static Value small_to_f64(Jit *j, Value a) {
  if (j->isa == ISA_AVX512) return vector_instruction(j, j->vector[IR_F64], "cvtqq2pd", a, NULL);
  Value biased = jit_bitcast(j, j->vector[IR_F64], JIT_OP(j, PLUS, a, vector_int(j, MAGIC_BITS)));
  return JIT_OP(j, MINUS, biased, vector_float(j, IR_F64, 0x1.8p52));
}

static Value small_to_i64(Jit *j, Value a) {
  if (j->isa == ISA_AVX512) return vector_instruction(j, j->vector[IR_I64], "cvttpd2qq", a, NULL);
  Value biased = jit_bitcast(j, j->vector[IR_I64], JIT_OP(j, PLUS, a, vector_float(j, IR_F64, 0x1.8p52)));
  return JIT_OP(j, MINUS, biased, vector_int(j, MAGIC_BITS));
}

static Value round_to_whole(Jit *j, IrOp op, IrType type, Value a) {
  int mode = op == IR_FLOOR ? 9 : op == IR_CEIL ? 10 : op == IR_TRUNC ? 11 : 8;
  const char *name = text_format(j->arena, "%s%s $%d,", j->isa == ISA_AVX512 ? "rndscale" : "round",
                                 lane_suffix(j, type), mode);
  return vector_instruction(j, j->vector[type], name, a, NULL);
}

// A shared divisor is inverted once. Half a unit in the dividend then keeps rounding errors from crossing a
// whole number.
static Value small_quotient(Jit *j, Value x, Value y, Operand divisor) {
  if (divisor.varying) return JIT_OP(j, DIVIDE, x, y);
  Type f64 = j->scalar[IR_F64];
  Value inverse = JIT_OP(j, DIVIDE, jit_number(j, f64, 1), jit_cast(j, f64, divisor.value));
  Value half =
      jit_builtin(j, "__builtin_copysign", VALUES(jit_const(j, IR_F64, (Word){.f64 = 0.5}), inverse));
  return JIT_OP(j, MULT, JIT_OP(j, PLUS, x, vector_splat(j, jit_type(x), half)),
                vector_splat(j, jit_type(x), inverse));
}

// No ISA divides integers in vectors. But below 2^50, the floor of their quotient as floats is exact.
static Value divide_small(Jit *j, IrOp op, const Operand *in) {
  Value a = vector_of(j, in[0]), x = small_to_f64(j, a), y = small_to_f64(j, vector_of(j, in[1]));
  Value quotient = round_to_whole(j, IR_FLOOR, IR_F64, small_quotient(j, x, y, in[1]));
  return small_to_i64(j, op == IR_IDIV ? quotient : JIT_OP(j, MINUS, x, JIT_OP(j, MULT, quotient, y)));
}

static bool is_surely_small(const IrNode *node) {
  if (node->op == IR_CONST) return node->imm.i == (int32_t)node->imm.i;
  return node->op == IR_LOAD && node->in[0]->array->cell != CELL_I64;
}

// GCC divides narrow lanes by a constant with a multiplication. For a < 0, a // d is ~(~a // d).
static Value divide_narrow(Jit *j, IrOp op, Value a, Value divisor) {
  Value sign = sign_mask(j, a);
  Value quotient = as_unsigned(j, GCC_JIT_BINARY_OP_DIVIDE, JIT_OP(j, BITWISE_XOR, a, sign), divisor);
  quotient = JIT_OP(j, BITWISE_XOR, quotient, sign);
  return op == IR_IDIV ? quotient : JIT_OP(j, MINUS, a, JIT_OP(j, MULT, quotient, divisor));
}

static Value divide_ints(Jit *j, IrOp op, const Operand *in, Value mask) {
  int64_t divisor = in[1].node->op == IR_CONST ? in[1].node->imm.i : 0;
  if (divisor > 0 && !(divisor & (divisor - 1)))
    return op == IR_IDIV
               ? JIT_OP(j, RSHIFT, vector_of(j, *in), vector_int(j, __builtin_ctzll((uint64_t)divisor)))
               : JIT_OP(j, BITWISE_AND, vector_of(j, *in), vector_int(j, divisor - 1));
  if (j->is_narrow) return divide_narrow(j, op, vector_of(j, in[0]), vector_of(j, in[1]));
  if (j->isa == ISA_SSE2) return lane_by_lane(j, op, IR_I64, in, mask);
  if (is_surely_small(in[0].node) && is_surely_small(in[1].node)) return divide_small(j, op, in);

  Value limit = vector_int(j, (int64_t)1 << 50);
  Value biased = JIT_OP(j, BITWISE_OR, JIT_OP(j, PLUS, vector_of(j, in[0]), limit),
                        JIT_OP(j, PLUS, vector_of(j, in[1]), limit));
  Value is_large = compare_ints(j, IR_ULT, vector_int(j, ((int64_t)1 << 51) - 1), biased);
  Variable result = jit_variable(j, j->vector[IR_I64], NULL);
  Block after = jit_if(j, jit_rarely(j, mask_any(j, mask_both(j, mask, is_large))));
  jit_assign(j, result, lane_by_lane(j, op, IR_I64, in, mask));
  after = jit_else(j, after);
  jit_assign(j, result, divide_small(j, op, in));
  jit_end(j, after);
  return jit_read(result);
}

// ---- Conversions

// The two halves become floats exactly, by being set in the mantissas of 2^84 and 2^52. Their sum rounds
// once.
static Value halves_to_f64(Jit *j, Value a) {
  Type f64 = j->vector[IR_F64];
  Value high = JIT_OP(j, BITWISE_XOR, as_unsigned(j, GCC_JIT_BINARY_OP_RSHIFT, a, vector_int(j, 32)),
                      vector_int(j, 0x4530000080000000));
  Value low = JIT_OP(j, BITWISE_OR, JIT_OP(j, BITWISE_AND, a, vector_int(j, 0xffffffff)),
                     vector_int(j, 0x4330000000000000));
  Value unbiased =
      JIT_OP(j, MINUS, jit_bitcast(j, f64, high), vector_float(j, IR_F64, 0x1p84 + 0x1p63 + 0x1p52));
  return JIT_OP(j, PLUS, unbiased, jit_bitcast(j, f64, low));
}

static Value convert_each(Jit *j, IrType to, Operand from) {
  Value lanes[MOST_LANES];
  from = spilled(j, from);
  for (int k = 0; k < j->lanes; k++) lanes[k] = jit_cast(j, j->scalar[to], lane_of(j, from, jit_int(j, k)));
  return vector_from_lanes(j, j->vector[to], lanes);
}

static Value convert(Jit *j, IrType to, const Operand *in) {
  static const char *const names[IR_ARRAY][IR_ARRAY] = {
      [IR_I64] = {[IR_F32] = "cvtqq2ps", [IR_F64] = "cvtqq2pd"},
      [IR_F32] = {[IR_I64] = "cvttps2qq", [IR_F64] = "cvtps2pd"},
      [IR_F64] = {[IR_I64] = "cvttpd2qq", [IR_F32] = "cvtpd2ps"},
  };
  IrType from = in->type;
  if (j->is_narrow)
    return vector_instruction(j, j->vector[to], to == IR_F32 ? "cvtdq2ps" : "cvttps2dq", vector_of(j, *in),
                              NULL);
  if (j->isa == ISA_AVX512 || (ir_is_float(from) && ir_is_float(to)))
    return vector_instruction(j, j->vector[to], names[from][to], vector_of(j, *in), NULL);
  return to == IR_F64 ? halves_to_f64(j, vector_of(j, *in)) : convert_each(j, to, *in);
}

// ---- Floats

static Value compare_floats(Jit *j, IrOp op, IrType type, Value a, Value b) {
  const char *name = text_format(j->arena, "cmp%s%s", ir_ops[op].name, lane_suffix(j, type));
  if (j->isa == ISA_AVX512 || type == IR_F64) return vector_instruction(j, j->vector[IR_BOOL], name, a, b);
  return mask_widened(j, vector_instruction(j, j->vector_i32, name, a, b));
}

static Value magnitude(Jit *j, IrType type, Value a) {
  return float_instruction(j, type, "andn", vector_float(j, type, -0.0), a);
}

static Value with_sign(Jit *j, IrType type, Value a, Value sign) {
  Value sign_bit = float_instruction(j, type, "and", sign, vector_float(j, type, -0.0));
  return float_instruction(j, type, "or", magnitude(j, type, a), sign_bit);
}

// A negated operand is negated again, which GCC cancels, and the instruction takes the sign.
static Value multiply_add(Jit *j, IrType type, const Operand *in) {
  Value values[3];
  bool negated[3];
  for (int k = 0; k < 3; k++) {
    negated[k] = in[k].varying && in[k].node->op == IR_NEG;
    values[k] = negated[k] ? JIT_UNARY(j, MINUS, in[k].value) : vector_of(j, in[k]);
  }
  const char *text = text_format(j->arena, "vf%sm%s231%s %%2,%%1,%%0", negated[0] != negated[1] ? "n" : "",
                                 negated[2] ? "sub" : "add", lane_suffix(j, type));
  return jit_asm(j, j->vector[type], text, "=v %v vm 0", VALUES(values[0], values[1], values[2]));
}

static Value fused(Jit *j, IrType type, Value a, Value b, Value c) {
  const char *text = text_format(j->arena, "vfmadd213%s %%3,%%2,%%0", lane_suffix(j, type));
  return jit_asm(j, j->vector[type], text, "=v %0 v vm", VALUES(a, b, c));
}

static bool refines_rsqrt(Jit *j, IrOp op) {
  return op == IR_RSQRT && j->lanes > 1 && j->isa == ISA_AVX512 && !j->is_exact;
}

// The estimate y has 14 bits. With e = x y^2 - 1, the answer is y (1 - e/2 + 3 e^2/8 - 5 e^3/16 + ...).
static Value refined_rsqrt(Jit *j, IrType type, Value x) {
  Value y = float_instruction(j, type, "rsqrt14", x, NULL);
  Value e = fused(j, type, JIT_OP(j, MULT, x, y), y, vector_float(j, type, -1)),
        series = vector_float(j, type, -0.5);
  if (type == IR_F64)
    series = fused(j, type, fused(j, type, vector_float(j, type, -0.3125), e, vector_float(j, type, 0.375)),
                   e, series);
  Value is_finite = compare_floats(j, IR_EQ, type, e, e); // at 0 and infinity the estimate is right already
  const char *text = text_format(j->arena, "vfmadd231%s %%2,%%1,%%0%%{%%4%%}", lane_suffix(j, type));
  return jit_asm(j, j->vector[type], text, "=v %v vm 0 Yk",
                 VALUES(JIT_OP(j, MULT, y, e), series, y, is_finite));
}

// ---- libmvec

static int routine_lanes(Jit *j, IrType type) { return isa_vector_bytes(j->isa) / (type == IR_F32 ? 4 : 8); }

// NULL if this machine's C library has none.
static const char *routine_name(Jit *j, IrOp op, IrType type) {
  if (!j->halves || j->is_exact || op < IR_POW || op > IR_LGAMMA) return NULL;
  const char *name =
      text_format(j->arena, "_ZGV%cN%d%s_%s%s", " bde"[j->isa], routine_lanes(j, type),
                  ir_ops[op].arity == 2 ? "vv" : "v", ir_ops[op].name, type == IR_F32 ? "f" : "");
  void *library = dlopen("libmvec.so.1", RTLD_LAZY);
  return library && dlsym(library, name) ? name : NULL;
}

bool has_vector_routine(Jit *j, IrOp op, IrType type) {
  return refines_rsqrt(j, op) || routine_name(j, op, type);
}

// Routines of different widths differ in their last bits, so half a register of f32 is doubled up.
static Value call_routine(Jit *j, IrOp op, IrType type, const Operand *in, Value mask) {
  if (op == IR_RSQRT) return refined_rsqrt(j, type, vector_of(j, *in));
  bool is_half = routine_lanes(j, type) > j->lanes;
  Value arguments[3] = {0};
  for (int k = 0; k < ir_ops[op].arity; k++) {
    arguments[k] = vector_of(j, in[k]);
    // A lane that is off could hold a value that sends the routine down its slow path.
    if (mask && in[k].varying)
      arguments[k] =
          vector_select(j, type, mask, arguments[k], vector_float(j, type, op == IR_ACOSH ? 2 : 0.5));
    if (is_half) arguments[k] = halves_joined(j, j->forms[true].vector[IR_F32], arguments[k], arguments[k]);
  }
  Value result = jit_call(j, routine_name(j, op, type), jit_type(arguments[0]), arguments);
  return is_half ? jit_asm(j, j->vector[type], "", "=v 0", VALUES(result)) : result;
}

Value vector_routine_once(Jit *j, IrOp op, IrType type, const Operand *in) {
  return jit_asm(j, j->scalar[type], "", "=v 0", VALUES(call_routine(j, op, type, in, NULL)));
}

// ---- By opcode

static Value int_op(Jit *j, IrOp op, Value a, Value b, const Operand *in) {
  bool has_all = j->isa == ISA_AVX512 || j->is_narrow;
  switch (op) {
  case IR_ABS:
    if (has_all) return int_instruction(j, jit_type(a), "pabs", a, NULL);
    return vector_select(j, IR_I64, compare_ints(j, IR_LT, a, vector_int(j, 0)), JIT_UNARY(j, MINUS, a), a);
  case IR_MIN:
  case IR_MAX:
    if (has_all) return int_instruction(j, jit_type(a), op == IR_MIN ? "pmins" : "pmaxs", a, b);
    return vector_select(j, IR_I64, compare_ints(j, IR_LT, a, b), op == IR_MIN ? a : b, op == IR_MIN ? b : a);
  case IR_SHL:
  case IR_SHR: return shift_by(j, op, a, in[1]);
  default: return compare_ints(j, op, a, b);
  }
}

// NULL if the ISA has no instruction for it.
static Value float_op(Jit *j, IrOp op, Value a, Value b, const Operand *in) {
  IrType type = in->type;
  switch (op) {
  case IR_ABS: return magnitude(j, type, a);
  case IR_COPYSIGN: return with_sign(j, type, a, b);
  case IR_MIN:
  case IR_MAX:
    return float_instruction(j, type, ir_ops[op].name, b, a); // on a NaN it gives its second operand
  case IR_LT:
  case IR_LE:
  case IR_EQ: return compare_floats(j, op, type, a, b);
  case IR_SQRT: return float_instruction(j, type, "sqrt", a, NULL);
  case IR_RSQRT:
    return JIT_OP(j, DIVIDE, vector_float(j, type, 1), float_instruction(j, type, "sqrt", a, NULL));
  case IR_FMA: return j->isa >= ISA_AVX2 ? multiply_add(j, type, in) : NULL;
  case IR_FLOOR:
  case IR_CEIL:
  case IR_TRUNC:
  case IR_RINT: return j->isa >= ISA_AVX2 ? round_to_whole(j, op, type, a) : NULL;
  default: return NULL;
  }
}

Value vector_op(Jit *j, IrOp op, IrType type, const Operand *in, Value mask) {
  if (op == IR_CONVERT) return convert(j, type, in);
  if (op == IR_IDIV || op == IR_IMOD || op == IR_WRAP) return divide_ints(j, op, in, mask);
  if (has_vector_routine(j, op, type)) return call_routine(j, op, type, in, mask);

  Value a = vector_of(j, in[0]), b = ir_ops[op].arity > 1 ? vector_of(j, in[1]) : NULL;
  switch (op) {
  case IR_SELECT: return vector_select(j, type, a, b, vector_of(j, in[2]));
  case IR_BITCAST: return jit_bitcast(j, j->vector[type], a);
  case IR_AND:
  case IR_OR:
  case IR_XOR:
  case IR_NOT:
    if (type == IR_BOOL) return mask_logic(j, op, a, b);
    // fall through
  case IR_ADD:
  case IR_SUB:
  case IR_MUL:
  case IR_DIV:
  case IR_NEG:
    return scalar_op(j, op, type, (Operand[3]){{.value = a}, {.value = b}}); // C's operators take vectors
  default: break;
  }
  Value result = in->type == IR_I64 ? int_op(j, op, a, b, in) : float_op(j, op, a, b, in);
  return result ? result : lane_by_lane(j, op, type, in, mask);
}
