// Which schedule to try next. It climbs from the cost model's choice, one knob at a time, and leaves the
// knobs that it has not moved to the cost model.
#pragma once

#include "schedule/options.h"

#include <stdint.h>

enum { SEARCH_MOST_TRIED = 512 };

typedef struct {
  Schedule fixed;  // by the user; not searched
  Schedule best;   // so far
  Schedule chosen; // the values in force under `best`; 0 for a knob that does not matter
  int move;        // the next to try
  int since_gain;  // moves that have failed in a row
  uint64_t random;
  int tried_count;
  Schedule tried[SEARCH_MOST_TRIED];
} Search;

void search_start(Search *search, const Schedule *fixed, const Schedule *best, const Schedule *chosen);
bool search_step(Search *search, Schedule *candidate); // false once no single step gains
bool search_leap(Search *search, Schedule *candidate); // several knobs at random, to leave a local optimum
void search_accept(Search *search, const Schedule *candidate, const Schedule *chosen);
