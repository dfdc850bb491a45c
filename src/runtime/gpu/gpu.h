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

void gpu_issue_held(void); // the launches that this thread holds, so that they run while it does other things

// Makes the device's context current, or puts the thread's own back. Nothing of weft's may come between.
void gpu_lend_context(Device *device, bool lends);

// ---- For launchers of generated code

Dialect gpu_dialect(const Device *device);
const GpuTraits *gpu_traits(const Device *device);

typedef struct {
  Digest key;
  void *module, *function;
} GpuKernel;

// Each source defines GPU_ENTRY. They are found in the cache by their text, or compiled in parallel.
bool gpu_kernels_obtain(Device *device, const char *const *sources, GpuKernel **kernels, int count,
                        Error *error);
void gpu_kernel_retain(Device *device, const GpuKernel *kernel);
void gpu_kernel_release(Device *device, const GpuKernel *kernel);

typedef struct {
  unsigned blocks[3], threads[3];
  unsigned shared_bytes; // dynamic, up to GpuTraits.shared_bytes
  bool waits;            // the kernel begins with weft_stopped, so it may be started before the last one ends
  bool lengthy;          // it takes far longer to run than to launch
} GpuGrid;

typedef struct {
  const void *value;
  size_t bytes;
} GpuParameter;
#define GPU_PARAMETER(variable) ((GpuParameter){&(variable), sizeof(variable)})

// Comes before a launch that may take or make promises.
bool gpu_run_formula(Queue *queue, Error *error);

// The `link` argument for the next launch. `sites` is NULL if that kernel cannot fault, and otherwise must
// last until the queue's `finish`.
GpuLink gpu_link(Queue *queue, const IrSite *const *sites);

// The launch may be held back until the queue's `finish`, or this thread's next call to the driver. Like
// `dispatch`, it may report an earlier kernel's fault.
bool gpu_launch(Queue *queue, const GpuKernel *kernel, const GpuGrid *grid, const GpuParameter *parameters,
                int count, Error *error);
