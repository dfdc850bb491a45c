#include "tune/duel.h"

#include <math.h>

enum { FEWEST_PAIRS = 4, MOST_PAIRS = 9, STANDARD_ERRORS = 5, LAST_STANDARD_ERRORS = 3 };
static const double HOPELESS = 1.25, WORTHWHILE = 0.99, CLEAR = 0.97;

double duel_ratio(const Duel *duel) { return duel->challenger / duel->incumbent; }

// Noise mostly adds time, so the best times must agree with the mean; and one held-up run may not count for
// much.
Verdict duel_judge(Duel *duel, double challenger, double incumbent) {
  int n = ++duel->pairs;
  duel->challenger = n == 1 ? challenger : fmin(duel->challenger, challenger);
  duel->incumbent = n == 1 ? incumbent : fmin(duel->incumbent, incumbent);
  double sample = log(fmin(fmax(challenger / incumbent, 1 / HOPELESS), 1 / WORTHWHILE));
  duel->sum += sample;
  duel->squares += sample * sample;
  if (duel_ratio(duel) > (n == 1 ? HOPELESS : WORTHWHILE)) return DUEL_LOST;
  if (n < FEWEST_PAIRS) return DUEL_OPEN;
  double mean = duel->sum / n, standard_error = sqrt(fmax(duel->squares / n - mean * mean, 0) / (n - 1));
  if (mean + STANDARD_ERRORS * standard_error < 0) return DUEL_WON;
  if (n < MOST_PAIRS) return DUEL_OPEN;
  bool is_ahead = duel_ratio(duel) < CLEAR && mean + LAST_STANDARD_ERRORS * standard_error < 0;
  return duel->is_lenient && is_ahead ? DUEL_WON : DUEL_LOST;
}
