// Lanes whose cells lie close together, but not side by side: every other cell, a member of each small
// struct, or one cell for several lanes. With AVX-512, a few whole vectors hold them all, and a permutation
// picks them out.
#include "codegen/cpu/shifted.h"

enum { MOST_VECTORS = 4, MOST_MEMBERS = 8 };
enum { LEAD_BYTES = 1024 }; // some processors do not prefetch for masked loads

// Loads that differ by a small offset alone, and so share their vectors.
typedef struct {
  const IrNode *loads[MOST_MEMBERS];
  int64_t offsets[MOST_MEMBERS]; // from the first load
  int64_t lowest, highest;
  int count;
} Members;

// Vector number `k` of the `cells` from `first` on. Without `cells`, it is whole.
static Value load_vector(Jit *j, Access access, Value first, Value cells, int k) {
  Value before = jit_int(j, (int64_t)k * j->lanes);
  access.subscript = (Operand){.type = IR_I64,
                               .varying = true,
                               .base = JIT_OP(j, PLUS, first, before),
                               .stride = jit_int(j, 1),
                               .step = 1};
  access.mask = NULL;
  if (!cells) return memory_load(j, &access);
  // Unlike mask_prefix, this is plain arithmetic, which GCC takes out of loops.
  Value count = scalar_int(j, IR_MAX, JIT_OP(j, MINUS, cells, before), jit_int(j, 0));
  Value bits = JIT_OP(j, LSHIFT, jit_int(j, 1), scalar_int(j, IR_MIN, count, jit_int(j, j->lanes)));
  access.mask = jit_keep(j, jit_cast(j, j->vector[IR_BOOL], JIT_OP(j, MINUS, bits, jit_int(j, 1))));
  return memory_load(j, &access);
}

static Value picked(Jit *j, IrType type, const Value *vectors, int count, Value places) {
  const char *suffix = lane_suffix(j, type);
  if (count == 1)
    return vector_instruction(j, j->vector[type], text_format(j->arena, "perm%s", suffix), places,
                              vectors[0]);
  Value low = jit_asm(j, j->vector[type], text_format(j->arena, "vpermt2%s %%3,%%2,%%0", suffix), "=v 0 v v",
                      VALUES(vectors[0], places, vectors[1]));
  if (count == 2) return low;
  Value is_high = vector_instruction(j, j->vector[IR_BOOL], text_format(j->arena, "ptestm%s", int_suffix(j)),
                                     places, vector_int(j, 2 * (int64_t)j->lanes));
  return vector_select(j, type, is_high, picked(j, type, vectors + 2, count - 2, places), low);
}

// ---- Evenly spaced

static Members find_members(const Shifter *shifter, const IrNode *load) {
  Members members = {0};
  LanePlace first, next;
  find_place(load, &first);
  for (int at = step_of(shifter, load); at < shifter->steps->count && members.count < MOST_MEMBERS; at++) {
    const IrNode *node = shifter->steps->at[at]->node;
    if (holds_back(shifter->steps->at[at], simd_array(load))) break;
    if (!find_place(node, &next) || node->op != IR_LOAD || !same_line(next, first)) continue;
    int64_t offset = next.offset - first.offset;
    if (max64(members.highest, offset) - min64(members.lowest, offset) >= MOST_VECTORS) continue;
    members.lowest = min64(members.lowest, offset);
    members.highest = max64(members.highest, offset);
    members.offsets[members.count] = offset;
    members.loads[members.count++] = node;
  }
  return members;
}

typedef struct {
  Members members;
  Access access; // of the first member
  Operand mask;
  Value lanes; // that are on
  int parts;
  Variable loaded[MOST_MEMBERS][2];
} Spaced;

// Strides that need the same number of vectors.
typedef struct {
  int64_t least, most;
  int vectors;
} Spacing;

static int64_t member_cells(const Spaced *s) { return s->members.highest - s->members.lowest + 1; }

static Spacing spacing_from(Jit *j, const Spaced *s, int64_t least, int64_t fewest_vectors) {
  int vectors = (int)max64(ceil_div((j->lanes - 1) * least + member_cells(s), j->lanes), fewest_vectors);
  return (Spacing){least, ((int64_t)vectors * j->lanes - member_cells(s)) / (j->lanes - 1), vectors};
}

static void load_together(Jit *j, const Spaced *s, Spacing spacing, int part) {
  Access access = pack_access(j, s->access, (Operand){0}, part);
  Value stride = access.subscript.stride, vectors[MOST_VECTORS];
  Value first = JIT_OP(j, PLUS, access.subscript.base, jit_int(j, s->members.lowest));
  Value lanes = scalar_int(j, IR_MIN, JIT_OP(j, MINUS, s->lanes, jit_int(j, (int64_t)part * j->lanes)),
                           jit_int(j, j->lanes));
  Value cells = JIT_OP(j, PLUS, JIT_OP(j, MULT, JIT_OP(j, MINUS, lanes, jit_int(j, 1)), stride),
                       jit_int(j, member_cells(s)));
  cells = JIT_OP(j, MULT, cells, jit_cast(j, jit_type(cells), JIT_IS(j, lanes, GT, jit_int(j, 0))));
  int64_t whole = s->mask.varying ? 0 : ((j->lanes - 1) * spacing.least + member_cells(s)) / j->lanes;
  for (int k = 0; k < spacing.vectors; k++)
    vectors[k] = load_vector(j, access, first, k < whole ? NULL : cells, k);

  for (int k = 0; k < s->members.count; k++) {
    Value lowest = jit_int(j, s->members.offsets[k] - s->members.lowest);
    Value places = vector_of(j, (Operand){.type = IR_I64, .varying = true, .base = lowest, .stride = stride});
    jit_assign(j, s->loaded[k][part], picked(j, ir_cell_type(access.cell), vectors, spacing.vectors, places));
  }
}

static void load_apart(Jit *j, const Spaced *s, int member) {
  Access access = s->access;
  Value parts[2] = {0};
  access.subscript.base = JIT_OP(j, PLUS, access.subscript.base, jit_int(j, s->members.offsets[member]));
  for (int part = 0, count = pack_begin(j, false); part < count; part++) {
    Access own = pack_access(j, access, s->mask, part);
    parts[part] = memory_load(j, &own);
  }
  Operand pack = pack_of(j, ir_cell_type(access.cell), parts);
  for (int part = 0; part < s->parts; part++)
    jit_assign(j, s->loaded[member][part], part ? pack.upper : pack.value);
}

// A stride that is known only when the code runs gets a branch for the fewest vectors, and one for the most.
static void load_members(Jit *j, const Spaced *s) {
  Operand subscript = s->access.subscript;
  Spacing spacing = spacing_from(j, s, subscript.step ? subscript.step : 2, 0);
  if (subscript.step && spacing.vectors <= MOST_VECTORS) {
    for (int part = 0; part < s->parts; part++) load_together(j, s, spacing, part);
    return;
  }
  Block done = jit_block(j);
  for (; spacing.vectors <= MOST_VECTORS; spacing = spacing_from(j, s, spacing.most + 1, MOST_VECTORS)) {
    Value excess = JIT_OP(j, MINUS, subscript.stride, jit_int(j, spacing.least));
    Block wider = jit_if(j, scalar_int(j, IR_ULT, excess, jit_int(j, spacing.most - spacing.least + 1)));
    for (int part = 0; part < s->parts; part++) load_together(j, s, spacing, part);
    jit_jump(j, done, wider);
  }
  for (int k = 0; k < s->members.count; k++) load_apart(j, s, k);
  jit_end(j, done);
}

static void load_early(Jit *j, Shifter *shifter, Spaced s) {
  IrType type = ir_cell_type(s.access.cell);
  s.parts = pack_begin_for(j, type);
  for (int k = 0; k < s.members.count; k++) {
    Value values[2] = {0};
    for (int part = 0; part < s.parts; part++)
      values[part] = jit_read(s.loaded[k][part] = jit_variable(j, j->vector[type], NULL));
    VEC_PUSH(j->arena, shifter->early, (EarlyLoad){s.members.loads[k], pack_of(j, type, values)});
  }
  load_members(j, &s);
}

static bool fills_registers(const Jit *j, Cell cell) {
  return j->isa == ISA_AVX512 && (cell == CELL_F32 ? j->lane_bytes == 4 : j->lane_bytes > 2);
}

static Operand early_load(const Shifter *shifter, const IrNode *load) {
  for (int k = shifter->early.count - 1; k >= 0; k--)
    if (shifter->early.at[k].load == load) return shifter->early.at[k].value;
  return (Operand){0};
}

Operand spaced_load(Jit *j, Shifter *shifter, const IrNode *load, const Access *access, Operand mask,
                    Value lanes) {
  int64_t step = access->subscript.step;
  bool may_be_close = step ? step > 1 && step <= MOST_VECTORS : shifter->code->simd.is_light;
  if (!may_be_close || !fills_registers(j, access->cell) || !find_place(load, &(LanePlace){0}))
    return (Operand){0};
  if (!early_load(shifter, load).value)
    load_early(
        j, shifter,
        (Spaced){.members = find_members(shifter, load), .access = *access, .mask = mask, .lanes = lanes});
  return early_load(shifter, load);
}

// ---- A cell for several lanes

bool rises_slowly(const IrNode *index, const bool *varying) {
  while (index->op == IR_ADD && varying[index->in[0]->id] != varying[index->in[1]->id])
    index = index->in[varying[index->in[1]->id]];
  return index->op == IR_IDIV && simd_is_dense(index->in[0]) && index->in[1]->op == IR_CONST &&
         index->in[1]->imm.i > 1;
}

Value repeated_load(Jit *j, const Access *access, Value first, Value cells) {
  IrType type = ir_cell_type(access->cell);
  Value vector = load_vector(j, *access, first, cells, 0);
  memory_prefetch_cell(j, access->array,
                       JIT_OP(j, PLUS, first, jit_int(j, LEAD_BYTES / cell_bytes(access->cell))));
  Value places = JIT_OP(j, MINUS, access->subscript.value, vector_splat(j, j->vector[IR_I64], first));
  if (type == IR_F32) places = vector_instruction(j, j->vector_i32, "pmovqd", places, NULL);
  return picked(j, type, &vector, 1, places);
}
