// What the files of the builder share.
#pragma once

#include "ir/ir.h"

// A simpler node with the same value, or NULL. May swap the operands into their usual order. (fold.c)
IrNode *ir_fold(IrFunction *f, IrOp op, IrType type, IrNode **in);

bool ir_never_runs(const IrNode *statement);
