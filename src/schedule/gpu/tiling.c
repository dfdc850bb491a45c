// Leads, rings and shared memory for a shape of tile.
#include "schedule/gpu/tiling.h"

#include <limits.h>

enum { UNUSED = INT_MIN / 2 };

bool box_is_bulk(const Dataflow *flow, const Box *box) {
  for (int d = 0; d < SPACE_RANK; d++) {
    Interval all = flow->domain.along[d];
    if (2 * interval_length(interval_meet(box->along[d], all)) <= interval_length(all)) return false;
  }
  return true;
}

static void raise_to(int *value, int64_t least) { *value = (int)max64(*value, least); }

// Each version is made as late as its readers allow, which keeps rings short.
static void find_leads(Tiling *t) {
  const Dataflow *flow = t->flow;
  VEC_EACH (version, flow->versions) t->holdings[version->id].lead = version_is_stored(version) ? 0 : UNUSED;
  for (const Piece *piece = flow->pieces.at + flow->pieces.count; piece-- > flow->pieces.at;) {
    const Stencil *stencil = piece->stencil;
    int lead = UNUSED;
    for (int w = 0; w < stencil->writes.count; w++) raise_to(&lead, holding_of(t, piece->results[w])->lead);
    for (int w = 0; w < stencil->writes.count; w++) {
      const Version *result = piece->results[w];
      t->holdings[result->id].lead = lead;
      if (result->previous) raise_to(&t->holdings[result->previous->id].lead, lead);
    }
    for (int k = 0; k < stencil->operands.count; k++)
      if (piece->sources[k])
        raise_to(&t->holdings[piece->sources[k]->id].lead,
                 lead + operand_reach(stencil, k).along[t->axis[STREAM_AXIS]].high);
  }
  VEC_EACH (version, flow->versions) {
    Holding *holding = &t->holdings[version->id];
    if (holding->lead == UNUSED) continue;
    holding->lead += youngest_age(t, version);
    holding->ring = version->origin == VERSION_ZERO ? 0 : 1 + youngest_age(t, version);
    t->least_lead = (int)min64(t->least_lead, holding->lead);
    raise_to(&t->most_lead, holding->lead);
  }
}

// `shared_ages` gathers the ages at which other warps read each version.
static void note_use(Tiling *t, const Version *version, int lead, const Box *reach, Interval *shared_ages) {
  if (version->origin == VERSION_ZERO) return;
  Holding *holding = &t->holdings[version->id];
  Interval rows = reach->along[t->axis[WARP_AXIS]], planes = reach->along[t->axis[STREAM_AXIS]];
  Interval ages = {holding->lead - lead - planes.high, holding->lead - lead - planes.low};
  raise_to(&holding->ring, ages.high + 1);
  if (is_read_directly(t, version)) return;
  raise_to(&holding->rows_before, -rows.low);
  raise_to(&holding->rows_after, rows.high);
  if (rows.low || rows.high) shared_ages[version->id] = interval_hull(shared_ages[version->id], ages);
}

static void find_rings(Tiling *t, Interval *shared_ages) {
  const Dataflow *flow = t->flow;
  for (const Piece *piece = flow->pieces.at; piece < flow->pieces.at + flow->pieces.count; piece++)
    for (int w = 0; w < piece->stencil->writes.count; w++) {
      const Version *previous = piece->results[w]->previous;
      if (!previous) continue;
      note_use(t, previous, piece_lead(t, piece), &(Box){.rank = SPACE_RANK}, shared_ages);
      if (!version_is_stored(previous) && box_is_bulk(flow, &piece->stencil->box))
        t->holdings[previous->id].hidden_by = piece;
    }
  VEC_EACH (piece, flow->pieces)
    for (int k = 0; k < piece.stencil->operands.count; k++) {
      if (!piece.sources[k]) continue;
      Box reach = operand_reach(piece.stencil, k);
      note_use(t, piece.sources[k], piece_lead(t, &piece), &reach, shared_ages);
      t->holdings[piece.sources[k]->id].hidden_by = NULL;
    }
}

// Rows are shared an iteration before they are needed where that can be, so that one barrier serves them all.
static void lay_out_shared(Tiling *t, const Interval *shared_ages) {
  const TileShape *shape = &t->shape;
  VEC_EACH (version, t->flow->versions) {
    Holding *holding = &t->holdings[version->id];
    Interval ages = shared_ages[version->id];
    if (!interval_length(ages) || shape->warps == 1) continue;
    holding->shared_age = (int)max64(ages.low - 1, youngest_age(t, version));
    holding->shared_planes = (int)ages.high - holding->shared_age + 1;
    holding->shared_offset = t->shared_bytes;
    t->shared_bytes += (int64_t)holding->shared_planes * shared_rows(t, holding) * shape->warps *
                       shape->lanes * shape->cells * version_bytes(t->flow, version);
  }
}

// Where x is a multiple of any patch's width in the field that is stored last.
static int64_t aligned_x(const Dataflow *flow) {
  int64_t x = 0;
  VEC_EACH (version, flow->versions)
    if (version_is_stored(version)) x = version->extent.along[0].low;
  return x;
}

static bool cut_across(Tiling *t, int role, int64_t width, int64_t multiple, int64_t aligned) {
  Interval domain = t->flow->domain.along[t->axis[role]];
  Interval halo = (t->shape.direct ? t->flow->computed_halo : t->flow->halo).along[t->axis[role]];
  t->first[role] = aligned + floor_div(domain.low - aligned, multiple) * multiple;
  t->margin[role] = round_up(-halo.low, multiple);
  t->step[role] = width - t->margin[role] - round_up(halo.high, multiple);
  if (t->step[role] <= 0) return false;
  t->tiles[role] = ceil_div(domain.high + 1 - t->first[role], t->step[role]);
  return true;
}

void tiling_cut(Tiling *t, int64_t planes) {
  Interval domain = t->flow->domain.along[t->axis[STREAM_AXIS]];
  t->first[STREAM_AXIS] = domain.low;
  t->step[STREAM_AXIS] = min64(planes, interval_length(domain));
  t->tiles[STREAM_AXIS] = ceil_div(interval_length(domain), planes);
}

bool tiling_make(Tiling *t, Arena *arena, const Dataflow *flow, TileShape shape) {
  *t = (Tiling){.flow = flow, .shape = shape, .axis = {0, 1 + shape.turned, 2 - shape.turned}};
  t->streams = t->axis[STREAM_AXIS] < flow->space.rank;
  if (!cut_across(t, LANE_AXIS, (int64_t)shape.lanes * shape.cells, shape.cells, aligned_x(flow)) ||
      !cut_across(t, WARP_AXIS, (int64_t)shape.warps * shape.rows, 1, 0))
    return false;
  tiling_cut(t, MAX_COORDINATE);

  t->holdings = ARENA_NEW(arena, Holding, flow->versions.count);
  Interval *shared_ages = ARENA_NEW(arena, Interval, flow->versions.count);
  for (int v = 0; v < flow->versions.count; v++) shared_ages[v] = NO_INTERVAL;
  find_leads(t);
  find_rings(t, shared_ages);
  lay_out_shared(t, shared_ages);
  t->warm_up = t->most_lead - (int)flow->halo.along[t->axis[STREAM_AXIS]].low;
  return true;
}
