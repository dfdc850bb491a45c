// Every pure operation, compiled at every ISA level, against ir_evaluate.
#include "runtime/cpu/cpu.h"
#include "runtime/transfer.h"

#include <criterion/criterion.h>
#include <criterion/parameterized.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>

static const int64_t ints[] = {
    0, 1, -1, 2, 3, -7, 64, 65, 1000003, INT64_MAX, INT64_MIN, -(1LL << 50), (1LL << 53) + 1};
static const double floats[] = {0, -0.0,  1,          -1,       0.5,       2.5, -3.5,
                                2, 1e-40, 123456.789, INFINITY, -INFINITY, NAN};
enum { SAMPLES = COUNT_OF(ints), CASES = SAMPLES * SAMPLES, MOST_OPS = 64 };

typedef struct {
  CpuIsa isa;
  IrType type;
  bool converts; // which for f32 needs 64-bit lanes, and so other code
} Setting;

typedef struct {
  IrOp op;
  IrType type;
} Operation;

static Word sample(IrType type, int k) {
  if (type == IR_I64) return (Word){.i = ints[k % SAMPLES]};
  return type == IR_F32 ? word_f32((float)floats[k % SAMPLES]) : (Word){.f64 = floats[k % SAMPLES]};
}

static Cell cell_of(IrType type) { return type == IR_I64 ? CELL_I64 : type == IR_F32 ? CELL_F32 : CELL_F64; }

static int list_operations(Setting setting, Operation *list) {
  int count = 0;
  for (IrOp op = IR_ADD; op <= IR_LGAMMA; op++) {
    bool applies = op <= IR_EQ || (setting.type == IR_I64 ? op <= IR_SHR : op >= IR_DIV);
    if (applies) list[count++] = (Operation){op, setting.type};
  }
  for (IrType to = IR_I64; setting.converts && to <= IR_F64; to++)
    if (to != setting.type) list[count++] = (Operation){IR_CONVERT, to};
  return count;
}

// A value of the operands' type that shows the result.
static IrNode *apply(IrFunction *f, Operation operation, IrNode *const *in) {
  IrType type = in[0]->type;
  IrNode *result = ir_pure(f, operation.op, operation.type, in);
  if (result->type == IR_BOOL)
    return ir_select(f, result, ir_const(f, type, sample(type, 4)), ir_const(f, type, sample(type, 5)));
  if (result->type == IR_I64 && type != IR_I64) { // only where it fits
    IrNode *fits = ir_binary(f, IR_LT, ir_unary(f, IR_ABS, in[0]), ir_float(f, type, 1e9));
    result = ir_select(f, fits, result, ir_int(f, 0));
  }
  if (result->type != IR_I64 && type == IR_I64)
    return ir_pure(f, IR_BITCAST, IR_I64, (IrNode *[]){ir_convert(f, IR_F64, result)});
  return ir_convert(f, type, result);
}

static IrNode *line_param(IrFunction *f, IrType type, int alias) {
  return ir_param(
      f, IR_ARRAY,
      arena_copy(f->arena, &(IrArray){.cell = cell_of(type), .rank = 1, .alias = alias}, sizeof(IrArray)));
}

// With two axes, the operands are the same in all lanes.
static Variant *make_variant(Setting setting, const Operation *list, int count, int axes) {
  Variant *variant = calloc(1, sizeof *variant);
  IrFunction *f = variant->function = ir_function(&variant->arena, "ops");
  IrNode *from = line_param(f, setting.type, 0), *to = line_param(f, setting.type, 1);
  IrNode *counts[] = {ir_int(f, axes == 2 ? 1 : CASES), ir_int(f, CASES)};
  variant->loop = ir_statement(f, (IrNode){.op = IR_EACH, .count = axes, .in = counts});
  IrNode *at = variant->loop->loop->counter[axes - 1], *in[3];
  for (int k = 0; k < 3; k++)
    in[k] = ir_statement(
        f, (IrNode){.op = IR_LOAD,
                    .count = 2,
                    .in = (IrNode *[]){from, ir_binary(f, IR_ADD, at, ir_int(f, (int64_t)k * CASES))}});
  for (int k = 0; k < count; k++) {
    IrNode *store[] = {to, ir_binary(f, IR_ADD, at, ir_int(f, (int64_t)k * CASES)), apply(f, list[k], in)};
    ir_statement(f, (IrNode){.op = IR_STORE, .count = 3, .in = store});
  }
  ir_close(f, NULL);
  variant->digest = ir_digest(f);
  return variant;
}

static void put(IrType type, void *cells, int k, Word value) {
  type == IR_F32 ? (void)(((float *)cells)[k] = value.f32) : (void)(((Word *)cells)[k] = value);
}

static Word get(IrType type, const void *cells, int k) {
  return type == IR_F32 ? word_f32(((const float *)cells)[k]) : ((const Word *)cells)[k];
}

static void run(Device *cpu, Variant *variant, IrType type, void *from, void *to) {
  Error error;
  Buffer buffers[2];
  Array arrays[2];
  cr_assert(
      array_over_host(&arrays[0], &buffers[0], from, cell_of(type), 1, &(int64_t){3 * CASES}, true, &error));
  cr_assert(array_over_host(&arrays[1], &buffers[1], to, cell_of(type), 1, &(int64_t){MOST_OPS * CASES}, true,
                            &error));
  cr_assert(cpu->ops->build(cpu, &variant, 1, &error), "%s", error.message);
  Queue *queue = cpu->ops->queue_new(cpu, &error);
  Dispatch dispatch = {variant,
                       &(Schedule){.fuse = 0},
                       {variant->loop->in[0]->imm.i, CASES},
                       (Word[]){{.pointer = &arrays[0]}, {.pointer = &arrays[1]}},
                       NULL};
  cr_assert(cpu->ops->dispatch(queue, &dispatch, &error), "%s", error.message);
  cpu->ops->queue_free(queue);
  cpu->ops->forget(cpu, variant);
  variant_free(variant);
}

static bool agrees(IrType type, Word got, Word want, int ulps) {
  if (type == IR_I64 || got.i == want.i) return got.i == want.i;
  double a = type == IR_F32 ? got.f32 : got.f64, b = type == IR_F32 ? want.f32 : want.f64;
  double ulp = type == IR_F32 ? fmax(fabs(b) * FLT_EPSILON, FLT_TRUE_MIN) : fabs(b) * DBL_EPSILON;
  return (isnan(a) && isnan(b)) || (ulps && fabs(a - b) <= ulps * ulp);
}

ParameterizedTestParameters(cpu_ops, mean_what_the_evaluator_says) {
  static Setting settings[ISA_COUNT * 4];
  for (int k = 0; k < COUNT_OF(settings); k++)
    settings[k] =
        (Setting){(CpuIsa)(k / 4), (const IrType[]){IR_I64, IR_F64, IR_F32, IR_F32}[k % 4], k % 4 < 3};
  return cr_make_param_array(Setting, settings, COUNT_OF(settings));
}

ParameterizedTest(Setting *setting, cpu_ops, mean_what_the_evaluator_says) {
  Error error;
  CpuIsa available;
  setenv("WEFT_CPU_ISA", isa_name(setting->isa), true);
  cr_assert(cpu_choose_isa(&available, &error));
  if (available != setting->isa) cr_skip_test("this processor lacks %s", isa_name(setting->isa));

  static Word from[3 * CASES], varying[MOST_OPS * CASES], uniform[MOST_OPS * CASES];
  IrType type = setting->type;
  for (int k = 0; k < CASES; k++) {
    put(type, from, k, sample(type, k));
    put(type, from, CASES + k, sample(type, k / SAMPLES));
    put(type, from, 2 * CASES + k, sample(type, 5 * k + k / SAMPLES));
  }
  Operation list[MOST_OPS];
  int count = list_operations(*setting, list);
  Device *cpu = cpu_open(&error);
  run(cpu, make_variant(*setting, list, count, 1), type, from, varying);
  run(cpu, make_variant(*setting, list, count, 2), type, from, uniform);

  Arena arena = {0};
  IrFunction *f = ir_function(&arena, "constants");
  for (int at = 0; at < count * CASES; at++) {
    Operation operation = list[at / CASES];
    IrNode *in[3];
    for (int k = 0; k < 3; k++) in[k] = ir_const(f, type, get(type, from, k * CASES + at % CASES));
    if (operation.op == IR_WRAP && in[1]->imm.i <= 0) continue;
    if ((operation.op == IR_IDIV || operation.op == IR_IMOD) && in[1]->imm.i == 0) continue;
    IrNode *want = apply(f, operation, in);
    cr_assert(want->op == IR_CONST);
    Word got = get(type, varying, at);
    if (agrees(type, got, want->imm, operation.op >= IR_RSQRT ? 8 : 0) &&
        agrees(type, get(type, uniform, at), got, 0))
      continue;
    cr_assert_fail("%s: %s %s of %#lx, %#lx gives %#lx, or %#lx if uniform; expected %#lx",
                   isa_name(setting->isa), ir_type_name(type), ir_ops[operation.op].name, in[0]->imm.i,
                   in[1]->imm.i, got.i, get(type, uniform, at).i, want->imm.i);
  }
  arena_free(&arena);
}
