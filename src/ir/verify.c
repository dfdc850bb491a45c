// Checks the rules of ir.h, so that a front end's or a pass's mistake is caught where it is made.
#include "ir/ir.h"

typedef struct {
  const IrFunction *f;
  const int *uses;
  bool *attached; // by id: the statement stands in a body
} Verifier;

static void require(const Verifier *v, const IrNode *node, bool holds, const char *complaint) {
  if (holds) return;
  arena_raise(v->f->arena, WEFT_INTERNAL, "internal error in kernel '%s': '%s' (node %d, line %d) %s",
              v->f->name, ir_ops[node->op].name, node->id, node->site ? node->site->line : 0, complaint);
}

static bool all_typed(const IrNode *node, int first, int end, IrType type) {
  for (int k = first; k < end; k++)
    if (node->in[k]->type != type) return false;
  return true;
}

static bool is_number(IrType type) { return type == IR_I64 || ir_is_float(type); }

static bool access_is_typed(const IrNode *node) {
  const IrArray *array = node->in[0]->array;
  if (node->in[0]->type != IR_ARRAY || node->count != 1 + array->rank + ir_is_write(node)) return false;
  return all_typed(node, 1, 1 + array->rank, IR_I64) &&
         all_typed(node, 1 + array->rank, node->count, ir_cell_type(array->cell));
}

static bool same_shape(const IrNode *a, const IrNode *b) {
  if (a->type != b->type) return false;
  return a->type != IR_ARRAY || (a->array->cell == b->array->cell && a->array->rank == b->array->rank);
}

static bool arithmetic_is_typed(const IrNode *node) {
  IrType operand = node->in[0]->type;
  if (!all_typed(node, 1, node->count, operand)) return false;
  if (node->op <= IR_EQ) return is_number(operand);
  if (node->op <= IR_NOT) return operand == IR_I64 || operand == IR_BOOL;
  return node->op <= IR_PREFIX ? operand == IR_I64 : ir_is_float(operand);
}

static bool is_typed(const IrNode *node) {
  if (ir_is_access(node)) return access_is_typed(node);
  switch (node->op) {
  case IR_CONST:
  case IR_COUNTER:
  case IR_LAUNCH: return true;
  case IR_PARAM: return (node->type == IR_ARRAY) == (node->array != NULL);
  case IR_CARRY: return same_shape(node->in[0], node->in[1]);
  case IR_FINAL: return node->in[0]->op == IR_CARRY;
  case IR_EXTENT: return node->in[0]->type == IR_ARRAY && node->in[1]->op == IR_CONST;
  case IR_SELECT: return node->in[0]->type == IR_BOOL && same_shape(node->in[1], node->in[2]);
  case IR_CONVERT:
  case IR_BITCAST: return is_number(node->type) && is_number(node->in[0]->type);
  case IR_CHECK: return node->in[0]->type == IR_BOOL && node->count <= 1 + IR_MAX_DETAILS;
  case IR_TEMP:
  case IR_LOCAL:
    return node->array && node->array->rank == node->count && all_typed(node, 0, node->count, IR_I64);
  case IR_FOR:
  case IR_EACH:
    return node->count <= (node->op == IR_FOR ? 1 : MAX_RANK) && all_typed(node, 0, node->count, IR_I64);
  case IR_ACROSS: return node->in[1]->op == IR_CONST;
  case IR_REBASE: return node->in[0]->type == IR_I64 && node->type == IR_ARRAY;
  case IR_RESULT: return node->in[0]->op == IR_LAUNCH;
  case IR_RELEASE: return node->in[0]->op == IR_TEMP;
  default: return arithmetic_is_typed(node);
  }
}

// Can `value` be used directly inside the loop `scope`?
static bool is_visible(const IrNode *value, const IrNode *scope) {
  return !value || ir_within(&(IrNode){.scope = (IrNode *)scope}, value->scope);
}

static void verify_scopes(const Verifier *v, const IrNode *node) {
  const char *unseen = "uses a value from a loop that it is not in";
  if (node->scope) require(v, node, node->id < node->scope->loop->end, "was made after its loop was closed");
  if (node->op == IR_FINAL) {
    require(v, node, node->id >= node->in[0]->scope->loop->end, "was made before its loop was closed");
    return;
  }
  if (node->op == IR_CARRY) require(v, node, is_visible(node->in[0], node->scope->scope), unseen);
  for (int k = 0; k < node->count; k++) require(v, node, is_visible(node->in[k], node->scope), unseen);
  require(v, node, is_visible(node->guard, node->scope), unseen);
  if (node->loop) require(v, node, is_visible(node->loop->again, node), unseen);
}

static void attach(Verifier *v, const IrNodes *body) {
  VEC_EACH (statement, *body) {
    v->attached[statement->id] = true;
    if (statement->loop) attach(v, &statement->loop->body);
  }
}

void ir_verify(const IrFunction *f) {
  Verifier v = {f, ir_count_uses(f), ARENA_NEW(f->arena, bool, f->nodes.count)};
  if (f->open) require(&v, f->open, false, "is still open");
  attach(&v, &f->body);
  VEC_EACH (node, f->nodes) {
    if (!v.uses[node->id]) continue;
    require(&v, node, is_typed(node), "has operands of the wrong types");
    require(&v, node, !node->guard || node->guard->type == IR_BOOL, "has a guard that is no boolean");
    require(&v, node, !ir_is_statement(node) || v.attached[node->id], "is used, but was rolled back");
    verify_scopes(&v, node);
  }
  VEC_EACH (result, f->results) require(&v, result, !result->scope, "is a result, but is inside a loop");
}
