// Gets a plan ready in the background, while real calls go on.
#pragma once

#include "runtime/plan.h"

typedef struct Ahead Ahead;

// Starts planning the kernel under that schedule, and compiling all that a call like this one would need.
// Only the shapes of the arguments are used. NULL if it cannot start.
Ahead *ahead_start(const Plan *like, const Schedule *schedule, const Word *arguments, int64_t most_rounds);
bool ahead_is_done(const Ahead *ahead);
// Waits, and frees it. Gives the plan, or NULL if there is none. `chosen` gets what the cost model has
// decided so far.
Plan *ahead_finish(Ahead *ahead, Schedule *chosen);
