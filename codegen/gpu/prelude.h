// The helpers that generated code may call. A file gets those that it names, so it stands alone.
#pragma once

#include "codegen/gpu/source.h"

// Appends the types, and the helpers that `code` needs, directly or through each other.
void prelude_print(Text *out, Dialect dialect, const char *code);

bool prelude_mentions(const char *code, const char *name); // as a whole identifier

// The pattern with `word` in place of each $.
const char *prelude_instantiate(Arena *arena, const char *pattern, const char *word);
