// Finds the programs that weft starts, relative to the binary that holds this code.
#pragma once

#include "base/error.h"

#include <limits.h>

// Gives the absolute path of the helper `name`, in the build tree or the installed one.
bool locate_helper(const char *name, char path[PATH_MAX], Error *error);
