// Tuning on request: the same search and duels as online.c, on copies, and with no regard for the time lost.
#include "base/clock.h"
#include "cache/cache.h"
#include "tune/ahead.h"
#include "tune/bench.h"
#include "tune/class.h"
#include "tune/duel.h"
#include "tune/search.h"

#include <math.h>
#include <omp.h>
#include <stdlib.h>

enum { TIMINGS_IN_A_BUDGET = 200, LARGEST_BATCH = 16 };
static const double LONGEST_TIMING = 0.1; // seconds; a larger budget goes to more trials

typedef struct {
  Bench bench;
  Search search;
  double deadline;
  Plan *best;       // ours
  double best_rate; // its latest timing
  int best_trial;
  Trials *trials;
} Session;

// Gives NULL if the schedule cannot be had, as when its tiles do not fit a GPU.
static Plan *try_once(Session *s, const Schedule *schedule, Schedule *chosen, Timing *timing) {
  Error ignored;
  Plan *plan = plan_rescheduled(s->best, schedule, &ignored);
  schedule_listen(chosen);
  bool ran = plan && bench_time(&s->bench, plan, timing, &ignored);
  schedule_listen(NULL);
  if (ran && timing->seconds < COLD_START) ran = bench_time(&s->bench, plan, timing, &ignored);
  if (ran) return plan;
  plan_free(plan);
  return NULL;
}

static bool challenge(Session *s, const Schedule *schedule, Error *error) {
  Schedule chosen = {0};
  Timing timing;
  Plan *plan = try_once(s, schedule, &chosen, &timing);
  if (!plan) return true;
  Duel duel = {0};
  Verdict verdict = duel_judge(&duel, timing_rate(timing), s->best_rate);
  bool ok = true;
  for (Timing incumbent; ok && verdict == DUEL_OPEN;) {
    ok = bench_time(&s->bench, plan, &timing, error) && bench_time(&s->bench, s->best, &incumbent, error);
    if (ok) verdict = duel_judge(&duel, timing_rate(timing), s->best_rate = timing_rate(incumbent));
  }
  Trials *trials = s->trials;
  trials->at[trials->count++] = (Trial){*schedule, trials->at[s->best_trial].time * duel_ratio(&duel)};
  if (verdict != DUEL_WON) {
    plan_free(plan);
    return ok;
  }
  search_accept(&s->search, schedule, &chosen);
  plan_free(s->best);
  s->best = plan;
  s->best_rate = timing_rate(timing);
  s->best_trial = trials->count - 1;
  return true;
}

static bool begin(Session *s, const Plan *plan, double seconds, Error *error) {
  const Schedule *fixed = plan_schedule(plan);
  Schedule chosen = {0};
  Timing timing;
  if (!(s->best = plan_rescheduled(plan, fixed, error))) return false;
  schedule_listen(&chosen);
  bool ran =
      bench_calibrate(&s->bench, s->best, fmin(seconds / TIMINGS_IN_A_BUDGET, LONGEST_TIMING), error) &&
      bench_time(&s->bench, s->best, &timing, error);
  schedule_listen(NULL);
  if (!ran) return false;
  search_start(&s->search, fixed, fixed, &chosen);
  s->best_rate = timing_rate(timing);
  s->trials->at[s->trials->count++] = (Trial){*fixed, 1};
  return true;
}

static int by_time(const void *a, const void *b) {
  double x = ((const Trial *)a)->time, y = ((const Trial *)b)->time;
  return (x > y) - (x < y);
}

// On a GPU most schedules need code of their own, which takes longer to compile than to time. So several
// candidates are compiled at once, into the cache.
static int next_batch(Session *s, Schedule *candidates) {
  int most = plan_device(s->best)->is_host ? 1 : (int)min64(omp_get_num_procs(), LARGEST_BATCH), count = 0;
  while (count < most && search_step(&s->search, &candidates[count])) count++;
  while (count < most && search_leap(&s->search, &candidates[count])) count++;
  Ahead *aheads[LARGEST_BATCH] = {0};
  for (int k = 0; k < count && count > 1; k++)
    aheads[k] = ahead_start(s->best, &candidates[k], s->bench.arguments, s->bench.rounds);
  for (int k = 0; k < count; k++)
    if (aheads[k]) plan_free(ahead_finish(aheads[k], &(Schedule){0}));
  return count;
}

static bool explore(Session *s, Error *error) {
  Schedule candidates[LARGEST_BATCH];
  for (int count; clock_seconds() < s->deadline && (count = next_batch(s, candidates));)
    for (int k = 0; k < count; k++) // even past the deadline: compiling them was the larger cost
      if (!challenge(s, &candidates[k], error)) return false;
  Trial *trials = s->trials->at, winner = trials[s->best_trial];
  trials[s->best_trial] = trials[0];
  trials[0] = winner;
  qsort(trials + 1, (size_t)s->trials->count - 1, sizeof *trials, by_time);
  return true;
}

bool tuner_tune(Tuner *tuner, const Word *arguments, double seconds, Trials *trials, Error *error) {
  SizeClass *class = tuner_class(tuner, arguments);
  Session *s = class ? calloc(1, sizeof *s) : NULL;
  if (!s) return fail_memory(error);
  trials->count = 0;
  s->trials = trials;
  s->deadline = clock_seconds() + seconds;
  cache_set_tuning(true);
  bool tuned = bench_open(&s->bench, tuner->plan, arguments, NULL, error) &&
               begin(s, tuner->plan, seconds, error) && explore(s, error);
  cache_set_tuning(false);
  bench_close(&s->bench);
  if (tuned) {
    pthread_mutex_lock(&class->lock);
    class->settled = true;
    online_stop(class);
    class_adopt(tuner, class, s->best);
    class_record(tuner, class, arguments);
    pthread_mutex_unlock(&class->lock);
  } else {
    plan_free(s->best);
  }
  free(s);
  return tuned;
}
