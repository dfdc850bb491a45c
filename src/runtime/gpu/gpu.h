// A GPU device, beyond what device.h says of every device.
#pragma once

#include "codegen/gpu/abi.h"
#include "runtime/device.h"
#include "runtime/gpu/driver.h"

// ---- For hosts that have GPU code of their own

// From here on, what this thread asks of the device goes on that stream. NULL is the default stream.
void gpu_use_stream(Device *device, void *stream);

// Fails with WEFT_INVALID unless the device's kernels can reach that address.
bool gpu_check_pointer(Device *device, const void *pointer, Error *error);

// ---- For MPI (lend.c)

// Pinned memory on the host, or the device's own from outside the pool, which not every MPI can send.
void *gpu_allocate_lent(Device *device, bool pinned, size_t bytes, Error *error);
void gpu_release_lent(Device *device, bool pinned, void *data);

// Makes the device's context current, or puts the thread's own back. Nothing of weft's may come between.
void gpu_lend_context(Device *device, bool lends);

// ---- For launchers of generated code

Dialect gpu_dialect(const Device *device);
const GpuTraits *gpu_traits(const Device *device);

typedef struct {
  Digest key;
  void *module, *function;
  int registers;   // per thread
  int local_bytes; // per thread: above zero, registers have probably spilled
} GpuKernel;

// Each source defines GPU_ENTRY. They are found in the cache by their text, or compiled in parallel.
bool gpu_kernels_obtain(Device *device, const char *const *sources, GpuKernel **kernels, int count,
                        Error *error);
void gpu_kernel_release(Device *device, GpuKernel *kernel);

// How many such blocks the whole device holds at once; 0 if the kernel cannot run that way.
int gpu_resident_blocks(Device *device, const GpuKernel *kernel, int threads, size_t shared_bytes);

typedef struct {
  unsigned blocks[3], threads[3];
  unsigned shared_bytes; // dynamic, up to GpuTraits.shared_bytes
} GpuGrid;

// The `link` argument for the next launch. `sites` is NULL if that kernel cannot fault, and otherwise must
// last until the queue's `finish`.
GpuLink gpu_link(Queue *queue, const IrSite *const *sites);

// `parameters` points to each argument in turn. Like `dispatch`, it may report an earlier kernel's fault.
bool gpu_launch(Queue *queue, const GpuKernel *kernel, const GpuGrid *grid, void **parameters, Error *error);
