// Tasks that are rewritten from another for arrays that the rest of weft need not know of: blocked ones, and
// those that are split among processes.
#pragma once

#include "schedule/task.h"

typedef IrFunction *Deriver(Arena *arena, void *data);

// The task for a pattern, which holds all that the rewriting depends on. Safe on any thread.
Task *task_derived(Task *task, Digest pattern, Deriver *derive, void *data, Error *error);

Task *derived_next(const Task *task, const Task *previous); // NULL starts and ends the walk
void derived_free(Task *task);                              // once their variants are gone
