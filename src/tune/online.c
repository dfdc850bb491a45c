// A running simulation tunes itself. Every call runs once, under the plan in force or under a challenger that
// was compiled in the background. All plans give the same bits, so the simulation cannot tell.
#include "base/clock.h"
#include "cache/cache.h"
#include "tune/ahead.h"
#include "tune/bench.h"
#include "tune/class.h"
#include "tune/duel.h"
#include "tune/search.h"

#include <math.h>
#include <stdlib.h>

static const double PATIENCE = 1;           // seconds in the kernel before tuning begins
static const double SHORTEST_SAMPLE = 5e-3; // seconds; quick calls are timed in batches
static const double ALLOWANCE = 0.015;      // of the wall time, that trials may lose
enum { MOST_UNEQUAL_PAIRS = 64 };

struct Online {
  enum { WATCHING, SURVEYING, RESTING, PREPARING, DUELLING } phase;
  int64_t next_look; // the call at which to estimate the time used again
  Search search;
  int trial; // the challenger's, or SEARCH_NONE for the cost model's last stand
  Ahead *ahead;
  Plan *challenger;
  Schedule chosen; // under the challenger, or while surveying under the incumbent
  Duel duel;
  Timing sample[2]; // the challenger's, then the incumbent's
  bool is_warm;     // the challenger has run
  int unequal_pairs;
  double lost;       // seconds, less what challengers have gained
  bool has_improved; // so the last challenger will be the cost model's own schedule
};

// `timing` may be NULL.
static bool run(SizeClass *class, Plan *plan, const Word *arguments, Word *results, Timing *timing,
                Error *error) {
  return lead_call(class, plan, arguments, error) &&
         (timing ? time_call(plan, arguments, results, &(Probe){0}, timing, error)
                 : plan_run(plan, arguments, results, error));
}

void online_stop(SizeClass *class) {
  Online *online = class->online;
  if (!online) return;
  if (online->ahead) plan_free(ahead_finish(online->ahead, &online->chosen));
  plan_free(online->challenger);
  free(online);
  class->online = NULL;
}

static void settle(Tuner *tuner, SizeClass *class, const Word *arguments) {
  class->settled = true;
  online_stop(class);
  class_record(tuner, class, arguments);
}

// `ratio` is the challenger's time over the incumbent's.
static void report(Online *online, double ratio) {
  Search *search = &online->search;
  if (online->trial != SEARCH_NONE)
    search_report(search, online->trial, search->tried[search->best].time * ratio, &online->chosen);
  online->phase = RESTING;
}

static void prepare(SizeClass *class, const Schedule *schedule, const Word *arguments) {
  Online *online = class->online;
  online->ahead = ahead_start(class->plan, schedule, arguments, ROUNDS_AHEAD);
  online->phase = PREPARING;
  class->leading.coming = *schedule;
  class->leading.is_news = class->leading.awaited = plan_is_split(class->plan, arguments);
  if (!online->ahead) report(online, INFINITY);
}

static void call_next_challenger(Tuner *tuner, SizeClass *class, const Word *arguments) {
  Online *online = class->online;
  online->trial = search_near(&online->search);
  if (online->trial != SEARCH_NONE) {
    prepare(class, &online->search.tried[online->trial].schedule, arguments);
  } else if (online->has_improved) {
    online->has_improved = false;
    prepare(class, &(Schedule){0}, arguments);
  } else {
    settle(tuner, class, arguments);
  }
}

static void begin_duel(Online *online) {
  online->challenger = ahead_finish(online->ahead, &online->chosen);
  online->ahead = NULL;
  online->duel = (Duel){0};
  online->is_warm = false;
  online->sample[0] = online->sample[1] = (Timing){0};
  online->phase = DUELLING;
  if (!online->challenger) report(online, INFINITY);
}

static void end_duel(Tuner *tuner, SizeClass *class, bool won, const Word *arguments) {
  Online *online = class->online;
  Plan *challenger = online->challenger;
  online->challenger = NULL;
  report(online, online->duel.pairs ? duel_ratio(&online->duel) : INFINITY);
  if (!won) {
    plan_free(challenger);
    return;
  }
  online->has_improved = online->trial != SEARCH_NONE;
  if (online->has_improved) online->search.best = online->trial;
  class_adopt(tuner, class, challenger);
  class_record(tuner, class, arguments);
}

// Calls that do different amounts of work, such as different numbers of steps, say nothing about each other.
static Verdict judge_pair(Online *online) {
  Timing challenger = online->sample[0], incumbent = online->sample[1];
  online->sample[0] = online->sample[1] = (Timing){0};
  online->lost += challenger.seconds - timing_rate(incumbent) * (challenger.work + 1);
  double calls_alike = challenger.work / challenger.calls / (incumbent.work / incumbent.calls + 1);
  if (calls_alike > 0.8 && calls_alike < 1.25)
    return duel_judge(&online->duel, timing_rate(challenger), timing_rate(incumbent));
  return ++online->unequal_pairs > MOST_UNEQUAL_PAIRS ? DUEL_LOST : DUEL_OPEN;
}

static bool run_duel(Tuner *tuner, SizeClass *class, const Word *arguments, Word *results, Error *error) {
  Online *online = class->online;
  bool challenges = online->sample[0].seconds < SHORTEST_SAMPLE;
  cache_set_tuning(challenges);
  schedule_listen(challenges ? &online->chosen : NULL);
  bool succeeded = run(class, challenges ? online->challenger : class->plan, arguments, results,
                       &online->sample[!challenges], error);
  schedule_listen(NULL);
  cache_set_tuning(false);
  if (!online->is_warm && online->sample[0].seconds < COLD_START) online->sample[0] = (Timing){0};
  online->is_warm = true;
  Verdict verdict = online->sample[1].seconds < SHORTEST_SAMPLE ? DUEL_OPEN : judge_pair(online);
  if (verdict != DUEL_OPEN) end_duel(tuner, class, verdict == DUEL_WON, arguments);
  return succeeded;
}

// Timing a call makes the host wait for a GPU, so only a few are timed, and none in the first second.
static bool watch(SizeClass *class, const Word *arguments, Word *results, Error *error) {
  Online *online = class->online;
  Timing timing = {0};
  if (class->calls < online->next_look) return run(class, class->plan, arguments, results, NULL, error);
  online->next_look = class->calls + class->calls / 2;
  if (!run(class, class->plan, arguments, results, &timing, error)) return false;
  if (timing.seconds * (double)class->calls < PATIENCE) return true;
  // A plan says what its cost model chose only as it is first run, so a fresh copy of it is made.
  online->ahead = ahead_start(class->plan, plan_schedule(class->plan), arguments, ROUNDS_AHEAD);
  online->phase = online->ahead ? SURVEYING : WATCHING;
  return true;
}

static bool survey(SizeClass *class, const Word *arguments, Word *results, Error *error) {
  Online *online = class->online;
  plan_free(ahead_finish(online->ahead, &online->chosen));
  online->ahead = NULL;
  schedule_listen(&online->chosen);
  bool succeeded = run(class, class->plan, arguments, results, NULL, error);
  schedule_listen(NULL);
  search_start(&online->search, &(Schedule){0}, plan_schedule(class->plan), &online->chosen);
  online->phase = RESTING;
  return succeeded;
}

static bool is_due(SizeClass *class) {
  int64_t calls = ++class->calls;
  if (calls == 1) class->first_call = clock_seconds();
  bool looks = calls > 1 && (calls <= 16 || calls % 16 == 0);
  if (!class->online && looks && clock_seconds() - class->first_call >= PATIENCE)
    class->online = calloc(1, sizeof(Online));
  return class->online != NULL;
}

bool online_run(Tuner *tuner, SizeClass *class, const Word *arguments, Word *results, Error *error) {
  if (class->settled || !is_due(class)) return run(class, class->plan, arguments, results, NULL, error);
  Online *online = class->online;
  if (online->phase == WATCHING) return watch(class, arguments, results, error);
  if (online->phase == SURVEYING && ahead_is_done(online->ahead))
    return survey(class, arguments, results, error);
  if (online->phase == PREPARING && ahead_is_done(online->ahead) && !class->leading.awaited)
    begin_duel(online);
  if (online->phase == DUELLING) return run_duel(tuner, class, arguments, results, error);
  if (online->phase == RESTING && online->lost < ALLOWANCE * (clock_seconds() - class->first_call))
    call_next_challenger(tuner, class, arguments);
  return run(class, class->plan, arguments, results, NULL, error);
}
