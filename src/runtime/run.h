// What plan.c, run.c and temps.c share.
#pragma once

#include "runtime/host.h"
#include "runtime/launch.h"
#include "runtime/memo.h"
#include "runtime/plan.h"

typedef struct Run Run;

enum { IDLE_RUNS = 64 };

struct Plan {
  Arena arena;
  Device *device;
  Options options;
  IrFunction kernel; // as the front end gave it
  Program program;
  Digest digest;
  const bool *promised; // per slot, or NULL
  Instructions code;
  VEC(int) array_slots;
  _Atomic(Run *) idle[IDLE_RUNS]; // the states of earlier calls, kept for later ones
};

typedef struct Temp Temp;
struct Temp {
  Array array; // has no buffer if this entry is free
  Temp *next;
};

// The state of one call.
struct Run {
  Plan *plan;
  Arena arena;
  Queue *queue;
  Window *window;
  Word *slots;
  Word *inputs, *results; // of the launch in hand
  VEC(Memo) memos;        // per task of the program, then per task derived from one
  bool has_blocked;       // some argument is
  bool has_split;         // likewise
  struct Splitter *splitter;
  Temp *temps;
  const Word *arguments;
  Probe *probe;
  int64_t rounds, launches; // in this call; the rounds are those of host loops
  int64_t rounds_left;      // of the innermost such loop, with this one; 0 in its first
  Error *error;
  bool rehearsed; // this call has already looked ahead

  // A rehearsal only collects the variants that a call will need. It has no queue and its temps no memory.
  bool rehearsal;
  bool guessing;    // it has passed a loop or a result, so a branch not taken now may yet be
  Variant **wanted; // it reaches each task at most once, and that may have a prelude
  int wanted_count;
};

Run *run_new(Plan *plan, Device *device, Error *error); // with no device, a rehearsal
void run_free(Run *run);
bool run_call(Run *run, const Word *arguments, Word *results, Probe *probe, Error *error);

bool run_launch(Run *run, Memo *memo, const Word *inputs); // its results go in the run's

bool run_calculate(Run *run, const Instruction *instruction);
bool run_redeem(Run *run);         // waits, and puts its value in place of each promise
bool run_redeem_results(Run *run); // the same, if the kernel returns one

Array *temp_create(Run *run, const IrNode *node);
void temp_release(Run *run, Array *array);
void temps_release_all(Run *run);
void temp_order(const IrFunction *host, const Word *arguments, const IrArray *temp, uint8_t *order);
Array *temp_absent(Arena *arena, const IrArray *declared); // what the slot of a temp holds until it is made
