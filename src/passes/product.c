// Recognises loops like a matrix product or a convolution, whose inner loops go over the same cells again and
// again. Memory does not limit them, so they do best with their sums in registers, for several rows at once.
#include "passes/simd.h"
#include "passes/subscript.h"

enum { LARGEST_BODY = 150 }; // nodes

static bool goes_round_alike(const IrNode *loop) {
  return loop->count && !loop->in[0]->scope && !(loop->guard && loop->guard->scope) && !loop->loop->again;
}

static bool suits_registers(const IrNode *node) {
  bool is_inner = ir_depth(node->scope) > 1;
  if (node->op == IR_FOR) return goes_round_alike(node);
  if (node->op == IR_LOAD) return !is_inner || !(node->imm.i & SIMD_LEADING);
  if (node->op == IR_STORE) return !is_inner;
  return node->op <= IR_RSQRT || node->op == IR_CHECK || node->op == IR_EACH;
}

static bool follows_axis(const IrNode *access, const IrNode *each, int axis) {
  for (int k = 1; k < access->count; k++)
    if (index_follows(access->in[k], each->loop->counter[axis])) return true;
  return false;
}

SimdProduct find_product(const IrFunction *f) {
  const IrNode *each = find_each(f);
  if (each->count < 2 || each->loop->carries.count) return PRODUCT_NONE;
  const int *uses = ir_count_uses(f);
  int size = 0;
  bool sums = false, rereads = false, shares = false;
  VEC_EACH (node, f->nodes) {
    if (!uses[node->id]) continue;
    if (!suits_registers(node) || (node->scope && ++size > LARGEST_BODY)) return PRODUCT_NONE;
    sums |= node->op == IR_CARRY && ir_is_float(node->type);
    if (node->op != IR_LOAD || ir_depth(node->scope) < 2 || !follows_axis(node, each, 0)) continue;
    rereads = true;
    shares |= !follows_axis(node, each, 1);
  }
  return !sums || !rereads ? PRODUCT_NONE : shares ? PRODUCT_SHARED : PRODUCT_SLIDING;
}
