// Makes nodes: pure ones interned, statements in order.
#include "ir/node.h"

#include <string.h>

const IrOpInfo ir_ops[IR_OP_COUNT] = {
#define X(name, text, class, arity) {text, class, arity},
    IR_OPS(X)
#undef X
};

const char *ir_type_name(IrType type) {
  return (const char *[]){"void", "bool", "i64", "f32", "f64", "array"}[type];
}

bool ir_within(const IrNode *node, const IrNode *loop) {
  const IrNode *scope = node->scope;
  while (ir_depth(scope) > ir_depth(loop)) scope = scope->scope;
  return scope == loop;
}

bool ir_implies(const IrNode *guard, const IrNode *weaker) {
  while (guard && guard != weaker && guard->op == IR_AND) guard = guard->in[0];
  return !weaker || guard == weaker;
}

IrFunction *ir_function(Arena *arena, const char *name) {
  IrFunction *f = ARENA_NEW(arena, IrFunction, 1);
  f->arena = arena;
  f->name = name;
  return f;
}

static IrNode *add_node(IrFunction *f, IrNode model) {
  if (f->nodes.count == IR_MAX_NODES)
    arena_raise(f->arena, WEFT_LIMIT, "the kernel is too large: it has over %d operations", IR_MAX_NODES);
  IrNode *node = arena_copy(f->arena, &model, sizeof model);
  node->id = f->nodes.count;
  node->in = arena_copy(f->arena, model.in, sizeof(IrNode *) * (size_t)model.count);
  VEC_PUSH(f->arena, f->nodes, node);
  return node;
}

// ---- Interning

static IrNode **slot_for(IrNode **slots, int capacity, const IrNode *key) {
  const uint64_t scatter = 0x9e3779b97f4a7c15;
  uint64_t hash =
      ((uint64_t)key->imm.i ^ (uint64_t)key->imm.i >> 32) * scatter + (uint64_t)(key->op * 8 + key->type);
  for (int k = 0; k < key->count; k++) hash = hash * scatter + (uint64_t)key->in[k]->id;
  for (uint64_t at = hash * scatter >> 32;; at++) {
    IrNode **slot = &slots[at & (uint64_t)(capacity - 1)], *node = *slot;
    if (!node) return slot;
    bool same = node->op == key->op && node->type == key->type && node->imm.i == key->imm.i;
    for (int k = 0; same && k < key->count; k++) same = node->in[k] == key->in[k];
    if (same) return slot;
  }
}

static void grow_table(IrFunction *f) {
  int capacity = f->interned.capacity ? 4 * f->interned.capacity : 64;
  IrNode **slots = ARENA_NEW(f->arena, IrNode *, capacity);
  for (int k = 0; k < f->interned.capacity; k++) {
    IrNode *node = f->interned.slots[k];
    if (node) *slot_for(slots, capacity, node) = node;
  }
  f->interned.slots = slots;
  f->interned.capacity = capacity;
}

static IrNode *intern(IrFunction *f, IrNode model) {
  if (2 * f->interned.count >= f->interned.capacity) grow_table(f);
  IrNode **slot = slot_for(f->interned.slots, f->interned.capacity, &model);
  if (!*slot) {
    *slot = add_node(f, model);
    f->interned.count++;
  }
  return *slot;
}

// ---- Values

IrNode *ir_param(IrFunction *f, IrType type, const IrArray *array) {
  IrNode *param =
      add_node(f, (IrNode){.op = IR_PARAM, .type = type, .imm.i = f->params.count, .array = array});
  VEC_PUSH(f->arena, f->params, param);
  return param;
}

IrNode *ir_const(IrFunction *f, IrType type, Word value) {
  if (type == IR_F32) value = word_f32(value.f32);
  return intern(f, (IrNode){.op = IR_CONST, .type = type, .imm = value});
}

IrNode *ir_int(IrFunction *f, int64_t value) { return ir_const(f, IR_I64, (Word){.i = value}); }
IrNode *ir_bool(IrFunction *f, bool value) { return ir_const(f, IR_BOOL, (Word){.i = value}); }
IrNode *ir_float(IrFunction *f, IrType type, double value) {
  return ir_const(f, type, type == IR_F32 ? word_f32((float)value) : (Word){.f64 = value});
}

static IrType pure_type(IrOp op, IrType asked, IrNode *const *in) {
  switch (op) {
  case IR_CONVERT:
  case IR_BITCAST: return asked;
  case IR_LT:
  case IR_LE:
  case IR_EQ:
  case IR_ULT:
  case IR_PREFIX: return IR_BOOL;
  case IR_EXTENT: return IR_I64;
  case IR_SELECT:
  case IR_REBASE: return in[1]->type;
  default: return in[0]->type;
  }
}

IrNode *ir_pure(IrFunction *f, IrOp op, IrType type, IrNode *const *operands) {
  IrNode *in[3] = {0};
  IrNode model = {.op = op, .type = pure_type(op, type, operands), .count = ir_ops[op].arity, .in = in};
  memcpy(in, operands, sizeof(IrNode *) * (size_t)model.count);
  IrNode *simpler = ir_fold(f, op, model.type, in);
  if (simpler) return simpler;

  for (int k = 0; k < model.count; k++)
    if (ir_depth(in[k]->scope) > ir_depth(model.scope)) model.scope = in[k]->scope;
  if (op == IR_FINAL) model.scope = in[0]->scope->scope;
  if (model.type == IR_ARRAY) model.array = in[model.count - 1]->array;
  return intern(f, model);
}

IrNode *ir_unary(IrFunction *f, IrOp op, IrNode *a) { return ir_pure(f, op, IR_VOID, (IrNode *[]){a}); }
IrNode *ir_binary(IrFunction *f, IrOp op, IrNode *a, IrNode *b) {
  return ir_pure(f, op, IR_VOID, (IrNode *[]){a, b});
}
IrNode *ir_convert(IrFunction *f, IrType type, IrNode *a) {
  return ir_pure(f, IR_CONVERT, type, (IrNode *[]){a});
}

IrNode *ir_select(IrFunction *f, IrNode *condition, IrNode *yes, IrNode *no) {
  return ir_pure(f, IR_SELECT, IR_VOID, (IrNode *[]){condition, yes, no});
}

IrNode *ir_both(IrFunction *f, IrNode *guard, IrNode *condition) {
  if (!guard || !condition) return guard ? guard : condition;
  return ir_binary(f, IR_AND, guard, condition);
}

// ---- Statements

static IrNodes *open_body(IrFunction *f) { return f->open ? &f->open->loop->body : &f->body; }

static IrType statement_type(const IrNode *model) {
  if (model->op == IR_LOAD || ir_is_atomic(model)) return ir_cell_type(model->in[0]->array->cell);
  if (model->op == IR_TEMP || model->op == IR_LOCAL) return IR_ARRAY;
  return model->op == IR_RESULT ? model->type : IR_VOID;
}

bool ir_never_runs(const IrNode *statement) {
  if (statement->guard && ir_is_int(statement->guard, false)) return true;
  if (statement->op != IR_FOR && statement->op != IR_EACH) return false;
  for (int k = 0; k < statement->count; k++)
    if (statement->in[k]->op == IR_CONST && statement->in[k]->imm.i <= 0) return true;
  return false;
}

static IrNode *open_loop(IrFunction *f, IrNode model) {
  model.loop = ARENA_NEW(f->arena, IrLoop, 1);
  model.loop->depth = ir_depth(f->open) + 1;
  IrNode *loop = add_node(f, model);
  int counters = model.op == IR_FOR ? 1 : model.count;
  for (int axis = 0; axis < counters; axis++)
    loop->loop->counter[axis] =
        add_node(f, (IrNode){.op = IR_COUNTER, .type = IR_I64, .imm.i = axis, .scope = loop});
  if (!ir_never_runs(loop)) VEC_PUSH(f->arena, *open_body(f), loop);
  return f->open = loop;
}

IrNode *ir_statement(IrFunction *f, IrNode model) {
  model.type = statement_type(&model);
  model.scope = f->open;
  model.loop = NULL;
  if (model.guard && ir_is_int(model.guard, true)) model.guard = NULL;
  if (model.op == IR_FOR || model.op == IR_EACH) return open_loop(f, model);

  bool idle = ir_never_runs(&model) || (model.op == IR_CHECK && ir_is_int(model.in[0], true));
  if (idle && model.type != IR_ARRAY) return ir_const(f, model.type, (Word){0});
  IrNode *statement = add_node(f, model);
  VEC_PUSH(f->arena, *open_body(f), statement);
  return statement;
}

IrNode *ir_carry(IrFunction *f, IrNode *first, IrReduction reduction) {
  IrNode *carry = add_node(f, (IrNode){.op = IR_CARRY,
                                       .type = first->type,
                                       .count = 2,
                                       .in = (IrNode *[]){first, NULL},
                                       .imm.i = reduction,
                                       .scope = f->open,
                                       .array = first->array});
  VEC_PUSH(f->arena, f->open->loop->carries, carry);
  return carry->in[1] = carry;
}

void ir_set_next(IrNode *carry, IrNode *next) { carry->in[1] = next; }

void ir_close(IrFunction *f, IrNode *again) {
  f->open->loop->again = again && ir_is_int(again, true) ? NULL : again;
  f->open->loop->end = f->nodes.count;
  f->open = f->open->scope;
}

IrMark ir_mark(const IrFunction *f) {
  return (IrMark){f->open, f->open ? f->open->loop->body.count : f->body.count};
}

void ir_rollback(IrFunction *f, IrMark mark) {
  f->open = mark.open;
  open_body(f)->count = mark.statements;
}
