#include "ir/rewrite.h"

IrRewriter ir_rewriter(const IrFunction *from, IrFunction *to, IrRule *rule, void *data) {
  // The copy's arena pays for the bookkeeping, since `from` may be shared between threads.
  IrFunction counted = *from;
  counted.arena = to->arena;
  return (IrRewriter){.from = from,
                      .to = to,
                      .rule = rule,
                      .data = data,
                      .uses = ir_count_uses(&counted),
                      .map = ARENA_NEW(to->arena, IrNode *, from->nodes.count)};
}

static bool is_computed(const IrNode *node) {
  return ir_ops[node->op].class != IR_LEAF && !ir_is_statement(node) && node->op != IR_FINAL;
}

static IrNode *first_unmapped_operand(const IrRewriter *r, const IrNode *node) {
  for (int k = 0; is_computed(node) && k < node->count; k++)
    if (is_computed(node->in[k]) && !r->map[node->in[k]->id]) return node->in[k];
  return NULL;
}

// A pure value that no sweep has passed is copied when first asked for. Chains of them can be too long to
// recurse on.
static void map_on_demand(IrRewriter *r, IrNode *node) {
  IrNodes waiting = {0};
  while (node) {
    IrNode *operand = first_unmapped_operand(r, node);
    if (operand) {
      VEC_PUSH(r->to->arena, waiting, node);
      node = operand;
      continue;
    }
    r->map[node->id] = r->rule(r, node);
    if (!r->map[node->id]) arena_raise(r->to->arena, WEFT_INTERNAL, "a pass dropped a value that is in use");
    node = waiting.count ? waiting.at[--waiting.count] : NULL;
  }
}

IrNode *ir_mapped(IrRewriter *r, IrNode *node) {
  if (!node) return NULL;
  if (node->op == IR_CONST) return ir_const(r->to, node->type, node->imm);
  if (r->map[node->id]) return r->map[node->id];
  if (r->import) return r->map[node->id] = r->import(r, node);
  if (ir_is_statement(node) || ir_ops[node->op].class == IR_LEAF)
    arena_raise(r->to->arena, WEFT_INTERNAL, "a pass used a '%s' that it had not copied",
                ir_ops[node->op].name);
  map_on_demand(r, node);
  return r->map[node->id];
}

IrNode ir_model(IrRewriter *r, IrNode *node) {
  IrNode model = *node;
  model.in = ARENA_NEW(r->to->arena, IrNode *, node->count);
  for (int k = 0; k < node->count; k++) model.in[k] = ir_mapped(r, node->in[k]);
  model.guard = ir_mapped(r, node->guard);
  return model;
}

void ir_rewrite_span(IrRewriter *r, int first_id, int end_id) {
  for (int id = first_id; id < end_id; id++) {
    IrNode *node = r->from->nodes.at[id];
    if (!r->uses[id] || ir_ops[node->op].class == IR_LEAF) continue;
    r->map[id] = r->rule(r, node);
    if (node->loop) id = node->loop->end - 1;
  }
}

void ir_copy_body(IrRewriter *r, IrNode *loop) { ir_rewrite_span(r, loop->id + 1, loop->loop->end); }

static bool never_changes(const IrNode *carry) { return carry->scope->op == IR_FOR && carry->in[1] == carry; }

void ir_copy_rounds(IrRewriter *r, IrNode *loop, IrNode *counts) {
  VEC_EACH (carry, loop->loop->carries) {
    if (!r->uses[carry->id]) continue;
    IrNode *first = ir_mapped(r, carry->in[0]);
    r->map[carry->id] = never_changes(carry) ? first : ir_carry(r->to, first, ir_reduction_of(carry));
    if (!never_changes(carry)) r->map[carry->id]->name = carry->name;
  }
  ir_copy_body(r, loop);
  VEC_EACH (carry, loop->loop->carries) {
    if (!r->uses[carry->id] || never_changes(carry)) continue;
    IrNode *copy = r->map[carry->id], *next = ir_mapped(r, carry->in[1]);
    ir_set_next(copy, counts ? ir_select(r->to, counts, next, copy) : next);
  }
  ir_close(r->to, ir_mapped(r, loop->loop->again));
}

IrNode *ir_copy_as(IrRewriter *r, IrNode *statement, IrNode model) {
  IrNode *copy = ir_statement(r->to, model);
  if (!statement->loop) return copy;
  for (int axis = 0; axis < MAX_RANK && statement->loop->counter[axis]; axis++) {
    copy->loop->counter[axis]->name = statement->loop->counter[axis]->name;
    r->map[statement->loop->counter[axis]->id] = copy->loop->counter[axis];
  }
  ir_copy_rounds(r, statement, NULL);
  return copy;
}

IrNode *ir_copy(IrRewriter *r, IrNode *node) {
  if (node->op == IR_CONST) return ir_mapped(r, node);
  if (ir_is_statement(node)) return ir_copy_as(r, node, ir_model(r, node));
  if (node->op == IR_FINAL && never_changes(node->in[0])) return ir_mapped(r, node->in[0]);
  IrNode *in[3];
  for (int k = 0; k < node->count; k++) in[k] = ir_mapped(r, node->in[k]);
  IrNode *copy = ir_pure(r->to, node->op, node->type, in);
  if (!copy->name && copy->op != IR_CONST) copy->name = node->name;
  return copy;
}

IrNode *ir_copy_param(IrRewriter *r, IrNode *param) {
  IrNode *copy = ir_param(r->to, param->type, param->array);
  copy->name = param->name;
  return r->map[param->id] = copy;
}

IrFunction *ir_rewrite_all(IrRewriter *r) {
  ir_rewrite_span(r, 0, r->from->nodes.count);
  VEC_EACH (result, r->from->results) VEC_PUSH(r->to->arena, r->to->results, ir_mapped(r, result));
  return r->to;
}

IrFunction *ir_rewrite(const IrFunction *from, IrRule *rule, void *data) {
  IrRewriter r = ir_rewriter(from, ir_function(from->arena, from->name), rule, data);
  VEC_EACH (param, from->params) ir_copy_param(&r, param);
  return ir_rewrite_all(&r);
}

IrFunction *ir_drop_unused_params(const IrFunction *from, int *origin) {
  IrRewriter r = ir_rewriter(from, ir_function(from->arena, from->name), ir_copy, NULL);
  VEC_EACH (param, from->params)
    if (r.uses[param->id]) origin[ir_copy_param(&r, param)->imm.i] = (int)param->imm.i;
  return ir_rewrite_all(&r);
}
