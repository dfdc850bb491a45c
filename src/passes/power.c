// Vector libraries take several times as long over pow as over log2 and exp2 together, since they must carry
// the logarithm to extra precision. With a small exponent, such as a gas's, it is enough to keep the base's
// own exponent apart: for x = m 2^e,
//
//     x^c = 2^n exp2((c e - n) + c log2(m))
//
// where n is the integer nearest to c e. That is within 4 units in the last place, which is their bound too.
#include "ir/rewrite.h"
#include "passes/bits.h"
#include "passes/passes.h"

#include <math.h>

enum { FRACTION_BITS = 52, BIAS = 1023, WIDEST_SCALE = 300, LARGEST_EXPONENT = 3 };

// Splits x into a mantissa that lies within a factor of the root of 2 from 1, and a whole exponent.
static IrNode *split_base(IrFunction *f, IrNode *x, IrNode **exponent) {
  const int64_t one = (Word){.f64 = 1}.i, least = (Word){.f64 = M_SQRT1_2}.i, whole = (Word){.f64 = 0x1p52}.i;
  IrNode *shifted = with_int(f, IR_ADD, f64_bits(f, x), one - least);
  IrNode *biased = with_int(f, IR_OR, with_int(f, IR_SHR, shifted, FRACTION_BITS), whole);
  *exponent = ir_binary(f, IR_SUB, f64_from_bits(f, biased), f64_number(f, 0x1p52 + BIAS));
  return f64_from_bits(
      f, with_int(f, IR_ADD, with_int(f, IR_AND, shifted, (INT64_C(1) << FRACTION_BITS) - 1), least));
}

static IrNode *quick_power(IrFunction *f, IrNode *x, IrNode *c) {
  IrNode *e, *m = split_base(f, x, &e);
  // The product of e with the upper part of c is exact. Adding `rounder` leaves n + BIAS in the lowest bits.
  IrNode *upper = f64_from_bits(f, with_int(f, IR_AND, f64_bits(f, c), -(1 << 12)));
  IrNode *product = ir_binary(f, IR_MUL, upper, e), *rounder = f64_number(f, 0x1.8p52 + BIAS);
  IrNode *rounded = ir_binary(f, IR_ADD, product, rounder);
  IrNode *rest = ir_binary(f, IR_SUB, product, ir_binary(f, IR_SUB, rounded, rounder));
  rest = ir_binary(f, IR_ADD, rest, ir_binary(f, IR_MUL, ir_binary(f, IR_SUB, c, upper), e));
  rest = ir_binary(f, IR_ADD, rest, ir_binary(f, IR_MUL, c, ir_unary(f, IR_LOG2, m)));
  IrNode *scale = f64_from_bits(f, with_int(f, IR_SHL, f64_bits(f, rounded), FRACTION_BITS));
  return ir_binary(f, IR_MUL, ir_unary(f, IR_EXP2, rest), scale);
}

// Whole and half powers are left to the library, since they are often expected to be exact.
static IrNode *is_suited(IrFunction *f, IrNode *x, IrNode *c) {
  IrNode *twice = ir_binary(f, IR_ADD, c, c);
  IrNode *suits = ir_both(f, ir_binary(f, IR_LT, ir_unary(f, IR_ABS, c), f64_number(f, LARGEST_EXPONENT)),
                          ir_binary(f, IR_LT, ir_unary(f, IR_FLOOR, twice), twice));
  suits = ir_both(f, suits, ir_binary(f, IR_LT, f64_number(f, ldexp(1, -WIDEST_SCALE)), x));
  return ir_both(f, suits, ir_binary(f, IR_LT, x, f64_number(f, ldexp(1, WIDEST_SCALE))));
}

static IrNode *split_power(IrRewriter *r, IrNode *node) {
  IrNode *copy = ir_copy(r, node);
  if (copy->op != IR_POW || node->op != IR_POW || node->type != IR_F64 || !node->scope || node->in[1]->scope)
    return copy;
  IrNode *x = copy->in[0], *c = copy->in[1];
  return ir_select(r->to, is_suited(r->to, x, c), quick_power(r->to, x, c), copy);
}

IrFunction *pass_split_powers(const IrFunction *f) { return ir_rewrite(f, split_power, NULL); }
