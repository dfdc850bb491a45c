// What values the integers of a task can take, given the numbers of one launch.
#pragma once

#include "schedule/survey.h"

typedef struct Bounds Bounds;

Bounds *bounds_new(Arena *arena, const Task *task, const Word *inputs, Drift drift); // which may be zero

// The queries below are about the statement last visited, and use the guards and loops around it.
typedef enum { RUNS_NEVER, RUNS_SOMETIMES, RUNS_ONCE } Runs; // in each iteration
Runs bounds_visit(Bounds *bounds, const IrNode *statement);

bool bounds_prove(const Bounds *bounds, const IrNode *condition);
Subscript bounds_subscript(const Bounds *bounds, const IrNode *value, int64_t extent);
