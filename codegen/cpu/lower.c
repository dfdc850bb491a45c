// The CPU's list of passes, and the choice of vector width.
#include "codegen/cpu/lower.h"

enum {
  LIGHT_CYCLES = 300,
  LIGHT_NODES = 300, // for a body with loops, whose cycles say little of its size
  HEAVY_CYCLES = 400,
  COLUMNS_IN_CACHE = 32, // each holds a cache line of every field for several rounds
  LARGEST_PAIRED = 120,  // float operations in code that is worth having twice
  HEAVIEST_JAMMED = 300,
  LEAST_LOADS_SAVED = 8, // for each row
  HIGHEST_COST = 1 << 24,
};

static int64_t cost_of(const Steps *steps) {
  int64_t cost = 0;
  VEC_EACH (step, *steps) {
    const IrNode *node = step->node;
    if (node && node->op == IR_EACH) return cost_of(&step->body);
    bool is_counted = node && node->op == IR_FOR && node->count && node->in[0]->op == IR_CONST;
    int64_t rounds = !node ? 1 : is_counted ? min64(node->in[0]->imm.i, HIGHEST_COST) : CPU_ASSUMED_ROUNDS;
    cost += step->body.count ? rounds * cost_of(&step->body) : step->cost;
  }
  return min64(cost, HIGHEST_COST);
}

static bool has_op(const IrFunction *f, IrOp op) {
  VEC_EACH (node, f->nodes)
    if (node->op == op) return true;
  return false;
}

static bool narrows_integers(CpuIsa isa) { return isa >= ISA_AVX2; }

static bool is_mostly_narrow(const IrFunction *f, CpuIsa isa) {
  const int *uses = ir_count_uses(f);
  int margin = 0;
  VEC_EACH (node, f->nodes) {
    if (!uses[node->id] || !node->scope) continue;
    IrType type = node->op == IR_STORE ? node->in[2]->type : node->type;
    if (type == IR_I64 && ir_is_access(node))
      margin += node->in[0]->array->cell != CELL_I64 && narrows_integers(isa) && !ir_is_atomic(node) ? 2 : -1;
    else
      margin += type == IR_F32 ? 2 : -(type == IR_F64);
  }
  return margin > 0;
}

static bool has_only_bytes(const IrFunction *f) {
  const int *uses = ir_count_uses(f);
  VEC_EACH (node, f->nodes)
    if (uses[node->id] && (ir_is_float(node->type) || (node->array && node->array->cell != CELL_U8)))
      return false;
  return true;
}

// Subscripts apart, does everything that varies fit 16 bits? A RAMP that is used otherwise makes its user
// wide.
static bool fits_short_lanes(const Lowered *code) {
  VEC_EACH (node, code->function->nodes)
    if (code->widths[node->id] > 2 && node->op != IR_RAMP) return false;
  return true;
}

// A loop that stays inside the EACH has one vector to work on, and so mostly waits for its own results.
static bool gains_from_pairs(const IrFunction *f) {
  const int *uses = ir_count_uses(f);
  int size = 0;
  bool waits = false;
  VEC_EACH (node, f->nodes) {
    if (!uses[node->id]) continue;
    size += ir_is_float(node->type);
    if (node->op != IR_CARRY || !ir_is_float(node->type)) continue;
    for (const IrNode *scope = node->scope->scope; scope; scope = scope->scope) waits |= scope->op == IR_EACH;
  }
  return waits && size <= LARGEST_PAIRED;
}

// Does an inner loop run down an array's fastest axis, with each lane in a column of its own?
static bool sweeps_unit_axis(const IrFunction *variant) {
  VEC_EACH (node, variant->nodes) {
    if (!ir_is_access(node) || node->in[0]->op != IR_PARAM || node->in[0]->array->unit_axis < 0) continue;
    const IrArray *array = node->in[0]->array;
    if (ir_depth(node->in[1 + array->unit_axis]->scope) < 2) continue;
    for (int axis = 0; axis < array->rank; axis++)
      if (ir_depth(node->in[1 + axis]->scope) == 1) return true;
  }
  return false;
}

static IrFunction *arrange_loops(Lowered *code, const IrFunction *flat, CpuIsa isa) {
  code->simd.lanes =
      code->halves ? isa_vector_bytes(isa) * (code->lane_bytes == 2 ? 4 : code->halves) / 8 : 1;
  code->simd.inputs.count = 0;
  IrFunction *f = pass_walk(flat, &code->simd);
  return code->simd.has_loops && code->halves ? pass_strip(f, &code->simd) : f;
}

static bool can_jam(const Lowered *code, const IrFunction *flat) {
  const IrNode *loop = find_each(flat);
  if (!loop || loop->count < 2 || loop->loop->carries.count || code->simd.lane_axis != 0) return false;
  VEC_EACH (statement, loop->loop->body)
    if ((statement->op != IR_LOAD && statement->op != IR_STORE) || statement->in[0]->array->cell == CELL_U8)
      return false;
  return code->cost <= HEAVIEST_JAMMED;
}

// In the copy of the body that has the most.
static int count_loads(const IrFunction *f) {
  const int *uses = ir_count_uses(f);
  int *counts = ARENA_NEW(f->arena, int, f->nodes.count), most = 0;
  VEC_EACH (node, f->nodes)
    if (node->op == IR_LOAD && uses[node->id] && node->scope && node->scope->op == IR_EACH)
      most = (int)max64(most, ++counts[node->scope->id]);
  return most;
}

// Gives the loop with that many rows and planes at once, and the loads that this saves.
static IrFunction *jam(Lowered *code, const IrFunction *flat, CpuIsa isa, int rows, int planes, int *saved) {
  code->simd.rows = rows;
  code->simd.planes = planes;
  IrFunction *jammed = pass_forward_loads(arrange_loops(code, flat, isa));
  *saved = rows * planes * count_loads(flat) - count_loads(jammed);
  return jammed;
}

// A neighbouring plane comes from a further cache than a neighbouring row, so each of its loads that is saved
// counts. Several rows are several times the code, which only a stencil with many loads in common repays.
static IrFunction *jam_if_it_pays(Lowered *code, const IrFunction *flat, CpuIsa isa) {
  int alone = count_loads(flat), saved = 0, rows = SIMD_MOST_ROWS;
  IrFunction *jammed = find_each(flat)->count > 2 ? jam(code, flat, isa, 1, 2, &saved) : NULL;
  if (jammed && saved >= 2 && 8 * saved >= alone) return jammed;
  jammed = jam(code, flat, isa, rows, 1, &saved);
  if (saved >= LEAST_LOADS_SAVED * rows && 4 * saved >= rows * alone) return jammed;
  code->simd.rows = 1;
  return arrange_loops(code, flat, isa);
}

static IrFunction *arrange_product(Lowered *code, const IrFunction *flat, CpuIsa isa) {
  code->halves = 2;
  code->simd.has_loops = false;
  code->simd.rows = SIMD_MOST_ROWS;
  return pass_forward_loads(arrange_loops(code, flat, isa));
}

// Tries the arrangements that the code may gain from, and gives the last that it does.
static IrFunction *choose_arrangement(Lowered *code, const IrFunction *flat, CpuIsa isa, bool has_vectors) {
  code->lane_bytes = has_vectors && is_mostly_narrow(flat, isa) ? 4 : 8;
  code->halves = code->lane_bytes == 4 ? 2 : has_vectors;
  if (code->simd.product) return arrange_product(code, flat, isa);
  IrFunction *f = arrange_loops(code, flat, isa);
  if (code->halves == 1 && gains_from_pairs(f)) {
    code->halves = 2;
    code->cost *= 2;
    return arrange_loops(code, flat, isa);
  }
  // With 16 registers and dear masks, more rows would cost more than they save.
  return isa == ISA_AVX512 && can_jam(code, flat) ? jam_if_it_pays(code, flat, isa) : f;
}

// The reductions of a light loop share a few chains of additions between them.
static int count_accumulators(const Lowered *code, int reductions) {
  int accumulators = code->simd.is_light && code->halves ? SIMD_MOST_ACCUMULATORS : 1;
  while (accumulators > 1 && accumulators * reductions * code->halves > SIMD_MOST_ACCUMULATORS)
    accumulators /= 2;
  return accumulators;
}

static void make_vectors(Lowered *code, const IrFunction *arranged, CpuIsa isa, int accumulators) {
  code->simd.accumulators = accumulators;
  // Only once it is vector code are all the loops there.
  code->function = pass_rebase(pass_vectorise(arranged, &code->simd), &code->simd);
  code->varying = find_varying(code->function, &code->simd);
  code->widths = find_widths(code->function, code->varying, code->lane_bytes < 8 && narrows_integers(isa));
}

// Sums and counters need more bits.
static bool try_short_lanes(Lowered *code, const IrFunction *flat, CpuIsa isa) {
  if (isa != ISA_AVX512 || !has_only_bytes(flat) || has_op(flat, IR_CARRY)) return false;
  code->lane_bytes = 2;
  code->halves = 1;
  make_vectors(code, arrange_loops(code, flat, isa), isa, 1);
  return fits_short_lanes(code);
}

// The parallel loop goes one iteration at a time, and its inner loops a register at a time.
static void turn_lanes(Lowered *code, const IrFunction *flat, CpuIsa isa) {
  Simd *simd = &code->simd;
  simd->lanes = 1;
  IrFunction *f = pass_turn_lanes(pass_walk(flat, simd));
  simd->lanes = isa_vector_bytes(isa) / 8;
  simd->is_light = flat->nodes.count <= LIGHT_NODES;
  simd->has_loops = false;
  code->lane_bytes = 8;
  code->halves = 1;
  code->cost = (int)ceil_div(code->cost, simd->lanes);
  make_vectors(code, f, isa, 1); // each lane holds one part of a reduction
}

static void describe(Lowered *code, const IrFunction *flat) {
  code->reductions = ARENA_NEW(flat->arena, IrReduction, flat->results.count);
  for (int k = 0; k < flat->results.count; k++)
    if (flat->results.at[k]->op == IR_FINAL)
      code->reductions[k] = ir_reduction_of(flat->results.at[k]->in[0]);
  Placement whole = place(flat);
  code->cost = (int)max64(cost_of(&whole.body), 1);
  code->simd.has_loops = has_op(flat, IR_FOR) || has_op(flat, IR_LOCAL);
  code->simd.is_light = !code->simd.has_loops && code->cost <= LIGHT_CYCLES;
  code->simd.is_heavy = code->cost >= HEAVY_CYCLES;
}

// With lanes along an axis of the parallel loop, or with none.
static IrFunction *prepare_columns(Lowered *code, IrFunction *f, CpuIsa isa, bool has_vectors) {
  bool is_strided = sweeps_unit_axis(f);
  if (is_strided) code->simd.widest_strip = COLUMNS_IN_CACHE;
  if (has_vectors) f = pass_spell_out_parts(f, isa_vector_bytes(isa) / 8);
  // In a strip of consecutive cells, a carry would go through memory just the same.
  if (!has_vectors || is_strided) f = pass_carry_stores(f);
  return has_vectors && is_strided && isa >= ISA_AVX2 ? pass_mark_sweeps(f, &code->simd) : f;
}

static Lowered lower(const IrFunction *variant, const CpuRequest *request) {
  const IrNode *loop = find_each(variant);
  CpuIsa isa = request->isa;
  bool has_vectors = isa != ISA_SCALAR && loop && loop->count;
  Lowered code = {.simd = {.lane_axis = request->lane_axis, .widest_strip = SIMD_WIDEST_STRIP}};

  // Up to flattening, subscripts still show their axes.
  IrFunction *f = pass_hoist_loads(pass_straighten_counters(variant));
  IrFunction *turned = has_vectors ? pass_mark_inner_lanes(f) : NULL;
  f = pass_mark_leading_loads(turned ? turned : prepare_columns(&code, f, isa, has_vectors));
  if (has_vectors && !turned && request->lane_axis == 0) code.simd.product = find_product(f);
  f = pass_flatten(f, &code.bindings);

  describe(&code, f);
  if (turned) {
    turn_lanes(&code, f, isa);
  } else if (!has_vectors || !try_short_lanes(&code, f, isa)) {
    IrFunction *arranged = choose_arrangement(&code, f, isa, has_vectors);
    make_vectors(&code, arranged, isa, count_accumulators(&code, f->results.count));
  }
  // Rows that fill one of a product's two registers are not too thin for it.
  code.lanes = turned ? 1 : code.simd.product ? isa_vector_bytes(isa) / code.lane_bytes : code.simd.lanes;
  ir_verify(code.function);
  code.placement = place(code.function);
  return code;
}

Lowered lower_for_cpu(const IrFunction *variant, const CpuRequest *request) {
  Lowered code = lower(variant, request);
  IrFunction *plain = code.halves ? pass_forgo_parts(variant, &code.row_lengths) : NULL;
  if (!plain) return code;
  Lowered other = lower(plain, request);
  if (other.bindings.count != code.bindings.count)
    arena_raise(variant->arena, WEFT_INTERNAL, "two versions of a loop take different arguments");
  code.for_short_rows = arena_copy(variant->arena, &other, sizeof other);
  return code;
}
