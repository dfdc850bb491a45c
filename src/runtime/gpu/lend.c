// What another library needs in order to move a GPU's cells.
#include "runtime/gpu/private.h"

void *gpu_allocate_lent(Device *device, bool pinned, size_t bytes, Error *error) {
  Gpu *gpu = (Gpu *)device;
  void *data = NULL;
  int code = pinned ? GPU_CALL(gpu, host_allocate, &data, bytes, 0) : GPU_CALL(gpu, allocate, &data, bytes);
  return gpu_succeeded(gpu, code, "making room for messages", error) ? data : NULL;
}

void gpu_release_lent(Device *device, bool pinned, void *data) {
  Gpu *gpu = (Gpu *)device;
  (void)GPU_CALL(gpu, context_wait);
  (void)(pinned ? GPU_CALL(gpu, host_free, data) : GPU_CALL(gpu, free, data));
}

void gpu_lend_context(Device *device, bool lends) {
  Gpu *gpu = (Gpu *)device;
  lends ? gpu_enter(gpu) : gpu_leave(gpu, 0);
}
