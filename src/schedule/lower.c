// The passes between the front end's IR and tasks, in order. variant.c has those that follow a launch's
// survey.
#include "passes/cover.h"
#include "passes/passes.h"
#include "schedule/recompute.h"
#include "schedule/task.h"

static IrFunction *lower_task(IrFunction *f, const Options *options, Arithmetic arithmetic) {
  // Constant offsets and folded tables are what the survey and fusion work from.
  f = pass_split_choices(pass_unroll(f));
  // Before there are variants, so that all of them round alike.
  if (!options->exact) f = pass_relax_rounding(f, arithmetic);
  if (!options->exact && !options->reproducible) f = pass_choose_parts(f);
  // A loop that reads back what it has just stored would seem to need the cell's earlier value.
  return pass_forward_loads(f);
}

Program program_lower(const IrFunction *kernel, const Options *options, Arithmetic arithmetic) {
  ir_verify(kernel);
  // While nested loops are still parallel. It changes the order of their terms.
  if (options->shares_sums && !options->exact && !options->reproducible) kernel = pass_share_sums(kernel);
  // Only the outermost parallel loop of a nest is a task.
  IrFunction *f = pass_serialise(kernel, false, options->exact);
  // It adds loops and temps, so it comes before outlining. A sum in index order is reproducible already.
  if (options->reproducible && !options->exact) f = pass_reproducible_sums(f);
  f = pass_cover_locals(f);

  IrFunctions outlined = {0};
  Program program = {.host = outline(f, options->exact, &outlined)};
  ir_verify(program.host);
  for (int k = 0; k < outlined.count; k++) outlined.at[k] = lower_task(outlined.at[k], options, arithmetic);

  // After rounding is settled, so that a value has the same bits wherever it is computed.
  IrNodes *recomputed = ARENA_NEW(kernel->arena, IrNodes, outlined.count);
  if (options->schedule.fuse >= 0) program.host = recompute_temps(program.host, &outlined, recomputed);
  ir_verify(program.host);
  for (int k = 0; k < outlined.count; k++) {
    ir_verify(outlined.at[k]);
    VEC_PUSH(kernel->arena, program.tasks, task_describe(outlined.at[k], options->exact));
    program.tasks.at[k]->recomputed = recomputed[k];
  }
  return program;
}
