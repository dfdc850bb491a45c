// Finds the accesses that go down an array's fastest axis, a cell a round, with each lane in a column of its
// own. Several rounds of such a *sweep* can be done as one block, which is transposed in registers. Its loads
// are then made early and its stores late, so nothing else in the loop may meet them.
#include "ir/rewrite.h"
#include "passes/simd.h"

#include <string.h>

enum {
  DEEPEST_SUBSCRIPT = 6,
  NO_SLOPE = 1 << 20,
  LARGEST_LOOP = 300, // nodes. In a heavier one the accesses hardly show, and strips do more good
  MOST_SWEEPS = 16,   // each is a good deal of code to compile
};

typedef struct {
  const IrNode *lane_counter;
  int count;
} Sweeps;

// Against a counter. Another term must be made outside the loop `steady`, unless that is NULL.
static int slope_of(const IrNode *index, const IrNode *counter, const IrNode *steady, int depth) {
  if (index == counter) return 1;
  bool is_sum = index->op == IR_ADD || index->op == IR_SUB;
  if (steady && !ir_within(index, steady)) return 0;
  if (!depth || (!is_sum && index->op != IR_NEG)) return steady ? NO_SLOPE : 0;
  int a = is_sum ? slope_of(index->in[0], counter, steady, depth - 1) : 0;
  int b = slope_of(index->in[is_sum], counter, steady, depth - 1);
  return a == NO_SLOPE || b == NO_SLOPE ? NO_SLOPE : index->op == IR_ADD ? a + b : a - b;
}

// SIMD_SWEEPS_UP, SIMD_SWEEPS_DOWN or 0.
static int direction_of(const IrNode *access, const IrNode *lane_counter) {
  const IrNode *loop = access->scope;
  const IrArray *array = access->in[0]->array;
  if (access->in[0]->op != IR_PARAM || array->unit_axis < 0) return 0;
  if (access->guard && ir_within(access->guard, loop)) return 0;
  bool lanes_differ = false;
  for (int axis = 0; axis < array->rank; axis++) {
    if (axis == array->unit_axis) continue;
    if (ir_within(access->in[1 + axis], loop)) return 0;
    lanes_differ |= slope_of(access->in[1 + axis], lane_counter, NULL, DEEPEST_SUBSCRIPT) != 0;
  }
  int slope = slope_of(access->in[1 + array->unit_axis], loop->loop->counter[0], loop, DEEPEST_SUBSCRIPT);
  return !lanes_differ ? 0 : slope == 1 ? SIMD_SWEEPS_UP : slope == -1 ? SIMD_SWEEPS_DOWN : 0;
}

// Two accesses to one array may stand together if they only load, or update a cell in place.
static bool are_independent(const IrNode *a, const IrNode *b) {
  if (a == b || !ir_may_alias(a->in[0], b->in[0]) || (a->op == IR_LOAD && b->op == IR_LOAD)) return true;
  const IrNode *first = a->id < b->id ? a : b, *second = first == a ? b : a;
  return first->op == IR_LOAD && second->op == IR_STORE && a->scope == b->scope &&
         !memcmp(a->in, b->in, sizeof(IrNode *) * (size_t)first->count);
}

// A fault could end the loop before it reaches cells that are out of bounds.
static bool is_undisturbed(const IrRewriter *r, const IrNode *access, const IrNode *loop) {
  VEC_EACH (statement, loop->loop->body) {
    if (!r->uses[statement->id]) continue;
    if (statement->loop ? !is_undisturbed(r, access, statement) : ir_can_fault(statement)) return false;
    if (ir_is_access(statement) && !are_independent(access, statement)) return false;
  }
  return true;
}

static bool may_have_sweeps(const IrNode *loop) {
  return loop->op == IR_FOR && loop->count && !loop->loop->again &&
         loop->loop->end - loop->id <= LARGEST_LOOP;
}

static IrNode *mark(IrRewriter *r, IrNode *node) {
  if ((node->op != IR_LOAD && node->op != IR_STORE) || !may_have_sweeps(node->scope)) return ir_copy(r, node);
  Sweeps *sweeps = r->data;
  int direction = direction_of(node, sweeps->lane_counter);
  if (!direction || !is_undisturbed(r, node, node->scope)) return ir_copy(r, node);
  IrNode model = ir_model(r, node);
  model.imm.i |= direction;
  sweeps->count++;
  return ir_statement(r->to, model);
}

IrFunction *pass_mark_sweeps(const IrFunction *f, const Simd *simd) {
  Sweeps sweeps = {.lane_counter = find_each(f)->loop->counter[simd->lane_axis]};
  IrFunction *marked = ir_rewrite(f, mark, &sweeps);
  return sweeps.count <= MOST_SWEEPS ? marked : (IrFunction *)f;
}
