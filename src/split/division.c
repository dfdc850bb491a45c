#include "split/division.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_KEPT = 8 };

static bool writes_split(const Whole *w, int field) {
  for (int input = 0; input < w->task->function->params.count; input++)
    if (w->mappings[input].share && w->field[input] == field && w->task->written[input]) return true;
  return false;
}

static void classify(Division *d) {
  Whole *w = &d->whole;
  const Task *task = w->task;
  bool touches_split = false, stores_split = false, has_results = task->function->results.count > 0;
  w->everywhere = task->ordered || (has_results && task->loop->count == 0);
  d->divisible = task->loop->count > 0;
  for (int k = 0; k < task->accesses.count; k++) {
    const IrNode *access = task->accesses.at[k];
    if (w->survey->reach[k].never) continue;
    bool split = w->mappings[access->in[0]->imm.i].share != NULL;
    touches_split |= split;
    stores_split |= split && ir_is_write(access);
    w->everywhere |= !split && ir_is_write(access);
    d->has_atomics |= ir_is_atomic(access);
  }
  for (int port = 0; port < w->survey->recipe.port_count; port++) d->divisible &= !w->survey->prepare[port];
  w->everywhere |= !touches_split;
  d->divisible &= !w->everywhere;
  if (stores_split && task->erratic)
    arena_raise(&d->arena, WEFT_INVALID,
                "this loop cannot be split among processes: it writes a split field, and uses the old value "
                "that an atomic gives");

  d->deepest = stores_split && !has_results && !d->has_atomics && !w->everywhere ? DEEPEST_HALO : 0;
  for (int field = 0; field < task->function->params.count; field++) {
    const Share *share = w->mappings[field].share;
    if (writes_split(w, field)) d->deepest = share->periodic ? 0 : (int)min64(d->deepest, share->halo);
  }
}

// Gives whether any process has to stage cells.
static bool find_level(Division *d, Portion *other, int extra) {
  const Team *team = team_in_use();
  const Whole *w = &d->whole;
  int inputs = w->task->function->params.count;
  Level *level = &d->level[extra];
  *level = (Level){portion_new(&d->arena, w->task), NULL, ARENA_NEW(&d->arena, int, inputs)};
  bool stages = false;
  for (int rank = 0; rank < team->size; rank++) {
    Portion *portion = rank == team->rank ? &level->mine : other;
    portion_find(portion, w, rank, extra);
    for (int field = 0; field < inputs; field++)
      level->depth[field] = (int)max64(level->depth[field], portion->depth[field]);
    stages |= portion->staging_count > 0;
    for (int k = 0; extra == 0 && k < portion->staging_count; k++) {
      const Staging *staging = &portion->stagings[k];
      transfers_add(&d->arena, &d->staged, w->mappings[staging->field].share, staging->field, rank,
                    &staging->want, inputs + k);
    }
  }
  return stages;
}

static void divide(void *data) {
  Division *d = data;
  Whole *w = &d->whole;
  size_t inputs = (size_t)w->task->function->params.count;
  w->mappings = arena_copy(&d->arena, w->mappings, sizeof(Mapping) * inputs);
  w->field = arena_copy(&d->arena, w->field, sizeof(int) * inputs);
  classify(d);
  Portion other = portion_new(&d->arena, w->task);
  d->stages = find_level(d, &other, 0);
  for (int extra = 1; extra <= d->deepest; extra++)
    if (d->stages || find_level(d, &other, extra)) d->deepest = extra - 1;
  d->halo = ARENA_NEW(&d->arena, Transfers, inputs);
  for (int field = 0; field < (int)inputs; field++)
    if (w->mappings[field].share && w->field[field] == field)
      transfers_add_halo(&d->arena, &d->halo[field], w->mappings[field].share, field, field);
}

// A field's halo takes in the other end from the first time that a loop wraps round it.
static void note_periods(const Whole *w) {
  for (int k = 0; k < w->task->accesses.count; k++) {
    Share *share = w->mappings[w->task->accesses.at[k]->in[0]->imm.i].share;
    unsigned axes = periodic_axes(w, k);
    if (!axes || (share->periodic & axes) == axes) continue;
    share->periodic |= axes;
    share->valid = 0;
  }
}

static Digest describe(Whole *w, const Word *inputs) {
  const IrNodes *params = &w->task->function->params;
  for (int k = 0; k < params->count; k++) {
    bool split = params->at[k]->array && share_of(inputs[k].pointer);
    w->mappings[k] = split ? mapping_of(inputs[k].pointer) : (Mapping){0};
    for (w->field[k] = 0; w->mappings[w->field[k]].share != w->mappings[k].share;) w->field[k]++;
  }
  note_periods(w);
  Digest digest = {0};
  for (int k = 0; k < params->count; k++) {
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

void divisions_free(Division *list) {
  for (Division *next; list; list = next) {
    next = list->next;
    survey_release(list->survey);
    arena_free(&list->arena);
    free(list);
  }
}

static Division *division_new(const Whole *whole, Survey *survey, Digest views, Error *error) {
  Division *d = calloc(1, sizeof *d);
  if (!d) return fail_memory(error), NULL;
  *d = (Division){.survey = survey, .views = views, .whole = *whole};
  survey->references++;
  if (arena_protect(&d->arena, divide, d, error)) return d;
  ir_fail_at(error, error->status, task_site(whole->task), error->message);
  divisions_free(d);
  return NULL;
}

Division *division_for(Division **list, const Task *task, Survey *survey, const Word *inputs, Error *error) {
  int count = task->function->params.count, field[count + 1];
  Mapping mappings[count + 1];
  Whole whole = {task, survey, mappings, field, false};
  Digest views = describe(&whole, inputs);
  Division **link = list;
  for (int kept = 1;
       *link && kept < MOST_KEPT && !((*link)->survey == survey && digest_equal((*link)->views, views));
       kept++)
    link = &(*link)->next;

  Division *d = *link;
  if (d && d->survey == survey && digest_equal(d->views, views)) {
    *link = d->next;
    memcpy(d->whole.mappings, mappings, sizeof(Mapping) * (size_t)count);
  } else {
    *link = NULL;
    divisions_free(d);
    if (!(d = division_new(&whole, survey, views, error))) return NULL;
  }
  d->next = *list;
  return *list = d;
}
