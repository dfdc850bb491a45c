// Works out a launch's recipe: which checks to keep, which memory each access must use, and the loop order.
#include "schedule/survey.h"

#include "schedule/bounds.h"
#include "schedule/box.h"
#include "schedule/overlap.h"

#include <stdlib.h>

// How an access relates to the stores of the launch.
typedef struct {
  bool own;     // a load that may read what its own iteration wrote
  bool foreign; // it may meet another iteration's store
  bool claims;  // a store that must record its iteration
  bool marks;   // or for which a mark will do
} Hazard;

typedef struct {
  Survey *survey;
  Task *task;
  const Word *inputs;
  Drift drift;
  const Options *options;
  Arena scratch;
  int *group;      // per parameter: the first of those that share memory with it, one of them being written
  Hazard *hazards; // per access
  VEC(Port) ports;
  VEC(Interval *) prepare;
  const IrNode *refused; // an access that breaks the language's rules, and why
  const char *refusal;
} Surveyor;

static int input_of(const IrNode *access) { return (int)access->in[0]->imm.i; }
static const Array *array_of(const Surveyor *s, int input) { return s->inputs[input].pointer; }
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

// ---- Hazards

static void join_groups(Surveyor *s, int a, int b) {
  int kept = (int)min64(s->group[a], s->group[b]), merged = (int)max64(s->group[a], s->group[b]);
  for (int k = 0; k < s->task->function->params.count; k++)
    if (s->group[k] == merged) s->group[k] = kept;
}

static void find_groups(Surveyor *s) {
  const IrNodes *params = &s->task->function->params;
  s->group = ARENA_NEW(&s->scratch, int, params->count);
  for (int k = 0; k < params->count; k++) s->group[k] = k;
  for (int a = 0; a < params->count; a++) {
    for (int b = 0; s->task->written[a] && b < params->count; b++) {
      if (b == a || params->at[b]->type != IR_ARRAY || !arrays_overlap(array_of(s, a), array_of(s, b)))
        continue;
      if (array_of(s, a)->cell != array_of(s, b)->cell)
        arena_raise(&s->scratch, WEFT_INVALID,
                    "two arrays of different types share memory, and one is written");
      join_groups(s, a, b);
    }
  }
}

static Touch touch_of(const Surveyor *s, int k) {
  return (Touch){array_of(s, input_of(s->task->accesses.at[k])), s->survey->reach[k].subscripts,
                 max64(s->drift.rounds - 1, 0)};
}

static bool meet(const Surveyor *s, int a, int b, Meeting meeting) {
  return touches_meet(touch_of(s, a), touch_of(s, b), s->survey->count, s->task->loop->count, meeting);
}

static const IrNode *outermost_for(const IrNode *statement) {
  while (statement->scope->op != IR_EACH) statement = statement->scope;
  return statement;
}

static bool may_precede(const IrNode *store, const IrNode *load) {
  return outermost_for(store)->id <= outermost_for(load)->id;
}

static bool are_related(const Surveyor *s, int write, int other) {
  const IrNodes *accesses = &s->task->accesses;
  return ir_is_write(accesses->at[write]) && !s->survey->reach[write].never &&
         !s->survey->reach[other].never &&
         s->group[input_of(accesses->at[write])] == s->group[input_of(accesses->at[other])];
}

static void relate(Surveyor *s, int w, int k) {
  const IrNode *write = s->task->accesses.at[w], *access = s->task->accesses.at[k];
  Hazard *hazard = &s->hazards[k];
  if (ir_is_atomic(write) && s->task->loop->count > 0) {
    if (access->op == write->op || !meet(s, w, k, IN_ANY_ITERATIONS)) return;
    s->refused = access;
    s->refusal = "this loop updates '%s' atomically, so it cannot touch it in another way; use a second loop";
    return;
  }
  if (ir_is_atomic(access)) return;
  hazard->foreign = hazard->foreign || meet(s, w, k, IN_TWO_ITERATIONS);
  if (access->op == IR_LOAD)
    hazard->own = hazard->own || (may_precede(write, access) && meet(s, w, k, IN_ONE_ITERATION));
}

static void find_hazards(Surveyor *s) {
  const IrNodes *accesses = &s->task->accesses;
  s->hazards = ARENA_NEW(&s->scratch, Hazard, accesses->count);
  // Sequential code may fill a long table, and its stores cannot race with each other.
  VEC(int) exposed = {0};
  for (int k = 0; k < accesses->count; k++)
    if (s->task->loop->count > 0 || accesses->at[k]->op == IR_LOAD) VEC_PUSH(&s->scratch, exposed, k);
  for (int w = 0; w < accesses->count; w++)
    for (int n = 0; ir_is_write(accesses->at[w]) && n < exposed.count; n++)
      if (are_related(s, w, exposed.at[n])) relate(s, w, exposed.at[n]);

  for (int k = 0; k < accesses->count; k++) {
    Hazard *hazard = &s->hazards[k];
    if (accesses->at[k]->op == IR_STORE) hazard->claims |= hazard->foreign && !s->options->unchecked;
    for (int w = 0; hazard->own && hazard->foreign && w < accesses->count; w++)
      if (are_related(s, w, k) && meet(s, w, k, IN_ONE_ITERATION)) s->hazards[w].claims = true;
  }
}

// Marks take no atomics, and an eighth of the memory. But they cannot tell that a cell's two stores came from
// one iteration, and every one that the array spans must be zeroed and counted.
static bool could_mark(const Surveyor *s, int k) {
  enum { SPARSEST = 16 };
  const IrNode *store = s->task->accesses.at[k];
  if (store->scope != s->task->loop) return false;
  const Array *array = array_of(s, input_of(store));
  Interval span;
  array_span(array, &span.low, &span.high);
  double cells = 1;
  for (int axis = 0; axis < array->rank; axis++)
    cells *= (double)interval_length(s->survey->reach[k].subscripts[axis].range);
  if ((double)interval_length(span) > SPARSEST * cells) return false;
  for (int other = 0; other < s->task->accesses.count; other++) {
    const Hazard *hazard = &s->hazards[other];
    if (other == k || !are_related(s, k, other)) continue;
    if ((hazard->own && hazard->foreign) || (hazard->claims && meet(s, k, other, IN_ONE_ITERATION)))
      return false;
  }
  return true;
}

// The stores to one group of arrays must all be tracked in the same way.
static void prefer_marks(Surveyor *s) {
  const IrNodes *accesses = &s->task->accesses;
  int claims = 0;
  for (int k = 0; k < accesses->count; k++) claims += s->hazards[k].claims;
  if (claims > UINT8_MAX) return;
  bool *needs_owners = ARENA_NEW(&s->scratch, bool, s->task->function->params.count);
  for (int k = 0; k < accesses->count; k++)
    if (s->hazards[k].claims && !could_mark(s, k)) needs_owners[s->group[input_of(accesses->at[k])]] = true;
  for (int k = 0; k < accesses->count; k++)
    s->hazards[k].marks = s->hazards[k].claims && !needs_owners[s->group[input_of(accesses->at[k])]];
}

// ---- Ports

static int add_port(Surveyor *s, Port port) {
  VEC_PUSH(&s->scratch, s->ports, port);
  VEC_PUSH(&s->scratch, s->prepare, NULL);
  return s->ports.count - 1;
}

static bool needs_snapshot(const Surveyor *s, int input) {
  for (int k = 0; k < s->task->accesses.count; k++) {
    const IrNode *access = s->task->accesses.at[k];
    if (access->op == IR_LOAD && input_of(access) == input && s->hazards[k].foreign) return true;
  }
  return false;
}

// The port of that kind for access k, with its box grown to hold the access.
static int extra_port(Surveyor *s, int k, int kind) {
  int input = input_of(s->task->accesses.at[k]), inputs = s->task->function->params.count, port = inputs;
  while (port < s->ports.count && (s->ports.at[port].input != input || (int)s->ports.at[port].kind != kind))
    port++;
  bool is_new = port == s->ports.count, is_old = kind == PORT_OLD;
  int rank = array_of(s, input)->rank;
  if (is_new) {
    bool apart = !is_old || needs_snapshot(s, input);
    int alias = !apart ? s->group[input] : is_old ? inputs + input : 2 * inputs + s->group[input];
    add_port(s, (Port){input, kind, s->ports.at[input].unit_axis, alias});
    if (apart) s->prepare.at[port] = ARENA_NEW(&s->scratch, Interval, rank);
    for (int axis = 0; apart && axis < rank; axis++) s->prepare.at[port][axis] = (Interval){INT64_MAX, -1};
  }
  Interval *box = s->prepare.at[port];
  for (int axis = 0; box && !s->survey->reach[k].never && axis < rank; axis++) {
    Interval range = s->survey->reach[k].subscripts[axis].range;
    box[axis] = (Interval){min64(box[axis].low, range.low), max64(box[axis].high, range.high)};
  }
  return port;
}

static bool group_is_written(const Surveyor *s, int input) {
  for (int k = 0; k < s->task->function->params.count; k++)
    if (s->task->written[k] && s->group[k] == s->group[input]) return true;
  return false;
}

static Route route(Surveyor *s, int k) {
  const IrNode *access = s->task->accesses.at[k];
  Hazard hazard = s->hazards[k];
  Route live = {input_of(access), -1, -1};
  if (access->op == IR_STORE && hazard.claims)
    live.owners = extra_port(s, k, hazard.marks ? PORT_MARKS : PORT_OWNERS);
  if (access->op != IR_LOAD || !group_is_written(s, live.port) || (hazard.own && !hazard.foreign))
    return live;
  int old = extra_port(s, k, PORT_OLD);
  return hazard.own ? (Route){live.port, old, extra_port(s, k, PORT_OWNERS)} : (Route){old, -1, -1};
}

static void find_routes(Surveyor *s) {
  const IrNodes *params = &s->task->function->params;
  for (int k = 0; k < params->count; k++) {
    const Array *array = params->at[k]->type == IR_ARRAY ? array_of(s, k) : NULL;
    bool unit = array && array->rank > 0 && array->stride[array->order[0]] == 1;
    add_port(s, (Port){k, PORT_LIVE, unit ? array->order[0] : -1, s->group[k]});
  }
  Recipe *recipe = &s->survey->recipe;
  recipe->routes = ARENA_NEW(&s->scratch, Route, s->task->accesses.count);
  for (int k = 0; k < s->task->accesses.count; k++) recipe->routes[k] = route(s, k);
  recipe->ports = s->ports.at;
  recipe->port_count = s->ports.count;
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
  find_groups(s);
  find_hazards(s);
  if (s->refused) arena_raise(&s->scratch, WEFT_FAULT, s->refusal, name_of(s->refused));
  if (s->options->counts_marks && !s->task->ordered) prefer_marks(s);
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
