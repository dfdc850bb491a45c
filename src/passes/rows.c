// Unroll and jam. The new body is:
//     if (the last row is in the box) each statement, for all the rows
//     else for (the rows that are) the old body
#include "passes/rows.h"

#include "ir/rewrite.h"
#include "passes/passes.h"

typedef struct {
  int axis, rows;
  IrNode *spacing;
  IrNode *from, *to; // the loop
  IrNodes carries;   // of the old loop, those that are live
} Jam;

static IrNode *row_index(IrRewriter *r, IrNode *row) {
  const Jam *jam = r->data;
  IrNode *distance = ir_binary(r->to, IR_MUL, row, jam->spacing);
  return ir_binary(r->to, IR_ADD, jam->to->loop->counter[jam->axis], distance);
}

static IrNode *row_exists(IrRewriter *r, IrNode *row) {
  const Jam *jam = r->data;
  return ir_binary(r->to, IR_LT, row_index(r, row), jam->to->in[jam->axis]);
}

static IrRewriter row_rewriter(IrRewriter *r, IrNode *row) {
  const Jam *jam = r->data;
  IrRewriter copy = *r;
  copy.map = arena_copy(r->to->arena, r->map, sizeof(IrNode *) * (size_t)r->from->nodes.count);
  for (int axis = 0; axis < jam->from->count; axis++)
    copy.map[jam->from->loop->counter[axis]->id] =
        axis == jam->axis ? row_index(r, row) : jam->to->loop->counter[axis];
  return copy;
}

static void copy_in_lockstep(IrRewriter *rows, int count, const IrNode *loop, IrNode *guard);

// All the rows go round together.
static void copy_inner_loop(IrRewriter *rows, int count, IrNode *loop, IrNode model) {
  IrNode *counter = ir_statement(rows->to, model)->loop->counter[0];
  counter->name = loop->loop->counter[0]->name;
  for (IrRewriter *row = rows; row < rows + count; row++) {
    row->map[loop->loop->counter[0]->id] = counter;
    VEC_EACH (carry, loop->loop->carries)
      if (row->uses[carry->id])
        row->map[carry->id] = ir_carry(row->to, ir_mapped(row, carry->in[0]), IR_LAST);
  }
  copy_in_lockstep(rows, count, loop, NULL);
  for (IrRewriter *row = rows; row < rows + count; row++) {
    VEC_EACH (carry, loop->loop->carries)
      if (row->uses[carry->id]) ir_set_next(row->map[carry->id], ir_mapped(row, carry->in[1]));
  }
  ir_close(rows->to, NULL);
}

// Values are copied as statements ask for them.
static void copy_in_lockstep(IrRewriter *rows, int count, const IrNode *loop, IrNode *guard) {
  VEC_EACH (statement, loop->loop->body) {
    for (int k = 0; k < (statement->loop ? 1 : count) && rows->uses[statement->id]; k++) {
      IrNode model = ir_model(&rows[k], statement);
      model.guard = ir_both(rows->to, guard, model.guard);
      if (statement->loop)
        copy_inner_loop(rows, count, statement, model);
      else
        rows[k].map[statement->id] = ir_statement(rows->to, model);
    }
  }
}

// Takes `values`, one per carry, from before the rows to after them.
static void copy_rows(IrRewriter *rows, int count, IrNode *guard, IrNode **values) {
  IrFunction *f = rows->to;
  IrNodes carries = ((const Jam *)rows->data)->carries;
  for (int c = 0; c < carries.count; c++) {
    const IrNode *carry = carries.at[c];
    IrNode *identity = ir_identity_of(f, carry);
    for (int k = 0; k < count; k++) rows[k].map[carry->id] = k ? identity : values[c];
  }
  copy_in_lockstep(rows, count, ((const Jam *)rows->data)->from, guard);
  for (int c = 0; c < carries.count; c++) {
    IrOp op = ir_reduction_op(ir_reduction_of(carries.at[c]));
    values[c] = ir_mapped(rows, carries.at[c]->in[1]);
    for (int k = 1; k < count; k++)
      values[c] = ir_binary(f, op, values[c], ir_mapped(&rows[k], carries.at[c]->in[1]));
  }
}

static void copy_all_rows(IrRewriter *r, IrNode *guard, IrNode **values) {
  const Jam *jam = r->data;
  IrRewriter *rows = ARENA_NEW(r->to->arena, IrRewriter, jam->rows);
  for (int k = 0; k < jam->rows; k++) rows[k] = row_rewriter(r, ir_int(r->to, k));
  copy_rows(rows, jam->rows, guard, values);
}

static void copy_some_rows(IrRewriter *r, IrNode *guard, IrNode **values) {
  const Jam *jam = r->data;
  IrNode *loop = ir_statement(r->to, (IrNode){.op = IR_FOR, .guard = guard});
  IrNode *counter = loop->loop->counter[0];
  counter->name = "row";
  for (int k = 0; k < jam->carries.count; k++) values[k] = ir_carry(r->to, values[k], IR_LAST);

  IrRewriter row = row_rewriter(r, counter);
  copy_rows(&row, 1, NULL, values);
  for (int k = 0; k < jam->carries.count; k++) ir_set_next(loop->loop->carries.at[k], values[k]);
  ir_close(r->to, row_exists(r, ir_binary(r->to, IR_ADD, counter, ir_int(r->to, 1))));
  for (int k = 0; k < jam->carries.count; k++)
    values[k] = ir_unary(r->to, IR_FINAL, loop->loop->carries.at[k]);
}

static IrNode *jam_loop(IrRewriter *r, IrNode *node) {
  if (node->op != IR_EACH) return ir_copy(r, node);
  Arena *arena = r->to->arena;
  Jam *jam = r->data;
  jam->from = node;
  jam->to = ir_statement(r->to, ir_model(r, node));
  for (int axis = 0; axis < node->count; axis++)
    jam->to->loop->counter[axis]->name = node->loop->counter[axis]->name;
  VEC_EACH (carry, node->loop->carries) {
    if (!r->uses[carry->id]) continue;
    VEC_PUSH(arena, jam->carries, carry);
    r->map[carry->id] = ir_carry(r->to, ir_mapped(r, carry->in[0]), ir_reduction_of(carry));
    r->map[carry->id]->name = carry->name;
  }

  IrNodes carries = jam->to->loop->carries;
  IrNode **some = arena_copy(arena, carries.at, sizeof(IrNode *) * (size_t)carries.count);
  IrNode **all = arena_copy(arena, carries.at, sizeof(IrNode *) * (size_t)carries.count);
  IrNode *whole = row_exists(r, ir_int(r->to, jam->rows - 1));
  copy_some_rows(r, ir_unary(r->to, IR_NOT, whole), some);
  copy_all_rows(r, whole, all);
  for (int k = 0; k < carries.count; k++)
    ir_set_next(carries.at[k], ir_select(r->to, whole, all[k], some[k]));
  ir_close(r->to, NULL);
  return jam->to;
}

IrFunction *pass_jam_rows(const IrFunction *f, int axis, int rows, bool adjacent) {
  Jam jam = {.axis = axis, .rows = rows};
  IrRewriter r = ir_rewriter(f, ir_function(f->arena, f->name), jam_loop, &jam);
  VEC_EACH (param, f->params) ir_copy_param(&r, param);
  jam.spacing = adjacent ? ir_int(r.to, 1) : ir_param(r.to, IR_I64, NULL);
  if (!adjacent) jam.spacing->name = "spacing";
  return pass_forward_loads(ir_rewrite_all(&r));
}
