// GPU source for people to read.
#pragma once

#include "codegen/gpu/source.h"
#include "schedule/variant.h"

// The kernel that the runtime would compile for a variant, but with the user's names. The platform's compiler
// has accepted it; no GPU is needed. The caller frees it.
char *gpu_emit(const Variant *variant, Dialect platform, Error *error);

// Does the platform's run-time compiler accept that source?
bool gpu_check_source(const char *source, Dialect platform, Error *error);
