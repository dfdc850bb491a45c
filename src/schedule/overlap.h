// Can two accesses of a launch touch the same cell?
#pragma once

#include "schedule/survey.h"

typedef struct {
  const Array *array;
  const Subscript *subscripts;
  int64_t last_round; // of a drift. Only touches of the same round can meet
} Touch;

typedef enum { IN_ANY_ITERATIONS, IN_ONE_ITERATION, IN_TWO_ITERATIONS } Meeting;

// "No" is certain; "yes" may mean that it was too hard to tell. The cells must be of one size.
bool touches_meet(Touch a, Touch b, const int64_t *count, int rank, Meeting meeting);

// Do the stretches of memory that the arrays lie in intersect? If so, `distance` is from a's address to b's,
// in bytes.
bool arrays_are_near(const Array *a, const Array *b, int64_t *distance);
bool arrays_overlap(const Array *a, const Array *b);
