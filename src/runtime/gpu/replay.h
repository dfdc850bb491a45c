// A series of short kernels costs more to launch than to run. One that comes again with the same arguments is
// handed to the driver whole, as a graph.
#pragma once

#include "runtime/gpu/gpu.h"

typedef struct {
  const GpuKernel *kernel;
  GpuGrid grid;
  void **parameters; // as for gpu_launch
} GpuStep;

typedef struct {
  void *graph;
  int repeats; // how often the series has run since it last changed
} GpuReplay;   // zero has seen nothing

// Launches the steps in order. None may fault. The caller calls gpu_replay_forget whenever they change.
bool gpu_replay(Queue *queue, GpuReplay *replay, const GpuStep *steps, int count, Error *error);
void gpu_replay_forget(Device *device, GpuReplay *replay);
