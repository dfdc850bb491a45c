// Decides from noisy timings whether a challenger beats the incumbent.
//
// The two are timed in turn, so that a machine that slows down for a while slows both. The burden of proof is
// on the challenger: it loses as soon as it looks no better, and wins only by a margin far beyond the noise.
#pragma once

#include <stdbool.h>

typedef struct {
  bool is_lenient; // a challenger that is well ahead at the end wins, as a wrong win can be undone
  int pairs;
  double challenger, incumbent; // their best times
  double sum, squares;          // of the logarithms of the ratios
} Duel;                         // zero is a new one

typedef enum { DUEL_OPEN, DUEL_WON, DUEL_LOST } Verdict;

Verdict duel_judge(Duel *duel, double challenger, double incumbent); // times for equal work
double duel_ratio(const Duel *duel);                                 // of their best times
