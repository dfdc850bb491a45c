// Writes the script for a group by tracking, box by box, which stores hold each field's newest values.
#include "schedule/cpu/script.h"

typedef struct {
  Region stale[2]; // per side: where it lacks the newest values
  Region zero;     // where those are zeros, which perhaps neither side holds
} Whereabouts;

typedef struct {
  Arena *arena;
  Script script;
  Whereabouts *fields;
  FieldSet tracked; // those that may be anywhere but in their own memory
  int stage;
} Writer;

static void note_use(Writer *writer, int store, const Box *box, bool writes) {
  StoreUse *use = &writer->script.stores[store];
  use->touched = use->used ? box_hull(&use->touched, box) : *box;
  use->used = true;
  use->written |= writes;
}

static void add_chore(Writer *writer, int kind, int store, const Box *box) {
  VEC_PUSH(writer->arena, writer->script.sweeps,
           (Sweep){.kind = kind,
                   .stage = writer->stage,
                   .box = *box,
                   .store = store,
                   .twin = writer->script.sweeps.count});
  note_use(writer, store, box, true);
  if (kind == SWEEP_COPY) note_use(writer, store_twin(store), box, false);
}

// Brings a box of a store up to date.
static void refresh(Writer *writer, int store, const Box *box) {
  Whereabouts *field = &writer->fields[store_field(store)];
  Region *stale = &field->stale[store_side(store)];
  Region lacking = {.order = stale->order};
  VEC_EACH (part, stale->boxes) {
    Box meet = box_meet(&part, box);
    region_add(writer->arena, &lacking, &meet);
  }
  if (!lacking.boxes.count) return;
  Region zeros = {.order = stale->order};
  VEC_EACH (zero, field->zero.boxes)
    VEC_EACH (part, lacking.boxes) {
      Box meet = box_meet(&part, &zero);
      region_add(writer->arena, &zeros, &meet);
    }
  VEC_EACH (part, zeros.boxes) {
    add_chore(writer, SWEEP_ZERO, store, &part);
    region_remove(writer->arena, &lacking, &part);
  }
  VEC_EACH (part, lacking.boxes) add_chore(writer, SWEEP_COPY, store, &part);
  region_remove(writer->arena, stale, box);
}

static void overwrite(Writer *writer, int store, const Box *box) {
  Whereabouts *field = &writer->fields[store_field(store)];
  region_remove(writer->arena, &field->stale[store_side(store)], box);
  region_add(writer->arena, &field->stale[!store_side(store)], box);
  region_remove(writer->arena, &field->zero, box);
}

static void begin_field(Writer *writer, int f, bool as_zeros) {
  const Array *shape = &writer->script.chain->fields[f].shape;
  Whereabouts *field = &writer->fields[f];
  Box whole = box_of(shape);
  field->stale[HOME] = field->stale[SHADOW] = field->zero = (Region){.order = shape->order};
  region_add(writer->arena, &field->stale[SHADOW], &whole);
  if (!as_zeros) return;
  region_add(writer->arena, &field->stale[HOME], &whole);
  region_add(writer->arena, &field->zero, &whole);
}

// The side for the live taps: the one that takes less copying now, or else the one that holds more of the
// field.
static int choose_side(const Writer *writer, const Footprint *footprint) {
  int f = footprint->field;
  const Whereabouts *field = &writer->fields[f];
  Box whole = box_of(&writer->script.chain->fields[f].shape);
  double copied[2] = {0}, lacking[2];
  for (int side = HOME; side <= SHADOW; side++) {
    for (int old = 0; old < 2; old++)
      copied[side] += region_volume_in(&field->stale[side ^ old], &footprint->needed[old]);
    lacking[side] = region_volume_in(&field->stale[side], &whole);
  }
  if (copied[HOME] != copied[SHADOW]) return copied[SHADOW] < copied[HOME] ? SHADOW : HOME;
  return lacking[SHADOW] < lacking[HOME] ? SHADOW : HOME;
}

static int find_twin(const Script *script, const Sweep *sweep) {
  enum { LOOKBACK = 256 };
  for (int i = script->sweeps.count - 1; i >= 0 && i >= script->sweeps.count - LOOKBACK; i--) {
    const Sweep *other = &script->sweeps.at[i];
    if (other->kind == SWEEP_STAGE && other->in_shadow == sweep->in_shadow &&
        sweep_stage(script, other)->twin == sweep_stage(script, sweep)->twin)
      return other->twin;
  }
  return script->sweeps.count;
}

static void note_footprint(Writer *writer, const Footprint *footprint, Sweep *sweep) {
  Box whole = box_of(&writer->script.chain->fields[footprint->field].shape);
  for (int old = 0; old < 2; old++) {
    const Box *box = &footprint->touched[old];
    if (box_is_empty(box)) continue;
    int store = sweep_store(sweep, footprint->field, old);
    note_use(writer, store, box, !old && footprint->written.boxes.count);
    StoreUse *use = &writer->script.stores[store];
    if (!use->fetched && 32 * box_volume(box) > box_volume(&whole)) sweep->fetches = use->fetched = true;
  }
}

static void add_stage(Writer *writer, const Stage *stage) {
  Sweep sweep = {.kind = SWEEP_STAGE, .stage = writer->stage, .box = box_none(stage_rank(stage))};
  for (int a = 0; a < sweep.box.rank; a++) sweep.box.along[a] = (Interval){0, stage->survey->count[a] - 1};
  FIELDS_EACH (f, stage->born) begin_field(writer, f, true);
  for (int i = 0; i < stage->footprint_count; i++) {
    const Footprint *footprint = &stage->footprints[i];
    int f = footprint->field;
    if (!(writer->tracked & field_bit(f))) continue;
    if (choose_side(writer, footprint) == SHADOW) sweep.in_shadow |= field_bit(f);
    for (int old = 0; old < 2; old++) refresh(writer, sweep_store(&sweep, f, old), &footprint->needed[old]);
    VEC_EACH (box, footprint->written.boxes) overwrite(writer, sweep_store(&sweep, f, false), &box);
  }
  sweep.twin = find_twin(&writer->script, &sweep);
  for (int i = 0; sweep.twin == writer->script.sweeps.count && i < stage->footprint_count; i++)
    note_footprint(writer, &stage->footprints[i], &sweep);
  VEC_PUSH(writer->arena, writer->script.sweeps, sweep);
}

Script script_new(Arena *arena, const Chain *chain, int first, int count, FieldSet may_trade) {
  Writer writer = {.arena = arena, .script = {.chain = chain, .first = first, .count = count}};
  writer.script.stores = ARENA_NEW(arena, StoreUse, 2 * chain->field_count);
  writer.fields = ARENA_NEW(arena, Whereabouts, chain->field_count);
  FieldSet seen = 0, alive = 0, inherited = 0;
  for (int s = 0; s < count; s++) {
    const Stage *stage = &chain->stages[first + s];
    FieldSet met = (stage->reads | stage->writes) & ~(seen | stage->born);
    FIELDS_EACH (f, stage->snapshots & ~writer.tracked) begin_field(&writer, f, false);
    writer.tracked |= stage->snapshots | stage->born;
    inherited |= met;
    seen |= met | stage->born;
    alive = (alive | met | stage->born) & ~stage->dies;
    writer.stage = s;
    add_stage(&writer, stage);
  }
  FIELDS_EACH (f, alive & writer.tracked) {
    Box whole = box_of(&chain->fields[f].shape);
    const Region *stale = writer.fields[f].stale;
    bool trades = may_trade & field_bit(f) &&
                  region_volume_in(&stale[SHADOW], &whole) < region_volume_in(&stale[HOME], &whole);
    refresh(&writer, store_of(f, trades ? SHADOW : HOME), &whole);
    writer.script.stores[store_of(f, SHADOW)].wanted = trades;
    writer.script.traded |= (FieldSet)trades << f;
  }
  FIELDS_EACH (f, alive | inherited) writer.script.stores[store_of(f, HOME)].wanted = true;
  return writer.script;
}

// ---- Profiles

static Interval scaled(Interval interval, int64_t by) {
  return by < 0 ? (Interval){interval.high * by, interval.low * by}
                : (Interval){interval.low * by, interval.high * by};
}

// Whether arithmetic on the subscript is far from overflowing.
static bool is_tame(const Subscript *subscript, const Box *box) {
  const double limit = 0x1p50;
  double most = __builtin_fabs((double)subscript->rest.low) + __builtin_fabs((double)subscript->rest.high);
  for (int a = 0; a < box->rank; a++)
    most += __builtin_fabs((double)subscript->slope[a]) * (0x1p32 + (double)box->along[a].high);
  return most < limit;
}

static Trail tap_trail(const Chain *chain, const Tap *tap, const Sweep *sweep, const Profile *profile,
                       int grid_axis) {
  Trail trail = {.store = sweep_store(sweep, tap->field, tap->old), .writes = tap->writes};
  const Field *field = &chain->fields[tap->field];
  int d = placing_find(&field->placing, field->shape.rank, grid_axis);
  if (d == NO_AXIS) return trail;
  const Subscript *subscript = &tap->reach->subscripts[d];
  int64_t origin = field->placing.origin[d];
  trail.rest = trail.range = interval_shift(subscript->range, origin);
  if (profile->axis == NO_AXIS || !subscript->slope[profile->axis] || !is_tame(subscript, &sweep->box))
    return trail;
  trail.slope = subscript->slope[profile->axis];
  trail.rest = interval_shift(subscript->rest, origin - trail.slope * profile->origin);
  for (int a = 0; a < sweep->box.rank; a++) {
    if (a == profile->axis) continue;
    Interval term = scaled(sweep->box.along[a], subscript->slope[a]);
    trail.rest = (Interval){trail.rest.low + term.low, trail.rest.high + term.high};
  }
  trail.edge = subscript->edge;
  if (trail.edge != EDGE_NONE) trail.span = interval_shift(subscript->span, origin);
  return trail;
}

// The taps of a stencil become one trail. Those far apart, as on opposite faces, stay apart.
static void add_trail(Arena *arena, const Script *script, Profile *profile, Trail trail) {
  enum { NEAR = 16 };
  if (!script->stores[trail.store].written) return;
  for (int i = 0; i < profile->trails.count; i++) {
    Trail *other = &profile->trails.at[i];
    if (other->store != trail.store || other->writes != trail.writes || other->slope != trail.slope ||
        other->edge != trail.edge || other->span.low != trail.span.low || other->span.high != trail.span.high)
      continue;
    int64_t gap = max64(trail.rest.low - other->rest.high, other->rest.low - trail.rest.high);
    if (gap > min64(NEAR, interval_length(profile->places) / 2)) continue;
    other->rest = interval_hull(other->rest, trail.rest);
    other->range = interval_hull(other->range, trail.range);
    return;
  }
  VEC_PUSH(arena, profile->trails, trail);
}

static Profile sweep_profile(Arena *arena, const Script *script, const Sweep *sweep, int grid_axis) {
  const Chain *chain = script->chain;
  const Stage *stage = sweep_stage(script, sweep);
  const Placing *placing =
      sweep->kind == SWEEP_STAGE ? &stage->placing : &chain->fields[store_field(sweep->store)].placing;
  Profile profile = {.axis = placing_find(placing, sweep->box.rank, grid_axis), .quantum = 1};
  if (profile.axis != NO_AXIS) {
    profile.origin = placing->origin[profile.axis];
    if (sweep_reduces(script, sweep)) profile.quantum = script->sum_block[profile.axis];
    profile.places = interval_shift(sweep->box.along[profile.axis], profile.origin);
  }
  if (sweep->kind != SWEEP_STAGE) {
    Trail trail = {
        .store = sweep->store, .writes = true, .slope = profile.axis != NO_AXIS, .range = profile.places};
    add_trail(arena, script, &profile, trail);
    trail.store = store_twin(sweep->store);
    trail.writes = false;
    if (sweep->kind == SWEEP_COPY) add_trail(arena, script, &profile, trail);
    return profile;
  }
  for (int t = 0; t < stage->task->accesses.count; t++) {
    if (stage->taps[t].field < 0) continue;
    Trail trail = tap_trail(chain, &stage->taps[t], sweep, &profile, grid_axis);
    add_trail(arena, script, &profile, trail);
    if (profile.axis == NO_AXIS && trail.writes)
      profile.places = (Interval){trail.range.low, trail.range.low};
  }
  return profile;
}

Profile *script_profiles(Arena *arena, const Script *script, int grid_axis) {
  Profile *profiles = ARENA_NEW(arena, Profile, script->sweeps.count);
  for (int i = 0; i < script->sweeps.count; i++) {
    const Sweep *sweep = &script->sweeps.at[i];
    profiles[i] = sweep->twin < i ? profiles[sweep->twin] : sweep_profile(arena, script, sweep, grid_axis);
  }
  return profiles;
}

int trail_image(const Trail *trail, Interval places, Interval image[2]) {
  Interval cells = scaled(places, trail->slope), span = trail->span, parts[2] = {[1] = NO_INTERVAL};
  cells = (Interval){cells.low + trail->rest.low, cells.high + trail->rest.high};
  if (trail->edge == EDGE_CLAMP) {
    cells = (Interval){min64(max64(cells.low, span.low), span.high),
                       min64(max64(cells.high, span.low), span.high)};
  } else if (trail->edge == EDGE_WRAP) {
    int64_t period = interval_length(span);
    cells = interval_length(cells) >= period
                ? span
                : interval_shift(cells, -floor_div(cells.low - span.low, period) * period);
    parts[1] = interval_meet(interval_shift(cells, -period), span);
    cells = interval_meet(cells, span);
  }
  parts[0] = cells;
  int count = 0;
  for (int i = 0; i < 2; i++) {
    image[count] = interval_meet(parts[i], trail->range);
    count += interval_length(image[count]) > 0;
  }
  return count;
}
