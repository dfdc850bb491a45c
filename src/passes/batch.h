// A thread that sweeps a column would wait for memory once at every level. This lets it wait once for
// several.
#pragma once

#include "ir/ir.h"

enum { FOR_KEEP_ROLLED = 1 }; // in the imm of a FOR: unrolling it further would only cost registers

// Unrolls the innermost FOR loops of a variant, makes each load once, and moves the loads to the top of the
// body. `rounds` is a power of two, or 0 to let each loop's size decide, and whether it `streams`.
IrFunction *pass_batch_rounds(const IrFunction *f, int rounds, bool streams);

// Are all its FOR loops light, and fit for long batches? Then a few threads can keep the memory busy.
bool streams_in_batches(const IrFunction *f);
