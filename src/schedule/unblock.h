// Blocked storage orders end here. A launch with blocked arrays becomes one of a derived task, whose arrays
// are plain with one more axis, so no survey, schedule or back end knows of blocks.
#pragma once

#include "runtime/array.h"
#include "schedule/task.h"

// Room for the inputs of any task derived from this one.
static inline int unblocked_inputs(const Task *task) { return 4 * task->function->params.count + 2; }

// Remembers a task's latest launch, since the next is usually like it. It belongs to one thread.
typedef struct {
  Task *task, *derived;
  int64_t *key;
  Word *extra; // the derived task's inputs beyond the task's
} Unblocker;

Unblocker unblocker_new(Arena *arena, Task *task);

// Gives the derived task, made if need be, and its inputs. `arrays` has room for one per parameter of the
// task.
Task *unblock(Unblocker *unblocker, const Word *inputs, bool has_vectors, Word *derived_inputs, Array *arrays,
              Error *error);
