// The algebra of boxes and regions.
#include "schedule/box.h"

Box box_of(const Array *array) {
  Box box;
  box.rank = array->rank;
  for (int d = 0; d < MAX_RANK; d++) box.along[d] = (Interval){0, d < box.rank ? array->extent[d] - 1 : 0};
  return box;
}

Box box_none(int rank) {
  Box box;
  box.rank = rank;
  for (int d = 0; d < MAX_RANK; d++) box.along[d] = NO_INTERVAL;
  return box;
}

bool box_is_empty(const Box *box) {
  for (int d = 0; d < box->rank; d++)
    if (box->along[d].high < box->along[d].low) return true;
  return false;
}

bool box_holds(const Box *outer, const Box *inner) {
  for (int d = 0; d < outer->rank; d++)
    if (inner->along[d].low < outer->along[d].low || inner->along[d].high > outer->along[d].high)
      return false;
  return true;
}

double box_volume(const Box *box) {
  double volume = 1;
  for (int d = 0; d < box->rank; d++) volume *= (double)interval_length(box->along[d]);
  return volume;
}

Box box_meet(const Box *a, const Box *b) {
  Box meet = *a;
  for (int d = 0; d < a->rank; d++) meet.along[d] = interval_meet(a->along[d], b->along[d]);
  return meet;
}

Box box_hull(const Box *a, const Box *b) {
  Box hull = *a;
  for (int d = 0; d < a->rank; d++) hull.along[d] = interval_hull(a->along[d], b->along[d]);
  return hull;
}

int box_subtract(const Box *box, const Box *hole, const uint8_t *order, Box pieces[2 * MAX_RANK]) {
  if (box_is_empty(box)) return 0;
  Box rest = *box, meet = box_meet(box, hole);
  if (box_is_empty(&meet)) {
    pieces[0] = *box;
    return 1;
  }
  int count = 0;
  for (int i = box->rank - 1; i >= 0; i--) {
    int d = order[i];
    Interval sides[] = {{rest.along[d].low, meet.along[d].low - 1},
                        {meet.along[d].high + 1, rest.along[d].high}};
    for (int side = 0; side < 2; side++) {
      if (!interval_length(sides[side])) continue;
      pieces[count] = rest;
      pieces[count++].along[d] = sides[side];
    }
    rest.along[d] = meet.along[d];
  }
  return count;
}

// Whether two boxes that do not overlap make up one box.
static bool abut(const Box *a, const Box *b) {
  int differing = 0;
  for (int d = 0; d < a->rank; d++) {
    Interval x = a->along[d], y = b->along[d];
    if (x.low == y.low && x.high == y.high) continue;
    if (differing++ || (x.high + 1 != y.low && y.high + 1 != x.low)) return false;
  }
  return true;
}

static void drop_box(Region *region, int index) {
  region->boxes.at[index] = region->boxes.at[--region->boxes.count];
}

void region_add(Arena *arena, Region *region, const Box *box) {
  if (box_is_empty(box)) return;
  region_remove(arena, region, box);
  Box merged = *box;
  for (int i = 0; i < region->boxes.count;) {
    if (!abut(&merged, &region->boxes.at[i])) {
      i++;
      continue;
    }
    merged = box_hull(&merged, &region->boxes.at[i]);
    drop_box(region, i);
    i = 0;
  }
  VEC_PUSH(arena, region->boxes, merged);
}

void region_remove(Arena *arena, Region *region, const Box *box) {
  for (int i = region->boxes.count - 1; i >= 0; i--) {
    Box meet = box_meet(&region->boxes.at[i], box), pieces[2 * MAX_RANK];
    if (box_is_empty(&meet)) continue;
    int count = box_subtract(&region->boxes.at[i], box, region->order, pieces);
    drop_box(region, i);
    for (int p = 0; p < count; p++) VEC_PUSH(arena, region->boxes, pieces[p]);
  }
}

double region_volume_in(const Region *region, const Box *box) {
  double volume = 0;
  for (int i = 0; i < region->boxes.count; i++) {
    Box meet = box_meet(&region->boxes.at[i], box);
    volume += box_volume(&meet);
  }
  return volume;
}
