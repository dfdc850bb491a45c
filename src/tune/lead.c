#include "tune/lead.h"

#include "base/clock.h"
#include "cache/cache.h"
#include "split/team.h"
#include "tune/class.h"

#include <math.h>
#include <string.h>

bool lead_follows(const Plan *plan, const Word *arguments) {
  return plan_is_split(plan, arguments) && team_in_use()->rank > 0;
}

static bool leads(const Plan *plan, const Word *arguments) {
  return plan_is_split(plan, arguments) && team_in_use()->rank == 0;
}

static bool has_schedule(const Plan *plan, const Schedule *schedule) {
  return plan && schedules_equal(plan_schedule(plan), schedule);
}

// ---- Searches on copies

typedef struct {
  enum { OPEN, OPEN_IN_ORDERS, TRIAL, END } kind;
  int sample;
  Schedule schedule;
  int64_t rounds;
} Command;

static const Sample *led; // by the search under way. A team is used from one thread

bool lead_open(const Bench *bench, const uint8_t (*orders)[MAX_RANK], Error *error) {
  if (!bench->is_split || team_in_use()->rank > 0) return true;
  Command command = {.kind = orders ? OPEN_IN_ORDERS : OPEN};
  while (led[command.sample].arguments != bench->originals) command.sample++;
  return team_tell(&command, sizeof command, error) &&
         (!orders || team_tell((void *)orders, sizeof *orders * (size_t)bench->params->count, error));
}

bool lead_trial(const Bench *bench, const Plan *plan, Error *error) {
  return !bench->is_split || team_in_use()->rank > 0 ||
         team_tell(&(Command){TRIAL, .schedule = *plan_schedule(plan), .rounds = bench->rounds},
                   sizeof(Command), error);
}

typedef struct {
  const Sample *sample;
  Bench bench;
  Plan *plans[2]; // those of a duel, the latest used first
} Follower;

static void leave_bench(Follower *f) {
  bench_close(&f->bench);
  plan_free(f->plans[0]);
  plan_free(f->plans[1]);
  *f = (Follower){0};
}

static void follow_open(Follower *f, const Sample *sample, bool in_orders, Error *error) {
  leave_bench(f);
  f->sample = sample;
  int count = plan_kernel(sample->plan)->params.count;
  uint8_t orders[count][MAX_RANK];
  if (!in_orders || team_tell(orders, sizeof orders, error))
    bench_open(&f->bench, sample->plan, sample->arguments, in_orders ? orders : NULL, error);
}

// A new plan is compiled first, so that the leader's timing does not wait for it.
static void follow_trial(Follower *f, const Command *command, Error *error) {
  Plan *plan = f->plans[1];
  f->bench.rounds = command->rounds;
  if (!has_schedule(f->plans[0], &command->schedule)) {
    if (!has_schedule(plan, &command->schedule)) {
      plan_free(plan);
      Ahead *ahead = ahead_start(f->sample->plan, &command->schedule, f->bench.arguments, command->rounds);
      plan = ahead ? ahead_finish(ahead, &(Schedule){0}) : NULL;
    }
    f->plans[1] = f->plans[0];
    f->plans[0] = plan;
  }
  bench_trial(&f->bench, f->plans[0] ? f->plans[0] : f->sample->plan, &(Timing){0}, &(bool){0}, error);
}

// The leader hears of whatever fails here, and decides whether to go on.
static bool follow_search(const Sample *samples, Error *error) {
  Follower follower = {0};
  Command command;
  bool told;
  cache_set_tuning(true);
  while ((told = team_tell(&command, sizeof command, error)) && command.kind != END) {
    if (command.kind == TRIAL)
      follow_trial(&follower, &command, error);
    else
      follow_open(&follower, &samples[command.sample], command.kind == OPEN_IN_ORDERS, error);
  }
  cache_set_tuning(false);
  leave_bench(&follower);
  return told;
}

bool lead_search(const Sample *samples, int count, bool (*search)(void *data, Error *error), void *data,
                 void *outcome, size_t bytes, Error *error) {
  bool is_split = false;
  for (int k = 0; k < count; k++) is_split |= plan_is_split(samples[k].plan, samples[k].arguments);
  if (!is_split) return search(data, error);
  if (team_in_use()->rank > 0) return follow_search(samples, error) && team_tell(outcome, bytes, error);
  led = samples;
  if (!search(data, error)) return team_agree(false, error);
  return team_tell(&(Command){.kind = END}, sizeof(Command), error) && team_tell(outcome, bytes, error);
}

// ---- Real calls

typedef struct {
  Schedule now, in_force, coming;
  bool is_news, awaited; // as in the leader's Leading
  int64_t quiet_calls;
} Notice;

static bool is_anyone_busy(bool busy, bool *any, Error *error) {
  const Team *team = team_in_use();
  bool all[team->size];
  if (!team_check(team->gather(team, &busy, all, sizeof busy), error)) return false;
  *any = memchr(all, true, sizeof all) != NULL;
  return true;
}

// Telling would slow quick calls, so only one in every millisecond or so takes part.
static int64_t quiet_calls_for(const SizeClass *class) {
  static const double GAP = 1e-3;        // seconds
  enum { BATCH = 16, MOST_BATCHES = 4 }; // the calls that are counted must still reach each multiple of 16
  if (class->settled) return INT64_MAX;
  double each = (clock_seconds() - class->first_call) / (double)max64(class->calls - 1, 1);
  return class->calls > 1 ? BATCH * (int64_t)fmin(GAP / (BATCH * each), MOST_BATCHES) : 0;
}

bool lead_call(SizeClass *class, const Plan *plan, const Word *arguments, Error *error) {
  if (!leads(plan, arguments)) return true;
  Leading *l = &class->leading;
  Notice notice = {*plan_schedule(plan), *plan_schedule(class->plan), l->coming, l->is_news,
                   l->awaited,           quiet_calls_for(class)};
  if (!team_tell(&notice, sizeof notice, error)) return false;
  l->is_news = false;
  l->quiet_calls = notice.quiet_calls;
  return !l->awaited || is_anyone_busy(false, &l->awaited, error);
}

void lead_stop(Leading *leading) {
  if (leading->ahead) plan_free(ahead_finish(leading->ahead, &(Schedule){0}));
  plan_free(leading->challenger);
  leading->ahead = NULL;
  leading->challenger = NULL;
}

// NULL if it cannot be had.
static Plan *challenger_for(const Tuner *tuner, Leading *l, const Schedule *schedule) {
  if (l->ahead) l->challenger = ahead_finish(l->ahead, &(Schedule){0});
  l->ahead = NULL;
  if (has_schedule(l->challenger, schedule)) return l->challenger;
  plan_free(l->challenger);
  return l->challenger = plan_rescheduled(tuner->plan, schedule, &(Error){0});
}

static bool follow_call(Tuner *tuner, SizeClass *class, const Word *arguments, Word *results, Error *error) {
  Leading *l = &class->leading;
  Notice notice;
  if (!team_tell(&notice, sizeof notice, error)) return false;
  l->quiet_calls = notice.quiet_calls;
  if (!has_schedule(class->plan, &notice.in_force)) {
    class_adopt(tuner, class, challenger_for(tuner, l, &notice.in_force));
    l->challenger = NULL;
  }
  if (notice.is_news || notice.quiet_calls == INT64_MAX) lead_stop(l);
  if (notice.is_news) l->ahead = ahead_start(class->plan, &notice.coming, arguments, ROUNDS_AHEAD);
  if (notice.awaited && !is_anyone_busy(l->ahead && !ahead_is_done(l->ahead), &(bool){0}, error))
    return false;
  Plan *challenger = has_schedule(class->plan, &notice.now) ? NULL : challenger_for(tuner, l, &notice.now);
  return plan_run(challenger ? challenger : class->plan, arguments, results, error);
}

bool lead_run(Tuner *tuner, SizeClass *class, const Word *arguments, Word *results, Error *error) {
  if (!class) return team_agree(fail_memory(error), error);
  if (class->leading.quiet_calls == 0)
    return (team_in_use()->rank == 0 ? online_run : follow_call)(tuner, class, arguments, results, error);
  class->leading.quiet_calls--;
  class->calls++;
  return plan_run(class->plan, arguments, results, error);
}
