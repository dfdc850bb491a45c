// The GPU vendors' run-time compilers, NVRTC and hiprtc, opened on first use. They need no GPU.
#pragma once

#include "cache/cache.h"
#include "codegen/gpu/source.h"

// The compiler's name and version, or NULL, with the reason, if it is absent.
const char *rtc_identity(Dialect platform, Error *error);

// Compiles without contraction, for an architecture such as "sm_90" or "gfx90a". Safe on any thread.
bool rtc_compile(Dialect platform, const char *architecture, const char *source, Blob *binary, Error *error);
