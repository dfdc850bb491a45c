// Blocked storage orders end here. A launch with blocked arrays becomes one of a derived task, whose arrays
// are plain with one more axis, so no survey, schedule or back end knows of blocks.
#pragma once

#include "runtime/array.h"
#include "schedule/task.h"

// Room for the inputs of any task derived from this one.
static inline int unblocked_inputs(const Task *task) { return 4 * task->function->params.count + 2; }

// Gives the derived task, made if need be, and its inputs. `arrays` has room for one per parameter of `task`.
// Safe on any thread.
Task *unblock(Task *task, const Word *inputs, Word *derived_inputs, Array *arrays, Error *error);
