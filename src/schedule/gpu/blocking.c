// Tries every promising number of stages with every shape of tile, and keeps what the cost model likes best.
#include "schedule/gpu/blocking.h"

#include <math.h>

enum { MAX_STAGES = 128, MAX_UNREPEATED = 24, MAX_PIECES = 256 };

// Few depths, so that few kernels serve every step count.
static const int depths[] = {1, 2, 3, 4, 6, 8, 12, 16};

typedef struct {
  int count;
  TileShape shape;
  int planes;
  double share; // of the time that its stages take one at a time
} Candidate;

typedef struct {
  Arena *arena;
  const Chain *chain;
  const Chip *chip;
  const Options *options;
  int first, period;
  int usable; // stages, as far as is known
  Space space;
  const Stencils *stencils[MAX_STAGES];
  double alone[MAX_STAGES + 1]; // the time of the first n stages
  int known;                    // stages whose stencils have been found
  const char *obstacle;         // the first that was met
  Candidate best;
} Search;

// ---- Stages

static const Stencils *find_stencils(Search *s, int index) {
  const Stage *stages = s->chain->stages + s->first, *stage = &stages[index];
  for (int k = 0; k < index; k++)
    if (same_launch(&stages[k], stage)) return s->stencils[k];
  Stencils stencils = stencils_of(s->arena, s->chain, &s->space, stage, s->options->unchecked);
  return arena_copy(s->arena, &stencils, sizeof stencils);
}

static bool stop_at(Search *s, int usable, const char *obstacle) {
  s->usable = usable;
  if (!s->obstacle) s->obstacle = obstacle;
  return false;
}

static bool build_flow(Search *s, int count, Dataflow *flow) {
  for (; s->known < count; s->known++) {
    const Stencils *stencils = s->stencils[s->known] = find_stencils(s, s->known);
    if (stencils->obstacle) return stop_at(s, s->known, stencils->obstacle);
    const Stage *stage = &s->chain->stages[s->first + s->known];
    s->alone[s->known + 1] = s->alone[s->known] + estimate_alone(s->chip, s->chain, stage, stencils);
  }
  const char *obstacle = dataflow_build(flow, s->arena, s->chain, &s->space, s->first, count, s->stencils);
  if (!obstacle && flow->pieces.count > MAX_PIECES) obstacle = "the code would be too long";
  return !obstacle || stop_at(s, count - 1, obstacle);
}

// ---- Shapes

typedef struct {
  int count, at[8];
} Choices;

static Choices unless_given(int given, Choices usual) { return given > 0 ? (Choices){1, {given}} : usual; }

// A patch is a power of two wide, so that it can be loaded in aligned packs.
static int cells_for(int tile_x, int lanes) {
  int cells = 1;
  while (2 * cells <= min64(tile_x / lanes, 16)) cells *= 2;
  return tile_x > 0 ? cells : 0;
}

static void try_shape(Search *s, const Dataflow *flow, TileShape shape, Candidate *best) {
  const Schedule *given = &s->options->schedule;
  Tiling tiling;
  if (shape.cells * shape.rows > MAX_PATCH || (int64_t)shape.lanes * shape.warps > MAX_BLOCK_THREADS ||
      !tiling_make(&tiling, s->arena, flow, shape))
    return;
  double share = estimate_tiled(s->chip, &tiling, given->tile_z) / s->alone[flow->count];
  if (share < best->share) *best = (Candidate){flow->count, shape, (int)tiling.step[STREAM_AXIS], share};
}

static void try_shapes(Search *s, const Dataflow *flow, bool turned, bool direct, Candidate *best) {
  const Schedule *given = &s->options->schedule;
  int lanes = s->chip->lanes, y = 1 + turned, given_rows = (int)min64(given->rows, MAX_PATCH);
  Choices cells = unless_given(cells_for(given->tile_x, lanes), (Choices){4, {1, 2, 4, 8}});
  Choices rows = unless_given(given_rows, (Choices){6, {1, 2, 3, 4, 6, 8}});
  Choices warps = unless_given(given->block_y, (Choices){6, {1, 4, 8, 12, 16, 32}});
  if (!flow->halo.along[y].low && !flow->halo.along[y].high)
    warps = unless_given(given->block_y, (Choices){1, {1}});
  bool flat_asked = given->rows > 1 || given->block_y > 1 || given->tile_y > 1;
  if (flow->space.rank == 1 && turned) return;
  if (flow->space.rank == 2 && (turned ? flat_asked : given->tile_z > 0 && !flat_asked)) return;
  if (y >= flow->space.rank) rows = warps = (Choices){1, {1}};
  for (int c = 0; c < cells.count; c++)
    for (int r = 0; r < rows.count; r++) {
      if (given->tile_y > 0 && given->block_y <= 0 && y < flow->space.rank)
        warps = (Choices){1, {(int)ceil_div(given->tile_y, rows.at[r])}};
      for (int w = 0; w < warps.count; w++)
        try_shape(s, flow, (TileShape){lanes, cells.at[c], warps.at[w], rows.at[r], turned, direct}, best);
    }
}

// Gives the share of the best shape.
static double try_count(Search *s, int count) {
  Candidate best = {.share = INFINITY};
  Dataflow flow;
  if (count > s->usable || !build_flow(s, count, &flow)) return INFINITY;
  int exchange = s->options->schedule.exchange;
  for (int turned = 0; turned < 2; turned++) {
    if (exchange >= 0) try_shapes(s, &flow, turned, false, &best);
    if (exchange <= 0) try_shapes(s, &flow, turned, true, &best);
  }
  bool deepest_wins = s->options->schedule.depth > 0;
  if (best.count && (best.share < s->best.share || deepest_wins)) s->best = best;
  return best.share;
}

static void search(void *data) {
  Search *s = data;
  int depth = s->options->schedule.depth;
  for (int count = 1; count <= (s->period ? s->period : MAX_UNREPEATED); count++) try_count(s, count);
  if (!s->period) return;
  for (int k = 1; k < COUNT_OF(depths) && (depth <= 0 || depths[k] < depth); k++)
    if (try_count(s, depths[k] * s->period) > 1.25 * s->best.share && depth <= 0) return;
  if (depth > 1 && depth <= MAX_STAGES) try_count(s, depth * s->period);
}

// ---- The choice

static void tell_tuner(const Search *s, const Tiling *t) {
  bool has_rows = t->axis[WARP_AXIS] < s->space.rank;
  schedule_chosen((Schedule){.fuse = 1,
                             .depth = s->period ? t->flow->count / s->period : 0,
                             .tile_x = t->shape.lanes * t->shape.cells,
                             .tile_z = t->streams ? (int)t->step[STREAM_AXIS] : 0,
                             .block_y = has_rows ? t->shape.warps : 0,
                             .rows = has_rows ? t->shape.rows : 0,
                             .exchange = t->shape.direct ? -1 : 1});
}

static const char *describe(Arena *arena, const Search *s, const Tiling *t) {
  const TileShape *shape = &t->shape;
  Text note = text_new(arena);
  if (s->period && t->flow->count % s->period == 0 && t->flow->count > s->period)
    text_printf(&note, "%d steps", t->flow->count / s->period);
  else
    text_printf(&note, "%d loop%s", t->flow->count, t->flow->count > 1 ? "s" : "");
  text_printf(&note, " a pass, in tiles of %d", shape->lanes * shape->cells);
  if (t->axis[WARP_AXIS] < s->space.rank) text_printf(&note, "x%d", shape->warps * shape->rows);
  text_printf(&note, " cells, %dx%d a thread", shape->cells, shape->rows);
  if (t->streams)
    text_printf(&note, ", that stream %d cells along the %s axis", (int)t->step[STREAM_AXIS],
                shape->turned ? "second" : "third");
  if (shape->direct) text_printf(&note, "; threads load their own neighbours");
  int shadows = __builtin_popcountll(t->flow->shadowed);
  if (shadows) text_printf(&note, "; %d field%s a shadow", shadows, shadows > 1 ? "s have" : " has");
  if (s->obstacle && t->flow->count == s->usable)
    text_printf(&note, "; the next loop stays out: %s", s->obstacle);
  return note.data;
}

// The search leaves much behind, so the winner is made again in memory that lasts.
static const Tiling *remake(Search *s, Arena *arena) {
  Dataflow *flow = ARENA_NEW(arena, Dataflow, 1);
  Tiling *tiling = ARENA_NEW(arena, Tiling, 1);
  s->arena = arena;
  s->known = 0;
  build_flow(s, s->best.count, flow);
  tiling_make(tiling, arena, flow, s->best.shape);
  tiling_cut(tiling, s->best.planes);
  return tiling;
}

Verdict blocking_choose(Chain *chain, const Chip *chip, const Options *options, int first, int most) {
  const double worthwhile = 0.9;
  Arena scratch = {0};
  Search s = {&scratch, chain, chip, options, first, chain_period(chain, first), .best.share = INFINITY};
  int limit = (int)min64(min64(most, MAX_STAGES), chain->stage_count - first);
  while (s.usable < limit && !chain->stages[first + s.usable].alone) s.usable++;
  s.space = space_of(chain, first, s.usable);
  if (!s.space.rank) return (Verdict){NULL, s.usable, "tiles need one, two or three long axes"};

  Error error;
  bool searched = arena_protect(&scratch, search, &s, &error);
  arena_free(&scratch);
  if (!searched) arena_raise(&chain->arena, error.status, "%s", error.message);

  int considered = (int)min64(s.known + 1, limit);
  bool forced = options->schedule.fuse > 0 || options->schedule.depth > 0;
  if (!s.best.count) return (Verdict){NULL, considered, s.usable ? "no tile fits the chip" : s.obstacle};
  if (s.best.share > worthwhile && !forced) {
    schedule_chosen((Schedule){.fuse = -1});
    return (Verdict){NULL, considered, "tiles would not be faster"};
  }
  const Tiling *tiling = remake(&s, &chain->arena);
  tell_tuner(&s, tiling);
  return (Verdict){tiling, s.best.count + tiling->flow->lookahead, describe(&chain->arena, &s, tiling)};
}
