// The survey's proofs are compared with brute force: a "no" that is wrong would be a silent race or a stray
// access.
#include "random.h"
#include "runtime/transfer.h"
#include "schedule/bounds.h"
#include "schedule/overlap.h"

#include <criterion/criterion.h>

enum { AXES = 2, MOST_CELLS = 64 };

static Buffer memory;

static Array random_array(uint64_t *seed) {
  Array array = {.buffer = &memory, .rank = AXES, .offset = random_between(seed, 0, 3)};
  for (int axis = 0; axis < AXES; axis++) {
    array.extent[axis] = random_between(seed, 3, 6);
    array.stride[axis] = random_between(seed, -7, 9);
  }
  array_find_order(&array);
  return array;
}

// The addresses that a touch may have in one iteration, without those that are out of bounds.
static int addresses(Touch touch, const int64_t *counter, int64_t *out) {
  int count = 1;
  out[0] = touch.array->offset;
  for (int axis = 0; axis < AXES; axis++) {
    const Subscript *s = &touch.subscripts[axis];
    int64_t found[MOST_CELLS], extent = touch.array->extent[axis];
    int total = 0;
    for (int64_t rest = s->rest.low; rest <= s->rest.high; rest += s->rest_step) {
      int64_t at = s->slope[0] * counter[0] + s->slope[1] * counter[1] + s->drift * counter[2] + rest;
      if (s->edge == EDGE_WRAP) at -= floor_div(at, extent) * extent;
      if (s->edge == EDGE_CLAMP) at = min64(max64(at, 0), extent - 1);
      for (int k = 0; at >= 0 && at < extent && k < count; k++)
        found[total++] = out[k] + at * touch.array->stride[axis];
    }
    for (count = 0; count < total; count++) out[count] = found[count];
  }
  return count;
}

static bool really_meet(Touch a, Touch b, const int64_t *count, int64_t round, Meeting meeting) {
  for (int64_t p = 0; p < count[0] * count[1]; p++) {
    for (int64_t q = 0; q < count[0] * count[1]; q++) {
      if (meeting == (p == q ? IN_TWO_ITERATIONS : IN_ONE_ITERATION)) continue;
      int64_t first[MOST_CELLS], second[MOST_CELLS];
      int m = addresses(a, (int64_t[]){p % count[0], p / count[0], round}, first);
      int n = addresses(b, (int64_t[]){q % count[0], q / count[0], round}, second);
      for (int k = 0; k < m * n; k++)
        if (first[k % m] == second[k / m]) return true;
    }
  }
  return false;
}

static Subscript random_subscript(uint64_t *seed, int64_t extent) {
  Subscript s = {.rest_step = random_between(seed, 1, 2), .span = {0, extent - 1}, .range = {0, extent - 1}};
  s.slope[random_between(seed, 0, 1)] = random_between(seed, -1, 2);
  s.rest.low = random_between(seed, -1, 3);
  s.rest.high = s.rest.low + s.rest_step * max64(random_between(seed, -3, 2), 0);
  s.edge = (int)max64(random_between(seed, -3, EDGE_CLAMP), EDGE_NONE);
  return s;
}

Test(survey, touches_that_meet_are_never_missed) {
  uint64_t seed = 1;
  int ruled_out = 0;
  for (int round = 0; round < 60000; round++) {
    Array arrays[] = {random_array(&seed), random_array(&seed)};
    const Array *second = &arrays[round % 2];
    Subscript s[] = {random_subscript(&seed, arrays[0].extent[0]),
                     random_subscript(&seed, arrays[0].extent[1])};
    Subscript t[] = {random_subscript(&seed, second->extent[0]), random_subscript(&seed, second->extent[1])};
    int64_t last_round = round % 5 ? 0 : 2;
    for (int axis = 0; last_round && axis < AXES; axis++)
      s[axis].drift = random_between(&seed, -1, 1), t[axis].drift = random_between(&seed, 0, 1);
    Touch a = {&arrays[0], s, last_round}, b = {second, round % 4 ? t : s, last_round};
    int64_t count[] = {random_between(&seed, 1, 3), random_between(&seed, 1, 3)};
    Meeting meeting = (Meeting)(round % 3);
    if (touches_meet(a, b, count, AXES, meeting)) continue;
    ruled_out++;
    for (int64_t drifted = 0; drifted <= last_round; drifted++)
      if (really_meet(a, b, count, drifted, meeting)) cr_assert_fail("round %d", round);
  }
  cr_assert_gt(ruled_out, 10000);
}

Test(survey, interleaved_views_do_not_overlap) {
  Array even = {.buffer = &memory, .rank = 2, .extent = {1000, 1000}, .stride = {2, 2048}}, odd = even,
        shifted = even;
  odd.offset = 1;
  shifted.offset = 2;
  cr_assert_not(arrays_overlap(&even, &odd));
  cr_assert(arrays_overlap(&even, &shifted));
}

static IrNode *random_integer(IrFunction *f, uint64_t *seed, IrNode *const *leaves, int depth);

static IrNode *random_condition(IrFunction *f, uint64_t *seed, IrNode *const *leaves, int depth) {
  static const IrOp ops[] = {IR_LT, IR_LE, IR_EQ, IR_ULT, IR_AND, IR_OR, IR_NOT};
  IrOp op = ops[random_between(seed, 0, depth > 0 ? COUNT_OF(ops) - 1 : 3)];
  IrNode *(*operand)(IrFunction *, uint64_t *, IrNode *const *, int) =
      op >= IR_AND && op <= IR_NOT ? random_condition : random_integer;
  IrNode *first = operand(f, seed, leaves, depth - 1), *second = operand(f, seed, leaves, depth - 1);
  return ir_pure(f, op, IR_BOOL, (IrNode *[]){first, second});
}

static IrNode *random_integer(IrFunction *f, uint64_t *seed, IrNode *const *leaves, int depth) {
  static const IrOp ops[] = {IR_ADD,  IR_ADD, IR_SUB, IR_MUL, IR_MIN, IR_MAX,   IR_IDIV,
                             IR_WRAP, IR_ABS, IR_AND, IR_SHL, IR_SHR, IR_SELECT};
  if (depth <= 0 || random_between(seed, 0, 3) == 0) {
    int64_t leaf = random_between(seed, 0, 4);
    return leaf < 3 ? leaves[leaf] : ir_int(f, random_between(seed, -2, 5));
  }
  IrOp op = ops[random_between(seed, 0, COUNT_OF(ops) - 1)];
  IrNode *in[3] = {op == IR_SELECT ? random_condition(f, seed, leaves, depth - 1) : NULL};
  for (int k = op == IR_SELECT; k < 3; k++) in[k] = random_integer(f, seed, leaves, depth - 1);
  return ir_pure(f, op, IR_I64, in);
}

static int64_t value_at(const IrNode *node, int64_t param, const int64_t *counter) {
  if (ir_ops[node->op].class == IR_LEAF)
    return node->op == IR_CONST ? node->imm.i : node->op == IR_PARAM ? param : counter[node->imm.i];
  Word in[3] = {0};
  for (int k = 0; k < node->count; k++) in[k].i = value_at(node->in[k], param, counter);
  return ir_evaluate(node->op, node->type, node->in[0]->type, in[0], in[1], in[2]).i;
}

static bool describes(const Subscript *s, const int64_t *counter, int64_t value) {
  if (value < s->range.low || value > s->range.high) return false;
  for (int64_t rest = s->rest.low; rest <= s->rest.high; rest += s->rest_step) {
    int64_t at = s->slope[0] * counter[0] + s->slope[1] * counter[1] + rest,
            period = s->span.high - s->span.low + 1;
    if (s->edge == EDGE_WRAP) at -= floor_div(at - s->span.low, period) * period;
    if (s->edge == EDGE_CLAMP) at = min64(max64(at, s->span.low), s->span.high);
    if (at == value) return true;
  }
  return false;
}

Test(survey, proofs_and_subscripts_hold_in_every_iteration) {
  const int64_t params[] = {-3, 0, 1, 4, INT64_MAX, INT64_MIN + 1}, side = 4, extent = 9;
  uint64_t seed = 2;
  int proved = 0;
  for (int round = 0; round < 40000; round++) {
    Arena arena = {0};
    IrFunction *f = ir_function(&arena, "random");
    IrNode *param = ir_param(f, IR_I64, NULL), *counts[] = {ir_int(f, side), ir_int(f, side)};
    IrNode *loop = ir_statement(f, (IrNode){.op = IR_EACH, .count = AXES, .in = counts});
    IrNode *leaves[] = {param, loop->loop->counter[0], loop->loop->counter[1]};
    IrNode *guard = random_condition(f, &seed, leaves, round % 3),
           *claim = random_condition(f, &seed, leaves, 2);
    IrNode *index = random_integer(f, &seed, leaves, 3);
    Word input = {.i = params[round % COUNT_OF(params)]};
    Bounds *bounds = bounds_new(&arena, &(Task){.function = f, .steers = (bool[]){true}}, &input, (Drift){0});
    Runs runs = bounds_visit(bounds, &(IrNode){.scope = loop, .guard = guard});
    bool holds = bounds_prove(bounds, claim);
    Subscript subscript = bounds_subscript(bounds, index, extent);
    proved += holds;

    for (int64_t p = 0; p < side * side; p++) {
      int64_t counter[] = {p % side, p / side}, value = value_at(index, input.i, counter);
      bool sound = !value_at(guard, input.i, counter)
                       ? runs != RUNS_ONCE
                       : runs != RUNS_NEVER && (!holds || value_at(claim, input.i, counter)) &&
                             (value < 0 || value >= extent || describes(&subscript, counter, value));
      if (!sound) cr_assert_fail("round %d", round);
    }
    arena_free(&arena);
  }
  cr_assert_gt(proved, 4000);
}
