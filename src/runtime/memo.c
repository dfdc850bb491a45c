#include "runtime/memo.h"

#include "schedule/overlap.h"

#include <stdlib.h>
#include <string.h>

Memo memo_new(Arena *arena, Task *task) {
  int words = 0, arrays = 0, written = 0;
  VEC_EACH (param, task->function->params) {
    words += param->array ? 1 + 2 * param->array->rank : 1;
    arrays += param->array != NULL;
    written += task->written[param->imm.i];
  }
  return (Memo){task, unblocker_new(arena, task),
                .wanted.words = ARENA_NEW(arena, int64_t, words + 2 * written * arrays)};
}

static void drop_entry(Memo *memo, int k) {
  free(memo->entry[k].key.words);
  survey_release(memo->entry[k].survey);
}

void memo_free(Memo *memo) {
  for (int k = 0; k < MEMO_ENTRIES; k++) drop_entry(memo, k);
}

// The key has no addresses in it, only distances between arrays that may overlap: swapping two fields, or
// making a temp anew, leaves it the same.
static int write_key(const Task *task, const Word *inputs, int64_t *key) {
  const IrNodes *params = &task->function->params;
  int64_t *at = key;
  for (int k = 0; k < params->count; k++) {
    if (task->steers[k]) *at++ = inputs[k].i;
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

static void move_to_front(Memo *memo, int k) {
  __typeof__(*memo->entry) moved = memo->entry[k];
  memmove(&memo->entry[1], &memo->entry[0], sizeof moved * (size_t)k);
  memo->entry[0] = moved;
}

static Survey *find(Memo *memo, const Word *inputs) {
  MemoKey *wanted = &memo->wanted;
  wanted->length = write_key(memo->task, inputs, wanted->words);
  for (int k = 0; k < MEMO_ENTRIES && memo->entry[k].survey; k++) {
    const MemoKey *key = &memo->entry[k].key;
    if (key->length != wanted->length ||
        memcmp(key->words, wanted->words, sizeof(int64_t) * (size_t)key->length) != 0)
      continue;
    if (k > 0) move_to_front(memo, k);
    return memo->entry[0].survey;
  }
  return NULL;
}

static bool add(Memo *memo, Survey *survey, Error *error) {
  size_t bytes = sizeof(int64_t) * (size_t)memo->wanted.length;
  int64_t *words = malloc(bytes + 1);
  if (!words) {
    survey_release(survey);
    return fail_memory(error);
  }
  drop_entry(memo, MEMO_ENTRIES - 1);
  move_to_front(memo, MEMO_ENTRIES - 1);
  memo->entry[0].key = (MemoKey){memcpy(words, memo->wanted.words, bytes), memo->wanted.length};
  memo->entry[0].survey = survey;
  return true;
}

Survey *memo_survey(Memo *memo, const Word *inputs, const Options *options, Error *error) {
  Survey *survey = find(memo, inputs);
  if (survey) {
    memo->new_shapes = 0;
    return survey;
  }
  const Survey *before = memo->entry[0].survey;
  if (!(survey = survey_new(memo->task, inputs, options, error))) return NULL;
  if (before && !memo_is_ragged(memo))
    memo->new_shapes += memcmp(before->count, survey->count, sizeof survey->count) != 0;
  return add(memo, survey, error) ? survey : NULL;
}
