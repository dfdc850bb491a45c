#include "base/forked.h"

#include <pthread.h>
#include <stdatomic.h>

static bool forked;

static void note_fork(void) { forked = true; }

bool watch_for_forks(void) {
  static atomic_bool watching; // two threads may both register, which does no harm
  if (!watching && pthread_atfork(NULL, NULL, note_fork) == 0) watching = true;
  return watching;
}

bool was_forked(void) { return forked; }
