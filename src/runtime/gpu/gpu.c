// A GPU as a device: its context, its streams and its memory.
//
// All memory comes from one stream-ordered pool, so that a field can trade its memory for a shadow's.
#include "runtime/gpu/fused.h"
#include "runtime/gpu/private.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
  MOST_GPUS = 64,
  WORD_BYTES = 8, // an atomic on a narrow cell touches the whole word that holds it
  SPARE_BYTES = 16 << 20,
  LARGE_BYTES = 32 << 20, // freeing a field of this size gives the pool's spare memory back to the driver,
  IDLE_BYTES = 1 << 30,   // but for this much, since mapping memory afresh is slow
};

static _Thread_local void *streams[MOST_GPUS];

bool gpu_enter(const Gpu *gpu) {
  gpu_issue_held();
  return !gpu->driver->enter(gpu->context);
}

int gpu_leave(const Gpu *gpu, int code) {
  gpu->driver->leave();
  return code;
}

bool gpu_succeeded(const Gpu *gpu, int code, const char *doing, Error *error) {
  if (!code) return true;
  return fail(error, code == GPU_OUT_OF_MEMORY ? WEFT_NO_MEMORY : WEFT_NO_DEVICE, "%s failed while %s: %s",
              gpu->device.name, doing, gpu->driver->explain(code));
}

Dialect gpu_dialect(const Device *device) { return ((const Gpu *)device)->platform; }
const GpuTraits *gpu_traits(const Device *device) { return &((const Gpu *)device)->traits; }

// ---- Streams

void *gpu_thread_stream(const Gpu *gpu) { return streams[gpu->number]; }

void gpu_use_stream(Device *device, void *stream) {
  Gpu *gpu = (Gpu *)device;
  // So far, work such as zeroing a new field has relied on the default stream to keep it in order.
  if (stream && !atomic_exchange(&gpu->has_streams, true)) (void)GPU_CALL(gpu, stream_wait, NULL);
  streams[gpu->number] = stream;
}

static bool has_streams(const Device *device) { return ((const Gpu *)device)->has_streams; }

static bool wait(Device *device, Error *error) {
  Gpu *gpu = (Gpu *)device;
  return gpu_succeeded(gpu, GPU_CALL(gpu, context_wait), "running", error);
}

// Puts the default stream after all of weft's work.
static int join_streams(Gpu *gpu) { return gpu->has_streams ? GPU_CALL(gpu, context_wait) : 0; }

// ---- Memory

static void *take_from(Spares *spares, size_t bytes) {
  for (int k = spares->count - 1; k >= 0; k--) {
    if (spares->at[k].bytes != bytes) continue;
    void *data = spares->at[k].data;
    memmove(spares->at + k, spares->at + k + 1, sizeof(Reserve) * (size_t)(--spares->count - k));
    return data;
  }
  return NULL;
}

// The driver's pool takes most of a launch's time to hand out a temp and take it back. Spares save that.
static void *take_spare(GpuQueue *q, size_t bytes) {
  Gpu *gpu = gpu_of(&q->queue);
  void *data = take_from(&q->spares, bytes);
  if (data) return data;
  pthread_mutex_lock(&gpu->lock);
  data = take_from(&gpu->spares, bytes);
  pthread_mutex_unlock(&gpu->lock);
  return data;
}

// Frees the oldest, down to that many. The caller holds the lock, and no launch.
static void drop_spares(Gpu *gpu, int kept) {
  Spares *spares = &gpu->spares;
  int dropped = (int)max64(spares->count - kept, 0);
  for (int k = 0; k < dropped; k++) (void)GPU_CALL(gpu, pool_free, spares->at[k].data, NULL);
  spares->count -= dropped;
  memmove(spares->at, spares->at + dropped, sizeof(Reserve) * (size_t)spares->count);
}

void gpu_share_spares(GpuQueue *q) {
  Gpu *gpu = gpu_of(&q->queue);
  if (!q->spares.count) return;
  gpu_issue_held();
  pthread_mutex_lock(&gpu->lock);
  drop_spares(gpu, GPU_SPARES - q->spares.count);
  for (int k = 0; k < q->spares.count; k++) gpu->spares.at[gpu->spares.count++] = q->spares.at[k];
  pthread_mutex_unlock(&gpu->lock);
  q->spares.count = 0;
}

static void keep_spare(GpuQueue *q, Reserve spare) {
  q->spares.at[q->spares.count++] = spare;
  if (!q->held.count || q->spares.count == GPU_SPARES) gpu_share_spares(q);
}

static void trim_pool(Gpu *gpu, size_t kept) {
  gpu_issue_held();
  pthread_mutex_lock(&gpu->lock);
  drop_spares(gpu, 0);
  pthread_mutex_unlock(&gpu->lock);
  (void)GPU_CALL(gpu, context_wait);
  (void)GPU_CALL(gpu, pool_trim, gpu->pool, kept);
}

static int allocate_or_trim(Gpu *gpu, void *stream, size_t bytes, void **data) {
  if (bytes > INT64_MAX / 2) return GPU_OUT_OF_MEMORY;
  size_t padded = round_up(max64((int64_t)bytes, 1), WORD_BYTES);
  int code = GPU_CALL(gpu, pool_allocate, data, padded, gpu->pool, stream);
  if (code == GPU_OUT_OF_MEMORY) trim_pool(gpu, 0);
  return code;
}

void *gpu_allocate_on(Gpu *gpu, void *stream, size_t bytes, Error *error) {
  void *data = NULL;
  int code = allocate_or_trim(gpu, stream, bytes, &data);
  if (code == GPU_OUT_OF_MEMORY) code = allocate_or_trim(gpu, stream, bytes, &data);
  if (code != GPU_OUT_OF_MEMORY) return gpu_succeeded(gpu, code, "allocating memory", error) ? data : NULL;
  fail(error, WEFT_NO_MEMORY, "not enough memory on %s for %zu bytes", gpu->device.name, bytes);
  return NULL;
}

static void release(Device *device, Queue *queue, void *data, size_t bytes) {
  Gpu *gpu = (Gpu *)device;
  if (queue) {
    void *stream = gpu_queue_stream(queue);
    if (stream || bytes > SPARE_BYTES)
      (void)GPU_CALL(gpu, pool_free, data, stream);
    else
      keep_spare((GpuQueue *)queue, (Reserve){data, bytes});
    ((GpuQueue *)queue)->scratch_held--;
    return;
  }
  join_streams(gpu);
  (void)GPU_CALL(gpu, pool_free, data, NULL);
  size_t owned = atomic_fetch_sub(&gpu->owned_bytes, bytes) - bytes;
  if (bytes >= LARGE_BYTES) trim_pool(gpu, owned + IDLE_BYTES);
}

static void *allocate(Device *device, Queue *queue, size_t bytes, Error *error) {
  Gpu *gpu = (Gpu *)device;
  void *stream = queue ? gpu_queue_stream(queue) : NULL;
  void *data = queue && !stream ? take_spare((GpuQueue *)queue, bytes) : NULL;
  if (!data) data = gpu_allocate_on(gpu, stream, bytes, error);
  if (!data) return NULL;
  if (queue) {
    ((GpuQueue *)queue)->scratch_held++;
    return data;
  }
  gpu->owned_bytes += bytes;
  int code = GPU_CALL(gpu, set, data, 0, bytes, NULL);
  if (!code && gpu->has_streams) code = GPU_CALL(gpu, stream_wait, NULL);
  if (gpu_succeeded(gpu, code, "zeroing memory", error)) return data;
  release(device, NULL, data, bytes);
  return NULL;
}

static bool upload(Device *device, void *to, const void *from, size_t bytes, Error *error) {
  Gpu *gpu = (Gpu *)device;
  int code = join_streams(gpu);
  if (!code) code = GPU_CALL(gpu, upload, to, from, bytes, NULL);
  if (!code) code = GPU_CALL(gpu, stream_wait, NULL);
  return gpu_succeeded(gpu, code, "copying from the host", error);
}

static bool download(Device *device, void *to, const void *from, size_t bytes, Error *error) {
  Gpu *gpu = (Gpu *)device;
  int code = join_streams(gpu);
  if (!code) code = GPU_CALL(gpu, download, to, from, bytes, NULL);
  if (!code) code = GPU_CALL(gpu, stream_wait, NULL);
  return gpu_succeeded(gpu, code, "copying to the host", error);
}

bool gpu_check_pointer(Device *device, const void *pointer, Error *error) {
  Gpu *gpu = (Gpu *)device;
  void *seen = NULL;
  if (!GPU_CALL(gpu, pointer_attribute, &seen, GPU_POINTER_ON_DEVICE, pointer) && seen == pointer)
    return true;
  return fail(error, WEFT_INVALID, "%p is not an address on %s: is it a host pointer?", pointer,
              device->name);
}

// ---- Opening

static const DeviceOps gpu_ops = {
    .allocate = allocate,
    .release = release,
    .upload = upload,
    .download = download,
    .wait = wait,
    .has_streams = has_streams,
    .build = gpu_build,
    .forget = gpu_forget,
    .queue_new = gpu_queue_new,
    .queue_free = gpu_queue_free,
    .copy = gpu_copy,
    .fill = gpu_fill,
    .dispatch = gpu_dispatch,
    .foresee = gpu_foresee,
    .foresee_group = gpu_foresee_group,
    .finish = gpu_finish,
    .calculate = gpu_calculate,
    .redeem = gpu_redeem,
    .fuse = gpu_fuse,
    .run_group = gpu_run_group,
    .forget_group = gpu_forget_group,
};

static int start(Gpu *gpu, int ordinal) {
  const GpuPoolProperties properties = {
      .allocation_type = GPU_POOL_PINNED, .location_type = GPU_POOL_ON_DEVICE, .location = ordinal};
  uint64_t keep = UINT64_MAX;
  int device, code = gpu->driver->device_get(&device, ordinal);
  if (!code) code = gpu->driver->describe(device, &gpu->traits);
  if (!code) code = gpu->driver->find_context(device, &gpu->context);
  if (!code) code = GPU_CALL(gpu, pool_create, &gpu->pool, &properties);
  if (!code) code = GPU_CALL(gpu, pool_set, gpu->pool, GPU_POOL_RELEASE_THRESHOLD, &keep);
  return code;
}

Device *gpu_open(const char *platform, int ordinal, Error *error) {
  static atomic_int opened;
  Dialect dialect = strcmp(platform, "hip") ? DIALECT_CUDA : DIALECT_HIP;
  const GpuDriver *driver = gpu_driver(dialect, error);
  if (!driver) return NULL;
  int count = 0;
  if (driver->device_count(&count) || ordinal < 0 || ordinal >= count || opened >= MOST_GPUS) {
    fail(error, WEFT_NO_DEVICE, "there is no %s:%d: the driver sees %d GPU%s", platform, ordinal, count,
         count == 1 ? "" : "s");
    return NULL;
  }

  Gpu *gpu = malloc(sizeof *gpu);
  if (!gpu) {
    fail_memory(error);
    return NULL;
  }
  *gpu = (Gpu){.device = {.ops = &gpu_ops, .arithmetic.has_fma = true},
               .compiler = gpu_compiler,
               .platform = dialect,
               .driver = driver,
               .lock = PTHREAD_MUTEX_INITIALIZER};
  snprintf(gpu->device.name, sizeof gpu->device.name, "%s:%d", platform, ordinal);
  if (!gpu_succeeded(gpu, start(gpu, ordinal), "starting", error)) {
    free(gpu);
    return NULL;
  }
  snprintf(gpu->device.model, sizeof gpu->device.model, "%s with %d processors", gpu->traits.architecture,
           gpu->traits.processors);
  gpu->number = opened++;
  return &gpu->device;
}
