// Load forwarding. It remembers what the most recent accesses left in their cells, and forgets a cell when
// something may have overwritten it.
#include "ir/rewrite.h"
#include "passes/passes.h"

#include <string.h>

enum { REMEMBERED = 256 }; // keeps the pass linear

typedef struct {
  IrNode *access; // in the new function; it gives the cell, and the scope
  IrNode *guard, *value;
} Known;

typedef struct {
  Known known[REMEMBERED];
  int count;
} Memory;

bool accesses_coincide(const IrNode *a, const IrNode *b) {
  return a->in[0] == b->in[0] &&
         !memcmp(a->in + 1, b->in + 1, sizeof(IrNode *) * (size_t)a->in[0]->array->rank);
}

static const IrNode *without_offset(const IrNode *n) {
  return n->op == IR_CONST ? NULL : n->op == IR_ADD && n->in[1]->op == IR_CONST ? n->in[0] : n;
}

bool accesses_differ(const IrNode *a, const IrNode *b) {
  if (a->in[0] != b->in[0]) return !ir_may_alias(a->in[0], b->in[0]);
  for (int k = 1; k <= a->in[0]->array->rank; k++)
    if (a->in[k] != b->in[k] && without_offset(a->in[k]) == without_offset(b->in[k])) return true;
  return false;
}

// Has `known` been established whenever `access` runs?
static bool holds_at(const Known *known, const IrNode *access) {
  for (; access && access->scope != known->access->scope; access = access->scope) {
  }
  return access && ir_implies(access->guard, known->guard);
}

static const Known *recall(const Memory *memory, const IrNode *access) {
  for (int k = memory->count - 1; k >= 0; k--)
    if (accesses_coincide(memory->known[k].access, access) && holds_at(&memory->known[k], access))
      return &memory->known[k];
  return NULL;
}

static void remember(Memory *memory, Known known) {
  if (memory->count == REMEMBERED) {
    memory->count = REMEMBERED / 2;
    memcpy(memory->known, memory->known + memory->count, sizeof(Known) * REMEMBERED / 2);
  }
  memory->known[memory->count++] = known;
}

// Forgets what a write to `array` may change; with `write`, only what that very access may.
static void forget(Memory *memory, const IrNode *array, const IrNode *write) {
  int kept = 0;
  for (int k = 0; k < memory->count; k++) {
    const IrNode *access = memory->known[k].access;
    if (write ? accesses_differ(access, write) : !ir_may_alias(access->in[0], array))
      memory->known[kept++] = memory->known[k];
  }
  memory->count = kept;
}

// A round of a loop comes after the writes of the rounds before it.
static void forget_writes(IrRewriter *r, const IrNode *loop, const IrNode *outermost) {
  VEC_EACH (statement, loop->loop->body) {
    if (statement->loop) forget_writes(r, statement, outermost);
    if (!ir_is_write(statement) || statement->in[0]->id > outermost->id) continue;
    forget(r->data, ir_mapped(r, statement->in[0]), NULL);
  }
}

static IrNode *forward(IrRewriter *r, IrNode *node) {
  Memory *memory = r->data;
  if (node->loop) forget_writes(r, node, node);
  if (!ir_is_access(node)) return ir_copy(r, node);

  IrNode model = ir_model(r, node);
  model.scope = r->to->open;
  const Known *found = recall(memory, &model);
  if (node->op == IR_LOAD && found) return found->value;
  IrNode *access = ir_statement(r->to, model);
  if (access->op == IR_CONST) return access;

  Known now = {access, access->guard, node->op == IR_LOAD ? access : access->in[access->count - 1]};
  if (node->op == IR_STORE && access->guard && found && found->access->scope == access->scope) {
    now.value = ir_select(r->to, access->guard, now.value, found->value);
    now.guard = found->guard;
  }
  if (ir_is_write(node)) forget(memory, NULL, access);
  if (!ir_is_atomic(node)) remember(memory, now);
  return access;
}

IrFunction *pass_forward_loads(const IrFunction *f) {
  return ir_rewrite(f, forward, ARENA_NEW(f->arena, Memory, 1));
}
