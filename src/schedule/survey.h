// What a task will do with the arguments of one launch.
//
// Sizes are symbolic in compiled code, but at a launch they are numbers. So bounds, races and snapshots are
// settled then, exactly, with integer arithmetic. A survey holds for all launches with the same shapes,
// overlaps and index-forming integers, so it is made once and reused.
#pragma once

#include "runtime/array.h"
#include "schedule/variant.h"

typedef struct {
  int64_t low, high; // inclusive; empty if high < low
} Interval;

// Launches whose numbers follow a loop around them: in round r, parameter k is its input plus r * step[k].
typedef struct {
  const int64_t *step;
  int64_t rounds;
} Drift;

// subscript = edge(sum of slope[a] * counter[a] + rest), over the task's axes in their own order.
typedef struct {
  int64_t slope[MAX_RANK];
  int64_t drift;     // its slope from round to round; in a finished survey that is part of `rest`
  Interval rest;     // one value for a stencil access; wider if it follows an inner loop or data
  int64_t rest_step; // the values in `rest` lie this far apart
  enum { EDGE_NONE, EDGE_WRAP, EDGE_CLAMP } edge;
  Interval span;  // what `edge` wraps or clamps into
  Interval range; // holds every value that the subscript takes, and lies within the array
} Subscript;

typedef struct {
  bool never;     // no iteration makes this access
  bool always;    // every iteration makes it exactly once
  int64_t rounds; // if not 0: every iteration makes this store once in each of so many rounds of a loop
  Subscript *subscripts;
} Reach;

typedef struct Survey {
  int64_t count[MAX_RANK]; // per axis of the task
  double iterations;
  bool empty;   // there are no iterations, and nothing below is filled in
  Reach *reach; // per access of the task
  Recipe recipe;
  // Per port: the box of cells that it needs prepared, copied for PORT_OLD and zeroed for the others; NULL
  // if none, as when no iteration reads what another writes.
  Interval **prepare;
  Variant *variant;
  Variant *prelude; // if the recipe calls for one; it takes the same arguments
  Arena arena;
  char apart[64]; // other threads read the above, and should not lose it from their caches at every launch
  int references; // a survey belongs to one thread
} Survey;

// `inputs` has a Word per parameter of the task; an array's is an `Array *`.
Survey *survey_new(Task *task, const Word *inputs, const Options *options, Error *error);

// A survey that serves every round of a drift, where `first` is that of round 0. NULL if they need more
// checks or copies than `first` does. Their counts must be the same.
Survey *survey_widen(Task *task, const Survey *first, const Word *inputs, Drift drift,
                     const Options *options);

bool survey_prepares(const Survey *survey); // whether any port needs that
void survey_release(Survey *survey);
