// Of the loads that a stencil makes from one field, the one furthest ahead meets each cache line first. That
// is the one worth prefetching for. A wrong guess here costs only speed.
#include "ir/rewrite.h"
#include "passes/simd.h"

enum { DEEPEST_SUBSCRIPT = 6, INNER = 1 << MAX_RANK };

typedef struct {
  double offset;
  unsigned axes; // a bit for each counter of the EACH that it follows, and INNER for those of other loops
} Reach;

static Reach reach_of(const IrNode *index, int depth) {
  if (index->op == IR_CONST) return (Reach){(double)index->imm.i, 0};
  if (index->op == IR_COUNTER) return (Reach){0, index->scope->op == IR_EACH ? 1u << index->imm.i : INNER};
  if (ir_ops[index->op].class != IR_PURE || index->op == IR_FINAL || depth == DEEPEST_SUBSCRIPT)
    return (Reach){0};
  Reach a = reach_of(index->in[0], depth + 1),
        b = index->count > 1 ? reach_of(index->in[1], depth + 1) : (Reach){0};
  if (index->op != IR_ADD && index->op != IR_SUB) return a.axes ? a : b;
  return (Reach){index->op == IR_ADD ? a.offset + b.offset : a.offset - b.offset, a.axes | b.axes};
}

// A load that some loop brings back to the same cells finds them in the cache.
static bool is_single_pass(const IrNode *load, const IrNode *each) {
  unsigned axes = 0;
  for (int k = 1; k < load->count; k++) {
    unsigned own = reach_of(load->in[k], 0).axes;
    if (own > INNER) return false;
    axes |= own;
  }
  return (axes & ~INNER) == (1u << each->count) - 1;
}

static bool is_ahead(const IrNode *load, const IrNode *other) {
  unsigned slowest = 0;
  bool ahead = false;
  for (int k = 1; k < load->count; k++) {
    Reach a = reach_of(load->in[k], 0), b = reach_of(other->in[k], 0);
    if (a.offset == b.offset || a.axes <= slowest) continue;
    slowest = a.axes;
    ahead = a.offset > b.offset;
  }
  return ahead && load->scope == other->scope;
}

static bool skips_rows(const IrNode *index) {
  if (index->op == IR_ADD && !index->in[1]->scope) index = index->in[0];
  return index->op == IR_MUL;
}

// Each component of a field is a stream of its own, as is each of the rows 2 j and 2 j + 1, unless they lie
// side by side.
static bool is_same_stream(const IrNode *load, const IrNode *other) {
  for (int k = 1; k < load->count && load->in[0] == other->in[0]; k++) {
    const IrNode *a = load->in[k], *b = other->in[k];
    if (a != b && k - 1 != load->in[0]->array->unit_axis && (!a->scope || !b->scope || skips_rows(a)))
      return false;
  }
  return load->in[0] == other->in[0];
}

static IrNode *mark(IrRewriter *r, IrNode *node) {
  IrNode *copy = ir_copy(r, node);
  if (node->op != IR_LOAD || node->in[0]->op != IR_PARAM || copy->op != IR_LOAD) return copy;
  if (!is_single_pass(node, r->from->body.at[0])) return copy;
  IrNodes *leaders = r->data;
  int k = 0;
  while (k < leaders->count && !is_same_stream(copy, leaders->at[k])) k++;
  if (k == leaders->count)
    VEC_PUSH(r->to->arena, *leaders, copy);
  else if (is_ahead(copy, leaders->at[k]))
    leaders->at[k] = copy;
  return copy;
}

IrFunction *pass_mark_leading_loads(const IrFunction *f) {
  IrNodes leaders = {0};
  IrFunction *marked = ir_rewrite(f, mark, &leaders);
  VEC_EACH (load, leaders) load->imm.i |= SIMD_LEADING;
  return marked;
}
