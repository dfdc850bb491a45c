#include "split/call.h"

#include "split/block.h"
#include "split/totals.h"

#include <string.h>

enum { LAUNCHES_BETWEEN_AGREEMENTS = 1024 }; // so that a fault ends even a loop that exchanges nothing

typedef struct TaskState {
  Memo memo; // of surveys of the whole launch, whose variants are never built
  Division *divisions;
} TaskState;

// ---- Calls

static void make_state(void *data) {
  Run *run = data;
  const Program *program = &run->plan->program;
  Splitter *splitter = ARENA_NEW(&run->arena, Splitter, 1);
  splitter->tasks = ARENA_NEW(&run->arena, TaskState, program->tasks.count);
  splitter->block = ARENA_NEW(&run->arena, Block, 1);
  for (int k = 0; k < program->tasks.count; k++)
    splitter->tasks[k].memo = memo_new(&run->arena, program->tasks.at[k]);
  run->splitter = splitter;
}

static Share *argument_share(const Run *run, const IrNode *param) {
  return param->array ? share_of(run->arguments[param->imm.i].pointer) : NULL;
}

bool split_begin(Run *run) {
  if (!run->splitter && !arena_protect(&run->arena, make_state, run, run->error)) return false;
  Splitter *splitter = run->splitter;
  *splitter = (Splitter){.tasks = splitter->tasks, .block = splitter->block};
  run->rehearsed = true;
  if (run->has_blocked)
    return fail(run->error, WEFT_INVALID,
                "a kernel cannot use both split fields and fields in a blocked order");
  VEC_EACH (param, run->plan->program.host->params) {
    Share *share = argument_share(run, param);
    if (!share) continue;
    if (share->lent) share_outdate(share);
    splitter->thin = (int)max64(splitter->thin, share->thin);
  }
  return true;
}

// While steps are held back, a fault can only be the host code's, which stops every process at the same
// place. Those steps come before it.
bool split_end(Run *run, bool succeeded) {
  if (!run->splitter) return false;
  if ((succeeded || run->error->status == WEFT_FAULT) && !block_run(run)) return false;
  block_drop(run->splitter->block);
  return succeeded;
}

bool split_conclude(Run *run, bool succeeded) {
  if (!run->probe->stand_in && !(run->splitter && run->splitter->agreed))
    succeeded = team_agree(succeeded, run->error);
  VEC_EACH (param, run->plan->program.host->params) {
    Share *share = argument_share(run, param);
    if (!share) continue;
    share->thin = succeeded ? run->splitter->thin : 0;
    if (succeeded) continue;
    share_outdate(share); // each process may have stopped at another launch
    share->periodic = 0;
  }
  return succeeded;
}

void split_free(Run *run) {
  for (int k = 0; run->splitter && k < run->plan->program.tasks.count; k++) {
    divisions_release(run->splitter->tasks[k].divisions);
    memo_free(&run->splitter->tasks[k].memo);
  }
}

// ---- Temps

bool split_catch_up(Run *run) { return !run->has_split || block_run(run); }

static bool find_cutting(const Run *run, int dimension, Cutting *cutting) {
  VEC_EACH (param, run->plan->program.host->params) {
    const Array *array = run->arguments[param->imm.i].pointer;
    if (!param->array || !share_of(array)) continue;
    Mapping mapping = mapping_of(array);
    for (int axis = 0; axis < mapping.share->whole.rank; axis++) {
      if (!is_cut(mapping.share, axis) || mapping.axis[axis] < 0 ||
          param->array->dimension[mapping.axis[axis]] != dimension)
        continue;
      *cutting = mapping.share->cutting[axis];
      return true;
    }
  }
  return false;
}

// Two cuttings of one field must use different places of a rank's number.
static bool are_independent(Cutting a, Cutting b) {
  return a.parts <= 1 || b.pitch % (a.pitch * a.parts) == 0 || a.pitch % (b.pitch * b.parts) == 0;
}

bool split_temp(Run *run, const IrArray *declared, Array *temp) {
  Cutting cutting[MAX_RANK] = {0};
  bool any = false;
  for (int axis = 0; axis < temp->rank; axis++) {
    Cutting found;
    bool usable = declared->dimension[axis] && find_cutting(run, declared->dimension[axis], &found);
    for (int other = 0; usable && other < axis; other++) usable = are_independent(cutting[other], found);
    if (usable) cutting[axis] = found;
    any |= usable;
  }
  return !any || share_allocate(temp, cutting, run->plan->device, run->queue, run->error);
}

// ---- Launches

bool split_launch(Run *run, int number) {
  TaskState *state = &run->splitter->tasks[number];
  Task *task = state->memo.task;
  Survey *survey = memo_survey(&state->memo, run->inputs, 0, &run->plan->options, run->error);
  if (!survey) return false;
  task_first_values(task, run->inputs, run->results);
  if (survey->empty) return true;
  run->probe->work += survey->iterations;
  Division *d = division_for(&state->divisions, task, survey, run->inputs, run->error);
  if (!d) return false;

  int count = task->function->results.count;
  Word results[count + 1];
  memcpy(results, run->results, sizeof(Word) * (size_t)count);
  Step step = {d, d->whole, run->inputs, .results = results};
  if (!(d->has_atomics ? totals_run_atomics(run, &step) : block_take(run, &step))) return false;
  if (count) return totals_share_results(run, &step);
  return ++run->splitter->unagreed < LAUNCHES_BETWEEN_AGREEMENTS || (block_run(run) && run_agree(run));
}
