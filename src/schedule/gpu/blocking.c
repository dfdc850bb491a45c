// Tries every promising number of stages with every shape of tile, and keeps what the cost model likes best.
#include "schedule/gpu/blocking.h"

#include <math.h>

enum { MAX_STAGES = 128, MAX_UNREPEATED = 24, MAX_PIECES = 256, MAX_WORK = 6500, MANY_PASSES = 16 };

// Few depths, so that few kernels serve every step count.
static const int depths[] = {1, 2, 3, 4, 6, 8, 12, 16};

typedef struct {
  int count, at[8];
} Choices;

typedef struct {
  Choices cells, rows, warps;
} Menu;

static const Menu short_menu = {{3, {1, 2, 4}}, {2, {1, 4}}, {2, {4, 12}}};
static const Menu full_menu = {{4, {1, 2, 4, 8}}, {6, {1, 2, 3, 4, 6, 8}}, {6, {4, 8, 12, 16, 32, 1}}};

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
  const Menu *menu;
  Candidate best;
} Search;

// ---- Stages

static bool never_recurs(const Chain *chain, const Stage *stage) {
  int like_it = 0;
  for (const Stage *other = chain->stages; other < chain->stages + chain->stage_count; other++) {
    if (other != stage && other->survey == stage->survey) return false;
    like_it += other->task == stage->task;
  }
  return like_it > MANY_PASSES;
}

// Where subscripts follow the step number, each stretch of the time loop is planned afresh. Only a large grid
// repays that.
static bool costs_more_to_plan(const Search *s) {
  enum { REPAYING_CELLS = 1 << 24 };
  double cells = 1;
  for (int g = 0; g < s->chain->rank; g++) cells *= (double)s->chain->extent[g];
  for (int k = 0; k < s->period && cells < REPAYING_CELLS && !schedule_forces_fusion(&s->options->schedule);
       k++)
    if (never_recurs(s->chain, &s->chain->stages[s->first + k])) return true;
  return false;
}

static const Stencils *find_stencils(Search *s, int index) {
  const Stage *stages = s->chain->stages + s->first, *stage = &stages[index];
  for (int k = 0; k < index; k++)
    if (same_launch(&stages[k], stage)) return s->stencils[k];
  Stencils stencils = stencils_of(s->arena, s->chain, &s->space, stage, s->options);
  return arena_copy(s->arena, &stencils, sizeof stencils);
}

static bool stop_at(Search *s, int usable, const char *obstacle) {
  s->usable = usable;
  if (!s->obstacle) s->obstacle = obstacle;
  return false;
}

static bool know_stages(Search *s, int count) {
  for (; s->known < count; s->known++) {
    const Stencils *stencils = s->stencils[s->known] = find_stencils(s, s->known);
    if (stencils->obstacle) return stop_at(s, s->known, stencils->obstacle);
    const Stage *stage = &s->chain->stages[s->first + s->known];
    s->alone[s->known + 1] = s->alone[s->known] + estimate_alone(s->chip, s->chain, stage, stencils);
  }
  return true;
}

static bool build_flow(Search *s, int count, Dataflow *flow) {
  const char *obstacle = dataflow_build(flow, s->arena, s->chain, &s->space, s->first, count, s->stencils);
  if (!obstacle && flow->pieces.count > MAX_PIECES) obstacle = "the code would be too long";
  return !obstacle || stop_at(s, count - 1, obstacle);
}

// ---- Shapes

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
  // Longer code gains little, and takes seconds to compile.
  if (thread_work(&tiling) > MAX_WORK && shape.cells * shape.rows > 1 && !given->tile_x) return;
  bool replayed = s->period && s->chain->stage_count >= MANY_PASSES * flow->count;
  double share = estimate_tiled(s->chip, &tiling, given->tile_z, replayed) / s->alone[flow->count];
  if (share < best->share) *best = (Candidate){flow->count, shape, (int)tiling.step[STREAM_AXIS], share};
}

// In two dimensions, the knobs for a second axis ask for flat tiles, and that for a third for streaming ones.
static bool is_allowed(const Schedule *given, int rank, TileShape kind) {
  if (given->exchange && kind.direct != (given->exchange < 0)) return false;
  if (rank == 1) return !kind.turned && !kind.streams;
  if (rank == 3) return kind.streams || given->tile_z <= 1;
  bool flat_asked = given->rows > 1 || given->block_y > 1 || given->tile_y > 1;
  return kind.turned == kind.streams && (kind.streams ? !flat_asked : flat_asked || given->tile_z <= 0);
}

static void try_sizes(Search *s, const Dataflow *flow, TileShape shape, Candidate *best) {
  const Schedule *given = &s->options->schedule;
  int y = 1 + shape.turned, given_rows = (int)min64(given->rows, MAX_PATCH);
  Choices cells = unless_given(cells_for(given->tile_x, shape.lanes), s->menu->cells);
  Choices rows = unless_given(given_rows, s->menu->rows),
          warps = unless_given(given->block_y, s->menu->warps);
  // Warps that share nothing gain nothing from a large block.
  if (shape.direct || (!flow->halo.along[y].low && !flow->halo.along[y].high))
    warps = unless_given(given->block_y, (Choices){1, {shape.streams ? 1 : 4}});
  if (y >= flow->space.rank) rows = warps = (Choices){1, {1}};
  for (int c = 0; c < cells.count; c++)
    for (int r = 0; r < rows.count; r++) {
      if (given->tile_y > 0 && given->block_y <= 0 && y < flow->space.rank)
        warps = (Choices){1, {(int)ceil_div(given->tile_y, rows.at[r])}};
      for (int w = 0; w < warps.count; w++) {
        shape.cells = cells.at[c], shape.rows = rows.at[r], shape.warps = warps.at[w];
        Arena before = *s->arena;
        try_shape(s, flow, shape, best);
        arena_rewind(s->arena, before);
      }
    }
}

// Gives the share of the best shape.
static double try_count(Search *s, int count) {
  Candidate best = {.share = INFINITY};
  if (count > s->usable || !know_stages(s, count)) return INFINITY;
  Arena before = *s->arena;
  Dataflow flow;
  bool has_work = build_flow(s, count, &flow) && !box_is_empty(&flow.domain);
  for (int bits = 0; has_work && bits < 8; bits++) {
    TileShape kind = {.lanes = s->chip->lanes, .turned = bits & 1, .direct = bits & 2, .streams = bits & 4};
    if (is_allowed(&s->options->schedule, s->space.rank, kind)) try_sizes(s, &flow, kind, &best);
  }
  arena_rewind(s->arena, before);
  // Within a step, a pass that stops early tends to leave an awkward rest.
  bool within_step = !s->period || count <= s->period;
  double allowance = within_step && s->best.count ? pow((double)count / s->best.count, 0.25) : 1;
  if (best.count && (best.share < allowance * s->best.share || s->options->schedule.depth > 0))
    s->best = best;
  return best.share;
}

// Many counts are possible here, so only the winner gets the full menu.
static void try_within_step(Search *s) {
  enum { PATIENCE = 4 };
  int most = s->period ? s->period : MAX_UNREPEATED;
  s->menu = &short_menu;
  for (int count = 1; count <= most && count <= s->best.count + PATIENCE; count++) try_count(s, count);
  int winner = s->best.count;
  s->menu = &full_menu;
  try_count(s, winner ? winner : 1);
  if (s->period > 1 && s->period != winner) try_count(s, s->period);
}

static void search(void *data) {
  Search *s = data;
  int depth = s->options->schedule.depth;
  try_within_step(s);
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
                             .tile_z = t->axis[STREAM_AXIS] < s->space.rank ? (int)t->step[STREAM_AXIS] : 0,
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
  if (t->shape.streams)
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
  know_stages(s, s->best.count);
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
  if (costs_more_to_plan(&s))
    return (Verdict){NULL, limit, "subscripts change at every step, and the grid is small"};
  s.space = space_of(chain, first, s.usable);
  if (!s.space.rank) return (Verdict){NULL, s.usable, "tiles need one, two or three long axes"};

  Error error;
  bool searched = arena_protect(&scratch, search, &s, &error);
  arena_free(&scratch);
  if (!searched) arena_raise(&chain->arena, error.status, "%s", error.message);

  int considered = (int)min64(s.known + 1, limit);
  if (!s.best.count) return (Verdict){NULL, considered, s.usable ? "no tile suits it" : s.obstacle};
  if (s.best.share > worthwhile && !schedule_forces_fusion(&options->schedule)) {
    schedule_chosen((Schedule){.fuse = -1});
    return (Verdict){NULL, considered, "tiles would not be faster"};
  }
  const Tiling *tiling = remake(&s, &chain->arena);
  tell_tuner(&s, tiling);
  return (Verdict){tiling, s.best.count + tiling->flow->lookahead, describe(&chain->arena, &s, tiling)};
}
