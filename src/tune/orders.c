#include "tune/orders.h"

#include "base/clock.h"
#include "cache/cache.h"
#include "tune/lead.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { TIMINGS = 3, TURNS = 3 };
static const double CLOSE = 1.2;
static const double HOPELESS = 1.5; // a first timing this much worse than the kernel's best is not repeated

typedef struct {
  int64_t rounds;
  double rate, weight; // in the present orders
  double best_rate;
} Baseline;

// Consecutive numbers give orders that differ in the fastest dimension, which matters most.
static void nth_order(int n, int dimensions, uint8_t *order) {
  for (int k = 0; k < dimensions; k++) order[k] = (uint8_t)(k + 1);
  for (int k = 0; k < dimensions; n /= dimensions - k, k++) {
    int taken = k + n % (dimensions - k);
    uint8_t dimension = order[taken];
    memmove(order + k + 1, order + k, (size_t)(taken - k));
    order[k] = dimension;
  }
}

void order_axes(const Array *array, const uint8_t *dimension, const uint8_t *order, uint8_t *axes) {
  int placed = 0;
  for (int k = 0; k < MAX_RANK && order[k]; k++)
    for (int axis = 0; axis < array->rank; axis++)
      if (dimension[axis] == order[k]) axes[placed++] = (uint8_t)axis;
  for (int k = 0; k < array->rank; k++)
    if (!dimension[array->order[k]]) axes[placed++] = array->order[k];
}

static bool best_timing(Bench *bench, Plan *plan, const Baseline *baseline, Timing *best, Error *error) {
  for (int k = 0; k < TIMINGS; k++) {
    Timing timing;
    if (!bench_time(bench, plan, &timing, error)) return false;
    if (k == 0 || timing_rate(timing) < timing_rate(*best)) *best = timing;
    if (k > 0 && timing_rate(*best) > HOPELESS * baseline->best_rate) break;
  }
  return true;
}

static bool measure_baseline(const Sample *sample, double seconds, Baseline *baseline, Error *error) {
  Bench bench;
  Timing timing = {0};
  baseline->best_rate = INFINITY;
  bool ok = bench_open(&bench, sample->plan, sample->arguments, NULL, error) &&
            bench_calibrate(&bench, sample->plan, seconds, error) &&
            best_timing(&bench, sample->plan, baseline, &timing, error);
  double once = timing.seconds / fmax(timing.calls, 1);
  *baseline = (Baseline){bench.rounds, timing_rate(timing), sample->weight > 0 ? sample->weight : once,
                         timing_rate(timing)};
  bench_close(&bench);
  return ok;
}

static bool measure_order(const Sample *sample, const uint8_t *order, Baseline *baseline, double *time,
                          Error *error) {
  const IrNodes *params = &plan_kernel(sample->plan)->params;
  uint8_t axes[params->count + 1][MAX_RANK];
  for (int k = 0; k < params->count; k++)
    if (params->at[k]->array) order_axes(sample->arguments[k].pointer, sample->dimensions[k], order, axes[k]);
  Bench bench;
  Timing timing = {0};
  bool ok = bench_open(&bench, sample->plan, sample->arguments, axes, error);
  bench.rounds = baseline->rounds;
  ok = ok && best_timing(&bench, sample->plan, baseline, &timing, error);
  bench_close(&bench);
  baseline->best_rate = fmin(baseline->best_rate, timing_rate(timing));
  *time += baseline->weight * timing_rate(timing) / baseline->rate;
  return ok;
}

typedef struct {
  const Sample *samples;
  int count, dimensions;
  double seconds;
  OrderTrials *trials;
} Request;

// Gives the trial its best time so far.
static bool try_order(const Request *r, Baseline *baselines, OrderTrial *trial, Error *error) {
  double time = 0, total = 0;
  for (int k = 0; k < r->count; k++) {
    if (!measure_order(&r->samples[k], trial->order, &baselines[k], &time, error)) return false;
    total += baselines[k].weight;
  }
  trial->time = fmin(trial->time, time / total);
  return true;
}

static int by_time(const void *a, const void *b) {
  double x = ((const OrderTrial *)a)->time, y = ((const OrderTrial *)b)->time;
  return (x > y) - (x < y);
}

// The machine may have been busy during any one order's turn, so those that come close get more turns.
static bool rank_orders(const Request *r, Baseline *baselines, Error *error) {
  double deadline = clock_seconds() + r->seconds;
  OrderTrials *trials = r->trials;
  int orders = 1;
  for (int k = 2; k <= r->dimensions; k++) orders = (int)min64(orders * k, MOST_ORDERS);
  double each = r->seconds / (4 * TIMINGS * (orders + 1) * r->count);
  for (int k = 0; k < r->count; k++)
    if (!measure_baseline(&r->samples[k], each, &baselines[k], error)) return false;
  while (trials->count < orders && (trials->count < r->dimensions || clock_seconds() < deadline)) {
    OrderTrial *trial = &trials->at[trials->count];
    *trial = (OrderTrial){.time = INFINITY};
    nth_order(trials->count++, r->dimensions, trial->order);
    if (!try_order(r, baselines, trial, error)) return false;
  }
  for (int turn = 1;; turn++) {
    qsort(trials->at, (size_t)trials->count, sizeof *trials->at, by_time);
    int close = 0;
    while (close < trials->count && trials->at[close].time < CLOSE * trials->at[0].time) close++;
    if (turn == TURNS || close < 2) return true;
    for (int k = 0; k < close && clock_seconds() < deadline; k++)
      if (!try_order(r, baselines, &trials->at[k], error)) return false;
  }
}

static bool search_orders(void *data, Error *error) {
  const Request *r = data;
  Baseline *baselines = calloc((size_t)r->count, sizeof *baselines);
  if (!baselines) return fail_memory(error);
  cache_set_tuning(true);
  bool ranked = rank_orders(r, baselines, error);
  cache_set_tuning(false);
  free(baselines);
  return ranked;
}

bool tune_orders(const Sample *samples, int count, int dimensions, double seconds, OrderTrials *trials,
                 Error *error) {
  trials->count = 0;
  return count == 0 || dimensions == 0 ||
         lead_search(samples, count, search_orders, &(Request){samples, count, dimensions, seconds, trials},
                     trials, sizeof *trials, error);
}
