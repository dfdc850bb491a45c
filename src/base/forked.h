// OpenMP's threads do not come along in a fork, and a parallel region in the child would wait for them for
// ever. So a child of a process that has computed on the CPU works on one thread.
#pragma once

#include <stdbool.h>

bool watch_for_forks(void); // false if there is no memory for that
bool was_forked(void);      // since then
