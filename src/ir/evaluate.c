// What each pure operation computes.
#include "ir/ir.h"

#include <math.h>

static int64_t int_divide(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return (int64_t)((uint64_t)a * (uint64_t)b); // the processor traps on both
  return floor_div(a, b);
}

static int64_t evaluate_int(IrOp op, int64_t a, int64_t b) {
  uint64_t x = (uint64_t)a, y = (uint64_t)b;
  switch (op) {
  case IR_ADD: return (int64_t)(x + y);
  case IR_SUB: return (int64_t)(x - y);
  case IR_MUL: return (int64_t)(x * y);
  case IR_NEG: return (int64_t)-x;
  case IR_ABS: return (int64_t)(a < 0 ? -x : x);
  case IR_MIN: return min64(a, b);
  case IR_MAX: return max64(a, b);
  case IR_LT: return a < b;
  case IR_LE: return a <= b;
  case IR_EQ: return a == b;
  case IR_ULT: return x < y;
  case IR_AND: return a & b;
  case IR_OR: return a | b;
  case IR_XOR: return a ^ b;
  case IR_NOT: return ~a;
  case IR_IDIV: return int_divide(a, b);
  case IR_IMOD:
  case IR_WRAP: return (int64_t)(x - (uint64_t)int_divide(a, b) * y);
  case IR_SHL: return (int64_t)(x << (y & 63));
  case IR_SHR: return (int64_t)(x >> (y & 63));
  default: return 0;
  }
}

static double log_gamma(double a) {
  int sign; // lgamma would write it to a global
  return lgamma_r(a, &sign);
}

static double evaluate_float(IrOp op, double a, double b, double c) {
  static double (*const unary[IR_OP_COUNT])(double) = {
      [IR_ABS] = fabs,      [IR_SQRT] = sqrt,        [IR_FLOOR] = floor, [IR_CEIL] = ceil, [IR_TRUNC] = trunc,
      [IR_ROUND] = round,   [IR_RINT] = rint,        [IR_LOGB] = logb,   [IR_CBRT] = cbrt, [IR_EXP] = exp,
      [IR_EXP2] = exp2,     [IR_EXPM1] = expm1,      [IR_LOG] = log,     [IR_LOG2] = log2, [IR_LOG10] = log10,
      [IR_LOG1P] = log1p,   [IR_SIN] = sin,          [IR_COS] = cos,     [IR_TAN] = tan,   [IR_ASIN] = asin,
      [IR_ACOS] = acos,     [IR_ATAN] = atan,        [IR_SINH] = sinh,   [IR_COSH] = cosh, [IR_TANH] = tanh,
      [IR_ASINH] = asinh,   [IR_ACOSH] = acosh,      [IR_ATANH] = atanh, [IR_ERF] = erf,   [IR_ERFC] = erfc,
      [IR_TGAMMA] = tgamma, [IR_LGAMMA] = log_gamma,
  };
  switch (op) {
  case IR_ADD: return a + b;
  case IR_SUB: return a - b;
  case IR_MUL: return a * b;
  case IR_DIV: return a / b;
  case IR_NEG: return -a;
  case IR_MIN: return b < a ? b : a;
  case IR_MAX: return a < b ? b : a;
  case IR_FMA: return fma(a, b, c);
  case IR_RSQRT: return 1 / sqrt(a);
  case IR_POW: return b == 2 ? a * a : pow(a, b);
  case IR_FMOD: return fmod(a, b);
  case IR_REMAINDER: return remainder(a, b);
  case IR_COPYSIGN: return copysign(a, b);
  case IR_NEXTAFTER: return nextafter(a, b);
  case IR_ATAN2: return atan2(a, b);
  case IR_HYPOT: return hypot(a, b);
  default: return unary[op](a);
  }
}

static double as_double(IrType type, Word a) { return type == IR_F32 ? a.f32 : a.f64; }
static Word from_double(IrType type, double a) {
  return type == IR_F32 ? word_f32((float)a) : (Word){.f64 = a};
}

static Word convert(IrType to, IrType from, Word a) {
  if (!ir_is_float(from))
    return to == IR_F32 ? word_f32((float)a.i) : to == IR_F64 ? (Word){.f64 = (double)a.i} : a;
  double value = as_double(from, a);
  if (to != IR_I64) return from_double(to, value);
  return (Word){.i = value >= -0x1p63 && value < 0x1p63 ? (int64_t)value : INT64_MIN};
}

Word ir_evaluate(IrOp op, IrType type, IrType operand, Word a, Word b, Word c) {
  if (op == IR_SELECT) return a.i ? b : c;
  if (op == IR_BITCAST) return a;
  if (op == IR_CONVERT) return convert(type, operand, a);
  if (operand == IR_BOOL && op == IR_NOT) return (Word){.i = !a.i};
  if (!ir_is_float(operand)) return (Word){.i = evaluate_int(op, a.i, b.i)};

  // Computing in f64 and rounding again gives the right f32, except for these two.
  if (type == IR_F32 && op == IR_FMA) return word_f32(fmaf(a.f32, b.f32, c.f32));
  if (type == IR_F32 && op == IR_NEXTAFTER) return word_f32(nextafterf(a.f32, b.f32));
  double x = as_double(operand, a), y = as_double(operand, b);
  if (type == IR_BOOL) return (Word){.i = op == IR_LT ? x < y : op == IR_LE ? x <= y : x == y};
  return from_double(type, evaluate_float(op, x, y, as_double(operand, c)));
}

IrOp ir_reduction_op(IrReduction reduction) {
  return (const IrOp[]){[IR_SUM] = IR_ADD,      [IR_PRODUCT] = IR_MUL, [IR_LEAST] = IR_MIN,
                        [IR_GREATEST] = IR_MAX, [IR_ALL] = IR_AND,     [IR_ANY] = IR_OR}[reduction];
}

Word ir_identity(IrReduction reduction, IrType type) {
  bool real = ir_is_float(type);
  switch (reduction) {
  case IR_SUM: return real ? from_double(type, -0.0) : (Word){.i = 0};
  case IR_PRODUCT: return real ? from_double(type, 1) : (Word){.i = 1};
  case IR_LEAST: return real ? from_double(type, INFINITY) : (Word){.i = INT64_MAX};
  case IR_GREATEST: return real ? from_double(type, -INFINITY) : (Word){.i = INT64_MIN};
  case IR_ALL: return (Word){.i = type == IR_BOOL ? 1 : -1};
  default: return (Word){.i = 0};
  }
}
