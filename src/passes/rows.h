// Lets one iteration of a variant's loop compute several rows in lockstep. Their loads are then in flight
// together, and those that coincide are made once.
#pragma once

#include "ir/ir.h"

// Along `axis`, an iteration then also does the work of the `rows` - 1 after it, as far as there are any.
// They are adjacent, or else lie apart by the value of a new, last parameter. The loop's body must hold no
// LOCAL, and its own loops must run alike in all iterations.
IrFunction *pass_jam_rows(const IrFunction *f, int axis, int rows, bool adjacent);
