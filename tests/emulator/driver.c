// The emulated libcuda: one device with an H100's limits, on which all work is done when a call returns.
#include "driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
  SUCCESS = 0,
  INVALID_VALUE = 1,
  OUT_OF_MEMORY = 2,
  INVALID_DEVICE = 101,
  INVALID_IMAGE = 200,
  INVALID_CONTEXT = 201,
  NOT_FOUND = 500,
};
enum { DEFAULT_SHARED_BYTES = 48 * 1024, MAX_ARGUMENT_BYTES = 4096 };

typedef struct {
  void *library;
  int file; // kept open, since the loader tells libraries apart by path
  const Kernel *kernel;
  unsigned shared_limit;
} Module; // also the handle of its one kernel

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int contexts; // pushed by this thread
static char handle;                // of the context, and of every pool and event

#define NEEDS_CONTEXT                                                                                        \
  if (!contexts) return INVALID_CONTEXT

void misuse(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  dprintf(STDERR_FILENO, "emulated GPU: ");
  vdprintf(STDERR_FILENO, format, arguments);
  dprintf(STDERR_FILENO, "\n");
  va_end(arguments);
  abort();
}

static int give(int *to, int value) {
  *to = value;
  return SUCCESS;
}

static int give_handle(void **to) {
  *to = &handle;
  return SUCCESS;
}

static int in_context(void) { return contexts ? SUCCESS : INVALID_CONTEXT; }

// ---- The device and its context

int cuInit(unsigned flags) { return flags ? INVALID_VALUE : SUCCESS; }
int cuDeviceGetCount(int *count) { return give(count, 1); }
int cuDeviceGet(int *device, int ordinal) { return ordinal ? INVALID_DEVICE : give(device, 0); }

int cuDeviceGetAttribute(int *value, int attribute, int device) {
  switch (attribute) {
  case 10: return give(value, warp_lanes());
  case 16: return give(value, 132);      // processors
  case 38: return give(value, 50 << 20); // bytes of L2 cache
  case 75: return give(value, 9);        // compute capability
  case 76: return give(value, 0);
  case 97: return give(value, EMULATED_SHARED_BYTES);
  default: return INVALID_VALUE;
  }
}

int cuGetErrorString(int code, const char **text) {
  switch (code) {
  case INVALID_VALUE: *text = "invalid argument"; break;
  case OUT_OF_MEMORY: *text = "out of memory"; break;
  case INVALID_DEVICE: *text = "invalid device ordinal"; break;
  case INVALID_IMAGE: *text = "device kernel image is invalid"; break;
  case INVALID_CONTEXT: *text = "invalid device context"; break;
  default: *text = "named symbol not found";
  }
  return SUCCESS;
}

int cuDevicePrimaryCtxRetain(void **context, int device) { return give_handle(context); }
int cuCtxGetDevice(int *device) { return contexts ? give(device, 0) : INVALID_CONTEXT; }

int cuCtxGetCurrent(void **context) {
  *context = contexts ? &handle : NULL;
  return SUCCESS;
}

int cuCtxPushCurrent_v2(void *context) {
  return context == &handle ? give(&contexts, contexts + 1) : INVALID_CONTEXT;
}

int cuCtxPopCurrent_v2(void **context) {
  NEEDS_CONTEXT;
  contexts--;
  return context ? give_handle(context) : SUCCESS;
}

int cuCtxSynchronize(void) { return in_context(); }
int cuStreamSynchronize(void *stream) { return in_context(); }
int cuStreamQuery(void *stream) { return in_context(); }
int cuStreamWaitEvent(void *stream, void *event, unsigned flags) { return in_context(); }
int cuEventCreate(void **event, unsigned flags) { return contexts ? give_handle(event) : INVALID_CONTEXT; }
int cuEventRecord(void *event, void *stream) { return in_context(); }
int cuEventDestroy_v2(void *event) { return SUCCESS; }

// ---- Memory

int cuMemPoolCreate(void **pool, const void *properties) { return give_handle(pool); }
int cuMemPoolSetAttribute(void *pool, int attribute, void *value) { return SUCCESS; }
int cuMemPoolTrimTo(void *pool, size_t bytes) { return SUCCESS; }

int cuMemAlloc_v2(void **data, size_t bytes) {
  NEEDS_CONTEXT;
  if (!bytes) return INVALID_VALUE;
  pthread_mutex_lock(&lock);
  *data = memory_allocate(bytes);
  pthread_mutex_unlock(&lock);
  return *data ? SUCCESS : OUT_OF_MEMORY;
}

int cuMemFree_v2(void *data) {
  NEEDS_CONTEXT;
  pthread_mutex_lock(&lock);
  bool known = memory_release(data);
  pthread_mutex_unlock(&lock);
  if (!known) misuse("%p was freed twice, or never allocated", data);
  return SUCCESS;
}

int cuMemAllocFromPoolAsync(void **data, size_t bytes, void *pool, void *stream) {
  return cuMemAlloc_v2(data, bytes);
}
int cuMemFreeAsync(void *data, void *stream) { return cuMemFree_v2(data); }
int cuMemHostAlloc(void **data, size_t bytes, unsigned flags) { return cuMemAlloc_v2(data, bytes); }
int cuMemFreeHost(void *data) { return cuMemFree_v2(data); }

static bool on_device(const void *data, size_t bytes) {
  pthread_mutex_lock(&lock);
  bool held = memory_holds(data, bytes);
  pthread_mutex_unlock(&lock);
  return held;
}

int cuPointerGetAttribute(const void **value, int attribute, const void *pointer) {
  enum { DEVICE_POINTER = 3 };
  if (attribute != DEVICE_POINTER || !on_device(pointer, 1)) return INVALID_VALUE;
  *value = pointer;
  return SUCCESS;
}

static int copy(void *to, const void *from, size_t bytes, bool valid) {
  NEEDS_CONTEXT;
  if (!valid) return INVALID_VALUE;
  memcpy(to, from, bytes);
  return SUCCESS;
}

int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t bytes, void *stream) {
  return copy(to, from, bytes, on_device(to, bytes));
}
int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t bytes, void *stream) {
  return copy(to, from, bytes, on_device(from, bytes));
}
int cuMemcpyDtoDAsync_v2(void *to, const void *from, size_t bytes, void *stream) {
  return copy(to, from, bytes, on_device(to, bytes) && on_device(from, bytes));
}

int cuMemsetD8Async(void *to, unsigned char value, size_t bytes, void *stream) {
  NEEDS_CONTEXT;
  if (!on_device(to, bytes)) return INVALID_VALUE;
  memset(to, value, bytes);
  return SUCCESS;
}

// ---- Kernels

int cuModuleUnload(Module *module) {
  if (module->library) dlclose(module->library);
  close(module->file);
  free(module);
  return SUCCESS;
}

int cuModuleLoadData(Module **module, const Image *image) {
  NEEDS_CONTEXT;
  if (strcmp(image->magic, IMAGE_MAGIC) != 0) return INVALID_IMAGE;
  Module *m = *module = malloc(sizeof *m);
  if (!m) return OUT_OF_MEMORY;
  *m = (Module){.file = memfd_create("module", MFD_CLOEXEC), .shared_limit = DEFAULT_SHARED_BYTES};
  char path[32];
  (void)snprintf(path, sizeof path, "/proc/self/fd/%d", m->file);
  if (write(m->file, image + 1, image->bytes) == (ssize_t)image->bytes) m->library = dlopen(path, RTLD_NOW);
  if (m->library) return SUCCESS;
  cuModuleUnload(m);
  return INVALID_IMAGE;
}

int cuModuleGetFunction(Module **function, Module *module, const char *name) {
  char symbol[300];
  (void)snprintf(symbol, sizeof symbol, "emulated_%s", name);
  module->kernel = dlsym(module->library, symbol);
  *function = module;
  return module->kernel ? SUCCESS : NOT_FOUND;
}

int cuFuncGetAttribute(int *value, int attribute, Module *function) { return give(value, 0); }

int cuFuncSetAttribute(Module *function, int attribute, int value) {
  enum { DYNAMIC_SHARED_BYTES = 8 };
  if (attribute != DYNAMIC_SHARED_BYTES || value > EMULATED_SHARED_BYTES) return INVALID_VALUE;
  function->shared_limit = value;
  return SUCCESS;
}

int cuLaunchKernel(Module *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream, void **arguments,
                   void **extra) {
  NEEDS_CONTEXT;
  const Kernel *kernel = function->kernel;
  uint64_t threads = (uint64_t)block_x * block_y * block_z;
  size_t argument_bytes = 0;
  for (const size_t *bytes = kernel->argument_bytes; *bytes; bytes++) argument_bytes += *bytes;
  bool grid_fits = grid_x - 1 < INT32_MAX && grid_y - 1 < 65535 && grid_z - 1 < 65535;
  bool block_fits = threads - 1 < 1024 && threads <= (uint64_t)kernel->max_threads && block_z <= 64;
  if (!grid_fits || !block_fits || shared_bytes > function->shared_limit ||
      argument_bytes > MAX_ARGUMENT_BYTES || extra)
    return INVALID_VALUE;
  pthread_mutex_lock(&lock);
  run_grid(kernel, (Index){grid_x, grid_y, grid_z}, (Index){block_x, block_y, block_z}, shared_bytes,
           arguments);
  memory_check_margins();
  pthread_mutex_unlock(&lock);
  return SUCCESS;
}

typedef struct {
  unsigned blocks[3], threads[3], shared_bytes;
  void *stream;
} Configuration; // and then attributes

int cuLaunchKernelEx(const Configuration *c, Module *function, void **arguments, void **extra) {
  return cuLaunchKernel(function, c->blocks[0], c->blocks[1], c->blocks[2], c->threads[0], c->threads[1],
                        c->threads[2], c->shared_bytes, c->stream, arguments, extra);
}

// ---- Graphs: a line of launches, each with a copy of its arguments

typedef struct {
  Module *function;
  unsigned blocks[3], threads[3], shared_bytes;
  void **arguments, **extra;
} Launch;

typedef struct Node {
  Launch launch;
  void *arguments[EMULATED_MAX_ARGUMENTS];
  char bytes[MAX_ARGUMENT_BYTES];
  struct Node *next, *after;
} Node;

typedef struct {
  Node *first, *last;
  int users; // the graph, and its instance
} Graph;

int cuGraphCreate(Graph **graph, unsigned flags) {
  *graph = calloc(1, sizeof **graph);
  return *graph ? give(&(*graph)->users, 1) : OUT_OF_MEMORY;
}

int cuGraphExecKernelNodeSetParams(Graph *instance, Node *node, const Launch *launch) {
  NEEDS_CONTEXT;
  node->launch = *launch;
  const size_t *bytes = launch->function->kernel->argument_bytes;
  for (size_t k = 0, at = 0; bytes[k]; at += bytes[k++])
    node->arguments[k] = memcpy(node->bytes + at, launch->arguments[k], bytes[k]);
  return SUCCESS;
}

int cuGraphAddDependencies_v2(Graph *graph, Node **from, Node **to, const void *edges, size_t count) {
  (*to)->after = *from;
  return in_context();
}

int cuGraphAddKernelNode(Node **added, Graph *graph, Node *const *after, size_t count, const Launch *launch) {
  NEEDS_CONTEXT;
  Node *node = *added = calloc(1, sizeof *node);
  if (!node) return OUT_OF_MEMORY;
  node->after = count ? *after : NULL;
  *(graph->last ? &graph->last->next : &graph->first) = node;
  graph->last = node;
  return cuGraphExecKernelNodeSetParams(graph, node, launch);
}

int cuGraphInstantiateWithFlags(Graph **instance, Graph *graph, unsigned long long flags) {
  for (Node *node = graph->first; node->next; node = node->next)
    if (node->next->after != node) misuse("a graph leaves the order of its kernels open");
  *instance = graph;
  return give(&graph->users, graph->users + 1);
}

int cuGraphDestroy(Graph *graph) {
  if (--graph->users) return SUCCESS;
  for (Node *next; graph->first; graph->first = next) {
    next = graph->first->next;
    free(graph->first);
  }
  free(graph);
  return SUCCESS;
}

int cuGraphExecDestroy(Graph *instance) { return cuGraphDestroy(instance); }

int cuGraphLaunch(Graph *instance, void *stream) {
  int code = SUCCESS;
  for (Node *node = instance->first; node && !code; node = node->next) {
    const Launch *l = &node->launch;
    code = cuLaunchKernel(l->function, l->blocks[0], l->blocks[1], l->blocks[2], l->threads[0], l->threads[1],
                          l->threads[2], l->shared_bytes, stream, node->arguments, NULL);
  }
  return code;
}
