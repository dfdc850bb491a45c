// Promises on a GPU: each is a GpuResult in the queue's device memory. Arithmetic on them gathers in a
// formula, which the calculator works out before the next loop.
#include "schedule/promise.h"

#include "runtime/gpu/private.h"

static const char *write_calculator(Arena *arena, Dialect platform, const void *unused) {
  (void)unused;
  return calculator_source(arena, platform);
}

bool gpu_run_formula(Queue *queue, Error *error) {
  GpuQueue *q = (GpuQueue *)queue;
  if (!q->formula.count) return true;
  Gpu *gpu = gpu_of(queue);
  const GpuKernel *kernel = gpu_kernel_kept(gpu, &gpu->calculator, write_calculator, NULL, error);
  GpuLink link = gpu_link(queue, NULL);
  GpuGrid grid = {.blocks = {1, 1, 1}, .threads = {1, 1, 1}, .waits = true};
  bool ok = kernel && gpu_launch(queue, kernel, &grid,
                                 (GpuParameter[]){GPU_PARAMETER(link), GPU_PARAMETER(q->formula)}, 2, error);
  q->formula = (GpuFormula){0};
  return ok;
}

GpuResult *gpu_promise(GpuQueue *q, Word *results, int count, Error *error) {
  if (!q->promises)
    q->promises = gpu_allocate_on(gpu_of(&q->queue), gpu_queue_stream(&q->queue),
                                  sizeof(GpuResult) * MOST_PROMISES, error);
  if (!q->promises) return NULL;
  for (int k = 0; k < count; k++) results[k] = promise_new(q->queue.promises++);
  return q->promises + promise_number(results[0]);
}

bool gpu_calculate(Queue *queue, int calculation, const Word *in, Word *result, Error *error) {
  GpuQueue *q = (GpuQueue *)queue;
  GpuFormula *formula = &q->formula;
  if (formula->count == GPU_LONGEST_FORMULA && !gpu_run_formula(queue, error)) return false;
  if (!gpu_promise(q, result, 1, error)) return false;
  if (!formula->count) formula->first = promise_number(*result);
  formula->steps[formula->count].calculation = calculation;
  for (int k = 0; k < 3; k++) formula->steps[formula->count].in[k] = in[k];
  formula->count++;
  return true;
}

bool gpu_redeem(Queue *queue, Word *values, Error *error) {
  GpuQueue *q = (GpuQueue *)queue;
  Gpu *gpu = gpu_of(queue);
  size_t bytes = sizeof(GpuResult) * (size_t)queue->promises;
  if (!gpu_run_formula(queue, error) || !gpu_expect_results(q, queue->promises, 0, error)) return false;
  int code = GPU_CALL(gpu, download, q->results.data, q->promises, bytes, q->stream);
  if (!code) code = GPU_CALL(gpu, stream_wait, q->stream);
  for (int k = 0; k < queue->promises; k++)
    gpu_take_result((const GpuResult *)q->results.data + k, &values[k]);
  return gpu_succeeded(gpu, code, "running a kernel", error);
}
