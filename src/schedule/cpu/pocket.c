// Finds which cells of a store each tile touches, and which of those it shares with other tiles.
#include "schedule/cpu/pocket.h"

#include <string.h>

enum { CACHE_LINE = 64 };

size_t lay_out_like(Arena *arena, const Array *field, const int64_t *extent, Array *shape) {
  *shape = (Array){.cell = field->cell, .rank = field->rank};
  memcpy(shape->order, field->order, sizeof shape->order);
  memcpy(shape->extent, extent, sizeof(int64_t) * field->rank);
  // Axes with one cell may come before the one whose stride is 1, and a variant counts on that stride.
  for (int i = 1; i < field->rank; i++) {
    int d = shape->order[i];
    if (field->stride[d] != 1 || field->extent[d] == 1) continue;
    shape->order[i] = shape->order[0];
    shape->order[0] = (uint8_t)d;
  }
  size_t bytes;
  Error error;
  if (!array_lay_out(shape, &bytes, &error)) arena_raise(arena, error.status, "%s", error.message);
  return bytes;
}

// The tiles that touch each block, counted from 1.
typedef struct {
  Ruler ruler;
  int *first, *last;
} Visitors;

typedef VEC(Interval) Intervals;

// The blocks of a store that a tile touches. They may overlap.
static Intervals tile_blocks(Arena *scratch, const Ruler *ruler, const Pieces *tile, const Profile *profiles,
                             int store) {
  Intervals blocks = {0};
  VEC_EACH (piece, *tile) {
    const Profile *profile = &profiles[piece.sweep];
    Interval places =
        piece.axis == NO_AXIS ? profile->places : interval_shift(piece.indices, profile->origin);
    VEC_EACH (trail, profile->trails) {
      Interval image[2];
      int parts = trail.store == store ? trail_image(&trail, places, image) : 0;
      for (int p = 0; p < parts; p++) {
        Interval next = ruler_blocks(ruler, image[p]);
        int i = 0;
        while (i < blocks.count && !interval_length(interval_meet(blocks.at[i], next))) i++;
        if (i < blocks.count)
          blocks.at[i] = interval_hull(blocks.at[i], next);
        else
          VEC_PUSH(scratch, blocks, next);
      }
    }
  }
  return blocks;
}

// Fails if another tile of the same phase has been there: the two would race as they empty their pockets.
static bool mark_visit(Visitors *visitors, const Cut *cut, int tile, Interval blocks) {
  for (int64_t b = blocks.low; b <= blocks.high; b++) {
    int before = visitors->last[b] - 1;
    if (before >= 0 && before != tile && before / cut->per_phase == tile / cut->per_phase) return false;
    if (before < 0) visitors->first[b] = tile + 1;
    visitors->last[b] = tile + 1;
  }
  return true;
}

static Interval longest_run(const int *visitor, Interval blocks, int tile) {
  Interval longest = {blocks.low, blocks.low - 1};
  for (int64_t b = blocks.low, start = b; b <= blocks.high; b++) {
    if (visitor[b] != tile + 1)
      start = b + 1;
    else if (b - start + 1 > interval_length(longest))
      longest = (Interval){start, b};
  }
  return longest;
}

static bool plan_round(Arena *arena, Arena *scratch, const Script *script, const Cut *cut,
                       const Profile *profiles, int store, Round *round) {
  const Field *field = &script->chain->fields[store_field(store)];
  round->axis = placing_find(&field->placing, field->shape.rank, cut->shape.axis);
  if (round->axis == NO_AXIS) return false;
  round->visits = ARENA_NEW(arena, Visit, cut->tiles.count);
  Visitors visitors = {.ruler = ruler_for(script, profiles, &cut->shape)};
  visitors.first = ARENA_NEW(scratch, int, visitors.ruler.count);
  visitors.last = ARENA_NEW(scratch, int, visitors.ruler.count);
  for (int t = 0; t < cut->tiles.count; t++) {
    Visit *visit = &round->visits[t];
    Intervals parts = tile_blocks(scratch, &visitors.ruler, &cut->tiles.at[t].pieces, profiles, store);
    int64_t blocks = 0;
    visit->touched = NO_INTERVAL;
    VEC_EACH (part, parts) {
      visit->touched = interval_hull(visit->touched, part);
      blocks += interval_length(part);
    }
    visit->scattered = interval_length(visit->touched) > 2 * blocks;
    VEC_EACH (part, parts)
      if (!mark_visit(&visitors, cut, t, visit->scattered ? part : visit->touched)) return false;
  }
  Interval used = script->stores[store].touched.along[round->axis];
  for (int t = 0; t < cut->tiles.count; t++) {
    Visit *visit = &round->visits[t];
    if (!interval_length(visit->touched)) continue;
    visit->fresh = longest_run(visitors.first, visit->touched, t);
    visit->final = longest_run(visitors.last, visit->touched, t);
    Interval *found[] = {&visit->touched, &visit->fresh, &visit->final};
    for (int i = 0; i < COUNT_OF(found); i++) {
      Interval places = ruler_places(&visitors.ruler, *found[i]);
      *found[i] = interval_meet(used, interval_shift(places, -field->placing.origin[round->axis]));
    }
  }
  return true;
}

bool pocket_plan(Arena *arena, Arena *scratch, const Script *script, const Cut *cuts,
                 const Profile *const *profiles, int cut_count, int store, Pocket *pocket) {
  const StoreUse *use = &script->stores[store];
  if (!use->written || use->wanted) return false;
  const Array *field = &script->chain->fields[store_field(store)].shape;
  int64_t extent[MAX_RANK];
  for (int d = 0; d < field->rank; d++) extent[d] = interval_length(use->touched.along[d]);
  *pocket = (Pocket){.store = store, .rounds = ARENA_NEW(arena, Round, cut_count)};
  for (int c = 0; c < cut_count; c++) {
    Round *round = &pocket->rounds[c];
    if (!plan_round(arena, scratch, script, &cuts[c], profiles[c], store, round)) return false;
    int64_t widest = 1;
    for (int t = 0; t < cuts[c].tiles.count; t++)
      if (!round->visits[t].scattered) widest = max64(widest, interval_length(round->visits[t].touched));
    extent[round->axis] = min64(extent[round->axis], widest);
  }
  double cells = cuts[0].per_phase;
  for (int d = 0; d < field->rank; d++) cells *= (double)extent[d];
  if (cells >= box_volume(&use->touched)) return false;
  // Rows keep the alignment that they have in the store, unless they are too short to be worth it.
  int fastest = field->order[0];
  pocket->alignment = extent[fastest] < CACHE_LINE ? 1 : CACHE_LINE / cell_bytes(field->cell);
  extent[fastest] += pocket->alignment - 1;
  pocket->bytes = (size_t)round_up((int64_t)lay_out_like(arena, field, extent, &pocket->shape), 4096);
  return true;
}
