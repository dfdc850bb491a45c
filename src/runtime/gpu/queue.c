// A GPU's queue: launching on the caller's stream, and hearing back about faults and results.
//
// Kernels write both into mapped host memory, so the host learns of them by reading it. It calls the driver
// only to wait for work that could fault and has no results.
#include "runtime/gpu/private.h"

#include <stdlib.h>
#include <string.h>

enum { SPINS_BETWEEN_QUERIES = 1 << 16, LEAST_RESERVE = 4096 };

static _Thread_local GpuQueue *holding; // the one queue on which this thread holds launches

// ---- Making and reusing

static bool equip(Gpu *gpu, GpuQueue *q, Error *error) {
  int code = q->event ? 0 : GPU_CALL(gpu, event_create, &q->event, GPU_EVENT_UNTIMED);
  if (!code && !q->record)
    code = GPU_CALL(gpu, host_allocate, (void **)&q->record, sizeof *q->record, gpu->driver->mapped_flags);
  if (!gpu_succeeded(gpu, code, "making a queue", error)) return false;
  *q->record = (GpuFaultRecord){0};

  GpuState *state = gpu_allocate_on(gpu, NULL, sizeof *state, error);
  if (!state) return false;
  code = GPU_CALL(gpu, upload, state, &(GpuState){.record = q->record}, sizeof *state, NULL);
  if (!code) code = GPU_CALL(gpu, stream_wait, NULL);
  if (code)
    (void)GPU_CALL(gpu, pool_free, state, NULL);
  else
    q->state = state;
  return gpu_succeeded(gpu, code, "making a queue", error);
}

Queue *gpu_queue_new(Device *device, Error *error) {
  Gpu *gpu = (Gpu *)device;
  pthread_mutex_lock(&gpu->lock);
  GpuQueue *q = gpu->idle;
  if (q) gpu->idle = q->next_idle;
  pthread_mutex_unlock(&gpu->lock);

  if (!q) q = calloc(1, sizeof *q);
  if (!q) {
    fail_memory(error);
    return NULL;
  }
  q->queue.device = device;
  if (q->state || equip(gpu, q, error)) return &q->queue;
  gpu_queue_free(&q->queue);
  return NULL;
}

void gpu_queue_free(Queue *queue) {
  Gpu *gpu = gpu_of(queue);
  GpuQueue *q = (GpuQueue *)queue;
  gpu_finish(queue, &(Error){0});
  gpu_history_forget(queue->device, &q->history);
  pthread_mutex_lock(&gpu->lock);
  q->next_idle = gpu->idle;
  gpu->idle = q;
  pthread_mutex_unlock(&gpu->lock);
}

// ---- Streams

// A caller may destroy its stream once a call has returned, so this cannot wait until the stream changes.
static void mark_end(GpuQueue *q) {
  q->marked =
      (q->scratch_held > 0 || q->promises) && !GPU_CALL(gpu_of(&q->queue), event_record, q->event, q->stream);
}

void *gpu_queue_stream(Queue *queue) {
  GpuQueue *q = (GpuQueue *)queue;
  void *stream = gpu_thread_stream(gpu_of(queue));
  if (stream == q->stream) return stream;
  // Only its scratch and its promises tie a queue's later work to its earlier work.
  if (!q->stream) mark_end(q);
  if (q->marked) (void)GPU_CALL(gpu_of(queue), stream_follow, stream, q->event, 0);
  return q->stream = stream;
}

// ---- Launches that are held

void gpu_issue_held(void) {
  GpuQueue *q = holding;
  if (!q) return;
  holding = NULL;
  int code = gpu_series_issue(q->queue.device, &q->held, &q->history, q->stream);
  if (!q->failure) q->failure = code;
}

static bool check_for_failure(GpuQueue *q, Error *error) {
  int code = q->failure;
  q->failure = 0;
  return gpu_succeeded(gpu_of(&q->queue), code, "launching a kernel", error);
}

// ---- Faults

static bool has_faulted(const GpuQueue *q) { return __atomic_load_n(&q->record->fault, __ATOMIC_ACQUIRE); }

static bool drain(GpuQueue *q, Error *error) {
  Gpu *gpu = gpu_of(&q->queue);
  q->wary = false;
  return gpu_succeeded(gpu, GPU_CALL(gpu, stream_wait, q->stream), "running a kernel", error);
}

// Reports the fault, if there has been one, and lets kernels run again.
static bool check_for_fault(GpuQueue *q, Error *error) {
  if (!has_faulted(q)) return true;
  Gpu *gpu = gpu_of(&q->queue);
  (void)GPU_CALL(gpu, set, &q->state->stopped, 0, sizeof q->state->stopped, q->stream);
  if (!drain(q, error)) return false;
  Fault fault = {.site = q->record->sites[q->record->fault - 1]};
  memcpy(fault.details, q->record->details, sizeof fault.details);
  q->record->fault = 0;
  return fault_report(&fault, error);
}

bool gpu_finish(Queue *queue, Error *error) {
  GpuQueue *q = (GpuQueue *)queue;
  gpu_issue_held();
  gpu_share_spares(q);
  if (q->formula.count) q->formula = (GpuFormula){0}; // nothing wanted its results
  bool launched = check_for_failure(q, error);
  if (q->wary) return drain(q, error) && check_for_fault(q, error) && launched;
  if (q->stream && q->stream == gpu_thread_stream(gpu_of(queue))) mark_end(q);
  return launched;
}

// ---- Launching

GpuLink gpu_link(Queue *queue, const IrSite *const *sites) {
  GpuQueue *q = (GpuQueue *)queue;
  if (!++q->serial) q->serial = 1;
  GpuLink link = {.state = q->state,
                  .sites = sites,
                  .serial = sites ? q->serial : 0,
                  .wary = q->wary,
                  .promises = q->promises};
  if (sites) q->wary = true;
  return link;
}

bool gpu_launch(Queue *queue, const GpuKernel *kernel, const GpuGrid *grid, const GpuParameter *parameters,
                int count, Error *error) {
  GpuQueue *q = (GpuQueue *)queue;
  gpu_queue_stream(queue);
  if (holding != q || gpu_series_is_full(&q->held, kernel)) gpu_issue_held();
  if (!check_for_failure(q, error) || !check_for_fault(q, error) ||
      !gpu_series_add(&q->held, kernel, grid, parameters, count, error))
    return false;
  holding = q;
  if (grid->lengthy) gpu_issue_held();
  return true;
}

// ---- Results. Nothing uses their mapped memory between launches, since the host has waited.

static bool grow_results(GpuQueue *q, size_t bytes, Error *error) {
  Gpu *gpu = gpu_of(&q->queue);
  void *data;
  if (!gpu_succeeded(gpu, GPU_CALL(gpu, host_allocate, &data, bytes, gpu->driver->mapped_flags),
                     "making room for results", error))
    return false;
  if (q->results.data) (void)GPU_CALL(gpu, host_free, q->results.data);
  q->results = (Reserve){data, bytes};
  return true;
}

static bool grow_partials(GpuQueue *q, size_t bytes, Error *error) {
  Gpu *gpu = gpu_of(&q->queue);
  void *stream = gpu_queue_stream(&q->queue), *data = gpu_allocate_on(gpu, stream, bytes, error);
  if (!data) return false;
  if (q->partials.data) (void)GPU_CALL(gpu, pool_free, q->partials.data, stream);
  q->partials = (Reserve){data, bytes};
  return true;
}

bool gpu_expect_results(GpuQueue *q, int count, size_t partial_bytes, Error *error) {
  size_t bytes = sizeof(GpuResult) * (size_t)count;
  if (bytes > q->results.bytes && !grow_results(q, bytes + LEAST_RESERVE, error)) return false;
  if (partial_bytes > q->partials.bytes && !grow_partials(q, partial_bytes + LEAST_RESERVE, error))
    return false;
  if (bytes) memset(q->results.data, 0, bytes);
  return true;
}

bool gpu_take_result(const GpuResult *result, Word *value) {
  uint64_t low = __atomic_load_n(&result->halves[0], __ATOMIC_ACQUIRE);
  uint64_t high = __atomic_load_n(&result->halves[1], __ATOMIC_ACQUIRE);
  value->i = (int64_t)(high << 32 | (uint32_t)low);
  return low && high;
}

bool gpu_await_results(GpuQueue *q, Word *results, int count, Error *error) {
  Gpu *gpu = gpu_of(&q->queue);
  const GpuResult *arriving = q->results.data;
  gpu_issue_held();
  if (!check_for_failure(q, error)) return false;
  bool idle = false;
  for (uint64_t taken = 0, spins = 1; taken < (uint64_t)count && !has_faulted(q); spins++) {
    if (gpu_take_result(&arriving[taken], &results[taken])) {
      taken++;
    } else if (idle) {
      return fail(error, WEFT_INTERNAL, "a kernel on %s ended without its results", gpu->device.name);
    } else if (spins % SPINS_BETWEEN_QUERIES == 0) {
      // If the GPU itself has failed, nothing will come.
      int code = GPU_CALL(gpu, stream_query, q->stream);
      if (code != GPU_NOT_READY && !gpu_succeeded(gpu, code, "running a kernel", error)) return false;
      idle = !code;
    }
  }
  q->wary = false;
  return check_for_fault(q, error);
}
