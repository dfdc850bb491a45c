// Gets a plan ready in the background, while real calls go on.
#pragma once

#include "runtime/plan.h"

typedef struct Ahead Ahead;

// Starts planning the kernel under that schedule, and compiling all that a call like this one would need.
// Only the shapes of the arguments are used. NULL if it cannot start.
Ahead *ahead_start(const Plan *like, const Schedule *schedule, const Word *arguments, int64_t most_rounds);
bool ahead_is_done(const Ahead *ahead);
double ahead_seconds(const Ahead *ahead); // that it took, once it is done
// Waits, and frees it. Gives the plan, or NULL if there is none. `chosen` gets what the cost model has
// decided so far.
Plan *ahead_finish(Ahead *ahead, Schedule *chosen);

// A compiler cannot be interrupted. So one that is no longer wanted joins a list, and compiles nothing more.
// Those of the list that are done are freed, or with `wait` all are.
void ahead_abandon(Ahead *ahead, Ahead **list);
void ahead_reap(Ahead **list, bool wait);
