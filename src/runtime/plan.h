// A plan is a kernel made ready for one device. It has no Lua in it, and serves every size, storage order and
// pattern of aliasing: it picks compiled code at each launch. Any number of threads may run it at once.
#pragma once

#include "runtime/device.h"

typedef struct Plan Plan;

// `kernel` is the front end's IR. Its arrays may be selected and carried outside parallel loops, but inside
// one each access names a LOCAL or an array that is known outside. The plan takes over the arena, and leaves
// `*kernel->arena` empty, even if it fails.
Plan *plan_new(IrFunction *kernel, Device *device, const Options *options, Error *error);
void plan_free(Plan *plan);

// The same kernel planned for the CPU in the plainest way: one loop at a time, on one thread, with all its
// checks. It must be freed before `plan`.
Plan *plan_plainly(const Plan *plan, Error *error);

// `arguments` has a Word per parameter of the kernel. An array's is an `Array *` on the plan's device, of the
// declared cell type and rank. `results` gets a Word per result.
bool plan_run(Plan *plan, const Word *arguments, Word *results, Error *error);

// The same kernel under another schedule. It must be freed before the plan that plan_new made.
Plan *plan_rescheduled(const Plan *plan, const Schedule *schedule, Error *error);

// What the tuner asks of a run, and learns from it.
typedef struct {
  int64_t most_rounds; // of the loops around its launches, after which the run just stops; 0 for no limit
  Device *stand_in;    // takes the launches in place of the plan's device, if it is not NULL
  bool cut_short;
  double work; // iterations launched
} Probe;

bool plan_probe(Plan *plan, const Word *arguments, Word *results, Probe *probe,
                Error *error); // `results` may be NULL

const IrFunction *plan_kernel(const Plan *plan);
bool plan_is_split(const Plan *plan, const Word *arguments); // is some argument split among processes?
// Fails a call before it has begun. Other processes that would take part in it hear of the error.
bool plan_give_up(const Plan *plan, const Word *arguments, Error *error);
const Schedule *plan_schedule(const Plan *plan);
Device *plan_device(const Plan *plan);
Digest plan_digest(const Plan *plan); // of what it computes, and its options

// Its tasks, with the variants that calls so far have needed.
const Program *plan_program(const Plan *plan);
