// Spends the freedom that the language gives over rounding. It runs once on a task, before any choice of
// layout or schedule, and the compilers after it may not contract: so every variant gives the same bits.
#include "ir/rewrite.h"
#include "passes/passes.h"

#include <math.h>

enum { LARGEST_POWER = 8, ROOTS = 3 };

static IrNode *times(IrFunction *f, IrNode *product, IrNode *factor) {
  return product ? ir_binary(f, IR_MUL, product, factor) : factor;
}

static IrNode *whole_power(IrFunction *f, IrNode *base, int exponent) {
  IrNode *product = NULL;
  for (; exponent; exponent >>= 1, base = ir_binary(f, IR_MUL, base, base))
    if (exponent & 1) product = times(f, product, base);
  return product;
}

// base ^ exponent, by squaring for the whole part and by square roots for halves, quarters and eighths.
static IrNode *expand_power(IrFunction *f, IrNode *base, double exponent) {
  int eighths = (int)ldexp(fabs(exponent), ROOTS), whole = eighths >> ROOTS;
  bool has_roots = eighths != whole << ROOTS;
  IrNode *one = ir_float(f, base->type, 1);
  if (has_roots) { // unlike sqrt, pow ignores the sign of a zero or an infinity
    IrNode *minus_infinity = ir_binary(f, IR_EQ, base, ir_float(f, base->type, -INFINITY));
    IrNode *unsigned_zero = ir_binary(f, IR_ADD, base, ir_float(f, base->type, 0));
    base = ir_select(f, minus_infinity, ir_float(f, base->type, INFINITY), unsigned_zero);
  }
  if (exponent < 0) { // inverted first, since the power could overflow where its inverse is a subnormal
    IrNode *inverse = ir_binary(f, IR_DIV, one, has_roots ? ir_unary(f, IR_SQRT, base) : base);
    return whole_power(f, inverse, has_roots ? 2 * whole + 1 : whole);
  }
  IrNode *product = whole_power(f, base, whole), *root = base;
  for (int bit = ROOTS - 1; bit >= 0; bit--) {
    root = ir_unary(f, IR_SQRT, root);
    if (eighths >> bit & 1) product = times(f, product, root);
  }
  return product ? product : one;
}

static IrNode *expand_powers(IrRewriter *r, IrNode *node) {
  if (node->op != IR_POW || node->in[1]->op != IR_CONST) return ir_copy(r, node);
  double exponent = node->type == IR_F32 ? node->in[1]->imm.f32 : node->in[1]->imm.f64;
  double parts = ldexp(exponent, exponent < 0 ? 1 : ROOTS);
  bool simple = fabs(exponent) <= LARGEST_POWER && parts == floor(parts);
  return simple ? expand_power(r->to, ir_mapped(r, node->in[0]), exponent) : ir_copy(r, node);
}

static bool is_fusable(const IrRewriter *r, const IrNode *sum, const IrNode *term) {
  return term->op == IR_MUL && r->uses[term->id] == 1 && term->scope == sum->scope;
}

static IrNode *contract(IrRewriter *r, IrNode *node) {
  if ((node->op != IR_ADD && node->op != IR_SUB) || !ir_is_float(node->type)) return ir_copy(r, node);
  int side = is_fusable(r, node, node->in[1]) ? 1 : 0;
  IrNode *product = node->in[side];
  if (!is_fusable(r, node, product)) return ir_copy(r, node);

  IrNode *in[] = {ir_mapped(r, product->in[0]), ir_mapped(r, product->in[1]), ir_mapped(r, node->in[!side])};
  int subtracted = side == 1 ? 1 : 2;
  if (node->op == IR_SUB) in[subtracted] = ir_unary(r->to, IR_NEG, in[subtracted]);
  return ir_pure(r->to, IR_FMA, node->type, in);
}

IrFunction *pass_relax_rounding(const IrFunction *f, Arithmetic arithmetic) {
  IrFunction *expanded = ir_rewrite(f, expand_powers, NULL);
  if (arithmetic.has_vector_library) expanded = pass_share_angles(pass_split_powers(expanded));
  return arithmetic.has_fma ? ir_rewrite(expanded, contract, NULL) : expanded;
}
