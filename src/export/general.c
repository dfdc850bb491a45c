// Exported code has no survey to consult, so it gets a recipe that is right at every size.
#include "export/exporter.h"
#include "ir/rewrite.h"

// The counter that a value rises or falls with, one for one, if all else in it is fixed outside the loops.
static IrNode *counter_behind(IrNode *n) {
  while (n->op == IR_NEG || ((n->op == IR_ADD || n->op == IR_SUB) && !(n->in[0]->scope && n->in[1]->scope)))
    n = n->op == IR_NEG || n->in[0]->scope ? n->in[0] : n->in[1];
  return n->op == IR_COUNTER ? n : NULL;
}

// ---- Routes

static int input_of(const IrNode *access) { return (int)access->in[0]->imm.i; }

static bool all_agree(const Task *task, const IrNode *access, int operand) {
  VEC_EACH (other, task->accesses)
    if (other->in[0] == access->in[0] && other->in[operand] != access->in[operand]) return false;
  return true;
}

// Does each iteration keep to a slice of the array that no other touches?
static bool keeps_to_own_slice(const Task *task, const IrNode *access) {
  for (int axis = 0; axis < task->loop->count; axis++) {
    bool separates = false;
    for (int k = 1; k <= access->in[0]->array->rank; k++)
      separates |=
          counter_behind(access->in[k]) == task->loop->loop->counter[axis] && all_agree(task, access, k);
    if (!separates) return false;
  }
  return true;
}

static int position_in_body(const IrNode *statement) {
  while (statement->scope->op != IR_EACH) statement = statement->scope;
  return statement->id;
}

// The position of the first store to the array, if its iterations may meet there; else -1.
static int first_shared_store(const Task *task, const IrNode *array) {
  VEC_EACH (access, task->accesses)
    if (access->op == IR_STORE && access->in[0] == array)
      return keeps_to_own_slice(task, access) ? -1 : position_in_body(access);
  return -1;
}

static int add_port(Recipe *recipe, int input, int kind) {
  Port port = {input, kind, recipe->ports[input].unit_axis, recipe->port_count};
  recipe->ports[recipe->port_count] = port;
  return recipe->port_count++;
}

static void route_shared_array(const Task *task, const IrNode *array, int first_store, Recipe *recipe) {
  int input = (int)array->imm.i, old = -1, owners = -1;
  VEC_EACH (access, task->accesses) {
    if (access->in[0] != array || access->op != IR_LOAD) continue;
    if (old < 0) old = add_port(recipe, input, PORT_OLD);
    if (owners < 0 && position_in_body(access) >= first_store) owners = add_port(recipe, input, PORT_OWNERS);
  }
  for (int k = 0; k < task->accesses.count; k++) {
    const IrNode *access = task->accesses.at[k];
    if (access->in[0] != array || ir_is_atomic(access)) continue;
    bool comes_first = access->op == IR_LOAD && position_in_body(access) < first_store;
    recipe->routes[k] = comes_first ? (Route){old, -1, -1} : (Route){input, old, owners};
  }
}

Recipe recipe_for_any_size(Arena *arena, const Task *task, const int *unit_axis, const Options *options) {
  IrNodes params = task->function->params;
  Recipe recipe = {.port_count = params.count,
                   .ports = ARENA_NEW(arena, Port, 3 * params.count),
                   .routes = ARENA_NEW(arena, Route, task->accesses.count),
                   .keep = ARENA_NEW(arena, bool, task->checks.count)};
  for (int axis = 0; axis < task->loop->count; axis++)
    recipe.order[axis] = task->variants ? task->variants->recipe.order[axis] : (uint8_t)axis;
  for (int k = 0; k < params.count; k++) recipe.ports[k] = (Port){k, PORT_LIVE, unit_axis[k], k};
  for (int k = 0; k < task->accesses.count; k++)
    recipe.routes[k] = (Route){input_of(task->accesses.at[k]), -1, -1};
  for (int k = 0; k < task->checks.count; k++)
    recipe.keep[k] = !options->unchecked || (task->checks.at[k]->site && task->checks.at[k]->site->essential);
  VEC_EACH (param, params) {
    int first_store = first_shared_store(task, param);
    if (first_store >= 0) route_shared_array(task, param, first_store, &recipe);
  }
  return recipe;
}

// ---- Checks

// Do the arguments alone say whether the statement runs, and for which values of the counters?
static bool runs_predictably(const IrNode *statement) {
  for (const IrNode *n = statement; n; n = n->scope) {
    if (n->guard && n->guard->scope) return false;
    if (n->op == IR_FOR && (!n->count || n->in[0]->scope || n->loop->again)) return false;
  }
  return true;
}

// A counter is always below its own count.
static bool always_holds(const IrNode *n) {
  if (n->op != IR_CHECK || n->in[0]->op != IR_ULT) return false;
  const IrNode *index = n->in[0]->in[0], *limit = n->in[0]->in[1];
  return index->op == IR_COUNTER && index->scope->count && index->scope->in[index->imm.i] == limit;
}

static bool can_hoist(const IrNode *n) {
  if (n->op != IR_CHECK || always_holds(n) || !runs_predictably(n)) return false;
  const IrNode *test = n->in[0];
  return !test->scope || (test->op == IR_ULT && !test->in[1]->scope && counter_behind(test->in[0]));
}

static IrNode *drop_hoisted(IrRewriter *r, IrNode *node) {
  return can_hoist(node) || always_holds(node) ? NULL : ir_copy(r, node);
}

// The value with `position` in place of the counter behind it.
static IrNode *at_position(IrRewriter *r, IrNode *n, IrNode *position) {
  if (!n->scope || n->op == IR_COUNTER) return n->scope ? position : ir_mapped(r, n);
  IrNode *in[2] = {0};
  for (int k = 0; k < n->count; k++) in[k] = at_position(r, n->in[k], position);
  return ir_pure(r->to, n->op, n->type, in);
}

static void check_ends(IrRewriter *r, IrNode *check) {
  IrFunction *f = r->to;
  IrNode *guard = NULL, *test = check->in[0], *zero = ir_int(f, 0), *holds = at_position(r, test, zero);
  for (IrNode *n = check; n; n = n->scope) {
    guard = ir_both(f, ir_mapped(r, n->guard), guard);
    for (int k = 0; n->loop && k < n->count; k++)
      guard = ir_both(f, ir_binary(f, IR_LT, zero, ir_mapped(r, n->in[k])), guard);
  }
  if (test->scope) {
    const IrNode *counter = counter_behind(test->in[0]);
    IrNode *last = ir_binary(f, IR_SUB, ir_mapped(r, counter->scope->in[counter->imm.i]), ir_int(f, 1));
    holds = ir_binary(f, IR_AND, holds, at_position(r, test, last));
  }
  VEC_EACH (earlier, f->body)
    if (earlier->in[0] == holds && earlier->guard == guard) return;
  ir_statement(f, (IrNode){.op = IR_CHECK, .count = 1, .in = &holds, .guard = guard, .imm = check->imm});
}

IrFunction *hoist_checks(Arena *arena, const IrFunction *f, IrFunction **checks) {
  IrRewriter r = ir_rewriter(f, ir_function(arena, f->name), ir_copy, NULL);
  VEC_EACH (param, f->params) ir_copy_param(&r, param);
  VEC_EACH (n, f->nodes)
    if (r.uses[n->id] && can_hoist(n)) check_ends(&r, n);
  *checks = r.to;

  IrFunction mine = *f;
  mine.arena = arena;
  return ir_rewrite(&mine, drop_hoisted, NULL);
}
