#include "passes/subscript.h"

#include "passes/passes.h"

enum { DEEPEST_INDEX = 6, NO_SLOPE = 1 << 20 };

static bool is_sum(const IrNode *index) { return index->op == IR_ADD || index->op == IR_SUB; }

static int slope_of(const IrNode *index, const IrNode *loop, int depth) {
  if (!ir_within(index, loop)) return 0;
  if (index == loop->loop->counter[0]) return 1;
  if (!depth || (!is_sum(index) && index->op != IR_NEG)) return NO_SLOPE;
  int a = is_sum(index) ? slope_of(index->in[0], loop, depth - 1) : 0;
  int b = slope_of(index->in[index->count - 1], loop, depth - 1);
  return a == NO_SLOPE || b == NO_SLOPE ? NO_SLOPE : index->op == IR_ADD ? a + b : a - b;
}

int index_direction(const IrNode *index, const IrNode *loop) {
  int slope = slope_of(index, loop, DEEPEST_INDEX);
  return slope == 1 || slope == -1 ? slope : 0;
}

static bool has_term(const IrNode *index, const IrNode *counter, int depth) {
  if (index->op == IR_COUNTER) return counter ? index == counter : index->scope->op == IR_EACH;
  if (!depth || (!is_sum(index) && index->op != IR_NEG)) return false;
  return has_term(index->in[0], counter, depth - 1) ||
         (is_sum(index) && has_term(index->in[1], counter, depth - 1));
}

bool index_follows(const IrNode *index, const IrNode *counter) {
  return has_term(index, counter, DEEPEST_INDEX);
}

int access_direction(const IrNode *access, int axis) {
  int rank = access->in[0]->array->rank;
  if (access->in[0]->op != IR_PARAM || axis < 0 || axis >= rank) return 0;
  for (int other = 0; other < rank; other++)
    if (other != axis && ir_within(access->in[1 + other], access->scope)) return 0;
  return index_direction(access->in[1 + axis], access->scope);
}

static bool may_stand_together(const IrNode *a, const IrNode *b) {
  if (a == b || !ir_may_alias(a->in[0], b->in[0]) || (a->op == IR_LOAD && b->op == IR_LOAD)) return true;
  const IrNode *first = a->id < b->id ? a : b, *second = first == a ? b : a;
  return first->op == IR_LOAD && second->op == IR_STORE && a->scope == b->scope && accesses_coincide(a, b);
}

static bool is_independent_in(const IrNode *access, const IrNode *loop, const int *uses) {
  VEC_EACH (statement, loop->loop->body) {
    if (!uses[statement->id]) continue;
    if (statement->loop && !is_independent_in(access, statement, uses)) return false;
    if (ir_is_access(statement) && !may_stand_together(access, statement)) return false;
  }
  return true;
}

bool access_is_independent(const IrNode *access, const int *uses) {
  return is_independent_in(access, access->scope, uses);
}
