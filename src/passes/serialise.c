// Rewrites parallel loops as nests of sequential ones. A reduction's carry already says what one iteration
// does to the running value, so it only has to be threaded through the nest.
#include "ir/rewrite.h"
#include "passes/passes.h"

static bool is_nested(const IrNode *loop) {
  for (const IrNode *scope = loop->scope; scope; scope = scope->scope)
    if (scope->op == IR_EACH) return true;
  return false;
}

typedef struct {
  bool outermost, first_fastest;
} Serialiser;

// The axis at that depth of the nest.
static int axis_at(const IrRewriter *r, const IrNode *loop, int depth) {
  return ((Serialiser *)r->data)->first_fastest ? loop->count - 1 - depth : depth;
}

// On entry `map` has each carry's value before this level of the nest; on return, its value after.
// `level` is the loop to open, and `depth` its place in the nest, or -1 for the EACH that stays outermost.
static void nest(IrRewriter *r, IrNode *loop, IrNode level, int depth) {
  const IrNodes *carries = &loop->loop->carries;
  IrNode *opened = ir_statement(r->to, level), **own = ARENA_NEW(r->to->arena, IrNode *, carries->count);
  if (opened->op == IR_FOR) {
    opened->loop->counter[0]->name = loop->loop->counter[axis_at(r, loop, depth)]->name;
    r->map[loop->loop->counter[axis_at(r, loop, depth)]->id] = opened->loop->counter[0];
  }
  bool innermost = depth + 1 == loop->count;
  for (int k = 0; k < carries->count; k++) {
    int id = carries->at[k]->id;
    IrReduction reduction = innermost && is_nested(loop) ? ir_reduction_of(carries->at[k]) : IR_LAST;
    if (r->uses[id]) r->map[id] = own[k] = ir_carry(r->to, r->map[id], reduction);
  }

  if (innermost) {
    ir_copy_body(r, loop);
  } else {
    IrNode *count = ir_mapped(r, loop->in[axis_at(r, loop, depth + 1)]);
    nest(r, loop, (IrNode){.op = IR_FOR, .count = 1, .in = &count, .site = loop->site}, depth + 1);
  }
  for (int k = 0; k < carries->count; k++)
    if (own[k]) ir_set_next(own[k], ir_mapped(r, innermost ? carries->at[k]->in[1] : carries->at[k]));
  ir_close(r->to, NULL);
  for (int k = 0; k < carries->count; k++)
    if (own[k]) r->map[carries->at[k]->id] = ir_unary(r->to, IR_FINAL, own[k]);
}

static bool is_serialised(const IrRewriter *r, const IrNode *loop) {
  return loop->op == IR_EACH && (((Serialiser *)r->data)->outermost || is_nested(loop));
}

static IrNode *serialise(IrRewriter *r, IrNode *node) {
  if (node->op == IR_FINAL && is_serialised(r, node->in[0]->scope)) return ir_mapped(r, node->in[0]);
  if (!is_serialised(r, node)) return ir_copy(r, node);

  VEC_EACH (carry, node->loop->carries)
    if (r->uses[carry->id]) r->map[carry->id] = ir_mapped(r, carry->in[0]);
  IrNode level = ir_model(r, node);
  if (!is_nested(node)) {
    level.count = 0;
    nest(r, node, level, -1);
  } else {
    level.op = IR_FOR;
    level.count = 1;
    level.in += axis_at(r, node, 0);
    nest(r, node, level, 0);
  }
  return NULL;
}

IrFunction *pass_serialise(const IrFunction *f, bool outermost, bool exact) {
  return ir_rewrite(f, serialise, &(Serialiser){outermost, !exact});
}
