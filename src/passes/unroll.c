// Unrolls short sequential loops of known length. Their counters become constants, so `u[i + r]` shows a
// fixed offset, a lookup in a constant table folds, and a small private array can live in registers.
#include "ir/rewrite.h"
#include "passes/passes.h"

enum { MOST_ROUNDS = 32, LARGEST_UNROLLED = 1500 }; // the second counts nodes

typedef struct {
  int64_t *size;    // by id of a loop: its nodes, once inner loops are unrolled
  IrNode **running; // by id of an unrolled loop: the guard of the round being copied
} Unrolling;

static bool is_unrolled(const Unrolling *u, const IrNode *loop) {
  if (!loop || loop->op != IR_FOR || loop->count == 0 || loop->in[0]->op != IR_CONST) return false;
  int64_t rounds = loop->in[0]->imm.i;
  return rounds <= MOST_ROUNDS && rounds * u->size[loop->id] <= LARGEST_UNROLLED;
}

static void measure(Unrolling *u, const IrRewriter *r) {
  for (int id = r->from->nodes.count - 1; id >= 0; id--) {
    const IrNode *node = r->from->nodes.at[id];
    if (!r->uses[id] || !node->scope) continue;
    // Copies of a loop that stays a loop would gain nothing.
    int64_t size = !node->loop            ? 1
                   : is_unrolled(u, node) ? node->in[0]->imm.i * u->size[id]
                                          : LARGEST_UNROLLED;
    u->size[node->scope->id] += size;
  }
}

static void unroll_loop(IrRewriter *r, IrNode *loop, IrNode *guard) {
  Unrolling *u = r->data;
  const IrNodes *carries = &loop->loop->carries;
  IrNode **value = ARENA_NEW(r->to->arena, IrNode *, carries->count);
  IrNode *going = ir_bool(r->to, true); // no earlier round has left the loop
  for (int k = 0; k < carries->count; k++)
    if (r->uses[carries->at[k]->id]) value[k] = ir_mapped(r, carries->at[k]->in[0]);

  for (int64_t round = 0;; round++) {
    for (int k = 0; k < carries->count; k++) r->map[carries->at[k]->id] = value[k];
    if (round == loop->in[0]->imm.i) return;
    r->map[loop->loop->counter[0]->id] = ir_int(r->to, round);
    u->running[loop->id] = ir_both(r->to, guard, going);
    ir_copy_body(r, loop);
    for (int k = 0; k < carries->count; k++)
      if (value[k]) value[k] = ir_select(r->to, going, ir_mapped(r, carries->at[k]->in[1]), value[k]);
    going = ir_both(r->to, going, ir_mapped(r, loop->loop->again));
  }
}

static IrNode *unroll(IrRewriter *r, IrNode *node) {
  Unrolling *u = r->data;
  if (node->op == IR_FINAL && is_unrolled(u, node->in[0]->scope)) return ir_mapped(r, node->in[0]);
  if (!ir_is_statement(node)) return ir_copy(r, node);

  IrNode model = ir_model(r, node);
  if (is_unrolled(u, node->scope)) model.guard = ir_both(r->to, u->running[node->scope->id], model.guard);
  if (!is_unrolled(u, node)) return ir_copy_as(r, node, model);
  unroll_loop(r, node, model.guard);
  return NULL;
}

IrFunction *pass_unroll(const IrFunction *f) {
  Unrolling u = {ARENA_NEW(f->arena, int64_t, f->nodes.count), ARENA_NEW(f->arena, IrNode *, f->nodes.count)};
  IrRewriter r = ir_rewriter(f, ir_function(f->arena, f->name), unroll, &u);
  measure(&u, &r);
  VEC_EACH (param, f->params) ir_copy_param(&r, param);
  return ir_rewrite_all(&r);
}
