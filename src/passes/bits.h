// For the passes that build a math function from the bits of an f64.
#pragma once

#include "ir/ir.h"

static inline IrNode *f64_number(IrFunction *f, double value) { return ir_float(f, IR_F64, value); }
static inline IrNode *f64_bits(IrFunction *f, IrNode *x) { return ir_pure(f, IR_BITCAST, IR_I64, &x); }
static inline IrNode *f64_from_bits(IrFunction *f, IrNode *bits) {
  return ir_pure(f, IR_BITCAST, IR_F64, &bits);
}
static inline IrNode *with_int(IrFunction *f, IrOp op, IrNode *a, int64_t b) {
  return ir_binary(f, op, a, ir_int(f, b));
}
