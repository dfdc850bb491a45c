// The plan interpreter: it runs a kernel's host code, and hands each launch to the window.
#include "runtime/run.h"

#include "schedule/promise.h"
#include "schedule/spread.h"
#include "split/call.h"

#include <stdlib.h>

static bool execute(Run *run, const Instructions *code);

// ---- Launches

// Compiling one loop at a time, as each is reached, would leave the other cores idle. So the first miss of a
// call rehearses the whole kernel. A wrong guess costs only a compile, and the call itself reports any error.
static void rehearse(Run *run) {
  Error ignored;
  Run *rehearsal = run_new(run->plan, NULL, &ignored);
  if (!rehearsal) return;
  run_call(rehearsal, run->arguments, NULL, &(Probe){0}, &ignored);
  variants_build(run->plan->device, rehearsal->wanted, rehearsal->wanted_count, &ignored);
  run_free(rehearsal);
}

static bool build(Run *run, Variant *variant) {
  if (run->rehearsal) {
    run->wanted[run->wanted_count++] = variant;
    return true;
  }
  if (variant->state == VARIANT_BUILT) return true;
  if (!run->rehearsed && run->plan->program.tasks.count > 1) rehearse(run);
  run->rehearsed = true;
  return variants_build(run->plan->device, &variant, 1, run->error);
}

// NULL unless the launch is better run with its inner loops spread.
static Survey *survey_wider(const Run *run, const Memo *memo, const Word *inputs, int64_t rounds) {
  if (!memo->wider || run->plan->options.schedule.fuse < 0) return NULL;
  Options checked = run->plan->options;
  checked.unchecked = false;
  Error ignored;
  Survey *survey = memo_survey(memo->wider, inputs, rounds, &checked, &ignored);
  return survey && spread_serves(memo->task, survey) ? survey : NULL;
}

bool run_launch(Run *run, Memo *memo, const Word *inputs) {
  // Among large launches a survey costs nothing to speak of, and one that is exact is better to fuse.
  enum { SMALL_LAUNCH = 1 << 17 };
  bool are_small = run->probe->work <= SMALL_LAUNCH * (double)run->launches++;
  int64_t rounds = are_small ? run->rounds_left : 0;
  Survey *survey = survey_wider(run, memo, inputs, rounds);
  if (survey)
    memo = memo->wider;
  else
    survey = memo_survey(memo, inputs, rounds, &run->plan->options, run->error);
  if (!survey || (!survey->empty && !build(run, survey->variant))) return false;
  if (survey->prelude && !survey->empty && !build(run, survey->prelude)) return false;
  run->probe->work += survey->iterations;
  bool is_one_off = memo_is_ragged(memo) || (are_small && memo_is_fleeting(memo));
  Launch next = {memo->task, survey, inputs, run->results, is_one_off};
  if (!survey->empty && !run->rehearsal) return window_submit(run->window, &next, run->error);

  task_first_values(memo->task, inputs, run->results);
  run->guessing |= memo->task->function->results.count > 0;
  return true;
}

typedef struct {
  Run *run;
  Task *task;
} NewMemo;

static void add_memo(void *data) {
  Run *run = ((NewMemo *)data)->run;
  VEC_PUSH(&run->arena, run->memos, memo_new(&run->arena, ((NewMemo *)data)->task));
}

static bool run_submit(Run *run, Task *derived, const Word *inputs) {
  int k = run->plan->program.tasks.count;
  while (k < run->memos.count && run->memos.at[k].task != derived) k++;
  if (k == run->memos.count && !arena_protect(&run->arena, add_memo, &(NewMemo){run, derived}, run->error))
    return false;
  return run_launch(run, &run->memos.at[k], inputs);
}

static bool submit_unblocked(Run *run, Memo *memo) {
  const Task *task = memo->task;
  Word inputs[unblocked_inputs(task)];
  Array arrays[task->function->params.count + 1];
  Task *derived =
      unblock(&memo->unblocker, run->inputs, run->plan->device->is_host, inputs, arrays, run->error);
  return derived && run_submit(run, derived, inputs);
}

static bool launch(Run *run, const IrNode *node) {
  Memo *memo = &run->memos.at[node->imm.i];
  bool blocked = false;
  for (int k = 0; k < node->count; k++) {
    run->inputs[k] = run->slots[node->in[k]->id];
    blocked |=
        run->has_blocked && node->in[k]->array && ((const Array *)run->inputs[k].pointer)->blocking.size;
  }
  if (run->has_split) return split_launch(run, (int)node->imm.i);
  return blocked ? submit_unblocked(run, memo) : run_launch(run, memo, run->inputs);
}

// ---- Other statements

static bool report(Run *run, const IrNode *check) {
  if (run->rehearsal) return run->guessing;
  Fault fault = {.site = check->site};
  for (int k = 1; k < check->count; k++) fault.details[k - 1] = run->slots[check->in[k]->id];
  return fault_report(&fault, run->error);
}

typedef struct {
  Run *run;
  const Instruction *instruction;
  int64_t round, count;
} Loop;

static bool take_round(Loop *loop) {
  Run *run = loop->run;
  Word *slots = run->slots;
  const IrLoop *source = loop->instruction->node->loop;
  const IrNodes *carries = &source->carries;
  if (run->queue && run->queue->promises >= MOST_PROMISES / 2 && !run_redeem(run)) return false;
  int64_t outer_rounds_left = run->rounds_left;
  run->rounds_left = loop->round ? loop->count - loop->round : 0;
  slots[source->counter[0]->id].i = loop->round++;
  if (!execute(run, &loop->instruction->body)) return false;
  run->rounds_left = outer_rounds_left;
  bool again = !source->again || slots[source->again->id].i;
  Word next[carries->count + 1];
  for (int k = 0; k < carries->count; k++) next[k] = slots[carries->at[k]->in[1]->id];
  for (int k = 0; k < carries->count; k++) slots[carries->at[k]->id] = next[k];
  if (again)
    run->probe->cut_short = ++run->rounds == run->probe->most_rounds;
  else
    loop->count = loop->round;
  return !run->probe->cut_short;
}

static bool take_hurried_rounds(void *data) {
  Loop *loop = data;
  while (loop->round < loop->count && loop->run->queue->is_hurried)
    if (!take_round(loop)) return false;
  return true;
}

static bool repeat(Run *run, const Instruction *instruction) {
  const IrNode *node = instruction->node;
  Loop loop = {run, instruction, .count = node->count ? run->slots[instruction->a].i : INT64_MAX};
  if (run->rehearsal) {
    loop.count = min64(loop.count, 1);
    run->guessing = true;
  }
  VEC_EACH (carry, node->loop->carries) run->slots[carry->id] = run->slots[carry->in[0]->id];
  Queue *queue = run->queue;
  bool ok = true;
  while (ok && loop.round < loop.count)
    ok = queue && queue->is_hurried ? queue->device->ops->keep_ready(queue, take_hurried_rounds, &loop)
                                    : take_round(&loop);
  return ok;
}

// The slot beside the program's own, in which each array's stand-in is kept.
static Word *absent(Run *run, const IrNode *array) {
  return &run->slots[run->plan->program.host->nodes.count + array->id];
}

static bool create(Run *run, const IrNode *temp) {
  run->slots[temp->id] = *absent(run, temp);
  Array *array = temp_create(run, temp);
  if (array) run->slots[temp->id].pointer = array;
  return array != NULL;
}

static void release(Run *run, const IrNode *temp) {
  Array *array = run->slots[temp->id].pointer;
  run->slots[temp->id] = *absent(run, temp);
  if (array != run->slots[temp->id].pointer) temp_release(run, array);
}

static bool execute_statement(Run *run, const Instruction *i) {
  Word *slots = run->slots;
  switch (i->op) {
  case HOST_IF:
  case HOST_UNLESS: {
    // A promise can choose only between pure values, so both may be computed.
    bool taken =
        slots[i->a].i == (i->op == HOST_IF) || (run->rehearsal && run->guessing) || is_promise(slots[i->a]);
    return !taken || execute(run, &i->body);
  }
  case HOST_CALCULATE: return run_calculate(run, i);
  case IR_FOR: return repeat(run, i);
  case IR_LAUNCH: return launch(run, i->node);
  case IR_TEMP: return split_catch_up(run) && create(run, i->node);
  case IR_RELEASE: return split_catch_up(run) && (release(run, i->node->in[0]), true);
  case IR_RESULT: slots[i->to] = run->results[i->node->imm.i]; return true;
  default: return slots[i->a].i || report(run, i->node);
  }
}

static bool execute(Run *run, const Instructions *code) {
  Word *slots = run->slots;
  for (int k = 0; k < code->count; k++) {
    const Instruction *i = &code->at[k];
    Word a = slots[i->a], b = slots[i->b];
    if (i->op >= IR_LOAD) {
      if (!execute_statement(run, i)) return false;
    } else if (i->op == IR_EXTENT) {
      slots[i->to].i = ((const Array *)a.pointer)->extent[b.i];
    } else {
      slots[i->to] = i->op == IR_FINAL ? a : ir_evaluate(i->op, i->type, i->operand, a, b, slots[i->c]);
    }
  }
  return true;
}

// ---- Calls

// Launches that were held back come before the error in hand, so theirs would be the first.
static bool conclude(Run *run, bool succeeded) {
  Error earlier;
  temps_release_all(run);
  bool flushed = window_flush(run->window, &earlier);
  if (!flushed) window_abandon(run->window);
  if (run->queue->device->ops->finish(run->queue, &earlier) && flushed) return succeeded;
  *run->error = earlier;
  return false;
}

bool run_call(Run *run, const Word *arguments, Word *results, Probe *probe, Error *error) {
  const Plan *plan = run->plan;
  const IrFunction *host = plan->program.host;
  run->arguments = arguments;
  run->error = error;
  run->rehearsed = false;
  run->probe = probe;
  run->rounds = run->launches = run->rounds_left = 0;
  VEC_EACH (slot, plan->array_slots) run->slots[slot] = *absent(run, host->nodes.at[slot]);
  run->has_blocked = false;
  run->has_split = plan_is_split(plan, arguments);
  for (int k = 0; k < host->params.count; k++) {
    run->slots[host->params.at[k]->id] =
        host->params.at[k]->type == IR_F64 ? no_promise(arguments[k]) : arguments[k];
    run->has_blocked |= host->params.at[k]->array && ((const Array *)arguments[k].pointer)->blocking.size;
  }

  if (run->queue) {
    run->queue->may_promise = plan->promised && !run->has_split && !run->has_blocked; // their tasks take none
    run->queue->promises = 0;
  }
  bool succeeded = (!run->has_split || split_begin(run)) && execute(run, &plan->code);
  if (run->rehearsal) return succeeded;
  if (run->has_split) succeeded = split_end(run, succeeded || probe->cut_short);
  succeeded = succeeded && run_redeem_results(run);
  for (int k = 0; succeeded && results && k < host->results.count; k++)
    results[k] = run->slots[host->results.at[k]->id];
  succeeded = conclude(run, succeeded || (probe->cut_short && !run->has_split));
  return run->has_split ? split_conclude(run, succeeded) : succeeded;
}

static void allocate_state(void *data) {
  Run *run = data;
  Arena *arena = &run->arena;
  const Program *program = &run->plan->program;
  run->slots = ARENA_NEW(arena, Word, 2 * program->host->nodes.count + 1);
  VEC_EACH (node, program->host->nodes) {
    if (node->op == IR_CONST) run->slots[node->id] = node->imm;
    if (node->type == IR_ARRAY)
      *absent(run, node) = run->slots[node->id] = (Word){.pointer = temp_absent(arena, node->array)};
  }
  int64_t inputs = 0, results = 0;
  VEC_EACH (task, program->tasks) {
    VEC_PUSH(arena, run->memos, memo_new(arena, task));
    inputs = max64(inputs, task->function->params.count);
    results = max64(results, task->function->results.count);
  }
  run->inputs = ARENA_NEW(arena, Word, inputs);
  run->results = ARENA_NEW(arena, Word, results);
  if (run->rehearsal) run->wanted = ARENA_NEW(arena, Variant *, 2 * program->tasks.count);
}

Run *run_new(Plan *plan, Device *device, Error *error) {
  Run *run = calloc(1, sizeof *run);
  if (!run) {
    fail_memory(error);
    return NULL;
  }
  run->plan = plan;
  run->rehearsal = !device;
  if (arena_protect(&run->arena, allocate_state, run, error)) {
    if (!device) return run;
    run->queue = device->ops->queue_new(device, error);
    run->window = run->queue ? window_new(run->queue, &plan->options, error) : NULL;
    if (run->window) return run;
  }
  run_free(run);
  return NULL;
}

void run_free(Run *run) {
  if (!run) return;
  temps_release_all(run);
  while (run->temps) {
    Temp *next = run->temps->next;
    free(run->temps);
    run->temps = next;
  }
  split_free(run);
  if (run->window) window_free(run->window);
  if (run->queue) run->queue->device->ops->queue_free(run->queue);
  for (int k = 0; k < run->memos.count; k++) memo_free(&run->memos.at[k]);
  arena_free(&run->arena);
  free(run);
}
