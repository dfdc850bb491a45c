// Finds devices by name.
#include "runtime/device.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEVICES = 64 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Device *opened[MAX_DEVICES];
static atomic_int opened_count;

// The n of "platform:n", 0 for the platform alone, or -1 for anything else.
static int ordinal_in(const char *name, const char *platform) {
  size_t length = strlen(platform);
  if (strncmp(name, platform, length) != 0) return -1;
  const char *rest = name + length;
  if (!*rest) return 0;
  size_t digits = *rest == ':' ? strspn(rest + 1, "0123456789") : 0;
  return digits > 0 && digits < 4 && !rest[1 + digits] ? (int)strtol(rest + 1, NULL, 10) : -1;
}

static Device *find(const char *platform, int ordinal) {
  for (int k = 0; k < opened_count; k++)
    if (ordinal_in(opened[k]->name, platform) == ordinal) return opened[k];
  return NULL;
}

static Device *open_once(const char *platform, int ordinal, Error *error) {
  pthread_mutex_lock(&lock);
  Device *device = find(platform, ordinal);
  if (!device && opened_count == MAX_DEVICES) {
    fail(error, WEFT_LIMIT, "no more than %d devices can be open", MAX_DEVICES);
  } else if (!device) {
    device = strcmp(platform, "cpu") == 0 ? cpu_open(error) : gpu_open(platform, ordinal, error);
    opened[opened_count] = device;
    opened_count += device != NULL;
  }
  pthread_mutex_unlock(&lock);
  return device;
}

Device *device_open(const char *name, Error *error) {
  if (strcmp(name, "cpu") == 0) return open_once(name, 0, error);
  static const char *const platforms[] = {"cuda", "hip"};
  for (int k = 0; k < COUNT_OF(platforms); k++) {
    int ordinal = ordinal_in(name, platforms[k]);
    if (ordinal >= 0) return open_once(platforms[k], ordinal, error);
  }
  fail(error, WEFT_INVALID,
       "unknown device '%s'; the devices are cpu, cuda[:n], hip[:n] and, from Lua, reference", name);
  return NULL;
}

bool devices_wait(Error *error) {
  for (int k = 0; k < opened_count; k++)
    if (!opened[k]->ops->wait(opened[k], error)) return false;
  return true;
}
