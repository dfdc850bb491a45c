// Works out what the stages of a chain read and write, and lays stages and fields on one grid.
#include "schedule/chain.h"

#include <stdlib.h>
#include <string.h>

static const char *why_alone(const Stage *stage) {
  VEC_EACH (access, stage->task->accesses)
    if (ir_is_atomic(access)) return "it has atomics";
  const Recipe *recipe = &stage->survey->recipe;
  for (int p = 0; p < recipe->port_count; p++)
    if (recipe->ports[p].kind >= PORT_OWNERS) return "its stores are checked for races as it runs";
  return recipe->preparing == PREPARE_BOXES ? NULL : "it needs the old values of only a few cells";
}

// `source` has the last stage so far that wrote each field.
static void find_taps(Chain *chain, Stage *stage, const int *source) {
  const Survey *survey = stage->survey;
  stage->taps = ARENA_NEW(&chain->arena, Tap, stage->task->accesses.count);
  for (int t = 0; t < stage->task->accesses.count; t++) {
    Tap *tap = &stage->taps[t];
    *tap = (Tap){.field = -1, .source = NO_STAGE, .reach = &survey->reach[t]};
    if (tap->reach->never) continue;
    int port = survey->recipe.routes[t].port;
    tap->field = stage->fields[survey->recipe.ports[port].input];
    tap->source = source[tap->field];
    tap->writes = ir_is_write(stage->task->accesses.at[t]);
    tap->old = survey->recipe.ports[port].kind == PORT_OLD && survey->prepare[port];
    *(tap->writes ? &stage->writes : &stage->reads) |= field_bit(tap->field);
    if (tap->old) stage->snapshots |= field_bit(tap->field);
  }
}

static Footprint footprint_on(Chain *chain, const Stage *stage, int field) {
  const Array *shape = &chain->fields[field].shape;
  Footprint footprint = {.field = field, .written.order = shape->order};
  footprint.touched[0] = footprint.touched[1] = footprint.needed[0] = footprint.needed[1] =
      box_none(shape->rank);
  for (int t = 0; t < stage->task->accesses.count; t++) {
    const Tap *tap = &stage->taps[t];
    if (tap->field != field) continue;
    Box box = tap_box(chain, tap);
    footprint.touched[tap->old] = box_hull(&footprint.touched[tap->old], &box);
    if (!tap_covers(chain, stage, tap))
      footprint.needed[tap->old] = box_hull(&footprint.needed[tap->old], &box);
    if (tap->writes) region_add(&chain->arena, &footprint.written, &box);
  }
  return footprint;
}

// A time loop has few different launches, so equal ones share the work.
static void find_footprints(Chain *chain, int s) {
  enum { LOOKBACK = 256 };
  Stage *stage = &chain->stages[s];
  for (int earlier = s - 1; earlier >= 0 && earlier >= s - LOOKBACK; earlier--) {
    const Stage *twin = &chain->stages[earlier];
    if (twin->survey != stage->survey || !same_launch(twin, stage)) continue;
    stage->twin = twin->twin;
    stage->footprints = twin->footprints;
    stage->footprint_count = twin->footprint_count;
    return;
  }
  stage->twin = s;
  stage->footprints = ARENA_NEW(&chain->arena, Footprint, __builtin_popcountll(stage->reads | stage->writes));
  FIELDS_EACH (f, stage->reads | stage->writes)
    stage->footprints[stage->footprint_count++] = footprint_on(chain, stage, f);
}

int subscript_axis(const Subscript *subscript, int stage_rank) {
  int axis = NO_AXIS;
  for (int a = 0; a < stage_rank; a++) {
    if (!subscript->slope[a]) continue;
    if (axis != NO_AXIS) return NO_AXIS;
    axis = a;
  }
  return axis;
}

// The stage's axis that a subscript follows cell by cell, or NO_AXIS.
static int followed_axis(const Stage *stage, const Subscript *subscript) {
  int axis = subscript_axis(subscript, stage_rank(stage));
  return axis != NO_AXIS && subscript->slope[axis] == 1 ? axis : NO_AXIS;
}

// The middle of the stencil that a tap belongs to, along one axis of its field. A store is its own middle.
static int64_t stencil_middle(const Stage *stage, const Tap *tap, int d) {
  Interval rest = tap->reach->subscripts[d].rest;
  int axis = followed_axis(stage, &tap->reach->subscripts[d]);
  for (int t = 0; t < stage->task->accesses.count && !tap->writes; t++) {
    const Tap *other = &stage->taps[t];
    if (other->field == tap->field && followed_axis(stage, &other->reach->subscripts[d]) == axis)
      rest = interval_hull(rest, other->reach->subscripts[d].rest);
  }
  // An offset far beyond the array belongs to a wrapped or guarded access, and says nothing about its place.
  const int64_t far = INT32_MAX;
  return rest.low < -far || rest.high > far ? 0 : floor_div(rest.low + rest.high, 2);
}

static bool place_axis(Placing *placing, int rank, int axis, int grid_axis, int64_t origin) {
  if (placing_find(placing, rank, grid_axis) != NO_AXIS) return false;
  placing->axis[axis] = grid_axis;
  placing->origin[axis] = origin;
  return true;
}

// Carries places between a stage and a field, through a tap. Returns whether anything was placed.
static bool spread_through(Chain *chain, Stage *stage, const Tap *tap) {
  Field *field = &chain->fields[tap->field];
  Placing *cells = &field->placing, *counters = &stage->placing;
  bool spread = false;
  for (int d = 0; d < field->shape.rank; d++) {
    int a = followed_axis(stage, &tap->reach->subscripts[d]);
    if (a == NO_AXIS || (cells->axis[d] == NO_AXIS) == (counters->axis[a] == NO_AXIS)) continue;
    int64_t middle = stencil_middle(stage, tap, d);
    if (counters->axis[a] == NO_AXIS)
      spread |= place_axis(counters, stage_rank(stage), a, cells->axis[d], cells->origin[d] + middle);
    else
      spread |= place_axis(cells, field->shape.rank, d, counters->axis[a], counters->origin[a] - middle);
  }
  return spread;
}

static bool spread_in_stage(Chain *chain, Stage *stage, bool through_stores) {
  bool spread = false;
  for (int t = 0; t < stage->task->accesses.count; t++)
    if (stage->taps[t].field >= 0 && stage->taps[t].writes == through_stores)
      spread |= spread_through(chain, stage, &stage->taps[t]);
  return spread;
}

// Stores go first and last, so that they have no offset whichever side was placed before.
static void spread_places(Chain *chain) {
  for (bool spread = true; spread;) {
    spread = false;
    for (int s = 0; s < chain->stage_count; s++) {
      Stage *stage = &chain->stages[s];
      spread |= spread_in_stage(chain, stage, true);
      if (!spread_in_stage(chain, stage, false)) continue;
      spread_in_stage(chain, stage, true);
      spread = true;
    }
  }
}

static Placing unplaced(void) {
  Placing placing = {0};
  for (int a = 0; a < MAX_RANK; a++) placing.axis[a] = NO_AXIS;
  return placing;
}

static bool is_placed(const Field *field) {
  for (int d = 0; d < field->shape.rank; d++)
    if (field->placing.axis[d] != NO_AXIS) return true;
  return false;
}

// Of the fields in `among` that have no place yet, or -1.
static int largest_unplaced(const Chain *chain, FieldSet among) {
  int largest = -1;
  double most = 0;
  for (int f = 0; f < chain->field_count; f++) {
    const Field *field = &chain->fields[f];
    Box box = box_of(&field->shape);
    double cells = box_volume(&box);
    if (among & field_bit(f) && !is_placed(field) && cells > most) largest = f, most = cells;
  }
  return largest;
}

// The largest field is the grid. One that no stage connects to it is laid on it by storage order.
static void lay_out_grid(Chain *chain, FieldSet written) {
  for (int f; (f = largest_unplaced(chain, written)) >= 0; written &= ~field_bit(f)) {
    Field *field = &chain->fields[f];
    const Array *shape = &field->shape;
    if (!chain->rank) {
      chain->rank = shape->rank;
      for (int g = 0; g < shape->rank; g++) chain->extent[g] = shape->extent[shape->order[g]];
    }
    for (int g = 0; g < shape->rank && g < chain->rank; g++) field->placing.axis[shape->order[g]] = g;
    spread_places(chain);
  }
}

void chain_analyse(Chain *chain) {
  int source[CHAIN_MAX_FIELDS];
  for (int f = 0; f < chain->field_count; f++) {
    source[f] = NO_STAGE;
    chain->fields[f].placing = unplaced();
  }
  FieldSet written = 0;
  for (int s = 0; s < chain->stage_count; s++) {
    Stage *stage = &chain->stages[s];
    for (int f = 0; f < chain->field_count; f++)
      if (stage->born & field_bit(f)) source[f] = NO_STAGE;
    find_taps(chain, stage, source);
    find_footprints(chain, s);
    for (int f = 0; f < chain->field_count; f++)
      if (stage->writes & field_bit(f)) source[f] = s;
    stage->placing = unplaced();
    stage->alone = why_alone(stage);
    if (!stage->alone && stage->task->function->results.count) {
      stage->alone = WAITS_FOR_RESULT;
      stage->may_close = stage_rank(stage) > 0 && !stage->task->ordered;
    }
    written |= stage->writes;
  }
  lay_out_grid(chain, written);
}

bool same_launch(const Stage *a, const Stage *b) {
  return a->survey == b->survey &&
         !memcmp(a->fields, b->fields, sizeof(int) * a->task->function->params.count);
}

bool chain_repeats(const Chain *chain, int first, int again, int count) {
  if (again + count > chain->stage_count) return false;
  for (int s = 0; s < count; s++) {
    const Stage *a = &chain->stages[first + s], *b = &chain->stages[again + s];
    if (!same_launch(a, b) || a->born != b->born || a->dies != b->dies) return false;
  }
  return true;
}

int chain_period(const Chain *chain, int first) {
  enum { ENOUGH = 128 }; // stages that must repeat, if the chain has that many
  const Stage *stages = chain->stages + first;
  int count = chain->stage_count - first;
  for (int period = 1; 2 * period <= count; period++) {
    int checked = (int)min64(count - period, max64(period, ENOUGH)), s = 0;
    while (s < checked && stages[s].task == stages[s + period].task) s++;
    // What follows the loop may differ, once most of the chain has repeated.
    if (s == checked || (s >= period && 4 * (s + period) >= 3 * count)) return period;
  }
  return 0;
}

bool tap_offset(const Chain *chain, const Stage *stage, const Tap *tap, int field_axis, int64_t *offset) {
  const Subscript *subscript = &tap->reach->subscripts[field_axis];
  const Placing *cells = &chain->fields[tap->field].placing;
  int axis = followed_axis(stage, subscript);
  if (axis == NO_AXIS || subscript->rest.low != subscript->rest.high) return false;
  if (cells->axis[field_axis] == NO_AXIS || cells->axis[field_axis] != stage->placing.axis[axis])
    return false;
  return !__builtin_add_overflow(subscript->rest.low, cells->origin[field_axis] - stage->placing.origin[axis],
                                 offset);
}

// Whether a subscript goes up or down by one with the counter of a loop, and follows nothing else.
static bool steps_with(const IrNode *subscript, const IrNode *loop) {
  if (subscript->op == IR_NEG) return steps_with(subscript->in[0], loop);
  if (subscript->op != IR_ADD && subscript->op != IR_SUB) return subscript == loop->loop->counter[0];
  int side = !subscript->in[0]->scope;
  return !subscript->in[!side]->scope && steps_with(subscript->in[side], loop);
}

bool tap_covers(const Chain *chain, const Stage *stage, const Tap *tap) {
  if (!tap->writes || !(tap->reach->always || tap->reach->rounds)) return false;
  const IrNode *store = stage->task->accesses.at[tap - stage->taps];
  bool has_rounds = tap->reach->rounds; // that no subscript has yet followed
  unsigned used = 0;
  for (int d = 0; d < chain->fields[tap->field].shape.rank; d++) {
    const Subscript *subscript = &tap->reach->subscripts[d];
    int64_t cells = interval_length(subscript->range);
    if (has_rounds && cells == tap->reach->rounds && steps_with(store->in[1 + d], store->scope)) {
      has_rounds = false;
      continue;
    }
    if (cells == 1) continue;
    int axis = subscript_axis(subscript, stage_rank(stage));
    if (axis == NO_AXIS || used & 1u << axis || subscript->rest.low != subscript->rest.high) return false;
    if (llabs(subscript->slope[axis]) != 1 || stage->survey->count[axis] != cells) return false;
    // A clamp that bites writes some cell twice, so it misses another.
    int64_t start = subscript->slope[axis] > 0 ? subscript->range.low : subscript->range.high;
    if (subscript->edge == EDGE_CLAMP && subscript->rest.low != start) return false;
    used |= 1u << axis;
  }
  return !has_rounds;
}

Box tap_box(const Chain *chain, const Tap *tap) {
  Box box = box_of(&chain->fields[tap->field].shape);
  for (int d = 0; d < box.rank; d++) box.along[d] = tap->reach->subscripts[d].range;
  return box;
}

bool stage_overwrites(const Chain *chain, const Stage *stage, int field) {
  Box whole = box_of(&chain->fields[field].shape);
  for (int i = 0; i < stage->footprint_count; i++) {
    const Footprint *footprint = &stage->footprints[i];
    if (footprint->field != field) continue;
    return box_is_empty(&footprint->needed[0]) && box_is_empty(&footprint->needed[1]) &&
           region_volume_in(&footprint->written, &whole) == box_volume(&whole);
  }
  return false;
}
