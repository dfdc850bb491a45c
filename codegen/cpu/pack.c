// A varying value fills one register or two. Two give an inner loop a second chain of work to overlap with
// the first, and let 32-bit lanes fill their registers in code that also has 64-bit ones.
#include "codegen/cpu/ops.h"

static bool is_narrow_type(IrType type) { return type == IR_F32 || type == IR_BOOL; }
static bool is_whole(const Jit *j, IrType type) { return j->lane_bytes < 8 && is_narrow_type(type); }

int pack_begin(Jit *j, bool is_narrow) {
  jit_use(j, j->lane_bytes == 2 || (j->lane_bytes == 4 && is_narrow));
  return j->is_narrow || j->halves < 2 ? 1 : 2;
}

int pack_begin_for(Jit *j, IrType type) { return pack_begin(j, is_narrow_type(type)); }

// ---- Between whole registers and halves

static Value half_of(Jit *j, Type half, Value whole, int part) {
  static const char *const upper[] = {NULL, "pshufd $0xee,%1,%0", "vextractf128 $1,%1,%0",
                                      "vextractf32x8 $1,%1,%0"};
  return jit_asm(j, half, part ? upper[j->isa] : "", part ? "=v v" : "=v 0", VALUES(whole));
}

Value halves_joined(Jit *j, Type whole, Value low, Value high) {
  static const char *const insert[] = {NULL, "movlhps %2,%0", "vinsertf128 $1,%2,%t1,%0",
                                       "vinsertf32x8 $1,%2,%g1,%0"};
  return jit_asm(j, whole, insert[j->isa], j->isa == ISA_SSE2 ? "=x 0 x" : "=v v v", VALUES(low, high));
}

static Value half_of_mask(Jit *j, Value whole, int part) {
  if (j->isa != ISA_AVX512) return mask_widened(j, half_of(j, j->vector_i32, whole, part));
  return jit_asm(j, j->vector[IR_BOOL], part ? "kshiftrw $8,%1,%0" : "", part ? "=k k" : "=k 0",
                 VALUES(whole));
}

static Value masks_joined(Jit *j, Value low, Value high) {
  Type whole = j->forms[true].vector[IR_BOOL];
  if (j->isa == ISA_AVX512) return jit_asm(j, whole, "kunpckbw %1,%2,%0", "=k k k", VALUES(low, high));
  return halves_joined(j, whole, mask_narrowed(j, low), mask_narrowed(j, high));
}

Operand pack_part(Jit *j, Operand pack, int part) {
  if (!pack.varying || j->is_narrow) return pack;
  if (pack.base && part)
    pack.base = JIT_OP(j, PLUS, pack.base, JIT_OP(j, MULT, pack.stride, jit_int(j, j->lanes)));
  else if (is_whole(j, pack.type))
    pack.value = pack.type == IR_BOOL ? half_of_mask(j, pack.value, part)
                                      : half_of(j, j->vector[IR_F32], pack.value, part);
  else if (pack.type == IR_I64 && !pack.base && !pack.upper && j->lane_bytes == 4)
    pack.value = vector_instruction(j, j->vector[IR_I64], "pmovsxdq",
                                    half_of(j, j->vector_i32, pack.value, part), NULL);
  else if (part)
    pack.value = pack.upper;
  return pack;
}

Operand pack_of(Jit *j, IrType type, const Value parts[2]) {
  Operand pack = {.type = type, .varying = true, .value = parts[0], .upper = parts[1]};
  if (j->is_narrow || !is_whole(j, type)) return pack;
  pack.value = type == IR_BOOL ? masks_joined(j, parts[0], parts[1])
                               : halves_joined(j, j->forms[true].vector[IR_F32], parts[0], parts[1]);
  pack.upper = NULL;
  return pack;
}

// ---- Operations

Operand pack_copy(Jit *j, Operand operand, bool is_narrow) {
  Value parts[2] = {0};
  for (int part = 0, count = pack_begin(j, is_narrow || is_narrow_type(operand.type)); part < count; part++)
    parts[part] = jit_keep(j, vector_of(j, pack_part(j, operand, part)));
  return pack_of(j, operand.type, parts);
}

static Value upper_prefix(Jit *j, Value count) {
  return mask_prefix(j, scalar_int(j, IR_MAX, JIT_OP(j, MINUS, count, jit_int(j, j->lanes)), jit_int(j, 0)));
}

Operand pack_op(Jit *j, const IrNode *node, const Operand *in, Operand mask, bool is_narrow) {
  IrOp op = node->op;
  IrType type = node->type;
  Value parts[2] = {0};
  for (int part = 0, count = pack_begin(j, is_narrow); part < count; part++) {
    Operand operands[3] = {0};
    for (int k = 0; k < ir_ops[op].arity; k++) operands[k] = pack_part(j, in[k], part);
    if (op == IR_PREFIX)
      parts[part] = part ? upper_prefix(j, in->value) : mask_prefix(j, in->value);
    else
      parts[part] = vector_op(j, op, type, operands, pack_part(j, mask, part).value);
  }
  return pack_of(j, type, parts);
}

Operand pack_where(Jit *j, Operand mask, Operand condition, bool negated) {
  Value parts[2] = {0};
  for (int part = 0, count = pack_begin(j, true); part < count; part++) {
    Value holds = pack_part(j, condition, part).value;
    parts[part] =
        mask_both(j, pack_part(j, mask, part).value, negated ? mask_logic(j, IR_NOT, holds, NULL) : holds);
  }
  return pack_of(j, IR_BOOL, parts);
}

Value pack_any(Jit *j, Operand mask) {
  return mask_any(j, pack_begin(j, true) == 1 ? mask.value : mask_logic(j, IR_OR, mask.value, mask.upper));
}

Value pack_all(Jit *j, Operand mask) {
  return mask_all(j, pack_begin(j, true) == 1 ? mask.value : mask_logic(j, IR_AND, mask.value, mask.upper));
}

// A register whose lowest `bytes` are the next `bytes` of this one.
static Value moved_down(Jit *j, Value vector, int bytes) {
  if (bytes < 16)
    return vector_instruction(j, jit_type(vector), bytes == 8 ? "pshufd $0xee," : "pshufd $1,", vector, NULL);
  const char *text = bytes == 32 ? "vextractf64x4 $1,%1,%t0" : "vextractf128 $1,%t1,%x0";
  return jit_asm(j, jit_type(vector), text, "=x x", VALUES(vector));
}

static Value combined(Jit *j, IrOp op, IrType type, Value a, Value b) {
  Operand in[3] = {{.type = type, .varying = true, .value = a}, {.type = type, .varying = true, .value = b}};
  return vector_op(j, op, type, in, NULL);
}

Value pack_reduce(Jit *j, Operand pack, IrReduction reduction) {
  IrOp op = ir_reduction_op(reduction);
  IrType type = pack.type;
  pack = pack_copy(j, pack, false);
  Value vector = pack.upper ? combined(j, op, type, pack.value, pack.upper) : pack.value;
  if (type == IR_BOOL) return op == IR_OR ? mask_any(j, vector) : mask_all(j, vector);
  for (int lanes = j->lanes / 2; lanes; lanes /= 2)
    vector = combined(j, op, type, vector, moved_down(j, vector, lanes * (type == IR_F32 ? 4 : 8)));
  if (type != IR_I64) return jit_asm(j, j->scalar[type], "", "=v 0", VALUES(vector));
  return jit_asm(j, j->scalar[type], j->isa == ISA_SSE2 ? "movq %1,%0" : "vmovq %x1,%0", "=r v",
                 VALUES(vector));
}

Access pack_access(Jit *j, Access access, Operand mask, int part) {
  access.subscript = pack_part(j, access.subscript, part);
  access.value = pack_part(j, access.value, part);
  access.mask = pack_part(j, mask, part).value;
  return access;
}
