// A sequential loop whose rounds have nothing to do with each other can be one more axis of the parallel loop
// around it, and then fills vectors and threads. Whether they do is for the survey of the wider task to say.
#pragma once

#include "schedule/survey.h"

// Whether all the work of a task lies in one nest of sequential loops that carry nothing.
bool task_can_spread(const Task *task);

// The task with those loops as further axes, and the same parameters. Safe on any thread.
Task *task_spread(Task *task, Error *error);

// Whether the wider task may, and should, run in place of the task. Its survey must have been made with all
// checks on, or races would not show.
bool spread_serves(const Task *task, const Survey *wider);
