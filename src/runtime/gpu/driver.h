// The calls that weft makes to a GPU's driver, found at run time. CUDA's driver API and HIP's module API
// agree in their signatures, so one table serves both. Handles and device addresses are plain pointers.
#pragma once

#include "base/error.h"
#include "codegen/gpu/source.h"

#include <stdint.h>

// CUmemPoolProps and hipMemPoolProps.
typedef struct {
  int allocation_type, handle_types, location_type, location;
  void *security;
  unsigned char reserved[64];
} GpuPoolProperties;

// X(field, CUDA's symbol, HIP's symbol, parameters). Each returns 0 or an error code.
// clang-format off
#define GPU_DRIVER_CALLS(X) \
  X(init,              cuInit,                   hipInit,                   (unsigned flags)) \
  X(device_count,      cuDeviceGetCount,         hipGetDeviceCount,         (int *count)) \
  X(device_get,        cuDeviceGet,              hipDeviceGet,              (int *device, int ordinal)) \
  X(context_wait,      cuCtxSynchronize,         hipDeviceSynchronize,      (void)) \
  X(stream_wait,       cuStreamSynchronize,      hipStreamSynchronize,      (void *stream)) \
  X(stream_query,      cuStreamQuery,            hipStreamQuery,            (void *stream)) \
  X(stream_follow,     cuStreamWaitEvent,        hipStreamWaitEvent,        (void *stream, void *event, unsigned flags)) \
  X(event_create,      cuEventCreate,            hipEventCreateWithFlags,   (void **event, unsigned flags)) \
  X(event_record,      cuEventRecord,            hipEventRecord,            (void *event, void *stream)) \
  X(pool_create,       cuMemPoolCreate,          hipMemPoolCreate,          (void **pool, const GpuPoolProperties *properties)) \
  X(pool_set,          cuMemPoolSetAttribute,    hipMemPoolSetAttribute,    (void *pool, int attribute, void *value)) \
  X(pool_trim,         cuMemPoolTrimTo,          hipMemPoolTrimTo,          (void *pool, size_t bytes)) \
  X(pool_allocate,     cuMemAllocFromPoolAsync,  hipMallocFromPoolAsync,    (void **data, size_t bytes, void *pool, void *stream)) \
  X(pool_free,         cuMemFreeAsync,           hipFreeAsync,              (void *data, void *stream)) \
  X(allocate,          cuMemAlloc_v2,            hipMalloc,                 (void **data, size_t bytes)) \
  X(free,              cuMemFree_v2,             hipFree,                   (void *data)) \
  X(host_allocate,     cuMemHostAlloc,           hipHostMalloc,             (void **data, size_t bytes, unsigned flags)) \
  X(host_free,         cuMemFreeHost,            hipHostFree,               (void *data)) \
  X(pointer_attribute, cuPointerGetAttribute,    hipPointerGetAttribute,    (void *value, int attribute, const void *pointer)) \
  X(upload,            cuMemcpyHtoDAsync_v2,     hipMemcpyHtoDAsync,        (void *to, const void *from, size_t bytes, void *stream)) \
  X(download,          cuMemcpyDtoHAsync_v2,     hipMemcpyDtoHAsync,        (void *to, const void *from, size_t bytes, void *stream)) \
  X(copy,              cuMemcpyDtoDAsync_v2,     hipMemcpyDtoDAsync,        (void *to, const void *from, size_t bytes, void *stream)) \
  X(set,               cuMemsetD8Async,          hipMemsetD8Async,          (void *to, unsigned char value, size_t bytes, void *stream)) \
  X(module_load,       cuModuleLoadData,         hipModuleLoadData,         (void **module, const void *image)) \
  X(module_unload,     cuModuleUnload,           hipModuleUnload,           (void *module)) \
  X(module_function,   cuModuleGetFunction,      hipModuleGetFunction,      (void **function, void *module, const char *name)) \
  X(launch,            cuLaunchKernel,           hipModuleLaunchKernel, \
    (void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y, \
     unsigned block_z, unsigned shared_bytes, void *stream, void **parameters, void **extra))
// clang-format on

// CUDA_KERNEL_NODE_PARAMS, in its first version.
typedef struct {
  void *function;
  unsigned blocks[3], threads[3], shared_bytes;
  void **parameters, **extra;
} CudaKernelNode;

// X(field, symbol, parameters). Only CUDA has these; on HIP they are NULL.
// clang-format off
#define CUDA_GRAPH_CALLS(X) \
  X(graph_create,      cuGraphCreate,               (void **recipe, unsigned flags)) \
  X(graph_add_kernel,  cuGraphAddKernelNode, \
    (void **node, void *recipe, void *const *after, size_t count, const CudaKernelNode *kernel)) \
  X(graph_destroy,     cuGraphDestroy,              (void *recipe)) \
  X(graph_instantiate, cuGraphInstantiateWithFlags, (void **graph, void *recipe, unsigned long long flags)) \
  X(graph_update,      cuGraphExecKernelNodeSetParams, (void *graph, void *node, const CudaKernelNode *kernel)) \
  X(graph_launch,      cuGraphLaunch,               (void *graph, void *stream)) \
  X(graph_release,     cuGraphExecDestroy,          (void *graph))
// clang-format on

// Numbers that the two platforms share.
enum {
  GPU_OUT_OF_MEMORY = 2,
  GPU_NO_CONTEXT = 201,
  GPU_NOT_READY = 600,
  GPU_EVENT_UNTIMED = 2,
  GPU_POOL_PINNED = 1,
  GPU_POOL_ON_DEVICE = 1,
  GPU_POOL_RELEASE_THRESHOLD = 4,
  GPU_POINTER_ON_DEVICE = 3, // asks for the address at which kernels see a pointer
};

// What a device is like.
typedef struct {
  int lanes; // threads that run in lockstep
  int processors;
  int shared_bytes;      // the most that one block can have
  int cache_bytes;       // of the L2 cache
  bool overlaps_kernels; // one may start while the one before it ends, and wait for it by itself
  char architecture[64]; // as the compiler names it: "sm_90"
} GpuTraits;

typedef struct GpuDriver GpuDriver;
struct GpuDriver {
#define X(field, cuda, hip, parameters) int(*field) parameters;
  GPU_DRIVER_CALLS(X)
#undef X
#define X(field, cuda, parameters) int(*field) parameters;
  CUDA_GRAPH_CALLS(X)
#undef X

  // Where the platforms differ.
  const char *(*explain)(int code);
  int (*describe)(int device, GpuTraits *traits);
  // The thread's current context, if it is on that device. Otherwise the one that the runtime API would use.
  int (*find_context)(int device, void **context);
  int (*enter)(void *context); // makes it current, until `leave`; the two do not nest
  void (*leave)(void);
  int (*allow_shared)(void *function, int bytes); // lets a block use so much shared memory in all
  // Where kernels overlap: these let one start early, on a stream or in a graph.
  int (*launch_early)(const CudaKernelNode *kernel, void *stream);
  int (*graph_follow_early)(void *recipe, void *before, void *node);
  unsigned mapped_flags; // for host memory in which the host sees a running kernel's stores
};

// Opens the platform's library and starts it, once. Safe on any thread.
const GpuDriver *gpu_driver(Dialect platform, Error *error);

// ---- For driver.c: each opens its library, and fills in what is its own.

void *gpu_cuda_open(GpuDriver *driver, Error *error);
void *gpu_hip_open(GpuDriver *driver, Error *error);
