// Opens a platform's driver, and fills in the table of its calls.
#include "runtime/gpu_driver.h"

#include "base/library.h"

#include <pthread.h>
#include <stdio.h>

// ---- CUDA

static int (*cuda_error_string)(int code, const char **text);

static const char *cuda_explain(int code) {
  const char *text = NULL;
  cuda_error_string(code, &text);
  return text ? text : "unknown error";
}

static int cuda_describe(const GpuDriver *driver, int device, GpuTraits *traits) {
  int major = 0, minor = 0;
  const struct {
    int attribute, *value;
  } facts[] = {{10, &traits->lanes}, {16, &traits->processors},  {38, &traits->cache_bytes}, {75, &major},
               {76, &minor},         {97, &traits->shared_bytes}};
  for (int i = 0; i < COUNT_OF(facts); i++) {
    int code = driver->device_attribute(facts[i].value, facts[i].attribute, device);
    if (code) return code;
  }
  snprintf(traits->architecture, sizeof traits->architecture, "sm_%d%d", major, minor);
  return 0;
}

static void *cuda_open(GpuDriver *driver, Error *error) {
  *driver = (GpuDriver){.explain = cuda_explain, .describe = cuda_describe, .device_pointer_attribute = 3};
  void *library =
      library_open("NVIDIA's driver", (const char *[]){"libcuda.so.1", NULL}, WEFT_NO_DEVICE, error);
  bool found =
      library && library_find(library, "cuGetErrorString", &cuda_error_string, WEFT_NO_DEVICE, error);
  return found ? library : NULL;
}

// ---- Both

static bool load(GpuDriver *driver, Dialect platform, Error *error) {
  if (platform != DIALECT_CUDA) return fail(error, WEFT_NO_DEVICE, "HIP is not supported");
  void *library = cuda_open(driver, error);
  if (!library) return false;
#define X(field, cuda, hip, parameters)                                                                      \
  if (!library_find(library, platform == DIALECT_CUDA ? #cuda : #hip, &driver->field, WEFT_NO_DEVICE,        \
                    error))                                                                                  \
    return false;
  GPU_DRIVER_CALLS(X)
#undef X
  int code = driver->init(0);
  return !code || fail(error, WEFT_NO_DEVICE, "the GPU's driver does not start: %s", driver->explain(code));
}

const GpuDriver *gpu_driver(Dialect platform, Error *error) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static GpuDriver drivers[2];
  static bool loaded[2];
  pthread_mutex_lock(&lock);
  bool ready = loaded[platform] = loaded[platform] || load(&drivers[platform], platform, error);
  pthread_mutex_unlock(&lock);
  return ready ? &drivers[platform] : NULL;
}
