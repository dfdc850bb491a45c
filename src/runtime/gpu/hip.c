// What is particular to AMD's runtime. It has no contexts to speak of, only a current device for each thread.
#include "runtime/gpu/hip.h"

#include "base/library.h"
#include "runtime/gpu/driver.h"

#include <stdio.h>

#define X(name, result, parameters) static result(*name) parameters;
HIP_CALLS(X)
#undef X

static _Thread_local int callers_device;

static const char *explain(int code) { return hipGetErrorString(code); }

static int describe(int device, GpuTraits *traits) {
  HipProperties properties = {0};
  int code = hipGetDeviceProperties(&properties, device);
  *traits = (GpuTraits){.lanes = properties.lanes,
                        .processors = properties.processors,
                        .shared_bytes = (int)properties.shared_bytes,
                        .cache_bytes = properties.cache_bytes};
  snprintf(traits->architecture, sizeof traits->architecture, "%.63s", properties.architecture);
  return code;
}

static int find_context(int device, void **context) {
  *context = (void *)(intptr_t)device;
  return 0;
}

static int enter(void *context) {
  int code = hipGetDevice(&callers_device);
  return code ? code : hipSetDevice((int)(intptr_t)context);
}

static void leave(void) { hipSetDevice(callers_device); }

// A kernel may use all that there is without asking.
static int allow_shared(void *function, int bytes) {
  (void)function, (void)bytes;
  return 0;
}

void *gpu_hip_open(GpuDriver *driver, Error *error) {
  *driver = (GpuDriver){.explain = explain,
                        .describe = describe,
                        .find_context = find_context,
                        .enter = enter,
                        .leave = leave,
                        .allow_shared = allow_shared,
                        .mapped_flags = HIP_HOST_PORTABLE | HIP_HOST_MAPPED | HIP_HOST_COHERENT};
  const char *names[] = {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", NULL};
  void *library = library_open("AMD's HIP runtime", names, WEFT_NO_DEVICE, error);
#define X(name, result, parameters)                                                                          \
  if (library && !library_find(library, #name, &name, WEFT_NO_DEVICE, error)) return NULL;
  HIP_CALLS(X)
#undef X
  return library;
}
