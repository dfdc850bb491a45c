// Atomics, lane by lane: plain arithmetic if the thread owns the array, else compare-and-swap.
#include "codegen/cpu/ops.h"

static Value widened(Jit *j, const Atomic *atomic, Value cell) {
  return jit_keep(j, jit_cast(j, j->scalar[ir_cell_type(atomic->access.cell)], cell));
}

// The cell's next content.
static Value updated(Jit *j, const Atomic *atomic, Value old, Value value) {
  Cell cell = atomic->access.cell;
  IrOp op = atomic->op == IR_ATOMIC_ADD ? IR_ADD : atomic->op == IR_ATOMIC_MIN ? IR_MIN : IR_MAX;
  if (atomic->op != IR_ATOMIC_SWAP)
    value = scalar_op(j, op, ir_cell_type(cell), (Operand[3]){{.value = old}, {.value = value}});
  Value content = jit_keep(j, jit_cast(j, j->cell[cell], value));
  if (atomic->overflow)
    jit_leave_unless(j, JIT_IS(j, widened(j, atomic, content), EQ, value), atomic->overflow);
  return content;
}

// Both of these give the old value.
typedef Value Update(Jit *j, const Atomic *atomic, Variable cell, Value value);

static Value update_plainly(Jit *j, const Atomic *atomic, Variable cell, Value value) {
  Value old = widened(j, atomic, jit_read(cell));
  jit_assign(j, cell, updated(j, atomic, old, value));
  return old;
}

static Value update_shared(Jit *j, const Atomic *atomic, Variable cell, Value value) {
  int bytes = cell_bytes(atomic->access.cell);
  Type content = j->cell[atomic->access.cell], bits = bytes == 8 ? j->u64 : bytes == 4 ? j->u32 : content;
  Variable seen = jit_variable(j, content, "seen");
  Block retry = jit_block(j), done = jit_block(j);
  jit_assign(j, seen, jit_read(cell));
  jit_jump(j, retry, retry);
  Value old = widened(j, atomic, jit_read(seen)),
        expected = jit_keep(j, jit_bitcast(j, bits, jit_read(seen)));
  Value desired = jit_bitcast(j, bits, updated(j, atomic, old, value));
  jit_leave_unless(j, JIT_IS(j, expected, NE, desired), done);
  const char *name = text_format(j->arena, "__sync_val_compare_and_swap_%d", bytes);
  Value found = jit_cast(
      j, bits, jit_builtin(j, name, VALUES(gcc_jit_lvalue_get_address(cell, NULL), expected, desired)));
  jit_assign(j, seen, jit_bitcast(j, content, found));
  jit_leave_unless(j, JIT_IS(j, found, EQ, expected), retry);
  jit_end(j, done);
  return old;
}

static Value update_lane(Jit *j, const Atomic *atomic, const Access *access, Update *update, Value lane) {
  Variable cell = jit_index(j, access->array, lane_of(j, access->subscript, lane));
  return update(j, atomic, cell, lane_of(j, access->value, lane));
}

static void update_lanes(Jit *j, const Atomic *atomic, const Access *access, Update *update, Variable olds) {
  if (update == update_plainly && !access->mask && !olds) { // as in a histogram
    for (int k = 0; k < j->lanes; k++) update_lane(j, atomic, access, update, jit_int(j, k));
    return;
  }
  LaneLoop loop = {0};
  if (j->lanes > 1) loop = lanes_begin(j, access->mask, olds ? ir_cell_type(access->cell) : IR_VOID);
  Value old = update_lane(j, atomic, access, update, loop.lane);
  if (j->lanes > 1) old = lanes_end(j, &loop, old);
  if (olds) jit_assign(j, olds, old);
}

Value memory_atomic(Jit *j, const Atomic *atomic) {
  Access access = access_spilled(j, &atomic->access);
  Type type = (j->lanes > 1 ? j->vector : j->scalar)[ir_cell_type(access.cell)];
  Variable olds = atomic->gives_value ? jit_variable(j, type, NULL) : NULL;
  Block after = jit_if(j, atomic->is_owned);
  update_lanes(j, atomic, &access, update_plainly, olds);
  after = jit_else(j, after);
  update_lanes(j, atomic, &access, update_shared, olds);
  jit_end(j, after);
  return olds ? jit_read(olds) : NULL;
}
