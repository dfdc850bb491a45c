#include "split/block.h"

enum {
  MOST_STEPS = 480,
  // Extra layers are wasted if a loop that cannot compute them, such as one that fills ghost cells, keeps
  // coming between. After such a loop, so many exchanges bring only enough for a loop or two.
  THIN_EXCHANGES = 2,
};

// ---- Halos

static const Use *use_of(const Step *step, int field) { return &step->division->uses[field]; }
static Share *share_at(const Step *step, int field) { return step->whole.mappings[field].share; }
static bool stores_to(const Step *step, int field) {
  return is_field(&step->whole, field) && !box_is_empty(&use_of(step, field)->stored);
}

static bool halos_suffice(const Step *step, int extra) {
  for (int k = 0; k < whole_inputs(&step->whole); k++)
    if (is_field(&step->whole, k) &&
        division_depth(step->division, &step->whole, k, extra) > share_at(step, k)->valid)
      return false;
  return true;
}

// How deep the halo of a field that the step stores to could be valid after it.
static int valid_at_best(const Step *step, int field) {
  const Share *share = share_at(step, field);
  const Use *use = use_of(step, field);
  bool replaces = use->covers && (box_is_empty(&share->stale) || box_holds(&use->stored, &share->stale));
  return replaces ? share->halo : share->valid;
}

// The depth to fetch, or 0. Extra layers need the halos that they are stored in, or those could not be valid.
static int depth_wanted(const Run *run, const Step *step, int field) {
  if (!is_field(&step->whole, field)) return 0;
  const Share *share = share_at(step, field);
  const Use *use = use_of(step, field);
  int depth = division_depth(step->division, &step->whole, field, 0);
  if (step->division->deepest &&
      (use->read || (stores_to(step, field) && valid_at_best(step, field) < share->halo)))
    depth = run->splitter->thin ? (int)min64(2 * depth, share->halo) : share->halo;
  return depth > share->valid ? depth : 0;
}

static void choose_extra(Run *run, Step *step) {
  int inputs = whole_inputs(&step->whole), extra = 0;
  for (int k = 0; k < inputs; k++)
    if (stores_to(step, k)) extra = (int)max64(extra, valid_at_best(step, k));
  for (extra = (int)min64(extra, step->division->deepest); extra > 0 && !halos_suffice(step, extra);) extra--;
  step->extra = extra;
  for (int k = 0; k < inputs; k++) {
    if (!stores_to(step, k)) continue;
    Share *share = share_at(step, k);
    share->valid = (int)min64(valid_at_best(step, k), extra);
    share->stale = box_hull(&share->stale, &use_of(step, k)->stored);
    if (!step->division->deepest) run->splitter->thin = THIN_EXCHANGES + 1;
  }
}

// ---- Holding steps

static Member *find_member(const Block *block, const Share *share) {
  for (Member *member = block->members.at; member < block->members.at + block->members.count; member++)
    if (member->share == share) return member;
  return NULL;
}

// The block's exchange comes before all its steps.
static bool is_too_late(const Block *block, const Share *share) {
  const Member *member = find_member(block, share);
  return member && (member->fetched || member->stored);
}

static bool add_halos(Run *run, Block *block, const Step *step) {
  for (int k = 0; k < whole_inputs(&step->whole); k++) {
    int depth = depth_wanted(run, step, k);
    Share *share = share_at(step, k);
    if (!depth || is_too_late(block, share)) continue;
    if (!run_realise(run, share)) return false;
    VEC_EACH (transfer, use_of(step, k)->halo) {
      transfer = transfer_within(transfer, share, depth);
      if (!fetch_add(&block->fetch, &transfer, share, &share->local, run->error)) return false;
    }
    share->valid = depth;
    if (depth == share->halo) share->stale = box_none(share->whole.rank);
    block->fetch.overwrites |= stores_to(step, k);
    if (block->steps.count) find_member(block, share)->fetched = true;
  }
  return true;
}

static bool can_wait(const Step *step) {
  const Division *d = step->division;
  return !d->stages && !d->has_atomics && !step->whole.everywhere &&
         !step->whole.task->function->results.count;
}

static bool can_join(const Run *run, const Block *block, const Step *step, bool stale) {
  for (int k = 0; stale && k < whole_inputs(&step->whole); k++)
    if (depth_wanted(run, step, k) && is_too_late(block, share_at(step, k))) return false;
  return can_wait(step) && block->steps.count < MOST_STEPS;
}

typedef struct {
  Block *block;
  Step step;
} Holding;

static void add_step(void *data) {
  Block *block = ((Holding *)data)->block;
  Step step = ((Holding *)data)->step;
  const IrNodes *params = &step.whole.task->function->params;
  Word *inputs = arena_copy(&block->arena, step.inputs, sizeof(Word) * (size_t)params->count);
  step.inputs = inputs;
  step.results = NULL;
  step.whole.mappings =
      arena_copy(&block->arena, step.whole.mappings, sizeof(Mapping) * (size_t)params->count);
  for (int k = 0; k < params->count; k++) {
    if (params->at[k]->array) inputs[k].pointer = arena_copy(&block->arena, inputs[k].pointer, sizeof(Array));
    if (is_field(&step.whole, k) && !find_member(block, share_at(&step, k)))
      VEC_PUSH(&block->arena, block->members, (Member){.share = share_at(&step, k)});
  }
  VEC_PUSH(&block->arena, block->steps, step);
  step.division->references++;
  VEC_EACH (param, *params)
    if (param->array) buffer_retain(((Array *)inputs[param->imm.i].pointer)->buffer);
}

// No fault can come to light while steps are held, since it would stop this process alone.
static bool hold(Run *run, Block *block, const Step *step) {
  if ((!block->steps.count && !run_settle(run)) ||
      !arena_protect(&block->arena, add_step, &(Holding){block, *step}, run->error) ||
      !add_halos(run, block, step))
    return false;
  choose_extra(run, &block->steps.at[block->steps.count - 1]);
  for (int k = 0; k < whole_inputs(&step->whole); k++)
    if (stores_to(step, k)) find_member(block, share_at(step, k))->stored = true;
  return true;
}

void block_drop(Block *block) {
  VEC_EACH (step, block->steps) {
    VEC_EACH (param, step.whole.task->function->params)
      if (param->array) buffer_release(((Array *)step.inputs[param->imm.i].pointer)->buffer);
    division_release(step.division);
  }
  fetch_free(&block->fetch);
  arena_free(&block->arena);
  *block = (Block){0};
}

// ---- Running

bool block_run(Run *run) {
  Block *block = run->splitter->block;
  if (!block->steps.count) return true;
  bool declined = true, done = true;
  if (block->steps.count > 1 || !block->steps.at[0].division->divisible)
    done = rims_run(run, block, &declined);
  block->steps.at[0].leads = block->steps.count > 1 && block->steps.at[0].extra > 0;
  for (int s = 0; s < block->steps.count && done && declined; s++)
    done = step_run(run, &block->steps.at[s], s == 0 ? &block->fetch : NULL);
  block_drop(block);
  return done;
}

bool block_take(Run *run, Step *step) {
  Block *block = run->splitter->block;
  bool stale = !halos_suffice(step, 0);
  if (block->steps.count && !can_join(run, block, step, stale) && !block_run(run)) return false;
  if (stale && !block->steps.count) run->splitter->thin -= run->splitter->thin > 0;
  if (block->steps.count || (stale && can_wait(step))) return hold(run, block, step);
  if (stale && !add_halos(run, block, step)) return false;
  choose_extra(run, step);
  bool done = step_run(run, step, stale || step->division->stages ? &block->fetch : NULL);
  fetch_free(&block->fetch);
  return done;
}
