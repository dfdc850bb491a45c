// Which accesses of a launch may meet its stores, in the same iteration or in another.
#include "passes/passes.h"
#include "schedule/surveyor.h"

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

bool accesses_meet(const Surveyor *s, int a, int b, Meeting meeting) {
  return touches_meet(touch_of(s, a), touch_of(s, b), s->survey->count, s->task->loop->count, meeting);
}

static const IrNode *outermost_for(const IrNode *statement) {
  while (statement->scope->op != IR_EACH) statement = statement->scope;
  return statement;
}

static bool may_precede(const IrNode *store, const IrNode *load) {
  return outermost_for(store)->id <= outermost_for(load)->id;
}

bool are_related(const Surveyor *s, int write, int other) {
  const IrNodes *accesses = &s->task->accesses;
  return ir_is_write(accesses->at[write]) && !s->survey->reach[write].never &&
         !s->survey->reach[other].never &&
         s->group[input_of(accesses->at[write])] == s->group[input_of(accesses->at[other])];
}

static void relate(Surveyor *s, int w, int k) {
  const IrNode *write = s->task->accesses.at[w], *access = s->task->accesses.at[k];
  Hazard *hazard = &s->hazards[k];
  if (ir_is_atomic(write) && s->task->loop->count > 0) {
    if (access->op == write->op || !accesses_meet(s, w, k, IN_ANY_ITERATIONS)) return;
    s->refused = access;
    s->refusal = "this loop updates '%s' atomically, so it cannot touch it in another way; use a second loop";
    return;
  }
  if (ir_is_atomic(access)) return;
  hazard->foreign = hazard->foreign || accesses_meet(s, w, k, IN_TWO_ITERATIONS);
  if (access->op == IR_LOAD)
    hazard->own = hazard->own || (may_precede(write, access) && accesses_meet(s, w, k, IN_ONE_ITERATION));
}

// If an iteration goes on to store to the cell that it loads, another's store there is an error in any case.
static bool is_updated(const Task *task, const IrNode *load) {
  VEC_EACH (store, task->accesses)
    if (store->op == IR_STORE && store->scope == load->scope && ir_implies(load->guard, store->guard) &&
        accesses_coincide(load, store))
      return true;
  return false;
}

void find_hazards(Surveyor *s) {
  find_groups(s);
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
    if (accesses->at[k]->op == IR_LOAD && hazard->foreign)
      hazard->foreign = !is_updated(s->task, accesses->at[k]);
    if (accesses->at[k]->op == IR_STORE) hazard->claims |= hazard->foreign && !s->options->unchecked;
    for (int w = 0; hazard->own && hazard->foreign && w < accesses->count; w++)
      if (are_related(s, w, k) && accesses_meet(s, w, k, IN_ONE_ITERATION)) s->hazards[w].claims = true;
  }
}
