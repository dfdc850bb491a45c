// HIP's runtime and compiler, on top of whichever libcuda and NVRTC are found: the emulated ones or NVIDIA's.
// It is written against HIP's own headers, so weft's `hip` device meets the real types and numbers.
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *cuda, *nvrtc, *context;

// All that these take are pointers and integers, which an unprototyped call passes as they are.
#define CUDA(name, ...) ((int (*)())dlsym(cuda, #name))(__VA_ARGS__)
#define NVRTC(name, ...) ((int (*)())dlsym(compiler(), #name))(__VA_ARGS__)

// ---- The device

hipError_t hipInit(unsigned flags) {
  cuda = dlopen("libcuda.so.1", RTLD_NOW);
  return !cuda || CUDA(cuInit, flags) ? hipErrorNoDevice : CUDA(cuDevicePrimaryCtxRetain, &context, 0);
}

hipError_t hipGetDeviceCount(int *count) { return CUDA(cuDeviceGetCount, count); }
hipError_t hipDeviceGet(hipDevice_t *device, int ordinal) { return CUDA(cuDeviceGet, device, ordinal); }

hipError_t hipGetDevice(int *device) {
  *device = 0;
  return hipSuccess;
}

hipError_t hipSetDevice(int device) {
  void *current;
  CUDA(cuCtxGetCurrent, &current);
  return device ? hipErrorInvalidDevice : current ? hipSuccess : CUDA(cuCtxPushCurrent_v2, context);
}

const char *hipGetErrorString(hipError_t code) {
  const char *text = "no device";
  if (cuda) CUDA(cuGetErrorString, code, &text);
  return text;
}

static int attribute(int number) {
  int value = 0;
  CUDA(cuDeviceGetAttribute, &value, number, 0);
  return value;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device) {
  *properties = (hipDeviceProp_t){.warpSize = attribute(10),
                                  .multiProcessorCount = attribute(16),
                                  .l2CacheSize = attribute(38),
                                  .sharedMemPerBlock = 48 << 10};
  (void)snprintf(properties->gcnArchName, sizeof properties->gcnArchName, "sm_%d%d", attribute(75),
                 attribute(76));
  return hipSuccess;
}

// ---- Calls that differ from CUDA's in name alone

// clang-format off
hipError_t hipDeviceSynchronize(void) { return CUDA(cuCtxSynchronize); }
hipError_t hipStreamSynchronize(hipStream_t s) { return CUDA(cuStreamSynchronize, s); }
hipError_t hipStreamQuery(hipStream_t s) { return CUDA(cuStreamQuery, s); }
hipError_t hipStreamWaitEvent(hipStream_t s, hipEvent_t e, unsigned flags) { return CUDA(cuStreamWaitEvent, s, e, flags); }
hipError_t hipEventCreateWithFlags(hipEvent_t *e, unsigned flags) { return CUDA(cuEventCreate, e, flags); }
hipError_t hipEventRecord(hipEvent_t e, hipStream_t s) { return CUDA(cuEventRecord, e, s); }
hipError_t hipMemPoolCreate(hipMemPool_t *pool, const hipMemPoolProps *p) { return CUDA(cuMemPoolCreate, pool, p); }
hipError_t hipMemPoolSetAttribute(hipMemPool_t pool, hipMemPoolAttr a, void *v) { return CUDA(cuMemPoolSetAttribute, pool, a, v); }
hipError_t hipMemPoolTrimTo(hipMemPool_t pool, size_t n) { return CUDA(cuMemPoolTrimTo, pool, n); }
hipError_t hipMallocFromPoolAsync(void **p, size_t n, hipMemPool_t pool, hipStream_t s) { return CUDA(cuMemAllocFromPoolAsync, p, n, pool, s); }
hipError_t hipFreeAsync(void *p, hipStream_t s) { return CUDA(cuMemFreeAsync, p, s); }
hipError_t hipMalloc(void **p, size_t n) { return CUDA(cuMemAlloc_v2, p, n); }
hipError_t hipFree(void *p) { return CUDA(cuMemFree_v2, p); }
hipError_t hipHostMalloc(void **p, size_t n, unsigned flags) { return CUDA(cuMemHostAlloc, p, n, flags & ~hipHostMallocCoherent); }
hipError_t hipHostFree(void *p) { return CUDA(cuMemFreeHost, p); }
hipError_t hipPointerGetAttribute(void *v, hipPointer_attribute a, hipDeviceptr_t p) { return CUDA(cuPointerGetAttribute, v, a, p); }
hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, void *from, size_t n, hipStream_t s) { return CUDA(cuMemcpyHtoDAsync_v2, to, from, n, s); }
hipError_t hipMemcpyDtoHAsync(void *to, hipDeviceptr_t from, size_t n, hipStream_t s) { return CUDA(cuMemcpyDtoHAsync_v2, to, from, n, s); }
hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t to, hipDeviceptr_t from, size_t n, hipStream_t s) { return CUDA(cuMemcpyDtoDAsync_v2, to, from, n, s); }
hipError_t hipMemsetD8Async(hipDeviceptr_t to, unsigned char v, size_t n, hipStream_t s) { return CUDA(cuMemsetD8Async, to, v, n, s); }
hipError_t hipModuleLoadData(hipModule_t *m, const void *image) { return CUDA(cuModuleLoadData, m, image); }
hipError_t hipModuleUnload(hipModule_t m) { return CUDA(cuModuleUnload, m); }
hipError_t hipModuleGetFunction(hipFunction_t *f, hipModule_t m, const char *name) { return CUDA(cuModuleGetFunction, f, m, name); }
// clang-format on

hipError_t hipModuleLaunchKernel(hipFunction_t f, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                                 unsigned by, unsigned bz, unsigned shared, hipStream_t s, void **parameters,
                                 void **extra) {
  return CUDA(cuLaunchKernel, f, gx, gy, gz, bx, by, bz, shared, s, parameters, extra);
}

// ---- hiprtc, whose header is for C++ alone

static void *compiler(void) { return nvrtc ? nvrtc : (nvrtc = dlopen("libnvrtc.so.13", RTLD_NOW)); }

// With HIP_SHIM_TARGET set, say to gfx90a, AMD's own compiler must accept each source too.
static bool amd_accepts(const char *source) {
  const char *architecture = getenv("HIP_SHIM_TARGET");
  if (!architecture) return true;
  void *amd = dlopen("libamdhip64.so.5", RTLD_NOW | RTLD_DEEPBIND), *program;
#define AMD(name, ...) ((int (*)())dlsym(amd, #name))(__VA_ARGS__)
  if (!amd || AMD(hiprtcCreateProgram, &program, source, "kernel.cu", 0, NULL, NULL)) return false;
  char target[64];
  (void)snprintf(target, sizeof target, "--offload-arch=%s", architecture);
  size_t code_bytes = 0, log_bytes = 0;
  if (!AMD(hiprtcCompileProgram, program, 4,
           (const char *[]){target, "-std=c++17", "-w", "-ffp-contract=off"}))
    AMD(hiprtcGetCodeSize, program, &code_bytes);
  AMD(hiprtcGetProgramLogSize, program, &log_bytes);
  char *log = calloc(log_bytes + 1, 1);
  if (log && log_bytes && !AMD(hiprtcGetProgramLog, program, log)) (void)fputs(log, stderr);
  free(log);
  AMD(hiprtcDestroyProgram, &program);
  return code_bytes > 0;
}

int hiprtcCreateProgram(void **program, const char *source, const char *name, int count, const char **headers,
                        const char **names) {
  if (!amd_accepts(source)) abort(); // weft would quietly do without a fused kernel that is refused
  char *text;
  if (asprintf(&text,
               "#define __HIPCC_RTC__\n"
               "#define __any(holds) __any_sync(~0u, holds)\n"
               "#define __shfl(x, lane) __shfl_sync(~0u, x, lane)\n"
               "#define __shfl_up(x, by) __shfl_up_sync(~0u, x, by)\n"
               "#define __shfl_down(x, by) __shfl_down_sync(~0u, x, by)\n%s",
               source) < 0)
    return 1;
  int code = NVRTC(nvrtcCreateProgram, program, text, name, count, headers, names);
  free(text);
  return code;
}

int hiprtcCompileProgram(void *program, int count, const char **options) {
  char target[64];
  (void)snprintf(target, sizeof target, "-arch%s", strchr(options[0], '='));
  return NVRTC(nvrtcCompileProgram, program, 4, (const char *[]){target, "-std=c++17", "-w", "--fmad=false"});
}

int hiprtcVersion(int *major, int *minor) { return NVRTC(nvrtcVersion, major, minor); }
int hiprtcGetProgramLogSize(void *program, size_t *n) { return NVRTC(nvrtcGetProgramLogSize, program, n); }
int hiprtcGetProgramLog(void *program, char *log) { return NVRTC(nvrtcGetProgramLog, program, log); }
int hiprtcGetCodeSize(void *program, size_t *n) { return NVRTC(nvrtcGetCUBINSize, program, n); }
int hiprtcGetCode(void *program, char *code) { return NVRTC(nvrtcGetCUBIN, program, code); }
int hiprtcDestroyProgram(void **program) { return NVRTC(nvrtcDestroyProgram, program); }
