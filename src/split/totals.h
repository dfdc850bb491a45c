// What all processes contribute to: the results of a launch, and fields that are not split but take atomics.
#pragma once

#include "split/step.h"

// Runs a step that has atomics. If its division tallies, each process applies its own iterations' atomics to
// a tally, and then all add up the tallies.
bool totals_run_atomics(Run *run, Step *step);

bool totals_share_results(Run *run, const Step *step); // into the run's
