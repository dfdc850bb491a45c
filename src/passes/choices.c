// Turns `u[c and i - 1 or i + 1]` into `c and u[i - 1] or u[i + 1]`, as an upwind scheme needs. Each
// load is then part of a stencil, which can be fused and needs no gather.
#include "ir/rewrite.h"
#include "passes/passes.h"

enum { MOST_CONDITIONS = 4, DEEPEST = 8 }; // in the subscripts of one load

typedef struct {
  IrNode *at[MOST_CONDITIONS];
  int count;
} Conditions;

static bool note(Conditions *found, IrNode *condition) {
  for (int k = 0; k < found->count; k++)
    if (found->at[k] == condition) return true;
  if (found->count == MOST_CONDITIONS) return false;
  found->at[found->count++] = condition;
  return true;
}

static bool is_opaque(const IrNode *node) { return !node->scope || node->op == IR_COUNTER; }

static bool is_arithmetic(const IrNode *node) {
  return ir_ops[node->op].class == IR_PURE && node->op != IR_FINAL && !ir_is_float(node->type);
}

// Whether an index follows from counters alone, once the conditions that it adds to `found` are settled.
// Inner ones come first, since an outer one is often their sum.
static bool find_conditions(IrNode *node, Conditions *found, int depth) {
  if (is_opaque(node)) return true;
  if (depth == DEEPEST || !is_arithmetic(node)) return false;
  bool chooses = node->op == IR_SELECT;
  for (int k = chooses; k < node->count; k++)
    if (!find_conditions(node->in[k], found, depth + 1)) return false;
  return !chooses || !node->in[0]->scope || note(found, node->in[0]);
}

// The value, given that the condition holds or that it does not.
static IrNode *given(IrFunction *f, IrNode *node, const IrNode *condition, bool holds, int depth) {
  if (node == condition) return ir_bool(f, holds);
  if (is_opaque(node) || !is_arithmetic(node) || depth == DEEPEST) return node;
  IrNode *in[3];
  for (int k = 0; k < node->count; k++) in[k] = given(f, node->in[k], condition, holds, depth + 1);
  return ir_pure(f, node->op, node->type, in);
}

// The operands from `first` up to `end` are the indices, or the test of one.
static IrNode *by_cases(IrFunction *f, IrNode statement, int first, int end) {
  Conditions found = {0};
  bool is_regular = true;
  for (int k = first; k < end && is_regular; k++) is_regular = find_conditions(statement.in[k], &found, 0);
  // A test of the counters, as at a mirrored edge, seldom changes along a row, so a load does well as it is.
  int next = 0;
  while (statement.op == IR_LOAD && next < found.count &&
         find_conditions(found.at[next], &(Conditions){0}, 0))
    next++;
  if (!is_regular || next == found.count) return ir_statement(f, statement);

  IrNode *condition = found.at[next], *value[2];
  for (int holds = 1; holds >= 0; holds--) {
    IrNode side = statement;
    side.in = arena_copy(f->arena, statement.in, sizeof(IrNode *) * (size_t)statement.count);
    for (int k = first; k < end; k++) side.in[k] = given(f, side.in[k], condition, holds, 0);
    side.guard = ir_both(f, side.guard, holds ? condition : ir_unary(f, IR_NOT, condition));
    value[holds] = by_cases(f, side, first, end);
  }
  return statement.op == IR_LOAD ? ir_select(f, condition, value[true], value[false]) : NULL;
}

// A check of an index is easier to prove case by case too.
static IrNode *split(IrRewriter *r, IrNode *node) {
  if (node->op == IR_CHECK && node->in[0]->op == IR_ULT) return by_cases(r->to, ir_model(r, node), 0, 1);
  if (node->op == IR_LOAD && node->in[0]->op == IR_PARAM)
    return by_cases(r->to, ir_model(r, node), 1, node->count);
  return ir_copy(r, node);
}

IrFunction *pass_split_choices(const IrFunction *f) { return ir_rewrite(f, split, NULL); }
