// A LOCAL starts as zeros, but a work array is mostly written before it is read. Then nobody can tell.
#pragma once

#include "ir/ir.h"

// Marks each LOCAL that needs no zeroing, storing zero to its first or last cell if those alone need it. It
// comes before outlining, which hides how lengths and counts are related.
IrFunction *pass_cover_locals(const IrFunction *f);

// False if every cell that is ever loaded from it has certainly been stored to before.
bool local_needs_zeros(const IrNode *local);
