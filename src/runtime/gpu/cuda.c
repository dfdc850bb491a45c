// What is particular to NVIDIA's driver.
#include "base/library.h"
#include "runtime/gpu/driver.h"

#include <stdio.h>
#include <string.h>

// CUlaunchAttribute, CUlaunchConfig and CUgraphEdgeData.
typedef struct {
  int name;
  _Alignas(8) int value[16];
} CudaAttribute;

typedef struct {
  unsigned blocks[3], threads[3], shared_bytes;
  void *stream;
  const CudaAttribute *attributes;
  unsigned attribute_count;
} CudaLaunch;

typedef struct {
  unsigned char from_port, to_port, type, reserved[5];
} CudaEdge;

// The names with _v2 are those that cuda.h gives to a 64-bit program.
#define CUDA_CALLS(X)                                                                                        \
  X(cuGetErrorString, (int code, const char **text))                                                         \
  X(cuDeviceGetAttribute, (int *value, int attribute, int device))                                           \
  X(cuDevicePrimaryCtxRetain, (void **context, int device))                                                  \
  X(cuCtxGetCurrent, (void **context))                                                                       \
  X(cuCtxGetDevice, (int *device))                                                                           \
  X(cuCtxPushCurrent_v2, (void *context))                                                                    \
  X(cuCtxPopCurrent_v2, (void **context))                                                                    \
  X(cuLaunchKernelEx, (const CudaLaunch *launch, void *function, void **parameters, void **extra))           \
  X(cuFuncGetAttribute, (int *value, int attribute, void *function))                                         \
  X(cuFuncSetAttribute, (void *function, int attribute, int value))

#define X(name, parameters) static int(*name) parameters;
CUDA_CALLS(X)
#undef X

// NULL before CUDA 12.3.
static int (*cuGraphAddDependencies_v2)(void *recipe, void **from, void **to, const CudaEdge *edges,
                                        size_t count);

enum { LANES = 10, PROCESSORS = 16, CACHE_BYTES = 38, MAJOR = 75, MINOR = 76, MOST_SHARED_BYTES = 97 };
enum { FUNCTION_STATIC_SHARED = 1, FUNCTION_DYNAMIC_SHARED = 8 };
enum { PROGRAMMATIC_LAUNCH = 6, PROGRAMMATIC_PORT = 1, PROGRAMMATIC_EDGE = 1 };
enum { HOST_PORTABLE = 1, HOST_MAPPED = 2 };

static const char *explain(int code) {
  const char *text = NULL;
  cuGetErrorString(code, &text);
  return text ? text : "unknown error";
}

static int describe(int device, GpuTraits *traits) {
  int major = 0, minor = 0, code = cuDeviceGetAttribute(&traits->lanes, LANES, device);
  if (!code) code = cuDeviceGetAttribute(&traits->processors, PROCESSORS, device);
  if (!code) code = cuDeviceGetAttribute(&traits->cache_bytes, CACHE_BYTES, device);
  if (!code) code = cuDeviceGetAttribute(&traits->shared_bytes, MOST_SHARED_BYTES, device);
  if (!code) code = cuDeviceGetAttribute(&major, MAJOR, device);
  if (!code) code = cuDeviceGetAttribute(&minor, MINOR, device);
  traits->overlaps_kernels = major >= 9 && cuGraphAddDependencies_v2;
  snprintf(traits->architecture, sizeof traits->architecture, "sm_%d%d", major, minor);
  return code;
}

static int find_context(int device, void **context) {
  int current = -1;
  if (!cuCtxGetCurrent(context) && *context && !cuCtxGetDevice(&current) && current == device) return 0;
  return cuDevicePrimaryCtxRetain(context, device);
}

static int enter(void *context) { return cuCtxPushCurrent_v2(context); }
static void leave(void) { cuCtxPopCurrent_v2(&(void *){0}); }

// A kernel is held to 48 KB unless it asks for more.
static int allow_shared(void *function, int bytes) {
  int fixed = 0, code = cuFuncGetAttribute(&fixed, FUNCTION_STATIC_SHARED, function);
  return code ? code : cuFuncSetAttribute(function, FUNCTION_DYNAMIC_SHARED, bytes - fixed);
}

static int launch_early(const CudaKernelNode *kernel, void *stream) {
  CudaLaunch launch = {.shared_bytes = kernel->shared_bytes,
                       .stream = stream,
                       .attributes = &(CudaAttribute){PROGRAMMATIC_LAUNCH, {true}},
                       .attribute_count = 1};
  memcpy(launch.blocks, kernel->blocks, sizeof launch.blocks);
  memcpy(launch.threads, kernel->threads, sizeof launch.threads);
  return cuLaunchKernelEx(&launch, kernel->function, kernel->parameters, NULL);
}

static int graph_follow_early(void *recipe, void *before, void *node) {
  const CudaEdge edge = {.from_port = PROGRAMMATIC_PORT, .type = PROGRAMMATIC_EDGE};
  return cuGraphAddDependencies_v2(recipe, &before, &node, &edge, 1);
}

void *gpu_cuda_open(GpuDriver *driver, Error *error) {
  *driver = (GpuDriver){.explain = explain,
                        .describe = describe,
                        .find_context = find_context,
                        .enter = enter,
                        .leave = leave,
                        .allow_shared = allow_shared,
                        .launch_early = launch_early,
                        .graph_follow_early = graph_follow_early,
                        .mapped_flags = HOST_PORTABLE | HOST_MAPPED};
  void *library =
      library_open("NVIDIA's driver", (const char *[]){"libcuda.so.1", NULL}, WEFT_NO_DEVICE, error);
#define X(name, parameters)                                                                                  \
  if (library && !library_find(library, #name, &name, WEFT_NO_DEVICE, error)) return NULL;
  CUDA_CALLS(X)
#undef X
#define X(field, name, parameters)                                                                           \
  if (library && !library_find(library, #name, &driver->field, WEFT_NO_DEVICE, error)) return NULL;
  CUDA_GRAPH_CALLS(X)
#undef X
  if (library)
    library_find(library, "cuGraphAddDependencies_v2", &cuGraphAddDependencies_v2, WEFT_NO_DEVICE,
                 &(Error){0});
  return library;
}
