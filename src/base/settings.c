#include "base/settings.h"

#include "base/arena.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const names[] = {
    "WEFT_CACHE_DIR", "WEFT_CACHE_MB", "WEFT_CACHE_TRUST", "WEFT_CPU_ISA",   "WEFT_DEVICE",
    "WEFT_ORDER",     "WEFT_SPLIT",    "WEFT_TUNE",        "WEFT_TUNE_FILE",
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char *overrides[COUNT_OF(names)];

static char **override_of(const char *name) {
  for (int i = 0; i < COUNT_OF(names); i++)
    if (strcmp(names[i], name) == 0) return &overrides[i];
  return NULL;
}

bool setting_get(const char *name, Setting *value) {
  char **override = override_of(name);
  pthread_mutex_lock(&lock);
  const char *text = override && *override ? *override : secure_getenv(name);
  snprintf(value->text, sizeof value->text, "%s", text ? text : "");
  pthread_mutex_unlock(&lock);
  return value->text[0] != '\0';
}

bool setting_set(const char *name, const char *value, Error *error) {
  char **override = override_of(name);
  if (!override) return fail(error, WEFT_INVALID, "there is no setting '%s'", name);
  char *copy = value ? strdup(value) : NULL;
  if (value && !copy) return fail_memory(error);
  pthread_mutex_lock(&lock);
  free(*override);
  *override = copy;
  pthread_mutex_unlock(&lock);
  return true;
}
