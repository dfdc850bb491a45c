// The passes between the front end's IR and tasks, in order. variant.c has those that follow a launch's
// survey.
#include "passes/passes.h"
#include "schedule/recompute.h"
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

static Task *describe(IrFunction *f, const Options *options) {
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
    task->erratic |= ir_is_atomic(node) && uses[node->id] > 1 && task->loop->count > 0;
  }
  VEC_EACH (result, f->results)
    task->ordered |= options->exact && ir_is_float(result->type) && task->loop->count > 0;
  return task;
}

static IrFunction *lower_task(IrFunction *f, const Options *options, bool has_fma) {
  // Constant offsets and folded tables are what the survey and fusion work from.
  f = pass_unroll(f);
  // Before there are variants, so that all of them round alike.
  if (!options->exact) f = pass_relax_rounding(f, has_fma);
  return f;
}

Program program_lower(const IrFunction *kernel, const Options *options, bool has_fma) {
  ir_verify(kernel);
  // Only the outermost parallel loop of a nest is a task.
  IrFunction *f = pass_serialise(kernel, false);
  // It adds loops and temps, so it comes before outlining. A sum in index order is reproducible already.
  if (options->reproducible && !options->exact) f = pass_reproducible_sums(f);

  IrFunctions outlined = {0};
  Program program = {.host = outline(f, options->exact, &outlined)};
  ir_verify(program.host);
  for (int k = 0; k < outlined.count; k++) outlined.at[k] = lower_task(outlined.at[k], options, has_fma);

  // After rounding is settled, so that a value has the same bits wherever it is computed.
  IrNodes *recomputed = ARENA_NEW(kernel->arena, IrNodes, outlined.count);
  if (options->schedule.fuse >= 0) program.host = recompute_temps(program.host, &outlined, recomputed);
  ir_verify(program.host);
  for (int k = 0; k < outlined.count; k++) {
    ir_verify(outlined.at[k]);
    VEC_PUSH(kernel->arena, program.tasks, describe(outlined.at[k], options));
    program.tasks.at[k]->recomputed = recomputed[k];
  }
  return program;
}
