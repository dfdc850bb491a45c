#include "runtime/run.h"

#include "ir/rewrite.h"
#include "schedule/unblock.h"

#include <stdlib.h>

typedef struct {
  Plan *plan;
  IrFunction *kernel;
} Planning;

static void prepare(void *data) {
  Plan *plan = ((Planning *)data)->plan;
  plan->program = program_lower(((Planning *)data)->kernel, &plan->options, plan->device->has_fma);
  plan->code = host_compile(plan->program.host);
  VEC_EACH (node, plan->program.host->nodes)
    if (node->type == IR_ARRAY && node->op != IR_PARAM) VEC_PUSH(&plan->arena, plan->array_slots, node->id);
}

Plan *plan_new(IrFunction *kernel, Device *device, const Options *options, Error *error) {
  Arena *donor = kernel->arena;
  Plan *plan = calloc(1, sizeof *plan);
  if (!plan) {
    arena_free(donor);
    fail_memory(error);
    return NULL;
  }
  plan->device = device;
  plan->options = *options;
  plan->arena = *donor;
  *donor = (Arena){0};
  kernel->arena = &plan->arena;
  plan->kernel = kernel;
  if (arena_protect(&plan->arena, prepare, &(Planning){plan, kernel}, error)) return plan;
  plan_free(plan);
  return NULL;
}

typedef struct {
  IrFunction original, *copy;
  Arena arena;
} Copying;

static void copy_kernel(void *data) {
  Copying *copying = data;
  copying->original.arena = &copying->arena;
  copying->copy = ir_rewrite(&copying->original, ir_copy, NULL);
}

Plan *plan_plainly(const Plan *plan, Error *error) {
  Options options = {.exact = plan->options.exact,
                     .reproducible = plan->options.reproducible,
                     .schedule = {.fuse = -1, .stream = -1, .threads = 1}};
  Device *cpu = device_open("cpu", error);
  Copying copying = {.original = *plan->kernel};
  if (cpu && arena_protect(&copying.arena, copy_kernel, &copying, error))
    return plan_new(copying.copy, cpu, &options, error);
  arena_free(&copying.arena);
  return NULL;
}

static void free_variants(Device *device, Task *task) {
  for (Variant *next; task->variants; task->variants = next) {
    next = task->variants->next;
    if (task->variants->state == VARIANT_BUILT) device->ops->forget(device, task->variants);
    variant_free(task->variants);
  }
  for (Task *derived = NULL; (derived = unblocked_next(task, derived));) free_variants(device, derived);
  unblocked_free(task);
}

void plan_free(Plan *plan) {
  if (!plan) return;
  for (int k = 0; k < IDLE_RUNS; k++) run_free(plan->idle[k]);
  VEC_EACH (task, plan->program.tasks) free_variants(plan->device, task);
  arena_free(&plan->arena);
  free(plan);
}

bool plan_run(Plan *plan, const Word *arguments, Word *results, Error *error) {
  Run *run = NULL;
  for (int k = 0; !run && k < IDLE_RUNS; k++) run = atomic_exchange(&plan->idle[k], NULL);
  if (!run && !(run = run_new(plan, false, error))) return false;
  bool succeeded = run_call(run, arguments, results, error);
  for (int k = 0; run && k < IDLE_RUNS; k++) run = atomic_exchange(&plan->idle[k], run);
  run_free(run);
  return succeeded;
}

const IrFunction *plan_kernel(const Plan *plan) { return plan->kernel; }
const Program *plan_program(const Plan *plan) { return &plan->program; }
