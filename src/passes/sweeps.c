// Finds the accesses that go down an array's fastest axis, a cell a round, with each lane in a column of its
// own. Several rounds of such a *sweep* can be done as one block, which is transposed in registers. Its loads
// are then made early and its stores late, so nothing else in the loop may meet them.
#include "ir/rewrite.h"
#include "passes/passes.h"
#include "passes/simd.h"
#include "passes/subscript.h"

enum {
  LARGEST_LOOP = 300, // nodes. In a heavier one the accesses hardly show, and strips do more good
  MOST_SWEEPS = 16,   // each is a good deal of code to compile
};

typedef struct {
  const IrNode *lane_counter;
  int count;
} Sweeps;

static bool has_column_in_each_lane(const IrNode *access, const IrNode *lane_counter) {
  const IrArray *array = access->in[0]->array;
  for (int axis = 0; axis < array->rank; axis++)
    if (axis != array->unit_axis && index_follows(access->in[1 + axis], lane_counter)) return true;
  return false;
}

// A fault could end the loop before it reaches cells that are out of bounds.
static bool may_have_sweeps(const IrNode *loop) {
  return loop->op == IR_FOR && loop->count && !loop->loop->again &&
         loop->loop->end - loop->id <= LARGEST_LOOP && !statement_may_fault(loop);
}

static IrNode *mark(IrRewriter *r, IrNode *node) {
  if ((node->op != IR_LOAD && node->op != IR_STORE) || !may_have_sweeps(node->scope)) return ir_copy(r, node);
  Sweeps *sweeps = r->data;
  int direction = access_direction(node, node->in[0]->array->unit_axis);
  bool in_every_round = !node->guard || !ir_within(node->guard, node->scope);
  if (!direction || !in_every_round || !has_column_in_each_lane(node, sweeps->lane_counter) ||
      !access_is_independent(node, r->uses))
    return ir_copy(r, node);
  IrNode model = ir_model(r, node);
  model.imm.i |= direction > 0 ? SIMD_SWEEPS_UP : SIMD_SWEEPS_DOWN;
  sweeps->count++;
  return ir_statement(r->to, model);
}

IrFunction *pass_mark_sweeps(const IrFunction *f, const Simd *simd) {
  Sweeps sweeps = {.lane_counter = find_each(f)->loop->counter[simd->lane_axis]};
  IrFunction *marked = ir_rewrite(f, mark, &sweeps);
  return sweeps.count <= MOST_SWEEPS ? marked : (IrFunction *)f;
}
