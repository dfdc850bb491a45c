#include "tune/search.h"

#include <math.h>
#include <stdlib.h>

static const double FACTORS[] = {2, 0.5, 1.5, 0.75};
enum {
  FACTOR_COUNT = sizeof FACTORS / sizeof *FACTORS,
  LONG_FACTORS = 2,
  MOVES = FACTOR_COUNT * KNOB_COUNT,
  LONG_ROW = 256,
  LARGEST_VALUE = 1 << 20
};
_Static_assert(MOVES <= 64, "Tried.spent has a bit for each move");

// What a move that has never been made is taken to do to the time.
static const double REPEATED_GAIN = 0.97, LONG_STEP = 1.01, SHORT_STEP = 1.02, RETREAT = 1.08;
static const double FAR_BEHIND = 1.6; // the best time: no move from there will catch up

static int knob_of(int move) { return move / FACTOR_COUNT; }
static bool is_long(int move) { return move % FACTOR_COUNT < LONG_FACTORS; }

// Values within a seventh of each other are not worth a trial each.
static bool alike(const Schedule *a, const Schedule *b) {
  for (int k = 0; k < KNOB_COUNT; k++)
    if (7 * llabs((long long)a->knob[k] - b->knob[k]) > abs(a->knob[k])) return false;
  return true;
}

void search_start(Search *search, const Schedule *fixed, const Schedule *first, const Schedule *chosen) {
  search->fixed = *fixed;
  search->best = search->nudges = 0;
  search->count = 1;
  search->tried[0] = (Tried){.schedule = *first, .move = SEARCH_NONE};
  search_report(search, 0, 1, chosen);
}

bool search_has_heard(const Search *search, const Schedule *chosen) {
  for (const Tried *tried = search->tried; tried < search->tried + search->count; tried++)
    if (search_is_timed(tried) && schedules_equal(&tried->told, chosen)) return true;
  return false;
}

void search_report(Search *search, int trial, double time, const Schedule *chosen) {
  Tried *tried = &search->tried[trial];
  if (tried->time == 0) {
    tried->is_twin = search_has_heard(search, chosen);
    tried->told = *chosen;
    for (int k = 0; k < KNOB_COUNT; k++)
      tried->chosen.knob[k] =
          chosen->knob[k] && tried->schedule.knob[k] ? tried->schedule.knob[k] : chosen->knob[k];
  }
  tried->time = time;
}

int search_add(Search *search, const Schedule *schedule) {
  search->tried[search->count] = (Tried){*schedule, .move = SEARCH_NONE};
  return search->count++;
}

bool search_is_timed(const Tried *tried) { return tried->time > 0 && isfinite(tried->time); }

// ---- Moves

// The value that the move gives its knob, or 0 if it does not apply. The fastest axis is cut in whole vectors
// and warps, so its knobs only double and halve; and no more threads are tried than the process was given.
static int turned(const Search *search, const Tried *from, int move) {
  int knob = knob_of(move), now = from->chosen.knob[knob];
  double factor = FACTORS[move % FACTOR_COUNT];
  if (search->fixed.knob[knob]) return 0;
  if (knob_is_switch(knob)) return move % FACTOR_COUNT ? 0 : -now;
  if (knob == KNOB_threads && factor != 0.5) return 0;
  // Whole rows are often best, and lie beyond worse tiles.
  if (knob == KNOB_tile_x && now >= LONG_ROW && move % FACTOR_COUNT == LONG_FACTORS)
    factor = 16;
  else if ((knob == KNOB_block_x || knob == KNOB_tile_x) && !is_long(move))
    return 0;
  int next = (int)fmin(round(now * factor), LARGEST_VALUE);
  return next == now ? 0 : next;
}

static bool has_been_at(const Search *search, const Tried *next,
                        bool (*same)(const Schedule *, const Schedule *)) {
  for (const Tried *old = search->tried; old < search->tried + search->count; old++)
    if (same(&old->schedule, &next->schedule) || same(&old->chosen, &next->chosen)) return true;
  return false;
}

// False if the move does not apply, or leads where the search has been.
static bool make_move(const Search *search, int parent, int move, Tried *next) {
  const Tried *from = &search->tried[parent];
  int value = turned(search, from, move);
  if (!value) return false;
  *next =
      (Tried){from->schedule, .chosen = from->chosen, .parent = parent, .knob = knob_of(move), .move = move};
  next->schedule.knob[knob_of(move)] = next->chosen.knob[knob_of(move)] = value;
  return !has_been_at(search, next, alike);
}

static double guess(const Search *search, const Tried *from, int move) {
  int knob = knob_of(move);
  if (from->move == move && from->time < search->tried[from->parent].time) return REPEATED_GAIN;
  if (knob == KNOB_threads || (knob == KNOB_fuse && from->chosen.fuse > 0)) return RETREAT;
  return is_long(move) || knob == KNOB_tile_x ? LONG_STEP : SHORT_STEP;
}

// The time that a move promises. The same change of the same knob elsewhere says half of what it will do
// here, since knobs interact. While one is under way this one waits: both would compile the same code.
static double promise(const Search *search, const Tried *from, int move) {
  int knob = knob_of(move), seen = 0;
  double effects = 0;
  for (const Tried *other = search->tried + 1; other < search->tried + search->count; other++) {
    const Tried *parent = &search->tried[other->parent];
    if (other->move != move || parent->chosen.knob[knob] != from->chosen.knob[knob]) continue;
    if (other->time == 0) return INFINITY;
    effects += log(fmin(other->time / parent->time, 2));
    seen++;
  }
  double start = fmax(from->time, search->tried[search->best].time); // a loser's lower time was luck
  return start * (seen ? SHORT_STEP * exp(effects / seen / 2) : guess(search, from, move));
}

static bool is_worth_leaving(const Search *search, const Tried *from) {
  const Tried *best = &search->tried[search->best];
  return from == best || (search_is_timed(from) && !from->is_twin && from->time < FAR_BEHIND * best->time);
}

static int begin_most_promising(Search *search, int first, int end, KnobSet knobs) {
  if (search->count == SEARCH_MOST_TRIED) return SEARCH_NONE;
  double least = INFINITY;
  for (int parent = first; parent < end; parent++) {
    Tried *from = &search->tried[parent], next;
    for (int move = 0; move < MOVES && is_worth_leaving(search, from); move++) {
      if (from->spent >> move & 1 || !(knobs >> knob_of(move) & 1)) continue;
      double time = turned(search, from, move) ? promise(search, from, move) : 0;
      if (time >= least) continue;
      if (make_move(search, parent, move, &next))
        least = time, search->tried[search->count] = next;
      else
        from->spent |= UINT64_C(1) << move;
    }
  }
  return isfinite(least) ? search->count++ : SEARCH_NONE;
}

int search_near(Search *search) {
  return begin_most_promising(search, search->best, search->best + 1, ALL_KNOBS);
}

// The time is jagged in the length of a tile, as whole tiles fit the grid and the device. So some trials take
// the best schedule with a length nearby, spread evenly by the golden ratio.
static int begin_nudge(Search *search, KnobSet knobs) {
  enum { SHORTEST = 16, ATTEMPTS = 8 };
  const Tried *best = &search->tried[search->best];
  for (int attempt = 0; attempt < ATTEMPTS && search->count < SEARCH_MOST_TRIED; attempt++) {
    int n = ++search->nudges, knob = n % 2 ? KNOB_tile_z : KNOB_tile_y, now = best->chosen.knob[knob];
    if (now < SHORTEST || search->fixed.knob[knob] || !(knobs >> knob & 1)) continue;
    Tried next = {best->schedule, .chosen = best->chosen, .parent = search->best, .knob = knob,
                  .move = SEARCH_NONE};
    int value = (int)fmin(round(now * exp2(2 * fmod(n * 0.618034, 1) - 1)), LARGEST_VALUE);
    next.schedule.knob[knob] = next.chosen.knob[knob] = value;
    if (has_been_at(search, &next, schedules_equal)) continue;
    search->tried[search->count] = next;
    return search->count++;
  }
  return SEARCH_NONE;
}

int search_far(Search *search, KnobSet knobs) {
  enum { FIRST_NUDGE = 24, NUDGE_EVERY = 3 };
  bool nudges = search->count >= FIRST_NUDGE && search->count % NUDGE_EVERY == 0;
  int trial = nudges ? begin_nudge(search, knobs) : SEARCH_NONE;
  return trial != SEARCH_NONE ? trial : begin_most_promising(search, 0, search->count, knobs);
}
