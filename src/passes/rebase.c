// Makes neighbouring accesses share their index. `u[i][j + 1]` is at i + (j + 1) s, which is (i + j s) + s:
// the same index as `u[i][j]`, into an array that starts further on. Those starts are worked out once, so a
// row costs one index for each field, however many cells the stencil has.
#include "ir/rewrite.h"
#include "passes/simd.h"

enum { MOST_TERMS = 32 };

typedef struct {
  IrNode *fixed;              // the sum of the terms that no loop changes
  IrNode *moving[MOST_TERMS]; // those that change least often first
  int count, budget;
} Terms;

static bool comes_before(const IrNode *a, const IrNode *b) {
  int deeper = ir_depth(a->scope) - ir_depth(b->scope);
  return deeper ? deeper < 0 : a->id < b->id;
}

// Adds value * factor, where no loop changes the factor.
static void add_terms(IrFunction *f, Terms *terms, IrNode *value, IrNode *factor) {
  IrNode *a = value->count ? value->in[0] : NULL, *b = value->count > 1 ? value->in[1] : NULL;
  if (!value->scope) {
    terms->fixed = ir_binary(f, IR_ADD, terms->fixed, ir_binary(f, IR_MUL, value, factor));
  } else if ((value->op == IR_ADD || value->op == IR_SUB) && terms->budget > 1) {
    terms->budget--;
    add_terms(f, terms, a, factor);
    add_terms(f, terms, b, value->op == IR_SUB ? ir_unary(f, IR_NEG, factor) : factor);
  } else if (value->op == IR_NEG) {
    add_terms(f, terms, a, ir_unary(f, IR_NEG, factor));
  } else if (value->op == IR_MUL && (!a->scope || !b->scope)) {
    add_terms(f, terms, a->scope ? a : b, ir_binary(f, IR_MUL, factor, a->scope ? b : a));
  } else {
    IrNode *term = ir_binary(f, IR_MUL, value, factor);
    int at = terms->count++;
    for (; at > 0 && comes_before(term, terms->moving[at - 1]); at--)
      terms->moving[at] = terms->moving[at - 1];
    terms->moving[at] = term;
  }
}

static IrNode *rebase(IrRewriter *r, IrNode *node) {
  if (!ir_is_access(node)) return ir_copy(r, node);
  const bool *varying = r->data;
  IrFunction *f = r->to;
  IrNode model = ir_model(r, node), *ramp = model.in[1]->op == IR_RAMP ? model.in[1] : NULL;
  if (!ramp && varying[node->in[1]->id]) return ir_statement(f, model);

  Terms terms = {.fixed = ir_int(f, 0), .budget = MOST_TERMS};
  add_terms(f, &terms, ramp ? ramp->in[0] : model.in[1], ir_int(f, 1));
  IrNode *index = ir_int(f, 0);
  for (int k = 0; k < terms.count; k++) index = ir_binary(f, IR_ADD, index, terms.moving[k]);

  // A constant fits in the instruction.
  bool has_constant = terms.fixed->op == IR_ADD && terms.fixed->in[1]->op == IR_CONST;
  if (has_constant || terms.fixed->op == IR_CONST)
    index = ir_binary(f, IR_ADD, index, has_constant ? terms.fixed->in[1] : terms.fixed);
  if (terms.fixed->op != IR_CONST)
    model.in[0] = ir_binary(f, IR_REBASE, has_constant ? terms.fixed->in[0] : terms.fixed, model.in[0]);
  model.in[1] = ramp ? ir_binary(f, IR_RAMP, index, ramp->in[1]) : index;
  return ir_statement(f, model);
}

IrFunction *pass_rebase(const IrFunction *f, const Simd *simd) {
  return ir_rewrite(f, rebase, find_varying(f, simd));
}
