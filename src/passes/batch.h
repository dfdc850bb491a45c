// A thread that sweeps a column would wait for memory once at every level. This lets it wait once for
// several.
#pragma once

#include "passes/passes.h"

// Where heavy arithmetic hides the wait, registers are better spent on more threads: it takes short batches.
enum { SHORT_BATCH = 4, LONG_BATCH = 8, LONGEST_BATCH = 16 };

// Unrolls the innermost FOR loops of a variant, makes each load once, and moves the loads to the top of the
// body. `most` is a power of two. A large loop takes fewer rounds, unless that number `is_asked` for.
IrFunction *pass_batch_rounds(const IrFunction *f, int most, bool is_asked);

// Are all its FOR loops light, and fit for long batches? Then a few threads can keep the memory busy.
bool streams_in_batches(const IrFunction *f);
