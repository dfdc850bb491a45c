#include "tune/search.h"

#include <math.h>
#include <string.h>

// Every knob takes the long steps before any takes the short ones.
static const double FACTORS[] = {2, 0.5, 4.0 / 3, 0.75};
enum {
  FACTOR_COUNT = sizeof FACTORS / sizeof *FACTORS,
  MOVES = FACTOR_COUNT * KNOB_COUNT,
  LARGEST_VALUE = 1 << 20
};

static bool remember(Search *search, const Schedule *candidate) {
  for (int k = 0; k < search->tried_count; k++)
    if (memcmp(&search->tried[k], candidate, sizeof *candidate) == 0) return false;
  if (search->tried_count == SEARCH_MOST_TRIED) return false;
  search->tried[search->tried_count++] = *candidate;
  return true;
}

void search_start(Search *search, const Schedule *fixed, const Schedule *best, const Schedule *chosen) {
  search->fixed = *fixed;
  search->move = search->tried_count = 0;
  search->random = 1;
  search_accept(search, best, chosen);
  remember(search, best);
}

// The fastest axis is cut in whole vectors and warps, so its knobs only double and halve; and no more threads
// are tried than the process was given.
static bool may_scale(const Search *search, int knob, double factor) {
  if (knob == KNOB_threads) return factor == 0.5 || (factor == 2 && search->best.threads > 0);
  return (knob != KNOB_block_x && knob != KNOB_tile_x) || factor == 2 || factor == 0.5;
}

static bool turn(const Search *search, Schedule *candidate, int knob, double factor) {
  int now = search->chosen.knob[knob];
  if (!now || search->fixed.knob[knob] || !may_scale(search, knob, factor)) return false;
  int next = knob_is_switch(knob) ? -now : (int)fmin(round(now * factor), LARGEST_VALUE);
  if (next == now || next == 0) return false;
  candidate->knob[knob] = next;
  return true;
}

bool search_step(Search *search, Schedule *candidate) {
  while (search->since_gain++ < MOVES) {
    int move = search->move++ % MOVES;
    *candidate = search->best;
    bool turned =
        turn(search, candidate, move / 2 % KNOB_COUNT, FACTORS[move / (2 * KNOB_COUNT) * 2 + move % 2]);
    if (turned && remember(search, candidate)) return true;
  }
  return false;
}

static int random_below(Search *search, int limit) {
  search->random = search->random * 6364136223846793005u + 1442695040888963407u;
  return (int)((search->random >> 33) % (uint64_t)limit);
}

bool search_leap(Search *search, Schedule *candidate) {
  enum { ATTEMPTS = 200 };
  for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
    *candidate = search->best;
    for (int knob = 0; knob < KNOB_COUNT; knob++) {
      double factor = FACTORS[random_below(search, FACTOR_COUNT)];
      bool leaps = random_below(search, knob_is_switch(knob) || knob == KNOB_threads ? 8 : 2) == 0;
      if (leaps) turn(search, candidate, knob, random_below(search, 3) ? factor : factor * factor);
    }
    if (remember(search, candidate)) return true;
  }
  return false;
}

void search_accept(Search *search, const Schedule *candidate, const Schedule *chosen) {
  search->best = *candidate;
  for (int k = 0; k < KNOB_COUNT; k++)
    search->chosen.knob[k] = candidate->knob[k] ? candidate->knob[k] : chosen->knob[k];
  search->since_gain = 0;
  if (search->move > 0) search->move--; // what has just paid may pay again
}
