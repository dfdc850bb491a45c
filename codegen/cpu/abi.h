// How the library calls compiled CPU code. Both it and the compile helper include this.
#pragma once

#include "ir/ir.h"

// One thread's side of a call. Every member is a whole number of Words.
typedef struct {
  int64_t low[MAX_RANK], high[MAX_RANK]; // the counters to run, per axis of the variant: low <= c < high
  uint64_t stream; // bit p: stores to port p may bypass the cache (ports from 64 on never do)
  uint64_t owned;  // bit p: no other thread touches port p, so its atomics may be plain
  Word *results;   // gets the reductions over these counters alone
  char *scratch;   // for LOCALs, aligned to a cache line
  int64_t scratch_bytes;
  int64_t fault; // after a failure: an index into the variant's faults, or CPU_NEEDS_SCRATCH
  Word details[IR_MAX_DETAILS];
} CpuFrame;

// Nothing has run. The first detail is the number of bytes wanted.
enum { CPU_NEEDS_SCRATCH = -1 };

// Runs a box that is not empty. `packed` comes from bindings_pack. Returns false on a fault.
typedef bool CpuFunction(const Word *packed, CpuFrame *frame);
