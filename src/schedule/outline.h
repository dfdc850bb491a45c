// Splits a kernel into host code and the functions that a device runs.
#pragma once

#include "ir/ir.h"

typedef VEC(IrFunction *) IrFunctions;

// Returns the host code, in which LAUNCH k stands for `outlined` function k. With `exact`, float reductions
// start from their real first value rather than from the identity, for they must then run in order.
IrFunction *outline(const IrFunction *kernel, bool exact, IrFunctions *outlined);
