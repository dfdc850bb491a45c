// Loads and stores. A lane that is masked off touches no memory but the thread's own.
#include "codegen/cpu/ops.h"

static IrType value_type(const Access *access) { return ir_cell_type(access->cell); }

static bool is_dense(const Access *access) { return access->subscript.step == 1; }

Access access_spilled(Jit *j, const Access *access) {
  Access ready = *access;
  ready.subscript = spilled(j, access->subscript);
  ready.value = spilled(j, access->value);
  return ready;
}

static Value load_cell(Jit *j, Cell cell, Variable place) {
  return jit_keep(j, jit_cast(j, j->scalar[ir_cell_type(cell)], jit_read(place)));
}

static Variable cell_in_lane(Jit *j, const Access *access, Value lane) {
  return jit_index(j, access->array, lane_of(j, access->subscript, lane));
}

// Its cells are integers that are narrower than the lanes.
static bool is_widened(Jit *j, const Access *access) {
  return value_type(access) == IR_I64 && cell_bytes(access->cell) < j->form->lane_bytes;
}

// The consecutive cells of a dense access, as one operand.
static Variable dense_cells(Jit *j, const Access *access) {
  Type cells = !is_widened(j, access)
                   ? j->vector[value_type(access)]
                   : gcc_jit_context_new_array_type(j->context, NULL, j->cell[access->cell], j->lanes);
  return jit_at(j, cells, jit_address(j, access->array, access->subscript.base));
}

static const char *load_name(Jit *j, const Access *access) {
  if (!is_widened(j, access)) return text_format(j->arena, "movu%s", lane_suffix(j, value_type(access)));
  return text_format(j->arena, "pmov%s%s", access->cell == CELL_I32 ? "sxd" : "zxb", int_suffix(j));
}

static const char *store_name(Jit *j, const Access *access) {
  if (!is_widened(j, access)) return load_name(j, access);
  return text_format(j->arena, "pmov%s%s", int_suffix(j), access->cell == CELL_I32 ? "d" : "b");
}

static Value mask_or_all(Jit *j, Value mask) {
  return mask ? mask : vector_of(j, (Operand){.type = IR_BOOL, .value = jit_const(j, IR_BOOL, (Word){1})});
}

// The mask as AVX2 wants it for cells of that size.
static Value mask_for(Jit *j, Cell cell, Value mask) {
  return cell_bytes(cell) == 4 ? mask_narrowed(j, mask) : mask;
}

// ---- Evenly spaced cells. Moving them one by one is several times as fast as a gather or a scatter.

static bool is_strided(Jit *j, const Access *access) {
  return access->subscript.base && j->isa >= ISA_AVX2 && !is_widened(j, access);
}

// Four lanes, from lane `first` on, as assembly operands: an address, a step in bytes, and three steps.
typedef struct {
  Value address, step, three_steps;
} Four;

static Four four_from(Jit *j, const Access *access, int first) {
  Value step = JIT_OP(j, MULT, access->subscript.stride, jit_int(j, cell_bytes(access->cell)));
  Value address = jit_keep(j, jit_address(j, access->array, access->subscript.base));
  if (first) address = jit_asm(j, jit_type(address), "lea (%1,%2,4),%0", "=r r r", VALUES(address, step));
  return (Four){address, step, JIT_OP(j, MULT, step, jit_int(j, 3))};
}

// A register of the vector's type, of which the first four lanes count.
static Value load_four(Jit *j, const Access *access, int first) {
  static const char *const doubles =
      "vbroadcastsd (%1),%t0; vbroadcastsd (%1,%2),%%ymm15; vblendpd $2,%%ymm15,%t0,%t0; "
      "vbroadcastsd (%1,%2,2),%%ymm15; vblendpd $4,%%ymm15,%t0,%t0; "
      "vbroadcastsd (%1,%3),%%ymm15; vblendpd $8,%%ymm15,%t0,%t0";
  static const char *const floats = "vmovss (%1),%x0; vinsertps $0x10,(%1,%2),%x0,%x0; "
                                    "vinsertps $0x20,(%1,%2,2),%x0,%x0; vinsertps $0x30,(%1,%3),%x0,%x0";
  Four four = four_from(j, access, first);
  Variable loaded = jit_variable(j, j->vector[value_type(access)], NULL);
  jit_asm_into(j, loaded, access->cell == CELL_F32 ? floats : doubles, "=x r r r xmm15",
               VALUES(four.address, four.step, four.three_steps), true);
  return jit_read(loaded);
}

static Value load_reversed(Jit *j, const Access *access) {
  bool is_f32 = access->cell == CELL_F32;
  Type type = j->vector[value_type(access)];
  Value first = JIT_OP(j, PLUS, access->subscript.base, jit_int(j, 1 - j->lanes)), places[MOST_LANES];
  for (int k = 0; k < j->lanes; k++)
    places[k] = jit_number(j, j->cell[is_f32 ? CELL_I32 : CELL_I64], j->lanes - 1 - k);
  return vector_instruction(j, type, is_f32 ? "permps" : "permpd",
                            vector_from_lanes(j, is_f32 ? j->vector_i32 : j->vector[IR_I64], places),
                            jit_load(j, type, jit_at(j, type, jit_address(j, access->array, first))));
}

static Value load_strided(Jit *j, const Access *access) {
  if (j->isa == ISA_AVX512 && access->subscript.step == -1) return load_reversed(j, access);
  Value low = load_four(j, access, 0);
  if (j->lanes == 4) return low;
  const char *text = access->cell == CELL_F32 ? "vinsertf32x4 $1,%x2,%1,%0" : "vinsertf64x4 $1,%t2,%1,%0";
  return jit_asm(j, jit_type(low), text, "=v v v", VALUES(low, load_four(j, access, 4)));
}

static void store_four(Jit *j, const Access *access, int first, Value value) {
  static const char *const doubles = "vmovlpd %x4,(%1); vmovhpd %x4,(%1,%2); vextractf128 $1,%t4,%x0; "
                                     "vmovlpd %x0,(%1,%2,2); vmovhpd %x0,(%1,%3)";
  static const char *const floats =
      "vmovss %x4,(%1); vextractps $1,%x4,(%1,%2); vextractps $2,%x4,(%1,%2,2); "
      "vextractps $3,%x4,(%1,%3)";
  Four four = four_from(j, access, first);
  jit_asm_into(j, jit_variable(j, jit_type(value), NULL), access->cell == CELL_F32 ? floats : doubles,
               "=x r r r x", VALUES(four.address, four.step, four.three_steps, value), true);
}

static void store_strided(Jit *j, const Access *access) {
  Value value = vector_of(j, access->value);
  store_four(j, access, 0, value);
  if (j->lanes == 4) return;
  const char *text = access->cell == CELL_F32 ? "vextractf32x4 $1,%1,%x0" : "vextractf64x4 $1,%1,%t0";
  store_four(j, access, 4, jit_asm(j, jit_type(value), text, "=v v", VALUES(value)));
}

// ---- Loads

static Value load_lanes(Jit *j, const Access *access) {
  Access ready = access_spilled(j, access);
  LaneLoop loop = lanes_begin(j, access->mask, value_type(access));
  return lanes_end(j, &loop, load_cell(j, access->cell, cell_in_lane(j, &ready, loop.lane)));
}

// With all lanes active there is no need for a loop, nor for the vector to come back through memory.
static Value load_each(Jit *j, const Access *access) {
  Access ready = access_spilled(j, access);
  Value lanes[MOST_LANES];
  for (int k = 0; k < j->lanes; k++)
    lanes[k] = load_cell(j, access->cell, cell_in_lane(j, &ready, jit_int(j, k)));
  return vector_from_lanes(j, j->vector[value_type(access)], lanes);
}

static Value load_whole(Jit *j, const Access *access) {
  Type type = j->vector[value_type(access)];
  Variable cells = dense_cells(j, access);
  if (!is_widened(j, access)) return jit_load(j, type, cells);
  const char *text = text_format(j->arena, "v%s %%1,%%0", load_name(j, access));
  return jit_asm(j, type, text, "=v m", VALUES(jit_read(cells)));
}

// One way if all lanes are active, and another if not.
typedef Value Loader(Jit *j, const Access *access);
static Value load_either(Jit *j, const Access *access, Loader *whole, Loader *masked) {
  if (!access->mask) return whole(j, access);
  Variable loaded = jit_variable(j, j->vector[value_type(access)], NULL);
  Block after = jit_if(j, mask_all(j, access->mask));
  jit_assign(j, loaded, whole(j, access));
  after = jit_else(j, after);
  jit_assign(j, loaded, masked(j, access));
  jit_end(j, after);
  return jit_read(loaded);
}

static Value load_dense(Jit *j, const Access *access) {
  Type type = j->vector[value_type(access)];
  const char *suffix = lane_suffix(j, value_type(access));
  if (j->isa == ISA_SSE2 && is_widened(j, access)) return load_either(j, access, load_each, load_lanes);
  if (!access->mask || access->is_private) return load_whole(j, access);

  Value cells = jit_read(dense_cells(j, access));
  if (j->isa == ISA_AVX512) {
    const char *name = load_name(j, access);
    return jit_asm(j, type, text_format(j->arena, "v%s %%1,%%0%%{%%2%%}%%{z%%}", name), "=v m Yk",
                   VALUES(cells, access->mask));
  }
  if (j->isa == ISA_AVX2 && !is_widened(j, access))
    return jit_asm(j, type, text_format(j->arena, "vmaskmov%s %%1,%%2,%%0", suffix), "=x m x",
                   VALUES(cells, mask_for(j, access->cell, access->mask)));

  return load_either(j, access, load_whole, load_lanes);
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
  if (is_strided(j, access)) return load_either(j, access, load_strided, gather);
  return j->isa >= ISA_AVX2 && access->cell != CELL_U8 ? gather(j, access)
                                                       : load_either(j, access, load_each, load_lanes);
}

// ---- Stores

static void store_cell(Jit *j, const Access *access, Value lane) {
  Value value = jit_cast(j, j->cell[access->cell], lane_of(j, access->value, lane));
  jit_assign(j, cell_in_lane(j, access, lane), value);
}

static void store_lanes(Jit *j, const Access *access) {
  Access ready = access_spilled(j, access);
  LaneLoop loop = lanes_begin(j, access->mask, IR_VOID);
  store_cell(j, &ready, loop.lane);
  lanes_end(j, &loop, NULL);
}

typedef void Storer(Jit *j, const Access *access);
static void store_either(Jit *j, const Access *access, Storer *whole, Storer *masked) {
  Block after = access->mask ? jit_if(j, mask_all(j, access->mask)) : NULL;
  whole(j, access);
  if (!after) return;
  after = jit_else(j, after);
  masked(j, access);
  jit_end(j, after);
}

static void store_each(Jit *j, const Access *access) {
  Access ready = access_spilled(j, access);
  for (int k = 0; k < j->lanes; k++) store_cell(j, &ready, jit_int(j, k));
}

static void store_whole(Jit *j, const Access *access) {
  jit_assign(j, dense_cells(j, access), vector_of(j, access->value));
}

static void store_with_avx512(Jit *j, const Access *access) {
  const char *text =
      text_format(j->arena, "v%s %%1,%%0%s", store_name(j, access), access->mask ? "%{%2%}" : "");
  Value value = vector_of(j, access->value);
  jit_asm_into(j, dense_cells(j, access), text, access->mask ? "+m v Yk" : "=m v",
               VALUES(value, access->mask), false);
}

// From 32-bit lanes, with AVX2.
static void store_bytes(Jit *j, const Access *access) {
  Value packed =
      jit_asm(j, j->vector[IR_I64], "vextracti128 $1,%1,%x0; vpackusdw %x0,%x1,%x0; vpackuswb %x0,%x0,%x0",
              "=&x x", VALUES(vector_of(j, access->value)));
  jit_asm_into(j, dense_cells(j, access), "vmovq %x1,%0", "=m x", VALUES(packed), false);
}

static void store_cached(Jit *j, const Access *access) {
  if (is_widened(j, access) && j->isa == ISA_AVX512) {
    store_with_avx512(j, access);
  } else if (is_widened(j, access)) {
    store_either(j, access, j->is_narrow ? store_bytes : store_each, store_lanes);
  } else if (access->mask && access->is_private) { // unlike a masked store, this can be forwarded to a load
    Value old = load_whole(j, access), value = vector_of(j, access->value);
    jit_assign(j, dense_cells(j, access), vector_select(j, value_type(access), access->mask, value, old));
  } else if (access->mask && j->isa == ISA_AVX512) {
    store_with_avx512(j, access);
  } else { // AVX2's masked store is very slow on some processors
    store_either(j, access, store_whole, store_lanes);
  }
}

static void store_dense(Jit *j, const Access *access) {
  int bytes = j->lanes * cell_bytes(access->cell);
  if (!access->streams || is_widened(j, access) || bytes < 16) {
    store_cached(j, access);
    return;
  }
  Block cached = jit_if(j, jit_rarely(j, access->streams)); // when it does, memory is what takes the time
  Value address = jit_bitcast(j, j->scalar[IR_I64], jit_address(j, access->array, access->subscript.base));
  jit_leave_unless(j, JIT_IS(j, JIT_OP(j, BITWISE_AND, address, jit_int(j, bytes - 1)), EQ, jit_int(j, 0)),
                   cached);
  if (access->mask) jit_leave_unless(j, mask_all(j, access->mask), cached);
  const char *text = j->isa == ISA_SSE2 ? "movntps %1,%0" : "vmovntps %1,%0";
  jit_asm_into(j, dense_cells(j, access), text, "=m v", VALUES(vector_of(j, access->value)), false);
  Block after = jit_else(j, cached);
  store_cached(j, access);
  jit_end(j, after);
}

// A scatter is slower than a store for each lane, but needs no branches when some are masked off.
static void store_some(Jit *j, const Access *access) {
  if (j->isa != ISA_AVX512 || access->cell == CELL_U8) {
    store_lanes(j, access);
    return;
  }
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
  else if (is_strided(j, access))
    store_either(j, access, store_strided, store_some);
  else
    store_either(j, access, store_each, store_some);
}

// ---- Prefetching

Value column_lead(Jit *j, const Access *access, bool goes_down, int strip) {
  enum { LONG_COLUMN = 4096, COLUMN_LEAD = 512 };
  int bytes = cell_bytes(access->cell);
  Value stride = access->subscript.stride;
  Operand choice[3] = {{.value = JIT_IS(j, stride, GT, jit_int(j, LONG_COLUMN / bytes))},
                       {.value = jit_int(j, (goes_down ? -COLUMN_LEAD : COLUMN_LEAD) / bytes)},
                       {.value = JIT_OP(j, MULT, stride, jit_int(j, strip))}};
  return scalar_op(j, IR_SELECT, IR_I64, choice);
}

// A strided access spans a cache line for each lane, and stays in them for several rounds. So it takes one
// lane a round, chosen by its place in the line.
static Value strided_lead(Jit *j, const Access *access, int strip) {
  Value lane = JIT_OP(j, BITWISE_AND, access->subscript.base, jit_int(j, j->lanes - 1));
  return JIT_OP(j, PLUS, JIT_OP(j, MULT, lane, access->subscript.stride),
                column_lead(j, access, false, strip));
}

void memory_prefetch_cell(Jit *j, Value array, Value index) {
  jit_asm_into(j, NULL, "prefetcht0 %0", "m", VALUES(jit_read(jit_index(j, array, index))), false);
}

static void prefetch_at(Jit *j, const Access *access, Value lead) {
  Value line = jit_read(jit_index(j, access->array, JIT_OP(j, PLUS, access->subscript.base, lead)));
  jit_asm_into(j, NULL, "prefetcht1 %0", "m", VALUES(line), false);
}

// Cells that lie a few apart span a few lines. If they lie far apart, the processor's own prefetching
// follows.
static void prefetch_spaced(Jit *j, const Access *access, int bytes) {
  enum { CACHE_LINE = 64, WIDEST = 4 };
  int cell = cell_bytes(access->cell);
  int64_t step = access->subscript.step;
  Value stride = access->subscript.stride;
  Block after = jit_if(j, scalar_int(j, IR_ULT, stride, jit_int(j, WIDEST + 1)));
  for (int64_t lane = 0; lane < j->lanes;
       lane += CACHE_LINE / cell / (step > 0 && step < WIDEST ? step : WIDEST))
    prefetch_at(j, access,
                JIT_OP(j, PLUS, JIT_OP(j, MULT, stride, jit_int(j, lane)), jit_int(j, bytes / cell)));
  jit_end(j, after);
}

void memory_prefetch(Jit *j, const Access *access, int bytes, int strip) {
  int64_t step = access->subscript.step;
  Block after = access->streams ? jit_if(j, JIT_UNARY(j, LOGICAL_NEGATE, access->streams)) : NULL;
  if (step < 0 || step == 1)
    prefetch_at(j, access, jit_int(j, (step < 0 ? -bytes : bytes) / cell_bytes(access->cell)));
  else if (step || !strip)
    prefetch_spaced(j, access, bytes);
  else
    prefetch_at(j, access, strided_lead(j, access, strip));
  if (after) jit_end(j, after);
}
