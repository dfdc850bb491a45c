// Fusion at its closest: a load from a temp becomes a copy of the code that stored that cell.
//
// The producing loop stays, without its store, for the sake of its checks. When a survey proves those,
// nothing is left of it to launch.
#include "schedule/recompute.h"

#include "ir/rewrite.h"

#include <string.h>

enum {
  MOST_EXTRA_WORK = 64, // for one temp and cell; a load counts 1 and an addition 2
  MOST_NODES = 4000,    // in a task that takes on more
  MOST_BETWEEN = 64,    // statements from a temp's producer to its last consumer
};

typedef struct {
  IrFunction *host;
  IrFunctions *tasks;
  IrNodes *recomputed;
  IrNodes *users;  // by id of a temp: the launches that it is passed to, in order
  bool *escapes;   // by id of a temp: it is selected or carried
  int *held_until; // by id of a RELEASE: the launch that must come before it
} Kernel;

typedef struct {
  Kernel *kernel;
  IrNode *temp, *producer;
  IrFunction *recipe; // the producer's task, with no write but its store to the temp
  IrNode *store;      // in the recipe
} Temp;

static IrFunction **task_of(const Kernel *kernel, const IrNode *launch) {
  return &kernel->tasks->at[launch->imm.i];
}
static IrNode *loop_of(const IrFunction *task) { return task->body.count ? task->body.at[0] : NULL; }

// What the host passes for a parameter; a constant stands for itself.
static IrNode *argument(const IrNode *launch, IrNode *value) {
  return value->op == IR_PARAM ? launch->in[value->imm.i] : value;
}

static IrNodes accesses_of(const IrFunction *task) {
  const int *uses = ir_count_uses(task);
  IrNodes accesses = {0};
  VEC_EACH (node, task->nodes)
    if (uses[node->id] && ir_is_access(node) && node->in[0]->op == IR_PARAM)
      VEC_PUSH(task->arena, accesses, node);
  return accesses;
}

// ---- The producer

// base + offset, where the base may be NULL.
typedef struct {
  const IrNode *base;
  int64_t offset;
} Sum;

static Sum as_sum(const IrNode *node) {
  const IrNode *constant = node->op == IR_ADD ? node->in[1] : node;
  if (constant->op != IR_CONST || constant->imm.i < INT32_MIN || constant->imm.i > INT32_MAX)
    return (Sum){node, 0};
  return (Sum){constant == node ? NULL : node->in[0], constant->imm.i};
}

// A loop's count, wherever that is positive.
static Sum count_as_sum(const IrNode *count) {
  while (count->op == IR_MAX && ir_is_int(count->in[1], 0)) count = count->in[0];
  return as_sum(count);
}

static IrNode *keep_one_store(IrRewriter *r, IrNode *node) {
  return ir_is_write(node) && node != r->data ? NULL : ir_copy(r, node);
}
static IrNode *drop_one_store(IrRewriter *r, IrNode *node) {
  return node == r->data ? NULL : ir_copy(r, node);
}

// The task's only access to the temp, if that gives each iteration a cell of its own and the task is simple.
static IrNode *find_store(const Temp *temp, const IrFunction *task) {
  const IrNode *loop = loop_of(task);
  if (!loop || task->results.count) return NULL;
  IrNode *store = NULL;
  VEC_EACH (statement, loop->loop->body) {
    if (statement->op != IR_LOAD && statement->op != IR_STORE && statement->op != IR_CHECK) return NULL;
    if (statement->op == IR_CHECK || argument(temp->producer, statement->in[0]) != temp->temp) continue;
    if (store || statement->op != IR_STORE || statement->guard) return NULL;
    store = statement;
  }
  if (!store || loop->count != temp->temp->array->rank) return NULL;
  unsigned axes = 0;
  for (int d = 0; d < loop->count; d++) {
    const IrNode *counter = as_sum(store->in[1 + d]).base;
    if (counter && counter->op == IR_COUNTER) axes |= 1u << counter->imm.i;
  }
  return __builtin_popcount(axes) == loop->count ? store : NULL;
}

static int work_of(const IrFunction *task) {
  const int *uses = ir_count_uses(task);
  int work = 0;
  VEC_EACH (node, task->nodes) {
    if (!uses[node->id] || !node->scope || ir_ops[node->op].class == IR_LEAF) continue;
    bool slow = node->op == IR_DIV || node->op == IR_SQRT || node->op == IR_IDIV || node->op == IR_IMOD;
    if (node->op == IR_LOAD)
      work += 1;
    else if (slow)
      work += 24;
    else if (node->op >= IR_RSQRT && node->op < IR_LOAD)
      work += 80;
    else if (ir_is_float(node->type))
      work += 2;
  }
  return work;
}

// ---- The consumers

// Whether the producer has written the cell that a load reads along one axis, given that it lies in the temp.
static bool was_written(const Temp *temp, const IrNode *consumer, const IrNode *load, int d) {
  Sum stored = as_sum(temp->store->in[1 + d]), loaded = as_sum(load->in[1 + d]);
  Sum made = count_as_sum(argument(temp->producer, temp->store->scope->in[stored.base->imm.i]));
  Sum extent = count_as_sum(temp->temp->in[d]);
  if (!stored.offset && made.base == extent.base && made.offset == extent.offset) return true;
  if (!loaded.base || loaded.base->op != IR_COUNTER || loaded.offset < stored.offset) return false;
  Sum read = count_as_sum(argument(consumer, load->scope->in[loaded.base->imm.i]));
  return read.base == made.base && loaded.offset + read.offset <= stored.offset + made.offset;
}

static bool may_alias(const IrNode *a, const IrNode *b) {
  bool both_named = (a->op == IR_TEMP || a->op == IR_PARAM) && (b->op == IR_TEMP || b->op == IR_PARAM);
  return a == b || !both_named || (a->op == IR_PARAM && b->op == IR_PARAM);
}

// Whether a write of some launch may change what the recipe reads.
static bool spoils(const Temp *temp, const IrNode *launch, const IrNode *write) {
  VEC_EACH (load, temp->store->scope->loop->body)
    if (load->op == IR_LOAD &&
        may_alias(argument(temp->producer, load->in[0]), argument(launch, write->in[0])))
      return true;
  return false;
}

static bool same_load(const IrNode *a, const IrNode *b) {
  return a->guard == b->guard && !memcmp(a->in + 1, b->in + 1, sizeof(IrNode *) * (size_t)(a->count - 1));
}

// Goes through a launch at or after the producer, and gives the copies of the recipe that it would need, or
// -1 if it cannot have them. `spoilt` is set once the recipe's inputs may have changed.
static int copies_in(const Temp *temp, const IrNode *launch, bool *spoilt) {
  const IrFunction *task = *task_of(temp->kernel, launch);
  IrNodes accesses = accesses_of(task), loads = {0};
  bool atomic = false;
  VEC_EACH (access, accesses) {
    if (argument(launch, access->in[0]) != temp->temp) {
      *spoilt |= ir_is_write(access) && spoils(temp, launch, access);
      atomic |= ir_is_atomic(access);
      continue;
    }
    if (launch == temp->producer) continue;
    // A loop with more axes, or one inside it, would compute each cell many times.
    if (*spoilt || access->op != IR_LOAD || access->scope != loop_of(task) ||
        access->scope->count != access->count - 1)
      return -1;
    for (int d = 0; d < access->count - 1; d++)
      if (!was_written(temp, launch, access, d)) return -1;
    int earlier = 0;
    while (earlier < loads.count && !same_load(loads.at[earlier], access)) earlier++;
    if (earlier == loads.count) VEC_PUSH(task->arena, loads, access);
  }
  // A device groups the terms of a sum by the code of the loop, so that code must not change.
  bool sums = false;
  VEC_EACH (result, task->results) sums |= ir_is_float(result->type);
  bool fits =
      !atomic && !sums && task->nodes.count < MOST_NODES && ir_implies(launch->guard, temp->producer->guard);
  return loads.count && !fits ? -1 : loads.count;
}

// The statements of the temp's block from its producer to its last user, or none if there are too many.
static IrNodes life_of(const Temp *temp) {
  const IrNodes *users = &temp->kernel->users[temp->temp->id];
  const IrFunction *host = temp->kernel->host;
  IrNodes life = {0};
  for (int id = temp->producer->id; id <= users->at[users->count - 1]->id; id++) {
    IrNode *node = host->nodes.at[id];
    if (node->op == IR_FOR || life.count == MOST_BETWEEN) return (IrNodes){0};
    if (node->op == IR_LAUNCH || node->op == IR_RELEASE) VEC_PUSH(host->arena, life, node);
  }
  return life;
}

static bool pays(const Temp *temp, const IrNodes *life, bool producer_stays) {
  bool spoilt = false;
  int64_t copies = 0;
  VEC_EACH (launch, *life) {
    int more = launch->op == IR_LAUNCH ? copies_in(temp, launch, &spoilt) : 0;
    if (more < 0) return false;
    copies += more;
  }
  return copies > 0 && max64(copies - 1, producer_stays) * work_of(temp->recipe) <= MOST_EXTRA_WORK;
}

// ---- Rewriting

typedef struct {
  const Temp *temp;
  IrNode *launch;
  IrNode **params; // of the new task, per parameter of the recipe
  IrNodes loads, values;
} Consumer;

// Its checks come along: on a GPU, or in another tile, the producer's own may not have stopped anything yet.
static IrNode *copy_guarded(IrRewriter *r, IrNode *node) {
  if (!ir_is_statement(node)) return ir_copy(r, node);
  if (node->op == IR_STORE) return NULL;
  IrNode model = ir_model(r, node);
  model.guard = ir_both(r->to, r->data, model.guard);
  return ir_statement(r->to, model);
}

static IrNode *compute_cell(IrRewriter *r, const Consumer *consumer, IrNode *load) {
  const Temp *temp = consumer->temp;
  IrRewriter copy = ir_rewriter(temp->recipe, r->to, copy_guarded, ir_mapped(r, load->guard));
  VEC_EACH (param, temp->recipe->params) copy.map[param->id] = consumer->params[param->imm.i];
  for (int d = 1; d < load->count; d++) {
    Sum stored = as_sum(temp->store->in[d]);
    copy.map[stored.base->id] =
        ir_binary(r->to, IR_SUB, ir_mapped(r, load->in[d]), ir_int(r->to, stored.offset));
  }
  ir_copy_body(&copy, temp->store->scope);
  return ir_mapped(&copy, temp->store->in[temp->store->count - 1]);
}

static IrNode *replace_load(IrRewriter *r, IrNode *node) {
  Consumer *consumer = r->data;
  if (node->op != IR_LOAD || argument(consumer->launch, node->in[0]) != consumer->temp->temp)
    return ir_copy(r, node);
  for (int k = 0; k < consumer->loads.count; k++)
    if (same_load(consumer->loads.at[k], node)) return consumer->values.at[k];
  IrNode *value = compute_cell(r, consumer, node);
  VEC_PUSH(r->to->arena, consumer->loads, node);
  VEC_PUSH(r->to->arena, consumer->values, value);
  return value;
}

static void add_user(Kernel *kernel, IrNode *array, IrNode *launch) {
  IrNodes *users = &kernel->users[array->id];
  int at = users->count;
  while (at > 0 && users->at[at - 1]->id > launch->id) at--;
  if (array->op != IR_TEMP || (at > 0 && users->at[at - 1] == launch)) return;
  VEC_PUSH(kernel->host->arena, *users, launch);
  memmove(&users->at[at + 1], &users->at[at], sizeof(IrNode *) * (size_t)(users->count - 1 - at));
  users->at[at] = launch;
}

// `inputs` has the host's value for each parameter of the task.
static void replace_task(Kernel *kernel, IrNode *launch, const IrFunction *task, IrNode *const *inputs) {
  int *origin = ARENA_NEW(task->arena, int, task->params.count);
  IrFunction *trimmed = *task_of(kernel, launch) = ir_drop_unused_params(task, origin);
  launch->count = trimmed->params.count;
  launch->in = ARENA_NEW(task->arena, IrNode *, launch->count);
  for (int k = 0; k < launch->count; k++) add_user(kernel, launch->in[k] = inputs[origin[k]], launch);
}

static void rewrite_consumer(const Temp *temp, IrNode *launch) {
  Kernel *kernel = temp->kernel;
  const IrFunction *task = *task_of(kernel, launch);
  Arena *arena = task->arena;
  Consumer consumer = {temp, launch, ARENA_NEW(arena, IrNode *, temp->producer->count), {0}, {0}};
  IrRewriter r = ir_rewriter(task, ir_function(arena, task->name), replace_load, &consumer);
  IrNodes inputs = {0};
  VEC_EACH (param, task->params) VEC_PUSH(arena, inputs, launch->in[ir_copy_param(&r, param)->imm.i]);
  VEC_EACH (param, temp->recipe->params) {
    IrNode *input = temp->producer->in[param->imm.i];
    int k = 0;
    while (k < inputs.count && inputs.at[k] != input) k++;
    if (k == inputs.count) {
      VEC_PUSH(arena, inputs, input);
      ir_param(r.to, param->type, param->array)->name = param->name;
    }
    consumer.params[param->imm.i] = r.to->params.at[k];
  }
  ir_rewrite_all(&r);
  if (!consumer.loads.count) return;
  replace_task(kernel, launch, r.to, inputs.at);
  VEC_PUSH(arena, kernel->recomputed[launch->imm.i], temp->store);
}

static bool recompute(Kernel *kernel, IrNode *array, IrNode *producer) {
  Temp temp = {.kernel = kernel, .temp = array, .producer = producer};
  const IrFunction *task = *task_of(kernel, producer);
  IrNode *store = producer->scope == array->scope ? find_store(&temp, task) : NULL;
  if (!store) return false;
  temp.recipe = ir_rewrite(task, keep_one_store, store);
  if (!(temp.store = find_store(&temp, temp.recipe))) return false;
  bool producer_stays = false;
  VEC_EACH (statement, store->scope->loop->body)
    producer_stays |= statement != store && ir_is_write(statement);
  IrNodes life = life_of(&temp);
  if (!pays(&temp, &life, producer_stays)) return false;

  VEC_EACH (statement, life) {
    int *until = &kernel->held_until[statement->id];
    if (statement->op == IR_RELEASE)
      *until = (int)max64(*until, life.at[life.count - 1]->id);
    else if (statement != producer)
      rewrite_consumer(&temp, statement);
  }
  replace_task(kernel, producer, ir_rewrite(task, drop_one_store, store), producer->in);
  return true;
}

typedef struct {
  const Kernel *kernel;
  IrNodes waiting;
} Releaser;

// The temps that a recipe reads now live until its last consumer. One that only its release needs is dropped.
static IrNode *move_releases(IrRewriter *r, IrNode *node) {
  Releaser *releaser = r->data;
  const int *held_until = releaser->kernel->held_until;
  if (node->op == IR_RELEASE && r->uses[node->in[0]->id] <= 2) return NULL;
  if (held_until[node->id]) {
    VEC_PUSH(r->to->arena, releaser->waiting, node);
    return NULL;
  }
  IrNode *copy = ir_copy(r, node);
  if (node->op == IR_LAUNCH)
    VEC_EACH (release, releaser->waiting)
      if (held_until[release->id] == node->id) ir_copy(r, release);
  return copy;
}

IrFunction *recompute_temps(IrFunction *host, IrFunctions *tasks, IrNodes *recomputed) {
  Arena *arena = host->arena;
  int count = host->nodes.count;
  Kernel kernel = {host,
                   tasks,
                   recomputed,
                   ARENA_NEW(arena, IrNodes, count),
                   ARENA_NEW(arena, bool, count),
                   ARENA_NEW(arena, int, count)};
  VEC_EACH (node, host->nodes) {
    for (int k = 0; k < node->count; k++) {
      if (node->op == IR_LAUNCH)
        add_user(&kernel, node->in[k], node);
      else if (node->op != IR_RELEASE && node->op != IR_EXTENT)
        kernel.escapes[node->in[k]->id] = true;
    }
  }
  // Last first, so that a temp's consumers are final when its copies are counted.
  bool changed = false;
  for (int id = count - 1; id >= 0; id--) {
    IrNode *launch = host->nodes.at[id];
    for (int k = launch->count - 1; launch->op == IR_LAUNCH && k >= 0; k--) {
      IrNode *temp = launch->in[k];
      if (temp->op != IR_TEMP || kernel.escapes[temp->id] || kernel.users[temp->id].at[0] != launch) continue;
      if (!recompute(&kernel, temp, launch)) continue;
      changed = true;
      k = launch->count;
    }
  }
  return changed ? ir_rewrite(host, move_releases, &(Releaser){.kernel = &kernel}) : host;
}
