// Two addresses are equal when a sum of coefficient * unknown is, with each unknown in an interval. Working
// on addresses rather than subscripts makes views, transposes and borrowed arrays no special case. The
// problem is hard in general, but strides grow like the places of a number: taking the largest first leaves a
// few candidates at each level.
#include "schedule/overlap.h"

#include <stdlib.h>

enum { MAX_UNKNOWNS = 6 * MAX_RANK + 1, SEARCH_STEPS = 2000 };

typedef struct {
  int64_t coefficient; // positive
  Interval value;
  Interval tail; // of the sum from this term on
} Term;

// sum of terms = target, with terms in order of falling coefficient
typedef struct {
  Term term[MAX_UNKNOWNS + 1];
  int count;
  int64_t target;
} Equation;

static void add_term(Equation *e, int64_t coefficient, Interval value) {
  if (coefficient < 0) {
    coefficient = -coefficient;
    value = (Interval){-value.high, -value.low};
  }
  if (coefficient == 0 || value.low == value.high) {
    e->target -= coefficient * value.low;
    return;
  }
  int at = 0;
  while (at < e->count && e->term[at].coefficient > coefficient) at++;
  if (at == e->count || e->term[at].coefficient < coefficient) {
    for (int k = e->count++; k > at; k--) e->term[k] = e->term[k - 1];
    e->term[at] = (Term){.coefficient = coefficient};
  }
  e->term[at].value.low += value.low;
  e->term[at].value.high += value.high;
}

static bool search(const Term *term, int left, int64_t target, int *steps) {
  if (left == 0) return target == 0;
  int64_t first = max64(term->value.low, ceil_div(target - term[1].tail.high, term->coefficient));
  int64_t last = min64(term->value.high, floor_div(target - term[1].tail.low, term->coefficient));
  for (int64_t value = first; value <= last; value++)
    if (--*steps < 0 || search(term + 1, left - 1, target - value * term->coefficient, steps)) return true;
  return false;
}

static bool is_solvable(Equation *e) {
  int64_t divisor = 0;
  e->term[e->count].tail = (Interval){0, 0};
  for (int k = e->count - 1; k >= 0; k--) {
    Term *term = &e->term[k];
    term->tail.low = term[1].tail.low + term->coefficient * term->value.low;
    term->tail.high = term[1].tail.high + term->coefficient * term->value.high;
    divisor = gcd64(divisor, term->coefficient);
  }
  int steps = SEARCH_STEPS;
  return (divisor == 0 || e->target % divisor == 0) && search(e->term, e->count, e->target, &steps);
}

// The values of a subscript in round 0, before any edge.
static Interval first_values(const Subscript *s, const int64_t *count, int rank) {
  Interval values = s->rest;
  for (int a = 0; a < rank; a++)
    *(s->slope[a] < 0 ? &values.low : &values.high) += s->slope[a] * (count[a] - 1);
  return values;
}

// Adds sign * the touch's address, but for the part that follows the counters, which goes in `pace`,
// and the part that follows the round, which goes after it.
static void add_touch(Equation *e, Touch touch, int64_t sign, const int64_t *count, int rank, int64_t *pace) {
  for (int axis = 0; axis < touch.array->rank; axis++) {
    const Subscript *s = &touch.subscripts[axis];
    int64_t stride = sign * touch.array->stride[axis];
    if (s->edge == EDGE_CLAMP) {
      add_term(e, stride, s->range);
      continue;
    }
    for (int a = 0; a < rank; a++)
      if (count[a] > 1) pace[a] += stride * s->slope[a];
    pace[rank] += stride * s->drift;
    e->target -= stride * s->rest.low;
    add_term(e, stride * s->rest_step, (Interval){0, (s->rest.high - s->rest.low) / s->rest_step});
    if (s->edge != EDGE_WRAP) continue;
    Interval unwrapped = first_values(s, count, rank);
    *(s->drift < 0 ? &unwrapped.low : &unwrapped.high) += s->drift * touch.last_round;
    int64_t period = s->span.high - s->span.low + 1;
    Interval turns = {floor_div(unwrapped.low - s->span.low, period),
                      floor_div(unwrapped.high - s->span.low, period)};
    if (turns.low || turns.high) add_term(e, -stride * period, turns);
  }
}

// The strides of a borrowed array may give one cell several subscripts.
static bool has_distinct_cells(const Array *array) {
  int64_t reach = 0;
  for (int k = 0; k < array->rank; k++) {
    int64_t stride = llabs(array->stride[array->order[k]]), steps = array->extent[array->order[k]] - 1;
    if (steps > 0 && stride <= reach) return false;
    reach += steps * stride;
  }
  return true;
}

static bool boxes_are_apart(Touch a, Touch b, const int64_t *count, int rank) {
  for (int axis = 0; a.array == b.array && axis < a.array->rank; axis++) {
    const Subscript *s = &a.subscripts[axis], *t = &b.subscripts[axis];
    bool in_step = s->drift && s->drift == t->drift && !s->edge && !t->edge;
    Interval x = in_step ? first_values(s, count, rank) : s->range;
    Interval y = in_step ? first_values(t, count, rank) : t->range;
    if (x.high < y.low || y.high < x.low) return has_distinct_cells(a.array);
  }
  return false;
}

// With both touches moving alike, the unknowns are the differences of their counters. `axis` is the first on
// which they differ, and `direction` says how.
static bool meet_apart(Equation e, const int64_t *pace, const int64_t *count, int rank, int axis,
                       int direction) {
  add_term(&e, direction * pace[axis], (Interval){1, count[axis] - 1});
  for (int a = axis + 1; a < rank; a++) add_term(&e, pace[a], (Interval){1 - count[a], count[a] - 1});
  return is_solvable(&e);
}

bool touches_meet(Touch a, Touch b, const int64_t *count, int rank, Meeting meeting) {
  int64_t distance = 0, pace_a[MAX_RANK + 1] = {0}, pace_b[MAX_RANK + 1] = {0};
  if (boxes_are_apart(a, b, count, rank) ||
      (a.array != b.array && !arrays_are_near(a.array, b.array, &distance)))
    return false;
  Equation e;
  e.count = 0;
  e.target = distance / cell_bytes(a.array->cell);
  add_touch(&e, a, 1, count, rank, pace_a);
  add_touch(&e, b, -1, count, rank, pace_b);
  add_term(&e, pace_a[rank] + pace_b[rank], (Interval){0, a.last_round});

  bool alike = true;
  for (int axis = 0; axis < rank; axis++) alike &= pace_a[axis] == -pace_b[axis];
  if (meeting == IN_TWO_ITERATIONS && alike) {
    for (int axis = 0; axis < rank; axis++)
      if (count[axis] > 1 &&
          (meet_apart(e, pace_a, count, rank, axis, 1) || meet_apart(e, pace_a, count, rank, axis, -1)))
        return true;
    return false;
  }
  for (int axis = 0; axis < rank; axis++) {
    Interval counter = {0, count[axis] - 1};
    add_term(&e, meeting == IN_ONE_ITERATION ? pace_a[axis] + pace_b[axis] : pace_a[axis], counter);
    if (meeting != IN_ONE_ITERATION) add_term(&e, pace_b[axis], counter);
  }
  return is_solvable(&e);
}

bool arrays_are_near(const Array *a, const Array *b, int64_t *distance) {
  if (!buffers_may_overlap(a->buffer, b->buffer)) return false;
  Interval x, y;
  if (!array_span(a, &x.low, &x.high) || !array_span(b, &y.low, &y.high)) return false;
  int64_t size_a = cell_bytes(a->cell), size_b = cell_bytes(b->cell);
  *distance = (int64_t)((uintptr_t)b->buffer->data - (uintptr_t)a->buffer->data) + b->offset * size_b -
              a->offset * size_a;
  return *distance + y.low * size_b < (x.high + 1) * size_a &&
         x.low * size_a < *distance + (y.high + 1) * size_b;
}

bool arrays_overlap(const Array *a, const Array *b) {
  int64_t distance;
  if (!arrays_are_near(a, b, &distance)) return false;
  // In bytes, since the cells may differ in size.
  int64_t size_a = cell_bytes(a->cell), size_b = cell_bytes(b->cell);
  Equation e = {.target = distance};
  add_term(&e, 1, (Interval){1 - size_b, size_a - 1});
  for (int axis = 0; axis < a->rank; axis++)
    add_term(&e, a->stride[axis] * size_a, (Interval){0, a->extent[axis] - 1});
  for (int axis = 0; axis < b->rank; axis++)
    add_term(&e, -b->stride[axis] * size_b, (Interval){0, b->extent[axis] - 1});
  return is_solvable(&e);
}
