// Which memory each access of a launch must use, and how much of it has to be made ready first.
#include "schedule/box.h"
#include "schedule/surveyor.h"

#include <math.h>

// ---- How much to prepare

static double cells_reached(const Surveyor *s, int k) {
  const Reach *reach = &s->survey->reach[k];
  double cells = !reach->never;
  for (int axis = 0; axis < s->task->accesses.at[k]->in[0]->array->rank; axis++)
    cells *= (double)interval_length(reach->subscripts[axis].range);
  return cells;
}

static double times_made(const Surveyor *s, const IrNode *access) {
  double times = s->survey->iterations;
  for (const IrNode *loop = access->scope; loop->op == IR_FOR; loop = loop->scope) {
    if (!loop->count || (loop->in[0]->op != IR_CONST && loop->in[0]->op != IR_PARAM)) return INFINITY;
    times *= (double)max64(task_number(loop->in[0], s->inputs), 0);
  }
  return times;
}

static bool is_copied(const Surveyor *s, int k) {
  return s->task->accesses.at[k]->op == IR_LOAD && s->hazards[k].foreign;
}

static Preparing choose_preparing(const Surveyor *s) {
  enum { CELLS_IN_A_LINE = 8, MARKS_IN_A_LINE = 64, THIN = 8, WORTH_A_LAUNCH = 1 << 12 };
  double boxes = 0, visits = 0, copied = 0, written = 0;
  bool reads_own = false, claims = false;
  for (int k = 0; k < s->task->accesses.count; k++) {
    const IrNode *access = s->task->accesses.at[k];
    reads_own |= s->hazards[k].own;
    claims |= s->hazards[k].claims;
    if (is_copied(s, k) || s->hazards[k].claims) {
      boxes = fmax(boxes, cells_reached(s, k));
      visits += times_made(s, access);
    }
    if (is_copied(s, k)) copied += cells_reached(s, k);
    if (access->op == IR_STORE) written = fmax(written, fmin(cells_reached(s, k), times_made(s, access)));
  }
  // A prelude must take the same paths as the loop, without its writes.
  bool can_rehearse = !reads_own && !s->task->erratic && !s->task->function->results.count;
  double visiting = (copied ? CELLS_IN_A_LINE : MARKS_IN_A_LINE) * visits + WORTH_A_LAUNCH;
  if (can_rehearse && boxes > visiting) return PREPARE_VISITED;
  return copied && !reads_own && !claims && written > THIN * copied + WORTH_A_LAUNCH ? PREPARE_EXCERPTS
                                                                                     : PREPARE_BOXES;
}

// ---- Marks

// Marks take no atomics, and an eighth of the memory. But they cannot tell that a cell's two stores came from
// one iteration, and every one that the array spans must be zeroed and counted.
static bool could_mark(const Surveyor *s, int k) {
  enum { SPARSEST = 16 };
  const IrNode *store = s->task->accesses.at[k];
  if (store->scope != s->task->loop) return false;
  const Array *array = array_of(s, input_of(store));
  Interval span;
  array_span(array, &span.low, &span.high);
  if ((double)interval_length(span) > SPARSEST * cells_reached(s, k)) return false;
  for (int other = 0; other < s->task->accesses.count; other++) {
    const Hazard *hazard = &s->hazards[other];
    if (other == k || !are_related(s, k, other)) continue;
    if ((hazard->own && hazard->foreign) || (hazard->claims && accesses_meet(s, k, other, IN_ONE_ITERATION)))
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
  for (int k = 0; k < s->task->accesses.count; k++)
    if (is_copied(s, k) && input_of(s->task->accesses.at[k]) == input) return true;
  return false;
}

// The port of that kind for access k, with its box grown to hold the access.
static int extra_port(Surveyor *s, int k, int kind) {
  int input = input_of(s->task->accesses.at[k]), inputs = s->task->function->params.count, port = inputs;
  bool is_excerpt = s->survey->recipe.preparing == PREPARE_EXCERPTS;
  while (port < s->ports.count &&
         (is_excerpt || s->ports.at[port].input != input || (int)s->ports.at[port].kind != kind))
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
  if (s->survey->recipe.preparing == PREPARE_EXCERPTS && !hazard.foreign) return live;
  int old = extra_port(s, k, PORT_OLD);
  return hazard.own ? (Route){live.port, old, extra_port(s, k, PORT_OWNERS)} : (Route){old, -1, -1};
}

void find_routes(Surveyor *s) {
  const IrNodes *params = &s->task->function->params;
  Recipe *recipe = &s->survey->recipe;
  recipe->preparing = choose_preparing(s);
  if (s->options->counts_marks && !s->task->ordered && recipe->preparing == PREPARE_BOXES) prefer_marks(s);
  for (int k = 0; k < params->count; k++) {
    const Array *array = params->at[k]->type == IR_ARRAY ? array_of(s, k) : NULL;
    bool unit = array && array->rank > 0 && array->stride[array->order[0]] == 1;
    add_port(s, (Port){k, PORT_LIVE, unit ? array->order[0] : -1, s->group[k]});
  }
  recipe->routes = ARENA_NEW(&s->scratch, Route, s->task->accesses.count);
  for (int k = 0; k < s->task->accesses.count; k++) recipe->routes[k] = route(s, k);
  recipe->ports = s->ports.at;
  recipe->port_count = s->ports.count;
}
