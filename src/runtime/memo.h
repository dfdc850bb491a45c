// The surveys that a task has lately needed, so that a warm launch only compares a few numbers.
#pragma once

#include "schedule/survey.h"

enum { MEMO_ENTRIES = 8 };

typedef struct {
  int64_t *words;
  int length;
} MemoKey;

typedef struct {
  Task *task;
  MemoKey wanted; // of the launch in hand
  struct {
    MemoKey key;
    Survey *survey;
  } entry[MEMO_ENTRIES]; // the latest used first
} Memo;

Memo memo_new(Arena *arena, Task *task);
void memo_free(Memo *memo);

Survey *memo_find(Memo *memo, const Word *inputs);
// After a memo_find that missed. Takes over the caller's reference, even if it fails.
bool memo_add(Memo *memo, Survey *survey, Error *error);
