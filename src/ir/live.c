// Which nodes matter: those with an effect, the results, and all that they need.
#include "ir/ir.h"

typedef struct {
  Arena *arena;
  int *uses;
  IrNodes pending;
} Liveness;

static void use(Liveness *live, IrNode *node) {
  if (!node || live->uses[node->id]++) return;
  live->uses[node->id] += ir_is_statement(node);
  VEC_PUSH(live->arena, live->pending, node);
}

static void keep(Liveness *live, IrNode *statement) {
  if (!statement || live->uses[statement->id]) return;
  live->uses[statement->id] = 1;
  VEC_PUSH(live->arena, live->pending, statement);
}

static bool has_effect(const IrNode *statement) {
  bool may_never_end = statement->op == IR_FOR && statement->count == 0;
  return may_never_end || ir_is_write(statement) || statement->op == IR_CHECK || statement->op == IR_LAUNCH ||
         statement->op == IR_RELEASE;
}

static void keep_effects(Liveness *live, const IrNodes *body) {
  VEC_EACH (statement, *body) {
    if (has_effect(statement)) keep(live, statement);
    if (statement->loop) keep_effects(live, &statement->loop->body);
  }
}

int *ir_count_uses(const IrFunction *f) {
  Liveness live = {.arena = f->arena, .uses = ARENA_NEW(f->arena, int, f->nodes.count)};
  keep_effects(&live, &f->body);
  VEC_EACH (result, f->results) use(&live, result);
  while (live.pending.count) {
    IrNode *node = live.pending.at[--live.pending.count];
    for (int k = 0; k < node->count; k++) use(&live, node->in[k]);
    use(&live, node->guard);
    if (node->loop) use(&live, node->loop->again);
    keep(&live, node->scope);
  }
  return live.uses;
}
