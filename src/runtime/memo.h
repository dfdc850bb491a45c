// The surveys that a task has lately needed, so that a warm launch only compares a few numbers.
#pragma once

#include "schedule/survey.h"
#include "schedule/unblock.h"

enum { MEMO_ENTRIES = 32, RAGGED_SHAPES = 3 };

// It begins with a word for each parameter, which is 0 unless that steers.
typedef struct {
  int64_t *words;
  int length;
} MemoKey;

typedef struct {
  MemoKey key;
  Drift drift;   // if it has rounds, the key is that of round 0
  int leader;    // and this is a parameter that moves
  int probation; // uses to go before it counts as lasting
  Survey *survey;
} MemoEntry;

typedef struct Memo {
  Task *task;
  struct Memo *wider; // for the task with its inner loops spread, if it has such loops
  Unblocker unblocker;
  MemoKey wanted, before; // of the launch in hand, and of the one before it
  int new_shapes;         // surveys made since one was last found, each with other counts than the one before
  int respite;            // surveys to make before another is widened, since that has failed
  int count;
  MemoEntry entry[MEMO_ENTRIES]; // the latest used first
} Memo;

Memo memo_new(Arena *arena, Task *task);
void memo_free(Memo *memo);

// Whether the loop keeps changing its counts, as over a triangle or a wavefront, so that no plan for it would
// serve twice.
static inline bool memo_is_ragged(const Memo *memo) { return memo->new_shapes >= RAGGED_SHAPES; }

// Whether the latest survey is one of very many, and may well not be needed much.
static inline bool memo_is_fleeting(const Memo *memo) { return memo->entry[0].probation > 0; }

// The survey for these inputs, made if need be. It lasts until the memo has seen MEMO_ENTRIES others. If up
// to `rounds` launches may go on as this one follows from the one before, it may be made to serve them all.
Survey *memo_survey(Memo *memo, const Word *inputs, int64_t rounds, const Options *options, Error *error);
