// Walks placed vector code (passes/simd.h), step by step. A branch on a varying condition narrows the mask of
// active lanes; everything else is as it would be in scalar code.
#include "codegen/cpu/lower.h"
#include "codegen/cpu/ops.h"
#include "codegen/cpu/shifted.h"

#include <stddef.h>

enum {
  WORTH_SKIPPING = 24,
  CACHE_LINE = 64,
  // How far ahead to prefetch: along a row, and along each of the many levels of a strip.
  ROW_PREFETCH_BYTES = 4096,
  LEVEL_PREFETCH_BYTES = 1024,
};

typedef VEC(Access) Accesses;

typedef struct {
  Jit *j;
  const Lowered *code;
  Value packed, frame;
  Operand *operands;        // by id
  Variable (*variables)[2]; // by id, for carries and for values that outlive their branch
  Operand mask;             // the active lanes
  Value clipped_to;         // if the mask only turns off lanes past the end of the run, how many are on
  Value scratch_used, stream, owned, prefetch;
  Accesses leading; // the accesses of the open loop that are the first to reach their cache lines
  IrNodes checks;   // varying ones that are yet to be tested
  Shifter shifter;
} Translator;

static void translate_steps(Translator *t, const Steps *steps);

// ---- The frame

#define FRAME(t, member, index) frame_word(t, offsetof(CpuFrame, member) / sizeof(Word) + (size_t)(index))

static Variable frame_word(Translator *t, size_t word) {
  return jit_index(t->j, t->frame, jit_int(t->j, (int64_t)word));
}

static Value read_word(Jit *j, Type type, Variable word) {
  if (type == j->scalar[IR_BOOL]) return JIT_IS(j, jit_read(word), NE, jit_int(j, 0));
  Value address = jit_cast(j, gcc_jit_type_get_pointer(type), gcc_jit_lvalue_get_address(word, NULL));
  return jit_load(j, type, gcc_jit_rvalue_dereference(address, NULL));
}

static void write_word(Jit *j, Variable word, IrType type, Value value) {
  if (ir_is_float(type)) value = jit_bitcast(j, type == IR_F32 ? j->u32 : j->u64, value);
  jit_assign(j, word, jit_cast(j, j->scalar[IR_I64], value));
}

static void finish(Jit *j, bool succeeded) {
  gcc_jit_block_end_with_return(j->block, NULL, jit_const(j, IR_BOOL, (Word){succeeded}));
}

// Its details are in the frame. Writing goes on in `next`.
static void fault(Translator *t, int64_t index, Block next) {
  jit_assign(t->j, FRAME(t, fault, 0), jit_int(t->j, index));
  finish(t->j, false);
  t->j->block = next;
}

// ---- Values

static bool is_varying(const Translator *t, const IrNode *node) { return t->code->varying[node->id]; }

static bool is_narrow(const Translator *t, const IrNode *node) { return t->code->widths[node->id] < 8; }

static Operand operand(Translator *t, const IrNode *node) {
  if (node->op != IR_CONST) return t->operands[node->id];
  return (Operand){.type = node->type, .value = jit_const(t->j, node->type, node->imm), .node = node};
}

static Operand uniform(Value value) { return (Operand){.value = value}; }

// A copy of the operand, in the form that `user` has.
static Operand copy_for(Translator *t, const IrNode *user, Operand operand) {
  return is_varying(t, user) ? pack_copy(t->j, operand, user->type == IR_I64 && is_narrow(t, user))
                             : uniform(jit_keep(t->j, operand.value));
}

static void define(Translator *t, const IrNode *node, Operand result) {
  for (int part = 0; part < 2 && t->variables[node->id][part]; part++) {
    Value *value = part ? &result.upper : &result.value;
    jit_assign(t->j, t->variables[node->id][part], *value);
    *value = jit_read(t->variables[node->id][part]);
  }
  result.type = node->type;
  result.node = node;
  t->operands[node->id] = result;
}

// Gives the node variables, so that it can be defined again.
static void declare(Translator *t, const IrNode *node, Operand first) {
  first = copy_for(t, node, first);
  t->variables[node->id][0] = jit_variable(t->j, jit_type(first.value), node->name);
  if (first.upper) t->variables[node->id][1] = jit_variable(t->j, jit_type(first.upper), node->name);
  define(t, node, first);
}

static Operand compute(Translator *t, const IrNode *node) {
  Jit *j = t->j;
  Operand in[3] = {0};
  for (int k = 0; k < node->count; k++) in[k] = operand(t, node->in[k]);
  if (node->op == IR_RAMP)
    return (Operand){.varying = true,
                     .base = in[0].value,
                     .stride = in[1].value,
                     .step = node->in[1]->op == IR_CONST ? node->in[1]->imm.i : 0};
  if (node->op == IR_FINAL) return copy_for(t, node, in[0]);
  if (node->op == IR_ACROSS) return uniform(pack_reduce(j, in[0], (IrReduction)node->in[1]->imm.i));
  if (node->op == IR_REBASE) {
    // The empty instruction keeps GCC from taking the sum apart again.
    Value start = jit_address(j, in[1].value, in[0].value);
    return uniform(jit_asm(j, jit_type(start), "", "=r 0", VALUES(start)));
  }
  if (is_varying(t, node)) return pack_op(j, node, in, t->mask, is_narrow(t, node));
  pack_begin_for(j, node->type);
  if (has_vector_routine(j, node->op, node->type))
    return uniform(vector_routine_once(j, node->op, node->type, in));
  return uniform(scalar_op(j, node->op, node->type, in));
}

// ---- Statements

static Value port_bit(Translator *t, Value bits, const IrNode *array) {
  Jit *j = t->j;
  if (array->op == IR_LOCAL) return jit_const(j, IR_BOOL, (Word){true});
  int port = t->code->bindings.at[array->imm.i].param;
  Value bit = jit_int(j, port < 64 ? (int64_t)((uint64_t)1 << port) : 0);
  return JIT_IS(j, JIT_OP(j, BITWISE_AND, bits, bit), NE, jit_int(j, 0));
}

static Access access_of(Translator *t, const IrNode *node) {
  const IrNode *array = simd_array(node);
  Access access = {.cell = array->array->cell,
                   .array = operand(t, node->in[0]).value,
                   .subscript = operand(t, node->in[1]),
                   .is_private = array->op == IR_LOCAL && simd_is_dense(node->in[1])};
  if (node->op != IR_LOAD) access.value = operand(t, node->in[2]);
  if (node->op == IR_STORE && node->imm.i & SIMD_STREAMABLE && simd_is_dense(node->in[1]) && t->clipped_to)
    access.streams = port_bit(t, t->stream, array);
  return access;
}

static Value prefetches(Translator *t) { return JIT_IS(t->j, t->prefetch, NE, jit_int(t->j, 0)); }

static void note_if_leading(Translator *t, const IrNode *node, Access access) {
  if (!access.subscript.base || !(node->imm.i & (SIMD_LEADING | SIMD_STREAMABLE))) return;
  for (int part = 0, parts = pack_begin(t->j, is_narrow(t, node)); part < parts; part++)
    VEC_PUSH(t->j->arena, t->leading, pack_access(t->j, access, (Operand){0}, part));
}

static void translate_sweep(Translator *t, const IrNode *node, Access access) {
  const IrNode *loop = node->scope;
  Sweep sweep = {access,
                 operand(t, loop->loop->counter[0]).value,
                 operand(t, loop->in[0]).value,
                 t->clipped_to,
                 prefetches(t),
                 node->imm.i & SIMD_SWEEPS_DOWN};
  node->op == IR_LOAD ? define(t, node, sweep_load(t->j, &sweep)) : sweep_store(t->j, &sweep);
}

// Works a subscript out again, for one lane.
static Value index_in_lane(Translator *t, const IrNode *index, Value lane) {
  if (!is_varying(t, index) || index->op == IR_RAMP) return lane_of(t->j, operand(t, index), lane);
  Operand in[3] = {uniform(index_in_lane(t, index->in[0], lane)),
                   uniform(index_in_lane(t, index->in[1], lane))};
  in[1].node = index->in[1];
  return scalar_op(t->j, index->op, IR_I64, in);
}

static Value load_repeated(Translator *t, const IrNode *load, const Access *access, int part) {
  Jit *j = t->j;
  Value lowest = jit_int(j, (int64_t)part * j->lanes);
  Value end = scalar_int(j, IR_MIN, t->clipped_to, jit_int(j, (int64_t)(part + 1) * j->lanes));
  Value first = index_in_lane(t, load->in[1], lowest);
  Value last = index_in_lane(t, load->in[1], JIT_OP(j, MINUS, end, jit_int(j, 1)));
  Value has_lanes = jit_cast(j, jit_type(end), JIT_IS(j, lowest, LT, end));
  return repeated_load(
      j, access, first,
      JIT_OP(j, MULT, JIT_OP(j, PLUS, JIT_OP(j, MINUS, last, first), jit_int(j, 1)), has_lanes));
}

static Value load_part(Translator *t, const IrNode *load, const Access *access, int part, int parts) {
  Value loaded = t->clipped_to && parts == 1 ? shifted_load(t->j, &t->shifter, load, access) : NULL;
  if (loaded) return loaded;
  bool is_repeated = t->clipped_to && t->j->isa == ISA_AVX512 && rises_slowly(load->in[1], t->code->varying);
  return is_repeated ? load_repeated(t, load, access, part) : memory_load(t->j, access);
}

static Operand load_pack(Translator *t, const IrNode *load, Access access, Operand mask) {
  Jit *j = t->j;
  Operand spaced =
      t->clipped_to ? spaced_load(j, &t->shifter, load, &access, mask, t->clipped_to) : (Operand){0};
  if (spaced.value) return spaced;
  Value loaded[2] = {0};
  for (int part = 0, parts = pack_begin(j, is_narrow(t, load)); part < parts; part++) {
    Access own = pack_access(j, access, mask, part);
    loaded[part] = load_part(t, load, &own, part, parts);
  }
  return pack_of(j, load->type, loaded);
}

static void store_pack(Translator *t, const IrNode *store, Access access, Operand mask) {
  for (int part = 0, parts = pack_begin(t->j, is_narrow(t, store)); part < parts; part++) {
    Access own = pack_access(t->j, access, mask, part);
    memory_store(t->j, &own);
  }
}

static void translate_access(Translator *t, const IrNode *node) {
  Jit *j = t->j;
  Access access = access_of(t, node);
  if (!is_varying(t, node)) {
    node->op == IR_LOAD ? define(t, node, uniform(memory_load(j, &access))) : memory_store(j, &access);
  } else if (node->imm.i & SIMD_SWEEPS && t->clipped_to && can_sweep(j, &access)) {
    translate_sweep(t, node, access);
  } else {
    note_if_leading(t, node, access);
    Operand mask = access.is_private && t->clipped_to ? (Operand){0} : t->mask;
    node->op == IR_LOAD ? define(t, node, load_pack(t, node, access, mask))
                        : store_pack(t, node, access, mask);
  }
}

static void translate_atomic(Translator *t, const IrNode *node) {
  Jit *j = t->j;
  Atomic atomic = {.op = node->op,
                   .is_owned = port_bit(t, t->owned, simd_array(node)),
                   .gives_value = t->code->placement.uses[node->id] > 1};
  if (ir_can_fault(node)) {
    Block usual = j->block;
    atomic.overflow = j->block = jit_block(j);
    fault(t, node->imm.i, usual);
  }
  Value olds[2] = {0};
  for (int part = 0, parts = pack_begin(j, false); part < parts; part++) {
    atomic.access = pack_access(j, access_of(t, node), t->mask, part);
    olds[part] = memory_atomic(j, &atomic);
  }
  if (atomic.gives_value)
    define(t, node, is_varying(t, node) ? pack_of(j, node->type, olds) : uniform(olds[0]));
}

// A conversion in narrow lanes may have been clipped, so it is done again.
static Value detail_in_lane(Translator *t, const IrNode *detail, int part, Value lane) {
  bool converts = detail->op == IR_CONVERT && is_varying(t, detail);
  Value value = lane_of(t->j, pack_part(t->j, operand(t, converts ? detail->in[0] : detail), part), lane);
  return jit_cast(t->j, t->j->scalar[detail->type], value);
}

// Reports the first of the lanes that fail.
static void fail_check(Translator *t, const IrNode *node, Operand failing, Block next) {
  Jit *j = t->j;
  int halves = pack_begin(j, false), parts = failing.varying ? halves : 1;
  for (int part = 0; part < parts; part++) {
    Value mask = pack_part(j, failing, part).value;
    Block after = part + 1 < parts ? jit_if(j, mask_any(j, mask)) : next;
    Value lane = mask_first(j, mask);
    for (int k = 1; k < node->count; k++)
      write_word(j, FRAME(t, details, k - 1), node->in[k]->type, detail_in_lane(t, node->in[k], part, lane));
    fault(t, node->imm.i, after);
  }
}

// Checks wait for the next statement, so that those with only arithmetic between them share one test.
static void settle_checks(Translator *t) {
  Jit *j = t->j;
  if (!t->checks.count) return;
  Operand all = {0};
  VEC_EACH (check, t->checks) all = pack_where(j, all, operand(t, check->in[0]), false);
  Value fails = t->mask.varying ? pack_any(j, pack_where(j, t->mask, all, true))
                                : JIT_UNARY(j, LOGICAL_NEGATE, pack_all(j, all));
  Block after = jit_if(j, jit_rarely(j, fails));
  for (int k = 0; k < t->checks.count; k++) {
    Operand failing = pack_where(j, t->mask, operand(t, t->checks.at[k]->in[0]), true);
    fail_check(t, t->checks.at[k], failing,
               k + 1 < t->checks.count ? jit_if(j, pack_any(j, failing)) : after);
  }
  t->checks.count = 0;
}

static void translate_check(Translator *t, IrNode *node) {
  Jit *j = t->j;
  if (is_varying(t, node->in[0])) {
    VEC_PUSH(j->arena, t->checks, node);
    return;
  }
  settle_checks(t);
  fail_check(t, node, t->mask,
             jit_if(j, jit_rarely(j, JIT_UNARY(j, LOGICAL_NEGATE, operand(t, node->in[0]).value))));
}

static void translate_local(Translator *t, const IrNode *node) {
  Jit *j = t->j;
  Cell cell = node->array->cell;
  Value start = JIT_OP(j, PLUS, jit_read(FRAME(t, scratch, 0)), t->scratch_used);
  define(t, node, uniform(jit_keep(j, jit_bitcast(j, gcc_jit_type_get_pointer(j->cell[cell]), start))));

  // The spare line keeps arrays of a round size out of each other's sets in the cache.
  Value bytes = JIT_OP(j, MULT, operand(t, node->in[0]).value, jit_int(j, cell_bytes(cell)));
  bytes =
      JIT_OP(j, BITWISE_AND, JIT_OP(j, PLUS, bytes, jit_int(j, 2 * CACHE_LINE - 1)), jit_int(j, -CACHE_LINE));
  t->scratch_used = JIT_OP(j, PLUS, t->scratch_used, bytes);
  Block after =
      jit_if(j, jit_rarely(j, JIT_IS(j, t->scratch_used, GT, jit_read(FRAME(t, scratch_bytes, 0)))));
  jit_assign(j, FRAME(t, details, 0), t->scratch_used);
  fault(t, CPU_NEEDS_SCRATCH, after);
}

// ---- Control

static void prefetch(Translator *t) {
  const Simd *simd = &t->code->simd;
  if (!t->leading.count) return;
  pack_begin(t->j, false);
  Block after = jit_if(t->j, jit_rarely(t->j, prefetches(t)));
  VEC_EACH (access, t->leading)
    memory_prefetch(t->j, &access, simd->has_loops ? LEVEL_PREFETCH_BYTES : ROW_PREFETCH_BYTES,
                    simd->has_loops ? simd->widest_strip : 0);
  jit_end(t->j, after);
}

// All that is read of this round is copied before any carry changes. Gives whether to go on, or NULL for yes.
static Value end_round(Translator *t, const IrLoop *loop, IrNodes carries) {
  Jit *j = t->j;
  Operand again = loop->again ? operand(t, loop->again) : (Operand){0};
  Value goes_on = NULL;
  if (loop->again)
    goes_on = again.varying ? pack_any(j, pack_where(j, t->mask, again, false)) : jit_keep(j, again.value);
  Operand *next = ARENA_NEW(j->arena, Operand, carries.count);
  for (int k = 0; k < carries.count; k++)
    next[k] = copy_for(t, carries.at[k], operand(t, carries.at[k]->in[1]));
  for (int k = 0; k < carries.count; k++) define(t, carries.at[k], next[k]);
  define(t, loop->counter[0], uniform(JIT_OP(j, PLUS, operand(t, loop->counter[0]).value, jit_int(j, 1))));
  return goes_on;
}

static void translate_loop(Translator *t, const Step *step) {
  Jit *j = t->j;
  const IrNode *node = step->node, *counter = node->loop->counter[0];
  IrNodes carries = {0};
  VEC_EACH (carry, node->loop->carries)
    if (t->code->placement.uses[carry->id]) VEC_PUSH(j->arena, carries, carry);
  VEC_EACH (carry, carries) declare(t, carry, operand(t, carry->in[0]));
  declare(t, counter, uniform(jit_int(j, 0)));
  Value round = operand(t, counter).value, count = node->count ? operand(t, node->in[0]).value : NULL;
  Block top = jit_block(j), after = jit_block(j);
  if (count) jit_leave_unless(j, JIT_IS(j, round, LT, count), after);
  jit_jump(j, top, top);

  Accesses outer = t->leading;
  t->leading = (Accesses){0};
  translate_steps(t, &step->body);
  prefetch(t);
  t->leading = outer;

  Value goes_on = end_round(t, node->loop, carries);
  if (goes_on) jit_leave_unless(j, goes_on, after);
  if (count) jit_leave_unless(j, JIT_IS(j, round, LT, count), after);
  jit_jump(j, top, after);
}

// Values that outlive a branch start as zeros, or GCC would carry each one round the enclosing loops.
static void declare_escapes(Translator *t, const Steps *steps) {
  VEC_EACH (step, *steps) {
    const IrNode *node = step->node;
    if (!node) declare_escapes(t, &step->body);
    if (!node || node->op == IR_RAMP || node->op == IR_REBASE) continue;
    if (t->code->placement.escapes[node->id] && !t->variables[node->id][0])
      declare(t, node, (Operand){.type = node->type, .value = jit_const(t->j, node->type, (Word){0})});
  }
}

// Would the steps do harm if they ran with no lane active?
static bool needs_a_lane(const Translator *t, const Steps *steps) {
  VEC_EACH (step, *steps) {
    const IrNode *node = step->node;
    if (!node ? needs_a_lane(t, &step->body) : node->loop || node->op == IR_CHECK) return true;
    if (node && ir_is_access(node) && (simd_array(node)->op == IR_LOCAL || !is_varying(t, node->in[1])))
      return true;
  }
  return false;
}

static void translate_branch(Translator *t, const Step *step) {
  Jit *j = t->j;
  Operand condition = operand(t, step->condition);
  Translator outside = *t;
  Value taken = NULL;
  if (condition.varying) {
    bool clips = step->condition->op == IR_PREFIX && !step->negated;
    t->mask = pack_where(j, t->mask, condition, step->negated);
    t->clipped_to = clips && t->clipped_to ? operand(t, step->condition->in[0]).value : NULL;
    if (!clips && (step->cost >= WORTH_SKIPPING || needs_a_lane(t, &step->body)))
      taken = pack_any(j, t->mask);
  } else {
    taken = step->negated ? JIT_UNARY(j, LOGICAL_NEGATE, condition.value) : condition.value;
  }
  if (taken) declare_escapes(t, &step->body);
  Block after = taken ? jit_if(j, taken) : NULL;
  translate_steps(t, &step->body);
  if (taken) jit_end(j, after);
  t->mask = outside.mask;
  t->clipped_to = outside.clipped_to;
}

static void translate_step(Translator *t, const Step *step) {
  IrNode *node = step->node;
  if (!node || (ir_is_statement(node) && node->op != IR_CHECK)) settle_checks(t);
  if (!node) {
    translate_branch(t, step);
  } else if (node->op == IR_FOR) {
    translate_loop(t, step);
  } else if (node->op == IR_CHECK) {
    translate_check(t, node);
  } else if (node->op == IR_LOCAL) {
    translate_local(t, node);
  } else if (ir_is_atomic(node)) {
    translate_atomic(t, node);
  } else if (ir_is_access(node)) {
    translate_access(t, node);
  } else {
    define(t, node, compute(t, node));
  }
}

static void translate_steps(Translator *t, const Steps *steps) {
  Shifter outer = t->shifter;
  t->shifter = (Shifter){.code = t->code, .steps = steps};
  VEC_EACH (step, *steps) translate_step(t, step);
  settle_checks(t);
  t->shifter = outer;
}

// ---- The function

static void read_param(Translator *t, const IrNode *param) {
  Jit *j = t->j;
  SimdInput input = t->code->simd.inputs.at[param->imm.i];
  Variable word = input.what == INPUT_LOW        ? FRAME(t, low, input.index)
                  : input.what == INPUT_HIGH     ? FRAME(t, high, input.index)
                  : input.what == INPUT_PREFETCH ? FRAME(t, prefetch, 0)
                  : input.what == INPUT_STRIP    ? FRAME(t, strip, 0)
                                                 : jit_index(j, t->packed, jit_int(j, input.index));
  Type type = param->array ? gcc_jit_type_get_pointer(j->cell[param->array->cell]) : j->scalar[param->type];
  define(t, param, uniform(read_word(j, type, word)));
}

static void write_results(Translator *t) {
  Jit *j = t->j;
  const IrNodes *results = &t->code->function->results;
  Value words = read_word(j, jit_type(t->frame), FRAME(t, results, 0));
  for (int k = 0; k < results->count; k++) {
    Operand result = operand(t, results->at[k]);
    Value total = result.varying ? pack_reduce(j, result, t->code->reductions[k]) : result.value;
    write_word(j, jit_index(j, words, jit_int(j, k)), results->at[k]->type, total);
  }
}

static void translate_code(Jit *j, const Lowered *code, Value packed, Value frame) {
  int nodes = code->function->nodes.count;
  Translator t = {.j = j,
                  .code = code,
                  .packed = packed,
                  .frame = frame,
                  .operands = ARENA_NEW(j->arena, Operand, nodes),
                  .variables = arena_alloc(j->arena, sizeof *t.variables * (size_t)nodes),
                  .clipped_to = jit_int(j, code->simd.lanes),
                  .scratch_used = jit_int(j, 0)};
  j->halves = code->halves;
  j->lane_bytes = code->lane_bytes;
  t.stream = jit_keep(j, jit_read(FRAME(&t, stream, 0)));
  t.prefetch = jit_keep(j, jit_read(FRAME(&t, prefetch, 0)));
  t.owned = jit_keep(j, jit_read(FRAME(&t, owned, 0)));
  VEC_EACH (param, code->function->params)
    if (code->placement.uses[param->id]) read_param(&t, param);
  translate_steps(&t, &code->placement.body);
  write_results(&t);
  finish(j, true);
}

static void leave_unless_rows_are_short(Jit *j, const Lowered *code, Value packed, Block to) {
  VEC_EACH (length, code->row_lengths)
    for (int k = 0; k < code->bindings.count; k++)
      if (code->bindings.at[k].param == length->imm.i)
        jit_leave_unless(
            j, JIT_IS(j, jit_read(jit_index(j, packed, jit_int(j, k))), LT, jit_int(j, SIMD_SHORT_ROW)), to);
}

void translate(Jit *j, const Lowered *code) {
  Type words = gcc_jit_type_get_pointer(j->scalar[IR_I64]);
  gcc_jit_param *params[] = {gcc_jit_context_new_param(j->context, NULL, words, "packed"),
                             gcc_jit_context_new_param(j->context, NULL, words, "frame")};
  j->function = gcc_jit_context_new_function(j->context, NULL, GCC_JIT_FUNCTION_EXPORTED, j->scalar[IR_BOOL],
                                             CPU_ENTRY, COUNT_OF(params), params, false);
  j->block = jit_block(j);
  Value packed = gcc_jit_param_as_rvalue(params[0]), frame = gcc_jit_param_as_rvalue(params[1]);
  if (code->for_short_rows) {
    Block long_rows = jit_block(j);
    leave_unless_rows_are_short(j, code, packed, long_rows);
    translate_code(j, code->for_short_rows, packed, frame);
    j->block = long_rows;
  }
  translate_code(j, code, packed, frame);
}
