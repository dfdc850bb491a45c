// The parts of the API that concern the whole process or thread.
#include "api/api.h"
#include "base/settings.h"
#include "cache/cache.h"
#include "runtime/gpu/gpu.h"

#include <string.h>

static _Thread_local char message[sizeof(Error){0}.message];

weft_status api_report(const Error *error) {
  memcpy(message, error->message, strlen(error->message) + 1);
  return error->status;
}

weft_status api_refuse(const char *why) {
  Error error;
  fail(&error, WEFT_INVALID, "%s", why);
  return api_report(&error);
}

const char *weft_version(void) { return WEFT_VERSION; }
const char *weft_message(void) { return message; }
int64_t weft_compiles(void) { return cache_compiles(); }

weft_status weft_set(const char *variable, const char *value) {
  Error error;
  return api_status(setting_set(variable ? variable : "", value, &error), &error);
}

static bool use_stream(const char *name, void *stream, Error *error) {
  Device *device = device_open(name ? name : "", error);
  if (!device) return false;
  if (device->is_host) return fail(error, WEFT_INVALID, "%s has no streams", name);
  gpu_use_stream(device, stream);
  return true;
}

weft_status weft_use_stream(const char *device, void *stream) {
  Error error;
  return api_status(use_stream(device, stream, &error), &error);
}

weft_status weft_wait(void) {
  Error error;
  return api_status(devices_wait(&error), &error);
}
