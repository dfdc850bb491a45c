// Works out a launch's recipe: which checks to keep, the routes that its hazards call for, and the loop
// order.
#include "schedule/bounds.h"
#include "schedule/surveyor.h"

#include <stdlib.h>

static const char *name_of(const IrNode *access) {
  return access->in[0]->name ? access->in[0]->name : "a field";
}

static int64_t sure_rounds(const Surveyor *s, Bounds *bounds, const IrNode *store) {
  const IrNode *loop = store->scope;
  if (store->guard || loop->op != IR_FOR || !loop->count || loop->loop->again) return 0;
  if (bounds_visit(bounds, loop) != RUNS_ONCE) return 0;
  const IrNode *count = loop->in[0];
  if (count->op != IR_PARAM) return count->op == IR_CONST ? count->imm.i : 0;
  return s->drift.step && s->drift.step[count->imm.i] ? 0 : s->inputs[count->imm.i].i;
}

static void find_reaches(Surveyor *s) {
  Survey *survey = s->survey;
  const Task *task = s->task;
  Bounds *bounds = bounds_new(&s->scratch, task, s->inputs, s->drift);
  survey->reach = ARENA_NEW(&s->scratch, Reach, task->accesses.count);
  for (int k = 0; k < task->accesses.count; k++) {
    const IrNode *access = task->accesses.at[k];
    const Array *array = array_of(s, input_of(access));
    Reach *reach = &survey->reach[k];
    Runs runs = bounds_visit(bounds, access);
    reach->never = runs == RUNS_NEVER;
    reach->subscripts = ARENA_NEW(&s->scratch, Subscript, array->rank);
    for (int axis = 0; axis < array->rank; axis++) {
      Subscript subscript = bounds_subscript(bounds, access->in[1 + axis], array->extent[axis]);
      reach->never |= subscript.range.high < subscript.range.low; // its check always fails first
      reach->subscripts[axis] = subscript;
    }
    reach->always = runs == RUNS_ONCE && !reach->never;
    if (access->op == IR_STORE && !reach->never) reach->rounds = sure_rounds(s, bounds, access);
  }

  survey->recipe.keep = ARENA_NEW(&s->scratch, bool, task->checks.count);
  for (int k = 0; k < task->checks.count; k++) {
    const IrNode *check = task->checks.at[k];
    if (s->options->unchecked && !(check->site && check->site->essential)) continue;
    survey->recipe.keep[k] = bounds_visit(bounds, check) != RUNS_NEVER && !bounds_prove(bounds, check->in[0]);
  }
}

// ---- Loop order

// The cost of stepping along an axis is how far down its array's storage order each access then moves.
static int64_t stepping_cost(const Surveyor *s, int axis) {
  int64_t cost = 0;
  for (int k = 0; k < s->task->accesses.count; k++) {
    const IrNode *access = s->task->accesses.at[k];
    const Array *array = array_of(s, input_of(access));
    int slowest = array->rank - 1;
    while (slowest > 0 && !s->survey->reach[k].subscripts[array->order[slowest]].slope[axis]) slowest--;
    int64_t weight = (int64_t)(ir_is_write(access) ? 2 : 1) << 3 * min64(ir_depth(access->scope), 8);
    cost += weight * max64(slowest, 0);
  }
  return cost;
}

static void find_order(Surveyor *s) {
  uint8_t *order = s->survey->recipe.order;
  int64_t cost[MAX_RANK];
  for (int axis = 0; axis < s->task->loop->count; axis++) {
    cost[axis] = s->task->ordered ? 0 : stepping_cost(s, axis);
    int at = axis;
    for (; at > 0 && cost[order[at - 1]] > cost[axis]; at--) order[at] = order[at - 1];
    order[at] = (uint8_t)axis;
  }
}

// ---- The whole

static void examine(void *data) {
  Surveyor *s = data;
  find_reaches(s);
  find_hazards(s);
  if (s->refused) arena_raise(&s->scratch, WEFT_FAULT, s->refusal, name_of(s->refused));
  find_routes(s);
  find_order(s);
}

static void absorb_drift(Subscript *subscript, int64_t rounds) {
  if (!subscript->drift) return;
  Interval *rest = &subscript->rest;
  subscript->rest_step = gcd64(rest->low == rest->high ? 0 : subscript->rest_step, subscript->drift);
  *(subscript->drift < 0 ? &rest->low : &rest->high) += subscript->drift * (rounds - 1);
  subscript->drift = 0;
}

// Moves the findings out of the scratch arena, which is many times their size.
static void keep_findings(void *data) {
  Surveyor *s = data;
  Survey *survey = s->survey;
  Arena *arena = &survey->arena;
  const IrNodes *accesses = &s->task->accesses;
  survey->reach = arena_copy(arena, survey->reach, sizeof(Reach) * (size_t)accesses->count);
  for (int k = 0; k < accesses->count; k++) {
    int rank = accesses->at[k]->in[0]->array->rank;
    Reach *reach = &survey->reach[k];
    reach->subscripts = arena_copy(arena, reach->subscripts, sizeof(Subscript) * (size_t)rank);
    for (int axis = 0; axis < rank; axis++) absorb_drift(&reach->subscripts[axis], s->drift.rounds);
  }
  survey->prepare = ARENA_NEW(arena, Interval *, s->ports.count);
  for (int port = 0; port < s->ports.count; port++) {
    if (!s->prepare.at[port]) continue;
    size_t bytes = sizeof(Interval) * (size_t)array_of(s, s->ports.at[port].input)->rank;
    survey->prepare[port] = arena_copy(arena, s->prepare.at[port], bytes);
  }
}

static bool count_iterations(Survey *survey, const Task *task, const Word *inputs, Error *error) {
  const IrNode *loop = task->loop;
  int64_t total = 1;
  bool overflows = false;
  for (int axis = 0; axis < loop->count; axis++) {
    survey->count[axis] = task_count(task, axis, inputs);
    survey->empty |= survey->count[axis] <= 0;
    overflows |= __builtin_mul_overflow(total, survey->count[axis], &total) || total > INT64_C(1) << 56;
  }
  survey->iterations = survey->empty ? 0 : (double)total;
  if (survey->empty || !overflows) return true;
  return ir_fail_at(error, WEFT_LIMIT, loop->site, "this parallel loop has more than 2^56 iterations");
}

static bool complete(Surveyor *s, Error *error) {
  Survey *survey = s->survey;
  if (!arena_protect(&s->scratch, examine, s, error))
    return ir_fail_at(error, error->status, (s->refused ? s->refused : s->task->loop)->site, error->message);
  survey->variant = variant_for(s->task, &survey->recipe, s->options, error);
  if (!survey->variant) return false;
  survey->recipe = survey->variant->recipe;
  survey->empty = !survey->variant->loop;
  if (survey->recipe.preparing == PREPARE_VISITED) {
    Recipe prelude = survey->recipe;
    prelude.preparing = PREPARE_AS_PRELUDE;
    if (!(survey->prelude = variant_for(s->task, &prelude, s->options, error))) return false;
  }
  return arena_protect(&survey->arena, keep_findings, s, error);
}

Survey *survey_new(Task *task, const Word *inputs, const Options *options, Error *error) {
  Survey *survey = calloc(1, sizeof *survey);
  if (!survey) {
    fail_memory(error);
    return NULL;
  }
  survey->references = 1;
  Surveyor s = {.survey = survey, .task = task, .inputs = inputs, .options = options};
  bool done = count_iterations(survey, task, inputs, error) && (survey->empty || complete(&s, error));
  arena_free(&s.scratch);
  if (done) return survey;
  survey_release(survey);
  return NULL;
}

Survey *survey_widen(Task *task, const Survey *first, const Word *inputs, Drift drift,
                     const Options *options) {
  Survey *survey = malloc(sizeof *survey);
  if (!survey) return NULL;
  *survey = *first;
  survey->arena = (Arena){0};
  survey->references = 1;
  Surveyor s = {.survey = survey, .task = task, .inputs = inputs, .drift = drift, .options = options};
  Error ignored;
  bool serves = arena_protect(&s.scratch, examine, &s, &ignored) &&
                same_recipe(task, &survey->recipe, &first->recipe) &&
                arena_protect(&survey->arena, keep_findings, &s, &ignored) && !survey_prepares(survey);
  survey->recipe = first->recipe;
  arena_free(&s.scratch);
  if (serves) return survey;
  survey_release(survey);
  return NULL;
}

bool survey_prepares(const Survey *survey) {
  for (int port = 0; port < survey->recipe.port_count; port++)
    if (survey->prepare[port]) return true;
  return false;
}

void survey_release(Survey *survey) {
  if (!survey || --survey->references > 0) return;
  arena_free(&survey->arena);
  free(survey);
}
