// A 128-bit hash, taken as the identity of what was hashed.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
  uint64_t low, high;
} Digest;

// Digests chain: start from zero, and pass each result to the next call.
Digest digest_add(Digest so_far, const void *data, size_t bytes);

static inline bool digest_equal(Digest a, Digest b) { return a.low == b.low && a.high == b.high; }
