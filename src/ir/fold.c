// Algebra, applied as nodes are built. Integers form a ring, so constants can move outwards: `i + 1 - first`
// and `i - first + 1` become one node, and two subscripts that differ by a constant show it. Float rules keep
// every bit.
#include "ir/node.h"

#include <math.h>

static bool is_const(const IrNode *n) { return n->op == IR_CONST; }
static bool has_offset(const IrNode *n) { return n->op == IR_ADD && is_const(n->in[1]); }
static bool negates(const IrNode *a, const IrNode *b) { return a->op == IR_NOT && a->in[0] == b; }

static IrNode *add(IrFunction *f, IrNode *a, IrNode *b) { return ir_binary(f, IR_ADD, a, b); }
static IrNode *sub(IrFunction *f, IrNode *a, IrNode *b) { return ir_binary(f, IR_SUB, a, b); }
static IrNode *mul(IrFunction *f, IrNode *a, IrNode *b) { return ir_binary(f, IR_MUL, a, b); }
static IrNode *neg(IrFunction *f, IrNode *a) { return ir_unary(f, IR_NEG, a); }

static IrNode *fold_int_add(IrFunction *f, IrNode *a, IrNode *b) {
  if (ir_is_int(b, 0)) return a;
  if (has_offset(a) && is_const(b)) return add(f, a->in[0], add(f, a->in[1], b)); // (x + c) + d = x + (c + d)
  if (has_offset(a)) return add(f, add(f, a->in[0], b), a->in[1]);                // (x + c) + y = (x + y) + c
  if (has_offset(b)) return add(f, add(f, a, b->in[0]), b->in[1]);                // x + (y + c) = (x + y) + c
  if (b->op == IR_NEG) return sub(f, a, b->in[0]);
  if (a->op == IR_NEG && !is_const(b)) return sub(f, b, a->in[0]);
  if (a->op == IR_SUB && a->in[1] == b) return a->in[0]; // (x - y) + y = x
  if (b->op == IR_SUB && b->in[1] == a) return b->in[0];
  return NULL;
}

static IrNode *fold_int_sub(IrFunction *f, IrNode *a, IrNode *b) {
  if (a == b) return ir_int(f, 0);
  if (is_const(b)) return add(f, a, neg(f, b));
  if (is_const(a)) return add(f, neg(f, b), a);
  if (has_offset(a)) return add(f, sub(f, a->in[0], b), a->in[1]); // (x + c) - y = (x - y) + c
  if (has_offset(b)) return sub(f, sub(f, a, b->in[0]), b->in[1]); // x - (y + c) = (x - y) - c
  if (b->op == IR_NEG) return add(f, a, b->in[0]);
  if (a->op == IR_ADD && a->in[0] == b) return a->in[1]; // (x + y) - x = y
  if (a->op == IR_ADD && a->in[1] == b) return a->in[0];
  return NULL;
}

static IrNode *fold_int_mul(IrFunction *f, IrNode *a, IrNode *b) {
  if (!is_const(b)) return NULL;
  if (b->imm.i == 0) return b;
  if (b->imm.i == 1) return a;
  if (b->imm.i == -1) return neg(f, a);
  if (has_offset(a)) return add(f, mul(f, a->in[0], b), mul(f, a->in[1], b)); // (x + c) d = x d + c d
  if (a->op == IR_MUL && is_const(a->in[1])) return mul(f, a->in[0], mul(f, a->in[1], b));
  return NULL;
}

static IrNode *fold_int(IrFunction *f, IrOp op, IrNode *a, IrNode *b) {
  switch (op) {
  case IR_ADD: return fold_int_add(f, a, b);
  case IR_SUB: return fold_int_sub(f, a, b);
  case IR_MUL: return fold_int_mul(f, a, b);
  case IR_NEG: return has_offset(a) ? sub(f, neg(f, a->in[0]), a->in[1]) : NULL;
  case IR_IDIV: return ir_is_int(b, 1) ? a : NULL;
  case IR_IMOD:
  case IR_WRAP: return ir_is_int(b, 1) ? ir_int(f, 0) : NULL;
  case IR_AND: return a == b || ir_is_int(b, -1) ? a : ir_is_int(b, 0) ? b : NULL;
  case IR_OR:
  case IR_XOR:
  case IR_SHL:
  case IR_SHR: return ir_is_int(b, 0) ? a : NULL;
  case IR_LT:
  case IR_ULT: return a == b ? ir_bool(f, false) : NULL;
  case IR_LE: return a == b ? ir_bool(f, true) : NULL;
  case IR_EQ: return is_const(sub(f, a, b)) ? ir_bool(f, a == b) : NULL;
  default: return NULL;
  }
}

static IrNode *fold_float(IrFunction *f, IrOp op, IrNode *a, IrNode *b) {
  if (!b || !is_const(b)) return NULL;
  double c = b->type == IR_F32 ? b->imm.f32 : b->imm.f64;
  int exponent = 0;
  bool power_of_two = fabs(frexp(c, &exponent)) == 0.5 && exponent > -100 && exponent < 100;
  switch (op) {
  case IR_ADD: return c == 0 && signbit(c) ? a : NULL;
  case IR_SUB: return c == 0 && !signbit(c) ? a : NULL;
  case IR_MUL: return c == 1 ? a : NULL;
  case IR_DIV: return power_of_two ? mul(f, a, ir_float(f, a->type, 1 / c)) : NULL;
  case IR_POW: return c == 1 ? a : c == 2 ? mul(f, a, a) : NULL;
  default: return NULL;
  }
}

// AND and OR are duals: `absorbing` is false for the first and true for the second.
static IrNode *fold_junction(IrFunction *f, IrOp op, IrNode *a, IrNode *b) {
  bool absorbing = op == IR_OR;
  if (is_const(b)) return b->imm.i == absorbing ? b : a;
  if (negates(a, b) || negates(b, a)) return ir_bool(f, absorbing);
  if (a == b || (a->op == op && (a->in[0] == b || a->in[1] == b))) return a;
  if (b->op == op && (b->in[0] == a || b->in[1] == a)) return b;
  return NULL;
}

static IrNode *fold_bool(IrFunction *f, IrOp op, IrNode *a, IrNode *b) {
  switch (op) {
  case IR_AND:
  case IR_OR: return fold_junction(f, op, a, b);
  case IR_XOR: return !is_const(b) ? NULL : b->imm.i ? ir_unary(f, IR_NOT, a) : a;
  case IR_EQ: return ir_unary(f, IR_NOT, ir_binary(f, IR_XOR, a, b));
  default: return NULL;
  }
}

static IrNode *fold_select(IrFunction *f, IrNode *c, IrNode *yes, IrNode *no) {
  if (is_const(c)) return c->imm.i ? yes : no;
  if (yes == no) return yes;
  if (c->op == IR_NOT) return ir_select(f, c->in[0], no, yes);
  if (yes->op == IR_SELECT && yes->in[0] == c) return ir_select(f, c, yes->in[1], no);
  if (no->op == IR_SELECT && no->in[0] == c) return ir_select(f, c, yes, no->in[2]);
  if (yes->type != IR_BOOL) return NULL;
  if (is_const(yes))
    return yes->imm.i ? ir_binary(f, IR_OR, c, no) : ir_binary(f, IR_AND, ir_unary(f, IR_NOT, c), no);
  if (is_const(no))
    return no->imm.i ? ir_binary(f, IR_OR, ir_unary(f, IR_NOT, c), yes) : ir_binary(f, IR_AND, c, yes);
  return NULL;
}

static IrNode *fold_convert(IrFunction *f, IrType type, IrNode *a) {
  if (a->type == type) return a;
  if (a->op == IR_SELECT && is_const(a->in[1]) && is_const(a->in[2]))
    return ir_select(f, a->in[0], ir_convert(f, type, a->in[1]), ir_convert(f, type, a->in[2]));
  bool widened = a->op == IR_CONVERT && a->type == IR_F64 && a->in[0]->type == IR_F32;
  return widened && type == IR_F32 ? a->in[0] : NULL;
}

static IrNode *fold_final(IrNode *carry) {
  bool unchanged = carry->scope->op == IR_FOR && carry->in[1] == carry;
  return unchanged || ir_never_runs(carry->scope) ? carry->in[0] : NULL;
}

static IrNode *fold_constants(IrFunction *f, IrOp op, IrType type, IrNode *const *in) {
  Word value[3] = {0};
  for (int k = 0; k < ir_ops[op].arity; k++) {
    if (!is_const(in[k])) return NULL;
    value[k] = in[k]->imm;
  }
  return ir_const(f, type, ir_evaluate(op, type, in[0]->type, value[0], value[1], value[2]));
}

static bool commutes(IrOp op) {
  return op == IR_ADD || op == IR_MUL || op == IR_EQ || op == IR_AND || op == IR_OR || op == IR_XOR;
}

IrNode *ir_fold(IrFunction *f, IrOp op, IrType type, IrNode **in) {
  if (op >= IR_RAMP && op <= IR_REBASE) return NULL;
  IrNode *constant = fold_constants(f, op, type, in);
  if (constant) return constant;
  if (commutes(op) && is_const(in[0])) {
    IrNode *first = in[0];
    in[0] = in[1];
    in[1] = first;
  }
  IrNode *a = in[0], *b = in[1];
  switch (op) {
  case IR_FINAL: return fold_final(a);
  case IR_EXTENT: return NULL;
  case IR_SELECT: return fold_select(f, a, b, in[2]);
  case IR_CONVERT: return fold_convert(f, type, a);
  case IR_BITCAST: return a->type == type ? a : NULL;
  case IR_MIN:
  case IR_MAX: return a == b || (a->op == op && a->in[1] == b) ? a : NULL;
  default: break;
  }
  if ((op == IR_NEG || op == IR_NOT) && a->op == op) return a->in[0];
  if (a->type == IR_BOOL) return fold_bool(f, op, a, b);
  return a->type == IR_I64 ? fold_int(f, op, a, b) : fold_float(f, op, a, b);
}
