// Lua's integers have 64 bits, but those that come from narrow cells mostly need fewer, and then more of them
// fit in a register. Interval arithmetic shows how many.
#include "passes/simd.h"

typedef struct {
  int64_t low, high;
} Span;

// Anything beyond 32 bits. So the ends of other spans can be multiplied without overflow.
static const Span WIDE = {INT64_MIN, INT64_MAX};

static int bytes_for(Span a) {
  return a.low >= INT16_MIN && a.high <= INT16_MAX ? 2 : a.low >= INT32_MIN && a.high <= INT32_MAX ? 4 : 8;
}

static Span span(int64_t low, int64_t high) {
  return bytes_for((Span){low, high}) < 8 ? (Span){low, high} : WIDE;
}

static Span hull(Span a, Span b) { return (Span){min64(a.low, b.low), max64(a.high, b.high)}; }
static Span scaled(Span a, int64_t factor) {
  return span(min64(a.low * factor, a.high * factor), max64(a.low * factor, a.high * factor));
}

// What the bits of numbers from these spans can be combined into.
static Span of_bits(Span a, Span b) {
  Span both = hull(a, b);
  int64_t ones = 0;
  while (ones < max64(both.high, ~both.low)) ones = 2 * ones + 1;
  return (Span){both.low < 0 ? ~ones : 0, ones};
}

static bool is_within(Span a, int64_t low, int64_t high) { return a.low >= low && a.high <= high; }

// WIDE also where narrow lanes have no such operation.
static Span of_operation(const IrNode *node, Span a, Span b) {
  bool by_constant = node->in[node->count - 1]->op == IR_CONST;
  switch (node->op) {
  case IR_ADD: return span(a.low + b.low, a.high + b.high);
  case IR_SUB: return span(a.low - b.high, a.high - b.low);
  case IR_MUL: return hull(scaled(a, b.low), scaled(a, b.high));
  case IR_NEG: return scaled(a, -1);
  case IR_ABS: return span(0, max64(a.high, -a.low));
  case IR_MIN: return (Span){min64(a.low, b.low), min64(a.high, b.high)};
  case IR_MAX: return (Span){max64(a.low, b.low), max64(a.high, b.high)};
  case IR_NOT: return (Span){~a.high, ~a.low};
  case IR_AND: return b.low >= 0 ? (Span){0, b.high} : of_bits(a, b);
  case IR_OR:
  case IR_XOR: return of_bits(a, b);
  case IR_IDIV:
    return by_constant && b.low > 0 ? (Span){floor_div(a.low, b.low), floor_div(a.high, b.low)} : WIDE;
  case IR_IMOD:
  case IR_WRAP: return by_constant && b.low > 0 ? (Span){0, b.low - 1} : WIDE;
  case IR_SHL: return by_constant && is_within(b, 0, 31) ? scaled(a, (int64_t)1 << b.low) : WIDE;
  case IR_SHR:
    return by_constant && is_within(b, 0, 31) && a.low >= 0 ? (Span){a.low >> b.low, a.high >> b.low} : WIDE;
  default: return WIDE;
  }
}

typedef struct {
  const bool *varying;
  Span *spans;      // by id, of integers
  uint8_t *widths;  // by id
  bool *is_clipped; // by id: every use would do the same with INT32_MIN as with a value beyond 32 bits
} Widths;

// A store has been checked, and a failed check works out its details again.
static bool tolerates_clipping(const IrNode *user, int k) {
  if (user->op == IR_STORE) return k == 2 && user->in[0]->array->cell != CELL_I64;
  if (user->op != IR_ULT) return user->op == IR_CHECK;
  return user->in[1]->op == IR_CONST && user->in[1]->imm.i >= 0 && user->in[1]->imm.i <= INT32_MAX;
}

static bool *find_clipped(const IrFunction *f, const int *uses) {
  bool *is_clipped = ARENA_NEW(f->arena, bool, f->nodes.count);
  VEC_EACH (node, f->nodes) is_clipped[node->id] = node->op == IR_CONVERT && node->in[0]->type == IR_F32;
  VEC_EACH (node, f->nodes)
    for (int k = 0; uses[node->id] && k < node->count; k++)
      is_clipped[node->in[k]->id] &= tolerates_clipping(node, k);
  VEC_EACH (result, f->results) is_clipped[result->id] = false;
  return is_clipped;
}

static Span span_of(const Widths *w, const IrNode *node) {
  if (node->op == IR_CONST) return span(node->imm.i, node->imm.i);
  if (w->is_clipped[node->id] && w->varying[node->id]) return (Span){INT32_MIN, INT32_MAX};
  if (node->op == IR_LOAD) {
    Cell cell = node->in[0]->array->cell;
    return cell == CELL_U8 ? (Span){0, UINT8_MAX} : cell == CELL_I32 ? (Span){INT32_MIN, INT32_MAX} : WIDE;
  }
  if (node->op == IR_SELECT) return hull(w->spans[node->in[1]->id], w->spans[node->in[2]->id]);
  if (node->op < IR_ADD || node->op > IR_SHR) return WIDE;
  Span a = w->spans[node->in[0]->id], b = w->spans[node->in[node->count - 1]->id];
  return bytes_for(a) < 8 && bytes_for(b) < 8 ? of_operation(node, a, b) : WIDE;
}

// Nothing is ever narrowed, so a varying operand counts as wide as it is held.
static int operand_width(const Widths *w, const IrNode *operand) {
  if (operand->type == IR_BOOL) return 2;
  if (operand->type != IR_I64) return operand->type == IR_F32 ? 4 : 8;
  return w->varying[operand->id] ? w->widths[operand->id] : bytes_for(w->spans[operand->id]);
}

static int width_of(const Widths *w, const IrNode *node) {
  if (node->op == IR_LOAD || node->op == IR_STORE) {
    if (!simd_is_dense(node->in[1])) return 8;
    int least = (int)max64(cell_bytes(node->in[0]->array->cell), 2);
    return node->op == IR_LOAD ? least : (int)max64(least, operand_width(w, node->in[2]));
  }
  if (ir_is_atomic(node) || node->type == IR_F64) return 8;
  int width = node->type == IR_I64 ? bytes_for(w->spans[node->id]) : node->type == IR_F32 ? 4 : 2;
  if (ir_ops[node->op].class == IR_LEAF || node->op == IR_PREFIX) return width;
  for (int k = 0; k < node->count; k++)
    if (node->op != IR_CHECK || w->varying[node->in[k]->id])
      width = (int)max64(width, operand_width(w, node->in[k]));
  bool is_shift = node->op == IR_SHL || node->op == IR_SHR;
  return is_shift && w->spans[node->in[1]->id].high >= 16 ? (int)max64(width, 4) : width;
}

uint8_t *find_widths(const IrFunction *f, const bool *varying, bool narrows_integers) {
  const int *uses = ir_count_uses(f);
  Widths w = {varying, ARENA_NEW(f->arena, Span, f->nodes.count),
              ARENA_NEW(f->arena, uint8_t, f->nodes.count), find_clipped(f, uses)};
  VEC_EACH (node, f->nodes) {
    if (!uses[node->id]) continue;
    if (node->type == IR_I64) w.spans[node->id] = narrows_integers ? span_of(&w, node) : WIDE;
    if (varying[node->id]) w.widths[node->id] = (uint8_t)width_of(&w, node);
    if (!narrows_integers && node->type == IR_I64) w.widths[node->id] = 8;
  }
  return w.widths;
}
