#include "split/step.h"

#include "runtime/transfer.h"

#include <string.h>

// ---- Meeting the others. A run on a stand-in for its device only compiles, and meets nobody.

bool run_settle(Run *run) {
  return window_flush(run->window, run->error) && run->queue->device->ops->finish(run->queue, run->error);
}

bool run_realise(Run *run, const Share *share) {
  return window_realise(run->window, &share->local.array, run->error);
}

bool run_agree(Run *run) {
  bool settled = run_settle(run);
  run->splitter->unagreed = 0;
  return run->probe->stand_in ? settled : !(run->splitter->agreed = !team_agree(settled, run->error));
}

bool run_fetch(Run *run, const Fetch *fetch) {
  run->splitter->unagreed = 0;
  if (!run_settle(run)) return false;
  if (!run->probe->stand_in) return fetch_run(fetch, &run->splitter->agreed, run->error);
  if (fetch->meanwhile) fetch->meanwhile(fetch->data);
  return true;
}

// ---- Boxes

void combine_results(const Task *task, Word *total, const Word *more) {
  for (int k = 0; k < task->function->results.count; k++) {
    const IrNode *carry = task->function->results.at[k]->in[0];
    total[k] = ir_evaluate(ir_reduction_op(ir_reduction_of(carry)), carry->type, carry->type, total[k],
                           more[k], more[k]);
  }
}

static void write_inputs(const Step *step, const Portion *portion, const Box *box, const Holder *holders,
                         Word *inputs) {
  const Whole *whole = &step->whole;
  int count = whole_inputs(whole);
  for (int k = 0; k < count; k++) *inputs++ = whole->mappings[k].share ? (Word){0} : step->inputs[k];
  for (int axis = 0; axis < box->rank; axis++, inputs += AXIS_INPUTS) {
    Interval along = box->along[axis],
             home = portion->home.rank < 0 ? (Interval){0, -1} : portion->home.along[axis];
    inputs[AXIS_LOW].i = along.low;
    inputs[AXIS_COUNT].i = interval_length(along);
    inputs[AXIS_HOME_LOW].i = home.low - along.low;
    inputs[AXIS_HOME_COUNT].i = interval_length(home);
  }
  for (const Slot *slot = portion->slots; slot < portion->slots + portion->slot_count; slot++) {
    const Holder *holder =
        &holders[slot->staging == IN_SHARE ? whole->field[slot->input] : count + slot->staging];
    inputs++->pointer = (void *)&holder->array;
    for (int axis = 0; axis < holder->array.rank; axis++)
      inputs++->i = whole->mappings[slot->input].start[axis] - holder->origin[axis];
  }
}

bool step_submit(Run *run, const Step *step, Part *part, const Box *box, const Holder *holders) {
  const Task *task = step->whole.task;
  if (box->rank < 0) return true;
  if (!part_localise(step->division, &step->whole, part, run->error)) return false;
  Word inputs[part->memo.task->function->params.count + 1];
  write_inputs(step, &part->portion, box, holders, inputs);
  double work = run->probe->work; // the whole launch has been counted, without the layers that are done twice
  if (!run_launch(run, &part->memo, inputs)) return false;
  run->probe->work = work;
  if (step->whole.everywhere && step->results)
    memcpy(step->results, run->results, sizeof(Word) * (size_t)task->function->results.count);
  else
    combine_results(task, step->results, run->results);
  return true;
}

// ---- A whole portion

typedef struct {
  Run *run;
  const Step *step;
  Part *part;
  Holder *holders, *stagings;
  Box done;    // the part of its box that has been run
  bool failed; // to run that
} Job;

static void run_interior(void *data) {
  Job *job = data;
  Run *run = job->run;
  if (job->part->portion.box.rank < 0) return;
  job->done = portion_interior(&job->part->portion, &job->step->whole);
  job->failed = !step_submit(run, job->step, job->part, &job->done, job->holders) ||
                !window_flush(run->window, run->error);
}

static bool run_the_rest(Job *job) {
  static const uint8_t first_fastest[MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
  const Box *all = &job->part->portion.box;
  Box pieces[2 * MAX_RANK] = {*all};
  int count = job->done.rank < 0 ? 1 : box_subtract(all, &job->done, first_fastest, pieces);
  for (int k = 0; k < count; k++)
    if (!step_submit(job->run, job->step, job->part, &pieces[k], job->holders)) return false;
  return true;
}

static bool open_stagings(Job *job, Fetch *fetch) {
  Run *run = job->run;
  const Mapping *mappings = job->step->whole.mappings;
  const Portion *portion = &job->part->portion;
  for (int k = 0; k < portion->staging_count; k++) {
    const Staging *staging = &portion->stagings[k];
    if (!holder_new(&job->stagings[k], mappings[staging->field].share, &staging->want.box, run->queue,
                    run->error))
      return false;
  }
  VEC_EACH (transfer, job->step->division->staged)
    if (!run_realise(run, mappings[transfer.field].share) ||
        !fetch_add(fetch, &transfer, mappings[transfer.field].share,
                   transfer.receives ? &job->holders[transfer.target] : NULL, run->error))
      return false;
  return true;
}

static bool close_stagings(Job *job, bool succeeded) {
  Run *run = job->run;
  const Portion *portion = &job->part->portion;
  for (int k = 0; k < portion->staging_count; k++) {
    const Staging *staging = &portion->stagings[k];
    const Share *share = job->step->whole.mappings[staging->field].share;
    Box owned = share_owned(share, team_in_use()->rank), kept = box_meet(&owned, &staging->want.box);
    if (succeeded && staging->written && !box_is_empty(&kept))
      succeeded = window_flush(run->window, run->error) &&
                  holder_copy(run->queue, &share->local, &job->stagings[k], &kept, run->error);
    buffer_release(job->stagings[k].array.buffer);
  }
  return succeeded;
}

// Whether a sum is made in pieces shows in its last bits, so that is not for the schedule to say.
static bool communicate(Job *job, Fetch *fetch) {
  const Step *step = job->step;
  if (step->division->divisible && !step->division->stages && !step->leads &&
      (job->run->plan->options.schedule.overlap >= 0 || step->whole.task->function->results.count)) {
    fetch->meanwhile = run_interior;
    fetch->data = job;
  }
  return open_stagings(job, fetch) && run_fetch(job->run, fetch) && !job->failed;
}

bool step_run(Run *run, const Step *step, Fetch *fetch) {
  const Whole *whole = &step->whole;
  Part *part =
      division_part(step->division, whole, &(Place){.rank = team_in_use()->rank}, step->extra, run->error);
  if (!part) return false;
  int inputs = whole_inputs(whole);
  Holder holders[inputs + part->portion.staging_count + 1];
  for (int k = 0; k < inputs; k++)
    if (is_field(whole, k)) holders[k] = whole->mappings[k].share->local;
  for (int k = 0; k < part->portion.staging_count; k++) holders[inputs + k].array.buffer = NULL;
  Job job = {run, step, part, holders, holders + inputs, .done.rank = -1};
  return close_stagings(&job, (!fetch || communicate(&job, fetch)) && run_the_rest(&job));
}
