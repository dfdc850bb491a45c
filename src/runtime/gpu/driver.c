// Opens a platform's driver, and fills in the table of its calls.
#include "runtime/gpu/driver.h"

#include "base/library.h"

#include <pthread.h>

static bool load(GpuDriver *driver, Dialect platform, Error *error) {
  void *library = (platform == DIALECT_CUDA ? gpu_cuda_open : gpu_hip_open)(driver, error);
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
