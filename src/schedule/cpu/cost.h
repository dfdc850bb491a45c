// The CPU's cost model: what a script would cost under each way of cutting it, and the best way.
#pragma once

#include "schedule/cpu/cut.h"

typedef struct {
  int threads;
  int64_t core_cache, shared_cache; // bytes
  bool shared_is_near; // it serves a few cores, nearly as fast as their own, rather than a whole socket
  // Cycles for one iteration of a stage whose cells are at hand.
  double (*iteration_cycles)(const Stage *stage);
  // The iterations along each of its axes that a reducing stage must run together.
  void (*sum_block)(const Stage *stage, int64_t block[MAX_RANK]);
} Machine;

// Do that many bytes lie beyond the cores' own caches?
static inline bool machine_prefetches(const Machine *machine, double bytes) {
  return bytes > 2.0 * machine->threads * (double)machine->core_cache;
}

enum { MAX_CUTS = MAX_RANK + 1 };

typedef struct {
  double cycles;   // of wall time
  double exchange; // the part of that for passing cells between cores, which the unfused loops would need too
  int cut_count;
  CutShape cuts[MAX_CUTS]; // outermost first; only the first may be parallel
  bool pockets;            // whether they pay
} Estimate;

// The cheapest cuts that the schedule's knobs allow.
Estimate cost_fused(Arena *scratch, const Script *script, const Machine *machine, const Schedule *schedule);

// Cycles for the script's stages, run one by one.
double cost_unfused(Arena *scratch, const Script *script, const Machine *machine);

double script_bytes(const Script *script);
