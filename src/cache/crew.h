// Short-lived threads for work that mostly waits on compilers. They are not OpenMP's, which would run one at
// a time inside the host's parallel regions and end the process when a thread cannot be made.
#pragma once

#include <pthread.h>
#include <stdbool.h>

bool crew_spawn(pthread_t *thread, void *(*work)(void *data), void *data);

// Calls `work` for each index below `count`, on the calling thread and on as many more as help and can be
// had.
void crew_run(int count, void (*work)(void *data, int index), void *data);
