// Which values differ from lane to lane.
#include "passes/simd.h"

IrNode *find_each(const IrFunction *f) {
  VEC_EACH (node, f->nodes)
    if (node->op == IR_EACH) return node;
  return NULL;
}

static bool varies(const IrNode *node, const bool *varying, const bool *outlives) {
  switch (node->op) {
  case IR_RAMP:
  case IR_PREFIX: return true;
  case IR_ACROSS: return false;
  case IR_COUNTER: return node->scope->op == IR_EACH;
  case IR_CARRY:
    // A lane that leaves a loop early must keep the value that it left with.
    if (node->scope->op == IR_EACH || (varying[node->scope->id] && outlives[node->id])) return true;
    break;
  case IR_FOR:
    if (node->loop->again && varying[node->loop->again->id]) return true;
    break;
  default:
    if (ir_is_atomic(node)) return true;
  }
  for (int k = 0; k < node->count; k++)
    if (varying[node->in[k]->id]) return true;
  return false;
}

bool *find_varying(const IrFunction *f, const Simd *simd) {
  bool *varying = ARENA_NEW(f->arena, bool, f->nodes.count);
  bool *outlives = ARENA_NEW(f->arena, bool, f->nodes.count);
  const int *uses = ir_count_uses(f);
  VEC_EACH (node, f->nodes)
    if (node->op == IR_FINAL && uses[node->id]) outlives[node->in[0]->id] = true;

  for (bool changed = simd->lanes > 1; changed;) {
    changed = false;
    VEC_EACH (node, f->nodes)
      if (!varying[node->id] && varies(node, varying, outlives)) changed = varying[node->id] = true;
  }
  return varying;
}
