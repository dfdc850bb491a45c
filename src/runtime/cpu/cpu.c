// The CPU as a Device.
#include "base/forked.h"
#include "runtime/cpu/device.h"
#include "runtime/cpu/fused.h"
#include "runtime/transfer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  Device device;
  CpuIsa isa;
} Cpu;

// ---- Memory

static void *allocate(Device *device, Queue *queue, size_t bytes, Error *error) {
  (void)device;
  void *data = queue ? cpu_borrow(bytes) : cpu_allocate(bytes);
  if (!data) fail(error, WEFT_NO_MEMORY, "not enough memory for %zu bytes on the CPU", bytes);
  return data;
}

static void release(Device *device, Queue *queue, void *data, size_t bytes) {
  (void)device, (void)bytes;
  queue ? cpu_return(data) : cpu_free(data);
}

static bool move(Device *device, void *to, const void *from, size_t bytes, Error *error) {
  (void)device, (void)error;
  memcpy(to, from, bytes);
  return true;
}

static bool wait_for_all(Device *device, Error *error) {
  (void)device, (void)error;
  return true;
}

// ---- Copies

// A copy or a fill that a kept team must share out itself, in slabs along the slowest axis.
typedef struct {
  const Array *to, *from; // `from` is NULL for a fill
  Word value;
  int64_t slabs;
} SlabCopy;

static Array slab_of(const SlabCopy *transfer, const Array *array, int64_t slab) {
  if (transfer->slabs == 1) return *array;
  int axis = transfer->to->order[array->rank - 1];
  int64_t first = array->extent[axis] * slab / transfer->slabs;
  return array_slice(*array, axis, first, 1, array->extent[axis] * (slab + 1) / transfer->slabs - first);
}

static bool transfer_slab(CpuWorker *worker, int64_t slab, const void *data) {
  (void)worker;
  const SlabCopy *transfer = data;
  Array to = slab_of(transfer, transfer->to, slab);
  if (transfer->from) {
    Array from = slab_of(transfer, transfer->from, slab);
    host_copy(&to, &from);
  } else {
    host_fill(&to, transfer->value);
  }
  return true;
}

static bool run_transfer(Queue *queue, SlabCopy transfer, Error *error) {
  enum { WORTH_SHARING = 1 << 15 }; // bytes
  const Array *to = transfer.to;
  transfer.slabs = 1;
  if (!cpu_is_kept(queue) || array_cells(to) * cell_bytes(to->cell) < WORTH_SHARING)
    return transfer_slab(NULL, 0, &transfer);
  int threads = cpu_threads(&(Schedule){0});
  transfer.slabs = min64(threads, to->extent[to->order[to->rank - 1]]);
  return cpu_parallel(queue, threads, transfer.slabs, transfer_slab, &transfer, error);
}

static bool copy(Queue *queue, const Array *to, const Array *from, Error *error) {
  return run_transfer(queue, (SlabCopy){.to = to, .from = from}, error);
}

static bool fill(Queue *queue, const Array *to, Word value, Error *error) {
  return run_transfer(queue, (SlabCopy){.to = to, .value = value}, error);
}

// ---- Marks

enum { MARKS_IN_AN_ITEM = 1 << 16 };

typedef struct {
  const Buffer *marks;
  uint8_t value;
  _Atomic int64_t *count;
} Census;

static bool count_item(CpuWorker *worker, int64_t item, const void *data) {
  enum { LANES = 16, ROUNDS = 128, BATCH = LANES * ROUNDS }; // so that a byte holds the count of each lane
  (void)worker;
  const Census *census = data;
  const uint8_t *marks = (const uint8_t *)census->marks->data, value = census->value;
  int64_t at = item * MARKS_IN_AN_ITEM, end = min64(at + MARKS_IN_AN_ITEM, (int64_t)census->marks->bytes);
  int64_t count = 0;
  for (; at + BATCH <= end; at += BATCH) {
    uint8_t counts[LANES] = {0};
    for (int round = 0; round < ROUNDS; round++)
      for (int lane = 0; lane < LANES; lane++) counts[lane] += marks[at + round * LANES + lane] == value;
    for (int lane = 0; lane < LANES; lane++) count += counts[lane];
  }
#pragma omp simd reduction(+ : count)
  for (int64_t rest = at; rest < end; rest++) count += marks[rest] == value;
  *census->count += count;
  return true;
}

static bool count_marks(Queue *queue, const Schedule *schedule, const Buffer *marks, uint8_t value,
                        int64_t *count, Error *error) {
  _Atomic int64_t total = 0;
  Census census = {marks, value, &total};
  int64_t items = ceil_div((int64_t)marks->bytes, MARKS_IN_AN_ITEM);
  bool done = cpu_parallel(queue, cpu_threads(schedule), items, count_item, &census, error);
  *count = total;
  return done;
}

// ---- Code

static CpuKernel *kernel_new(const Variant *variant, CpuIsa isa, const CpuCode *code) {
  int tallies = cpu_find_tallies(variant, NULL);
  CpuKernel *kernel = calloc(1, sizeof *kernel + sizeof(CpuTally) * (size_t)tallies);
  if (!kernel) return NULL;
  kernel->code = *code;
  kernel->isa = isa;
  kernel->assumed_nodes = cpu_assumed_nodes(variant);
  kernel->rows = cpu_find_rows(variant);
  kernel->tally_count = cpu_find_tallies(variant, kernel->tallies);
  VEC_EACH (result, variant->function->results) kernel->has_float_results |= ir_is_float(result->type);
  return kernel;
}

static void forget(Device *device, Variant *variant) {
  (void)device;
  CpuKernel *kernel = variant->code;
  if (!kernel) return;
  for (int axis = 0; axis < MAX_RANK; axis++)
    if (axis == 0 || kernel->across[axis])
      cache_release(&cpu_compiler, cpu_key(&(CpuSource){variant, kernel->isa, axis}));
  free(kernel);
  variant->code = NULL;
}

static bool attach_kernels(Cpu *cpu, Variant *const *variants, const CacheJob *jobs, int count,
                           Error *error) {
  bool complete = true;
  for (int k = 0; k < count; k++) {
    variants[k]->code = kernel_new(variants[k], cpu->isa, jobs[k].loaded);
    if (variants[k]->code) continue;
    cache_release(&cpu_compiler, jobs[k].key);
    complete = false;
  }
  for (int k = 0; !complete && k < count; k++) forget(&cpu->device, variants[k]);
  return complete || fail_memory(error);
}

static bool build(Device *device, Variant *const *variants, int count, Error *error) {
  Cpu *cpu = (Cpu *)device;
  CacheJob *jobs = calloc((size_t)count + 1, sizeof *jobs);
  CpuSource *sources = calloc((size_t)count + 1, sizeof *sources);
  bool done = jobs && sources;
  if (!done) fail_memory(error);
  for (int k = 0; done && k < count; k++) {
    sources[k] = (CpuSource){variants[k], cpu->isa, 0};
    jobs[k] = (CacheJob){.key = cpu_key(&sources[k]), .source = &sources[k]};
  }
  done = done && cache_obtain(&cpu_compiler, jobs, count, error) &&
         attach_kernels(cpu, variants, jobs, count, error);
  free(sources);
  free(jobs);
  return done;
}

const CpuCode *cpu_code_across(const Variant *variant, int axis, Error *error) {
  CpuKernel *kernel = variant->code;
  const CpuCode *code = axis ? kernel->across[axis] : &kernel->code;
  if (code) return code;
  CpuSource source = {variant, kernel->isa, axis};
  CacheJob job = {.key = cpu_key(&source), .source = &source};
  if (!cache_obtain(&cpu_compiler, &job, 1, error)) return NULL;
  if (atomic_exchange(&kernel->across[axis], job.loaded)) cache_release(&cpu_compiler, job.key);
  return job.loaded;
}

static const DeviceOps cpu_ops = {
    .allocate = allocate,
    .release = release,
    .upload = move,
    .download = move,
    .wait = wait_for_all,
    .build = build,
    .forget = forget,
    .queue_new = cpu_queue_new,
    .queue_free = cpu_queue_free,
    .copy = copy,
    .fill = fill,
    .count_marks = count_marks,
    .dispatch = cpu_dispatch,
    .keep_ready = cpu_keep_ready,
    .finish = cpu_finish,
    .fuse = cpu_fuse,
    .run_group = cpu_run_group,
    .foresee_group = cpu_foresee_group,
    .fuses_reductions = true,
};

Device *cpu_open(Error *error) {
  static Cpu levels[ISA_COUNT];
  CpuIsa isa;
  if (!cpu_choose_isa(&isa, error) || !(watch_for_forks() || fail_memory(error))) return NULL;
#ifdef __x86_64__
  bool has_fma = isa >= ISA_AVX2;
#else
  bool has_fma = true;
#endif
  levels[isa] =
      (Cpu){{.ops = &cpu_ops, .name = "cpu", .is_host = true, .arithmetic = {has_fma, isa >= ISA_AVX2}}, isa};
  CpuCaches caches = cpu_caches();
  snprintf(levels[isa].device.model, sizeof levels->device.model, "%s with caches of %d and %d KiB",
           isa_name(isa), (int)(caches.core >> 10), (int)(caches.shared >> 10));
  return &levels[isa].device;
}
