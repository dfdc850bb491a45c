// How a box of iterations is shared among a GPU's blocks and threads.
#pragma once

#include "codegen/gpu/abi.h"
#include "codegen/gpu/loop.h"

enum { GPU_PROCESSORS = 132 }; // that grids are sized for

GpuDivisor gpu_divisor(int64_t by);

typedef struct {
  const int64_t *count;    // per axis, above zero; a survey has bounded their product
  int64_t skew;            // the tiles begin so many iterations before the box, along axis 0
  int64_t line_bytes;      // of scratch, per thread
  int lanes, shared_bytes; // of the device
} GpuBox;

typedef struct {
  GpuAxis axes[MAX_RANK];
  int64_t tiles, spacing; // of rows that are not adjacent
  unsigned blocks, threads;
  bool shares_lines; // private lines go in shared memory
} GpuTiles;

// If the loop `rounds`, the answer does not depend on the schedule.
void gpu_cut_tiles(const GpuLoop *loop, const GpuBox *box, const Schedule *schedule, GpuTiles *tiles);
