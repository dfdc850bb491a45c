// Keeps the tasks that are derived from another, one for each pattern.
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
  const Task *origin;
} Making;

static bool takes_same_inputs(const IrFunction *a, const IrFunction *b) {
  for (int k = 0; k < a->params.count && k < b->params.count; k++)
    if (a->params.at[k]->type != b->params.at[k]->type) return false;
  return a->params.count == b->params.count;
}

static void make(void *data) {
  Making *m = data;
  IrFunction *function = m->derive(&m->made->arena, m->data);
  ir_verify(function);
  m->made->task = *task_describe(function, m->origin->ordered);
  if (!takes_same_inputs(function, m->origin->function)) return;
  m->made->task.promises = m->origin->promises;
  m->made->task.promised = m->origin->promised;
}

static void release(Derived *derived) {
  arena_free(&derived->arena);
  free(derived);
}

static Derived *add(Task *task, Digest pattern, Deriver *derive, void *data, Error *error) {
  Derived *made = calloc(1, sizeof *made);
  if (!made) return fail_memory(error), NULL;
  if (!arena_protect(&made->arena, make, &(Making){made, derive, data, task}, error)) {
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
