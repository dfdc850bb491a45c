// A step is one launch, as this process runs it.
#pragma once

#include "runtime/run.h"
#include "split/division.h"
#include "split/fetch.h"

typedef struct {
  Division *division;
  Whole whole;
  const Word *inputs;
  int extra;     // layers of halo that it computes
  bool leads;    // others that should be fused with it
  Word *results; // over the iterations that it has run so far
} Step;

// What a call with split fields keeps beside its run.
typedef struct Splitter {
  struct TaskState *tasks;
  struct Block *block;
  int unagreed; // launches since this process could last have heard of a failure
  bool agreed;  // that this call has failed
  int thin;     // as in its shares
} Splitter;

bool run_settle(Run *run); // gives the device all that has been submitted, and hears of any fault in it
bool run_realise(Run *run, const Share *share); // before its cells are used other than by a launch
bool run_agree(Run *run);
bool run_fetch(Run *run, const Fetch *fetch);

// `holders` has one per input that is a field, and then one per staging.
bool step_submit(Run *run, const Step *step, Part *part, const Box *box, const Holder *holders);

// Runs this process's whole portion, after fetching its stagings and the halos that `fetch` lists, if it is
// not NULL. The iterations that read no halo run while it travels, where they can.
bool step_run(Run *run, const Step *step, Fetch *fetch);

void combine_results(const Task *task, Word *total, const Word *more);
