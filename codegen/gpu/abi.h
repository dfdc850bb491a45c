// The structs that the host and generated GPU code share. prelude.c declares their twins.
#pragma once

#include "ir/ir.h"

// The one `extern "C" __global__` function of a source that the runtime loads.
#define GPU_ENTRY "weft_kernel"

// In host memory that the GPU maps, so that the host can watch it without a call to the driver.
typedef struct {
  const IrSite *const *sites;
  int64_t fault; // 1 + an index into `sites`, written last; 0 while all is well
  Word details[IR_MAX_DETAILS];
} GpuFaultRecord;

// In device memory, one per queue.
typedef struct {
  uint32_t stopped; // a kernel has faulted, and later ones must do nothing
  uint32_t arrived; // how many blocks of the running kernel have finished their share of its reductions
  GpuFaultRecord *record;
} GpuState;

// The kernel parameter `weft_link link`. A kernel begins with `if (weft_stopped(link)) return;`.
typedef struct {
  GpuState *state;
  const IrSite *const *sites; // of this kernel; the GPU only hands the pointer back
  int64_t wary;               // an earlier kernel may have faulted, so `stopped` is worth reading
} GpuLink;
