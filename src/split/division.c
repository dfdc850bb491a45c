#include "split/division.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_KEPT = 8 };

// ---- Dividing

// Can each process keep its own tally of what the access does to a field that is not split? Sequential code
// has no iterations to share out, and may rely on old values.
static bool can_tally(const Whole *w, const IrNode *access) {
  if (!w->task->loop->count) return false;
  VEC_EACH (other, w->task->accesses)
    if (other->in[0] == access->in[0] && other->op != access->op) return false;
  return ir_is_atomic(access) && access->op != IR_ATOMIC_SWAP && !w->task->erratic;
}

static void classify(Division *d) {
  Whole *w = &d->whole;
  const Task *task = w->task;
  bool touches_split = false, stores_split = false, has_results = task->function->results.count > 0;
  w->everywhere = task->ordered || (has_results && task->loop->count == 0);
  for (int k = 0; k < task->accesses.count; k++) {
    const IrNode *access = task->accesses.at[k];
    bool split = w->mappings[access->in[0]->imm.i].share != NULL, made = !w->survey->reach[k].never;
    w->tallies |= made && !split && ir_is_write(access);
    touches_split |= made && split;
    stores_split |= made && split && ir_is_write(access);
    d->has_atomics |= made && ir_is_atomic(access);
  }
  VEC_EACH (access, task->accesses)
    if (w->tallies && !w->mappings[access->in[0]->imm.i].share && ir_is_write(access))
      w->everywhere |= !can_tally(w, access);
  w->everywhere |= !touches_split;
  w->tallies &= !w->everywhere;
  d->divisible = task->loop->count > 0 && !w->everywhere && !survey_prepares(w->survey);
  if (stores_split && task->erratic)
    arena_raise(&d->arena, WEFT_INVALID,
                "this loop cannot be split among processes: it writes a split field, and uses the old value "
                "that an atomic gives");

  bool is_plain = stores_split && !has_results && !d->has_atomics && !w->everywhere;
  w->circling = is_plain ? circling_axes(w) : 0;
  d->deepest = is_plain ? DEEPEST_HALO : 0;
}

static void find_uses(Division *d) {
  const Whole *w = &d->whole;
  d->uses = ARENA_NEW(&d->arena, Use, whole_inputs(w));
  for (int field = 0; field < whole_inputs(w); field++) {
    if (!is_field(w, field)) continue;
    Use *use = &d->uses[field];
    use->stored = stored_cells(&d->arena, w, field, &use->covers);
    if (!box_is_empty(&use->stored)) d->deepest = (int)min64(d->deepest, w->mappings[field].share->halo);
    transfers_add_halo(&d->arena, &use->halo, w->mappings[field].share);
  }
  for (int k = 0; k < w->task->accesses.count; k++) {
    const IrNode *access = w->task->accesses.at[k];
    d->uses[w->field[access->in[0]->imm.i]].read |= access->op != IR_STORE && !w->survey->reach[k].never;
  }
}

// Gives whether any process has to stage cells. That allocates only with no extra layers.
static bool find_depths(Division *d, const Whole *w, int extra) {
  Portion *portion = &d->scratch;
  int inputs = whole_inputs(w);
  bool stages = false;
  if (extra == 0) d->staged.count = 0;
  for (int field = 0; field < inputs; field++) d->uses[field].depth[extra] = 0;
  for (int rank = 0; rank < team_in_use()->size; rank++) {
    portion_find(portion, w, &(Place){.rank = rank}, extra);
    stages |= portion->staging_count > 0;
    for (int field = 0; field < inputs; field++) {
      int *depth = &d->uses[field].depth[extra];
      *depth = extra && stages ? INT_MAX : (int)max64(*depth, portion->depth[field]);
    }
    for (int k = 0; extra == 0 && k < portion->staging_count; k++) {
      const Staging *staging = &portion->stagings[k];
      transfers_add(&d->arena, &d->staged, w->mappings[staging->field].share, staging->field, rank,
                    &staging->want, inputs + k);
    }
  }
  d->measured |= 1u << extra;
  return stages;
}

int division_depth(Division *d, const Whole *whole, int field, int extra) {
  if (!(d->measured >> extra & 1)) find_depths(d, whole, extra);
  return d->uses[field].depth[extra];
}

static void divide(void *data) {
  Division *d = data;
  Whole *w = &d->whole;
  w->mappings = arena_copy(&d->arena, w->mappings, sizeof(Mapping) * (size_t)whole_inputs(w));
  w->field = arena_copy(&d->arena, w->field, sizeof(int) * (size_t)whole_inputs(w));
  classify(d);
  find_uses(d);
  d->scratch = portion_new(&d->arena, w->task);
  d->stages = find_depths(d, w, 0);
  if (d->stages && w->circling) { // a staging takes its cells back under their own subscripts
    w->circling = 0;
    d->stages = find_depths(d, w, 0);
  }
  if (d->deepest && (d->stages || !stores_circle(w) || find_depths(d, w, 1))) d->deepest = 0;
}

static Division *division_new(const Whole *whole, Survey *survey, Digest views, Error *error) {
  Division *d = calloc(1, sizeof *d);
  if (!d) return fail_memory(error), NULL;
  *d = (Division){.references = 1, .survey = survey, .views = views, .whole = *whole};
  survey->references++;
  if (arena_protect(&d->arena, divide, d, error)) return d;
  ir_fail_at(error, error->status, task_site(whole->task), error->message);
  division_release(d);
  return NULL;
}

void division_release(Division *d) {
  if (--d->references > 0) return;
  for (Part *part = d->parts; part; part = part->next) memo_free(&part->memo);
  survey_release(d->survey);
  arena_free(&d->arena);
  free(d);
}

void divisions_release(Division *list) {
  for (Division *next; list; list = next) {
    next = list->next;
    division_release(list);
  }
}

// ---- Finding one again

static void map_inputs(Whole *w, const Word *inputs) {
  const IrNodes *params = &w->task->function->params;
  for (int k = 0; k < params->count; k++) {
    bool split = params->at[k]->array && share_of(inputs[k].pointer);
    w->mappings[k] = split ? mapping_of(inputs[k].pointer) : (Mapping){0};
    for (w->field[k] = 0; w->mappings[w->field[k]].share != w->mappings[k].share;) w->field[k]++;
  }
}

static Digest describe(const Whole *w, const Word *inputs) {
  Digest digest = {0};
  for (int k = 0; k < whole_inputs(w); k++) {
    const Share *share = w->mappings[k].share;
    if (!share) continue;
    int64_t facts[4 + 4 * MAX_RANK] = {k, w->field[k], share->periodic,
                                       ((const Array *)inputs[k].pointer)->offset},
                          *next = facts + 4;
    for (int axis = 0; axis < share->whole.rank; axis++) {
      *next++ = share->whole.extent[axis];
      *next++ = share->whole.stride[axis];
      *next++ = share->cutting[axis].parts;
      *next++ = share->cutting[axis].pitch;
    }
    digest = digest_add(digest, facts, sizeof *facts * (size_t)(next - facts));
  }
  return digest;
}

// Takes it off the list. If it is not there, makes room for it.
static Division *take(Division **list, const Survey *survey, Digest views) {
  for (int kept = 1; *list; list = &(*list)->next, kept++) {
    Division *d = *list;
    bool found = d->survey == survey && digest_equal(d->views, views);
    if (!found && kept < MOST_KEPT) continue;
    *list = d->next;
    if (found) return d;
    division_release(d);
    break;
  }
  return NULL;
}

Division *division_for(Division **list, const Task *task, Survey *survey, const Word *inputs, Error *error) {
  int count = task->function->params.count, field[count + 1];
  Mapping mappings[count + 1];
  Whole whole = {task, survey, mappings, .field = field};
  map_inputs(&whole, inputs);
  Division *d = take(list, survey, describe(&whole, inputs));
  while (!d && note_periods(&whole)) d = take(list, survey, describe(&whole, inputs));
  if (d)
    memcpy(d->whole.mappings, mappings, sizeof(Mapping) * (size_t)count);
  else if (!(d = division_new(&whole, survey, describe(&whole, inputs), error)))
    return NULL;
  d->next = *list;
  return *list = d;
}

// ---- Parts

typedef struct {
  Division *division;
  const Whole *whole;
  Part *part;
  Task *local;
} Making;

static void add_part(void *data) {
  const Making *m = data;
  Division *d = m->division;
  Part *part = arena_copy(&d->arena, m->part, sizeof *part);
  part->portion = portion_new(&d->arena, m->whole->task);
  portion_find(&part->portion, m->whole, &part->place, part->extra);
  d->parts = part;
}

Part *division_part(Division *d, const Whole *whole, const Place *place, int extra, Error *error) {
  for (Part *part = d->parts; part; part = part->next)
    if (part->extra == extra && part->place.zone_count == place->zone_count &&
        !memcmp(part->place.zones, place->zones, sizeof(Zone) * (size_t)place->zone_count))
      return part;
  Making making = {d, whole, .part = &(Part){*place, extra, .next = d->parts}};
  return arena_protect(&d->arena, add_part, &making, error) ? d->parts : NULL;
}

static void add_memo(void *data) {
  const Making *m = data;
  m->part->memo = memo_new(&m->division->arena, m->local);
}

bool part_localise(Division *d, const Whole *whole, Part *part, Error *error) {
  if (part->memo.task) return true;
  Making making = {d, whole, part, localise((Task *)whole->task, whole, &part->portion, error)};
  return making.local && arena_protect(&d->arena, add_memo, &making, error);
}
