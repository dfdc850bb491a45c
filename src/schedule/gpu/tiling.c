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

int64_t thread_work(const Tiling *t) {
  int64_t work = 0;
  VEC_EACH (piece, t->flow->pieces)
    work += box_is_bulk(t->flow, &piece.stencil->box) ? piece.stencil->work : 0;
  return work * t->shape.cells * t->shape.rows;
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
                 lead + (t->shape.streams ? operand_reach(stencil, k, t->axis[STREAM_AXIS]).high : 0));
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
static void note_use(Tiling *t, const Version *version, int lead, Interval rows, Interval planes,
                     Interval *shared_ages) {
  if (version->origin == VERSION_ZERO || t->shape.direct) return;
  Holding *holding = &t->holdings[version->id];
  Interval ages = {holding->lead - lead - planes.high, holding->lead - lead - planes.low};
  raise_to(&holding->ring, ages.high + 1);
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
      note_use(t, previous, piece_lead(t, piece), (Interval){0, 0}, (Interval){0, 0}, shared_ages);
      if (!version_is_stored(previous) && box_is_bulk(flow, &piece->stencil->box))
        t->holdings[previous->id].hidden_by = piece;
    }
  VEC_EACH (piece, flow->pieces)
    for (int k = 0; k < piece.stencil->operands.count; k++) {
      if (!piece.sources[k]) continue;
      note_use(t, piece.sources[k], piece_lead(t, &piece),
               operand_reach(piece.stencil, k, t->axis[WARP_AXIS]),
               operand_reach(piece.stencil, k, t->axis[STREAM_AXIS]), shared_ages);
      t->holdings[piece.sources[k]->id].hidden_by = NULL;
    }
}

// The stretches between barriers in which a version's rows are shared and last read.
typedef struct {
  int written, read;
  int64_t bytes; // of its shared memory, until a later version takes that over
} Sharing;

// Rows are shared an iteration before they are needed where that can be, so that one barrier serves them all.
static void find_shared_planes(Tiling *t, const Interval *shared_ages) {
  VEC_EACH (version, t->flow->versions) {
    Holding *holding = &t->holdings[version->id];
    Interval ages = shared_ages[version->id];
    if (!interval_length(ages) || t->shape.warps == 1) continue;
    holding->shared_age = (int)max64(ages.low - 1, youngest_age(t, version));
    holding->shared_planes = (int)ages.high - holding->shared_age + 1;
  }
}

static bool reads_shared(const Tiling *t, const Piece *piece, int operand) {
  Interval rows = operand_reach(piece->stencil, operand, t->axis[WARP_AXIS]);
  return (rows.low || rows.high) && holding_of(t, piece->sources[operand])->shared_planes;
}

static void place_barriers(Tiling *t, Sharing *sharing) {
  int stretch = 0;
  for (int p = 0; p < t->flow->pieces.count; p++) {
    const Piece *piece = &t->flow->pieces.at[p];
    for (int k = 0; k < piece->stencil->operands.count; k++) {
      if (!reads_shared(t, piece, k)) continue;
      const Holding *holding = holding_of(t, piece->sources[k]);
      int64_t newest = piece_lead(t, piece) + operand_reach(piece->stencil, k, t->axis[STREAM_AXIS]).high;
      t->barriers[p] |=
          sharing[piece->sources[k]->id].written == stretch && holding->lead - newest == holding->shared_age;
    }
    stretch += t->barriers[p];
    for (int k = 0; k < piece->stencil->operands.count; k++)
      if (reads_shared(t, piece, k)) sharing[piece->sources[k]->id].read = stretch;
    for (int w = 0; w < piece->stencil->writes.count; w++) sharing[piece->results[w]->id].written = stretch;
  }
}

// A single plane passes to another version once a barrier has followed its last reader.
static void lay_out_shared(Tiling *t, Sharing *sharing) {
  VEC_EACH (version, t->flow->versions) {
    Holding *holding = &t->holdings[version->id];
    if (!holding->shared_planes) continue;
    int64_t bytes = (int64_t)holding->shared_planes * shared_rows(t, holding) * t->shape.warps *
                    t->shape.lanes * t->shape.cells * version_bytes(t->flow, version);
    int old = holding->shared_planes == 1 ? 0 : version->id;
    while (old < version->id &&
           (sharing[old].bytes != bytes || sharing[old].read >= sharing[version->id].written))
      old++;
    holding->shared_offset = old < version->id ? t->holdings[old].shared_offset : t->shared_bytes;
    if (old == version->id) t->shared_bytes += bytes;
    sharing[old].bytes = 0;
    if (holding->shared_planes == 1) sharing[version->id].bytes = bytes;
  }
}

// Where x is a multiple of any patch's width in the field that is stored last.
static int64_t aligned_x(const Dataflow *flow) {
  int64_t x = 0;
  VEC_EACH (version, flow->versions)
    if (version_is_stored(version)) x = version->extent.along[0].low;
  return x;
}

static Interval halo_of(const Tiling *t, int role) {
  return t->shape.direct ? (Interval){0, 0} : t->flow->halo.along[t->axis[role]];
}

static bool cut_across(Tiling *t, int role, int64_t width, int64_t multiple, int64_t aligned) {
  Interval domain = t->flow->domain.along[t->axis[role]];
  Interval halo = halo_of(t, role);
  t->first[role] = aligned + floor_div(domain.low - aligned, multiple) * multiple;
  t->margin[role] = round_up(-halo.low, multiple);
  t->step[role] = width - t->margin[role] - round_up(halo.high, multiple);
  if (t->step[role] <= 0) return false;
  t->tiles[role] = ceil_div(domain.high + 1 - t->first[role], t->step[role]);
  return true;
}

void tiling_cut(Tiling *t, int64_t planes) {
  Interval domain = t->flow->domain.along[t->axis[STREAM_AXIS]];
  if (!t->shape.streams) planes = 1;
  t->first[STREAM_AXIS] = domain.low;
  t->step[STREAM_AXIS] = min64(planes, interval_length(domain));
  t->tiles[STREAM_AXIS] = ceil_div(interval_length(domain), planes);
}

// Rings leave room for few warps, and so for too few loads in flight, unless each thread has many.
static int choose_prefetch(const Tiling *t) {
  int loads = 0;
  VEC_EACH (version, t->flow->versions)
    loads +=
        version->origin == VERSION_LOADED && version_is_wanted(version) && !holding_of(t, version)->hidden_by;
  return !t->shape.streams || loads > 4 ? 0 : loads * t->shape.rows == 1 ? 2 : 1;
}

bool tiling_make(Tiling *t, Arena *arena, const Dataflow *flow, TileShape shape) {
  *t = (Tiling){.flow = flow, .shape = shape, .axis = {0, 1 + shape.turned, 2 - shape.turned}};
  Interval planes = halo_of(t, STREAM_AXIS);
  if (shape.direct ? shape.streams || flow->layered : !shape.streams && (planes.low || planes.high))
    return false;
  if (!cut_across(t, LANE_AXIS, (int64_t)shape.lanes * shape.cells, shape.cells, aligned_x(flow)) ||
      !cut_across(t, WARP_AXIS, (int64_t)shape.warps * shape.rows, 1, 0))
    return false;
  tiling_cut(t, MAX_COORDINATE);

  t->holdings = ARENA_NEW(arena, Holding, flow->versions.count);
  Interval *shared_ages = ARENA_NEW(arena, Interval, flow->versions.count);
  for (int v = 0; v < flow->versions.count; v++) shared_ages[v] = NO_INTERVAL;
  find_leads(t);
  find_rings(t, shared_ages);
  find_shared_planes(t, shared_ages);
  t->barriers = ARENA_NEW(arena, bool, flow->pieces.count);
  Sharing *sharing = ARENA_NEW(arena, Sharing, flow->versions.count);
  place_barriers(t, sharing);
  lay_out_shared(t, sharing);
  t->prefetch = choose_prefetch(t);
  t->warm_up = t->most_lead - (int)planes.low;
  return true;
}
