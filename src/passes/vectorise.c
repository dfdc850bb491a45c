// Runs the iterations of an EACH a vector at a time. The IR is predicated already, so there is little to do:
// the counter becomes a RAMP, the end of a run becomes a guard, and a loop that its lanes leave at different
// times carries a mask of those that are still in it.
#include "ir/rewrite.h"
#include "passes/simd.h"

enum { TINY_STATEMENTS = 4 };

typedef struct {
  const Simd *simd;
  const bool *varying; // by old id
  IrNode *mask;        // joins the guard of each statement in the open loop
  bool is_partial;     // the vector is the partial one at the end of a run
} Vectoriser;

// ---- Ramps stay ramps under linear arithmetic, so that subscripts show which cells they cover.

typedef struct {
  IrNode *base, *stride; // NULL if the value is not a ramp
} Ramp;

static Ramp ramp_of(IrRewriter *r, IrNode *node) {
  IrNode *value = ir_mapped(r, node);
  if (value->op == IR_RAMP) return (Ramp){value->in[0], value->in[1]};
  return ((Vectoriser *)r->data)->varying[node->id] ? (Ramp){0} : (Ramp){value, ir_int(r->to, 0)};
}

static Ramp combine_ramps(IrRewriter *r, IrNode *node) {
  IrFunction *f = r->to;
  Ramp in[3] = {0};
  for (int k = 0; k < node->count; k++) {
    in[k] = ramp_of(r, node->in[k]);
    if (!in[k].base) return (Ramp){0};
  }
  Ramp a = in[0], b = in[1];
  switch (node->op) {
  case IR_ADD:
  case IR_SUB:
    return (Ramp){ir_binary(f, node->op, a.base, b.base), ir_binary(f, node->op, a.stride, b.stride)};
  case IR_NEG: return (Ramp){ir_unary(f, IR_NEG, a.base), ir_unary(f, IR_NEG, a.stride)};
  case IR_MUL:
    if (ir_is_int(a.stride, 0)) {
      a = in[1];
      b = in[0];
    }
    if (!ir_is_int(b.stride, 0)) return (Ramp){0};
    return (Ramp){ir_binary(f, IR_MUL, a.base, b.base), ir_binary(f, IR_MUL, a.stride, b.base)};
  case IR_SELECT:
    return (Ramp){ir_select(f, a.base, b.base, in[2].base), ir_select(f, a.base, b.stride, in[2].stride)};
  default: return (Ramp){0};
  }
}

static IrNode *copy_value(IrRewriter *r, IrNode *node) {
  Vectoriser *v = r->data;
  Ramp ramp = node->type == IR_I64 && v->varying[node->id] ? combine_ramps(r, node) : (Ramp){0};
  if (!ramp.base) return ir_copy(r, node);
  return ir_is_int(ramp.stride, 0) ? ramp.base : ir_binary(r->to, IR_RAMP, ramp.base, ramp.stride);
}

// ---- Inner loops

static IrNode *copy_divergent_loop(IrRewriter *r, IrNode *loop, IrNode model) {
  Vectoriser *v = r->data;
  IrFunction *f = r->to;
  IrNode *own_count = loop->count && v->varying[loop->in[0]->id] ? model.in[0] : NULL;
  IrNode *enters = own_count ? ir_binary(f, IR_LT, ir_int(f, 0), own_count) : ir_bool(f, true);
  if (own_count) model.count = 0;
  IrNode *copy = ir_statement(f, model), *counter = copy->loop->counter[0];
  IrNode *active = v->mask = ir_carry(f, enters, IR_LAST);
  active->name = "active";
  r->map[loop->loop->counter[0]->id] = counter;
  VEC_EACH (carry, loop->loop->carries)
    if (r->uses[carry->id]) r->map[carry->id] = ir_carry(f, ir_mapped(r, carry->in[0]), IR_LAST);
  ir_copy_body(r, loop);

  VEC_EACH (carry, loop->loop->carries) {
    if (!r->uses[carry->id]) continue;
    IrNode *own = r->map[carry->id], *next = ir_mapped(r, carry->in[1]);
    ir_set_next(own, v->varying[carry->id] ? ir_select(f, active, next, own) : next);
  }
  IrNode *again = ir_both(f, active, ir_mapped(r, loop->loop->again));
  if (own_count)
    again = ir_both(f, again, ir_binary(f, IR_LT, ir_binary(f, IR_ADD, counter, ir_int(f, 1)), own_count));
  ir_set_next(active, again);
  ir_close(f, again);
  return copy;
}

static IrNode *copy_statement(IrRewriter *r, IrNode *node) {
  Vectoriser *v = r->data;
  IrNode model = ir_model(r, node), *mask = v->mask, *copy;
  model.guard = ir_both(r->to, mask, model.guard);
  if (v->is_partial && node->op == IR_STORE && model.imm.i & SIMD_STREAMABLE)
    model.imm.i = (model.imm.i & ~SIMD_STREAMABLE) | SIMD_LEADING;
  if (node->loop && v->varying[node->id]) {
    copy = copy_divergent_loop(r, node, model);
  } else {
    copy = ir_statement(r->to, model);
    if (!node->loop) return copy;
    v->mask = NULL;
    r->map[node->loop->counter[0]->id] = copy->loop->counter[0];
    ir_copy_rounds(r, node, NULL);
  }
  v->mask = mask;
  return copy;
}

// ---- The EACH. Between the functions below, `map` holds the value so far of each of its carries.

// One vector of iterations, from `base` on.
static void copy_vector(IrRewriter *r, IrNode *each, IrNode *base, IrNode *mask) {
  Vectoriser *v = r->data;
  const IrNodes *carries = &each->loop->carries;
  IrNode **after = ARENA_NEW(r->to->arena, IrNode *, carries->count);
  v->mask = mask;
  r->map[each->loop->counter[0]->id] =
      v->simd->lanes > 1 ? ir_binary(r->to, IR_RAMP, base, ir_int(r->to, 1)) : base;
  ir_copy_body(r, each);
  v->mask = NULL;
  for (int k = 0; k < carries->count; k++) {
    IrNode *carry = carries->at[k];
    if (!r->uses[carry->id]) continue;
    after[k] = ir_mapped(r, carry->in[1]);
    if (mask) after[k] = ir_select(r->to, mask, after[k], r->map[carry->id]);
  }
  for (int k = 0; k < carries->count; k++) r->map[carries->at[k]->id] = after[k];
}

// It fills no cache line, so it is not worth the test for streaming.
static void copy_partial_vector(IrRewriter *r, IrNode *each, IrNode *base, IrNode *mask) {
  Vectoriser *v = r->data;
  v->is_partial = true;
  copy_vector(r, each, base, mask);
  v->is_partial = false;
}

// A carry's accumulators take turns: each round adds to the first, and moves it to the back of the queue.
typedef struct {
  int count;
  IrNode *at[SIMD_MOST_ACCUMULATORS];
} Accumulators;

static Accumulators begin_accumulators(IrRewriter *r, const IrNode *carry) {
  Accumulators queue = {.count = carry->type == IR_BOOL ? 1 : ((Vectoriser *)r->data)->simd->accumulators};
  queue.at[0] = r->map[carry->id] = ir_carry(r->to, r->map[carry->id], IR_LAST);
  for (int k = 1; k < queue.count; k++) {
    IrNode *identity = ir_identity_of(r->to, carry);
    queue.at[k] = ir_carry(r->to, identity, IR_LAST);
  }
  return queue;
}

static IrNode *merge_accumulators(IrFunction *f, const IrNode *carry, Accumulators queue) {
  for (int k = 0; k < queue.count; k++) queue.at[k] = ir_unary(f, IR_FINAL, queue.at[k]);
  for (int half = queue.count / 2; half; half /= 2)
    for (int k = 0; k < half; k++)
      queue.at[k] = ir_binary(f, ir_reduction_op(ir_reduction_of(carry)), queue.at[k], queue.at[k + half]);
  return queue.at[0];
}

// A loop over `vectors` vectors. If `length` is given, the last of them may reach past it.
static void copy_vectors(IrRewriter *r, IrNode *each, IrNode *vectors, IrNode *length) {
  IrFunction *f = r->to;
  const IrNodes *carries = &each->loop->carries;
  IrNode *lanes = ir_int(f, ((Vectoriser *)r->data)->simd->lanes), *mask = NULL;
  IrNode *loop = ir_statement(f, (IrNode){.op = IR_FOR, .count = 1, .in = &vectors});
  IrNode *base = ir_binary(f, IR_MUL, loop->loop->counter[0], lanes);
  if (length) mask = ir_unary(f, IR_PREFIX, ir_binary(f, IR_MIN, ir_binary(f, IR_SUB, length, base), lanes));

  Accumulators *queues = ARENA_NEW(f->arena, Accumulators, carries->count);
  for (int k = 0; k < carries->count; k++)
    if (r->uses[carries->at[k]->id]) queues[k] = begin_accumulators(r, carries->at[k]);
  copy_vector(r, each, base, mask);
  for (int k = 0; k < carries->count; k++)
    for (int n = 0; n < queues[k].count; n++)
      ir_set_next(queues[k].at[n],
                  n + 1 < queues[k].count ? queues[k].at[n + 1] : r->map[carries->at[k]->id]);
  ir_close(f, NULL);
  for (int k = 0; k < carries->count; k++)
    if (queues[k].count) r->map[carries->at[k]->id] = merge_accumulators(f, carries->at[k], queues[k]);
}

// A segment inside a moved loop that does so little that working out its mask would show.
static bool is_tiny(const IrRewriter *r, const IrNode *each) {
  int statements = 0;
  for (int id = each->id + 1; id < each->loop->end; id++) {
    const IrNode *node = r->from->nodes.at[id];
    if (!r->uses[id]) continue;
    if (node->loop || node->op == IR_DIV || (node->op > IR_FMA && !ir_is_statement(node))) return false;
    statements += ir_is_statement(node);
  }
  return statements <= TINY_STATEMENTS && !each->loop->carries.count && each->scope->count;
}

static void copy_each(IrRewriter *r, IrNode *each) {
  const Simd *simd = ((Vectoriser *)r->data)->simd;
  IrFunction *f = r->to;
  IrNode *length = ir_mapped(r, each->in[0]), *spare = ir_int(f, simd->lanes - 1);
  IrNode *shift = ir_int(f, __builtin_ctz((unsigned)simd->lanes));
  VEC_EACH (carry, each->loop->carries)
    if (r->uses[carry->id]) r->map[carry->id] = ir_mapped(r, carry->in[0]);

  if (each->imm.i == SIMD_ONE_VECTOR) {
    copy_partial_vector(r, each, ir_int(f, 0), simd->lanes > 1 ? ir_unary(f, IR_PREFIX, length) : NULL);
    return;
  }
  if (simd->lanes > 1 && (each->imm.i == SIMD_MASKED || (!simd->is_light && !is_tiny(r, each)))) {
    copy_vectors(r, each, ir_binary(f, IR_SHR, ir_binary(f, IR_ADD, length, spare), shift), length);
    return;
  }
  copy_vectors(r, each, ir_binary(f, IR_SHR, length, shift), NULL);
  if (simd->lanes == 1 || each->imm.i == SIMD_WHOLE) return;
  IrNode *rest = ir_binary(f, IR_AND, length, spare);
  IrNode *mask = ir_both(f, ir_binary(f, IR_LT, ir_int(f, 0), rest), ir_unary(f, IR_PREFIX, rest));
  copy_partial_vector(r, each, ir_binary(f, IR_SUB, length, rest), mask);
}

static IrNode *vectorise(IrRewriter *r, IrNode *node) {
  if (node->op == IR_FINAL)
    return node->in[0]->scope->op == IR_EACH ? ir_mapped(r, node->in[0]) : ir_copy(r, node);
  if (node->op != IR_EACH) return ir_is_statement(node) ? copy_statement(r, node) : copy_value(r, node);
  copy_each(r, node);
  return NULL;
}

IrFunction *pass_vectorise(const IrFunction *f, const Simd *simd) {
  Vectoriser v = {.simd = simd, .varying = find_varying(f, simd)};
  return ir_rewrite(f, vectorise, &v);
}
