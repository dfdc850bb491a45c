// Pure values leave a loop by themselves, but loads are statements. This moves out those that read the same
// cell in every round, and with them all that follows from them.
#include "ir/rewrite.h"
#include "passes/passes.h"

static bool may_write(const IrNode *loop, const IrNode *array) {
  VEC_EACH (statement, loop->loop->body) {
    if (statement == array || (statement->loop && may_write(statement, array))) return true;
    if (ir_is_write(statement) && ir_may_alias(statement->in[0], array)) return true;
  }
  return false;
}

static bool may_fault(const IrNode *statement) {
  if (!statement->loop) return ir_can_fault(statement);
  VEC_EACH (inner, statement->loop->body)
    if (may_fault(inner)) return true;
  return false;
}

static bool is_invariant(const IrNode *load, const IrNode *loop) {
  for (int k = 0; k < load->count; k++)
    if (ir_within(load->in[k], loop)) return false;
  return !(load->guard && ir_within(load->guard, loop)) && !may_write(loop, load->in[0]);
}

static IrNode *hoist(IrRewriter *r, IrNode *node) {
  bool *hoisted = r->data;
  if (hoisted[node->id]) return r->map[node->id];
  if (node->op != IR_FOR) return ir_copy(r, node);

  IrNode *runs = ir_mapped(r, node->guard);
  if (node->count)
    runs = ir_both(r->to, runs, ir_binary(r->to, IR_LT, ir_int(r->to, 0), ir_mapped(r, node->in[0])));
  VEC_EACH (statement, node->loop->body) {
    if (may_fault(statement)) break; // it may be what keeps the later loads in bounds
    if (statement->op != IR_LOAD || !r->uses[statement->id] || !is_invariant(statement, node)) continue;
    IrNode model = ir_model(r, statement);
    model.guard = ir_both(r->to, runs, model.guard);
    r->map[statement->id] = ir_statement(r->to, model);
    hoisted[statement->id] = true;
  }
  return ir_copy(r, node);
}

IrFunction *pass_hoist_loads(const IrFunction *f) {
  return ir_rewrite(f, hoist, ARENA_NEW(f->arena, bool, f->nodes.count));
}
