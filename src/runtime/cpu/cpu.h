// The CPU device from inside: compiled variants as plain functions over boxes, and the threads that call
// them.
//
// What a variant writes to a cell has the same bits whichever box the cell is run in.
#pragma once

#include "codegen/cpu/compiler.h"
#include "runtime/device.h"

// `code`, in a variant that the CPU has built, begins with one.
static inline const CpuCode *cpu_code(const Variant *variant) { return variant->code; }

enum { CPU_LINE = 64 }; // bytes

// One thread's state. Jobs set `low`, `high`, `stream` and `results` in the frame.
typedef struct {
  _Alignas(CPU_LINE) CpuFrame frame;
  int index;             // from 0, below the `threads` of cpu_parallel
  const Variant *failed; // whose fault the frame holds
} CpuWorker;

typedef bool CpuJob(CpuWorker *worker, int64_t item, const void *data);

// How many threads a parallel run may use here: 1 inside a host's parallel region, or after a fork.
int cpu_threads(const Schedule *schedule);

// A copy of something that the jobs of the next run will read, kept where the threads get at it soonest. It
// may be `data` itself.
void *cpu_brief(Queue *queue, const void *data, size_t bytes);

// As cpu_parallel, several times over in one team, with a barrier in between. Items are numbered on from
// phase to phase.
bool cpu_phases(Queue *queue, int threads, int64_t phases, int64_t count, CpuJob *job, const void *data,
                Error *error);

// Runs items 0 .. count - 1. Each thread takes a stretch of them in order, then helps the others. With one
// thread it uses the calling one and no OpenMP. Jobs run with floating-point traps off, and their streamed
// stores are visible on return. On failure `error` words the fault of the first item that failed. Jobs must
// not call this themselves.
static inline bool cpu_parallel(Queue *queue, int threads, int64_t count, CpuJob *job, const void *data,
                                Error *error) {
  return cpu_phases(queue, threads, 1, count, job, data, error);
}

// Is the fastest axis so short that `dispatch` may run the box some other way? Then cpu_blocks does not
// apply.
bool cpu_is_thin(const Variant *variant, int64_t count);

// A reduction has the bits that `dispatch` gives it if it is run in these blocks, numbered with axis 0
// fastest, and their results are combined by cpu_combine. Sets the extents of a block, and gives the number
// of blocks.
int64_t cpu_blocks(const Variant *variant, const int64_t *count, int64_t *block);
// `partial` holds each block's results in turn.
void cpu_combine(const Variant *variant, const Word *partial, int64_t blocks, Word *results);

// Bytes of cache: private to a core, and the last level.
typedef struct {
  int64_t core, shared;
} CpuCaches;
CpuCaches cpu_caches(void);
