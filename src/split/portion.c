#include "split/portion.h"

#include "schedule/chain.h"

#include <string.h>

static const int64_t FAR = INT64_MAX / 8;

Portion portion_new(Arena *arena, const Task *task) {
  int accesses = task->accesses.count;
  return (Portion){.slot = ARENA_NEW(arena, int, accesses),
                   .unwrapped = ARENA_NEW(arena, unsigned, accesses),
                   .depth = ARENA_NEW(arena, int, task->function->params.count),
                   .slots = ARENA_NEW(arena, Slot, accesses),
                   .stagings = ARENA_NEW(arena, Staging, accesses)};
}

Box place_owned(const Place *place, const Share *share) {
  Box box = share_owned(share, place->rank);
  for (const Zone *zone = place->zones; zone < place->zones + place->zone_count; zone++) {
    for (int axis = 0; axis < box.rank; axis++) {
      if (!is_cut(share, axis) || share->cutting[axis].pitch != zone->pitch) continue;
      Interval all = box.along[axis], between = {all.low + zone->rim[0], all.high - zone->rim[1]};
      box.along[axis] = zone->which == LOW_RIM    ? (Interval){all.low, between.low - 1}
                        : zone->which == HIGH_RIM ? (Interval){between.high + 1, all.high}
                                                  : between;
    }
  }
  return box;
}

// ---- Accesses, in the subscripts of their fields

static int input_of(const Whole *w, int access) { return (int)w->task->accesses.at[access]->in[0]->imm.i; }
static const Mapping *mapping_at(const Whole *w, int access) { return &w->mappings[input_of(w, access)]; }
static bool is_split(const Whole *w, int access) {
  return mapping_at(w, access)->share && !w->survey->reach[access].never;
}
static bool writes(const Whole *w, int access) { return ir_is_write(w->task->accesses.at[access]); }

// Must it use the very memory that the launch writes?
static bool is_live(const Whole *w, int access) {
  return w->survey->recipe.routes[access].port == input_of(w, access) || writes(w, access);
}

static Subscript subscript_at(const Whole *w, int access, int field_axis) {
  const Mapping *mapping = mapping_at(w, access);
  Subscript s = {.rest_step = 1};
  if (mapping->axis[field_axis] >= 0) s = w->survey->reach[access].subscripts[mapping->axis[field_axis]];
  for (int axis = 0; axis < MAX_RANK; axis++) s.slope[axis] *= mapping->step[field_axis];
  s.rest = mapped(mapping, field_axis, s.rest);
  s.span = mapped(mapping, field_axis, s.span);
  s.range = mapped(mapping, field_axis, s.range);
  return s;
}

static bool can_unwrap(const Whole *w, int access, int field_axis, const Subscript *s) {
  const Mapping *mapping = mapping_at(w, access);
  return s->edge == EDGE_WRAP && is_cut(mapping->share, field_axis) && !writes(w, access) &&
         s->rest.low == s->rest.high && mapping->step[field_axis] == 1;
}

// ---- Periodic axes

enum { APART = -1, ACROSS = -2 };

// The cut axis of its field that the access goes once round as an axis of the loop runs. Otherwise APART if
// it does not depend on that axis, or ACROSS.
static int circled_axis(const Whole *w, int access, int loop_axis) {
  const Mapping *mapping = mapping_at(w, access);
  int found = APART;
  for (int axis = 0; is_split(w, access) && axis < mapping->share->whole.rank; axis++) {
    Subscript s = subscript_at(w, access, axis);
    if (!s.slope[loop_axis]) continue;
    int64_t period = mapping->share->whole.extent[axis];
    if (found != APART || !is_cut(mapping->share, axis) || subscript_axis(&s, MAX_RANK) != loop_axis ||
        s.slope[loop_axis] != 1 || s.rest.low != s.rest.high || w->survey->count[loop_axis] != period ||
        s.edge == EDGE_CLAMP || (s.edge == EDGE_WRAP && interval_length(s.span) != period))
      return ACROSS;
    found = axis;
  }
  return found;
}

// An iteration past the end stands for one at the other, so every store must follow it there.
unsigned circling_axes(const Whole *w) {
  unsigned axes = 0;
  for (int a = 0; a < w->task->loop->count; a++) {
    bool periodic = false, possible = true;
    for (int k = 0; k < w->task->accesses.count; k++) {
      int axis = circled_axis(w, k, a);
      possible &= axis >= 0 || (axis == APART && (!writes(w, k) || w->survey->reach[k].never));
      periodic |= axis >= 0 && mapping_at(w, k)->share->periodic >> axis & 1;
    }
    axes |= (unsigned)(periodic && possible) << a;
  }
  return axes;
}

// The axes of its field that the access goes round with those of the loop.
static unsigned circled_axes(const Whole *w, int access, unsigned loop_axes) {
  unsigned axes = 0;
  for (int a = 0; loop_axes >> a; a++) {
    int axis = loop_axes >> a & 1 ? circled_axis(w, access, a) : APART;
    if (axis >= 0) axes |= 1u << axis;
  }
  return axes;
}

bool stores_circle(const Whole *w) {
  for (int k = 0; k < w->task->accesses.count; k++)
    if (is_split(w, k) && writes(w, k) &&
        mapping_at(w, k)->share->periodic & ~circled_axes(w, k, w->circling))
      return false;
  return true;
}

bool note_periods(const Whole *w) {
  unsigned circling = circling_axes(w);
  bool changed = false;
  for (int k = 0; k < w->task->accesses.count; k++) {
    if (!is_split(w, k)) continue;
    Share *share = mapping_at(w, k)->share;
    unsigned axes = circled_axes(w, k, circling);
    for (int axis = 0; axis < share->whole.rank; axis++) {
      Subscript s = subscript_at(w, k, axis);
      if (s.edge == EDGE_WRAP && is_cut(share, axis) && s.rest.low == s.rest.high &&
          mapping_at(w, k)->step[axis] == 1 && interval_length(s.span) == share->whole.extent[axis])
        axes |= 1u << axis;
    }
    if ((share->periodic & axes) == axes) continue;
    share->periodic |= axes;
    share_outdate(share);
    changed = true;
  }
  return changed;
}

// ---- The cells of an access

static Interval before_edge(const Subscript *s, const Box *box) {
  Interval values = s->rest;
  for (int axis = 0; axis < box->rank; axis++) {
    int64_t a = s->slope[axis] * box->along[axis].low, b = s->slope[axis] * box->along[axis].high;
    values = (Interval){values.low + min64(a, b), values.high + max64(a, b)};
  }
  return values;
}

// The cells that the access touches in those iterations. `unwrapped` is NULL if it has to stay as it is.
static Want touched(const Whole *w, int access, const Box *box, unsigned *unwrapped) {
  const Share *share = mapping_at(w, access)->share;
  Want want = want_box(share, box_of(&share->whole));
  unsigned circled = circled_axes(w, access, w->circling);
  for (int axis = 0; axis < want.box.rank; axis++) {
    Subscript s = subscript_at(w, access, axis);
    Interval values = before_edge(&s, box), *cells = &want.box.along[axis];
    *cells = values;
    if (circled >> axis & 1) continue;
    bool crosses = values.low < s.span.low || values.high > s.span.high;
    if (s.edge == EDGE_CLAMP)
      values = (Interval){min64(max64(values.low, s.span.low), s.span.high),
                          min64(max64(values.high, s.span.low), s.span.high)};
    *cells = s.edge == EDGE_WRAP && crosses ? s.range : interval_meet(values, s.range);
    if (!crosses || !unwrapped || !can_unwrap(w, access, axis, &s)) continue;
    *unwrapped |= 1u << axis;
    *cells = values;
    want.period[axis] = s.span;
  }
  return want;
}

// Does it touch every cell in the box of its subscripts' ranges?
static bool fills_its_box(const Whole *w, int access) {
  unsigned used = 0;
  for (int axis = 0; axis < mapping_at(w, access)->share->whole.rank; axis++) {
    Subscript s = subscript_at(w, access, axis);
    int driver = subscript_axis(&s, MAX_RANK);
    if (interval_length(s.range) == 1) continue;
    if (driver < 0 || used >> driver & 1 || s.slope[driver] != 1 || s.rest.low != s.rest.high ||
        s.edge == EDGE_CLAMP || w->survey->count[driver] != interval_length(s.range))
      return false;
    used |= 1u << driver;
  }
  return w->survey->reach[access].always;
}

static bool is_of(const Whole *w, int access, int field) {
  return is_split(w, access) && w->field[input_of(w, access)] == field;
}

Box stored_cells(Arena *arena, const Whole *w, int field, bool *covers) {
  const Array *whole = &w->mappings[field].share->whole;
  Box hull = box_none(whole->rank), box = hull;
  Region surely = {.order = whole->order};
  for (int k = 0; k < w->task->accesses.count; k++) {
    if (!is_of(w, k, field) || !writes(w, k)) continue;
    for (int axis = 0; axis < box.rank; axis++) box.along[axis] = subscript_at(w, k, axis).range;
    if (box_is_empty(&box)) continue;
    hull = box_hull(&hull, &box);
    if (w->task->accesses.at[k]->op == IR_STORE && fills_its_box(w, k)) region_add(arena, &surely, &box);
  }
  *covers = !box_is_empty(&hull) && region_volume_in(&surely, &hull) == box_volume(&hull);
  return hull;
}

// ---- Iterations

static Box all_iterations(const Whole *w) {
  Box box = {.rank = w->task->loop->count};
  for (int axis = 0; axis < box.rank; axis++) box.along[axis] = (Interval){0, w->survey->count[axis] - 1};
  return box;
}

// A loop with no axes has no box that could be empty, so -1 is the rank of none.
static const Box NO_ITERATIONS = {.rank = -1};
static bool is_none(const Box *box) { return box->rank < 0 || box_is_empty(box); }

static void include(Box *box, const Box *more) {
  if (!is_none(more)) *box = is_none(box) ? *more : box_hull(box, more);
}

// The iterations in which the access may touch the cells; with `exactly`, a part of a partition of them.
static Box iterations_at(const Whole *w, int access, const Box *cells, bool exactly) {
  const Share *share = mapping_at(w, access)->share;
  Box box = all_iterations(w);
  for (int axis = 0; axis < cells->rank; axis++) {
    if (!is_cut(share, axis)) continue;
    Subscript s = subscript_at(w, access, axis);
    Interval wanted = cells->along[axis];
    int driver = subscript_axis(&s, MAX_RANK);
    if (driver >= 0 && w->circling >> driver & 1 && !exactly) {
      box.along[driver] = interval_shift(wanted, -s.rest.low);
      continue;
    }
    if (driver < 0 || (s.edge != EDGE_NONE && !exactly)) {
      if (!interval_length(interval_meet(wanted, exactly ? (Interval){s.range.low, s.range.low} : s.range)))
        return NO_ITERATIONS;
      continue;
    }
    if (!exactly) wanted.low -= s.rest.high - s.rest.low;
    box.along[driver] = interval_meet(box.along[driver], preimage(wanted, s.rest.low, s.slope[driver]));
  }
  return box;
}

// The access that spreads the iterations best: a store if there is one, along the most axes.
static int leading_access(const Whole *w) {
  int best = -1, best_score = -1;
  for (int k = 0; k < w->task->accesses.count; k++) {
    if (!is_split(w, k)) continue;
    const Share *share = mapping_at(w, k)->share;
    int score = writes(w, k) ? MAX_RANK + 1 : 0;
    for (int axis = 0; axis < share->whole.rank; axis++) {
      Subscript s = subscript_at(w, k, axis);
      score += is_cut(share, axis) && subscript_axis(&s, MAX_RANK) >= 0;
    }
    if (score > best_score) best = k, best_score = score;
  }
  return best;
}

// The first and last parts reach past the ends, so that an iteration that is out of bounds still runs, and
// says so.
static Box home_of(const Whole *w, const Place *place) {
  int leader = leading_access(w);
  const Share *share = mapping_at(w, leader)->share;
  Box cells = place_owned(place, share);
  for (int axis = 0; axis < cells.rank; axis++) {
    if (!interval_length(cells.along[axis])) return NO_ITERATIONS;
    if (cells.along[axis].low == 0) cells.along[axis].low = -FAR;
    if (cells.along[axis].high == share->whole.extent[axis] - 1) cells.along[axis].high = FAR;
  }
  return share_copy(share, place->rank) == 0 ? iterations_at(w, leader, &cells, true) : NO_ITERATIONS;
}

static Box kept_cells(const Whole *w, int access, const Place *place, int extra) {
  const Share *share = mapping_at(w, access)->share;
  return share_grown(share, place_owned(place, share), extra);
}

static void find_iterations(Portion *p, const Whole *w, const Place *place, int extra) {
  p->box = p->home = w->everywhere ? all_iterations(w) : home_of(w, place);
  for (int k = 0; k < w->task->accesses.count; k++) {
    if (!is_split(w, k) || !writes(w, k)) continue;
    Box cells = kept_cells(w, k, place, extra),
        storing = box_is_empty(&cells) ? NO_ITERATIONS : iterations_at(w, k, &cells, false);
    include(&p->box, &storing);
  }
  if (is_none(&p->box)) p->box = NO_ITERATIONS;
  if (is_none(&p->home)) p->home = NO_ITERATIONS;
}

// ---- Cells

static bool same_periods(const Want *a, const Want *b) {
  return !memcmp(a->period, b->period, sizeof(Interval) * (size_t)a->box.rank);
}

// How far the cells lie outside those that the process owns, or more than the halo if it does not hold them.
static int64_t depth_of(const Share *share, const Place *place, const Want *want) {
  Box owned = place_owned(place, share);
  Want plain = want_box(share, owned);
  int64_t depth = same_periods(want, &plain) ? 0 : FAR;
  for (int axis = 0; axis < owned.rank; axis++) {
    Interval cells = want->box.along[axis];
    depth = max64(depth, max64(owned.along[axis].low - cells.low, cells.high - owned.along[axis].high));
  }
  return box_is_empty(&want->box) ? 0 : depth;
}

static void assign(Portion *p, int access, Slot slot) {
  int k = 0;
  while (k < p->slot_count && (p->slots[k].input != slot.input || p->slots[k].staging != slot.staging)) k++;
  if (k == p->slot_count) p->slots[p->slot_count++] = slot;
  p->slot[access] = k;
}

// Loads whose cells lie close together share a staging.
static int stage(Portion *p, int field, const Want *want, bool written) {
  for (int k = 0; k < p->staging_count; k++) {
    Staging *staging = &p->stagings[k];
    if (staging->field != field || staging->written != written || !same_periods(&staging->want, want))
      continue;
    Box hull = box_hull(&staging->want.box, &want->box);
    if (!written && box_volume(&hull) > 2 * (box_volume(&staging->want.box) + box_volume(&want->box)))
      continue;
    staging->want.box = hull;
    return k;
  }
  p->stagings[p->staging_count] = (Staging){field, *want, written};
  return p->staging_count++;
}

static bool reads_own_stores(const Whole *w, int field) {
  bool is_written = false, has_live_load = false;
  for (int k = 0; k < w->task->accesses.count; k++) {
    if (!is_of(w, k, field)) continue;
    is_written |= writes(w, k);
    has_live_load |= w->task->accesses.at[k]->op != IR_STORE && is_live(w, k);
  }
  return is_written && has_live_load;
}

// Stores, and the loads that may see them, are all in the share or all in one staging.
static void place_field(Portion *p, const Whole *w, int field, const Place *place, int extra) {
  const Share *share = w->mappings[field].share;
  bool tied = reads_own_stores(w, field), stays = true;
  for (int k = 0; k < w->task->accesses.count; k++) {
    if (!is_of(w, k, field) || !(writes(w, k) || (tied && is_live(w, k)))) continue;
    Want want = touched(w, k, &p->box, NULL);
    Box kept = kept_cells(w, k, place, extra), useful = box_meet(&kept, &want.box);
    if (!tied && box_is_empty(&useful))
      p->slot[k] = DROPPED;
    else
      stays &= depth_of(share, place, &want) <= share->halo;
  }
  for (int k = 0; k < w->task->accesses.count; k++) {
    if (!is_of(w, k, field) || p->slot[k] == DROPPED) continue;
    bool live = writes(w, k) || (tied && is_live(w, k));
    Want want = touched(w, k, &p->box, live ? NULL : &p->unwrapped[k]);
    int64_t depth = depth_of(share, place, &want);
    bool in_share = box_is_empty(&want.box) || (live ? stays : depth <= share->halo);
    if (in_share && w->task->accesses.at[k]->op != IR_STORE)
      p->depth[field] = (int)max64(p->depth[field], depth);
    assign(p, k, (Slot){input_of(w, k), in_share ? IN_SHARE : stage(p, field, &want, live)});
  }
}

void portion_find(Portion *p, const Whole *w, const Place *place, int extra) {
  int inputs = whole_inputs(w);
  p->slot_count = p->staging_count = 0;
  memset(p->depth, 0, sizeof(int) * (size_t)inputs);
  find_iterations(p, w, place, extra);
  if (p->box.rank < 0) return;
  for (int k = 0; k < w->task->accesses.count; k++) {
    p->slot[k] = NOT_SPLIT;
    p->unwrapped[k] = circled_axes(w, k, w->circling);
    if (mapping_at(w, k)->share && !is_split(w, k)) assign(p, k, (Slot){input_of(w, k), IN_SHARE});
  }
  for (int field = 0; field < inputs; field++)
    if (is_field(w, field)) place_field(p, w, field, place, extra);
}

Box portion_interior(const Portion *p, const Whole *w) {
  Box box = p->box;
  for (int k = 0; k < w->task->accesses.count; k++) {
    if (!is_split(w, k) || p->slot[k] == DROPPED) continue;
    const Share *share = mapping_at(w, k)->share;
    Box owned = share_owned(share, team_in_use()->rank);
    for (int axis = 0; axis < owned.rank; axis++) {
      if (!is_cut(share, axis)) continue;
      Subscript s = subscript_at(w, k, axis);
      int driver = subscript_axis(&s, MAX_RANK);
      if (driver < 0) return NO_ITERATIONS;
      Interval inside = s.edge == EDGE_NONE ? owned.along[axis] : interval_meet(owned.along[axis], s.span);
      inside.high -= s.rest.high - s.rest.low;
      box.along[driver] = interval_meet(box.along[driver], preimage(inside, s.rest.low, s.slope[driver]));
    }
  }
  return is_none(&box) ? NO_ITERATIONS : box;
}
