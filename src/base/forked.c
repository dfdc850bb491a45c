#include "base/forked.h"

#include <pthread.h>

static bool forked;

static void note_fork(void) { forked = true; }

bool watch_for_forks(void) { return pthread_atfork(NULL, NULL, note_fork) == 0; }

bool was_forked(void) { return forked; }
