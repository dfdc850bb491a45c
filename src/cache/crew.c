#include "cache/crew.h"

#include "base/number.h"

#include <omp.h>
#include <signal.h>
#include <stdatomic.h>

enum { MAX_THREADS = 32 };

typedef struct {
  void (*work)(void *data, int index);
  void *data;
  int count;
  atomic_int next;
} Crew;

static void *take_work(void *argument) {
  Crew *crew = argument;
  for (int index; (index = atomic_fetch_add(&crew->next, 1)) < crew->count;) crew->work(crew->data, index);
  return NULL;
}

// OMP_PROC_BIND ties the calling thread to one place, and new threads would inherit that.
static void allow_every_place(pthread_attr_t *attributes) {
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  for (int place = 0; place < omp_get_num_places(); place++) {
    int processors[CPU_SETSIZE], count = omp_get_place_num_procs(place);
    if (count > CPU_SETSIZE) return;
    omp_get_place_proc_ids(place, processors);
    for (int i = 0; i < count; i++) CPU_SET(processors[i], &allowed);
  }
  if (CPU_COUNT(&allowed) > 0) pthread_attr_setaffinity_np(attributes, sizeof allowed, &allowed);
}

// The thread blocks every signal, so that the host's handlers run only on the host's threads.
bool crew_spawn(pthread_t *thread, void *(*work)(void *data), void *data) {
  pthread_attr_t attributes;
  if (pthread_attr_init(&attributes) != 0) return false;
  allow_every_place(&attributes);
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  bool started = pthread_create(thread, &attributes, work, data) == 0;
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_attr_destroy(&attributes);
  return started;
}

void crew_run(int count, void (*work)(void *data, int index), void *data) {
  Crew crew = {.work = work, .data = data, .count = count};
  pthread_t threads[MAX_THREADS];
  int started = 0, wanted = (int)min64(min64(count, omp_get_num_procs()), MAX_THREADS) - 1;
  while (started < wanted && crew_spawn(&threads[started], take_work, &crew)) started++;
  take_work(&crew);
  while (started > 0) pthread_join(threads[--started], NULL);
}
