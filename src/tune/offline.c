// Tuning on request: the same search and duels as online.c, on copies, and with no regard for the time lost.
#include "base/clock.h"
#include "cache/cache.h"
#include "split/team.h"
#include "tune/ahead.h"
#include "tune/bench.h"
#include "tune/class.h"
#include "tune/duel.h"
#include "tune/search.h"

#include <math.h>
#include <omp.h>
#include <stdlib.h>

enum {
  TIMINGS_IN_A_BUDGET = 200,
  MOST_AHEAD = 32,
  REMATCHES = 3,
  MOST_DISMISSED = 3,
  POLL_NANOSECONDS = 500000
};
static const double LONGEST_TIMING = 0.1; // seconds; a larger budget goes to more trials
static const double FINAL_SHARE = 0.05;   // of the budget, kept for rematches
static const double CLOSE = 1.03;         // a loser that came this near may have been unlucky

typedef struct {
  Ahead *ahead;
  int trial;
} Pending;

typedef struct {
  Tuner *tuner;
  Schedule in_force; // before the search
  Bench bench;
  Search search;
  double budget, deadline;
  Plan *best;       // ours
  double best_rate; // its latest timing
  int dismissed;    // challengers since then
  Pending pending[MOST_AHEAD];
  int pending_count;
  struct {
    double seconds, count;
  } preparing[KNOB_COUNT]; // the trials that turned each knob
} Session;

static double seconds_left(const Session *s) { return s->deadline - clock_seconds(); }

// ---- Trials

static bool first_timing(Session *s, Plan *plan, Schedule *chosen, Timing *timing) {
  Error ignored;
  schedule_listen(chosen);
  bool ran = plan && bench_time(&s->bench, plan, timing, &ignored);
  schedule_listen(NULL);
  return ran && (timing->seconds >= COLD_START || bench_time(&s->bench, plan, timing, &ignored));
}

// Where the budget holds few timings, one is all that a clear loser gets, or a schedule that has come to the
// same as another. But the incumbent's timing must be recent.
static bool is_dismissed(Session *s, const Duel *duel, Timing timing, bool is_twin) {
  bool is_dear = timing.seconds * TIMINGS_IN_A_BUDGET > s->budget;
  bool is_behind = duel_ratio(duel) > (is_twin ? 1 / CLOSE : CLOSE);
  s->dismissed = is_dear && is_behind && s->dismissed < MOST_DISMISSED ? s->dismissed + 1 : 0;
  return s->dismissed > 0;
}

// Takes over the trial's plan, which is NULL if there is none. A schedule that cannot run, as when its tiles
// do not fit a GPU, is no error.
static bool challenge(Session *s, int trial, Plan *plan, Error *error) {
  Search *search = &s->search;
  Schedule chosen = {0};
  Timing timing, incumbent;
  Duel duel = {.is_lenient = true};
  bool ok = true, ran = first_timing(s, plan, &chosen, &timing);
  Verdict verdict = ran ? duel_judge(&duel, timing_rate(timing), s->best_rate) : DUEL_LOST;
  bool is_twin = !search_is_timed(&search->tried[trial]) && search_has_heard(search, &chosen);
  if (verdict == DUEL_OPEN && is_dismissed(s, &duel, timing, is_twin)) verdict = DUEL_LOST;
  while (ok && verdict == DUEL_OPEN) {
    ok = bench_time(&s->bench, plan, &timing, error) && bench_time(&s->bench, s->best, &incumbent, error);
    if (ok) verdict = duel_judge(&duel, timing_rate(timing), s->best_rate = timing_rate(incumbent));
    if (verdict == DUEL_OPEN && seconds_left(s) < 0 && duel_ratio(&duel) > 1 / CLOSE) verdict = DUEL_LOST;
  }
  search_report(search, trial, ran ? search->tried[search->best].time * duel_ratio(&duel) : INFINITY,
                &chosen);
  plan_free(verdict == DUEL_WON ? s->best : plan);
  if (verdict == DUEL_WON) {
    search->best = trial;
    s->best = plan;
    s->best_rate = timing_rate(timing);
  }
  return ok;
}

static bool challenge_now(Session *s, int trial, Error *error) {
  Plan *plan = plan_rescheduled(s->tuner->plan, &s->search.tried[trial].schedule, &(Error){0});
  return challenge(s, trial, plan, error);
}

static bool begin(Session *s, Error *error) {
  const Schedule *fixed = plan_schedule(s->tuner->plan);
  Schedule chosen = {0};
  Timing timing;
  if (!(s->best = plan_rescheduled(s->tuner->plan, fixed, error))) return false;
  schedule_listen(&chosen);
  bool ran =
      bench_calibrate(&s->bench, s->best, fmin(s->budget / TIMINGS_IN_A_BUDGET, LONGEST_TIMING), error) &&
      bench_time(&s->bench, s->best, &timing, error);
  schedule_listen(NULL);
  if (!ran) return false;
  search_start(&s->search, fixed, fixed, &chosen);
  s->best_rate = timing_rate(timing);
  // What an earlier search found is not lost to a shorter one.
  return schedules_equal(&s->in_force, fixed) ||
         challenge_now(s, search_add(&s->search, &s->in_force), error);
}

// ---- Exploring

// A compiler beside a timing on the same cores would spoil it.
static bool explore_in_turn(Session *s, Error *error) {
  for (int trial; seconds_left(s) > 0 && (trial = search_far(&s->search, ALL_KNOBS)) != SEARCH_NONE;)
    if (!challenge_now(s, trial, error)) return false;
  return true;
}

// Some knobs change the code and some only its launch, so the cheap ones are still turned near the end.
static KnobSet affordable_knobs(const Session *s) {
  KnobSet knobs = 0;
  double left = seconds_left(s);
  for (int k = 0; k < KNOB_COUNT; k++)
    knobs |= (KnobSet)(s->preparing[k].seconds <= left * s->preparing[k].count) << k;
  return knobs;
}

static void prepare_more(Session *s) {
  int most = (int)min64(max64(omp_get_num_procs() - 1, 1), MOST_AHEAD);
  for (int trial;
       s->pending_count < most && (trial = search_far(&s->search, affordable_knobs(s))) != SEARCH_NONE;) {
    Ahead *ahead =
        ahead_start(s->tuner->plan, &s->search.tried[trial].schedule, s->bench.arguments, s->bench.rounds);
    if (!ahead) {
      search_report(&s->search, trial, INFINITY, &(Schedule){0});
      return;
    }
    s->pending[s->pending_count++] = (Pending){ahead, trial};
  }
}

// Of those that are ready, the one that began first.
static Pending *next_ready(Session *s) {
  Pending *ready = NULL;
  for (Pending *p = s->pending; p < s->pending + s->pending_count; p++)
    if (ahead_is_done(p->ahead) && (!ready || p->trial < ready->trial)) ready = p;
  return ready;
}

static bool challenge_prepared(Session *s, Pending *ready, Error *error) {
  Pending taken = *ready;
  *ready = s->pending[--s->pending_count];
  int knob = s->search.tried[taken.trial].knob;
  s->preparing[knob].seconds += ahead_seconds(taken.ahead);
  s->preparing[knob].count++;
  return challenge(s, taken.trial, ahead_finish(taken.ahead, &(Schedule){0}), error);
}

// For a GPU most schedules need code of their own, which takes far longer to compile than to time. So the
// other cores compile while this one times whatever is ready.
static bool explore_ahead(Session *s, Error *error) {
  bool ok = true;
  while (ok && seconds_left(s) > 0 && (prepare_more(s), s->pending_count)) {
    Pending *ready = next_ready(s);
    if (ready)
      ok = challenge_prepared(s, ready, error);
    else
      nanosleep(&(struct timespec){.tv_nsec = POLL_NANOSECONDS}, NULL);
  }
  while (s->pending_count) tuner_abandon(s->tuner, s->pending[--s->pending_count].ahead);
  return ok;
}

// ---- The result

static int by_time(const void *a, const void *b) {
  double x = (*(const Tried *const *)a)->time, y = (*(const Tried *const *)b)->time;
  return (x > y) - (x < y);
}

// Lists the trials that ran and are not the best, the fastest first.
static int rank_losers(const Search *search, const Tried **losers) {
  int count = 0;
  for (int k = 0; k < search->count; k++)
    if (k != search->best && search_is_timed(&search->tried[k])) losers[count++] = &search->tried[k];
  qsort(losers, (size_t)count, sizeof *losers, by_time);
  return count;
}

static bool hold_rematches(Session *s, Error *error) {
  const Search *search = &s->search;
  const Tried *losers[SEARCH_MOST_TRIED];
  int count = (int)min64(rank_losers(search, losers), REMATCHES);
  for (int k = 0; k < count && seconds_left(s) > 0; k++) {
    if (losers[k]->time > CLOSE * search->tried[search->best].time) break;
    if (!challenge_now(s, (int)(losers[k] - search->tried), error)) return false;
  }
  return true;
}

static void list_trials(const Search *search, Trials *trials) {
  const Tried *ranked[SEARCH_MOST_TRIED] = {&search->tried[search->best]};
  double unit = search_is_timed(&search->tried[0]) ? search->tried[0].time : 1;
  trials->origin = search->tried[0].chosen;
  trials->count = 1 + rank_losers(search, ranked + 1);
  for (int k = 0; k < trials->count; k++)
    trials->at[k] = (Trial){ranked[k]->schedule, ranked[k]->time / unit};
}

static bool run_session(Session *s, const Word *arguments, double seconds, Error *error) {
  Plan *plan = s->tuner->plan;
  s->budget = seconds;
  s->deadline = clock_seconds() + (1 - FINAL_SHARE) * seconds;
  if (!bench_open(&s->bench, plan, arguments, NULL, error) || !begin(s, error)) return false;
  if (!(plan_device(plan)->is_host ? explore_in_turn : explore_ahead)(s, error)) return false;
  s->deadline += FINAL_SHARE * seconds;
  return hold_rematches(s, error);
}

typedef struct {
  Tuner *tuner;
  const Word *arguments;
  double seconds;
  Trials *trials;
  Schedule in_force;
  Plan *best;
} Request;

static bool search_schedules(void *data, Error *error) {
  Request *r = data;
  Session *s = calloc(1, sizeof *s);
  if (!s) return fail_memory(error);
  s->tuner = r->tuner;
  s->in_force = r->in_force;
  cache_set_tuning(true);
  bool tuned = run_session(s, r->arguments, r->seconds, error);
  cache_set_tuning(false);
  bench_close(&s->bench);
  if (tuned) list_trials(&s->search, r->trials);
  r->best = s->best;
  free(s);
  return tuned;
}

bool tuner_tune(Tuner *tuner, const Word *arguments, double seconds, Trials *trials, Error *error) {
  SizeClass *class = tuner_class(tuner, arguments);
  bool ready = class || fail_memory(error);
  if (!(plan_is_split(tuner->plan, arguments) ? team_agree(ready, error) : ready) || !class) return false;
  Request request = {tuner, arguments, seconds, trials, *plan_schedule(class->plan), NULL};
  if (!lead_search(&(Sample){tuner->plan, .arguments = arguments}, 1, search_schedules, &request, trials,
                   sizeof *trials, error)) {
    plan_free(request.best);
    return false;
  }
  pthread_mutex_lock(&class->lock);
  class->settled = true;
  class->leading.quiet_calls = 0; // so followers hear of it at the next call
  online_stop(class);
  class_adopt(tuner, class, request.best);
  class_record(tuner, class, arguments);
  pthread_mutex_unlock(&class->lock);
  return true;
}
