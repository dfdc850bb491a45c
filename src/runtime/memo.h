// The surveys that a task has lately needed, so that a warm launch only compares a few numbers.
#pragma once

#include "schedule/survey.h"
#include "schedule/unblock.h"

enum { MEMO_ENTRIES = 32, RAGGED_SHAPES = 3 };

typedef struct {
  int64_t *words;
  int length;
} MemoKey;

typedef struct {
  Task *task;
  Unblocker unblocker;
  MemoKey wanted; // of the launch in hand
  int new_shapes; // surveys made since one was last found, each with other counts than the one before
  struct {
    MemoKey key;
    Survey *survey;
  } entry[MEMO_ENTRIES]; // the latest used first
} Memo;

Memo memo_new(Arena *arena, Task *task);
void memo_free(Memo *memo);

// Whether the loop keeps changing its counts, as over a triangle or a wavefront, so that no plan for it would
// serve twice.
static inline bool memo_is_ragged(const Memo *memo) { return memo->new_shapes >= RAGGED_SHAPES; }

// The survey for these inputs, made if need be. It lasts until the memo has seen MEMO_ENTRIES others.
Survey *memo_survey(Memo *memo, const Word *inputs, const Options *options, Error *error);
