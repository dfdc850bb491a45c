// From GPU source to a loaded kernel, through the cache.
#include "codegen/gpu/rtc.h"
#include "runtime/gpu/private.h"

#include <stdlib.h>
#include <string.h>

static Gpu *owner(Compiler *compiler) { return (Gpu *)((char *)compiler - offsetof(Gpu, compiler)); }

static const char *identity(Compiler *compiler) {
  return rtc_identity(owner(compiler)->platform, &(Error){0});
}

static bool compile(Compiler *compiler, const void *source, Blob *binary, Error *error) {
  const Gpu *gpu = owner(compiler);
  return rtc_compile(gpu->platform, gpu->traits.architecture, source, binary, error);
}

static void unload(Compiler *compiler, void *loaded) {
  Gpu *gpu = owner(compiler);
  GpuKernel *kernel = loaded;
  if (kernel->module) {
    (void)GPU_CALL(gpu, context_wait); // it may still be running
    (void)GPU_CALL(gpu, module_unload, kernel->module);
  }
  free(kernel);
}

static void *load(Compiler *compiler, Blob binary, Error *error) {
  Gpu *gpu = owner(compiler);
  GpuKernel *kernel = calloc(1, sizeof *kernel);
  if (!kernel) {
    fail_memory(error);
    return NULL;
  }
  void *module;
  int code = GPU_CALL(gpu, module_load, &module, binary.data);
  if (!code) kernel->module = module;
  if (!code) code = GPU_CALL(gpu, module_function, &kernel->function, module, GPU_ENTRY);
  if (!code) code = GPU_CALL(gpu, allow_shared, kernel->function, gpu->traits.shared_bytes);
  if (gpu_succeeded(gpu, code, "loading a kernel", error)) return kernel;
  unload(compiler, kernel);
  return NULL;
}

const Compiler gpu_compiler = {.identity = identity, .compile = compile, .load = load, .unload = unload};

bool gpu_kernels_obtain(Device *device, const char *const *sources, GpuKernel **kernels, int count,
                        Error *error) {
  Gpu *gpu = (Gpu *)device;
  CacheJob *jobs = calloc((size_t)count + 1, sizeof *jobs);
  if (!jobs) return fail_memory(error);
  Digest target = digest_add((Digest){0}, gpu->traits.architecture, strlen(gpu->traits.architecture));
  for (int i = 0; i < count; i++)
    jobs[i] = (CacheJob){.key = digest_add(target, sources[i], strlen(sources[i])), .source = sources[i]};

  bool ok = cache_obtain(&gpu->compiler, jobs, count, error);
  pthread_mutex_lock(&gpu->lock); // other threads may have been given the same kernels
  for (int i = 0; ok && i < count; i++) {
    kernels[i] = jobs[i].loaded;
    if (!digest_equal(kernels[i]->key, jobs[i].key)) kernels[i]->key = jobs[i].key;
  }
  pthread_mutex_unlock(&gpu->lock);
  free(jobs);
  return ok;
}

// It is loaded, so the cache cannot fail to find it.
void gpu_kernel_retain(Device *device, const GpuKernel *kernel) {
  cache_obtain(&((Gpu *)device)->compiler, &(CacheJob){.key = kernel->key}, 1, &(Error){0});
}

void gpu_kernel_release(Device *device, const GpuKernel *kernel) {
  gpu_issue_held();
  if (kernel) cache_release(&((Gpu *)device)->compiler, kernel->key);
}

typedef struct {
  Arena arena;
  Dialect platform;
  GpuWriter *write;
  const void *data;
  const char *source;
} Writing;

static void write_source(void *data) {
  Writing *w = data;
  w->source = w->write(&w->arena, w->platform, w->data);
}

const GpuKernel *gpu_kernel_kept(Gpu *gpu, GpuKernel *_Atomic *kept, GpuWriter *write, const void *data,
                                 Error *error) {
  GpuKernel *kernel = *kept, *none = NULL;
  if (kernel) return kernel;
  Writing w = {.platform = gpu->platform, .write = write, .data = data};
  bool ok = arena_protect(&w.arena, write_source, &w, error) &&
            gpu_kernels_obtain(&gpu->device, &w.source, &kernel, 1, error);
  arena_free(&w.arena);
  if (!ok) return NULL;
  if (!atomic_compare_exchange_strong(kept, &none, kernel)) gpu_kernel_release(&gpu->device, kernel);
  return *kept;
}
