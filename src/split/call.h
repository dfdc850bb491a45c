// Kernel calls with split fields. Every process interprets the same host code, and runs its portion of each
// launch.
#pragma once

#include "runtime/run.h"

bool split_begin(Run *run);
bool split_launch(Run *run, int task);    // with the run's inputs and results
bool split_end(Run *run, bool succeeded); // submits what it has held back
bool split_conclude(Run *run, bool succeeded);
void split_free(Run *run);

// Submits the launches that it has held back, if any: the window must hear of temps and launches in order.
bool split_catch_up(Run *run);

// Makes the temp a split field if the kernel's arguments are split along any of its dimensions. Otherwise it
// has no buffer yet.
bool split_temp(Run *run, const IrArray *declared, Array *temp);
