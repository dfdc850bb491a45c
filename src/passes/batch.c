#include "passes/batch.h"

#include "ir/rewrite.h"
#include "passes/passes.h"
#include "passes/place.h"

// Limits on one batch. Costs are as place.h counts them.
enum { MOST_LOADS = 112, HIGHEST_COST = 800, LARGEST_FUNCTION = 3000 };

typedef struct {
  int *rounds; // by id of a FOR: how many make a batch, or 0
  // While a round of a batch is copied:
  const IrNode *loop;
  int before, after; // rounds of the same batch
} Batching;

// ---- Choosing

static int rounds_for(const Step *step, int most, bool is_asked) {
  const IrNode *loop = step->node;
  if (!loop->count || loop->in[0]->op == IR_CONST || loop->loop->again) return 0;
  int loads = 0, cost = 0, rounds = most;
  VEC_EACH (statement, loop->loop->body) {
    if (statement->loop || ir_can_fault(statement) || statement->op == IR_LOCAL) return 0;
    loads += statement->op == IR_LOAD;
  }
  VEC_EACH (inner, step->body) cost += inner->cost;
  while (!is_asked && rounds > 1 && (rounds * loads > MOST_LOADS || (int64_t)rounds * cost > HIGHEST_COST))
    rounds /= 2;
  return loads && rounds > 1 ? rounds : 0;
}

static void choose(Batching *b, Steps steps, int most, bool is_asked) {
  VEC_EACH (step, steps) {
    if (step->node && step->node->op == IR_FOR) b->rounds[step->node->id] = rounds_for(step, most, is_asked);
    choose(b, step->body, most, is_asked);
  }
}

static bool all_take_long_batches(Steps steps) {
  VEC_EACH (step, steps) {
    bool is_for = step->node && step->node->op == IR_FOR;
    if (is_for ? rounds_for(step, LONGEST_BATCH, false) < LONG_BATCH : !all_take_long_batches(step->body))
      return false;
  }
  return true;
}

bool streams_in_batches(const IrFunction *f) {
  return f->nodes.count <= LARGEST_FUNCTION && all_take_long_batches(place(f).body);
}

// ---- Unrolling

typedef struct {
  const IrNode *base; // NULL for a constant
  int64_t offset;
} Sum;

static Sum as_sum(const IrNode *n) {
  if (n->op == IR_CONST && n->imm.i == (int32_t)n->imm.i) return (Sum){NULL, n->imm.i};
  bool has_offset =
      n->op == IR_ADD && n->in[1]->op == IR_CONST && n->in[1]->imm.i == (int32_t)n->in[1]->imm.i;
  return has_offset ? (Sum){n->in[0], n->in[1]->imm.i} : (Sum){n, 0};
}

// Is a < b, given that a round inside a batch is neither the loop's first nor its last?
static bool is_less(const Batching *b, const IrNode *low, const IrNode *high, int slack) {
  const IrNode *counter = b->loop->loop->counter[0];
  Sum left = as_sum(low), right = as_sum(high);
  if (!left.base && right.base == counter) return left.offset < b->before + right.offset + slack;
  return left.base == counter && high == b->loop->in[0] && left.offset <= b->after + slack;
}

// Tests such as `k > 1` would keep the loads that they guard from being shared.
static IrNode *settle_comparison(IrRewriter *r, IrNode *n) {
  const Batching *b = r->data;
  bool compares = (n->op == IR_LT || n->op == IR_LE || n->op == IR_EQ) && n->in[0]->type == IR_I64;
  if (!b->loop || !compares) return ir_copy(r, n);
  if (is_less(b, n->in[0], n->in[1], n->op == IR_LE)) return ir_bool(r->to, n->op != IR_EQ);
  return is_less(b, n->in[1], n->in[0], n->op == IR_LT) ? ir_bool(r->to, false) : ir_copy(r, n);
}

// Copies the loop with `size` rounds in its body, from round `first`. `values` go from its carries' first
// values to their finals.
static void copy_batches(IrRewriter *r, IrNode *loop, IrNode *first, IrNode *count, int size,
                         IrNode **values) {
  IrFunction *f = r->to;
  Batching *b = r->data;
  IrNodes carries = loop->loop->carries;
  IrNode model = ir_model(r, loop);
  model.in[0] = count;
  model.imm.i = FOR_KEEP_ROLLED;
  IrNode *copy = ir_statement(f, model), *batch = copy->loop->counter[0];
  batch->name = loop->loop->counter[0]->name;
  for (int k = 0; k < carries.count; k++)
    if (values[k]) (values[k] = ir_carry(f, values[k], IR_LAST))->name = carries.at[k]->name;

  first = ir_binary(f, IR_ADD, first, ir_binary(f, IR_MUL, batch, ir_int(f, size)));
  for (int round = 0; round < size; round++) {
    *b = (Batching){b->rounds, loop, round, size - 1 - round};
    r->map[loop->loop->counter[0]->id] = ir_binary(f, IR_ADD, first, ir_int(f, round));
    for (int k = 0; k < carries.count; k++) r->map[carries.at[k]->id] = values[k];
    ir_copy_body(r, loop);
    for (int k = 0; k < carries.count; k++)
      if (values[k]) values[k] = ir_mapped(r, carries.at[k]->in[1]);
  }
  b->loop = NULL;

  for (int k = 0, made = 0; k < carries.count; k++)
    if (values[k]) ir_set_next(copy->loop->carries.at[made++], values[k]);
  ir_close(f, NULL);
  for (int k = 0, made = 0; k < carries.count; k++)
    if (values[k]) values[k] = ir_unary(f, IR_FINAL, copy->loop->carries.at[made++]);
}

static IrNode *unroll(IrRewriter *r, IrNode *node) {
  IrFunction *f = r->to;
  const int *rounds = ((const Batching *)r->data)->rounds;
  if (node->op == IR_FINAL && rounds[node->in[0]->scope->id]) return ir_mapped(r, node->in[0]);
  if (!rounds[node->id]) return settle_comparison(r, node);

  IrNodes carries = node->loop->carries;
  IrNode **values = ARENA_NEW(f->arena, IrNode *, carries.count);
  for (int k = 0; k < carries.count; k++)
    if (r->uses[carries.at[k]->id]) values[k] = ir_mapped(r, carries.at[k]->in[0]);
  IrNode *done = ir_int(f, 0), *left = ir_binary(f, IR_MAX, ir_mapped(r, node->in[0]), done);
  // What is left over goes in shorter batches.
  for (int size = rounds[node->id]; size > 0; size = size > SHORT_BATCH ? size / 4 : size > 1) {
    IrNode *batches = ir_binary(f, IR_SHR, left, ir_int(f, __builtin_ctz((unsigned)size)));
    copy_batches(r, node, done, batches, size, values);
    done = ir_binary(f, IR_ADD, done, ir_binary(f, IR_MUL, batches, ir_int(f, size)));
    left = ir_binary(f, IR_AND, left, ir_int(f, size - 1));
  }
  for (int k = 0; k < carries.count; k++) r->map[carries.at[k]->id] = values[k];
  return NULL;
}

// ---- Moving loads

// By id: the value needs a statement or a carry of its own loop.
static const bool *find_late_values(const IrFunction *f) {
  bool *late = ARENA_NEW(f->arena, bool, f->nodes.count);
  VEC_EACH (n, f->nodes) {
    late[n->id] = ir_is_statement(n) || n->op == IR_CARRY;
    for (int k = 0; !late[n->id] && k < n->count; k++)
      late[n->id] = n->in[k]->scope == n->scope && late[n->in[k]->id];
  }
  return late;
}

static bool can_go_first(const IrNode *load, const bool *late) {
  for (int k = 0; k <= load->count; k++) {
    const IrNode *needed = k < load->count ? load->in[k] : load->guard;
    if (needed && needed->scope == load->scope && late[needed->id]) return false;
  }
  VEC_EACH (earlier, load->scope->loop->body)
    if (earlier->id < load->id && ir_is_write(earlier) && !accesses_differ(earlier, load)) return false;
  return true;
}

static IrNode *load_first(IrRewriter *r, IrNode *node) {
  const IrNode *loop = node->scope;
  if (!ir_is_statement(node) || !loop || loop->op != IR_FOR || loop->imm.i != FOR_KEEP_ROLLED)
    return ir_copy(r, node);
  if (!r->to->open->loop->body.count) {
    VEC_EACH (load, loop->loop->body)
      if (load->op == IR_LOAD && r->uses[load->id] && can_go_first(load, r->data))
        r->map[load->id] = ir_copy(r, load);
  }
  return r->map[node->id] ? r->map[node->id] : ir_copy(r, node);
}

IrFunction *pass_batch_rounds(const IrFunction *f, int most, bool is_asked) {
  Batching batching = {.rounds = ARENA_NEW(f->arena, int, f->nodes.count)};
  if (f->nodes.count <= LARGEST_FUNCTION) choose(&batching, place(f).body, most, is_asked);
  f = pass_forward_loads(ir_rewrite(f, unroll, &batching));
  return ir_rewrite(f, load_first, (void *)find_late_values(f));
}
