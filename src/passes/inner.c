// Reductions of an inner `weft.each`, such as the sum of each row. Where a row lies along the fastest axis,
// lanes do best to lie along it too, each with a partial result. But what a loop stores must not depend on
// the storage order. So the task decides once which loops reduce *in parts*, and in other orders lanes lie
// across the rows as usual and form the same parts one after another:
//
//     part[r] = the terms r, r + n, r + 2 n, ... in order        for n lanes
//     part[r] = part[r] op part[r + n / 2], and so on down to part[0]
#include "ir/rewrite.h"
#include "passes/passes.h"
#include "passes/simd.h"
#include "passes/subscript.h"

enum {
  LARGEST_LOOP = 600,    // nodes. It bounds the time that the tests below take
  SPARSE_OPERATIONS = 2, // on floats, that a gather is worth
};

static bool is_innermost(const IrNode *loop, const int *uses) {
  if (loop->op != IR_FOR || !uses[loop->id]) return false;
  VEC_EACH (statement, loop->loop->body)
    if (statement->loop && uses[statement->id]) return false;
  return true;
}

static bool has_carries(const IrNode *loop, const int *uses) {
  VEC_EACH (carry, loop->loop->carries)
    if (uses[carry->id]) return true;
  return false;
}

// Apart from what its accesses do to each other.
static bool could_be_parallel(const IrNode *loop, const int *uses) {
  if (!loop->count || loop->loop->again || loop->loop->end - loop->id > LARGEST_LOOP) return false;
  VEC_EACH (carry, loop->loop->carries)
    if (uses[carry->id] && carry->imm.i == IR_LAST) return false;
  VEC_EACH (statement, loop->loop->body)
    if (uses[statement->id] && ir_is_write(statement) && has_carries(loop, uses)) return false;
  return true;
}

// As in compressed sparse rows. The access moves along that axis.
static bool has_computed_start(const IrNode *access, int axis) {
  const IrNode *index = access->in[1 + axis];
  while (index->op == IR_ADD && !index->in[1]->scope) index = index->in[0];
  return index->op == IR_ADD && index->in[0]->scope && index->in[1]->scope && ir_depth(access->scope) == 2;
}

// Does each iteration walk a stretch of its own along that axis? In a convolution they walk the same cells.
static bool walks_a_row(const IrNode *access, int axis) {
  if (!ir_is_access(access) || access_direction(access, axis) != 1) return false;
  if (index_follows(access->in[1 + axis], NULL)) return false;
  for (int other = 0; other < access->in[0]->array->rank; other++)
    if (index_follows(access->in[1 + other], NULL)) return true;
  return has_computed_start(access, axis);
}

static bool has_row(const IrNode *loop, bool in_default_order) {
  VEC_EACH (access, loop->loop->body)
    if (ir_is_access(access) && walks_a_row(access, in_default_order ? 0 : access->in[0]->array->unit_axis))
      return true;
  return false;
}

// ---- The task's choice. Only one order can be served, so it is the default.

static IrNode *mark_parts(IrRewriter *r, IrNode *node) {
  if (!is_innermost(node, r->uses) || !has_carries(node, r->uses)) return ir_copy(r, node);
  IrNode model = ir_model(r, node);
  model.imm.i = FOR_IN_PARTS;
  return ir_copy_as(r, node, model);
}

IrFunction *pass_choose_parts(const IrFunction *f) {
  const int *uses = ir_count_uses(f);
  bool reduces = false;
  VEC_EACH (node, f->nodes) {
    if (uses[node->id] && (node->op == IR_LOCAL || ir_is_atomic(node))) return (IrFunction *)f;
    if (!is_innermost(node, uses)) continue;
    if (!could_be_parallel(node, uses) || !has_row(node, true)) return (IrFunction *)f;
    reduces |= has_carries(node, uses);
  }
  return reduces ? ir_rewrite(f, mark_parts, NULL) : (IrFunction *)f;
}

static bool is_in_parts(const IrNode *node) { return node->op == IR_FOR && node->imm.i & FOR_IN_PARTS; }

// Its rounds, as a number that needs no guard and is not negative.
static IrNode *rounds_of(IrRewriter *r, IrNode *loop) {
  IrNode *none = ir_int(r->to, 0), *rounds = ir_binary(r->to, IR_MAX, ir_mapped(r, loop->in[0]), none);
  return loop->guard ? ir_select(r->to, ir_mapped(r, loop->guard), rounds, none) : rounds;
}

static IrNode *after_first(IrRewriter *r, const IrNode *carry, IrNode *total) {
  return ir_binary(r->to, ir_reduction_op(ir_reduction_of(carry)), ir_mapped(r, carry->in[0]), total);
}

// ---- Short rows

static IrNode *unmark(IrRewriter *r, IrNode *node) {
  if (!is_in_parts(node)) return ir_copy(r, node);
  IrNode model = ir_model(r, node);
  model.imm.i &= ~FOR_IN_PARTS;
  return ir_copy_as(r, node, model);
}

IrFunction *pass_forgo_parts(const IrFunction *f, IrNodes *counts) {
  const int *uses = ir_count_uses(f);
  VEC_EACH (node, f->nodes) {
    if (!uses[node->id] || !is_in_parts(node)) continue;
    if (node->in[0]->op != IR_PARAM) return NULL;
    VEC_PUSH(f->arena, *counts, node->in[0]);
  }
  return counts->count ? ir_rewrite(f, unmark, NULL) : NULL;
}

// ---- Lanes across the rows

// Reduces the terms `first`, `first + step`, and so on. Each carry's result is left in `map`.
static void reduce_parts(IrRewriter *r, IrNode *loop, IrNode *first, int step) {
  IrFunction *f = r->to;
  const IrNodes *carries = &loop->loop->carries;
  bool is_part = step == *(const int *)r->data;
  IrNode *left =
      ir_binary(f, IR_ADD, ir_binary(f, IR_SUB, ir_mapped(r, loop->in[0]), first), ir_int(f, step - 1));
  IrNode *count = is_part ? ir_binary(f, IR_IDIV, left, ir_int(f, step)) : ir_int(f, 2);
  IrNode *guard = step == 1 ? ir_mapped(r, loop->guard) : NULL;
  IrNode *counter =
      ir_statement(f, (IrNode){.op = IR_FOR, .count = 1, .in = &count, .guard = guard})->loop->counter[0];
  IrNode *term = ir_binary(f, IR_ADD, first, ir_binary(f, IR_MUL, counter, ir_int(f, step)));
  IrNode **own = ARENA_NEW(f->arena, IrNode *, carries->count);
  for (int k = 0; k < carries->count; k++)
    if (r->uses[carries->at[k]->id])
      r->map[carries->at[k]->id] = own[k] = ir_carry(f, ir_identity_of(f, carries->at[k]), IR_LAST);

  r->map[loop->loop->counter[0]->id] = term;
  is_part ? ir_copy_body(r, loop) : reduce_parts(r, loop, term, 2 * step);
  for (int k = 0; k < carries->count; k++) {
    IrNode *carry = carries->at[k];
    if (!own[k]) continue;
    ir_set_next(own[k],
                is_part ? ir_mapped(r, carry->in[1])
                        : ir_binary(f, ir_reduction_op(ir_reduction_of(carry)), own[k], r->map[carry->id]));
  }
  ir_close(f, NULL);
  for (int k = 0; k < carries->count; k++)
    if (own[k]) r->map[carries->at[k]->id] = ir_unary(f, IR_FINAL, own[k]);
}

static bool shows_its_parts(const IrNode *loop, const int *uses) {
  if (!is_in_parts(loop)) return false;
  VEC_EACH (carry, loop->loop->carries)
    if (uses[carry->id] && ir_is_float(carry->type)) return true;
  return false;
}

static IrNode *spell_out(IrRewriter *r, IrNode *node) {
  if (node->op == IR_FINAL && shows_its_parts(node->in[0]->scope, r->uses))
    return after_first(r, node->in[0], r->map[node->in[0]->id]);
  if (!shows_its_parts(node, r->uses)) return ir_copy(r, node);
  reduce_parts(r, node, ir_int(r->to, 0), 1);
  return NULL;
}

IrFunction *pass_spell_out_parts(const IrFunction *f, int parts) { return ir_rewrite(f, spell_out, &parts); }

// ---- Lanes along the rows

static bool has_independent_rounds(const IrNode *loop, const int *uses) {
  VEC_EACH (store, loop->loop->body)
    if (uses[store->id] && ir_is_write(store) &&
        !(store->op == IR_STORE && access_direction(store, store->in[0]->array->unit_axis) &&
          access_is_independent(store, uses)))
      return false;
  return true;
}

static IrNode *mark_turned(IrRewriter *r, IrNode *node) {
  if (!is_innermost(node, r->uses) || !could_be_parallel(node, r->uses) ||
      !has_independent_rounds(node, r->uses) || (has_carries(node, r->uses) && !is_in_parts(node)))
    return ir_copy(r, node);
  IrNode model = ir_model(r, node);
  model.imm.i |= SIMD_TAKES_LANES;
  return ir_copy_as(r, node, model);
}

// Across sparse rows every load is a gather, and lanes idle once their own row has ended. Unless there is
// much arithmetic, one row at a time is faster even with no lanes at all.
static bool is_light_sparse_row(const IrFunction *f, const IrNode *loop, const int *uses) {
  if (!loop->count || !loop->in[0]->scope) return false;
  int spare = 0;
  bool is_sparse = false;
  for (int id = loop->id + 1; id < loop->loop->end; id++) {
    const IrNode *node = f->nodes.at[id];
    if (!uses[id] || node->scope != loop) continue;
    if (node->op > IR_SQRT && !ir_is_statement(node)) return false;
    spare += node->op == IR_LOAD ? SPARSE_OPERATIONS : -ir_is_float(node->type);
    int axis = node->op == IR_LOAD ? node->in[0]->array->unit_axis : -1;
    is_sparse |= axis >= 0 && walks_a_row(node, axis) && has_computed_start(node, axis);
  }
  return is_sparse && spare >= 0;
}

IrFunction *pass_mark_inner_lanes(const IrFunction *f) {
  const int *uses = ir_count_uses(f);
  bool has_parts = false, has_sparse = false, has_others = false;
  VEC_EACH (node, f->nodes) {
    if (uses[node->id] && (ir_is_atomic(node) || node->op == IR_LOCAL))
      return NULL; // all lanes would share it
    if (!is_innermost(node, uses)) continue;
    if (is_in_parts(node) && !(could_be_parallel(node, uses) && has_row(node, false))) return NULL;
    bool is_sparse = is_light_sparse_row(f, node, uses);
    has_parts |= is_in_parts(node);
    has_sparse |= is_sparse;
    has_others |= !is_sparse;
  }
  return has_parts || (has_sparse && !has_others) ? ir_rewrite(f, mark_turned, NULL) : NULL;
}

static bool takes_lanes(const IrNode *node) { return node->op == IR_FOR && node->imm.i & SIMD_TAKES_LANES; }

static IrNode *make_parallel(IrRewriter *r, IrNode *loop) {
  IrFunction *f = r->to;
  IrNode *rounds = rounds_of(r, loop),
         *each = ir_statement(f, (IrNode){.op = IR_EACH, .count = 1, .in = &rounds});
  r->map[loop->loop->counter[0]->id] = each->loop->counter[0];
  VEC_EACH (carry, loop->loop->carries)
    if (r->uses[carry->id]) r->map[carry->id] = ir_carry(f, ir_identity_of(f, carry), ir_reduction_of(carry));
  ir_copy_body(r, loop);
  VEC_EACH (carry, loop->loop->carries)
    if (r->uses[carry->id]) ir_set_next(r->map[carry->id], ir_mapped(r, carry->in[1]));
  ir_close(f, NULL);
  return each;
}

static IrNode *turn(IrRewriter *r, IrNode *node) {
  if (takes_lanes(node)) return make_parallel(r, node);
  if (node->op == IR_FINAL && takes_lanes(node->in[0]->scope)) {
    IrNode *carry = node->in[0], *parts = ir_unary(r->to, IR_FINAL, r->map[carry->id]);
    return after_first(r, carry, ir_binary(r->to, IR_ACROSS, parts, ir_int(r->to, ir_reduction_of(carry))));
  }
  if (node->op != IR_EACH) return ir_copy(r, node);
  IrNode model = ir_model(r, node);
  model.op = IR_FOR;
  return ir_copy_as(r, node, model);
}

IrFunction *pass_turn_lanes(const IrFunction *f) { return ir_rewrite(f, turn, NULL); }
