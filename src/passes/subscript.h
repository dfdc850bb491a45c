// How the accesses in a FOR move from round to round, before subscripts are flattened.
#pragma once

#include "ir/ir.h"

// 1 or -1 if the index goes up or down by one in each round of the loop, else 0.
int index_direction(const IrNode *index, const IrNode *loop);

// Is that counter of an EACH, or with NULL any of them, a term of the index?
bool index_follows(const IrNode *index, const IrNode *counter);

// The direction in which an access moves along that axis in its own FOR, if it keeps still along the others.
int access_direction(const IrNode *access, int axis);

// May an access that moves be done ahead of or behind the rest of its loop's rounds? It may if all that could
// meet it only loads, or if its cell is updated in place.
bool access_is_independent(const IrNode *access, const int *uses);
