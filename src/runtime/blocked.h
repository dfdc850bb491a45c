// Copies and fills of blocked arrays, as copies and fills of plain pieces.
#pragma once

#include "runtime/array.h"

// `from` is NULL for a fill.
typedef bool PieceWriter(const Array *to, const Array *from, Word value, Error *error);

// Cuts the arrays, which have one shape, at the same places until neither is blocked, and writes each piece.
bool write_in_pieces(const Array *to, const Array *from, Word value, PieceWriter *write, Error *error);
