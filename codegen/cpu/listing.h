// The CPU code of a variant, for people to read.
#pragma once

#include "cache/cache.h"
#include "schedule/variant.h"

typedef enum { CPU_LISTING_C, CPU_LISTING_ASSEMBLY } CpuListing;

// Compiles it afresh, to libgccjit's C-like listing or to assembly. The caller frees the text's data.
bool cpu_listing(const Variant *variant, CpuListing kind, Blob *text, Error *error);
