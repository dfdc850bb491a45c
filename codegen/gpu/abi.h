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
  uint32_t stopped; // the serial number of a launch that has faulted, or 0; later ones must do nothing
  uint32_t arrived; // how many blocks of the running kernel have finished their share of its reductions
  GpuFaultRecord *record;
} GpuState;

// A result on its way to the host. Each half holds 32 bits of it, and above them a 1 to show that it has
// come. So the GPU needs no fence between the data and a flag, which would cost a trip over the bus.
typedef struct {
  uint64_t halves[2];
} GpuResult;

// The kernel parameter `weft_link link`. A kernel begins with `if (weft_stopped(link)) return;`.
typedef struct {
  GpuState *state;
  const IrSite *const *sites; // of this kernel; the GPU only hands the pointer back
  uint32_t serial;            // of this launch, or 0 if it cannot fault
  uint16_t wary;              // an earlier kernel may have faulted, so `stopped` is worth reading
  uint16_t backwards;         // the kernel takes its tiles from last to first
  GpuResult *promises;        // by number, in device memory
} GpuLink;

// Division by multiplication: n / by == high_word(2 n * magic) >> shift, for any n below 2^63. The same holds
// in 32 bits with `narrow_magic`, if both are below 2^31.
typedef struct {
  int64_t by;
  uint64_t magic;
  uint32_t narrow_magic, shift;
} GpuDivisor;

// How one axis of a box is cut into tiles, of which a block computes one at a time.
typedef struct {
  GpuDivisor tiles;
  GpuDivisor threads; // along this axis of a tile
  int64_t step;       // the tile's width in cells
} GpuAxis;

// A copy in shared memory of a small array that a kernel adds to.
typedef struct {
  int64_t lowest;  // the subscript of its first cell
  uint32_t cells;  // 0 if the kernel is to add straight to the array
  uint32_t copies; // of each cell, a power of two, so that neighbouring threads do not collide
  uint64_t offset; // in words, within the block's shared memory
} GpuBins;
