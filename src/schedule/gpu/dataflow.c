// Strings stencils together, and works backwards from what must reach memory to what must be computed.
#include "schedule/gpu/dataflow.h"

static const uint8_t space_order[SPACE_RANK] = {0, 1, 2};

typedef struct {
  Dataflow *flow;
  Arena *arena;
  const Stage *stages;
  VEC(Version *) latest; // one per slice
  FieldSet born, dead;   // temps, so far
  FieldSet written;
  const char *obstacle;
} Builder;

// ---- Forwards: versions

static Version *new_version(Builder *b, Slice slice) {
  const Field *field = &b->flow->chain->fields[slice.field];
  Box subscripts = box_of(&field->shape);
  Version *version = ARENA_NEW(b->arena, Version, 1);
  *version = (Version){.id = b->flow->versions.count,
                       .slice = slice,
                       .origin = b->born & field_bit(slice.field) ? VERSION_ZERO : VERSION_LOADED,
                       .extent = space_box(&b->flow->space, field, &subscripts),
                       .wanted.order = space_order,
                       .stored.order = space_order};
  VEC_PUSH(b->arena, b->flow->versions, version);
  return version;
}

static Version **latest(Builder *b, Slice slice) {
  for (int k = 0; k < b->latest.count; k++)
    if (slice_equal(b->latest.at[k]->slice, slice)) return &b->latest.at[k];
  VEC_PUSH(b->arena, b->latest, new_version(b, slice));
  return &b->latest.at[b->latest.count - 1];
}

static void note_period(Builder *b, const Read *read) {
  Dataflow *flow = b->flow;
  for (int d = 0; d < SPACE_RANK; d++) {
    if (!read->wraps[d]) continue;
    Interval span = read->span.along[d], *period = &flow->period.along[d];
    if (flow->periodic[d] && (period->low != span.low || period->high != span.high))
      b->obstacle = "an axis has two periods";
    flow->periodic[d] = true;
    *period = span;
  }
}

static void add_piece(Builder *b, const Stencil *stencil, int stage) {
  Piece piece = {stencil, stage, ARENA_NEW(b->arena, Version *, stencil->operands.count),
                 ARENA_NEW(b->arena, Version *, stencil->writes.count)};
  for (int k = 0; k < stencil->operands.count; k++) {
    if (stencil->operands.at[k].kind != OPERAND_READ) continue;
    const Read *read = &stencil->reads.at[stencil->operands.at[k].index];
    piece.sources[k] = *latest(b, read->slice);
    note_period(b, read);
  }
  VEC_EACH (tap, stencil->lookups)
    if ((b->written | b->born) & field_bit(tap->field))
      b->obstacle = "it reads far into an earlier loop's result";
  VEC_PUSH(b->arena, b->flow->pieces, piece);
}

static void add_results(Builder *b, const Piece *piece) {
  const Stencil *stencil = piece->stencil;
  for (int w = 0; w < stencil->writes.count; w++) {
    Version **slot = latest(b, stencil->writes.at[w].slice), *result = new_version(b, (*slot)->slice);
    result->origin = VERSION_COMPUTED;
    result->previous = *slot;
    piece->results[w] = *slot = result;
  }
  for (int k = 0; k < stencil->operands.count; k++)
    if (stencil->operands.at[k].kind == OPERAND_PREVIOUS)
      piece->sources[k] = piece->results[stencil->operands.at[k].index]->previous;
}

// All the pieces of a stage read the versions from before it.
static void add_stage(Builder *b, int s, const Stencils *stencils) {
  const Stage *stage = &b->stages[s];
  b->born |= stage->born;
  for (int k = 0; k < b->latest.count; k++)
    if (stage->born & field_bit(b->latest.at[k]->slice.field))
      b->latest.at[k] = new_version(b, b->latest.at[k]->slice);
  int first = b->flow->pieces.count;
  for (int k = 0; k < stencils->list.count; k++) add_piece(b, &stencils->list.at[k], s);
  for (int p = first; p < b->flow->pieces.count; p++) add_results(b, &b->flow->pieces.at[p]);
  b->written |= stage->writes;
  b->dead = (b->dead & ~stage->born) | stage->dies;
}

// ---- What reaches memory

// Whether the stages after the run overwrite all that a tap wrote, or drop its field, before they read any.
static bool is_superseded(Builder *b, const Tap *write) {
  enum { HORIZON = 64 };
  Dataflow *flow = b->flow;
  const Chain *chain = flow->chain;
  Box box = tap_box(chain, write);
  int64_t known = min64(chain->stages + chain->stage_count - b->stages, flow->count + HORIZON);
  for (int s = flow->count; s < known; s++) {
    const Stage *stage = &b->stages[s];
    bool superseded = stage->dies & field_bit(write->field);
    for (const Tap *tap = stage->taps; tap < stage->taps + stage->task->accesses.count; tap++) {
      if (tap->field != write->field) continue;
      Box cells = tap_box(chain, tap), both = box_meet(&cells, &box);
      if (!tap->writes && !box_is_empty(&both)) return false;
      superseded |= box_holds(&cells, &box) && tap_covers(chain, stage, tap);
    }
    if (!superseded) continue;
    flow->lookahead = (int)max64(flow->lookahead, s + 1 - flow->count);
    return true;
  }
  return false;
}

static void store_writes(Builder *b, const Piece *piece) {
  VEC_EACH (write, piece->stencil->writes) {
    if (b->dead & field_bit(write.slice.field)) continue;
    Version *last = *latest(b, write.slice);
    Box box = box_meet(&piece->stencil->box, &last->extent);
    if (region_volume_in(&last->stored, &box) < box_volume(&box) && !is_superseded(b, write.tap))
      region_add(b->arena, &last->stored, &box);
  }
}

// Stores the slices that the axes from `axis` on can add to `slice`.
static void store_slices(Builder *b, Slice slice, int axis, int64_t slices) {
  const Field *field = &b->flow->chain->fields[slice.field];
  if (slices > MAX_COMPONENTS || !space_holds(&b->flow->space, field)) {
    b->obstacle = "a field has too many cells off the grid";
  } else if (axis == field->shape.rank) {
    Version *last = *latest(b, slice);
    last->stored.boxes.count = 0;
    region_add(b->arena, &last->stored, &last->extent);
  } else {
    int64_t count = space_axis(&b->flow->space, field, axis) == NO_AXIS ? field->shape.extent[axis] : 1;
    for (int64_t k = 0; k < count && !b->obstacle; k++, slice.offset += field->shape.stride[axis])
      store_slices(b, slice, axis + 1, slices * count);
  }
}

static void store_whole(Builder *b, FieldSet fields) {
  for (; fields; fields &= fields - 1) store_slices(b, (Slice){__builtin_ctzll(fields), 0}, 0, 1);
}

// ---- Backwards: what is wanted

static void want(Builder *b, Version *version, const Box *box, bool shared) {
  Box cells = box_meet(box, &version->extent);
  if (box_is_empty(&cells)) return;
  if (region_volume_in(&version->wanted, &cells) < box_volume(&cells))
    region_add(b->arena, &version->wanted, &cells);
  version->shared |= shared;
}

static Interval wrapped_hull(Interval cells, Interval period) {
  int64_t low = wrapped(cells.low, period), high = low + (cells.high - cells.low);
  return high <= period.high ? (Interval){low, high} : period;
}

static void want_operand(Builder *b, const Piece *piece, int k, Box points, bool shared) {
  const Operand *operand = &piece->stencil->operands.at[k];
  for (int d = 0; d < SPACE_RANK; d++) {
    Interval reach = operand_reach(piece->stencil, k, d);
    points.along[d].low += reach.low;
    points.along[d].high += reach.high;
    shared |= reach.low || reach.high;
    if (operand->kind == OPERAND_READ && piece->stencil->reads.at[operand->index].wraps[d])
      points.along[d] = wrapped_hull(points.along[d], b->flow->period.along[d]);
  }
  want(b, piece->sources[k], &points, shared);
}

static bool is_wanted(const Piece *piece) {
  for (int w = 0; w < piece->stencil->writes.count; w++)
    if (region_volume_in(&piece->results[w]->wanted, &piece->stencil->box) > 0) return true;
  return false;
}

static void want_sources(Builder *b, const Piece *piece) {
  const Stencil *stencil = piece->stencil;
  bool shared = false;
  for (int w = 0; w < stencil->writes.count; w++) {
    const Version *result = piece->results[w];
    shared |= result->shared;
    VEC_EACH (box, result->wanted.boxes) {
      Box outside[2 * MAX_RANK];
      int count = box_subtract(&box, &stencil->box, space_order, outside);
      for (int k = 0; k < count; k++) want(b, result->previous, &outside[k], result->shared);
    }
  }
  for (int k = 0; k < stencil->operands.count && is_wanted(piece); k++)
    if (piece->sources[k]) want_operand(b, piece, k, stencil->box, shared);
}

static void find_wanted(Builder *b) {
  VEC_EACH (version, b->flow->versions)
    VEC_EACH (box, version->stored.boxes) want(b, version, &box, false);
  for (int p = b->flow->pieces.count - 1; p >= 0; p--) want_sources(b, &b->flow->pieces.at[p]);
}

// The fields with a cell that one tile may store while another reads it.
static FieldSet find_hazards(Builder *b) {
  const Dataflow *flow = b->flow;
  FieldSet hazards = 0;
  VEC_EACH (first, flow->versions) {
    if (first->origin != VERSION_LOADED || !first->shared) continue;
    VEC_EACH (box, (*latest(b, first->slice))->stored.boxes)
      if (region_volume_in(&first->wanted, &box) > 0) hazards |= field_bit(first->slice.field);
  }
  VEC_EACH (piece, flow->pieces)
    VEC_EACH (tap, piece.stencil->lookups)
      VEC_EACH (last, b->latest) {
        if (last->slice.field != tap->field) continue;
        Box subscripts = tap_box(flow->chain, tap);
        Box box = space_box(&flow->space, version_field(flow, last), &subscripts);
        if (region_volume_in(&last->stored, &box) > 0) hazards |= field_bit(tap->field);
      }
  return hazards;
}

// A piece that is not wanted in its box just hands the previous versions on.
static void bypass(Builder *b, const Piece *piece, Version **standing_for) {
  for (int w = 0; w < piece->stencil->writes.count; w++) {
    Version *result = piece->results[w], *previous = standing_for[result->previous->id];
    standing_for[result->id] = previous;
    VEC_EACH (box, result->stored.boxes) region_add(b->arena, &previous->stored, &box);
    result->wanted.boxes.count = result->stored.boxes.count = 0;
  }
}

static void drop_unwanted(Builder *b) {
  Dataflow *flow = b->flow;
  Version **standing_for = arena_copy(b->arena, flow->versions.at, sizeof(Version *) * flow->versions.count);
  int kept = 0;
  VEC_EACH (piece, flow->pieces) {
    if (!is_wanted(&piece)) {
      bypass(b, &piece, standing_for);
      continue;
    }
    for (int k = 0; k < piece.stencil->operands.count; k++)
      if (piece.sources[k]) piece.sources[k] = standing_for[piece.sources[k]->id];
    for (int w = 0; w < piece.stencil->writes.count; w++) {
      Version *result = piece.results[w];
      bool outside = false;
      VEC_EACH (box, result->wanted.boxes) outside |= !box_holds(&piece.stencil->box, &box);
      result->previous = outside ? standing_for[result->previous->id] : NULL;
    }
    flow->pieces.at[kept++] = piece;
  }
  flow->pieces.count = kept;
}

// Tiles see a periodic axis unwrapped, so nothing may lie beyond its period.
static void find_domain(Builder *b) {
  Dataflow *flow = b->flow;
  flow->domain = (Box){SPACE_RANK, {NO_INTERVAL, NO_INTERVAL, NO_INTERVAL}};
  Box all = flow->domain;
  VEC_EACH (version, flow->versions) {
    VEC_EACH (box, version->stored.boxes) flow->domain = box_hull(&flow->domain, &box);
    VEC_EACH (box, version->wanted.boxes) all = box_hull(&all, &box);
  }
  for (int d = 0; d < SPACE_RANK; d++) {
    Interval period = flow->period.along[d];
    if (flow->periodic[d] && (all.along[d].low < period.low || all.along[d].high > period.high))
      b->obstacle = "cells lie outside the period of an axis";
    if (all.along[d].low < -MAX_COORDINATE || all.along[d].high > MAX_COORDINATE)
      b->obstacle = "an axis is too long";
  }
}

// ---- Halos

typedef struct {
  int axis;
  bool high;
} Side;

static int64_t reach_to(const Piece *piece, int operand, Side side) {
  const Version *source = piece->sources[operand];
  if (!source || source->origin == VERSION_ZERO) return 0;
  Interval reach = operand_reach(piece->stencil, operand, side.axis);
  return max64(0, side.high ? reach.high : -reach.low);
}

// A path of dependences gets past a layer only once, however often the layer's stencil is applied.
static bool is_layer(const Piece *piece, Side side) {
  return interval_length(piece->stencil->box.along[side.axis]) <= MAX_REACH;
}

static int64_t longest_path(Builder *b, Side side, bool through_layers) {
  int64_t *length = ARENA_NEW(b->arena, int64_t, b->flow->versions.count), longest = 0;
  VEC_EACH (piece, b->flow->pieces) {
    bool counts = through_layers || !is_layer(&piece, side);
    int64_t most = 0;
    for (int k = 0; k < piece.stencil->operands.count; k++)
      if (piece.sources[k])
        most = max64(most, length[piece.sources[k]->id] + counts * reach_to(&piece, k, side));
    for (int w = 0; w < piece.stencil->writes.count; w++) {
      const Version *result = piece.results[w];
      length[result->id] = max64(most, result->previous ? length[result->previous->id] : 0);
      if (version_is_stored(result)) longest = max64(longest, length[result->id]);
    }
  }
  return longest;
}

static int64_t halo_to(Builder *b, Side side) {
  const Dataflow *flow = b->flow;
  int64_t at_most = longest_path(b, side, true);
  if (flow->periodic[side.axis] && at_most >= interval_length(flow->period.along[side.axis])) return at_most;
  Region gaps = {.order = space_order}; // gap n lies between cells n and n + 1
  VEC_EACH (piece, flow->pieces)
    for (int k = 0; k < piece.stencil->operands.count && is_layer(&piece, side); k++) {
      int64_t reach = reach_to(&piece, k, side);
      Interval at = piece.stencil->box.along[side.axis];
      Interval crossed =
          side.high ? (Interval){at.low, at.high + reach - 1} : (Interval){at.low - reach, at.high - 1};
      if (reach) region_add(b->arena, &gaps, &(Box){1, {crossed}});
    }
  int64_t length = longest_path(b, side, false);
  VEC_EACH (box, gaps.boxes) length += interval_length(box.along[0]);
  return min64(length, at_most);
}

static void find_halo(Builder *b) {
  Dataflow *flow = b->flow;
  flow->halo.rank = SPACE_RANK;
  for (int d = 0; d < flow->space.rank; d++)
    flow->halo.along[d] = (Interval){-halo_to(b, (Side){d, false}), halo_to(b, (Side){d, true})};
  VEC_EACH (version, flow->versions) flow->layered |= version->origin == VERSION_COMPUTED && version->shared;
}

const char *dataflow_build(Dataflow *flow, Arena *arena, const Chain *chain, const Space *space, int first,
                           int count, const Stencils *const *stencils) {
  *flow = (Dataflow){.chain = chain, .space = *space, .count = count, .period.rank = SPACE_RANK};
  Builder b = {.flow = flow, .arena = arena, .stages = chain->stages + first};
  for (int s = 0; s < count; s++) add_stage(&b, s, stencils[s]);
  VEC_EACH (piece, flow->pieces) store_writes(&b, &piece);
  store_whole(&b, b.born & ~b.dead);
  while (!b.obstacle) {
    find_wanted(&b);
    FieldSet hazards = find_hazards(&b) & ~flow->shadowed;
    if (!hazards) break;
    flow->shadowed |= hazards;
    store_whole(&b, hazards);
  }
  if (b.obstacle) return b.obstacle;
  drop_unwanted(&b);
  find_domain(&b);
  find_halo(&b);
  return b.obstacle;
}
