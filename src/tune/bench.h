// Times a kernel on copies of its arguments.
#pragma once

#include "runtime/plan.h"

typedef struct {
  const IrNodes *params;
  const Word *originals;
  Word *arguments; // the copies
  Array *arrays;
  int64_t rounds; // at which a trial is cut off
  bool is_split;  // so that all processes take part (lead.h)
} Bench;

// `orders`, unless it is NULL, gives each array's copy its storage order. Close the bench even if this fails.
bool bench_open(Bench *bench, const Plan *plan, const Word *arguments, const uint8_t (*orders)[MAX_RANK],
                Error *error);
void bench_close(Bench *bench);

// Compiles the plan, and lengthens trials to about that many seconds or the whole call, whichever is less.
bool bench_calibrate(Bench *bench, Plan *plan, double seconds, Error *error);

// Each trial starts from the originals' values.
typedef struct {
  double seconds, work, calls;
} Timing;
bool bench_trial(Bench *bench, Plan *plan, Timing *timing, bool *cut_short, Error *error); // adds one call
bool bench_time(Bench *bench, Plan *plan, Timing *timing, Error *error);

static inline double timing_rate(Timing timing) { return timing.seconds / (timing.work + 1); }

// A plan's first run also surveys and groups its launches. In a timing shorter than this, that would show.
static const double COLD_START = 0.1;

// Runs a call, with the device idle before and after, and adds it to the timing. Compiling does not count.
bool time_call(Plan *plan, const Word *arguments, Word *results, Probe *probe, Timing *timing, Error *error);
