// Random loop bodies, compiled at every ISA level, against a plain interpreter of the IR. Arrays end at a
// page that cannot be touched. WEFT_TEST_SEEDS=FIRST,COUNT runs other seeds.
#include "passes/passes.h"
#include "random.h"
#include "runtime/cpu/cpu.h"

#include <criterion/criterion.h>
#include <criterion/parameterized.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

// Every array is x by y by z. Iterations read the inputs anywhere, and own a column of the outputs.
enum { REALS_IN, INTS_IN, REALS_OUT, INTS_OUT, TALLY, ARRAYS, NX = ARRAYS, NY, NZ, PORTS };
enum { MANY_LEVELS = 19, LONG_ROW = 45, LOCAL_ROOM = 64, REDUCTIONS = 3, PAGE = 4096 };

// ---- The generator

typedef struct {
  uint64_t *random;
  IrFunction *f;
  IrType real;
  int levels;
  bool has_reals, has_ints, has_loops, has_reductions;
  bool is_plain;    // subscripts are mostly counters, and guards rare
  bool has_columns; // arrays mostly have z fastest
  IrNode *x, *y;
  IrNodes values, locals; // those in scope
} Writer;

static int roll(Writer *w, int sides) { return (int)random_between(w->random, 0, sides - 1); }
static IrNode *port(Writer *w, int index) { return w->f->params.at[index]; }
static void offer(Writer *w, IrNode *value) { VEC_PUSH(w->f->arena, w->values, value); }

static IrNode *constant(Writer *w, IrType type) {
  return type == IR_BOOL ? ir_bool(w->f, roll(w, 2)) : ir_convert(w->f, type, ir_int(w->f, roll(w, 12) - 3));
}

static IrNode *pick(Writer *w, IrType type) {
  for (int tries = 0; tries < 30; tries++) {
    int count = w->values.count;
    IrNode *value = w->values.at[count - 1 - roll(w, roll(w, 2) && count > 8 ? 8 : count)];
    if (value->type == type) return value;
  }
  return constant(w, type);
}

static IrNode *position(Writer *w) {
  IrNode *along = roll(w, 5) ? w->x : ir_binary(w->f, IR_SUB, port(w, NX), w->x);
  return ir_binary(w->f, IR_ADD, along, constant(w, IR_I64));
}

static IrType some_type(Writer *w) { return w->has_reals && (roll(w, 2) || !w->has_ints) ? w->real : IR_I64; }

// Operations whose results have a smaller or a larger range than their operands.
static IrNode *rescale(Writer *w) {
  static const IrOp ops[] = {IR_IDIV, IR_IMOD, IR_SHL, IR_SHR, IR_MUL, IR_ADD,
                             IR_AND,  IR_OR,   IR_XOR, IR_NEG, IR_NOT, IR_ABS};
  static const int64_t amounts[] = {1, 2, 3, 7, 8, 16, 23, 127, 129, 32513, 65536, 8421505, INT32_MAX};
  int64_t amount = amounts[roll(w, roll(w, 2) ? 7 : COUNT_OF(amounts))];
  return ir_pure(w->f, ops[roll(w, COUNT_OF(ops))], IR_I64,
                 (IrNode *[]){pick(w, IR_I64), ir_int(w->f, amount)});
}

static IrNode *compute(Writer *w) {
  static const IrOp int_ops[] = {IR_ADD, IR_SUB, IR_MUL, IR_MIN, IR_MAX, IR_AND, IR_LT, IR_LE, IR_EQ, IR_ULT};
  static const IrOp real_ops[] = {IR_ADD, IR_SUB, IR_MUL, IR_DIV, IR_MIN, IR_MAX, IR_LT, IR_LE};
  IrFunction *f = w->f;
  IrType type = some_type(w);
  int kind = roll(w, 8);
  if (w->is_plain && (kind == 2 || kind == 3) && type == IR_I64) return rescale(w);
  switch (kind) {
  case 0: return ir_select(f, pick(w, IR_BOOL), pick(w, type), pick(w, type));
  case 1: return ir_binary(f, IR_AND + roll(w, 3), pick(w, IR_BOOL), ir_unary(f, IR_NOT, pick(w, IR_BOOL)));
  case 2: return ir_binary(f, int_ops[6 + roll(w, 4)], position(w), roll(w, 2) ? port(w, NX) : w->y);
  case 3: return w->has_ints ? ir_convert(f, w->real, pick(w, IR_I64)) : constant(w, w->real);
  default:
    return ir_binary(
        f, type == IR_I64 ? int_ops[roll(w, COUNT_OF(int_ops))] : real_ops[roll(w, COUNT_OF(real_ops))],
        pick(w, type), pick(w, type));
  }
}

// Brings any integer inside an axis.
static IrNode *confine(Writer *w, IrNode *index, IrNode *extent) {
  IrFunction *f = w->f;
  IrNode *zero = ir_int(f, 0), *last = ir_binary(f, IR_SUB, extent, ir_int(f, 1));
  switch (roll(w, 4)) {
  case 0: return ir_binary(f, IR_WRAP, index, extent);
  case 1: return ir_binary(f, IR_IMOD, index, extent);
  case 2: return ir_select(f, ir_binary(f, IR_ULT, index, extent), index, zero);
  default: return ir_binary(f, IR_MIN, ir_binary(f, IR_MAX, index, zero), last);
  }
}

static IrNode *level(Writer *w) {
  IrNode *open = w->f->open;
  if (w->is_plain && open->op == IR_FOR && open->in[0] == port(w, NZ) && roll(w, 8)) {
    IrNode *last = ir_binary(w->f, IR_SUB, port(w, NZ), ir_int(w->f, 1)), *counter = open->loop->counter[0];
    return open->id % 2 == !roll(w, 8) ? counter : ir_binary(w->f, IR_SUB, last, counter);
  }
  if (open->op == IR_FOR && roll(w, 4)) return confine(w, open->loop->counter[0], port(w, NZ));
  return w->has_ints && !w->is_plain && roll(w, 2) ? confine(w, pick(w, IR_I64), port(w, NZ))
                                                   : ir_int(w->f, roll(w, w->levels));
}

static IrNode *some_guard(Writer *w) { return roll(w, w->is_plain ? 10 : 3) ? NULL : pick(w, IR_BOOL); }

static void offer_if(Writer *w, IrNode *guard, IrNode *value) {
  offer(w, guard ? ir_select(w->f, guard, value, pick(w, value->type)) : value);
}

static void load_input(Writer *w) {
  IrNode *x = w->has_ints && !roll(w, 5) ? pick(w, IR_I64) : position(w), *guard = some_guard(w);
  if (w->is_plain)
    x = roll(w, 4) ? w->x : ir_binary(w->f, IR_IDIV, w->x, ir_int(w->f, 2 + roll(w, 9)));
  else if (roll(w, 3))
    x = confine(w, x, port(w, NX));
  else
    guard = ir_both(w->f, guard, ir_binary(w->f, IR_ULT, x, port(w, NX)));
  IrNode *in[] = {port(w, some_type(w) == IR_I64 ? INTS_IN : REALS_IN), roll(w, 6) ? x : ir_int(w->f, 0),
                  confine(w, ir_binary(w->f, IR_ADD, w->y, constant(w, IR_I64)), port(w, NY)), level(w)};
  offer_if(w, guard, ir_statement(w->f, (IrNode){.op = IR_LOAD, .count = 4, .in = in, .guard = guard}));
}

static IrNode *fitted(Writer *w, IrNode *value, Cell cell) {
  int64_t low = cell == CELL_U8 ? 0 : INT32_MIN, high = cell == CELL_U8 ? UINT8_MAX : INT32_MAX;
  if (roll(w, 2)) return ir_binary(w->f, IR_AND, value, ir_int(w->f, high));
  return ir_binary(w->f, IR_MIN, ir_binary(w->f, IR_MAX, value, ir_int(w->f, low)), ir_int(w->f, high));
}

static void access_own(Writer *w, IrOp op) {
  bool is_local = w->locals.count && roll(w, 2);
  IrNode *array = is_local ? w->locals.at[roll(w, w->locals.count)]
                           : port(w, some_type(w) == IR_I64 ? INTS_OUT : REALS_OUT);
  IrNode *value = pick(w, ir_cell_type(array->array->cell)), *guard = some_guard(w);
  if (array->array->cell >= CELL_I32) value = fitted(w, value, array->array->cell);
  IrNode *in_field[] = {array, w->x, w->y, level(w), value}, *in_local[] = {array, level(w), value};
  IrNode *access = ir_statement(w->f, (IrNode){.op = op,
                                               .count = 1 + array->array->rank + (op == IR_STORE),
                                               .in = is_local ? in_local : in_field,
                                               .guard = guard});
  if (op == IR_LOAD) offer_if(w, guard, access);
}

static void add_to_tally(Writer *w) {
  IrNode *in[] = {port(w, TALLY), confine(w, pick(w, IR_I64), port(w, NX)), ir_int(w->f, 0), level(w),
                  pick(w, IR_I64)};
  ir_statement(w->f, (IrNode){.op = IR_ATOMIC_ADD, .count = 5, .in = in, .guard = some_guard(w)});
}

static void make_local(Writer *w) {
  IrArray line = {.cell = port(w, some_type(w) != IR_I64 ? REALS_OUT : INTS_OUT)->array->cell, .rank = 1};
  IrNode model = {.op = IR_LOCAL,
                  .count = 1,
                  .in = &w->f->params.at[NZ],
                  .array = arena_copy(w->f->arena, &line, sizeof line)};
  VEC_PUSH(w->f->arena, w->locals, ir_statement(w->f, model));
}

static void write_body(Writer *w, int statements);

// As an inner parallel loop leaves it. Its results are exact in any order.
static void write_reduction(Writer *w) {
  IrFunction *f = w->f;
  IrNode *guard = some_guard(w), *carries[2];
  const IrReduction kinds[] = {IR_SUM, roll(w, 2) ? IR_ANY : IR_LEAST};
  IrNode *firsts[] = {constant(w, some_type(w)), kinds[1] == IR_ANY ? pick(w, IR_BOOL) : pick(w, IR_I64)};
  int outside = w->values.count;
  IrNode model = {.op = IR_FOR, .count = 1, .in = &f->params.at[NZ], .guard = guard, .imm.i = FOR_IN_PARTS};
  IrNode *counter = ir_statement(f, model)->loop->counter[0];
  for (int k = 0; k < 2; k++) carries[k] = ir_carry(f, firsts[k], kinds[k]);
  IrNode *in[] = {port(w, firsts[0]->type == IR_I64 ? INTS_IN : REALS_IN), w->x, w->y, counter};
  IrNode *term = ir_statement(f, (IrNode){.op = IR_LOAD, .count = 4, .in = in});
  offer(w, counter);
  offer(w, term);
  for (int more = roll(w, 6); more; more--) roll(w, 3) ? offer(w, compute(w)) : load_input(w);
  ir_set_next(carries[0], ir_select(f, pick(w, IR_BOOL), carries[0], ir_binary(f, IR_ADD, carries[0], term)));
  ir_set_next(carries[1], ir_binary(f, ir_reduction_op(kinds[1]), carries[1], pick(w, carries[1]->type)));
  ir_close(f, NULL);
  w->values.count = outside;
  for (int k = 0; k < 2; k++) offer_if(w, guard, ir_unary(f, IR_FINAL, carries[k]));
}

static void write_loop(Writer *w) {
  IrFunction *f = w->f;
  IrNode *count = roll(w, 4) ? port(w, NZ) : ir_binary(f, IR_IMOD, pick(w, IR_I64), ir_int(f, 5));
  IrNode *guard = roll(w, 2) ? NULL : some_guard(w);
  IrNode *firsts[] = {pick(w, w->real), pick(w, roll(w, 2) && w->has_ints ? IR_I64 : IR_BOOL)}, *carries[2];
  Writer outside = *w;
  IrNode *loop = ir_statement(f, (IrNode){.op = IR_FOR, .count = 1, .in = &count, .guard = guard});
  offer(w, loop->loop->counter[0]);
  for (int k = 0; k < 2; k++) offer(w, carries[k] = ir_carry(f, firsts[k], IR_LAST));
  write_body(w, 3 + roll(w, 8));
  for (int k = 0; k < 2; k++) ir_set_next(carries[k], pick(w, carries[k]->type));
  IrNode *again = roll(w, 4) ? NULL : pick(w, IR_BOOL);
  if (carries[1]->type == IR_I64 && roll(w, 2)) { // it counts, as in a search
    IrNode *stepped = ir_binary(f, IR_ADD, carries[1], constant(w, IR_I64)), *goes_on = pick(w, IR_BOOL);
    ir_set_next(carries[1], ir_select(f, goes_on, stepped, carries[1]->in[1]));
    again = roll(w, 4) ? ir_both(f, again, goes_on) : again;
  }
  ir_close(f, again);
  w->values.count = outside.values.count;
  w->locals.count = outside.locals.count;
  for (int k = 0; k < 2; k++) offer_if(w, guard, ir_unary(f, IR_FINAL, carries[k]));
}

static void write_body(Writer *w, int statements) {
  while (statements--) {
    int kind = roll(w, 20);
    if (kind < 4)
      load_input(w);
    else if (kind < 9)
      access_own(w, kind < 6 ? IR_LOAD : IR_STORE);
    else if (kind == 9 && w->has_ints && !w->is_plain)
      add_to_tally(w);
    else if (kind == 10 && w->has_loops && !w->has_reductions)
      make_local(w);
    else if (kind < 14 && w->has_loops && ir_depth(w->f->open) < 3)
      w->has_reductions &&roll(w, 2) ? write_reduction(w) : write_loop(w);
    else
      offer(w, compute(w));
  }
}

static void write_kernel(Writer *w, Variant *variant, const Array *arrays) {
  IrFunction *f = w->f = variant->function = ir_function(&variant->arena, "random");
  for (int k = 0; k < PORTS; k++) {
    IrArray array = {.cell = arrays[k % ARRAYS].cell, .rank = 3, .unit_axis = -1, .alias = k};
    for (int axis = 0; k < ARRAYS && axis < 3; axis++)
      if (arrays[k].stride[axis] == 1) array.unit_axis = axis;
    ir_param(f, k < ARRAYS ? IR_ARRAY : IR_I64,
             k < ARRAYS ? arena_copy(f->arena, &array, sizeof array) : NULL);
  }
  variant->loop = ir_statement(f, (IrNode){.op = IR_EACH, .count = 2, .in = &f->params.at[NX]});
  w->x = variant->loop->loop->counter[0];
  w->y = variant->loop->loop->counter[1];
  offer(w, w->y);
  w->is_plain ? load_input(w) : offer(w, w->x);
  const IrReduction reductions[REDUCTIONS] = {IR_ANY, IR_GREATEST, IR_SUM};
  const IrType types[REDUCTIONS] = {IR_BOOL, w->real, IR_I64};
  IrNode *carries[REDUCTIONS];
  int results = roll(w, w->has_reals ? REDUCTIONS + w->has_ints : 2);
  for (int k = 0; k < results; k++)
    carries[k] = ir_carry(f, ir_const(f, types[k], ir_identity(reductions[k], types[k])), reductions[k]);
  write_body(w, 6 + roll(w, 20));
  access_own(w, IR_STORE);
  for (int k = 0; k < results; k++) {
    IrNode *term = types[k] == w->real ? ir_unary(f, IR_ABS, pick(w, types[k])) : pick(w, types[k]);
    IrNode *next = ir_binary(f, ir_reduction_op(reductions[k]), carries[k], term);
    ir_set_next(carries[k], roll(w, 2) ? next : ir_select(f, pick(w, IR_BOOL), next, carries[k]));
  }
  ir_close(f, NULL);
  for (int k = 0; k < results; k++) VEC_PUSH(f->arena, f->results, ir_unary(f, IR_FINAL, carries[k]));
  ir_verify(f);
  variant->digest = ir_digest(f);
}

// ---- Memory

static size_t array_bytes(const Array *array) {
  return (size_t)(array->extent[0] * array->extent[1] * array->extent[2] * cell_bytes(array->cell));
}

static Word read_cell(Cell cell, const char *at) {
  Word word = {0};
  memcpy(&word, at, (size_t)cell_bytes(cell));
  return cell == CELL_I32 ? (Word){.i = (int32_t)word.i} : word;
}

static void give_memory(Array *array, Buffer *buffer, uint64_t random) {
  size_t bytes = array_bytes(array), padded = (size_t)round_up((int64_t)bytes, PAGE);
  char *pages = mmap(NULL, padded + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(pages + padded, PAGE, PROT_NONE);
  *(array->buffer = buffer) =
      (Buffer){.kind = BUFFER_BORROWED, .data = pages + padded - bytes, .bytes = bytes};
  for (size_t at = 0; at < bytes; at += (size_t)cell_bytes(array->cell)) {
    IrType type = ir_cell_type(array->cell);
    Word whole = {.i = random_between(&random, -20, 20)};
    if (array->cell == CELL_I32 && !random_between(&random, 0, 3)) whole.i += INT32_MAX; // wraps to both ends
    Word value = ir_evaluate(IR_CONVERT, type, IR_I64, whole, whole, whole);
    memcpy(buffer->data + at, &value, (size_t)cell_bytes(array->cell));
  }
}

static void free_memory(const Array *array) {
  size_t padded = (size_t)round_up((int64_t)array_bytes(array), PAGE);
  munmap(array->buffer->data + array->buffer->bytes - padded, padded + PAGE);
}

static Array make_shape(Writer *w, Cell cell, int64_t nx, int64_t ny, int64_t nz) {
  Array array = {.cell = cell, .rank = 3, .extent = {nx, ny, nz}, .stride = {1, nx, nx * ny}};
  if (w->has_columns == (roll(w, 10) > 0))
    memcpy(array.stride, (int64_t[]){nz, nz * nx, 1}, 3 * sizeof(int64_t));
  if (roll(w, 11)) return array;
  array.offset = array.stride[0] * (nx - 1);
  array.stride[0] = -array.stride[0];
  return array;
}

// ---- The interpreter

typedef struct {
  const IrFunction *f;
  Word *values;
  Word (*locals)[LOCAL_ROOM]; // by id
} Machine;

static Word value_of(const Machine *m, const IrNode *node) { return m->values[node->id]; }

static Word interpret_access(Machine *m, const IrNode *node) {
  Cell cell = node->in[0]->array->cell;
  char *at = (char *)&m->locals[node->in[0]->id][value_of(m, node->in[1]).i & (LOCAL_ROOM - 1)];
  if (node->in[0]->op == IR_PARAM) {
    const Array *array = value_of(m, node->in[0]).pointer;
    at = array_address(array);
    for (int axis = 0; axis < 3; axis++)
      at += value_of(m, node->in[1 + axis]).i * array->stride[axis] * cell_bytes(cell);
  }
  Word old = read_cell(cell, at), value = value_of(m, node->in[node->count - 1]);
  if (node->op == IR_ATOMIC_ADD) value = ir_evaluate(IR_ADD, IR_I64, IR_I64, old, value, value);
  if (node->op != IR_LOAD) memcpy(at, &value, (size_t)cell_bytes(cell));
  return old;
}

static void interpret(Machine *m, int first, int end);

static void interpret_loop(Machine *m, const IrNode *node) {
  const IrLoop *loop = node->loop;
  int64_t width = value_of(m, node->in[0]).i,
          rounds = width * (node->count == 2 ? value_of(m, node->in[1]).i : 1);
  VEC_EACH (carry, loop->carries) m->values[carry->id] = value_of(m, carry->in[0]);
  if (node->guard && !value_of(m, node->guard).i) rounds = 0;
  bool again = true;
  for (int64_t round = 0; again && round < rounds; round++) {
    m->values[loop->counter[0]->id].i = round % width;
    if (node->count == 2) m->values[loop->counter[1]->id].i = round / width;
    interpret(m, node->id + 1, loop->end);
    again = !loop->again || value_of(m, loop->again).i;
    Word next[REDUCTIONS];
    for (int k = 0; k < loop->carries.count; k++) next[k] = value_of(m, loop->carries.at[k]->in[1]);
    for (int k = 0; k < loop->carries.count; k++) m->values[loop->carries.at[k]->id] = next[k];
  }
}

static void interpret_value(Machine *m, const IrNode *node) {
  Word in[3] = {0};
  for (int k = 0; k < node->count; k++) in[k] = value_of(m, node->in[k]);
  m->values[node->id] = node->op == IR_FINAL
                            ? in[0]
                            : ir_evaluate(node->op, node->type, node->in[0]->type, in[0], in[1], in[2]);
}

static void interpret(Machine *m, int first, int end) {
  for (int id = first; id < end; id++) {
    const IrNode *node = m->f->nodes.at[id];
    if (node->loop) {
      interpret_loop(m, node);
      // What was made in it, but does not depend on it, is needed even if it never ran.
      while (id + 1 < node->loop->end) {
        const IrNode *inner = m->f->nodes.at[++id];
        if (!ir_within(inner, node) && inner->op != IR_CONST) interpret_value(m, inner);
      }
    } else if (node->op == IR_LOCAL) {
      memset(m->locals[id], 0, sizeof m->locals[id]);
    } else if (ir_is_access(node)) {
      if (!node->guard || value_of(m, node->guard).i) m->values[id] = interpret_access(m, node);
    } else if (ir_ops[node->op].class != IR_LEAF) {
      interpret_value(m, node);
    }
  }
}

static void run_plainly(const IrFunction *f, const Word *arguments, Word *results) {
  Machine m = {f, ARENA_NEW(f->arena, Word, f->nodes.count),
               arena_alloc(f->arena, sizeof *m.locals * (size_t)f->nodes.count)};
  VEC_EACH (node, f->nodes) m.values[node->id] = node->op == IR_PARAM ? arguments[node->imm.i] : node->imm;
  interpret(&m, 0, f->nodes.count);
  for (int k = 0; k < f->results.count; k++) results[k] = value_of(&m, f->results.at[k]);
}

// ---- The test

static bool is_same(IrType type, Word a, Word b) {
  return a.i == b.i ||
         (type == IR_F32 ? isnan(a.f32) && isnan(b.f32) : type == IR_F64 && isnan(a.f64) && isnan(b.f64));
}

static void compare_arrays(const Array *got, const Array *want, int seed) {
  for (size_t at = 0; at < array_bytes(got); at += (size_t)cell_bytes(got->cell)) {
    Word a = read_cell(got->cell, got->buffer->data + at), b = read_cell(got->cell, want->buffer->data + at);
    if (!is_same(ir_cell_type(got->cell), a, b))
      cr_assert_fail("seed %d: byte %zu has %#lx, not %#lx", seed, at, a.i, b.i);
  }
}

static void run_and_compare(Queue *queue, Variant *variant, const Array *shapes, const Schedule *schedule,
                            int seed) {
  Array arrays[2][ARRAYS];
  Buffer buffers[2][ARRAYS];
  Word arguments[2][PORTS], results[2][REDUCTIONS];
  for (int side = 0; side < 2; side++) {
    for (int k = 0; k < ARRAYS; k++) {
      arrays[side][k] = shapes[k];
      give_memory(arguments[side][k].pointer = &arrays[side][k], &buffers[side][k],
                  (uint64_t)seed + (uint64_t)k);
    }
    for (int axis = 0; axis < 3; axis++) arguments[side][NX + axis].i = shapes->extent[axis];
  }
  Error error;
  Dispatch dispatch = {variant, schedule, {shapes->extent[0], shapes->extent[1]}, arguments[0], results[0]};
  cr_assert(queue->device->ops->dispatch(queue, &dispatch, &error), "seed %d: %s", seed, error.message);
  run_plainly(variant->function, arguments[1], results[1]);
  for (int k = 0; k < variant->function->results.count; k++)
    cr_assert(is_same(variant->function->results.at[k]->type, results[0][k], results[1][k]),
              "seed %d: result %d", seed, k);
  for (int k = 0; k < ARRAYS; k++) {
    compare_arrays(&arrays[0][k], &arrays[1][k], seed);
    free_memory(&arrays[0][k]);
    free_memory(&arrays[1][k]);
  }
}

static void try_seed(Queue *queue, int seed) {
  uint64_t random = (uint64_t)seed;
  Writer w = {.random = &random};
  w.real = roll(&w, 3) ? IR_F64 : IR_F32;
  w.has_reals = roll(&w, 5);
  w.has_ints = !w.has_reals || w.real == IR_F64 || !roll(&w, 3);
  w.has_loops = roll(&w, 3) >= 1 + !w.has_reals;
  w.is_plain = !w.has_reals || roll(&w, 2);
  w.has_reductions = !roll(&w, 3);
  w.has_columns = !roll(&w, w.is_plain ? 2 : 5);
  bool is_thin = !roll(&w, 10);
  int64_t nx = is_thin ? 2 + roll(&w, 2) : 2 + roll(&w, 150), ny = is_thin ? 6000 : 2 + roll(&w, 20);
  int64_t nz = w.levels = 2 + roll(&w, w.has_columns && w.has_loops && !is_thin ? MANY_LEVELS - 1 : 4);
  if (w.has_reductions && !is_thin && roll(&w, 3)) { // long enough to be done in parts
    nz = w.levels = LONG_ROW - roll(&w, 14);
    ny = 2;
  }
  Cell real = w.real == IR_F64 ? CELL_F64 : CELL_F32;
  Cell cells[ARRAYS] = {real, CELL_I64 + roll(&w, 3), real, CELL_I64 + roll(&w, 3), CELL_I64};
  if (!w.has_reals && roll(&w, 2)) cells[INTS_IN] = cells[INTS_OUT] = CELL_U8;
  Array shapes[ARRAYS];
  for (int k = 0; k < ARRAYS; k++) shapes[k] = make_shape(&w, cells[k], nx, ny, nz);

  Error error;
  Device *cpu = queue->device;
  Variant *variant = calloc(1, sizeof *variant);
  write_kernel(&w, variant, shapes);
  cr_assert(cpu->ops->build(cpu, &variant, 1, &error), "seed %d: %s", seed, error.message);
  run_and_compare(queue, variant, shapes, &(Schedule){.threads = 1}, seed);
  run_and_compare(queue, variant, shapes, &(Schedule){.threads = 3, .stream = 1, .strip = 16, .tile_x = 40},
                  seed);
  cpu->ops->forget(cpu, variant);
  variant_free(variant);
}

ParameterizedTestParameters(cpu_loops, match_the_interpreter) {
  static CpuIsa levels[] = {ISA_SCALAR, ISA_SSE2, ISA_AVX2, ISA_AVX512};
  return cr_make_param_array(CpuIsa, levels, COUNT_OF(levels));
}

ParameterizedTest(CpuIsa *isa, cpu_loops, match_the_interpreter) {
  Error error;
  CpuIsa available;
  setenv("WEFT_CPU_ISA", isa_name(*isa), true);
  cr_assert(cpu_choose_isa(&available, &error));
  if (available != *isa) cr_skip_test("this processor lacks %s", isa_name(*isa));

  char *seeds = getenv("WEFT_TEST_SEEDS");
  int first = seeds ? (int)strtol(seeds, &seeds, 10) : 100 * (int)*isa;
  int count = seeds ? (int)strtol(seeds + 1, NULL, 10) : 40;
  Device *cpu = cpu_open(&error);
  Queue *queue = cpu->ops->queue_new(cpu, &error);
  for (int seed = first; seed < first + count; seed++) try_seed(queue, seed);
  cpu->ops->queue_free(queue);
}
