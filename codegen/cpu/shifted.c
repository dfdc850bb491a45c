// A vector that straddles two cache lines costs more than two that do not. So where a stencil reads
// neighbours along a row, this loads the aligned vectors that hold them, and shifts those. Whether they are
// really aligned is up to the layout and to pass_walk; a wrong guess costs only speed.
#include "codegen/cpu/shifted.h"

enum { MOST_VECTORS = 3 };

// The cells that neighbouring loads read between them.
struct Stretch {
  LanePlace origin;        // of its first vector
  int64_t lowest, highest; // offsets of the loads, from the origin
  int last_id, loads;
  bool pays;
  Value vectors[MOST_VECTORS];
};

bool find_place(const IrNode *access, LanePlace *place) {
  if (!access || (access->op != IR_LOAD && access->op != IR_STORE)) return false;
  const IrNode *ramp = access->in[1];
  if (simd_array(access)->op != IR_PARAM || ramp->op != IR_RAMP) return false;
  const IrNode *index = ramp->in[0], *constant = index->op == IR_ADD ? index->in[1] : index;
  *place = (LanePlace){access->in[0], index, ramp->in[1], 0};
  if (constant->op == IR_CONST && constant->imm.i == (int32_t)constant->imm.i)
    *place =
        (LanePlace){access->in[0], constant == index ? NULL : index->in[0], ramp->in[1], constant->imm.i};
  return true;
}

static bool find_dense_place(const IrNode *access, LanePlace *place) {
  return access && ir_is_access(access) && simd_is_dense(access->in[1]) && find_place(access, place);
}

int step_of(const Shifter *shifter, const IrNode *node) {
  int at = 0;
  while (shifter->steps->at[at]->node != node) at++;
  return at;
}

// Rows begin on a cache line. A run is cut to align its first store, unless it holds a float reduction.
static int64_t aligned_offset(const Shifter *shifter) {
  VEC_EACH (result, shifter->code->function->results)
    if (ir_is_float(result->type)) return 0;
  LanePlace place = {0};
  VEC_EACH (step, *shifter->steps)
    if (step->node && step->node->op == IR_STORE && find_dense_place(step->node, &place)) break;
  return place.offset;
}

bool holds_back(const Step *step, const IrNode *array) {
  VEC_EACH (inner, step->body)
    if (holds_back(inner, array)) return true;
  const IrNode *node = step->node;
  return node && (ir_can_fault(node) || (ir_is_write(node) && ir_may_alias(simd_array(node), array)));
}

// The stretch that begins with this load. It takes in later ones for as long as they fit in its vectors.
static Stretch *begin_stretch(Jit *j, Shifter *shifter, const IrNode *load, LanePlace first) {
  const Steps *steps = shifter->steps;
  int64_t phase = aligned_offset(shifter), low = first.offset, high = first.offset;
  Stretch *stretch = ARENA_NEW(j->arena, Stretch, 1);
  int at = step_of(shifter, load);
  for (LanePlace next; at < steps->count && !holds_back(steps->at[at], simd_array(load)); at++) {
    const IrNode *node = steps->at[at]->node;
    if (!find_place(node, &next) || node->op != IR_LOAD || !same_line(next, first)) continue;
    int64_t lower = min64(low, next.offset), higher = max64(high, next.offset);
    if (ceil_div(higher - phase, j->lanes) - floor_div(lower - phase, j->lanes) >= MOST_VECTORS) continue;
    low = lower, high = higher;
    stretch->last_id = node->id;
    stretch->loads++;
  }
  first.offset = phase + floor_div(low - phase, j->lanes) * j->lanes;
  stretch->origin = first;
  stretch->lowest = low - first.offset;
  stretch->highest = high - first.offset;
  VEC_PUSH(j->arena, shifter->stretches, stretch);
  return stretch;
}

// Shifts take turns with arithmetic, so a body that is busy with that gets only one stretch. Under a mask,
// each vector also needs a mask of its own.
static bool pays(const Shifter *shifter, const Stretch *stretch, bool is_masked) {
  if (stretch->loads < 2 + is_masked) return false;
  int spare = 0;
  VEC_EACH (step, *shifter->steps)
    if (step->node) spare += step->node->op == IR_LOAD ? 2 : -ir_is_float(step->node->type);
  VEC_EACH (other, shifter->stretches)
    if (other->pays) return spare >= 0;
  return true;
}

static Stretch *stretch_for(Jit *j, Shifter *shifter, const IrNode *load, LanePlace place, bool is_masked) {
  VEC_EACH (stretch, shifter->stretches) {
    int64_t offset = place.offset - stretch->origin.offset;
    if (same_line(stretch->origin, place) && load->id <= stretch->last_id && offset >= stretch->lowest &&
        offset <= stretch->highest)
      return stretch;
  }
  Stretch *stretch = begin_stretch(j, shifter, load, place);
  stretch->pays = pays(shifter, stretch, is_masked);
  return stretch;
}

// The lanes of a vector that lie between the first cell that is needed and the last, or NULL for all. Taking
// a bit for each cell of the stretch, those run from `lowest` to `highest` plus the lanes that are live.
static Value needed_lanes(Jit *j, const Stretch *stretch, int vector, Value mask) {
  int64_t all = ((int64_t)1 << j->lanes) - 1, from_lowest = -((int64_t)1 << stretch->lowest);
  Type type = j->vector[IR_BOOL];
  if (!mask) {
    int64_t bits = ((((all + 1) << stretch->highest) - 1) & from_lowest) >> vector * j->lanes & all;
    return bits == all ? NULL : jit_number(j, type, bits);
  }
  Value end = JIT_OP(j, PLUS, jit_cast(j, j->scalar[IR_I64], mask), jit_int(j, 1));
  Value bits = JIT_OP(j, MINUS, JIT_OP(j, LSHIFT, end, jit_int(j, stretch->highest)), jit_int(j, 1));
  bits = JIT_OP(j, BITWISE_AND, bits, jit_int(j, from_lowest));
  return jit_keep(j, jit_cast(j, type, JIT_OP(j, RSHIFT, bits, jit_int(j, (int64_t)vector * j->lanes))));
}

// A masked load takes a turn with arithmetic, and a broadcast does not. That serves for a vector of which
// only an end is needed. Gives NULL if no broadcast has that size.
static Value broadcast_end(Jit *j, const Stretch *stretch, int vector, const Access *access) {
  int64_t first = max64(stretch->lowest - (int64_t)vector * j->lanes, 0);
  int64_t cells = min64(stretch->highest - (int64_t)(vector - 1) * j->lanes, j->lanes) - first;
  int64_t bytes = cells * cell_bytes(access->cell);
  const char *name = bytes == 4    ? "ss"
                     : bytes == 8  ? "sd"
                     : bytes == 16 ? "f32x4"
                     : bytes == 32 ? "f64x4"
                                   : NULL;
  if (!name) return NULL;
  Type type = gcc_jit_context_new_array_type(j->context, NULL, j->cell[access->cell], (int)cells);
  Variable end = jit_at(
      j, type, jit_address(j, access->array, JIT_OP(j, PLUS, access->subscript.base, jit_int(j, first))));
  return jit_asm(j, j->vector[ir_cell_type(access->cell)],
                 text_format(j->arena, "vbroadcast%s %%1,%%0", name), "=v m", VALUES(jit_read(end)));
}

// `access` lies `offset` cells from the origin.
static Value vector_in(Jit *j, Stretch *stretch, int vector, Access access, int64_t offset) {
  if (stretch->vectors[vector]) return stretch->vectors[vector];
  access.subscript.base =
      JIT_OP(j, PLUS, access.subscript.base, jit_int(j, (int64_t)vector * j->lanes - offset));
  if (!access.mask && (stretch->vectors[vector] = broadcast_end(j, stretch, vector, &access)))
    return stretch->vectors[vector];
  access.mask = needed_lanes(j, stretch, vector, access.mask);
  return stretch->vectors[vector] = memory_load(j, &access);
}

Value shifted_load(Jit *j, Shifter *shifter, const IrNode *load, const Access *access) {
  LanePlace place;
  bool fills_a_line = j->isa == ISA_AVX512 && j->lanes * cell_bytes(access->cell) == isa_vector_bytes(j->isa);
  if (!fills_a_line || access->cell == CELL_U8 || !find_dense_place(load, &place)) return NULL;
  Stretch *stretch = stretch_for(j, shifter, load, place, access->mask);
  if (!stretch->pays) return NULL;
  int64_t offset = place.offset - stretch->origin.offset;
  int vector = (int)(offset / j->lanes), shift = (int)(offset % j->lanes);
  Value low = vector_in(j, stretch, vector, *access, offset);
  if (!shift) return low;
  const char *text =
      text_format(j->arena, "valign%c $%d,%%1,%%2,%%0", cell_bytes(access->cell) == 4 ? 'd' : 'q', shift);
  return jit_asm(j, jit_type(low), text, "=v v v",
                 VALUES(low, vector_in(j, stretch, vector + 1, *access, offset)));
}
