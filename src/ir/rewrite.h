// How a pass is written: copy the live nodes of one function into another, in order, through a rule.
// The copy is folded afresh, so a rule that substitutes a constant also simplifies all that follows from it.
#pragma once

#include "ir/ir.h"

typedef struct IrRewriter IrRewriter;

// Gives what stands for `node` in the new function; NULL drops a statement whose value is not used.
typedef IrNode *IrRule(IrRewriter *r, IrNode *node);

struct IrRewriter {
  const IrFunction *from;
  IrFunction *to;
  IrRule *rule;
  IrRule *import; // if set, supplies the values that are asked for but were never copied
  void *data;
  const int *uses; // by old id
  IrNode **map;    // by old id
};

// The whole pass: a new function in the same arena, with the same parameters first. `rule` may be ir_copy.
IrFunction *ir_rewrite(const IrFunction *from, IrRule *rule, void *data);

// ---- For rules

IrNode *ir_copy(IrRewriter *r, IrNode *node); // the node unchanged but for its operands; a loop with its body
IrNode *ir_mapped(IrRewriter *r, IrNode *node); // what stands for an earlier node; NULL for NULL
IrNode ir_model(IrRewriter *r, IrNode *node);   // a statement with mapped operands, to alter for ir_statement
IrNode *ir_copy_as(IrRewriter *r, IrNode *statement, IrNode model); // a loop gets its old body

// Copies the body of a loop into whatever loop is open, as often as wanted. The caller first puts its
// counters and live carries in `map`, and afterwards reads their next values with ir_mapped. If the carries
// no longer map to carries of the same meaning, the rule handles their FINAL nodes too.
void ir_copy_body(IrRewriter *r, IrNode *loop);

// Fills and closes a loop that the rule has opened in place of `loop`, once the counters are in `map`.
// The carries change only in rounds for which `counts` holds, if it is not NULL.
void ir_copy_rounds(IrRewriter *r, IrNode *loop, IrNode *counts);

// ---- For passes that move code between functions

IrRewriter ir_rewriter(const IrFunction *from, IrFunction *to, IrRule *rule, void *data);
void ir_rewrite_span(IrRewriter *r, int first_id, int end_id);
IrNode *ir_copy_param(IrRewriter *r, IrNode *param);
IrFunction *ir_rewrite_all(IrRewriter *r); // the body and the results, once the parameters are in `map`

// Drops the parameters that nothing uses. `origin[k]` gets the old position of new parameter k.
IrFunction *ir_drop_unused_params(const IrFunction *from, int *origin);
