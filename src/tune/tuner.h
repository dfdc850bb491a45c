// A tuner runs a kernel under the best schedule known for the sizes of each call, and finds better ones.
// Any number of threads may use it at once.
#pragma once

#include "runtime/plan.h"
#include "tune/records.h"
#include "tune/search.h"

typedef struct Tuner Tuner;

// The plan must outlast it. The knobs that the plan's schedule sets are never tuned.
Tuner *tuner_new(Plan *plan, Error *error);
void tuner_free(Tuner *tuner);

// As plan_run. Once calls of one size have taken about a second, some of them try other schedules, unless
// WEFT_TUNE is "off" or the plan has a schedule of its own.
bool tuner_run(Tuner *tuner, const Word *arguments, Word *results, Error *error);

typedef struct {
  Schedule schedule;
  double time; // as a multiple of the first one tried
} Trial;

typedef struct {
  Trial at[SEARCH_MOST_TRIED]; // the schedule now in force is first, then the others from the fastest
  int count;
  Schedule origin; // where the search began: the cost model's values for the knobs that matter
} Trials;

// Searches now, for about that long, on copies of the arguments.
bool tuner_tune(Tuner *tuner, const Word *arguments, double seconds, Trials *trials, Error *error);

// Names the kernel, the device and the size class, for records. With `any_order`, storage orders do not
// count.
RecordText tuner_key(const Tuner *tuner, const Word *arguments, bool any_order);
