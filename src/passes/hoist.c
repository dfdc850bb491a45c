// Pure values leave a loop by themselves, but loads are statements. These passes take out those that read the
// same cell in every round, and those that read what the round before has stored.
#include "ir/rewrite.h"
#include "passes/passes.h"

enum { DEEPEST_INDEX = 6 };

// The statements in a loop that may change the array, counting the one that makes it.
static int count_writes(const IrNode *loop, const IrNode *array) {
  int count = 0;
  VEC_EACH (statement, loop->loop->body) {
    if (statement->loop) count += count_writes(statement, array);
    count += statement == array || (ir_is_write(statement) && ir_may_alias(statement->in[0], array));
  }
  return count;
}

bool statement_may_fault(const IrNode *statement) {
  if (!statement->loop) return ir_can_fault(statement);
  VEC_EACH (inner, statement->loop->body)
    if (statement_may_fault(inner)) return true;
  return false;
}

static bool is_invariant(const IrNode *load, const IrNode *loop) {
  for (int k = 0; k < load->count; k++)
    if (ir_within(load->in[k], loop)) return false;
  return !(load->guard && ir_within(load->guard, loop)) && !count_writes(loop, load->in[0]);
}

// The loads of a loop that are safe ahead of it. A check may be what keeps later ones in bounds.
static IrNodes early_loads(const IrRewriter *r, const IrNode *loop) {
  IrNodes loads = {0};
  VEC_EACH (statement, loop->loop->body) {
    if (statement_may_fault(statement)) break;
    if (statement->op == IR_LOAD && r->uses[statement->id]) VEC_PUSH(r->to->arena, loads, statement);
  }
  return loads;
}

static IrNode *has_rounds(IrRewriter *r, const IrNode *loop) {
  IrNode *guard = ir_mapped(r, loop->guard);
  if (!loop->count) return guard;
  return ir_both(r->to, guard, ir_binary(r->to, IR_LT, ir_int(r->to, 0), ir_mapped(r, loop->in[0])));
}

static IrNode *hoist(IrRewriter *r, IrNode *node) {
  bool *hoisted = r->data;
  if (hoisted[node->id]) return r->map[node->id];
  if (node->op != IR_FOR) return ir_copy(r, node);
  IrNodes loads = early_loads(r, node);
  VEC_EACH (load, loads) {
    if (!is_invariant(load, node)) continue;
    IrNode model = ir_model(r, load);
    model.guard = ir_both(r->to, has_rounds(r, node), model.guard);
    r->map[load->id] = ir_statement(r->to, model);
    hoisted[load->id] = true;
  }
  return ir_copy(r, node);
}

IrFunction *pass_hoist_loads(const IrFunction *f) {
  return ir_rewrite(f, hoist, ARENA_NEW(f->arena, bool, f->nodes.count));
}

// ---- Recurrences

// An index as `first + slope * counter`, with `first` in the new function. It is NULL for any other index.
typedef struct {
  IrNode *first;
  int slope;
} Course;

static Course course_of(IrRewriter *r, IrNode *index, const IrNode *loop, int depth) {
  if (!ir_within(index, loop)) return (Course){ir_mapped(r, index), 0};
  if (index == loop->loop->counter[0]) return (Course){ir_int(r->to, 0), 1};
  bool is_sum = index->op == IR_ADD || index->op == IR_SUB;
  if ((!is_sum && index->op != IR_NEG) || depth == DEEPEST_INDEX) return (Course){0};
  Course a = is_sum ? course_of(r, index->in[0], loop, depth + 1) : (Course){ir_int(r->to, 0), 0};
  Course b = course_of(r, index->in[is_sum], loop, depth + 1);
  if (!a.first || !b.first) return (Course){0};
  if (index->op == IR_ADD) return (Course){ir_binary(r->to, IR_ADD, a.first, b.first), a.slope + b.slope};
  return (Course){ir_binary(r->to, IR_SUB, a.first, b.first), a.slope - b.slope};
}

// Is the cell that each round stores to the one that the next round loads, and not the one that it loads
// itself?
static bool feeds(IrRewriter *r, const IrNode *store, const IrNode *load) {
  if (store->op != IR_STORE || store->guard || store->in[0] != load->in[0]) return false;
  bool moves = false;
  for (int k = 1; k < load->count; k++) {
    Course read = course_of(r, load->in[k], load->scope, 0),
           written = course_of(r, store->in[k], load->scope, 0);
    if (!read.first || read.slope != written.slope) return false;
    if (ir_binary(r->to, IR_ADD, read.first, ir_int(r->to, read.slope)) != written.first) return false;
    moves |= read.slope != 0;
  }
  return moves;
}

typedef struct {
  IrNode *load, *store, *value;
} Recurrence;

static Recurrence find_recurrence(IrRewriter *r, IrNode *load) {
  IrNode *loop = load->scope;
  if (load->guard || load->in[0]->op != IR_PARAM || count_writes(loop, load->in[0]) != 1)
    return (Recurrence){0};
  VEC_EACH (store, loop->loop->body) {
    if (!feeds(r, store, load)) continue;
    IrNode *in[1 + MAX_RANK] = {ir_mapped(r, load->in[0])};
    for (int k = 1; k < load->count; k++) in[k] = course_of(r, load->in[k], loop, 0).first;
    IrNode first = {.op = IR_LOAD, .count = load->count, .in = in, .guard = has_rounds(r, loop)};
    return (Recurrence){load, store, ir_statement(r->to, first)};
  }
  return (Recurrence){0};
}

static IrNode *carry_stores(IrRewriter *r, IrNode *node) {
  bool *carried = r->data;
  if (carried[node->id]) return r->map[node->id];
  if (node->op != IR_FOR) return ir_copy(r, node);
  IrNodes loads = early_loads(r, node);
  VEC(Recurrence) recurrences = {0};
  VEC_EACH (load, loads) {
    Recurrence found = find_recurrence(r, load);
    if (found.load) VEC_PUSH(r->to->arena, recurrences, found);
  }
  IrNode *copy = ir_statement(r->to, ir_model(r, node));
  r->map[node->loop->counter[0]->id] = copy->loop->counter[0];
  VEC_EACH (found, recurrences) {
    r->map[found.load->id] = ir_carry(r->to, found.value, IR_LAST);
    carried[found.load->id] = true;
  }
  ir_copy_rounds(r, node, NULL);
  VEC_EACH (found, recurrences)
    ir_set_next(r->map[found.load->id], r->map[found.store->in[found.store->count - 1]->id]);
  return copy;
}

IrFunction *pass_carry_stores(const IrFunction *f) {
  return ir_rewrite(f, carry_stores, ARENA_NEW(f->arena, bool, f->nodes.count));
}
