// A LOCAL starts as zeros, but a work array is mostly written before it is read. Then nobody can tell.
#pragma once

#include "ir/ir.h"

// False if every cell that is ever loaded from it has certainly been stored to before.
bool local_needs_zeros(const IrNode *local);
