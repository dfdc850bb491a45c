// Cuts a script by playing it along one axis, labelling each iteration with its tile and each cell with the
// tiles that have touched it.
#include "schedule/cpu/cut.h"

enum { MAX_BLOCKS = 1 << 15 };

// A phase from 1 in the upper half, and a tile of that phase in the lower. Zero is no tile.
typedef uint32_t Label;
enum { PHASE_SHIFT = 16, SEVERAL = (1 << PHASE_SHIFT) - 1 };

static Label label_of(int64_t phase, int64_t tile) { return (Label)(phase + 1) << PHASE_SHIFT | (Label)tile; }

static Label later_of(Label a, Label b) { return (a < b ? b : a) | ((a ^ b) - 1 < SEVERAL ? SEVERAL : 0); }

static Label latest_in(const Label *labels, Interval blocks) {
  Label latest = 0;
  for (int64_t b = blocks.low; b <= blocks.high; b++) latest = later_of(latest, labels[b]);
  return latest;
}

static void raise_all(Label *labels, Interval blocks, Label label) {
  for (int64_t b = blocks.low; b <= blocks.high; b++) labels[b] = later_of(labels[b], label);
}

int64_t cut_grain(int64_t extent) {
  int64_t grain = 1;
  while (extent / grain > MAX_BLOCKS) grain *= 2;
  return grain;
}

Ruler ruler_for(const Script *script, const Profile *profiles, const CutShape *shape) {
  Interval all = {0, script->chain->extent[shape->axis] - 1};
  for (int i = 0; i < script->sweeps.count; i++) {
    all = interval_hull(all, profiles[i].places);
    VEC_EACH (trail, profiles[i].trails) all = interval_hull(all, trail.range);
  }
  Ruler ruler = {.shift = __builtin_ctzll((uint64_t)max64(shape->grain, cut_grain(interval_length(all))))};
  ruler.first = all.low >> ruler.shift;
  ruler.count = (all.high >> ruler.shift) - ruler.first + 1;
  return ruler;
}

typedef struct {
  Arena *scratch;
  Ruler ruler;
  Label round;                                    // added to each seed
  Label *seeds, *iterations;                      // per block
  Label *writers[MAX_STORES], *users[MAX_STORES]; // per block, once the store is touched
} Labeller;

static Label seed_at(const CutShape *shape, int64_t extent, int64_t place, int64_t grain) {
  place = min64(max64(place, 0), extent - 1);
  if (!shape->across) return label_of(place / max64(shape->width, grain), 0);
  place += shape->shift;
  int64_t pair = min64(place * shape->across / extent, shape->across - 1);
  return label_of(place >= ceil_div((pair + 1) * extent, shape->across) - shape->width, pair);
}

static Label *cells_of(Labeller *labeller, Label **table, int store) {
  if (!table[store]) table[store] = ARENA_NEW(labeller->scratch, Label, labeller->ruler.count);
  return table[store];
}

// A trail that touches very many cells from each iteration is taken to touch them all from every one.
static int64_t blocks_at_once(const Labeller *labeller, const Trail *trail) {
  enum { WIDE = 64 };
  double reach = (double)interval_length(trail->rest) / (double)((int64_t)1 << labeller->ruler.shift);
  return !trail->slope || reach > WIDE ? labeller->ruler.count : 1;
}

// With `marking`, the cells that some iterations touch take their labels; without, the iterations take those
// of the cells.
static void follow_slowly(Labeller *labeller, const Trail *trail, Interval places, Label *cells,
                          bool marking) {
  const Ruler *ruler = &labeller->ruler;
  Interval all = ruler_blocks(ruler, places);
  int64_t step = blocks_at_once(labeller, trail);
  for (int64_t b = all.low; b <= all.high && interval_length(places); b += step) {
    Interval blocks = {b, min64(b + step - 1, all.high)}, image[2];
    int parts = trail_image(trail, interval_meet(ruler_places(ruler, blocks), places), image);
    Label label = marking ? latest_in(labeller->iterations, blocks) : 0;
    for (int p = 0; p < parts; p++) {
      if (marking)
        raise_all(cells, ruler_blocks(ruler, image[p]), label);
      else
        label = later_of(label, latest_in(cells, ruler_blocks(ruler, image[p])));
    }
    if (!marking) raise_all(labeller->iterations, blocks, label);
  }
}

// The same. Away from the edges, a stencil is a few shifts of one row of labels onto the other.
static void follow(Labeller *labeller, const Profile *profile, const Trail *trail, Label *cells,
                   bool marking) {
  Interval places = profile->places,
           within = trail->edge == EDGE_NONE ? trail->range : interval_meet(trail->range, trail->span);
  Interval inner =
      interval_meet(places, (Interval){within.low - trail->rest.low, within.high - trail->rest.high});
  const Ruler *ruler = &labeller->ruler;
  int64_t grain = (int64_t)1 << ruler->shift;
  inner = (Interval){round_up(inner.low, grain), round_up(inner.high + 2, grain) - grain - 1};
  if (trail->slope != 1 || blocks_at_once(labeller, trail) > 1 || !interval_length(inner))
    return follow_slowly(labeller, trail, places, cells, marking);
  follow_slowly(labeller, trail, (Interval){places.low, inner.low - 1}, cells, marking);
  follow_slowly(labeller, trail, (Interval){inner.high + 1, places.high}, cells, marking);
  int64_t first = ruler_blocks(ruler, inner).low, count = interval_length(inner) >> ruler->shift;
  for (int64_t offset = floor_div(trail->rest.low, grain); offset <= ceil_div(trail->rest.high, grain);
       offset++) {
    Label *iterations = labeller->iterations + first, *touched = cells + first + offset;
    Label *to = marking ? touched : iterations, *from = marking ? iterations : touched;
#pragma omp simd
    for (int64_t i = 0; i < count; i++) to[i] = later_of(to[i], from[i]);
  }
}

// A read follows the writes before it, and a write follows every access before it.
static void label_iterations(Labeller *labeller, const Profile *profile) {
  Interval all = ruler_blocks(&labeller->ruler, profile->places);
  for (int64_t b = all.low; b <= all.high; b++)
    labeller->iterations[b] = labeller->seeds[b] + labeller->round;
  // The iterations of one block of a sum start out together.
  for (int64_t low = profile->places.low; profile->quantum > 1 && low <= profile->places.high;
       low += profile->quantum) {
    Interval blocks = ruler_blocks(&labeller->ruler,
                                   (Interval){low, min64(low + profile->quantum - 1, profile->places.high)});
    Label seed = labeller->seeds[(blocks.low + blocks.high) / 2] + labeller->round;
    for (int64_t b = blocks.low; b <= blocks.high; b++) labeller->iterations[b] = seed;
  }
  VEC_EACH (trail, profile->trails) {
    Label *cells = (trail.writes ? labeller->users : labeller->writers)[trail.store];
    if (cells) follow(labeller, profile, &trail, cells, false);
  }
}

static void label_cells(Labeller *labeller, const Profile *profile) {
  VEC_EACH (trail, profile->trails) {
    follow(labeller, profile, &trail, cells_of(labeller, labeller->users, trail.store), true);
    if (trail.writes)
      follow(labeller, profile, &trail, cells_of(labeller, labeller->writers, trail.store), true);
  }
}

// The places from `low` on that must stay together.
static Interval unit_at(const Labeller *labeller, const Profile *profile, int64_t low) {
  int64_t high =
      profile->quantum > 1 ? low + profile->quantum - 1 : low | (((int64_t)1 << labeller->ruler.shift) - 1);
  return (Interval){low, min64(high, profile->places.high)};
}

static inline Label unit_label(const Labeller *labeller, Interval unit) {
  return latest_in(labeller->iterations, ruler_blocks(&labeller->ruler, unit));
}

static bool tiles_meet(const Labeller *labeller, const Profile *profile) {
  for (Interval unit = unit_at(labeller, profile, profile->places.low); interval_length(unit);
       unit = unit_at(labeller, profile, unit.high + 1))
    if ((unit_label(labeller, unit) & SEVERAL) == SEVERAL) return true;
  return false;
}

static void begin_round(Arena *arena, Labeller *labeller, int phases, Cut *cut) {
  labeller->round = (Label)(cut->tiles.count / cut->per_phase) << PHASE_SHIFT;
  for (int t = 0; t < phases * cut->per_phase; t++)
    VEC_PUSH(arena, cut->tiles, (Tile){.places = NO_INTERVAL});
}

// Leaves each iteration labelled with the tile that it went to.
static void deal_sweep(Arena *arena, Labeller *labeller, const Profile *profile, int sweep, Cut *cut) {
  // Blocks of a sum may share a block of the ruler, so raising one in place would drag the next along.
  Label *dealt = labeller->iterations;
  if (profile->quantum > 1)
    dealt = arena_copy(labeller->scratch, dealt, sizeof(Label) * (size_t)labeller->ruler.count);
  Interval run = unit_at(labeller, profile, profile->places.low);
  Label label = unit_label(labeller, run);
  while (interval_length(run)) {
    Interval unit = unit_at(labeller, profile, run.high + 1);
    Label next = interval_length(unit) ? unit_label(labeller, unit) : 0;
    if (next == label) {
      run.high = unit.high;
      continue;
    }

    Tile *tile = &cut->tiles.at[((label >> PHASE_SHIFT) - 1) * cut->per_phase + (label & SEVERAL)];
    tile->places = interval_hull(tile->places, run);
    VEC_PUSH(arena, tile->pieces, (Piece){sweep, profile->axis, interval_shift(run, -profile->origin)});
    if (profile->quantum > 1) raise_all(dealt, ruler_blocks(&labeller->ruler, run), label);
    run = unit;
    label = next;
  }
  labeller->iterations = dealt;
}

bool cut_script(Arena *arena, Arena *scratch, const Script *script, const Profile *profiles, CutShape shape,
                Cut *cut) {
  Labeller labeller = {.scratch = scratch, .ruler = ruler_for(script, profiles, &shape)};
  const Ruler *ruler = &labeller.ruler;
  int64_t extent = script->chain->extent[shape.axis], grain = (int64_t)1 << ruler->shift;
  labeller.seeds = ARENA_NEW(scratch, Label, ruler->count);
  labeller.iterations = ARENA_NEW(scratch, Label, ruler->count);
  for (int64_t b = 0; b < ruler->count; b++)
    labeller.seeds[b] = seed_at(&shape, extent, ruler_places(ruler, (Interval){b, b}).low, grain);

  *cut = (Cut){.shape = shape, .per_phase = shape.across ? shape.across : 1};
  int phases = shape.across ? 1 + (shape.width > 0) : (int)ceil_div(extent, max64(shape.width, grain));
  begin_round(arena, &labeller, phases, cut);
  for (int i = 0; i < script->sweeps.count; i++) {
    label_iterations(&labeller, &profiles[i]);
    if (shape.across && tiles_meet(&labeller, &profiles[i])) {
      begin_round(arena, &labeller, phases, cut);
      label_iterations(&labeller, &profiles[i]);
      if (tiles_meet(&labeller, &profiles[i])) return false;
    }
    deal_sweep(arena, &labeller, &profiles[i], i, cut);
    label_cells(&labeller, &profiles[i]);
  }
  return true;
}
