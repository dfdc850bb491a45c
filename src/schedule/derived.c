#include "schedule/derived.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct Derived {
  Task task;
  Digest pattern;
  Arena arena;
  struct Derived *next;
} Derived;

typedef struct {
  Derived *made;
  Deriver *derive;
  void *data;
  bool ordered;
} Making;

static void make(void *data) {
  Making *m = data;
  IrFunction *function = m->derive(&m->made->arena, m->data);
  ir_verify(function);
  m->made->task = *task_describe(function, m->ordered);
}

static void release(Derived *derived) {
  arena_free(&derived->arena);
  free(derived);
}

static Derived *add(Task *task, Digest pattern, Deriver *derive, void *data, Error *error) {
  Derived *made = calloc(1, sizeof *made);
  if (!made) return fail_memory(error), NULL;
  if (!arena_protect(&made->arena, make, &(Making){made, derive, data, task->ordered}, error)) {
    release(made);
    return NULL;
  }
  made->pattern = pattern;
  made->next = task->derived;
  return task->derived = made;
}

Task *task_derived(Task *task, Digest pattern, Deriver *derive, void *data, Error *error) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&lock);
  Derived *found = task->derived;
  while (found && !digest_equal(found->pattern, pattern)) found = found->next;
  if (!found) found = add(task, pattern, derive, data, error);
  pthread_mutex_unlock(&lock);
  return found ? &found->task : NULL;
}

Task *derived_next(const Task *task, const Task *previous) {
  Derived *next = previous ? ((const Derived *)previous)->next : task->derived;
  return next ? &next->task : NULL;
}

void derived_free(Task *task) {
  for (Derived *next; task->derived; task->derived = next) {
    next = task->derived->next;
    release(task->derived);
  }
}
