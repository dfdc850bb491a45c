// Makes float sums independent of the order of their terms. A first loop finds the largest term. A second
// cuts each term into whole-numbered digits below that size, so narrow that their sums are exact, and exact
// sums have no order. The second loop computes the terms again or, if the first wrote to fields, reads them
// from a temp.
#include "ir/rewrite.h"
#include "passes/passes.h"

#include <math.h>

enum { DIGITS = 4, MANTISSA_BITS = 52, EXPONENT_BIAS = 1023, NARROWEST_DIGIT = 8 };

typedef struct {
  IrNode *carry;             // in the old function
  IrNode *terms;             // the temp, or NULL
  IrNode *largest, *special; // carries: over the finite terms, and the sum of the others
  IrNode *scale;             // makes the first digit of a term its whole part
  IrNode *digits[DIGITS];    // carries
} Sum;
typedef VEC(Sum) Sums;

static bool is_float_sum(const IrNode *carry) {
  return carry->scope->op == IR_EACH && carry->imm.i == IR_SUM && carry->type == IR_F64;
}

static bool writes_fields(const IrNode *loop) {
  VEC_EACH (statement, loop->loop->body)
    if (statement->loop ? writes_fields(statement)
                        : ir_is_write(statement) && statement->in[0]->op != IR_LOCAL)
      return true;
  return false;
}

static IrNode *real(IrFunction *f, double value) { return ir_float(f, IR_F64, value); }
static IrNode *is_finite(IrFunction *f, IrNode *x) {
  return ir_binary(f, IR_LT, ir_unary(f, IR_ABS, x), real(f, INFINITY));
}
static IrNode *finite_part(IrFunction *f, IrNode *x) { return ir_select(f, is_finite(f, x), x, real(f, 0)); }

static IrNode *exponent_of(IrFunction *f, IrNode *positive) {
  IrNode *biased = ir_binary(f, IR_SHR, ir_pure(f, IR_BITCAST, IR_I64, &positive), ir_int(f, MANTISSA_BITS));
  return ir_binary(f, IR_SUB, biased, ir_int(f, EXPONENT_BIAS));
}

static IrNode *two_to(IrFunction *f, IrNode *exponent) {
  IrNode *biased = ir_binary(f, IR_ADD, ir_binary(f, IR_MIN, exponent, ir_int(f, EXPONENT_BIAS)),
                             ir_int(f, EXPONENT_BIAS));
  return ir_pure(f, IR_BITCAST, IR_F64, (IrNode *[]){ir_binary(f, IR_SHL, biased, ir_int(f, MANTISSA_BITS))});
}

static IrNode *reduce(IrFunction *f, IrReduction reduction, IrNode *value) {
  IrNode *carry = ir_carry(f, real(f, 0), reduction);
  ir_set_next(carry, ir_binary(f, ir_reduction_op(reduction), carry, value));
  return carry;
}

// Stores `value` in the iteration's own cell of the temp or, with NULL, loads it.
static IrNode *access_term(IrFunction *f, IrNode *temp, IrNode *value) {
  IrNode *in[MAX_RANK + 2] = {temp};
  for (int axis = 0; axis < temp->count; axis++) in[1 + axis] = f->open->loop->counter[axis];
  in[1 + temp->count] = value;
  return ir_statement(f, (IrNode){.op = value ? IR_STORE : IR_LOAD,
                                  .count = 1 + temp->count + (value != NULL),
                                  .in = in,
                                  .site = temp->site});
}

// With each sum starting from nothing, its next value is the iteration's term.
static void copy_iteration(IrRewriter *r, IrNode *loop) {
  for (int axis = 0; axis < loop->count; axis++)
    r->map[loop->loop->counter[axis]->id] = r->to->open->loop->counter[axis];
  VEC_EACH (carry, loop->loop->carries) {
    if (!r->uses[carry->id]) continue;
    r->map[carry->id] = is_float_sum(carry)
                            ? real(r->to, -0.0)
                            : ir_carry(r->to, ir_mapped(r, carry->in[0]), ir_reduction_of(carry));
  }
  ir_copy_body(r, loop);
  VEC_EACH (carry, loop->loop->carries)
    if (r->uses[carry->id] && !is_float_sum(carry))
      ir_set_next(r->map[carry->id], ir_mapped(r, carry->in[1]));
}

static void measure_terms(IrRewriter *r, IrNode *loop, IrNode model, Sums *sums) {
  IrFunction *f = r->to;
  ir_statement(f, model);
  copy_iteration(r, loop);
  for (Sum *sum = sums->at; sum < sums->at + sums->count; sum++) {
    IrNode *term = ir_mapped(r, sum->carry->in[1]);
    sum->largest = reduce(f, IR_GREATEST, ir_unary(f, IR_ABS, finite_part(f, term)));
    sum->special = reduce(f, IR_SUM, ir_select(f, is_finite(f, term), real(f, 0), term));
    if (sum->terms) access_term(f, sum->terms, term);
  }
  ir_close(f, NULL);
}

static void add_digits(IrRewriter *r, IrNode *loop, IrNode model, Sums *sums, IrNode *radix) {
  IrFunction *f = r->to;
  ir_statement(f, model);
  if (!sums->at[0].terms) copy_iteration(r, loop);
  for (Sum *sum = sums->at; sum < sums->at + sums->count; sum++) {
    IrNode *term = sum->terms ? access_term(f, sum->terms, NULL) : ir_mapped(r, sum->carry->in[1]);
    IrNode *rest = ir_binary(f, IR_MUL, finite_part(f, term), sum->scale);
    for (int k = 0; k < DIGITS; k++) {
      IrNode *digit = ir_unary(f, IR_RINT, rest);
      sum->digits[k] = reduce(f, IR_SUM, digit);
      rest = ir_binary(f, IR_MUL, ir_binary(f, IR_SUB, rest, digit), radix);
    }
  }
  ir_close(f, NULL);
}

static IrNode *total(IrRewriter *r, const Sum *sum, IrNode *radix) {
  IrFunction *f = r->to;
  IrNode *value = real(f, 0);
  for (int k = DIGITS - 1; k >= 0; k--)
    value = ir_binary(f, IR_ADD, ir_binary(f, IR_DIV, value, radix), ir_unary(f, IR_FINAL, sum->digits[k]));
  value = ir_binary(f, IR_ADD, ir_binary(f, IR_DIV, value, sum->scale), ir_unary(f, IR_FINAL, sum->special));
  return ir_binary(f, IR_ADD, ir_mapped(r, sum->carry->in[0]), value);
}

// The bits in a digit: so few that one from each iteration can be added without rounding.
static IrNode *digit_width(IrFunction *f, const IrNode *loop) {
  IrNode *iterations = real(f, 1);
  for (int axis = 0; axis < loop->count; axis++)
    iterations = ir_binary(f, IR_MUL, iterations,
                           ir_convert(f, IR_F64, ir_binary(f, IR_MAX, loop->in[axis], ir_int(f, 1))));
  IrNode *width = ir_binary(f, IR_SUB, ir_int(f, MANTISSA_BITS - 1), exponent_of(f, iterations));
  return ir_binary(f, IR_MAX, width, ir_int(f, NARROWEST_DIGIT));
}

static IrNode *new_temp(IrFunction *f, IrNode model) {
  model.op = IR_TEMP;
  model.name = "terms";
  model.array = arena_copy(f->arena, &(IrArray){.cell = CELL_F64, .rank = model.count}, sizeof(IrArray));
  return ir_statement(f, model);
}

static IrNode *split_sums(IrRewriter *r, IrNode *node) {
  IrFunction *f = r->to;
  if (node->op == IR_FINAL && is_float_sum(node->in[0])) return ir_mapped(r, node->in[0]);
  Sums sums = {0};
  for (int k = 0; node->op == IR_EACH && k < node->loop->carries.count; k++) {
    IrNode *carry = node->loop->carries.at[k];
    if (r->uses[carry->id] && is_float_sum(carry)) VEC_PUSH(f->arena, sums, (Sum){.carry = carry});
  }
  if (!sums.count) return ir_copy(r, node);

  IrNode model = ir_model(r, node), *width = digit_width(f, &model), *radix = two_to(f, width);
  for (int k = 0; k < sums.count && writes_fields(node); k++) sums.at[k].terms = new_temp(f, model);
  measure_terms(r, node, model, &sums);
  for (Sum *sum = sums.at; sum < sums.at + sums.count; sum++) {
    IrNode *bits = ir_binary(f, IR_ADD, exponent_of(f, ir_unary(f, IR_FINAL, sum->largest)), ir_int(f, 1));
    sum->scale = two_to(f, ir_binary(f, IR_SUB, width, bits));
  }
  add_digits(r, node, model, &sums, radix);
  VEC_EACH (sum, sums) r->map[sum.carry->id] = total(r, &sum, radix);
  return NULL;
}

IrFunction *pass_reproducible_sums(const IrFunction *f) { return ir_rewrite(f, split_sums, NULL); }
