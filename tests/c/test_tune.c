#include "base/settings.h"
#include "random.h"
#include "scratch.h"
#include "tune/duel.h"
#include "tune/records.h"
#include "tune/search.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

// Mostly within that fraction, and now and then held up for as long again.
static double noisy(uint64_t *seed, double seconds, double noise) {
  double jitter = (double)(random_between(seed, -1000, 1000) + random_between(seed, -1000, 1000)) / 2000;
  return seconds * (1 + 2 * noise * jitter) * (random_between(seed, 0, 19) ? 1 : 2);
}

static int wins_in_a_thousand(double ratio, double noise, bool is_lenient) {
  uint64_t seed = 1;
  int wins = 0;
  for (int k = 0; k < 1000; k++) {
    Duel duel = {.is_lenient = is_lenient};
    Verdict verdict = DUEL_OPEN;
    while (verdict == DUEL_OPEN)
      verdict = duel_judge(&duel, noisy(&seed, ratio, noise), noisy(&seed, 1, noise));
    wins += verdict == DUEL_WON;
  }
  return wins;
}

Test(tune, noise_seldom_lets_a_slower_challenger_win) {
  cr_assert_eq(wins_in_a_thousand(1.05, 0.01, false), 0);
  cr_assert_leq(wins_in_a_thousand(1.05, 0.1, false), 10);
  cr_assert_leq(wins_in_a_thousand(1.2, 0.2, false), 5);
  cr_assert_geq(wins_in_a_thousand(0.9, 0.01, false), 650);
  cr_assert_leq(wins_in_a_thousand(1.05, 0.05, true), 5);
  cr_assert_geq(wins_in_a_thousand(0.9, 0.05, true), 800);
}

static double landscape(const Schedule *s) {
  return fabs(log((s->depth ? s->depth : 2) / 12.0)) + fabs(log((s->tile_y ? s->tile_y : 64) / 16.0)) +
         (s->stream > 0 ? 0 : 1);
}

static void report(Search *search, int trial, double time) {
  Schedule told = search->tried[trial].chosen;
  search_report(search, trial, time, &told);
  if (time < search->tried[search->best].time) search->best = trial;
}

static const char *best_text(const Search *search) {
  static ScheduleText text;
  text = schedule_text(&search->tried[search->best].schedule);
  return text.text;
}

Test(tune, the_search_climbs_along_the_knobs_that_matter) {
  static Search search;
  Schedule chosen = {.depth = 2, .tile_y = 64, .stream = -1, .threads = 8}, fixed = {.threads = 8};
  search_start(&search, &fixed, &fixed, &chosen);
  for (int trial; (trial = search_near(&search)) != SEARCH_NONE;) {
    const Schedule *candidate = &search.tried[trial].schedule;
    cr_assert(candidate->threads == 8 && candidate->strip == 0);
    report(&search, trial, (1 + landscape(candidate)) / (1 + landscape(&fixed)));
  }
  cr_assert_str_eq(best_text(&search), "depth = 12, tile_y = 16, stream = true, threads = 8");
  cr_assert_lt(search.count, 30);
}

// Deeper blocks pay only with narrower tiles, and either change alone is a loss.
static double ridge(const Schedule *chosen) {
  if (chosen->depth == 8 && chosen->tile_x == 64) return 0.8;
  return 1 + 0.1 * fabs(log2(chosen->depth / 4.0)) + 0.1 * fabs(log2(chosen->tile_x / 128.0));
}

Test(tune, the_search_leaves_a_local_optimum_with_several_trials_under_way) {
  static Search search;
  search_start(&search, &(Schedule){0}, &(Schedule){0}, &(Schedule){.depth = 4, .tile_x = 128});
  for (int reported = 1; reported < 30; reported++) {
    while (search.count < reported + 4 && search_far(&search, ALL_KNOBS) != SEARCH_NONE) continue;
    cr_assert_lt(reported, search.count);
    report(&search, reported, ridge(&search.tried[reported].chosen));
  }
  cr_assert_str_eq(best_text(&search), "depth = 8, tile_x = 64");
  cr_assert_eq(search_far(&search, 1 << KNOB_strip), SEARCH_NONE);
}

Test(tune, the_search_finds_the_few_good_lengths_of_a_tile) {
  static Search search;
  search_start(&search, &(Schedule){0}, &(Schedule){0}, &(Schedule){.depth = 8, .tile_z = 512});
  for (int trial; search.count < 90 && (trial = search_far(&search, ALL_KNOBS)) != SEARCH_NONE;) {
    const Schedule *chosen = &search.tried[trial].chosen;
    report(&search, trial,
           1 + 0.1 * fabs(log2(chosen->depth / 8.0)) + 0.01 * fabs(log2(chosen->tile_z / 512.0)) -
               (chosen->tile_z % 10 == 7 ? 0.1 : 0));
  }
  cr_assert_eq(search.tried[search.best].chosen.tile_z % 10, 7);
}

Test(tune, the_search_ends_where_a_knob_stops_mattering) {
  static Search search;
  search_start(&search, &(Schedule){0}, &(Schedule){0}, &(Schedule){.tile_x = 32});
  for (int trial; (trial = search_far(&search, ALL_KNOBS)) != SEARCH_NONE;) {
    int asked = search.tried[trial].schedule.tile_x;
    search_report(&search, trial, 1, &(Schedule){.tile_x = asked < 16 ? 16 : asked > 64 ? 64 : asked});
  }
  cr_assert_eq(search.count, 5);
}

Test(tune, a_schedule_reads_back) {
  Schedule schedule;
  cr_assert(schedule_parse("fuse = false, depth = 12, block_x = 64", &schedule));
  cr_assert_str_eq(schedule_text(&schedule).text, "fuse = false, depth = 12, block_x = 64");
  cr_assert_not(schedule_parse("width = 3", &schedule));
  cr_assert_not(schedule_parse("fuse = 3", &schedule));
  cr_assert_not(schedule_parse("depth = -3", &schedule));
}

Test(tune, records_survive_concurrent_writers, .init = scratch_enter, .fini = scratch_leave) {
  enum { WRITERS = 8, EACH = 50 };
  Error error;
  cr_assert(setting_set("WEFT_TUNE_FILE", "tuning.txt", &error));
  char key[32], value[32];
  for (int writer = 0; writer < WRITERS; writer++) {
    if (fork() != 0) continue;
    for (int k = 0; k < 2 * EACH; k++) {
      snprintf(key, sizeof key, "key %d", writer * EACH + k % EACH);
      snprintf(value, sizeof value, "value %d", k);
      records_put(key, value);
    }
    _exit(0);
  }
  while (wait(NULL) > 0) continue;
  RecordText found;
  for (int k = 0; k < WRITERS * EACH; k++) {
    snprintf(key, sizeof key, "key %d", k);
    snprintf(value, sizeof value, "value %d", EACH + k % EACH);
    cr_assert(records_get(key, &found));
    cr_assert_str_eq(found.text, value);
  }
  cr_assert_not(records_get("key", &found));
}

Test(tune, a_record_of_the_first_format_opens, .init = scratch_enter, .fini = scratch_leave) {
  Error error;
  cr_assert(setting_set("WEFT_TUNE_FILE", "tuning.txt", &error));
  FILE *file = fopen("tuning.txt", "w");
  fputs("weft-tuning-1 | a key | tuned: depth = 4 | 1d6e770d\r\n"
        "weft-tuning-1 | a key | tuned: depth = 5 | 1d6e770d\n"
        "weft-tuning-2 | a key | tuned: depth = 4 | 1d6e770d\n"
        "weft-tuning-1 | a key | tuned: dep",
        file);
  fclose(file);
  RecordText found;
  cr_assert(records_get("a key", &found));
  cr_assert_str_eq(found.text, "tuned: depth = 4");
}
