// Sweeps (passes/sweeps.c). A square block of cells, a row for each lane, is moved as whole vectors and
// transposed. It waits on the stack, where each round finds its own vector.
#include "codegen/cpu/ops.h"

// ---- Transposing

// Every other piece of `a`, and then of `b`. Cells stay within their 16 bytes; pieces of 16 bytes do not.
static Value unzip(Jit *j, int piece_bytes, bool is_odd, Value a, Value b) {
  static const char *const names[][2] = {
      {"shufps $0x88,", "shufps $0xdd,"}, {"unpcklpd", "unpckhpd"}, {"shuff64x2 $0x88,", "shuff64x2 $0xdd,"}};
  if (piece_bytes == 16 && j->isa == ISA_AVX2)
    return jit_asm(j, jit_type(a), is_odd ? "vperm2f128 $0x31,%2,%1,%0" : "vperm2f128 $0x20,%2,%1,%0",
                   "=x x x", VALUES(a, b));
  return vector_instruction(j, jit_type(a), names[piece_bytes / 8][is_odd], a, b);
}

// Each stage trades the lowest bit of a row's number for one of a lane's.
static void transpose(Jit *j, Value *rows) {
  int cell = j->form->lane_bytes;
  for (int done = 1; done < j->lanes; done *= 2) {
    Value next[MOST_LANES];
    for (int k = 0; k < j->lanes; k++)
      next[k / 2 + k % 2 * j->lanes / 2] =
          unzip(j, done * cell < 16 ? cell : 16, k % 2, rows[k & ~1], rows[k | 1]);
    for (int k = 0; k < j->lanes; k++) rows[k] = next[k];
  }
}

// ---- Blocks

typedef struct {
  const Sweep *sweep;
  IrType type;
  int parts;
  Value vectors;                     // [column][part]
  Value rounds_before, rounds_after; // within the block
} Square;

static Square square_for(Jit *j, const Sweep *sweep) {
  Square s = {.sweep = sweep, .type = ir_cell_type(sweep->access.cell)};
  s.parts = pack_begin(j, s.type == IR_F32);
  Type vectors = gcc_jit_context_new_array_type(j->context, NULL, j->vector[s.type], j->lanes * s.parts);
  s.vectors = jit_read(jit_variable(j, vectors, "square"));
  Value last = jit_int(j, j->lanes - 1);
  s.rounds_before = JIT_OP(j, BITWISE_AND, sweep->round, last);
  s.rounds_after = JIT_OP(j, MINUS,
                          scalar_int(j, IR_MIN, JIT_OP(j, BITWISE_OR, sweep->round, last),
                                     JIT_OP(j, MINUS, sweep->rounds, jit_int(j, 1))),
                          sweep->round);
  return s;
}

static Variable vector_at(Jit *j, const Square *s, Value column, int part) {
  return jit_index(j, s->vectors,
                   JIT_OP(j, PLUS, JIT_OP(j, MULT, column, jit_int(j, s->parts)), jit_int(j, part)));
}

static Value own_column(const Square *s) { return s->sweep->goes_down ? s->rounds_after : s->rounds_before; }

// What the rows of the block have in common.
static Access first_row(Jit *j, const Square *s) {
  Access row = s->sweep->access;
  Value columns = JIT_OP(j, PLUS, JIT_OP(j, PLUS, s->rounds_before, s->rounds_after), jit_int(j, 1));
  row.mask = mask_prefix(j, columns);
  row.subscript.base = JIT_OP(j, MINUS, row.subscript.base, own_column(s));
  row.subscript.step = 1;
  row.subscript.stride = jit_int(j, 1);
  return row;
}

// The lanes that are off take the row of the last that is on.
static Access row_for(Jit *j, const Square *s, Access row, int lane) {
  Value last = JIT_OP(j, MINUS, s->sweep->lanes, jit_int(j, 1));
  Value offset =
      JIT_OP(j, MULT, scalar_int(j, IR_MIN, jit_int(j, lane), last), s->sweep->access.subscript.stride);
  row.subscript.base = JIT_OP(j, PLUS, row.subscript.base, offset);
  return row;
}

// There are too many rows for the processor's own prefetching to follow.
static void prefetch_rows(Jit *j, const Square *s) {
  const Access *access = &s->sweep->access;
  Block after = jit_if(j, s->sweep->prefetches);
  Value cell = JIT_OP(j, PLUS, access->subscript.base,
                      column_lead(j, access, s->sweep->goes_down, j->lanes * s->parts));
  for (int lane = 0; lane < j->lanes * s->parts;
       lane++, cell = JIT_OP(j, PLUS, cell, access->subscript.stride))
    memory_prefetch_cell(j, access->array, cell);
  jit_end(j, after);
}

bool can_sweep(const Jit *j, const Access *access) {
  bool fills_register = access->cell != CELL_F32 ? j->lane_bytes > 2 : j->lane_bytes == 4;
  return fills_register && access->subscript.base && !access->subscript.step;
}

Operand sweep_load(Jit *j, const Sweep *sweep) {
  Square s = square_for(j, sweep);
  Block after = jit_if(j, JIT_IS(j, s.rounds_before, EQ, jit_int(j, 0)));
  prefetch_rows(j, &s);
  Access first = first_row(j, &s);
  for (int part = 0; part < s.parts; part++) {
    Value rows[MOST_LANES];
    for (int k = 0; k < j->lanes; k++) {
      Access row = row_for(j, &s, first, part * j->lanes + k);
      rows[k] = memory_load(j, &row);
    }
    transpose(j, rows);
    for (int k = 0; k < j->lanes; k++) jit_assign(j, vector_at(j, &s, jit_int(j, k), part), rows[k]);
  }
  jit_end(j, after);

  Value parts[2] = {0};
  for (int part = 0; part < s.parts; part++)
    parts[part] = jit_load(j, j->vector[s.type], vector_at(j, &s, own_column(&s), part));
  return pack_of(j, s.type, parts);
}

void sweep_store(Jit *j, const Sweep *sweep) {
  Square s = square_for(j, sweep);
  for (int part = 0; part < s.parts; part++)
    jit_assign(j, vector_at(j, &s, own_column(&s), part),
               vector_of(j, pack_part(j, sweep->access.value, part)));

  Block after = jit_if(j, JIT_IS(j, s.rounds_after, EQ, jit_int(j, 0)));
  prefetch_rows(j, &s);
  Access first = first_row(j, &s);
  // Backwards, so that the last lane that is on overwrites those that are off.
  for (int part = s.parts - 1; part >= 0; part--) {
    Value rows[MOST_LANES];
    for (int k = 0; k < j->lanes; k++)
      rows[k] = jit_load(j, j->vector[s.type], vector_at(j, &s, jit_int(j, k), part));
    transpose(j, rows);
    for (int k = j->lanes - 1; k >= 0; k--) {
      Access row = row_for(j, &s, first, part * j->lanes + k);
      row.value = (Operand){.type = s.type, .varying = true, .value = rows[k]};
      memory_store(j, &row);
    }
  }
  jit_end(j, after);
}
