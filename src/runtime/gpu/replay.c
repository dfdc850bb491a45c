#include "runtime/gpu/replay.h"

#include "runtime/gpu/private.h"

#include <string.h>

enum { FEWEST_STEPS = 8 };

static int add_steps(const GpuDriver *driver, void *recipe, const GpuStep *steps, int count) {
  void *last = NULL;
  int code = 0;
  for (const GpuStep *step = steps; step < steps + count && !code; step++) {
    CudaKernelNode node = {.function = step->kernel->function,
                           .shared_bytes = step->grid.shared_bytes,
                           .parameters = step->parameters};
    memcpy(node.blocks, step->grid.blocks, sizeof node.blocks);
    memcpy(node.threads, step->grid.threads, sizeof node.threads);
    void *before = last;
    code = driver->graph_add_kernel(&last, recipe, before ? &before : NULL, before != NULL, &node);
  }
  return code;
}

// NULL if the driver cannot make one. That costs only speed.
static void *make_graph(Gpu *gpu, const GpuStep *steps, int count) {
  const GpuDriver *driver = gpu->driver;
  void *recipe, *graph;
  if (!driver->graph_create || !gpu_enter(gpu)) return NULL;
  int code = driver->graph_create(&recipe, 0);
  if (!code) {
    code = add_steps(driver, recipe, steps, count);
    if (!code) code = driver->graph_instantiate(&graph, recipe, 0);
    driver->graph_destroy(recipe);
  }
  return gpu_leave(gpu, code) ? NULL : graph;
}

bool gpu_replay(Queue *queue, GpuReplay *replay, const GpuStep *steps, int count, Error *error) {
  Gpu *gpu = gpu_of(queue);
  if (replay->repeats < 2 && replay->repeats++ == 1 && count >= FEWEST_STEPS)
    replay->graph = make_graph(gpu, steps, count);
  if (replay->graph) {
    void *stream = gpu_queue_stream(queue);
    return gpu_succeeded(gpu, GPU_CALL(gpu, graph_launch, replay->graph, stream), "launching kernels", error);
  }
  for (const GpuStep *step = steps; step < steps + count; step++)
    if (!gpu_launch(queue, step->kernel, &step->grid, step->parameters, error)) return false;
  return true;
}

void gpu_replay_forget(Device *device, GpuReplay *replay) {
  Gpu *gpu = (Gpu *)device;
  if (replay->graph) (void)GPU_CALL(gpu, graph_release, replay->graph);
  *replay = (GpuReplay){0};
}
