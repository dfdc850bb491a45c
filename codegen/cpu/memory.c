// Loads, stores and atomics. A lane that is masked off touches no memory but the thread's own.
#include "codegen/cpu/ops.h"

static IrType value_type(const Access *access) { return ir_cell_type(access->cell); }

static bool is_dense(const Access *access) {
  return access->subscript.base && ir_is_int(access->subscript.node->in[1], 1);
}

static Value load_cell(Jit *j, Cell cell, Variable place) {
  return jit_keep(j, jit_cast(j, j->scalar[ir_cell_type(cell)], jit_read(place)));
}

static Variable cell_in_lane(Jit *j, const Access *access, Value lane) {
  return jit_index(j, access->array, lane_of(j, access->subscript, lane));
}

// The consecutive cells of a dense access, as one operand.
static Variable dense_cells(Jit *j, const Access *access) {
  Type cells = cell_bytes(access->cell) == 8 || access->cell == CELL_F32
                   ? j->vector[value_type(access)]
                   : gcc_jit_context_new_array_type(j->context, NULL, j->cell[access->cell], j->lanes);
  return jit_at(j, cells, jit_address(j, access->array, access->subscript.base));
}

static bool is_widened(Cell cell) { return cell == CELL_I32 || cell == CELL_U8; }

static Value mask_or_all(Jit *j, Value mask) {
  return mask ? mask : vector_of(j, (Operand){.type = IR_BOOL, .value = jit_const(j, IR_BOOL, (Word){1})});
}

// The mask as AVX2 wants it for cells of that size.
static Value mask_for(Jit *j, Cell cell, Value mask) {
  return cell_bytes(cell) == 4 ? mask_narrowed(j, mask) : mask;
}

// ---- Loads

static Value load_lanes(Jit *j, const Access *access) {
  LaneLoop loop = lanes_begin(j, access->mask, value_type(access));
  return lanes_end(j, &loop, load_cell(j, access->cell, cell_in_lane(j, access, loop.lane)));
}

static Value load_whole(Jit *j, const Access *access) {
  Type type = j->vector[value_type(access)];
  Value cells = jit_read(dense_cells(j, access));
  if (is_widened(access->cell))
    return jit_asm(j, type, access->cell == CELL_I32 ? "vpmovsxdq %1,%0" : "vpmovzxbq %1,%0", "=v m",
                   VALUES(cells));
  Variable loaded = jit_variable(j, type, NULL);
  jit_assign(j, loaded, cells);
  return jit_read(loaded);
}

static Value load_dense(Jit *j, const Access *access) {
  Type type = j->vector[value_type(access)];
  const char *suffix = lane_suffix(j, value_type(access));
  if (j->isa == ISA_SSE2 && is_widened(access->cell)) return load_lanes(j, access);
  if (!access->mask || access->is_private) return load_whole(j, access);

  Value cells = jit_read(dense_cells(j, access));
  if (j->isa == ISA_AVX512) {
    const char *name = access->cell == CELL_I32  ? "pmovsxdq"
                       : access->cell == CELL_U8 ? "pmovzxbq"
                                                 : text_format(j->arena, "movu%s", suffix);
    return jit_asm(j, type, text_format(j->arena, "v%s %%1,%%0%%{%%2%%}%%{z%%}", name), "=v m Yk",
                   VALUES(cells, access->mask));
  }
  if (j->isa == ISA_AVX2 && !is_widened(access->cell))
    return jit_asm(j, type, text_format(j->arena, "vmaskmov%s %%1,%%2,%%0", suffix), "=x m x",
                   VALUES(cells, mask_for(j, access->cell, access->mask)));

  Variable loaded = jit_variable(j, type, NULL);
  Block after = jit_if(j, mask_all(j, access->mask));
  jit_assign(j, loaded, load_whole(j, access));
  after = jit_else(j, after);
  jit_assign(j, loaded, load_lanes(j, access));
  jit_end(j, after);
  return jit_read(loaded);
}

static Value gather(Jit *j, const Access *access) {
  int bytes = cell_bytes(access->cell);
  const char *pattern =
      j->isa == ISA_AVX512
          ? "kmovb %%3,%%%%k7; vxorps %%x0,%%x0,%%x0; vgatherq%s (%%1,%%2,%d),%%0%%{%%%%k7%%}"
          : "vmovaps %%3,%%%%%3$cmm15; vxorps %%x0,%%x0,%%x0; vgatherq%1$s %%%%%3$cmm15,(%%1,%%2,%2$d),%%0";
  const char *text = text_format(j->arena, pattern, bytes == 4 ? "ps" : "pd", bytes, bytes == 4 ? 'x' : 'y');
  Value mask = mask_or_all(j, access->mask);
  if (j->isa == ISA_AVX2) mask = mask_for(j, access->cell, mask);
  Variable cells =
      jit_variable(j, access->cell == CELL_I32 ? j->vector_i32 : j->vector[value_type(access)], NULL);
  jit_asm_into(j, cells, text, j->isa == ISA_AVX512 ? "=&v r v k k7" : "=&x r x x xmm15",
               VALUES(access->array, vector_of(j, access->subscript), mask), true);
  if (access->cell != CELL_I32) return jit_read(cells);
  return vector_instruction(j, j->vector[IR_I64], "pmovsxdq", jit_read(cells), NULL);
}

Value memory_load(Jit *j, const Access *access) {
  if (!access->subscript.varying) return load_cell(j, access->cell, cell_in_lane(j, access, NULL));
  if (is_dense(access)) return load_dense(j, access);
  return j->isa >= ISA_AVX2 && access->cell != CELL_U8 ? gather(j, access) : load_lanes(j, access);
}

// ---- Stores

static void store_cell(Jit *j, const Access *access, Value lane) {
  Value value = jit_cast(j, j->cell[access->cell], lane_of(j, access->value, lane));
  jit_assign(j, cell_in_lane(j, access, lane), value);
}

static void store_lanes(Jit *j, const Access *access) {
  LaneLoop loop = lanes_begin(j, access->mask, IR_VOID);
  store_cell(j, access, loop.lane);
  lanes_end(j, &loop, NULL);
}

static void store_with_avx512(Jit *j, const Access *access, Value value) {
  const char *name = access->cell == CELL_I32 ? "pmovqd"
                     : access->cell == CELL_U8
                         ? "pmovqb"
                         : text_format(j->arena, "movu%s", lane_suffix(j, value_type(access)));
  const char *text = text_format(j->arena, "v%s %%1,%%0%%{%%2%%}", name);
  jit_asm_into(j, dense_cells(j, access), text, "+m v Yk", VALUES(value, mask_or_all(j, access->mask)),
               false);
}

static void store_cached(Jit *j, const Access *access, Value value) {
  if (is_widened(access->cell) || (access->mask && j->isa == ISA_AVX512 && !access->is_private)) {
    j->isa == ISA_AVX512 ? store_with_avx512(j, access, value) : store_lanes(j, access);
    return;
  }
  if (access->mask && access->is_private)
    value = vector_select(j, value_type(access), access->mask, value, load_whole(j, access));
  if (!access->mask || access->is_private) {
    jit_assign(j, dense_cells(j, access), value);
    return;
  }
  // AVX2's masked store is very slow on some processors.
  Block after = jit_if(j, mask_all(j, access->mask));
  jit_assign(j, dense_cells(j, access), value);
  after = jit_else(j, after);
  store_lanes(j, access);
  jit_end(j, after);
}

static void store_dense(Jit *j, const Access *access) {
  Value value = vector_of(j, access->value);
  int bytes = j->lanes * cell_bytes(access->cell);
  if (!access->streams || is_widened(access->cell) || bytes < 16) {
    store_cached(j, access, value);
    return;
  }
  Block cached = jit_if(j, access->streams);
  Value address = jit_bitcast(j, j->scalar[IR_I64], jit_address(j, access->array, access->subscript.base));
  jit_leave_unless(j, JIT_IS(j, JIT_OP(j, BITWISE_AND, address, jit_int(j, bytes - 1)), EQ, jit_int(j, 0)),
                   cached);
  if (access->mask) jit_leave_unless(j, mask_all(j, access->mask), cached);
  const char *text = j->isa == ISA_SSE2 ? "movntps %1,%0" : "vmovntps %1,%0";
  jit_asm_into(j, dense_cells(j, access), text, "=m v", VALUES(value), false);
  Block after = jit_else(j, cached);
  store_cached(j, access, value);
  jit_end(j, after);
}

static void scatter(Jit *j, const Access *access) {
  Value value = vector_of(j, access->value);
  if (access->cell == CELL_I32) value = vector_instruction(j, j->vector_i32, "pmovqd", value, NULL);
  int bytes = cell_bytes(access->cell);
  const char *text =
      text_format(j->arena, "vscatterq%s %%3,(%%1,%%2,%d)%%{%%0%%}", bytes == 4 ? "ps" : "pd", bytes);
  Variable spent_mask = jit_variable(j, j->vector[IR_BOOL], NULL);
  jit_asm_into(j, spent_mask, text, "=Yk r v v 0",
               VALUES(access->array, vector_of(j, access->subscript), value, mask_or_all(j, access->mask)),
               true);
}

void memory_store(Jit *j, const Access *access) {
  if (!access->subscript.varying && !access->value.varying)
    store_cell(j, access, NULL);
  else if (is_dense(access))
    store_dense(j, access);
  else if (j->isa == ISA_AVX512 && access->cell != CELL_U8 && access->subscript.varying)
    scatter(j, access);
  else
    store_lanes(j, access);
}

// ---- Atomics

static Value updated_value(Jit *j, const Atomic *atomic, Value old) {
  if (atomic->op == IR_ATOMIC_SWAP) return atomic->value;
  IrOp op = atomic->op == IR_ATOMIC_ADD ? IR_ADD : atomic->op == IR_ATOMIC_MIN ? IR_MIN : IR_MAX;
  Value updated =
      scalar_op(j, op, ir_cell_type(atomic->cell), (Operand[3]){{.value = old}, {.value = atomic->value}});
  if (!atomic->overflow) return updated;
  Value kept = jit_cast(j, jit_type(updated), jit_cast(j, j->cell[atomic->cell], updated));
  jit_leave_unless(j, JIT_IS(j, kept, EQ, updated), atomic->overflow);
  return updated;
}

Value memory_atomic(Jit *j, const Atomic *atomic) {
  int bytes = cell_bytes(atomic->cell);
  Type cell_type = j->cell[atomic->cell], bits = bytes == 8 ? j->u64 : bytes == 4 ? j->u32 : cell_type;
  Variable cell = gcc_jit_rvalue_dereference(atomic->address, NULL),
           seen = jit_variable(j, cell_type, "seen");
  Block retry = jit_block(j), done = jit_block(j);
  jit_assign(j, seen, jit_read(cell));
  jit_jump(j, retry, retry);
  Value old = load_cell(j, atomic->cell, seen);
  Value updated = jit_keep(j, jit_cast(j, cell_type, updated_value(j, atomic, old)));

  Block shared = jit_if(j, atomic->is_owned);
  jit_assign(j, cell, updated);
  jit_jump(j, done, shared);
  Value expected = jit_keep(j, jit_bitcast(j, bits, jit_read(seen))), desired = jit_bitcast(j, bits, updated);
  jit_leave_unless(j, JIT_IS(j, expected, NE, desired), done);
  Value found = jit_builtin(j, text_format(j->arena, "__sync_val_compare_and_swap_%d", bytes),
                            VALUES(atomic->address, expected, desired));
  found = jit_cast(j, bits, found);
  jit_assign(j, seen, jit_bitcast(j, cell_type, found));
  jit_leave_unless(j, JIT_IS(j, found, EQ, expected), retry);
  jit_end(j, done);
  return old;
}
