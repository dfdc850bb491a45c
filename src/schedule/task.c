#include "schedule/task.h"

static bool is_integral(const IrNode *node) { return node->type == IR_I64 || node->type == IR_BOOL; }

// Which parameters can change what a survey finds? It follows integers and booleans through pure operations.
static bool *find_steering(const IrFunction *f, const int *uses) {
  bool *steers = ARENA_NEW(f->arena, bool, f->nodes.count),
       *by_param = ARENA_NEW(f->arena, bool, f->params.count);
  for (int id = f->nodes.count - 1; id >= 0; id--) {
    const IrNode *node = f->nodes.at[id];
    if (!uses[id]) continue;
    if (node->guard) steers[node->guard->id] = true;
    if (node->op == IR_PARAM) by_param[node->imm.i] = steers[id];
    bool pure = ir_ops[node->op].class == IR_PURE;
    int followed = ir_is_access(node)                   ? 1 + node->in[0]->array->rank
                   : node->op == IR_CHECK               ? 1
                   : node->loop || (pure && steers[id]) ? node->count
                                                        : 0;
    for (int k = 0; k < followed; k++) steers[node->in[k]->id] |= is_integral(node->in[k]);
  }
  return by_param;
}

Task *task_describe(IrFunction *f, bool exact) {
  const int *uses = ir_count_uses(f);
  Task *task = ARENA_NEW(f->arena, Task, 1);
  task->function = f;
  task->steers = find_steering(f, uses);
  task->written = ARENA_NEW(f->arena, bool, f->params.count);
  task->digest = ir_digest(f);
  task->loop = f->body.count ? f->body.at[0] : ir_statement(f, (IrNode){.op = IR_EACH});
  if (f->open) ir_close(f, NULL); // folding left nothing to do
  VEC_EACH (node, f->nodes) {
    if (!uses[node->id]) continue;
    if (node->op == IR_CHECK) VEC_PUSH(f->arena, task->checks, node);
    if (!ir_is_access(node) || node->in[0]->op != IR_PARAM) continue;
    VEC_PUSH(f->arena, task->accesses, node);
    task->written[node->in[0]->imm.i] |= ir_is_write(node);
    bool is_trapped = node->site && node->site->essential; // a check for infinities uses the old value once
    task->erratic |= ir_is_atomic(node) && uses[node->id] > 1 + is_trapped && task->loop->count > 0;
  }
  VEC_EACH (result, f->results) task->ordered |= exact && ir_is_float(result->type) && task->loop->count > 0;
  return task;
}

void task_first_values(const Task *task, const Word *inputs, Word *results) {
  VEC_EACH (result, task->function->results) {
    const IrNode *first = result->in[0]->in[0];
    *results++ = first->op == IR_CONST ? first->imm : inputs[first->imm.i];
  }
}
