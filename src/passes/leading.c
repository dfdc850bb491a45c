// Of the loads that a stencil makes from one field, the one furthest ahead meets each cache line first. That
// is the one worth prefetching for. A wrong guess here costs only speed.
#include "ir/rewrite.h"
#include "passes/simd.h"

enum { DEEPEST_SUBSCRIPT = 6 };

typedef struct {
  double offset;
  int axis; // of the counter that it follows, or -1
} Reach;

static Reach reach_of(const IrNode *index, int depth) {
  if (index->op == IR_CONST) return (Reach){(double)index->imm.i, -1};
  if (index->op == IR_COUNTER) return (Reach){0, index->scope->op == IR_EACH ? (int)index->imm.i : MAX_RANK};
  if (ir_ops[index->op].class != IR_PURE || index->count != 2 || depth == DEEPEST_SUBSCRIPT)
    return (Reach){0, -1};
  Reach a = reach_of(index->in[0], depth + 1), b = reach_of(index->in[1], depth + 1);
  if (index->op != IR_ADD && index->op != IR_SUB) return a.axis >= 0 ? a : b;
  return (Reach){index->op == IR_ADD ? a.offset + b.offset : a.offset - b.offset, (int)max64(a.axis, b.axis)};
}

static bool is_ahead(const IrNode *load, const IrNode *other) {
  int slowest = -1;
  bool ahead = false;
  for (int k = 1; k < load->count; k++) {
    Reach a = reach_of(load->in[k], 0), b = reach_of(other->in[k], 0);
    if (a.offset == b.offset || a.axis <= slowest) continue;
    slowest = a.axis;
    ahead = a.offset > b.offset;
  }
  return ahead && load->scope == other->scope;
}

// Each component of a field is a stream of its own.
static bool is_same_stream(const IrNode *load, const IrNode *other) {
  for (int k = 1; k < load->count && load->in[0] == other->in[0]; k++)
    if (load->in[k] != other->in[k] && (!load->in[k]->scope || !other->in[k]->scope)) return false;
  return load->in[0] == other->in[0];
}

static IrNode *mark(IrRewriter *r, IrNode *node) {
  IrNode *copy = ir_copy(r, node);
  if (node->op != IR_LOAD || node->in[0]->op != IR_PARAM || copy->op != IR_LOAD) return copy;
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
  VEC_EACH (load, leaders) load->imm.i = SIMD_LEADING;
  return marked;
}
