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
  X(device_attribute,  cuDeviceGetAttribute,     hipDeviceGetAttribute,     (int *value, int attribute, int device)) \
  X(primary_retain,    cuDevicePrimaryCtxRetain, hipDevicePrimaryCtxRetain, (void **context, int device)) \
  X(context_current,   cuCtxGetCurrent,          hipCtxGetCurrent,          (void **context)) \
  X(context_device,    cuCtxGetDevice,           hipCtxGetDevice,           (int *device)) \
  X(context_push,      cuCtxPushCurrent_v2,      hipCtxPushCurrent,         (void *context)) \
  X(context_pop,       cuCtxPopCurrent_v2,       hipCtxPopCurrent,          (void **context)) \
  X(context_wait,      cuCtxSynchronize,         hipDeviceSynchronize,      (void)) \
  X(stream_wait,       cuStreamSynchronize,      hipStreamSynchronize,      (void *stream)) \
  X(stream_query,      cuStreamQuery,            hipStreamQuery,            (void *stream)) \
  X(stream_follow,     cuStreamWaitEvent,        hipStreamWaitEvent,        (void *stream, void *event, unsigned flags)) \
  X(event_create,      cuEventCreate,            hipEventCreateWithFlags,   (void **event, unsigned flags)) \
  X(event_record,      cuEventRecord,            hipEventRecord,            (void *event, void *stream)) \
  X(event_destroy,     cuEventDestroy_v2,        hipEventDestroy,           (void *event)) \
  X(pool_create,       cuMemPoolCreate,          hipMemPoolCreate,          (void **pool, const GpuPoolProperties *properties)) \
  X(pool_set,          cuMemPoolSetAttribute,    hipMemPoolSetAttribute,    (void *pool, int attribute, void *value)) \
  X(pool_trim,         cuMemPoolTrimTo,          hipMemPoolTrimTo,          (void *pool, size_t bytes)) \
  X(pool_allocate,     cuMemAllocFromPoolAsync,  hipMallocFromPoolAsync,    (void **data, size_t bytes, void *pool, void *stream)) \
  X(pool_free,         cuMemFreeAsync,           hipFreeAsync,              (void *data, void *stream)) \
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
  X(function_get,      cuFuncGetAttribute,       hipFuncGetAttribute,       (int *value, int attribute, void *function)) \
  X(function_set,      cuFuncSetAttribute,       hipFuncSetAttribute,       (void *function, int attribute, int value)) \
  X(occupancy,         cuOccupancyMaxActiveBlocksPerMultiprocessor, hipModuleOccupancyMaxActiveBlocksPerMultiprocessor, \
    (int *blocks, void *function, int threads, size_t shared_bytes)) \
  X(launch,            cuLaunchKernel,           hipModuleLaunchKernel, \
    (void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y, \
     unsigned block_z, unsigned shared_bytes, void *stream, void **parameters, void **extra))
// clang-format on

// Numbers that the two platforms share.
enum {
  GPU_OUT_OF_MEMORY = 2,
  GPU_NO_CONTEXT = 201,
  GPU_NOT_READY = 600,
  GPU_EVENT_UNTIMED = 2,
  GPU_HOST_PORTABLE_MAPPED = 3,
  GPU_POOL_PINNED = 1,
  GPU_POOL_ON_DEVICE = 1,
  GPU_POOL_RELEASE_THRESHOLD = 4,
  GPU_FUNCTION_STATIC_SHARED = 1,
  GPU_FUNCTION_LOCAL_BYTES = 3,
  GPU_FUNCTION_REGISTERS = 4,
  GPU_FUNCTION_DYNAMIC_SHARED = 8,
};

// What a device is like.
typedef struct {
  int lanes; // threads that run in lockstep
  int processors;
  int shared_bytes;      // the most that one block can have
  int cache_bytes;       // of the L2 cache
  char architecture[64]; // as the compiler names it: "sm_90"
} GpuTraits;

typedef struct GpuDriver GpuDriver;
struct GpuDriver {
#define X(field, cuda, hip, parameters) int(*field) parameters;
  GPU_DRIVER_CALLS(X)
#undef X
  // Where the platforms differ. CUDA's use cuGetErrorString, and device attributes 10, 16, 38, 75, 76 and 97.
  const char *(*explain)(int code);
  int (*describe)(const GpuDriver *driver, int device, GpuTraits *traits);
  int device_pointer_attribute; // asks for the address at which kernels see a pointer: 3 for CUDA
};

// Opens libcuda.so.1 or HIP's library, once. Safe on any thread.
const GpuDriver *gpu_driver(Dialect platform, Error *error);
