// Chooses the stages of a group by the cost model, and cuts their script.
#include "schedule/cpu/wavefront.h"

#include "schedule/explain.h"

#include <math.h>

enum { MAX_SWEEPS = 4096 };
enum { GROUP_START = 300, SMALL_STEP = 4000 }; // cycles

typedef struct {
  Chain *chain;
  const Machine *machine;
  const Schedule *schedule;
  int first, period;
} Planner;

typedef struct {
  int count;
  Estimate estimate;
  double ratio; // of its time to that of the same stages run one by one
} Candidate;

static Script write_script(Arena *arena, const Planner *planner, int count) {
  Script script = script_new(arena, planner->chain, planner->first, count);
  const Stage *last = &planner->chain->stages[planner->first + count - 1];
  if (last->may_close) planner->machine->sum_block(last, script.sum_block);
  return script;
}

static Candidate appraise(const Planner *planner, int count) {
  Chain *chain = planner->chain;
  Script script = write_script(&chain->scratch, planner, count);
  if (script.sweeps.count > MAX_SWEEPS && count > 1) return (Candidate){.ratio = INFINITY};
  Candidate candidate = {count, cost_fused(&chain->scratch, &script, planner->machine, planner->schedule), 0};
  double alone = 0, bytes = script_bytes(&script);
  for (int s = 0; s < count; s++)
    alone += cost_alone(chain, &chain->stages[planner->first + s], planner->machine, bytes);
  candidate.ratio = (candidate.estimate.cycles + GROUP_START) / alone;
  return candidate;
}

// Each of the first few stages, then whole steps, more and more at a time.
static int next_count(int count, int period) {
  static const int depths[] = {1, 2, 3, 4, 6, 8, 10, 12, 16, 20, 24, 30, 40, 60, 80, 120, 240, 480};
  if (count < period || !period)
    return count < 12 ? count + 1 : period ? (int)min64(count * 3 / 2, period) : count * 3 / 2;
  for (int i = 0; i < COUNT_OF(depths); i++)
    if (depths[i] * period > count) return depths[i] * period;
  return 2 * count;
}

// Stages that would be left over count too: two even groups beat a long one and a short one.
static double ratio_over(const Candidate *tried, int last, int stages) {
  int left = stages % tried[last].count, short_one = 0;
  while (short_one < last && tried[short_one].count < left) short_one++;
  return ((stages - left) * tried[last].ratio + left * fmin(1, tried[short_one].ratio)) / stages;
}

static Candidate choose(const Planner *planner, int most) {
  const Schedule *schedule = planner->schedule;
  if (schedule->depth > 0)
    return appraise(planner,
                    planner->period ? (int)min64((int64_t)schedule->depth * planner->period, most) : most);
  Candidate tried[64], best = {.ratio = INFINITY};
  double best_ratio = INFINITY;
  int worse = 0;
  for (int i = 0, count = 1; worse < 4; i++, count = (int)min64(next_count(count, planner->period), most)) {
    tried[i] = appraise(planner, count);
    double ratio = planner->period ? ratio_over(tried, i, most) : tried[i].ratio;
    // Without a time loop, a stage that gains nothing by itself must not hide the gain of those before it.
    if (ratio < best_ratio * (planner->period ? 0.995 : 1.1)) best = tried[i];
    worse = ratio < best_ratio || count < planner->period || !planner->period ? 0 : worse + 1;
    best_ratio = fmin(best_ratio, ratio);
    if (count == most) break;
    // Steps too small to share among threads, or to outgrow the cache, leave nothing to choose.
    if (count == planner->period && tried[i].estimate.cycles < SMALL_STEP) count = most - 1;
  }
  return best;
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

void wavefront_plan(Chain *chain, const Machine *machine, const Schedule *schedule, Group *group) {
  Planner planner = {chain, machine, schedule, group->first, chain_period(chain, group->first)};
  const Stage *stages = chain->stages + group->first;
  bool forced = schedule->fuse > 0 || schedule->depth > 0;
  int most = 1;
  while (group->first + most < chain->stage_count && (!stages[most].alone || stages[most].may_close)) most++;
  if (!group->note) group->note = "no loop after it can join it";
  if (most == 1 && !stages->snapshots && !stages->born && !forced) return;
  const Group *like = group->precedent;
  Candidate best =
      like ? (Candidate){like->count, ((const Wavefront *)like->code)->estimate, 0} : choose(&planner, most);
  Wavefront *wavefront = best.count && (best.ratio < 0.97 || forced) ? build(&planner, &best) : NULL;
  if (!wavefront) {
    group->note = "fusing it would not be faster";
    group->lookahead = most;
    return;
  }
  group->count = best.count;
  group->code = wavefront;
  group->note = describe(&planner, wavefront);
  if (explain_is_on()) group->copies = describe_copies(chain, wavefront);
}
