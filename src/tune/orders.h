// Finds the storage order that suits a set of kernels best, by timing each on copies of its arguments.
#pragma once

#include "runtime/plan.h"

enum { MOST_ORDERS = 24 };

// A typical call of one kernel.
typedef struct {
  Plan *plan;
  const Word *arguments;
  // Per argument and axis: its dimension, from 1, or 0 for an axis that goes slowest. An array that has only
  // zeros keeps its order.
  uint8_t (*dimensions)[MAX_RANK];
  double weight; // its share of the time, in any unit; 0 to count it once, at the time that it takes
} Sample;

typedef struct {
  uint8_t order[MAX_RANK]; // the dimensions, fastest first
  double time;             // as a multiple of that in the orders that the arrays have now
} OrderTrial;

typedef struct {
  OrderTrial at[MOST_ORDERS]; // the fastest first
  int count;
} OrderTrials;

// Every dimension gets its turn as the fastest, even if that takes longer than `seconds`.
bool tune_orders(const Sample *samples, int count, int dimensions, double seconds, OrderTrials *trials,
                 Error *error);

// An array's axes, fastest first, under an order of dimensions.
void order_axes(const Array *array, const uint8_t *dimension, const uint8_t *order, uint8_t *axes);
