#include "tune/bench.h"

#include "base/clock.h"
#include "cache/cache.h"
#include "runtime/grouping.h"
#include "runtime/transfer.h"
#include "split/share.h"
#include "tune/lead.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FEWEST_ROUNDS = 24 }; // many depths divide it
static const double SHORTEST_TIMING = 0.002;

static const Array *original(const Bench *bench, int k) {
  return bench->params->at[k]->array ? bench->originals[k].pointer : NULL;
}

// An array that is passed twice is copied once, so that the copies alias as the originals do.
static int first_like(const Bench *bench, int k) {
  const Array *array = original(bench, k);
  for (int earlier = 0; earlier < k; earlier++) {
    const Array *other = original(bench, earlier);
    if (other && array_address(other) == array_address(array) && same_shape(other, array)) return earlier;
  }
  return k;
}

static bool make_copy(Array *copy, const Array *array, const uint8_t *order, Error *error) {
  Array shape = *array;
  if (order) {
    memcpy(shape.order, order, sizeof shape.order);
    shape.blocking = (Blocking){0};
  }
  shape.blocking.place = (int)min64(shape.blocking.place, shape.rank);
  if (!(share_of(array) ? share_allocate_like(&shape, array, error)
                        : array_allocate(&shape, array->buffer->device, error)))
    return false;
  *copy = shape;
  return true;
}

static bool together(const Bench *bench, bool succeeded, Error *error) {
  return bench->is_split ? team_agree(succeeded, error) : succeeded;
}

static bool make_copies(Bench *bench, const uint8_t (*orders)[MAX_RANK], Error *error) {
  const IrNodes *params = bench->params;
  const Word *arguments = bench->originals;
  if (!bench->arguments || !bench->arrays) return fail_memory(error);
  for (int k = 0; k < params->count; k++) {
    bench->arguments[k] = arguments[k];
    if (!original(bench, k)) continue;
    int first = first_like(bench, k);
    bench->arguments[k].pointer = &bench->arrays[first];
    if (first == k && !make_copy(&bench->arrays[k], original(bench, k), orders ? orders[k] : NULL, error))
      return false;
  }
  return true;
}

bool bench_open(Bench *bench, const Plan *plan, const Word *arguments, const uint8_t (*orders)[MAX_RANK],
                Error *error) {
  const IrNodes *params = &plan_kernel(plan)->params;
  *bench = (Bench){params,
                   arguments,
                   calloc(params->count + 1, sizeof(Word)),
                   calloc(params->count + 1, sizeof(Array)),
                   FEWEST_ROUNDS,
                   plan_is_split(plan, arguments)};
  return lead_open(bench, orders, error) && together(bench, make_copies(bench, orders, error), error);
}

void bench_close(Bench *bench) {
  for (int k = 0; bench->arrays && k < bench->params->count; k++) buffer_release(bench->arrays[k].buffer);
  free(bench->arrays);
  free(bench->arguments);
}

bool time_call(Plan *plan, const Word *arguments, Word *results, Probe *probe, Timing *timing, Error *error) {
  Device *device = plan_device(plan);
  if (!device->ops->wait(device, error)) return plan_give_up(plan, arguments, error);
  double start = clock_seconds(), compiling = cache_seconds();
  if (!plan_probe(plan, arguments, results, probe, error) || !device->ops->wait(device, error)) return false;
  timing->seconds += fmax(clock_seconds() - start - (cache_seconds() - compiling), 1e-9);
  timing->work += probe->work;
  timing->calls++;
  return true;
}

bool bench_trial(Bench *bench, Plan *plan, Timing *timing, bool *cut_short, Error *error) {
  if (!lead_trial(bench, plan, error)) return false;
  for (int k = 0; k < bench->params->count; k++)
    if (bench->arrays[k].buffer &&
        !together(bench, array_copy(&bench->arrays[k], original(bench, k), error), error))
      return false;
  Probe probe = {.most_rounds = bench->rounds};
  bool succeeded = time_call(plan, bench->arguments, NULL, &probe, timing, error);
  *cut_short = probe.cut_short;
  return succeeded;
}

bool bench_calibrate(Bench *bench, Plan *plan, double seconds, Error *error) {
  for (bool warm = false;; warm = true) {
    Timing timing = {0};
    bool cut_short;
    if (!bench_trial(bench, plan, &timing, &cut_short, error)) return false;
    if (!cut_short || (timing.seconds > seconds / 2 && (warm || timing.seconds > 4 * seconds))) return true;
    if (warm) bench->rounds *= (int64_t)fmin(seconds / timing.seconds, 16);
  }
}

bool bench_time(Bench *bench, Plan *plan, Timing *timing, Error *error) {
  *timing = (Timing){0};
  bool cut_short;
  for (double start = clock_seconds(); timing->seconds < SHORTEST_TIMING &&
                                       (!timing->seconds || clock_seconds() - start < 10 * SHORTEST_TIMING);)
    if (!bench_trial(bench, plan, timing, &cut_short, error)) return false;
  return true;
}
