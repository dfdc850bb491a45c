// Shared libraries that weft can do without, opened at run time and never closed.
#pragma once

#include "base/error.h"

// The first that opens of a list that ends in NULL. `what` names it for the user.
void *library_open(const char *what, const char *const *names, weft_status status, Error *error);

// `function` points to a pointer to a function.
bool library_find(void *library, const char *symbol, void *function, weft_status status, Error *error);
