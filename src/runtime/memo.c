#include "runtime/memo.h"

#include "schedule/overlap.h"
#include "schedule/spread.h"

#include <stdlib.h>
#include <string.h>

enum { FEWEST_ROUNDS = 8, MOST_ROUNDS = 1 << 24, LONGEST_STEP = 1 << 30, RESPITE = 256, PROBATION = 64 };

static Memo empty_memo(Arena *arena, Task *task) {
  int words = 0, arrays = 0, written = 0;
  VEC_EACH (param, task->function->params) {
    words += param->array ? 2 + 2 * param->array->rank : 1;
    arrays += param->array != NULL;
    written += task->written[param->imm.i];
  }
  words += 2 * written * arrays;
  return (Memo){.task = task,
                .unblocker = unblocker_new(arena, task),
                .wanted.words = ARENA_NEW(arena, int64_t, words),
                .before.words = ARENA_NEW(arena, int64_t, words)};
}

Memo memo_new(Arena *arena, Task *task) {
  Memo memo = empty_memo(arena, task);
  if (!task_can_spread(task)) return memo;
  Error error;
  Task *wider = task_spread(task, &error);
  if (!wider) arena_raise(arena, error.status, "%s", error.message);
  memo.wider = ARENA_NEW(arena, Memo, 1);
  *memo.wider = empty_memo(arena, wider);
  return memo;
}

static void drop_last(Memo *memo) {
  MemoEntry *entry = &memo->entry[--memo->count];
  free(entry->key.words);
  survey_release(entry->survey);
}

void memo_free(Memo *memo) {
  while (memo->count) drop_last(memo);
  if (memo->wider) memo_free(memo->wider);
}

// ---- Keys

// The key has no addresses in it, only distances between arrays that may overlap: swapping two fields, or
// making a temp anew, leaves it the same.
static int write_key(const Task *task, const Word *inputs, int64_t *key) {
  const IrNodes *params = &task->function->params;
  int64_t *at = key;
  for (int k = 0; k < params->count; k++) *at++ = task->steers[k] ? inputs[k].i : 0;
  for (int k = 0; k < params->count; k++) {
    if (params->at[k]->type != IR_ARRAY) continue;
    const Array *array = inputs[k].pointer;
    int64_t order = 0;
    for (int axis = 0; axis < array->rank; axis++) {
      *at++ = array->extent[axis];
      *at++ = array->stride[axis];
      order = order * MAX_RANK + array->order[axis];
    }
    *at++ = order;
  }
  for (int a = 0; a < params->count; a++) {
    for (int b = 0; task->written[a] && b < params->count; b++) {
      if (b == a || params->at[b]->type != IR_ARRAY ||
          !arrays_are_near(inputs[a].pointer, inputs[b].pointer, at))
        continue;
      at[1] = (int64_t)a * params->count + b;
      at += 2;
    }
  }
  return (int)(at - key);
}

static bool agree_from(const MemoKey *a, const MemoKey *b, int first) {
  return a->length == b->length &&
         !memcmp(a->words + first, b->words + first, sizeof(int64_t) * (size_t)(a->length - first));
}

static int64_t difference(int64_t a, int64_t b) { return (int64_t)((uint64_t)a - (uint64_t)b); }

static bool serves(const Memo *memo, const MemoEntry *entry) {
  if (!entry->drift.rounds) return agree_from(&entry->key, &memo->wanted, 0);
  const int64_t *wanted = memo->wanted.words, *first = entry->key.words, *step = entry->drift.step;
  int params = memo->task->function->params.count, leader = entry->leader;
  int64_t round = ir_evaluate(IR_IDIV, IR_I64, IR_I64, (Word){difference(wanted[leader], first[leader])},
                              (Word){step[leader]}, (Word){0})
                      .i;
  if (round < 0 || round >= entry->drift.rounds) return false;
  for (int k = 0; k < params; k++)
    if (difference(wanted[k], first[k]) != round * step[k]) return false;
  return agree_from(&entry->key, &memo->wanted, params);
}

// ---- Making entries

// Fills in the steps from the launch before. Gives a parameter that has moved, or -1 if this is no drift.
static int find_steps(const Memo *memo, int64_t *step) {
  const IrNodes *params = &memo->task->function->params;
  if (!agree_from(&memo->before, &memo->wanted, params->count)) return -1;
  int leader = -1;
  for (int k = 0; k < params->count; k++) {
    step[k] = difference(memo->wanted.words[k], memo->before.words[k]);
    if (!step[k]) continue;
    if (params->at[k]->type != IR_I64 || step[k] > LONGEST_STEP || step[k] < -LONGEST_STEP) return -1;
    leader = k;
  }
  const IrNode *loop = memo->task->loop;
  for (int axis = 0; axis < loop->count; axis++)
    if (loop->in[axis]->op == IR_PARAM && step[loop->in[axis]->imm.i]) return -1;
  return leader;
}

// The entry keeps its own survey unless a wider one serves many rounds.
static void widen(Memo *memo, MemoEntry *entry, const Word *inputs, int64_t rounds, const Options *options) {
  int64_t *step = entry->key.words + entry->key.length;
  if (rounds < FEWEST_ROUNDS || entry->survey->empty || (entry->leader = find_steps(memo, step)) < 0) return;
  if (memo->respite) {
    memo->respite--;
    return;
  }
  for (Drift drift = {step, min64(rounds, MOST_ROUNDS)}; drift.rounds >= FEWEST_ROUNDS; drift.rounds /= 4) {
    Survey *wider = survey_widen(memo->task, entry->survey, inputs, drift, options);
    if (!wider) continue;
    survey_release(entry->survey);
    entry->survey = wider;
    entry->drift = drift;
    return;
  }
  memo->respite = (int)min64(rounds - 1, RESPITE);
}

static bool add(Memo *memo, const Word *inputs, int64_t rounds, const Options *options, Error *error) {
  size_t length = (size_t)memo->wanted.length, steps = (size_t)memo->task->function->params.count;
  MemoEntry entry = {.key = {malloc(sizeof(int64_t) * (length + steps + 1)), memo->wanted.length}};
  if (!entry.key.words) return fail_memory(error);
  memcpy(entry.key.words, memo->wanted.words, sizeof(int64_t) * length);
  if (!(entry.survey = survey_new(memo->task, inputs, options, error))) {
    free(entry.key.words);
    return false;
  }
  if (memo->count && !memo_is_ragged(memo))
    memo->new_shapes +=
        memcmp(memo->entry[0].survey->count, entry.survey->count, sizeof entry.survey->count) != 0;
  widen(memo, &entry, inputs, rounds, options);
  if (memo->count == MEMO_ENTRIES) {
    entry.probation = entry.drift.rounds < PROBATION ? PROBATION : 0;
    drop_last(memo);
  }
  memo->entry[memo->count++] = entry;
  return true;
}

Survey *memo_survey(Memo *memo, const Word *inputs, int64_t rounds, const Options *options, Error *error) {
  int64_t *spare = memo->before.words;
  memo->before = memo->wanted;
  memo->wanted = (MemoKey){spare, write_key(memo->task, inputs, spare)};
  int k = 0;
  while (k < memo->count && !serves(memo, &memo->entry[k])) k++;
  if (k < memo->count)
    memo->new_shapes = 0;
  else if (add(memo, inputs, rounds, options, error))
    k = memo->count - 1;
  else
    return NULL;
  if (k > 0) {
    MemoEntry found = memo->entry[k];
    memmove(&memo->entry[1], &memo->entry[0], sizeof found * (size_t)k);
    memo->entry[0] = found;
  }
  memo->entry[0].probation -= memo_is_fleeting(memo);
  return memo->entry[0].survey;
}
