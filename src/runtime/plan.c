#include "runtime/run.h"

#include "schedule/derived.h"
#include "schedule/promise.h"
#include "split/team.h"

#include <stdlib.h>

static Digest identify(const Plan *plan) {
  const Options *options = &plan->options;
  bool modes[] = {options->exact, options->reproducible, options->unchecked};
  Digest digest = digest_add(digest_add(ir_digest(plan->program.host), modes, sizeof modes),
                             &options->schedule, sizeof(Schedule));
  VEC_EACH (task, plan->program.tasks) digest = digest_add(digest, &task->digest, sizeof task->digest);
  return digest;
}

static void prepare(void *data) {
  Plan *plan = data;
  plan->program = program_lower(&plan->kernel, &plan->options, plan->device->arithmetic);
  plan->digest = identify(plan);
  if (plan->device->ops->calculate) plan->promised = program_find_promises(&plan->program);
  plan->code = host_compile(plan->program.host, plan->promised);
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
  plan->options.shares_sums = !device->is_host && !team_in_use();
  plan->options.counts_marks = device->ops->count_marks;
  plan->arena = *donor;
  *donor = (Arena){0};
  plan->kernel = *kernel;
  plan->kernel.arena = &plan->arena;
  if (arena_protect(&plan->arena, prepare, plan, error)) return plan;
  plan_free(plan);
  return NULL;
}

// Passes only read the function that they start from, so plans can share it. They must: a copy would be
// folded again, and might round differently.
static Plan *plan_like(const Plan *plan, Device *device, const Options *options, Error *error) {
  IrFunction kernel = plan->kernel;
  kernel.arena = &(Arena){0};
  return plan_new(&kernel, device, options, error);
}

Plan *plan_plainly(const Plan *plan, Error *error) {
  Options options = {.exact = plan->options.exact,
                     .reproducible = plan->options.reproducible,
                     .schedule = {.fuse = -1, .stream = -1, .threads = 1}};
  Device *cpu = device_open("cpu", error);
  return cpu ? plan_like(plan, cpu, &options, error) : NULL;
}

Plan *plan_rescheduled(const Plan *plan, const Schedule *schedule, Error *error) {
  Options options = plan->options;
  options.schedule = *schedule;
  return plan_like(plan, plan->device, &options, error);
}

static void free_variants(Device *device, Task *task) {
  for (Variant *next; task->variants; task->variants = next) {
    next = task->variants->next;
    if (task->variants->state == VARIANT_BUILT) device->ops->forget(device, task->variants);
    variant_free(task->variants);
  }
  for (Task *derived = NULL; (derived = derived_next(task, derived));) free_variants(device, derived);
  derived_free(task);
}

void plan_free(Plan *plan) {
  if (!plan) return;
  for (int k = 0; k < IDLE_RUNS; k++) run_free(plan->idle[k]);
  VEC_EACH (task, plan->program.tasks) free_variants(plan->device, task);
  arena_free(&plan->arena);
  free(plan);
}

bool plan_is_split(const Plan *plan, const Word *arguments) {
  VEC_EACH (param, plan->kernel.params)
    if (param->array && ((const Array *)arguments[param->imm.i].pointer)->buffer->share) return true;
  return false;
}

bool plan_give_up(const Plan *plan, const Word *arguments, Error *error) {
  return plan_is_split(plan, arguments) && team_agree(false, error);
}

static bool run_on_stand_in(Plan *plan, const Word *arguments, Probe *probe, Error *error) {
  Run *run = run_new(plan, probe->stand_in, error);
  bool succeeded = run && run_call(run, arguments, NULL, probe, error);
  run_free(run);
  return succeeded;
}

bool plan_run(Plan *plan, const Word *arguments, Word *results, Error *error) {
  return plan_probe(plan, arguments, results, &(Probe){0}, error);
}

bool plan_probe(Plan *plan, const Word *arguments, Word *results, Probe *probe, Error *error) {
  if (probe->stand_in) return run_on_stand_in(plan, arguments, probe, error);
  Run *run = NULL;
  for (int k = 0; !run && k < IDLE_RUNS; k++) run = atomic_exchange(&plan->idle[k], NULL);
  if (!run && !(run = run_new(plan, plan->device, error))) return plan_give_up(plan, arguments, error);
  bool succeeded = run_call(run, arguments, results, probe, error);
  for (int k = 0; run && k < IDLE_RUNS; k++) run = atomic_exchange(&plan->idle[k], run);
  run_free(run);
  return succeeded;
}

const IrFunction *plan_kernel(const Plan *plan) { return &plan->kernel; }
const Schedule *plan_schedule(const Plan *plan) { return &plan->options.schedule; }
Device *plan_device(const Plan *plan) { return plan->device; }
Digest plan_digest(const Plan *plan) { return plan->digest; }
const Program *plan_program(const Plan *plan) { return &plan->program; }
