#include "schedule/spread.h"

#include "ir/rewrite.h"
#include "schedule/derived.h"

static bool only_reads(const IrNode *statement) {
  return statement->op == IR_LOAD || statement->op == IR_CHECK;
}

// The loop that ends the body of another, if it could be an axis, and all that comes before it could be
// repeated.
static IrNode *next_axis(const IrNode *loop) {
  const IrNodes *body = &loop->loop->body;
  for (int k = 0; k < body->count - 1; k++)
    if (!only_reads(body->at[k])) return NULL;
  IrNode *last = body->count ? body->at[body->count - 1] : NULL;
  bool is_plain =
      last && last->op == IR_FOR && last->count && !last->loop->again && !last->loop->carries.count;
  return is_plain && (last->in[0]->op == IR_PARAM || last->in[0]->op == IR_CONST) ? last : NULL;
}

// Counts the axes that the wider task has.
static const IrNode *innermost_axis(const Task *task, int *rank) {
  const IrNode *loop = task->loop;
  for (*rank = loop->count; *rank < MAX_RANK && next_axis(loop); ++*rank) loop = next_axis(loop);
  return loop;
}

bool task_can_spread(const Task *task) {
  int rank;
  if (task->function->results.count || innermost_axis(task, &rank) == task->loop) return false;
  // Atomics would lose their order, and sequential code may round its math functions in another way.
  VEC_EACH (node, task->function->nodes)
    if (ir_is_atomic(node) || (!task->loop->count && node->op >= IR_RSQRT && node->op < IR_LOAD))
      return false;
  return true;
}

// ---- Rewriting

typedef struct {
  const Task *task;
  const IrNode *innermost;
  IrNode *guard; // of the loops that have become axes so far
} Spreader;

static bool becomes_axis(const Spreader *s, const IrNode *loop) {
  return loop && loop->op == IR_FOR && (loop == s->innermost || ir_within(s->innermost, loop));
}

static IrNode *open_wider(IrRewriter *r, IrNode *loop) {
  const Spreader *s = r->data;
  IrNode *counts[MAX_RANK], *counters[MAX_RANK], model = ir_model(r, loop);
  for (int axis = 0; axis < loop->count; axis++) {
    counts[axis] = model.in[axis];
    counters[axis] = loop->loop->counter[axis];
  }
  for (const IrNode *inner = loop; inner != s->innermost; model.count++) {
    inner = next_axis(inner);
    counts[model.count] = ir_mapped(r, inner->in[0]);
    counters[model.count] = inner->loop->counter[0];
  }
  model.in = counts;
  IrNode *wider = ir_statement(r->to, model);
  for (int axis = 0; axis < model.count; axis++) {
    r->map[counters[axis]->id] = wider->loop->counter[axis];
    wider->loop->counter[axis]->name = counters[axis]->name;
  }
  ir_copy_rounds(r, loop, NULL);
  return wider;
}

static IrNode *spread(IrRewriter *r, IrNode *node) {
  Spreader *s = r->data;
  if (node->op == IR_EACH) return open_wider(r, node);
  if (!ir_is_statement(node)) return ir_copy(r, node);
  IrNode model = ir_model(r, node);
  if (becomes_axis(s, node->scope)) model.guard = ir_both(r->to, s->guard, model.guard);
  if (!becomes_axis(s, node)) return ir_copy_as(r, node, model);
  s->guard = model.guard;
  ir_copy_body(r, node);
  return NULL;
}

static IrFunction *derive(Arena *arena, void *data) {
  Spreader *s = data;
  const IrFunction *from = s->task->function;
  IrRewriter r = ir_rewriter(from, ir_function(arena, from->name), spread, s);
  VEC_EACH (param, from->params) ir_copy_param(&r, param);
  return ir_rewrite_all(&r);
}

Task *task_spread(Task *task, Error *error) {
  static const char pattern[] = "spread";
  Spreader s = {.task = task, .innermost = innermost_axis(task, &(int){0})};
  return task_derived(task, digest_add((Digest){0}, pattern, sizeof pattern), derive, &s, error);
}

// ---- Choosing

// Whether each iteration does work before its innermost loop, which the wider task would repeat.
static bool works_before_innermost(const Task *task) {
  const IrNode *innermost = innermost_axis(task, &(int){0});
  for (int id = task->loop->id + 1; id < innermost->loop->end; id++) {
    const IrNode *node = task->function->nodes.at[id];
    if (node->scope && !ir_within(node, innermost) && (node->op == IR_LOAD || ir_is_float(node->type)))
      return true;
  }
  return false;
}

bool spread_serves(const Task *task, const Survey *wider) {
  enum { ENOUGH_ITERATIONS = 1024 };
  // With a check that may fail, the first fault would not be the one reported.
  if (wider->empty || survey_prepares(wider) || wider->variant->faults.count) return false;
  double iterations = 1;
  for (int axis = 0; axis < task->loop->count; axis++) iterations *= (double)wider->count[axis];
  return wider->recipe.order[0] >= task->loop->count || iterations < ENOUGH_ITERATIONS ||
         !works_before_innermost(task);
}
