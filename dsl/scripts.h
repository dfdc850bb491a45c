// The Lua files under dsl/, which embed.lua compiles into the library.
#pragma once

#include <stddef.h>

typedef struct {
  const char *name; // as given to `require`
  const unsigned char *code;
  size_t bytes;
} Script;

extern const Script dsl_scripts[]; // the last has no name
