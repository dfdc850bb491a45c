// Which schedule to try next. Each is one move, on one knob, from a schedule that has been timed, and the
// knobs that no move has touched stay with the cost model. The move that promises the best time comes first.
// Any number of trials may be under way at once.
#pragma once

#include "schedule/options.h"

#include <stdint.h>

enum { SEARCH_MOST_TRIED = 512, SEARCH_NONE = -1 };

typedef struct {
  Schedule schedule;
  Schedule told;   // by the cost model, as it ran
  Schedule chosen; // where moves start from; 0 for a knob that does not matter
  bool is_twin;    // an earlier trial came to the same, as when tiles outgrow the grid
  double time;     // as a multiple of the first one's; 0 while under way, and infinite if it cannot run
  int parent, knob, move; // whence it came
  uint64_t spent;         // a bit for each move from here that leads to nothing new
} Tried;

typedef struct {
  Schedule fixed; // by the user; not searched
  int best;       // the caller's to set
  int count, nudges;
  Tried tried[SEARCH_MOST_TRIED];
} Search;

typedef uint32_t KnobSet;
static const KnobSet ALL_KNOBS = UINT32_MAX;

void search_start(Search *search, const Schedule *fixed, const Schedule *first, const Schedule *chosen);

int search_add(Search *search, const Schedule *schedule); // begins a trial, for which there must be room

// Each begins a trial and gives its index, or SEARCH_NONE. Another report may bring more.
int search_near(Search *search);               // one move from the best
int search_far(Search *search, KnobSet knobs); // from any, so that a local optimum does not hold it

void search_report(Search *search, int trial, double time, const Schedule *chosen);
bool search_has_heard(const Search *search, const Schedule *chosen); // from an earlier trial
bool search_is_timed(const Tried *tried);
