// The sine and the cosine of one angle share most of their work, but a vector library has no quick call for
// both. So moderate angles are done in line: |x| = n pi/2 + r, where r is small enough for Taylor's series
// and n says which series, with which sign, gives which function. That is within 4 units in the last place.
#include "ir/rewrite.h"
#include "passes/bits.h"
#include "passes/passes.h"

#include <math.h>

enum { TERMS = 8 }; // after the first of each series

static const double WIDEST_ANGLE = 0x1p30;
static const double HALF_PI_PARTS[] = {0x1.921fb54442d18p0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110};

static IrNode *multiply_add(IrFunction *f, IrNode *a, IrNode *b, IrNode *c) {
  return ir_pure(f, IR_FMA, IR_F64, (IrNode *[]){a, b, c});
}

// Gives r, and n in the lowest bits of `quarters`.
static IrNode *reduce(IrFunction *f, IrNode *size, IrNode **quarters) {
  IrNode *rounder = f64_number(f, 0x1.8p52);
  IrNode *rounded = multiply_add(f, size, f64_number(f, M_2_PI), rounder);
  IrNode *n = ir_binary(f, IR_SUB, rounded, rounder), *rest = size;
  for (int k = 0; k < COUNT_OF(HALF_PI_PARTS); k++)
    rest = multiply_add(f, n, f64_number(f, -HALF_PI_PARTS[k]), rest);
  *quarters = f64_bits(f, rounded);
  return rest;
}

// The series that begins with r^lowest: 0 for the cosine, and 1 for the sine.
static IrNode *series(IrFunction *f, IrNode *r, int lowest) {
  double coefficient[TERMS + 1] = {1};
  for (int k = 1; k <= TERMS; k++)
    coefficient[k] = -coefficient[k - 1] / ((2 * k + lowest) * (2 * k + lowest - 1));
  IrNode *square = ir_binary(f, IR_MUL, r, r), *term[TERMS], *power = square;
  for (int k = 0; k < TERMS; k++) term[k] = f64_number(f, coefficient[1 + k]);
  // In pairs, and pairs of pairs, so that few operations wait for each other.
  for (int count = TERMS / 2; count > 0; count /= 2, power = ir_binary(f, IR_MUL, power, power))
    for (int k = 0; k < count; k++) term[k] = multiply_add(f, term[2 * k + 1], power, term[2 * k]);
  IrNode *tail = term[0];
  return lowest ? multiply_add(f, tail, ir_binary(f, IR_MUL, square, r), r)
                : multiply_add(f, tail, square, f64_number(f, 1));
}

// Both functions build the same nodes for what they share, and the builder makes each once.
static IrNode *in_line(IrFunction *f, IrOp op, IrNode *x) {
  IrNode *quarters, *r = reduce(f, ir_unary(f, IR_ABS, x), &quarters);
  IrNode *is_even = with_int(f, IR_EQ, with_int(f, IR_AND, quarters, 1), 0);
  IrNode *value = ir_select(f, is_even, series(f, r, op == IR_SIN), series(f, r, op == IR_COS));
  IrNode *flip = op == IR_SIN ? ir_binary(f, IR_XOR, with_int(f, IR_SHL, quarters, 62), f64_bits(f, x))
                              : with_int(f, IR_SHL, with_int(f, IR_ADD, quarters, 1), 62);
  return f64_from_bits(f, ir_binary(f, IR_XOR, f64_bits(f, value), with_int(f, IR_AND, flip, INT64_MIN)));
}

enum { HAS_SINE = 1, HAS_COSINE = 2 };

static int function_taken(const IrNode *node) {
  if (node->type != IR_F64 || !node->scope) return 0;
  return node->op == IR_SIN ? HAS_SINE : node->op == IR_COS ? HAS_COSINE : 0;
}

static IrNode *share_angle(IrRewriter *r, IrNode *node) {
  const uint8_t *taken = r->data;
  IrNode *copy = ir_copy(r, node);
  if (!function_taken(node) || copy->op != node->op || taken[node->in[0]->id] != (HAS_SINE | HAS_COSINE))
    return copy;
  IrFunction *f = r->to;
  IrNode *is_moderate = ir_binary(f, IR_LT, ir_unary(f, IR_ABS, copy->in[0]), f64_number(f, WIDEST_ANGLE));
  return ir_select(f, is_moderate, in_line(f, node->op, copy->in[0]), copy);
}

IrFunction *pass_share_angles(const IrFunction *f) {
  uint8_t *taken = ARENA_NEW(f->arena, uint8_t, f->nodes.count); // by the angle's id
  const int *uses = ir_count_uses(f);
  VEC_EACH (node, f->nodes)
    if (uses[node->id] && function_taken(node)) taken[node->in[0]->id] |= (uint8_t)function_taken(node);
  return ir_rewrite(f, share_angle, taken);
}
