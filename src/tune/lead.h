// Tuning on split fields. The first process tunes as it would alone, and the others follow: it tells them
// each schedule before it runs. A call ends in all processes together, so its timings are the slowest one's.
//
// No schedule changes what is exchanged. So a follower that cannot make a plan just runs another.
#pragma once

#include "tune/ahead.h"
#include "tune/bench.h"
#include "tune/orders.h"

bool lead_follows(const Plan *plan, const Word *arguments); // is the tuning of that call another's to do?

// ---- Searches on copies

// Runs the search, and gives every process its outcome.
bool lead_search(const Sample *samples, int count, bool (*search)(void *data, Error *error), void *data,
                 void *outcome, size_t bytes, Error *error);

// For bench.c, before it does these things. They do nothing unless this process leads a bench of split
// fields.
bool lead_open(const Bench *bench, const uint8_t (*orders)[MAX_RANK], Error *error);
bool lead_trial(const Bench *bench, const Plan *plan, Error *error);

// ---- Real calls

// A size class's part in that.
typedef struct {
  int64_t quiet_calls; // to come, in which all run the plan in force and nothing is told
  // In the leader: a schedule for the others to get ready, and whether any is still doing so.
  Schedule coming;
  bool is_news, awaited;
  // In a follower.
  Ahead *ahead;
  Plan *challenger;
} Leading;

typedef struct Tuner Tuner;
typedef struct SizeClass SizeClass;

bool lead_run(Tuner *tuner, SizeClass *class, const Word *arguments, Word *results,
              Error *error); // as tuner_run
bool lead_call(SizeClass *class, const Plan *plan, const Word *arguments,
               Error *error); // before each real call
void lead_stop(Leading *leading);
