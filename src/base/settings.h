// Settings of the whole process. Each comes from an environment variable, unless the program has set it.
#pragma once

#include "base/error.h"

#include <limits.h>

typedef struct {
  char text[PATH_MAX];
} Setting;

// False if it is unset or empty.
bool setting_get(const char *name, Setting *value);
// A NULL value gives the say back to the environment. Fails for a name that is not one of weft's.
bool setting_set(const char *name, const char *value, Error *error);
