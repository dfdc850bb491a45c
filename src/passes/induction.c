// A carry that moves by a fixed step in every round that goes on is a line in the loop's counter. Written so,
// it is the same in all the lanes that are still in the loop, wherever it started so. A search such as
//
//     while at > 1 and sorted[at - 1] > value do at = at - 1 end
//
// then loads whole vectors, although each lane leaves with an `at` of its own.
#include "ir/rewrite.h"
#include "passes/passes.h"

enum { DEEPEST_CONDITION = 8 };

// Does `fact` being `truth` make `condition` come out as `wanted`? If it cannot tell, no.
static bool decides(const IrNode *fact, bool truth, const IrNode *condition, bool wanted, int depth) {
  if (fact == condition) return truth == wanted;
  if (!depth--) return false;
  if (fact->op == IR_NOT) return decides(fact->in[0], !truth, condition, wanted, depth);
  if (condition->op == IR_NOT) return decides(fact, truth, condition->in[0], !wanted, depth);
  if (condition->op == IR_AND || condition->op == IR_OR) {
    bool first = decides(fact, truth, condition->in[0], wanted, depth);
    if (first == (wanted == (condition->op == IR_OR))) return first;
    return decides(fact, truth, condition->in[1], wanted, depth);
  }
  return fact->op == (truth ? IR_AND : IR_OR) && (decides(fact->in[0], truth, condition, wanted, depth) ||
                                                  decides(fact->in[1], truth, condition, wanted, depth));
}

// What the next round finds, if there is one.
static IrNode *handed_on(const IrNode *carry) {
  IrNode *next = carry->in[1], *again = carry->scope->loop->again;
  while (again && next->op == IR_SELECT) {
    bool holds = decides(again, true, next->in[0], true, DEEPEST_CONDITION);
    if (!holds && !decides(again, true, next->in[0], false, DEEPEST_CONDITION)) break;
    next = next->in[holds ? 1 : 2];
  }
  return next;
}

static IrNode *step_of(const IrNode *carry) {
  if (carry->type != IR_I64 || carry->imm.i != IR_LAST) return NULL;
  IrNode *next = handed_on(carry);
  return next->op == IR_ADD && next->in[0] == carry && !ir_within(next->in[1], carry->scope) ? next->in[1]
                                                                                             : NULL;
}

static IrNode *straighten(IrRewriter *r, IrNode *node) {
  IrNode **copies = r->data; // by id of a carry
  IrFunction *f = r->to;
  if (node->op == IR_FINAL && copies[node->in[0]->id]) return ir_unary(f, IR_FINAL, copies[node->in[0]->id]);
  if (node->op != IR_FOR) return ir_copy(r, node);

  IrNode *loop = ir_statement(f, ir_model(r, node));
  IrNode *counter = r->map[node->loop->counter[0]->id] = loop->loop->counter[0];
  VEC_EACH (carry, node->loop->carries) {
    if (!r->uses[carry->id]) continue;
    IrNode *first = ir_mapped(r, carry->in[0]), *step = ir_mapped(r, step_of(carry));
    copies[carry->id] = ir_carry(f, first, ir_reduction_of(carry));
    r->map[carry->id] =
        step ? ir_binary(f, IR_ADD, first, ir_binary(f, IR_MUL, counter, step)) : copies[carry->id];
  }
  ir_copy_body(r, node);
  VEC_EACH (carry, node->loop->carries)
    if (r->uses[carry->id]) ir_set_next(copies[carry->id], ir_mapped(r, carry->in[1]));
  ir_close(f, ir_mapped(r, node->loop->again));
  return loop;
}

IrFunction *pass_straighten_counters(const IrFunction *f) {
  return ir_rewrite(f, straighten, ARENA_NEW(f->arena, IrNode *, f->nodes.count));
}
