// A short kernel costs more to launch than to run. So a queue holds its launches back as a series, and one
// whose kernels have come before goes to the driver whole, as a graph in which only the arguments change.
#pragma once

#include "runtime/gpu/gpu.h"

enum { GPU_LONGEST_SERIES = 96, GPU_RECALLED_SERIES = 32 };

typedef struct {
  const GpuKernel *kernel;
  GpuGrid grid;
  size_t first, end; // of its words: for each parameter the number of its words, and then those
} GpuStep;

typedef struct {
  GpuStep steps[GPU_LONGEST_SERIES];
  int count;
  Word *words;
  size_t capacity;
} GpuSeries; // zero is empty

// The series that a queue has lately issued, the latest first.
typedef struct {
  struct GpuRecalled {
    uint64_t kernels;       // a hash
    int launches;           // that have been issued one by one
    struct GpuGraph *graph; // or NULL
  } at[GPU_RECALLED_SERIES];
} GpuHistory;

bool gpu_series_is_full(const GpuSeries *series, const GpuKernel *next);
bool gpu_series_add(GpuSeries *series, const GpuKernel *kernel, const GpuGrid *grid,
                    const GpuParameter *parameters, int count, Error *error);

// Launches the series and empties it. Gives the driver's code.
int gpu_series_issue(Device *device, GpuSeries *series, GpuHistory *history, void *stream);
void gpu_history_forget(Device *device, GpuHistory *history);
