// The CPU's list of passes, and the choice of vector width.
#include "codegen/cpu/lower.h"

enum {
  LIGHT_CYCLES = 160,
  ASSUMED_ROUNDS = 64,   // of a loop whose count is not a constant
  COLUMNS_IN_CACHE = 32, // each holds a cache line of every field for several rounds
  HIGHEST_COST = 1 << 24,
};

static int64_t cost_of(const Steps *steps) {
  int64_t cost = 0;
  VEC_EACH (step, *steps) {
    const IrNode *node = step->node;
    if (node && node->op == IR_EACH) return cost_of(&step->body);
    bool is_counted = node && node->op == IR_FOR && node->count && node->in[0]->op == IR_CONST;
    int64_t rounds = !node ? 1 : is_counted ? min64(node->in[0]->imm.i, HIGHEST_COST) : ASSUMED_ROUNDS;
    cost += step->body.count ? rounds * cost_of(&step->body) : step->cost;
  }
  return min64(cost, HIGHEST_COST);
}

static bool has_op(const IrFunction *f, IrOp op) {
  VEC_EACH (node, f->nodes)
    if (node->op == op) return true;
  return false;
}

static bool has_only_f32_arrays(const IrFunction *f) {
  VEC_EACH (param, f->params)
    if (param->array && param->array->cell != CELL_F32) return false;
  return true;
}

static bool is_dense_access(const IrNode *node, const IrNode *subscript) {
  return (node->op == IR_LOAD || node->op == IR_STORE) && node->in[1] == subscript &&
         subscript->op == IR_RAMP && ir_is_int(subscript->in[1], 1);
}

// Does any vector have 64-bit lanes? A ramp that only picks consecutive cells is never a vector.
static bool needs_wide_lanes(const Lowered *code) {
  const int *uses = ir_count_uses(code->function);
  VEC_EACH (node, code->function->nodes) {
    if (!uses[node->id] || !code->varying[node->id] || node->op == IR_RAMP) continue;
    if (node->type == IR_I64 || node->type == IR_F64) return true;
    if (node->op == IR_STORE && node->in[0]->array->cell != CELL_F32) return true;
    for (int k = 0; k < node->count; k++)
      if (node->in[k]->op == IR_RAMP && node->op != IR_CHECK && !is_dense_access(node, node->in[k]))
        return true;
  }
  return false;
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

static void vectorise(Lowered *code, const IrFunction *flat, int lanes) {
  code->simd.lanes = lanes;
  code->simd.inputs.count = 0;
  IrFunction *f = pass_walk(flat, &code->simd);
  if (code->simd.has_loops && lanes > 1) f = pass_strip(f, &code->simd);
  code->function = pass_rebase(pass_vectorise(f, &code->simd), &code->simd);
  code->varying = find_varying(code->function, &code->simd);
}

Lowered lower_for_cpu(const IrFunction *variant, const CpuRequest *request) {
  Lowered code = {.reductions = ARENA_NEW(variant->arena, IrReduction, variant->results.count)};
  IrFunction *flat = pass_flatten(pass_mark_leading_loads(pass_hoist_loads(variant)), &code.bindings);
  for (int k = 0; k < flat->results.count; k++)
    if (flat->results.at[k]->op == IR_FINAL)
      code.reductions[k] = (IrReduction)flat->results.at[k]->in[0]->imm.i;

  Placement whole = place(flat);
  code.cost = (int)max64(cost_of(&whole.body), 1);
  code.simd.lane_axis = request->lane_axis;
  code.simd.widest_strip = sweeps_unit_axis(variant) ? COLUMNS_IN_CACHE : SIMD_WIDEST_STRIP;
  code.simd.has_loops = has_op(flat, IR_FOR) || has_op(flat, IR_LOCAL);
  code.simd.is_light = !code.simd.has_loops && code.cost <= LIGHT_CYCLES;

  const IrNode *loop = find_each(flat);
  int wide_lanes = loop && loop->count ? isa_vector_bytes(request->isa) / 8 : 1;
  if (wide_lanes > 1 && has_only_f32_arrays(flat)) {
    vectorise(&code, flat, 2 * wide_lanes);
    code.is_narrow = !needs_wide_lanes(&code);
  }
  if (!code.is_narrow) vectorise(&code, flat, wide_lanes);
  ir_verify(code.function);
  code.placement = place(code.function);
  return code;
}
