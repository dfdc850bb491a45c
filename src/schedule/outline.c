// A task is a span of node ids: one parallel loop, or a run of sequential statements that touch fields. What
// the span uses from outside becomes its parameters, so loop-invariant arithmetic stays on the host, where it
// has Lua's own bits, and loops that differ only in such values compile once.
#include "schedule/outline.h"

#include "ir/rewrite.h"

#include <limits.h>

typedef struct {
  int first, end;
  IrNode *guard; // implied by the guard of each statement in the span
} Span;

typedef struct {
  bool exact;
  IrFunctions *outlined;
  int *last_use;     // by id: the last statement that needs the node, directly or through pure values
  bool *stays;       // by id of a FOR: it launches tasks or handles arrays, so the host must run it
  IrNode **final;    // by id of a carry
  IrNodes *releases; // by id of a statement: the temps that it is the last to use
  bool *inside;      // by id: the node is computed in the current span
  IrNode **task_map; // by id: its copy in the current task
  Span span;         // the latest
  IrNodes inputs;    // of the current task, as nodes of the kernel
} Outliner;

// ---- Facts about the whole kernel

static void note_use(Outliner *o, const IrNode *value, int position) {
  if (value && position > o->last_use[value->id]) o->last_use[value->id] = position;
}

static void find_last_uses(Outliner *o, const IrFunction *kernel, const int *uses) {
  VEC_EACH (result, kernel->results) note_use(o, result, INT_MAX);
  VEC_EACH (node, kernel->nodes) {
    if (!uses[node->id]) continue;
    if (node->loop) note_use(o, node->loop->again, node->loop->end);
    if (node->op != IR_CARRY) continue;
    // A carried array may come back under another name at any time.
    note_use(o, node->in[0], node->type == IR_ARRAY ? INT_MAX : node->scope->id);
    note_use(o, node->in[1], node->type == IR_ARRAY ? INT_MAX : node->scope->loop->end);
  }
  for (int id = kernel->nodes.count - 1; id >= 0; id--) {
    IrNode *node = kernel->nodes.at[id];
    if (!uses[id] || node->op == IR_CARRY) continue;
    if (node->op == IR_FINAL) o->final[node->in[0]->id] = node;
    int position = ir_is_statement(node) ? id : o->last_use[id];
    for (int k = 0; k < node->count; k++) note_use(o, node->in[k], position);
    note_use(o, node->guard, position);
  }
}

static void find_host_loops(Outliner *o, const IrFunction *kernel, const int *uses) {
  VEC_EACH (node, kernel->nodes) {
    if (!uses[node->id] || (node->op != IR_EACH && (node->type != IR_ARRAY || node->op == IR_LOCAL)))
      continue;
    for (IrNode *loop = node->scope; loop; loop = loop->scope) o->stays[loop->id] = true;
  }
}

// A temp is released after the statement of its own block in which its last use lies.
static void find_releases(Outliner *o, const IrFunction *kernel, const int *uses) {
  VEC_EACH (temp, kernel->nodes) {
    if (!uses[temp->id] || temp->op != IR_TEMP || o->last_use[temp->id] == INT_MAX) continue;
    const IrNodes *block = temp->scope ? &temp->scope->loop->body : &kernel->body;
    int low = 0, high = block->count - 1;
    while (low < high) {
      int middle = (low + high + 1) / 2;
      if (block->at[middle]->id <= o->last_use[temp->id])
        low = middle;
      else
        high = middle - 1;
    }
    while (!uses[block->at[low]->id]) low--;
    VEC_PUSH(kernel->arena, o->releases[block->at[low]->id], temp);
  }
}

// ---- Finding a span

static int end_of(const IrNode *statement) {
  return statement->loop ? statement->loop->end : statement->id + 1;
}

static bool is_sequential_work(const Outliner *o, const IrNode *statement) {
  return ir_is_access(statement) || (statement->op == IR_FOR && !o->stays[statement->id]);
}

// A long loop that carries nothing may turn out to be parallel (spread.h), if it is all that its task does.
static bool stands_alone(const IrRewriter *r, const IrNode *statement) {
  enum { SHORT = 64 };
  if (statement->op != IR_FOR || !statement->count || statement->loop->again) return false;
  VEC_EACH (carry, statement->loop->carries)
    if (r->uses[carry->id]) return false;
  return statement->in[0]->op != IR_CONST || statement->in[0]->imm.i > SHORT;
}

// The run ends before anything that the host must do, such as choosing an array.
static Span sequential_span(const IrRewriter *r, const IrNode *first) {
  const Outliner *o = r->data;
  Span span = {first->id, end_of(first), first->guard};
  int limit = first->scope ? first->scope->loop->end : r->from->nodes.count;
  for (int id = span.end; id < limit && !stands_alone(r, first); id++) {
    const IrNode *node = r->from->nodes.at[id];
    if (!r->uses[id]) continue;
    if (node->type == IR_ARRAY) break;
    if (!ir_is_statement(node) || node->scope != first->scope) continue;
    bool work = is_sequential_work(o, node);
    if ((!work && node->op != IR_CHECK) || stands_alone(r, node) || !ir_implies(node->guard, span.guard))
      break;
    bool chooses_array = false;
    for (int inner = id; inner < end_of(node); inner++)
      chooses_array |= r->uses[inner] && r->from->nodes.at[inner]->type == IR_ARRAY;
    if (chooses_array) break;
    if (work) span.end = end_of(node);
  }
  return span;
}

static void mark_inside(Outliner *o, const IrRewriter *r) {
  for (int id = o->span.first; id < o->span.end; id++) {
    const IrNode *node = r->from->nodes.at[id];
    if (!r->uses[id]) continue;
    bool inside = ir_is_statement(node) || (node->scope && node->scope->id >= o->span.first);
    for (int k = 0; k < node->count && node->op != IR_CARRY; k++)
      inside |= node->in[k]->id >= o->span.first && o->inside[node->in[k]->id];
    o->inside[id] = inside;
  }
}

// ---- Making the task

static IrNode *import_input(IrRewriter *r, IrNode *node) {
  Outliner *o = r->data;
  // The first value of a carry may have been made after its loop was opened, so that no sweep has passed it.
  if (node->id >= o->span.first && node->id < o->span.end && o->inside[node->id]) return ir_copy(r, node);
  VEC_PUSH(r->to->arena, o->inputs, node);
  return ir_copy_param(r, node);
}

static IrNode *copy_inside(IrRewriter *r, IrNode *node) {
  Outliner *o = r->data;
  if (!o->inside[node->id]) return r->map[node->id];
  if (!ir_is_statement(node)) return ir_copy(r, node);
  IrNode unguarded = *node;
  if (node->guard == o->span.guard) unguarded.guard = NULL;
  return ir_copy_as(r, node, ir_model(r, &unguarded));
}

// Does the host, rather than the task, add a reduction's first value?
static bool is_combined_later(const Outliner *o, const IrNode *output) {
  if (output->op != IR_FINAL || output->in[0]->imm.i == IR_LAST) return false;
  return !(o->exact && ir_is_float(output->type));
}

// The values of the span that are used after it: those of its own statements, and the finals of its loops.
static IrNodes find_outputs(const IrRewriter *r, const IrNode *scope) {
  const Outliner *o = r->data;
  IrNodes outputs = {0};
  for (int id = o->span.first; id < o->span.end; id++) {
    IrNode *node = r->from->nodes.at[id];
    IrNode *output = node->op == IR_CARRY ? o->final[id] : ir_is_statement(node) ? node : NULL;
    if (r->uses[id] && output && output->scope == scope && o->last_use[output->id] >= o->span.end)
      VEC_PUSH(r->to->arena, outputs, output);
  }
  return outputs;
}

static void copy_parallel_loop(IrRewriter *r, IrNode *loop, const IrNodes *outputs) {
  IrFunction *task = r->to;
  IrNode **first = ARENA_NEW(task->arena, IrNode *, outputs->count);
  for (int k = 0; k < outputs->count; k++) {
    const IrNode *carry = outputs->at[k]->in[0];
    if (is_combined_later(r->data, outputs->at[k])) first[k] = ir_identity_of(task, carry);
  }
  copy_inside(r, loop);
  for (int k = 0; k < outputs->count; k++) {
    IrNode *carry = ir_mapped(r, outputs->at[k]->in[0]);
    if (first[k]) carry->in[0] = first[k];
    VEC_PUSH(task->arena, task->results, ir_unary(task, IR_FINAL, carry));
  }
}

static void copy_sequential_span(IrRewriter *r, const IrNode *first, const IrNodes *outputs) {
  const Outliner *o = r->data;
  IrFunction *task = r->to;
  IrNode *once = ir_statement(task, (IrNode){.op = IR_EACH, .site = first->site});
  ir_rewrite_span(r, o->span.first, o->span.end);
  VEC_EACH (output, *outputs) {
    IrNode *value = output->op == IR_FINAL ? ir_copy(r, output) : ir_mapped(r, output);
    ir_set_next(ir_carry(task, ir_const(task, value->type, (Word){0}), IR_LAST), value);
  }
  ir_close(task, NULL);
  VEC_EACH (carry, once->loop->carries) VEC_PUSH(task->arena, task->results, ir_unary(task, IR_FINAL, carry));
}

static IrFunction *make_task(const IrRewriter *host, IrNode *first, const IrNodes *outputs) {
  Outliner *o = host->data;
  IrRewriter r = *host;
  r.to = ir_function(host->to->arena, host->to->name);
  r.rule = copy_inside;
  r.import = import_input;
  r.map = o->task_map;
  o->inputs = (IrNodes){0};
  if (first->op == IR_EACH)
    copy_parallel_loop(&r, first, outputs);
  else
    copy_sequential_span(&r, first, outputs);

  // One map serves every task, which keeps outlining linear.
  VEC_EACH (input, o->inputs) r.map[input->id] = NULL;
  for (int id = o->span.first; id < o->span.end; id++) r.map[id] = NULL;
  return r.to;
}

// ---- Making the host code

static void launch_span(IrRewriter *r, IrNode *first) {
  Outliner *o = r->data;
  IrFunction *host = r->to;
  o->span = first->op == IR_EACH ? (Span){first->id, end_of(first), first->guard} : sequential_span(r, first);
  mark_inside(o, r);
  IrNodes outputs = find_outputs(r, first->scope);
  IrFunction *task = make_task(r, first, &outputs);

  int *origin = ARENA_NEW(host->arena, int, task->params.count);
  task = ir_drop_unused_params(task, origin);
  IrNode model = {
      .op = IR_LAUNCH, .count = task->params.count, .imm.i = o->outlined->count, .site = first->site};
  model.in = ARENA_NEW(host->arena, IrNode *, model.count);
  for (int k = 0; k < model.count; k++) model.in[k] = ir_mapped(r, o->inputs.at[origin[k]]);
  model.guard = ir_mapped(r, o->span.guard);
  IrNode *launch = ir_statement(host, model);
  VEC_PUSH(host->arena, *o->outlined, task);

  for (int k = 0; k < outputs.count; k++) {
    IrNode *output = outputs.at[k];
    model = (IrNode){
        .op = IR_RESULT, .type = output->type, .count = 1, .in = &launch, .imm.i = k, .guard = model.guard};
    IrNode *result = ir_statement(host, model);
    if (is_combined_later(o, output)) {
      const IrNode *carry = output->in[0];
      result = ir_binary(host, ir_reduction_op(ir_reduction_of(carry)), ir_mapped(r, carry->in[0]), result);
    }
    r->map[output->id] = result;
  }
}

static void release_temps(IrRewriter *r, const IrNode *statement) {
  const Outliner *o = r->data;
  VEC_EACH (temp, o->releases[statement->id])
    ir_statement(r->to, (IrNode){.op = IR_RELEASE, .count = 1, .in = (IrNode *[]){ir_mapped(r, temp)}});
}

static IrNode *host_statement(IrRewriter *r, IrNode *statement) {
  Outliner *o = r->data;
  if (statement->id < o->span.end) return r->map[statement->id];
  if (statement->op != IR_EACH && !is_sequential_work(o, statement)) return ir_copy(r, statement);
  launch_span(r, statement);
  return r->map[statement->id];
}

static IrNode *host_rule(IrRewriter *r, IrNode *node) {
  Outliner *o = r->data;
  if (ir_is_statement(node)) {
    r->map[node->id] = host_statement(r, node);
    release_temps(r, node);
    return r->map[node->id];
  }
  if (node->op == IR_FINAL && r->map[node->id]) return r->map[node->id];
  // A pure value of a span that is also needed after it is computed again, from the task's results.
  bool task_alone = o->inside[node->id] && o->last_use[node->id] < o->span.end && node->id >= o->span.first;
  return task_alone ? NULL : ir_copy(r, node);
}

IrFunction *outline(const IrFunction *kernel, bool exact, IrFunctions *outlined) {
  Arena *arena = kernel->arena;
  int nodes = kernel->nodes.count;
  Outliner o = {.exact = exact,
                .outlined = outlined,
                .last_use = ARENA_NEW(arena, int, nodes),
                .stays = ARENA_NEW(arena, bool, nodes),
                .final = ARENA_NEW(arena, IrNode *, nodes),
                .releases = ARENA_NEW(arena, IrNodes, nodes),
                .inside = ARENA_NEW(arena, bool, nodes),
                .task_map = ARENA_NEW(arena, IrNode *, nodes)};
  IrRewriter r = ir_rewriter(kernel, ir_function(arena, kernel->name), host_rule, &o);
  find_last_uses(&o, kernel, r.uses);
  find_host_loops(&o, kernel, r.uses);
  find_releases(&o, kernel, r.uses);
  VEC_EACH (param, kernel->params) ir_copy_param(&r, param);
  return ir_rewrite_all(&r);
}
