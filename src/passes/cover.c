// Walks the statements after a LOCAL, keeping the runs of cells that are known to be written, with ends that
// are linear in counters and sizes. A load is covered if runs chain from its cell to beyond it.
#include "passes/cover.h"

#include "ir/rewrite.h"

enum { MOST_TERMS = 6, MOST_RUNS = 96, DEEPEST_LOOP = 16, EFFORT = 1 << 20, LARGEST_NUMBER = 1 << 30 };

// constant + the sum of factor * value
typedef struct {
  int count; // of terms; above MOST_TERMS if it is unknown
  int64_t constant;
  struct {
    const IrNode *value;
    int64_t factor;
  } terms[MOST_TERMS];
} Linear;

// Cells first .. end - 1 are written, for statements at that depth whose guard implies this one.
typedef struct {
  Linear first, end;
  const IrNode *guard;
  int depth;
} Run;

typedef struct {
  const IrNode *local;
  const IrNode *guards[DEEPEST_LOOP]; // of the statement under way at each depth
  Run runs[MOST_RUNS];
  int count, effort;
} Cover;

// ---- Linear forms

static bool is_known(const Linear *a) { return a->count <= MOST_TERMS; }
static bool is_small(int64_t n) { return n > -LARGEST_NUMBER && n < LARGEST_NUMBER; }

static void add_term(Linear *sum, const IrNode *value, int64_t factor) {
  if (!is_known(sum)) return;
  int k = 0;
  while (k < sum->count && sum->terms[k].value != value) k++;
  if (k < sum->count) factor += sum->terms[k].factor;
  if (k == MOST_TERMS || !is_small(factor)) {
    sum->count = MOST_TERMS + 1;
    return;
  }
  sum->count += k == sum->count;
  sum->terms[k].value = value;
  sum->terms[k].factor = factor;
  if (!factor) sum->terms[k] = sum->terms[--sum->count];
}

static void add_constant(Linear *sum, int64_t constant) {
  sum->constant += is_known(sum) ? constant : 0;
  if (!is_small(sum->constant)) sum->count = MOST_TERMS + 1;
}

static void add_value(Linear *sum, const IrNode *n, int64_t factor, int levels) {
  bool is_scaled = n->op == IR_MUL && n->in[1]->op == IR_CONST && is_small(n->in[1]->imm.i) &&
                   is_small(factor * n->in[1]->imm.i);
  if (n->op == IR_CONST && is_small(n->imm.i)) {
    add_constant(sum, factor * n->imm.i);
  } else if (levels && (n->op == IR_ADD || n->op == IR_SUB)) {
    add_value(sum, n->in[0], factor, levels - 1);
    add_value(sum, n->in[1], n->op == IR_ADD ? factor : -factor, levels - 1);
  } else if (levels && (n->op == IR_NEG || is_scaled)) {
    add_value(sum, n->in[0], is_scaled ? factor * n->in[1]->imm.i : -factor, levels - 1);
  } else {
    add_term(sum, n, factor);
  }
}

static Linear plus_value(Linear sum, const IrNode *n, int64_t factor) {
  add_value(&sum, n, factor, MOST_TERMS);
  return sum;
}

static Linear plus_constant(Linear sum, int64_t constant) {
  add_constant(&sum, constant);
  return sum;
}

static Linear linear(const IrNode *n) { return plus_value((Linear){0}, n, 1); }

static Linear minus(Linear a, const Linear *b) {
  if (!is_known(b)) return *b;
  for (int k = 0; k < b->count; k++) add_term(&a, b->terms[k].value, -b->terms[k].factor);
  return plus_constant(a, -b->constant);
}

// What a count or a length is, wherever it is positive. It is never less than that.
static const IrNode *unclamped(const IrNode *n) {
  if (n->op == IR_MAX && ir_is_int(n->in[1], 0)) return unclamped(n->in[0]);
  if (n->op == IR_MAX && ir_is_int(n->in[0], 0)) return unclamped(n->in[1]);
  if (n->op != IR_SELECT || !ir_is_int(n->in[2], 0)) return n;
  const IrNode *test = n->in[0];
  if ((test->op != IR_LE && test->op != IR_LT) || test->in[0]->type != IR_I64) return n;
  Linear excess = plus_value(plus_value(linear(n->in[1]), test->in[1], -1), test->in[0], 1);
  return excess.count == 0 && excess.constant <= (test->op == IR_LE) ? n->in[1] : n;
}

// Puts a lower bound in place of one term after another, the newest first, until only a constant is left.
static bool at_most(Cover *c, const Linear *a, const Linear *b) {
  Linear gap = minus(*b, a);
  while (c->effort-- > 0 && gap.count > 0 && is_known(&gap)) {
    int newest = 0;
    for (int k = 1; k < gap.count; k++)
      if (gap.terms[k].value->id > gap.terms[newest].value->id) newest = k;
    const IrNode *n = gap.terms[newest].value;
    int64_t factor = gap.terms[newest].factor;
    add_term(&gap, n, -factor);
    if (n->op == IR_COUNTER && factor < 0 && n->scope->count)
      gap = plus_constant(plus_value(gap, unclamped(n->scope->in[n->imm.i]), factor), -factor);
    else if (factor > 0 && unclamped(n) != n)
      gap = plus_value(gap, unclamped(n), factor);
    else if (n->op != IR_COUNTER || factor < 0)
      return false;
  }
  return gap.count == 0 && gap.constant >= 0;
}

// ---- Runs

static void add_run(Cover *c, Run run) {
  if (c->count < MOST_RUNS) c->runs[c->count++] = run;
}

// Checks keep the load within the array. An empty run does no harm: it ends where the chain has already been.
static bool is_covered(Cover *c, const IrNode *load) {
  Linear beyond = plus_constant(linear(load->in[1]), 1), length = linear(unclamped(c->local->in[0]));
  Linear reached[MOST_RUNS + 2] = {linear(load->in[1]), {0}};
  bool joined[MOST_RUNS] = {0};
  for (int at = 0, count = 2; at < count; at++) {
    if (at_most(c, &beyond, &reached[at]) || at_most(c, &length, &reached[at])) return true;
    for (int k = 0; k < c->count; k++) {
      const Run *run = &c->runs[k];
      if (joined[k] || !ir_implies(c->guards[run->depth], run->guard) ||
          !at_most(c, &run->first, &reached[at]))
        continue;
      joined[k] = true;
      reached[count++] = run->end;
    }
  }
  return false;
}

static bool stores_to(const IrNode *statement, const IrNode *local) {
  return statement->op == IR_STORE && statement->in[0] == local;
}

// Does every round of its loop store to that cell, by this store or by one in the opposite branch?
static bool always_stores(const IrNode *store) {
  if (!store->guard) return true;
  VEC_EACH (other, store->scope->loop->body)
    if (stores_to(other, store->in[0]) && other->in[1] == store->in[1] && other->guard &&
        other->guard->op == IR_NOT && other->guard->in[0] == store->guard)
      return true;
  return false;
}

// Adds what the first `rounds` of a loop leave written, by stores that move one cell a round.
static void add_sweeps(Cover *c, const IrNode *loop, const IrNode *rounds, int depth) {
  const IrNode *counter = loop->loop->counter[0];
  VEC_EACH (store, loop->loop->body) {
    if (!stores_to(store, c->local) || c->count == MOST_RUNS || !always_stores(store)) continue;
    for (int step = -1; step <= 1; step += 2) {
      Linear start = plus_value(linear(store->in[1]), counter, -step);
      bool steady = is_known(&start);
      for (int k = 0; steady && k < start.count; k++) steady = start.terms[k].value->scope != loop;
      if (!steady) continue;
      start = plus_constant(start, step < 0);
      Linear stop = plus_value(start, rounds, step);
      add_run(c, (Run){step > 0 ? start : stop, step > 0 ? stop : start, loop->guard, depth});
    }
  }
}

static bool covers_loads(Cover *c, IrNodes body, int depth) {
  if (depth == DEEPEST_LOOP) return false;
  VEC_EACH (n, body) {
    c->guards[depth] = n->guard;
    if (n->id <= c->local->id) continue;
    if (stores_to(n, c->local)) {
      add_run(c, (Run){linear(n->in[1]), plus_constant(linear(n->in[1]), 1), n->guard, depth});
    } else if (ir_is_access(n) && n->in[0] == c->local) {
      if (!is_covered(c, n)) return false;
    } else if (n->op == IR_FOR) {
      int before = c->count;
      add_sweeps(c, n, n->loop->counter[0], depth);
      if (!covers_loads(c, n->loop->body, depth + 1)) return false;
      c->count = before;
      if (n->count && !n->loop->again) add_sweeps(c, n, unclamped(n->in[0]), depth);
    }
  }
  return true;
}

// ---- Locals

enum { FIRST_CELL = 1, LAST_CELL = 2 };
enum { COVERED = 1 }; // in the imm of a LOCAL

static bool is_covered_given(const IrNode *local, int zeroed) {
  Cover cover = {.local = local, .effort = EFFORT};
  Linear length = linear(unclamped(local->in[0]));
  if (zeroed & FIRST_CELL) add_run(&cover, (Run){.end = {.constant = 1}});
  if (zeroed & LAST_CELL) add_run(&cover, (Run){.first = plus_constant(length, -1), .end = length});
  return covers_loads(&cover, local->scope->loop->body, 0);
}

bool local_needs_zeros(const IrNode *local) { return local->imm.i != COVERED && !is_covered_given(local, 0); }

static void zero_cell(IrFunction *f, IrNode *local, IrNode *at) {
  IrNode *zero = ir_const(f, ir_cell_type(local->array->cell), (Word){0});
  IrNode *guard = ir_both(f, local->guard, ir_binary(f, IR_LT, ir_int(f, 0), local->in[0]));
  ir_statement(f, (IrNode){.op = IR_STORE, .count = 3, .in = (IrNode *[]){local, at, zero}, .guard = guard});
}

static IrNode *cover_local(IrRewriter *r, IrNode *node) {
  IrNode *copy = ir_copy(r, node);
  for (int zeroed = 0; node->op == IR_LOCAL && zeroed <= (FIRST_CELL | LAST_CELL); zeroed++) {
    if (!is_covered_given(node, zeroed)) continue;
    copy->imm.i = COVERED;
    if (zeroed & FIRST_CELL) zero_cell(r->to, copy, ir_int(r->to, 0));
    if (zeroed & LAST_CELL) zero_cell(r->to, copy, ir_binary(r->to, IR_SUB, copy->in[0], ir_int(r->to, 1)));
    break;
  }
  return copy;
}

IrFunction *pass_cover_locals(const IrFunction *f) { return ir_rewrite(f, cover_local, NULL); }
