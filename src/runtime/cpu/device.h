// What the files of the CPU device share.
#pragma once

#include "runtime/cpu/cpu.h"

// A port that the loop only accumulates into, so that each thread may work on a copy.
typedef struct {
  int port;
  const IrNode *update; // one of its atomics
  int rate;             // roughly, its updates in an iteration
  int64_t reach;        // of an i32 port: the most that one iteration adds or takes away
} CpuTally;

// How the loop moves through a port.
typedef struct {
  int port;
  uint8_t moved[MAX_RANK]; // per axis of the loop: a bit for each subscript that follows it
} CpuPattern;

typedef struct {
  int axes; // how many of the fastest could be run as one
  int count;
  CpuPattern patterns[16];
} CpuRows;

// How long a loop took with threads and alone, at about one size.
typedef struct {
  _Atomic float work, seconds[2];
  atomic_int runs;
} CpuTrial;

// A variant's `code`.
typedef struct {
  CpuCode code; // with vectors along axis 0
  CpuIsa isa;
  const CpuCode *_Atomic across[MAX_RANK]; // with vectors along another axis, once a thin box has needed it
  bool has_float_results;
  double assumed_nodes; // from cpu_assumed_nodes
  CpuRows rows;
  char apart[CPU_LINE]; // other threads read the above, and should not lose it at every launch
  CpuTrial trial;
  int tally_count;
  CpuTally tallies[];
} CpuKernel;

// ---- cpu.c

const CpuCode *cpu_code_across(const Variant *variant, int axis, Error *error);

// ---- memory.c. Blocks are aligned to a cache line. Either kind may be given back either way.

void *cpu_allocate(size_t bytes); // zeroed
void cpu_free(void *data);
void *cpu_borrow(size_t bytes); // from the pool
void cpu_return(void *data);

// ---- team.c

Queue *cpu_queue_new(Device *device, Error *error);
void cpu_queue_free(Queue *queue);
bool cpu_finish(Queue *queue, Error *error);
bool cpu_keep_ready(Queue *queue, bool (*body)(void *data), void *data);
// Then its threads are OpenMP's only team, and nobody else can start one.
bool cpu_is_kept(const Queue *queue);

// Runs the frame's box, for the price of one indirect call. If this fails, so must the job, or take the
// fault.
bool cpu_run_code(CpuWorker *worker, const Variant *variant, const CpuCode *code, const Word *packed);

// ---- dispatch.c

// As cpu_join_rows, where that leaves the bits of sums as they are.
void cpu_join_short_rows(const Variant *variant, const Word *arguments, int64_t *count);
// The code that a dispatch over those counts runs, compiled if need be.
const CpuCode *cpu_code_for(const Variant *variant, const int64_t *count, Error *error);
bool cpu_dispatch(Queue *queue, const Dispatch *dispatch, Error *error);

// ---- rounds.c

double cpu_assumed_nodes(const Variant *variant); // run in an iteration, or 0 if it has no inner loops
// What a launch costs, over the cost of its code.
double cpu_cost_factor(const Variant *variant, const Word *arguments);

// ---- trial.c

typedef struct {
  bool alone;
  double start; // 0 if it is not timed
} CpuAttempt;

// `guess` says whether to run alone until more is known.
CpuAttempt cpu_trial_begin(CpuTrial *trial, double work, bool guess);
void cpu_trial_end(CpuTrial *trial, CpuAttempt attempt);

// ---- rows.c

CpuRows cpu_find_rows(const Variant *variant);
// Folds the counts of later axes into that of the first, as far as the arrays allow and short rows need.
void cpu_join_rows(const CpuRows *rows, const Word *arguments, int64_t *count);

// ---- tally.c

// Gives how many there are, and fills them in unless `tallies` is NULL.
int cpu_find_tallies(const Variant *variant, CpuTally *tallies);

// The copies of a dispatch's tallies, for every thread but the first, which uses the arrays themselves.
typedef struct {
  uint64_t ports; // those that have copies
  void *block;    // that holds them
  size_t bytes;   // for one thread
} CpuCopies;

// Makes copies of the tallies for which that pays, if there is memory for them.
CpuCopies cpu_copies_new(const Dispatch *dispatch, int threads, double iterations);
// Points packed arguments at the calling thread's copies.
void cpu_copies_bind(const CpuCopies *copies, const Dispatch *dispatch, const CpuCode *code, int thread,
                     Word *packed);
bool cpu_copies_merge(Queue *queue, const CpuCopies *copies, const Dispatch *dispatch, int threads,
                      Error *error);
