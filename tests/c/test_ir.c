#include "ir/rewrite.h"
#include "passes/place.h"
#include "random.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

static Arena arena;
static void free_arena(void) { arena_free(&arena); }
TestSuite(ir, .fini = free_arena);

static const char *text_of(const IrFunction *f) {
  Text text = text_new(&arena);
  ir_print(&text, f);
  return text.data;
}

static Word value_of(const IrNode *node, const Word *arguments) {
  if (node->op == IR_CONST) return node->imm;
  if (node->op == IR_PARAM) return arguments[node->imm.i];
  Word in[3] = {0};
  for (int k = 0; k < node->count; k++) in[k] = value_of(node->in[k], arguments);
  return ir_evaluate(node->op, node->type, node->in[0]->type, in[0], in[1], in[2]);
}

typedef struct {
  IrNode *node;
  Word value; // computed with no folding
} Sample;

static Word awkward(uint64_t *seed, IrType type) {
  static const int64_t ints[] = {0, 1, -1, 2, -3, 7, 64, INT64_MAX, INT64_MIN};
  static const double floats[] = {0.0, -0.0, 1, -1, 2, 0.25, 0.1, 1e308, 5e-324, INFINITY, NAN};
  if (type == IR_F64) return (Word){.f64 = floats[random_between(seed, 0, COUNT_OF(floats) - 1)]};
  return (Word){.i = type == IR_BOOL ? random_between(seed, 0, 1)
                                     : ints[random_between(seed, 0, COUNT_OF(ints) - 1)]};
}

static Sample random_expression(IrFunction *f, uint64_t *seed, const Word *arguments, IrType type,
                                int depth) {
  static const IrOp on_ints[] = {IR_ADD, IR_ADD,  IR_SUB,  IR_SUB, IR_MUL, IR_NEG,
                                 IR_MIN, IR_IDIV, IR_IMOD, IR_AND, IR_SHL};
  static const IrOp on_floats[] = {IR_ADD, IR_SUB, IR_MUL, IR_DIV, IR_NEG, IR_MIN, IR_MAX, IR_POW};
  static const IrOp on_bools[] = {IR_AND, IR_OR, IR_XOR, IR_NOT, IR_LT, IR_LE, IR_EQ};
  if (depth == 0 || random_between(seed, 0, 7) == 0) {
    int64_t param = (type == IR_BOOL ? 0 : type == IR_I64 ? 2 : 4) + random_between(seed, 0, 1);
    if (random_between(seed, 0, 2)) return (Sample){f->params.at[param], arguments[param]};
    Word value = awkward(seed, type);
    return (Sample){ir_const(f, type, value), value};
  }
  IrOp op = random_between(seed, 0, 7) == 0 ? IR_SELECT
            : type == IR_I64                ? on_ints[random_between(seed, 0, COUNT_OF(on_ints) - 1)]
            : type == IR_F64                ? on_floats[random_between(seed, 0, COUNT_OF(on_floats) - 1)]
                                            : on_bools[random_between(seed, 0, COUNT_OF(on_bools) - 1)];
  IrType operand = op < IR_LT || op > IR_EQ ? type : random_between(seed, 0, 1) ? IR_I64 : IR_F64;
  IrNode *in[3] = {0};
  Word values[3] = {0};
  for (int k = 0; k < ir_ops[op].arity; k++) {
    Sample sample =
        random_expression(f, seed, arguments, op == IR_SELECT && k == 0 ? IR_BOOL : operand, depth - 1);
    in[k] = sample.node;
    values[k] = sample.value;
  }
  return (Sample){ir_pure(f, op, type, in), ir_evaluate(op, type, operand, values[0], values[1], values[2])};
}

Test(ir, folding_keeps_every_bit) {
  const IrType types[] = {IR_BOOL, IR_I64, IR_F64};
  uint64_t seed = 1;
  for (int round = 0; round < 30000; round++) {
    IrFunction *f = ir_function(&arena, "random");
    Word arguments[6];
    for (int k = 0; k < COUNT_OF(arguments); k++)
      arguments[k] = awkward(&seed, ir_param(f, types[k / 2], NULL)->type);
    Sample sample = random_expression(f, &seed, arguments, types[round % 3], 1 + round % 4);
    VEC_PUSH(&arena, f->results, sample.node);
    Word got = value_of(sample.node, arguments);
    bool both_nan = sample.node->type == IR_F64 && isnan(got.f64) && isnan(sample.value.f64);
    if (!both_nan && got.i != sample.value.i) cr_assert_fail("round %d:\n%s", round, text_of(f));
    arena_free(&arena);
  }
}

Test(ir, subscripts_that_differ_by_a_constant_show_it) {
  IrFunction *f = ir_function(&arena, "offsets");
  IrNode *i = ir_param(f, IR_I64, NULL), *first = ir_param(f, IR_I64, NULL);
  IrNode *here = ir_binary(f, IR_SUB, i, first);
  IrNode *next = ir_binary(f, IR_SUB, ir_binary(f, IR_ADD, ir_int(f, 1), i), first);
  cr_assert(ir_is_int(ir_binary(f, IR_SUB, next, here), 1));
}

// Sums exp(u[i]) over the positive cells, and clears the others.
static const char GUARDED_SUM[] = "%0 = param array [f64 1 0 0]\n"
                                  "%1 = param i64 #1\n"
                                  "%2 = param f64 #2\n"
                                  "%3 = each void %1 {\n"
                                  "  %4 = counter i64\n"
                                  "  %5 = const f64 #0x0\n"
                                  "  %6 = carry f64 #1 %5\n"
                                  "  %7 = load f64 %0 %4\n"
                                  "  %8 = sin f64 %2\n"
                                  "  %9 = mul f64 %7 %8\n"
                                  "  %10 = exp f64 %9\n"
                                  "  %11 = add f64 %6 %10\n"
                                  "  %12 = lt bool %5 %7\n"
                                  "  %13 = select f64 %12 %11 %6\n"
                                  "  %14 = not bool %12\n"
                                  "  %15 = store void %0 %4 %5 if %14\n"
                                  "  next %6 %13\n"
                                  "}\n"
                                  "%16 = final f64 %6\n"
                                  "return %16\n";

Test(ir, text_reads_back_and_copies_unchanged) {
  IrFunction *f = ir_parse(&arena, GUARDED_SUM);
  ir_verify(f);
  cr_assert_str_eq(text_of(f), GUARDED_SUM);
  cr_assert_str_eq(text_of(ir_rewrite(f, ir_copy, NULL)), GUARDED_SUM);
}

static void describe(Text *out, const Steps *steps) {
  VEC_EACH (step, *steps) {
    text_printf(out, "%s", step->node ? ir_ops[step->node->op].name : step->negated ? "unless" : "if");
    text_printf(out, step->body.count ? "(" : " ");
    describe(out, &step->body);
    if (step->body.count) text_printf(out, ") ");
  }
}

Test(ir, placement_hoists_invariants_and_sinks_work_into_branches) {
  Placement placement = place(ir_parse(&arena, GUARDED_SUM));
  Text text = text_new(&arena);
  describe(&text, &placement.body);
  cr_assert_str_eq(text.data, "sin each(load lt if(mul exp add ) select unless(store ) ) final ");
  cr_assert(placement.escapes[11]);
  cr_assert_not(placement.escapes[10]);
}

static void leak_a_counter(void *data) {
  IrFunction *f = data;
  IrNode *count = ir_param(f, IR_I64, NULL);
  IrNode *loop = ir_statement(f, (IrNode){.op = IR_FOR, .count = 1, .in = &count});
  ir_close(f, NULL);
  VEC_PUSH(f->arena, f->results, loop->loop->counter[0]);
  ir_verify(f);
}

Test(ir, the_verifier_catches_a_value_used_after_its_loop) {
  Error error;
  cr_assert_not(arena_protect(&arena, leak_a_counter, ir_function(&arena, "leak"), &error));
  cr_assert_eq(error.status, WEFT_INTERNAL);
  cr_assert_not_null(strstr(error.message, "inside a loop"));
}
