// What the files of the GPU device share.
#pragma once

#include "cache/cache.h"
#include "codegen/gpu/calculator.h"
#include "runtime/gpu/series.h"

#include <pthread.h>

typedef struct GpuQueue GpuQueue;

// Memory that is kept between launches.
typedef struct {
  void *data;
  size_t bytes;
} Reserve;

enum { GPU_SPARES = 32 };

// Small scratch that the default stream has done with, the newest last.
typedef struct {
  Reserve at[GPU_SPARES];
  int count;
} Spares;

typedef struct {
  Device device;
  Compiler compiler;
  Dialect platform;
  const GpuDriver *driver;
  GpuTraits traits;
  int number; // among the GPUs that are open
  void *context, *pool;
  atomic_size_t owned_bytes; // of fields, as opposed to scratch
  atomic_bool has_streams;   // some thread has named a stream, so the default one no longer orders all work

  atomic_bool went_forwards; // the latest loop that overran the cache

  pthread_mutex_t lock;
  GpuQueue *idle; // queues are kept for reuse, since mapping host memory is slow
  Spares spares;
  GpuKernel *_Atomic movers[CELL_COUNT][2]; // by the target's cell, and whether the source's differs
  GpuKernel *_Atomic calculator;
} Gpu;

struct GpuQueue {
  Queue queue;
  GpuQueue *next_idle;

  void *stream; // that its latest work went on
  void *event;  // marks the end of that work, if `marked`
  bool marked;
  int scratch_held; // allocations

  GpuSeries held;
  GpuHistory history;
  int failure;   // the driver's code for a series that was issued, if that has yet to be reported
  Spares spares; // which launches that are held may still use, so no other queue can

  GpuState *state;
  GpuFaultRecord *record;
  uint32_t serial;
  bool wary; // work that is not known to be done could fault

  Reserve results;     // mapped
  Reserve partials;    // on the device
  GpuResult *promises; // on the device; NULL until it makes one
  GpuFormula formula;
  Reserve words; // on the host
};

static inline Gpu *gpu_of(const Queue *queue) { return (Gpu *)queue->device; }

// ---- gpu.c

// Calls the driver in the device's context, after any launches that this thread holds, and gives its code.
// The thread's own context is left as it was.
#define GPU_CALL(gpu, call, ...)                                                                             \
  (gpu_enter(gpu) ? gpu_leave(gpu, (gpu)->driver->call(__VA_ARGS__)) : GPU_NO_CONTEXT)
bool gpu_enter(const Gpu *gpu);
int gpu_leave(const Gpu *gpu, int code);
bool gpu_succeeded(const Gpu *gpu, int code, const char *doing, Error *error);

void *gpu_thread_stream(const Gpu *gpu);
void gpu_share_spares(GpuQueue *queue);
void *gpu_allocate_on(Gpu *gpu, void *stream, size_t bytes, Error *error);

// ---- queue.c

Queue *gpu_queue_new(Device *device, Error *error);
void gpu_queue_free(Queue *queue);
bool gpu_finish(Queue *queue, Error *error);
void *gpu_queue_stream(Queue *queue); // the thread's, ordered after the queue's earlier work

// Makes room for a launch's results and its blocks' shares of them, and afterwards waits for the results.
bool gpu_expect_results(GpuQueue *queue, int count, size_t partial_bytes, Error *error);
bool gpu_await_results(GpuQueue *queue, Word *results, int count, Error *error);

bool gpu_take_result(const GpuResult *result, Word *value); // false if it has yet to come

// ---- promise.c

// Makes that many, and gives the place where a kernel is to keep them. No formula may be waiting.
GpuResult *gpu_promise(GpuQueue *queue, Word *results, int count, Error *error);
bool gpu_calculate(Queue *queue, int calculation, const Word *in, Word *result, Error *error);
bool gpu_redeem(Queue *queue, Word *values, Error *error);

// ---- kernel.c, dispatch.c, move.c

extern const Compiler gpu_compiler;

// A kernel of weft's own, which is made on first use and then kept.
typedef const char *GpuWriter(Arena *arena, Dialect platform, const void *data);
const GpuKernel *gpu_kernel_kept(Gpu *gpu, GpuKernel *_Atomic *kept, GpuWriter *write, const void *data,
                                 Error *error);

bool gpu_build(Device *device, Variant *const *variants, int count, Error *error);
void gpu_forget(Device *device, Variant *variant);
bool gpu_foresee(Device *device, const Dispatch *dispatch, Error *error);
bool gpu_dispatch(Queue *queue, const Dispatch *dispatch, Error *error);

bool gpu_copy(Queue *queue, const Array *to, const Array *from, Error *error);
bool gpu_fill(Queue *queue, const Array *to, Word value, Error *error);
