#include "split/call.h"

#include "runtime/transfer.h"
#include "split/division.h"

#include <stdlib.h>
#include <string.h>

enum { LAUNCHES_BETWEEN_AGREEMENTS = 1024 }; // so that a fault ends even a loop that exchanges nothing

typedef struct {
  Memo memo; // of surveys of the whole launch, whose variants are never built
  Division *divisions;
} TaskState;

typedef struct Splitter {
  TaskState *tasks;
  int unagreed; // launches
  bool agreed;  // that this call has failed
} Splitter;

// One launch, as this process runs it.
typedef struct {
  Run *run;
  Division *division;
  Level *level;
  Target *targets; // per input, then per staging
  Box done;        // the part of its box that has been run
  Word *results;   // over that part
  bool succeeded;
} Job;

// ---- Calls

static void make_state(void *data) {
  Run *run = data;
  const Program *program = &run->plan->program;
  Splitter *splitter = ARENA_NEW(&run->arena, Splitter, 1);
  splitter->tasks = ARENA_NEW(&run->arena, TaskState, program->tasks.count);
  for (int k = 0; k < program->tasks.count; k++)
    splitter->tasks[k].memo = memo_new(&run->arena, program->tasks.at[k]);
  run->splitter = splitter;
}

bool split_begin(Run *run) {
  if (!run->splitter && !arena_protect(&run->arena, make_state, run, run->error)) return false;
  *run->splitter = (Splitter){.tasks = run->splitter->tasks};
  run->rehearsed = true;
  if (run->has_blocked)
    return fail(run->error, WEFT_INVALID,
                "a kernel cannot use both split fields and fields in a blocked order");
  VEC_EACH (param, run->plan->program.host->params) {
    Share *share = param->array ? share_of(run->arguments[param->imm.i].pointer) : NULL;
    if (share && share->lent) share->valid = 0;
  }
  return true;
}

bool split_conclude(Run *run, bool succeeded) {
  bool agreed = run->splitter && run->splitter->agreed;
  if (!agreed && team_agree(succeeded, run->error)) return true;
  VEC_EACH (param, run->plan->program.host->params) { // each process may have stopped at another launch
    Share *share = param->array ? share_of(run->arguments[param->imm.i].pointer) : NULL;
    if (!share) continue;
    share->valid = 0;
    share->periodic = 0;
  }
  return false;
}

void split_free(Run *run) {
  for (int k = 0; run->splitter && k < run->plan->program.tasks.count; k++) {
    divisions_free(run->splitter->tasks[k].divisions);
    memo_free(&run->splitter->tasks[k].memo);
  }
}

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
  // Launches that are held back keep their temps, so those of earlier steps would pile up.
  return !any || (window_flush(run->window, run->error) &&
                  share_allocate(temp, cutting, run->plan->device, run->queue, run->error));
}

// ---- Running a portion

static bool settle(Run *run) {
  return window_flush(run->window, run->error) && run->queue->device->ops->finish(run->queue, run->error);
}

static bool agree(Run *run) {
  run->splitter->unagreed = 0;
  return !(run->splitter->agreed = !team_agree(settle(run), run->error));
}

static void combine(const Task *task, Word *total, const Word *more) {
  for (int k = 0; k < task->function->results.count; k++) {
    const IrNode *carry = task->function->results.at[k]->in[0];
    total[k] = ir_evaluate(ir_reduction_op((IrReduction)carry->imm.i), carry->type, carry->type, total[k],
                           more[k], more[k]);
  }
}

static void write_inputs(const Job *job, const Box *box, Word *inputs) {
  const Whole *whole = &job->division->whole;
  const Portion *portion = &job->level->mine;
  int count = whole->task->function->params.count;
  for (int k = 0; k < count; k++) *inputs++ = whole->mappings[k].share ? (Word){0} : job->run->inputs[k];
  for (int axis = 0; axis < box->rank; axis++, inputs += AXIS_INPUTS) {
    Interval along = box->along[axis],
             home = portion->home.rank < 0 ? (Interval){0, -1} : portion->home.along[axis];
    inputs[AXIS_LOW].i = along.low;
    inputs[AXIS_COUNT].i = interval_length(along);
    inputs[AXIS_HOME_LOW].i = home.low - along.low;
    inputs[AXIS_HOME_COUNT].i = interval_length(home);
  }
  for (const Slot *slot = portion->slots; slot < portion->slots + portion->slot_count; slot++) {
    Target *target =
        &job->targets[slot->staging == IN_SHARE ? whole->field[slot->input] : count + slot->staging];
    inputs++->pointer = &target->array;
    for (int axis = 0; axis < target->array.rank; axis++)
      inputs++->i = whole->mappings[slot->input].start[axis] - target->origin[axis];
  }
}

static bool run_box(Job *job, const Box *box) {
  Run *run = job->run;
  Level *level = job->level;
  const Whole *whole = &job->division->whole;
  if (!level->local && !(level->local = localise((Task *)whole->task, whole, &level->mine, run->error)))
    return false;
  Word inputs[level->local->function->params.count + 1];
  write_inputs(job, box, inputs);
  if (!run_submit(run, level->local, inputs)) return false;
  if (whole->everywhere)
    memcpy(job->results, run->results, sizeof(Word) * (size_t)whole->task->function->results.count);
  else
    combine(whole->task, job->results, run->results);
  return true;
}

static void run_interior(void *data) {
  Job *job = data;
  if (job->level->mine.box.rank < 0) return;
  job->done = portion_interior(&job->level->mine, &job->division->whole);
  job->succeeded =
      job->done.rank < 0 || (run_box(job, &job->done) && window_flush(job->run->window, job->run->error));
}

static bool run_the_rest(Job *job) {
  static const uint8_t first_fastest[MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
  Box pieces[2 * MAX_RANK] = {job->level->mine.box};
  int count = pieces[0].rank < 0   ? 0
              : job->done.rank < 0 ? 1
                                   : box_subtract(&job->level->mine.box, &job->done, first_fastest, pieces);
  for (int k = 0; k < count; k++)
    if (!run_box(job, &pieces[k])) return false;
  return true;
}

// ---- Halos and stagings

static bool is_field(const Whole *whole, int input) {
  return whole->mappings[input].share && whole->field[input] == input;
}

static bool halos_suffice(const Division *d, int extra) {
  for (int k = 0; k < d->whole.task->function->params.count; k++)
    if (is_field(&d->whole, k) && d->level[extra].depth[k] > d->whole.mappings[k].share->valid) return false;
  return true;
}

// There is no point in computing layers beyond those that are valid in any field that it stores to.
static int best_level(const Division *d) {
  int extra = 0;
  for (int k = 0; k < d->whole.task->function->params.count; k++)
    if (d->whole.mappings[k].share && d->whole.task->written[k])
      extra = (int)max64(extra, d->whole.mappings[k].share->valid);
  for (extra = (int)min64(extra, d->deepest); extra > 0 && !halos_suffice(d, extra);) extra--;
  return extra;
}

// A loop that can compute extra layers needs the halos that it stores to as well, or they could not become
// valid.
static bool wants_halo(const Division *d, int field) {
  const Share *share = d->whole.mappings[field].share;
  return is_field(&d->whole, field) && share->valid < (d->deepest ? share->halo : d->level[0].depth[field]);
}

static bool open_stagings(Job *job) {
  const Whole *whole = &job->division->whole;
  const Portion *portion = &job->level->mine;
  Target *targets = job->targets + whole->task->function->params.count;
  for (int k = 0; k < portion->staging_count; k++)
    if (!target_new(&targets[k], whole->mappings[portion->stagings[k].field].share,
                    &portion->stagings[k].want.box, job->run->error))
      return false;
  return true;
}

static bool close_stagings(Job *job, bool succeeded) {
  const Whole *whole = &job->division->whole;
  const Portion *portion = &job->level->mine;
  for (int k = 0; k < portion->staging_count; k++) {
    const Staging *staging = &portion->stagings[k];
    const Target *target = &job->targets[whole->task->function->params.count + k];
    const Share *share = whole->mappings[staging->field].share;
    Box owned = share_owned(share, team_in_use()->rank), kept = box_meet(&owned, &staging->want.box);
    if (succeeded && staging->written && !box_is_empty(&kept)) {
      Array to = array_part(&share->local, &kept, share->origin),
            from = array_part(&target->array, &kept, target->origin);
      succeeded = settle(job->run) && array_copy(&to, &from, job->run->error);
    }
    buffer_release(target->array.buffer);
  }
  return succeeded;
}

// The interior runs while the cells travel, unless that would keep this loop from being fused with the next.
static bool communicate(Job *job, bool halos) {
  Run *run = job->run;
  const Division *d = job->division;
  int inputs = d->whole.task->function->params.count, count = d->staged.count;
  Share *fields[inputs + 1];
  for (int k = 0; k < inputs; k++) count += d->halo[k].count;
  Transfer *transfers = malloc(sizeof *transfers * (size_t)(count + 1)), *next = transfers;
  if (!transfers) return fail_memory(run->error);
  VEC_EACH (transfer, d->staged) *next++ = transfer;
  for (int k = 0; k < inputs; k++) {
    fields[k] = d->whole.mappings[k].share;
    if (!halos || !wants_halo(d, k)) continue;
    VEC_EACH (transfer, d->halo[k]) *next++ = transfer;
    fields[k]->valid = fields[k]->halo;
  }
  bool overlaps = d->divisible && !d->stages && best_level(d) == 0;
  Fetch request = {transfers,    (int)(next - transfers),        fields,
                   job->targets, overlaps ? run_interior : NULL, job};
  run->splitter->unagreed = 0;
  bool done = fetch(&request, settle(run) && open_stagings(job), &run->splitter->agreed, run->error);
  free(transfers);
  return done && job->succeeded;
}

// ---- Results

static bool share_results(Job *job) {
  Run *run = job->run;
  const Team *team = team_in_use();
  const Whole *whole = &job->division->whole;
  size_t count = (size_t)whole->task->function->results.count;
  Word *all = malloc(sizeof(Word) * count * (size_t)team->size);
  if (!all) return fail_memory(run->error);
  bool done =
      agree(run) && team_check(team->gather(team, job->results, all, sizeof(Word) * count), run->error);
  for (int rank = 1; done && !whole->everywhere && rank < team->size; rank++)
    combine(whole->task, all, all + (size_t)rank * count);
  if (done) memcpy(run->results, all, sizeof(Word) * count);
  free(all);
  return done;
}

// Atomics come in any order, so copies of a field that is not split could drift apart. The first one's holds.
static bool unify_copies(Run *run, const Whole *whole) {
  const Team *team = team_in_use();
  for (int k = 0; k < whole->task->function->params.count; k++) {
    if (whole->mappings[k].share || !whole->task->written[k]) continue;
    const Array *array = run->inputs[k].pointer;
    Array packed = {0};
    bool done = settle(run) && array_new_packed(&packed, array, array->cell, true, run->error) &&
                array_copy(&packed, array, run->error) && agree(run) &&
                team_check(team->broadcast(team, array_address(&packed),
                                           (size_t)array_cells(array) * cell_bytes(array->cell), 0),
                           run->error) &&
                array_copy(array, &packed, run->error);
    buffer_release(packed.buffer);
    if (!done) return false;
  }
  return true;
}

// ---- Launches

static bool run_portion(Job *job) {
  Division *d = job->division;
  const Task *task = d->whole.task;
  bool stale = !halos_suffice(d, 0);
  if ((stale || d->stages) && !communicate(job, stale)) return false;
  int extra = best_level(d);
  job->level = &d->level[extra];
  for (int k = 0; k < task->function->params.count; k++) {
    Share *share = d->whole.mappings[k].share;
    if (share && task->written[k]) share->valid = (int)min64(share->valid, extra);
  }
  return run_the_rest(job);
}

bool split_launch(Run *run, int number) {
  TaskState *state = &run->splitter->tasks[number];
  Task *task = state->memo.task;
  Survey *survey = memo_survey(&state->memo, run->inputs, &run->plan->options, run->error);
  if (!survey) return false;
  task_first_values(task, run->inputs, run->results);
  if (survey->empty) return true;
  Division *d = division_for(&state->divisions, task, survey, run->inputs, run->error);
  if (!d) return false;

  int inputs = task->function->params.count, results = task->function->results.count;
  Target targets[inputs + d->level[0].mine.staging_count + 1];
  Word partial[results + 1];
  memset(targets, 0, sizeof targets);
  memcpy(partial, run->results, sizeof(Word) * (size_t)results);
  for (int k = 0; k < inputs; k++) {
    if (!is_field(&d->whole, k)) continue;
    targets[k].array = d->whole.mappings[k].share->local;
    memcpy(targets[k].origin, d->whole.mappings[k].share->origin, sizeof targets[k].origin);
  }
  Job job = {run, d, &d->level[0], targets, .done.rank = -1, .results = partial, .succeeded = true};
  if (!close_stagings(&job, run_portion(&job))) return false;
  if (d->has_atomics && !unify_copies(run, &d->whole)) return false;
  if (results) return share_results(&job);
  return ++run->splitter->unagreed < LAUNCHES_BETWEEN_AGREEMENTS || agree(run);
}
