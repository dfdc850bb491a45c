// How the library calls compiled CPU code. Both it and the compile helper include this.
#pragma once

#include "passes/passes.h"

// One thread's side of a call. Every member is a whole number of Words.
typedef struct {
  int64_t low[MAX_RANK], high[MAX_RANK]; // the counters to run, per axis of the variant: low <= c < high
  uint64_t stream;  // bit p: stores to port p may bypass the cache (ports from 64 on never do)
  uint64_t owned;   // bit p: no other thread touches port p, so its atomics may be plain
  int64_t prefetch; // if not 0, the arrays are expected to be out of the cache
  int64_t strip;    // as in a Schedule
  Word *results;    // gets the reductions over these counters alone
  char *scratch;    // for LOCALs, aligned to a cache line
  int64_t scratch_bytes;
  int64_t fault; // after a failure: an index into the variant's faults, or CPU_NEEDS_SCRATCH
  Word details[IR_MAX_DETAILS];
} CpuFrame;

// Nothing has run. The first detail is a number of bytes that the scratch must at least have.
enum { CPU_NEEDS_SCRATCH = -1 };

// Runs a box that is not empty. `packed` comes from bindings_pack. Returns false on a fault.
typedef bool CpuFunction(const Word *packed, CpuFrame *frame);

enum { CPU_ASSUMED_ROUNDS = 64 }; // in the cost of a loop whose count is not a constant

#define CPU_ENTRY "weft_kernel"
#define CPU_HELPER "weft-compile-cpu"

// Each level includes those before it. AVX2 is x86-64-v3, and AVX512 is v4.
typedef enum { ISA_SCALAR, ISA_SSE2, ISA_AVX2, ISA_AVX512, ISA_COUNT } CpuIsa;

static inline const char *isa_name(CpuIsa isa) {
  return (const char *[]){"scalar", "sse2", "avx2", "avx512"}[isa];
}
static inline int isa_vector_bytes(CpuIsa isa) { return 8 << isa; }

typedef enum { OUTPUT_LIBRARY, OUTPUT_C, OUTPUT_ASSEMBLY } CpuOutput;

// The helper reads this, then the text of a variant's function.
typedef struct {
  CpuOutput output;
  CpuIsa isa;
  int lane_axis;
  int exact;
} CpuRequest;

// It writes what was asked for, then the bindings, then this. Without a whole footer, it has failed.
typedef struct {
  int binding_count, lanes, cost;
  uint32_t seal;
} CpuFooter;
enum { CPU_SEAL = 0x74666577 };
