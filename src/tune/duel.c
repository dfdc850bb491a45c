#include "tune/duel.h"

#include <math.h>

enum { FEWEST_PAIRS = 4, MOST_PAIRS = 9, STANDARD_ERRORS = 5 };
static const double HOPELESS = 1.25, WORTHWHILE = 0.99;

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
  return mean + STANDARD_ERRORS * standard_error < 0 ? DUEL_WON : n < MOST_PAIRS ? DUEL_OPEN : DUEL_LOST;
}
