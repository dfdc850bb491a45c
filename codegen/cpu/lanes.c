// Masks, and moving between vectors and their lanes.
//
// With AVX-512 a mask is an integer in a mask register. Below that it is a vector of all-ones and all-zeros
// lanes.
#include "codegen/cpu/ops.h"

const char *lane_suffix(Jit *j, IrType type) { return type == IR_F32 || j->is_narrow ? "ps" : "pd"; }

const char *int_suffix(Jit *j) {
  return j->form->lane_bytes == 8 ? "q" : j->form->lane_bytes == 4 ? "d" : "w";
}

Value vector_instruction(Jit *j, Type result, const char *name, Value a, Value b) {
  // SSE2 overwrites its first operand, and faults on memory that is not aligned.
  if (j->isa == ISA_SSE2)
    return jit_asm(j, result, text_format(j->arena, "%s %%%d,%%0", name, b ? 2 : 1), b ? "=x 0 x" : "=x x",
                   VALUES(a, b));
  bool gives_mask = j->isa == ISA_AVX512 && result == j->vector[IR_BOOL];
  const char *text = text_format(j->arena, "v%s %s%%1,%%0", name, b ? "%2," : "");
  return jit_asm(j, result, text, gives_mask ? "=k v vm" : b ? "=v v vm" : "=v v", VALUES(a, b));
}

// ---- From scalars

Value vector_from_lanes(Jit *j, Type vector, Value *lanes) {
  return jit_keep(j,
                  gcc_jit_context_new_rvalue_from_vector(j->context, NULL, vector, (size_t)j->lanes, lanes));
}

Value vector_splat(Jit *j, Type vector, Value scalar) {
  Value lanes[MOST_LANES];
  for (int k = 0; k < j->lanes; k++) lanes[k] = scalar;
  return vector_from_lanes(j, vector, lanes);
}

Value vector_int(Jit *j, int64_t value) {
  return vector_splat(j, j->vector[IR_I64], jit_number(j, j->form->lane[IR_I64], value));
}

static Value spell_ramp(Jit *j, Operand ramp) {
  Value lanes[MOST_LANES];
  Type type = j->vector[IR_I64], lane = j->form->lane[IR_I64];
  for (int k = 0; k < j->lanes; k++) lanes[k] = jit_number(j, lane, k);
  Value strides = vector_splat(j, type, jit_cast(j, lane, ramp.stride));
  Value offsets = JIT_OP(j, MULT, vector_from_lanes(j, type, lanes), strides);
  return JIT_OP(j, PLUS, vector_splat(j, type, jit_cast(j, lane, ramp.base)), offsets);
}

static Value splat_bool(Jit *j, Value truth) {
  Type mask = j->vector[IR_BOOL];
  Type element = j->isa == ISA_AVX512 ? mask : j->form->lane[IR_I64];
  Value ones = JIT_UNARY(j, MINUS, jit_cast(j, element, truth));
  return j->isa == ISA_AVX512 ? ones : vector_splat(j, mask, ones);
}

Value vector_of(Jit *j, Operand operand) {
  if (operand.varying) return operand.value ? operand.value : spell_ramp(j, operand);
  if (operand.type == IR_BOOL) return splat_bool(j, operand.value);
  return vector_splat(j, j->vector[operand.type], jit_cast(j, j->form->lane[operand.type], operand.value));
}

// ---- Masks

static char mask_suffix(Jit *j) { return j->lanes == 8 ? 'b' : j->lanes == 16 ? 'w' : 'd'; }

Value mask_logic(Jit *j, IrOp op, Value a, Value b) {
  if (j->isa != ISA_AVX512) return scalar_int(j, op, a, b);
  // Left to itself, GCC moves masks through general registers.
  const char *text =
      text_format(j->arena, "k%s%c %s%%1,%%0", ir_ops[op].name, mask_suffix(j), b ? "%2," : "");
  return jit_asm(j, j->vector[IR_BOOL], text, b ? "=k k k" : "=k k", VALUES(a, b));
}

Value mask_both(Jit *j, Value mask, Value other) { return mask ? mask_logic(j, IR_AND, mask, other) : other; }

Value mask_prefix(Jit *j, Value count) {
  if (j->isa == ISA_AVX512) {
    Value ones = jit_number(j, j->u32, -1);
    Value bits = jit_asm(j, j->u32, "bzhi %2,%1,%0", "=r r r cc", VALUES(ones, jit_cast(j, j->u32, count)));
    return jit_keep(j, jit_cast(j, j->vector[IR_BOOL], bits));
  }
  // SSE2 compares only 32-bit lanes, so a wide lane has the same number in both halves.
  Type element = j->form->lane[IR_I64];
  int64_t halves = j->is_narrow ? 1 : 0x100000001;
  Value lanes[MOST_LANES];
  for (int k = 0; k < j->lanes; k++) lanes[k] = jit_number(j, element, k * halves);
  Value counts = jit_cast(j, element, JIT_OP(j, MULT, count, jit_int(j, halves)));
  Type mask = j->vector[IR_BOOL];
  return vector_instruction(j, mask, "pcmpgtd", vector_splat(j, mask, counts),
                            vector_from_lanes(j, mask, lanes));
}

static Value all_bits(Jit *j) { return jit_number(j, j->u32, ((int64_t)1 << j->lanes) - 1); }

static Value mask_bits(Jit *j, Value mask) {
  if (!mask) return all_bits(j);
  if (j->isa == ISA_AVX512) return jit_cast(j, j->u32, mask);
  const char *text =
      text_format(j->arena, "%smovmsk%s %%1,%%0", j->isa == ISA_AVX2 ? "v" : "", lane_suffix(j, IR_BOOL));
  return jit_asm(j, j->u32, text, "=r x", VALUES(mask));
}

Value mask_any(Jit *j, Value mask) { return JIT_IS(j, mask_bits(j, mask), NE, jit_number(j, j->u32, 0)); }

Value mask_all(Jit *j, Value mask) {
  if (j->isa != ISA_AVX512) return JIT_IS(j, mask_bits(j, mask), EQ, all_bits(j));
  const char *text = text_format(j->arena, "kortest%c %%1,%%1", mask_suffix(j));
  return jit_asm(j, j->scalar[IR_BOOL], text, "=@ccc k", VALUES(mask));
}

static Value lowest_bit(Jit *j, Value bits) {
  return jit_cast(j, j->scalar[IR_I64], jit_builtin(j, "__builtin_ctz", VALUES(bits)));
}

Value mask_first(Jit *j, Value mask) { return mask ? lowest_bit(j, mask_bits(j, mask)) : jit_int(j, 0); }

Value mask_narrowed(Jit *j, Value mask) {
  if (j->is_narrow) return mask;
  const char *text =
      j->isa == ISA_SSE2 ? "pshufd $0x88,%1,%0" : "vextractf128 $1,%1,%0; vshufps $0x88,%0,%x1,%0";
  return jit_asm(j, j->vector_i32, text, "=&x x", VALUES(mask));
}

Value mask_widened(Jit *j, Value narrow) {
  if (j->is_narrow) return narrow;
  return vector_instruction(j, j->vector[IR_BOOL], j->isa == ISA_SSE2 ? "pshufd $0x50," : "pmovsxdq", narrow,
                            NULL);
}

Value vector_select(Jit *j, IrType type, Value mask, Value yes, Value no) {
  if (type == IR_BOOL)
    return mask_logic(j, IR_XOR, no, mask_logic(j, IR_AND, mask, mask_logic(j, IR_XOR, yes, no)));
  const char *suffix = lane_suffix(j, type);
  if (j->isa == ISA_AVX512) {
    const char *name = j->form->lane_bytes == 2 ? "pblendmw" : text_format(j->arena, "blendm%s", suffix);
    return jit_asm(j, j->vector[type], text_format(j->arena, "v%s %%2,%%1,%%0%%{%%3%%}", name), "=v v vm Yk",
                   VALUES(no, yes, mask));
  }
  if (type == IR_F32) mask = mask_narrowed(j, mask);
  if (j->isa == ISA_AVX2)
    return jit_asm(j, j->vector[type], text_format(j->arena, "vblendv%s %%3,%%2,%%1,%%0", suffix),
                   "=x x xm x", VALUES(no, yes, mask));
  yes = jit_bitcast(j, jit_type(mask), yes);
  no = jit_bitcast(j, jit_type(mask), no);
  Value changes = JIT_OP(j, BITWISE_AND, mask, JIT_OP(j, BITWISE_XOR, yes, no));
  return jit_bitcast(j, j->vector[type], JIT_OP(j, BITWISE_XOR, no, changes));
}

// ---- Lane by lane

static Variable lane_array(Jit *j, IrType type) {
  Variable array = jit_variable(
      j, gcc_jit_context_new_array_type(j->context, NULL, j->form->lane[type], j->lanes), "lanes");
  gcc_jit_lvalue_set_alignment(array, (unsigned)isa_vector_bytes(j->isa));
  return array;
}

static Variable as_vector(Jit *j, IrType type, Variable array) {
  return jit_at(j, j->vector[type], jit_address(j, jit_read(array), jit_int(j, 0)));
}

Operand spilled(Jit *j, Operand operand) {
  if (!operand.varying || !operand.value || operand.lanes || operand.type == IR_BOOL) return operand;
  Variable array = lane_array(j, operand.type);
  jit_assign(j, as_vector(j, operand.type, array), operand.value);
  // The empty instruction makes GCC read the lanes from memory, which is quicker than extracting each.
  jit_asm_into(j, array, "", "+m", (const Value[]){NULL}, false);
  operand.lanes = jit_read(array);
  return operand;
}

Value lane_of(Jit *j, Operand operand, Value lane) {
  if (!operand.varying) return operand.value;
  if (!operand.value) return JIT_OP(j, PLUS, operand.base, JIT_OP(j, MULT, operand.stride, lane));
  if (operand.type == IR_BOOL) {
    Value shifted = JIT_OP(j, RSHIFT, jit_cast(j, jit_type(lane), mask_bits(j, operand.value)), lane);
    return JIT_IS(j, JIT_OP(j, BITWISE_AND, shifted, jit_int(j, 1)), NE, jit_int(j, 0));
  }
  return jit_keep(
      j, jit_cast(j, j->scalar[operand.type], jit_read(jit_index(j, spilled(j, operand).lanes, lane))));
}

LaneLoop lanes_begin(Jit *j, Value mask, IrType result) {
  LaneLoop loop = {
      .left = jit_variable(j, j->u32, "left"), .test = jit_block(j), .after = jit_block(j), .type = result};
  if (result != IR_VOID) {
    loop.results = lane_array(j, result);
    Value zeros = vector_splat(j, j->vector[result], jit_number(j, j->form->lane[result], 0));
    jit_assign(j, as_vector(j, result, loop.results), zeros);
  }
  jit_assign(j, loop.left, mask_bits(j, mask));
  jit_jump(j, loop.test, loop.test);
  jit_leave_unless(j, JIT_IS(j, jit_read(loop.left), NE, jit_number(j, j->u32, 0)), loop.after);
  loop.lane = jit_keep(j, lowest_bit(j, jit_read(loop.left)));
  return loop;
}

Value lanes_end(Jit *j, const LaneLoop *loop, Value result) {
  if (loop->results)
    jit_assign(j, jit_index(j, jit_read(loop->results), loop->lane),
               jit_cast(j, j->form->lane[loop->type], result));
  Value left = jit_read(loop->left);
  jit_assign(j, loop->left, JIT_OP(j, BITWISE_AND, left, JIT_OP(j, MINUS, left, jit_number(j, j->u32, 1))));
  jit_jump(j, loop->test, loop->after);
  return loop->results ? jit_load(j, j->vector[loop->type], as_vector(j, loop->type, loop->results)) : NULL;
}
