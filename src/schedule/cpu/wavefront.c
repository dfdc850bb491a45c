// Chooses the stages of a group by the cost model, and cuts their script.
#include "schedule/cpu/wavefront.h"

#include "schedule/explain.h"

#include <math.h>
#include <string.h>

enum { MAX_SWEEPS = 4096 };
static const double GROUP_START = 300;             // cycles
static const double WORTHWHILE = 0.97, TIE = 1.01; // ratios of times

typedef struct {
  Chain *chain;
  const Machine *machine;
  const Schedule *schedule;
  int first, period;
  FieldSet may_trade;
} Planner;

typedef struct {
  int count;
  Estimate estimate;
  double ratio; // of its time to that of the same stages run one by one
  double bytes; // that they touch
} Candidate;

static Script write_script(Arena *arena, const Planner *planner, int count) {
  Script script = script_new(arena, planner->chain, planner->first, count, planner->may_trade);
  const Stage *last = &planner->chain->stages[planner->first + count - 1];
  if (last->may_close) planner->machine->sum_block(last, script.sum_block);
  return script;
}

static Candidate appraise(const Planner *planner, int count) {
  Arena *scratch = &planner->chain->scratch;
  Script script = write_script(scratch, planner, count);
  Candidate candidate = {.ratio = INFINITY};
  if (script.sweeps.count <= MAX_SWEEPS || count == 1) {
    candidate = (Candidate){count, cost_fused(scratch, &script, planner->machine, planner->schedule), 0,
                            script_bytes(&script)};
    candidate.ratio = (candidate.estimate.cycles - candidate.estimate.exchange + GROUP_START) /
                      cost_unfused(scratch, &script, planner->machine);
  }
  arena_clear(scratch);
  return candidate;
}

// Whole steps, deeper and deeper while that helps. Steps that would be left over count too: two even groups
// beat a long one and a short one.
static Candidate best_of_steps(const Planner *planner, Candidate one_step, int most) {
  static const int depths[] = {1, 2, 3, 4, 6, 8, 10, 12, 16, 20, 24, 30, 40, 60, 80, 120, 240, 480};
  Candidate tried[COUNT_OF(depths)] = {one_step}, best = one_step;
  for (int i = 1, worse = 0; i < COUNT_OF(depths) && worse < 3 && depths[i - 1] * planner->period < most;
       i++) {
    int count = (int)min64((int64_t)depths[i] * planner->period, most), left = most % count, short_one = 0;
    Candidate next = tried[i] = appraise(planner, count);
    while (short_one < i && tried[short_one].count < left) short_one++;
    if (left) next.ratio = ((most - left) * next.ratio + left * fmin(1, tried[short_one].ratio)) / most;
    worse = tried[i].ratio < 0.995 * best.ratio ? 0 : worse + 1;
    if (next.ratio < 0.995 * best.ratio) best = next;
  }
  return best;
}

// Fewer stages than `limit`. A group that ends where a temp dies need not store it.
static Candidate best_of_parts(const Planner *planner, Candidate best, int limit) {
  const Stage *stages = planner->chain->stages + planner->first;
  for (int count = limit * 2 / 3; count > 0; count = count * 2 / 3) {
    int end = count;
    while (end > count * 2 / 3 && !stages[end - 1].dies) end--;
    if (end > count * 2 / 3) count = end;
    Candidate next = appraise(planner, count);
    // A stage that gains nothing by itself must not seem to spoil the gain of those before it.
    if (next.ratio < 0.9 * best.ratio || (best.ratio >= WORTHWHILE && next.ratio < best.ratio)) best = next;
  }
  return best;
}

// In one team, each thread keeps to its own part of the grid. So a tie is enough.
static Candidate all_at_once(const Planner *planner, Candidate tried, int most) {
  if (tried.count < most) tried = appraise(planner, most);
  tried.ratio *= WORTHWHILE / TIE;
  return tried;
}

static Candidate choose(const Planner *planner, int most) {
  enum { LONGEST_WITHOUT_LOOP = 64 };
  const Machine *machine = planner->machine;
  int period = planner->period, depth = planner->schedule->depth;
  if (depth > 0) return appraise(planner, period ? (int)min64((int64_t)depth * period, most) : most);
  int count = (int)min64(period ? period : LONGEST_WITHOUT_LOOP, most);
  Candidate best = appraise(planner, count);
  // A grid that the cores' caches hold leaves nothing to choose, and its loops are too quick to repay a
  // search.
  if (best.bytes <= (double)machine->core_cache * machine->threads / 2)
    return all_at_once(planner, best, most);
  if (period) best = best_of_steps(planner, best, most);
  if (best.count > count) return best;
  // Nor would a search from each stage in turn, if a step that stays in the shared cache gains nothing.
  bool is_tie = period && best.count && best.ratio >= WORTHWHILE && best.ratio < TIE;
  if (is_tie && best.bytes <= (double)machine->shared_cache) return all_at_once(planner, best, most);
  return best_of_parts(planner, best, count);
}

static void plan_memory(Chain *chain, const Profile *const *profiles, bool pockets, Wavefront *wavefront) {
  const Script *script = &wavefront->script;
  wavefront->shadows = ARENA_NEW(&chain->arena, Shadow, chain->field_count);
  for (int f = 0; f < chain->field_count; f++) {
    const Array *shape = &chain->fields[f].shape;
    Shadow *shadow = &wavefront->shadows[f];
    if (script->stores[store_of(f, SHADOW)].used)
      shadow->bytes = lay_out_like(&chain->arena, shape, shape->extent, &shadow->shape);
  }
  for (int store = 0; pockets && store < 2 * chain->field_count; store++) {
    Pocket pocket;
    if (pocket_plan(&chain->arena, &chain->scratch, script, wavefront->cuts, profiles, wavefront->cut_count,
                    store, &pocket))
      VEC_PUSH(&chain->arena, wavefront->pockets, pocket);
  }
}

// The fields that the script writes once and does not otherwise touch.
static FieldSet outputs_of(const Script *script) {
  FieldSet written = 0, others = 0;
  VEC_EACH (sweep, script->sweeps) {
    if (sweep.kind != SWEEP_STAGE) continue;
    const Stage *stage = sweep_stage(script, &sweep);
    others |= stage->reads | (stage->writes & written) | stage->dies;
    written |= stage->writes;
  }
  return written & ~others;
}

static Wavefront *build(const Planner *planner, const Candidate *candidate) {
  Chain *chain = planner->chain;
  Wavefront *wavefront = ARENA_NEW(&chain->arena, Wavefront, 1);
  const Script *script = &wavefront->script;
  wavefront->script = write_script(&chain->arena, planner, candidate->count);
  wavefront->estimate = candidate->estimate;
  wavefront->cut_count = candidate->estimate.cut_count;
  const Profile *profiles[MAX_CUTS];
  for (int c = 0; c < wavefront->cut_count; c++) {
    CutShape shape = candidate->estimate.cuts[c];
    profiles[c] = script_profiles(&chain->scratch, script, shape.axis);
    if (!cut_script(&chain->arena, &chain->scratch, script, profiles[c], shape, &wavefront->cuts[c]))
      return NULL;
  }
  plan_memory(chain, profiles, candidate->estimate.pockets, wavefront);
  wavefront->prefetches = machine_prefetches(planner->machine, script_bytes(script));
  int stream = planner->schedule->stream;
  if (stream ? stream > 0 : script_bytes(script) > 2.0 * (double)planner->machine->shared_cache)
    wavefront->streamed = outputs_of(script);
  return wavefront;
}

static const char *describe(const Planner *planner, const Wavefront *wavefront) {
  static const char *const axes[MAX_RANK] = {"fastest", "second", "third",   "fourth",
                                             "fifth",   "sixth",  "seventh", "eighth"};
  Text text = text_new(&planner->chain->arena);
  int count = wavefront->script.count, period = planner->period;
  if (period && count > period) text_printf(&text, "%d steps deep, ", count / period);
  if (!wavefront->cut_count || !wavefront->cuts[0].shape.across) text_printf(&text, "on one thread");
  for (int c = 0; c < wavefront->cut_count; c++) {
    const CutShape *shape = &wavefront->cuts[c].shape;
    int phases = wavefront->cuts[c].tiles.count / wavefront->cuts[c].per_phase;
    if (shape->across)
      text_printf(&text, "in %d phase%s of %d parallel tiles along the %s axis", phases,
                  phases > 1 ? "s" : "", shape->across, axes[shape->axis]);
    else
      text_printf(&text, ", %lld at a time along the %s axis", (long long)shape->width, axes[shape->axis]);
  }
  return text.data;
}

static bool has_pocket(const Wavefront *wavefront, int store) {
  VEC_EACH (pocket, wavefront->pockets)
    if (pocket.store == store) return true;
  return false;
}

static void describe_field(Text *text, const Wavefront *wavefront, int s, int f) {
  static const char *const chores[] = {"zeroes %lld cells of '%s'\n",
                                       "copies %lld cells of '%s' back from its shadow\n",
                                       "copies %lld cells of '%s' to its shadow\n"};
  const Script *script = &wavefront->script;
  const Stage *stage = &script->chain->stages[script->first + s];
  const char *name = explain_field(script->chain, script->first + s, f);
  if (stage->born & field_bit(f))
    text_printf(text, "the temp '%s' %s\n", name,
                has_pocket(wavefront, store_of(f, HOME)) ? "stays in the cache, but for the edges of tiles"
                                                         : "has memory of its own");
  if (stage->snapshots & field_bit(f))
    text_printf(text, "'%s' is updated in place, by way of a shadow%s\n", name,
                has_pocket(wavefront, store_of(f, SHADOW)) ? " that stays in the cache" : "");
  double cells[COUNT_OF(chores)] = {0};
  VEC_EACH (sweep, script->sweeps)
    if (sweep.stage == s && sweep.kind != SWEEP_STAGE && store_field(sweep.store) == f)
      cells[sweep.kind == SWEEP_ZERO ? 0 : 1 + store_side(sweep.store)] += box_volume(&sweep.box);
  for (int i = 0; i < COUNT_OF(chores); i++)
    if (cells[i] > 0) text_printf(text, chores[i], (long long)cells[i], name);
}

static const char **describe_copies(Chain *chain, const Wavefront *wavefront) {
  const char **copies = ARENA_NEW(&chain->arena, const char *, wavefront->script.count);
  for (int s = 0; s < wavefront->script.count; s++) {
    Text text = text_new(&chain->arena);
    for (int f = 0; f < chain->field_count; f++) describe_field(&text, wavefront, s, f);
    copies[s] = text.data;
  }
  return copies;
}

static void tell_tuner(const Planner *planner, const Wavefront *wavefront) {
  Schedule chosen = {.fuse = 1,
                     .depth = planner->period ? wavefront->script.count / planner->period : 0,
                     .stream = wavefront->streamed ? 1 : -1};
  for (int c = 0; c < wavefront->cut_count; c++) {
    const CutShape *shape = &wavefront->cuts[c].shape;
    int64_t tile =
        shape->across ? planner->chain->extent[shape->axis] / (2 * (int64_t)shape->across) : shape->width;
    if (shape->across && wavefront->cuts[c].tiles.count != 2 * shape->across) tile = 0; // rounds have no knob
    if (shape->across) chosen.threads = planner->machine->threads;
    if (shape->axis <= KNOB_tile_z - KNOB_tile_x)
      chosen.knob[KNOB_tile_x + shape->axis] = (int)min64(tile, INT32_MAX);
  }
  schedule_chosen(chosen);
}

// Trading places with a shadow saves a copy. But beyond the cache, a shadow does better in a pocket.
static FieldSet find_tradeable(Chain *chain, const Machine *machine) {
  FieldSet found = 0;
  for (int f = 0; f < chain->field_count; f++) {
    const Array *shape = &chain->fields[f].shape;
    Array shadow;
    if (!chain->fields[f].can_move) continue;
    size_t bytes = lay_out_like(&chain->arena, shape, shape->extent, &shadow);
    if ((int64_t)bytes <= machine->shared_cache / 4 &&
        !memcmp(shadow.stride, shape->stride, sizeof(int64_t) * (size_t)shape->rank))
      found |= field_bit(f);
  }
  return found;
}

void wavefront_plan(Chain *chain, const Machine *machine, const Schedule *schedule, Group *group) {
  Planner planner = {chain,
                     machine,
                     schedule,
                     group->first,
                     chain_period(chain, group->first),
                     find_tradeable(chain, machine)};
  const Stage *stages = chain->stages + group->first;
  bool forced = schedule_forces_fusion(schedule);
  int most = 1;
  while (group->first + most < chain->stage_count && (!stages[most].alone || stages[most].may_close)) most++;
  if (!group->note) group->note = "no loop after it can join it";
  if (most == 1 && !stages->snapshots && !stages->born && !forced) return;
  const Group *like = group->precedent;
  Candidate best = like ? (Candidate){like->count, ((const Wavefront *)like->code)->estimate, 0, 0}
                        : choose(&planner, most);
  Wavefront *wavefront = best.count && (best.ratio < WORTHWHILE || forced) ? build(&planner, &best) : NULL;
  if (!wavefront) {
    group->note = "fusing it would not be faster";
    group->lookahead = most;
    if (best.count) schedule_chosen((Schedule){.fuse = -1});
    return;
  }
  arena_clear(&chain->scratch);
  group->count = best.count;
  group->code = wavefront;
  group->note = describe(&planner, wavefront);
  tell_tuner(&planner, wavefront);
  if (explain_is_on()) group->copies = describe_copies(chain, wavefront);
}
