// Split fields outside kernels. Every process makes the same calls in the same order, and gets the same
// answers.
#pragma once

#include "split/share.h"

// The box of a view's subscripts whose cells a process owns; empty if there are none.
Box split_owned(const Array *view, int rank);
Array split_local(const Array *view, const Box *box); // those cells, which this process must hold

// As array_copy and array_fill, which call them, where some array is split.
bool split_copy(const Array *to, const Array *from, Error *error);
bool split_fill(const Array *to, Word value, bool is_float, Error *error);

// `cell` counts from the start of the whole field, and `bytes` is the cell as it is stored.
bool split_read(const Share *share, int64_t cell, void *bytes, Error *error);
bool split_write(Share *share, int64_t cell, void *bytes, Error *error);
