// Applies a recipe to a task.
#include "schedule/variant.h"

#include "ir/rewrite.h"
#include "passes/passes.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  Variant *variant;
  const Recipe *recipe;
  const Options *options;
  int accesses, checks; // how many have been passed
  IrNode *iteration;    // a number of its own, never zero
  IrNodes mark_counts;  // a carry for each marker
} Specialiser;

static IrNode *port_node(IrRewriter *r, int port) { return r->to->params.at[port]; }

static IrNode *add_statement(IrRewriter *r, IrNode model) {
  Variant *variant = ((Specialiser *)r->data)->variant;
  if (ir_can_fault(&model)) {
    model.imm.i = variant->faults.count;
    VEC_PUSH(&variant->arena, variant->faults, model.site);
  }
  return ir_statement(r->to, model);
}

// The same cell as `model` names, in another port. `value` is for a write.
static IrNode *access_port(IrRewriter *r, IrNode model, IrOp op, int port, IrNode *value) {
  IrNode *in[MAX_RANK + 2] = {port_node(r, port)};
  int rank = in[0]->array->rank;
  memcpy(in + 1, model.in + 1, sizeof(IrNode *) * (size_t)rank);
  in[1 + rank] = value;
  model.op = op;
  model.in = in;
  model.count = 1 + rank + (value != NULL);
  return add_statement(r, model);
}

static const IrSite *race_site(Arena *arena, const IrNode *store) {
  IrSite site = store->site ? *store->site : (IrSite){.file = "?"};
  Text message = text_new(arena);
  text_printf(&message, "two iterations of the parallel loop write the same cell of '");
  for (const char *c = store->in[0]->name ? store->in[0]->name : "?"; *c; c++)
    text_printf(&message, *c == '%' ? "%%%c" : "%c", *c);
  text_printf(&message, "'; give each cell one writer, or use a reduction or weft.atomic_add");
  site.message = message.data;
  return arena_copy(arena, &site, sizeof site);
}

static void claim_cell(IrRewriter *r, const IrNode *store, IrNode model, int owners) {
  Specialiser *s = r->data;
  IrFunction *f = r->to;
  IrNode *owner = access_port(r, model, IR_ATOMIC_SWAP, owners, s->iteration);
  if (s->options->unchecked) return;
  IrNode *unclaimed =
      ir_binary(f, IR_OR, ir_binary(f, IR_EQ, owner, ir_int(f, 0)), ir_binary(f, IR_EQ, owner, s->iteration));
  add_statement(r, (IrNode){.op = IR_CHECK,
                            .count = 1,
                            .in = &unclaimed,
                            .guard = model.guard,
                            .site = race_site(f->arena, store)});
}

static void mark_cell(IrRewriter *r, const IrNode *store, IrNode model, int marks) {
  Specialiser *s = r->data;
  IrFunction *f = r->to;
  VEC_PUSH(f->arena, s->variant->markers, (Marker){marks, race_site(f->arena, store)});
  access_port(r, model, IR_STORE, marks, ir_int(f, s->variant->markers.count));
  IrNode *count = ir_carry(f, ir_int(f, 0), IR_SUM), *one = ir_int(f, 1);
  IrNode *made = model.guard ? ir_select(f, model.guard, one, ir_int(f, 0)) : one;
  ir_set_next(count, ir_binary(f, IR_ADD, count, made));
  VEC_PUSH(f->arena, s->mark_counts, count);
}

static IrNode *prepare_cell(IrRewriter *r, IrNode model, Route route) {
  const Recipe *recipe = ((Specialiser *)r->data)->recipe;
  if (route.owners >= 0) access_port(r, model, IR_STORE, route.owners, ir_int(r->to, 0));
  if (model.op == IR_STORE) return NULL;
  if (model.op != IR_LOAD)
    return ir_const(r->to, model.type, (Word){0}); // only trap_nan looks at the old value
  const Port *port = &recipe->ports[route.port];
  IrNode *value = access_port(r, model, IR_LOAD, port->input, NULL);
  if (port->alias != recipe->ports[port->input].alias) access_port(r, model, IR_STORE, route.port, value);
  return value;
}

static IrNode *route_access(IrRewriter *r, IrNode *access) {
  Specialiser *s = r->data;
  Route route = s->recipe->routes[s->accesses++];
  IrNode model = ir_model(r, access), *value = ir_is_write(access) ? model.in[model.count - 1] : NULL;
  if (s->recipe->preparing == PREPARE_AS_PRELUDE) return prepare_cell(r, model, route);
  if (route.owners >= 0 && value)
    (s->recipe->ports[route.owners].kind == PORT_MARKS ? mark_cell : claim_cell)(r, access, model,
                                                                                 route.owners);
  if (route.owners < 0 || value) return access_port(r, model, access->op, route.port, value);

  IrNode *mine = ir_binary(r->to, IR_EQ, access_port(r, model, IR_LOAD, route.owners, NULL), s->iteration);
  IrNode *old = access_port(r, model, IR_LOAD, route.old, NULL);
  model.guard = ir_both(r->to, model.guard, mine);
  return ir_select(r->to, mine, access_port(r, model, IR_LOAD, route.port, NULL), old);
}

static IrNode *reorder_loop(IrRewriter *r, IrNode *loop) {
  Specialiser *s = r->data;
  IrNode model = ir_model(r, loop);
  for (int axis = 0; axis < loop->count; axis++)
    model.in[axis] = ir_mapped(r, loop->in[s->recipe->order[axis]]);
  IrNode *copy = ir_statement(r->to, model), *position = ir_int(r->to, 0);
  for (int axis = loop->count - 1; axis >= 0; axis--) {
    IrNode *old = loop->loop->counter[s->recipe->order[axis]], *counter = copy->loop->counter[axis];
    counter->name = old->name;
    r->map[old->id] = counter;
    position = ir_binary(r->to, IR_ADD, ir_binary(r->to, IR_MUL, position, model.in[axis]), counter);
  }
  s->iteration = ir_binary(r->to, IR_ADD, position, ir_int(r->to, 1));
  ir_copy_rounds(r, loop, NULL);
  return copy;
}

static IrNode *follow_recipe(IrRewriter *r, IrNode *node) {
  Specialiser *s = r->data;
  if (node->op == IR_EACH) return reorder_loop(r, node);
  if (node->op == IR_CHECK && !s->recipe->keep[s->checks++]) return NULL;
  if (ir_is_access(node) && node->in[0]->op == IR_PARAM) return route_access(r, node);
  return ir_can_fault(node) ? add_statement(r, ir_model(r, node)) : ir_copy(r, node);
}

static void declare_port(IrRewriter *r, Port port) {
  IrNode *input = r->from->params.at[port.input];
  IrNode *param = ir_param(r->to, input->type, NULL);
  param->name = input->name;
  if (param->imm.i == port.input) r->map[input->id] = param;
  if (input->type != IR_ARRAY) return;

  IrArray array = *input->array;
  array.unit_axis = port.unit_axis;
  array.alias = port.alias;
  array.cell = port_cell(&port, array.cell);
  param->array = arena_copy(r->to->arena, &array, sizeof array);
  static const char *const suffixes[] = {
      [PORT_OLD] = "old", [PORT_OWNERS] = "owners", [PORT_MARKS] = "marks"};
  if (port.kind != PORT_LIVE && input->name)
    param->name = text_format(r->to->arena, "%s_%s", input->name, suffixes[port.kind]);
}

static Recipe copy_recipe(Arena *arena, const Task *task, Recipe recipe) {
  recipe.ports = arena_copy(arena, recipe.ports, sizeof(Port) * (size_t)recipe.port_count);
  recipe.routes = arena_copy(arena, recipe.routes, sizeof(Route) * (size_t)task->accesses.count);
  recipe.keep = arena_copy(arena, recipe.keep, sizeof(bool) * (size_t)task->checks.count);
  return recipe;
}

static void specialise(void *data) {
  Specialiser *s = data;
  Variant *variant = s->variant;
  const Task *task = variant->task;
  variant->recipe = copy_recipe(&variant->arena, task, *s->recipe);

  IrRewriter r =
      ir_rewriter(task->function, ir_function(&variant->arena, task->function->name), follow_recipe, s);
  for (int port = 0; port < s->recipe->port_count; port++) declare_port(&r, s->recipe->ports[port]);
  IrFunction *f = ir_rewrite_all(&r);
  VEC_EACH (count, s->mark_counts) VEC_PUSH(f->arena, f->results, ir_unary(f, IR_FINAL, count));
  // Only now is it known which arrays overlap.
  f = pass_forward_loads(f);
  // Last, since the ports have already given the loop its meaning.
  f = task->ordered ? pass_serialise(f, true, true) : ir_rewrite(f, ir_copy, NULL);
  ir_verify(f);

  variant->function = f;
  variant->loop = f->body.count ? f->body.at[0] : NULL;
  variant->digest = digest_add(ir_digest(f), &variant->exact, sizeof variant->exact);
}

bool same_recipe(const Task *task, const Recipe *a, const Recipe *b) {
  return a->preparing == b->preparing && a->port_count == b->port_count &&
         !memcmp(a->order, b->order, (size_t)task->loop->count) &&
         (!a->port_count || !memcmp(a->ports, b->ports, sizeof(Port) * (size_t)a->port_count)) &&
         !memcmp(a->routes, b->routes, sizeof(Route) * (size_t)task->accesses.count) &&
         !memcmp(a->keep, b->keep, sizeof(bool) * (size_t)task->checks.count);
}

static Variant *add_variant(Task *task, const Recipe *recipe, const Options *options, Error *error) {
  Variant *variant = calloc(1, sizeof *variant);
  if (!variant) {
    fail_memory(error);
    return NULL;
  }
  variant->task = task;
  variant->exact = options->exact;
  if (!arena_protect(&variant->arena, specialise,
                     &(Specialiser){.variant = variant, .recipe = recipe, .options = options}, error)) {
    variant_free(variant);
    return NULL;
  }
  variant->next = task->variants;
  return task->variants = variant;
}

Variant *variant_for(Task *task, const Recipe *recipe, const Options *options, Error *error) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&lock);
  Variant *variant = task->variants;
  while (variant && !same_recipe(task, &variant->recipe, recipe)) variant = variant->next;
  if (!variant) variant = add_variant(task, recipe, options, error);
  pthread_mutex_unlock(&lock);
  return variant;
}

void variant_free(Variant *variant) {
  arena_free(&variant->arena);
  free(variant);
}
