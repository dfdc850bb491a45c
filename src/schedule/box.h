// Boxes of cells, and regions made of them.
#pragma once

#include "schedule/survey.h"

static inline int64_t interval_length(Interval a) { return max64(0, a.high - a.low + 1); }
static inline Interval interval_meet(Interval a, Interval b) {
  return (Interval){max64(a.low, b.low), min64(a.high, b.high)};
}
static inline Interval interval_shift(Interval a, int64_t by) { return (Interval){a.low + by, a.high + by}; }
// Neither may be empty, unless it is NO_INTERVAL.
static inline Interval interval_hull(Interval a, Interval b) {
  return (Interval){min64(a.low, b.low), max64(a.high, b.high)};
}
#define NO_INTERVAL ((Interval){INT64_MAX / 4, INT64_MIN / 4})

typedef struct {
  int rank;
  Interval along[MAX_RANK];
} Box;

Box box_of(const Array *array);
Box box_none(int rank); // its hull with another is that one
bool box_is_empty(const Box *box);
bool box_holds(const Box *outer, const Box *inner); // `inner` is not empty
double box_volume(const Box *box);
Box box_meet(const Box *a, const Box *b);
Box box_hull(const Box *a, const Box *b);

// Splits what lies in `box` but outside `hole` into boxes that do not overlap, and gives their number.
// `order` lists the axes, fastest first: the pieces keep rows whole where they can.
int box_subtract(const Box *box, const Box *hole, const uint8_t *order, Box pieces[2 * MAX_RANK]);

// Boxes that do not overlap.
typedef struct {
  VEC(Box) boxes;
  const uint8_t *order;
} Region;

void region_add(Arena *arena, Region *region, const Box *box);
void region_remove(Arena *arena, Region *region, const Box *box);
double region_volume_in(const Region *region, const Box *box);
