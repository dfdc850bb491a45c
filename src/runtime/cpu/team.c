// The threads of a queue, and how they share out numbered items of work.
#include "base/clock.h"
#include "base/floats.h"
#include "base/forked.h"
#include "runtime/cpu/device.h"

#include <math.h>
#include <omp.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  CpuWorker worker;
  // No earlier item of its stretches is left. Items are numbered on from run to run, so that nobody has to
  // reset this, and the line can stay in its owner's cache.
  _Alignas(64) _Atomic int64_t next;
  double busy; // seconds, in the latest run
} Member;

typedef struct {
  Queue queue;
  Member *members;
  int member_count;
  int64_t items; // in all runs so far
  atomic_bool has_scratch;
} Team;

typedef struct {
  Team *team;
  Member *members;
  int threads;
  int64_t phases, count; // of items in each
  int64_t base;          // the team's number for item 0
  CpuJob *job;
  void *data;
  _Atomic int64_t first_failure;     // later items need not run
  CpuWorker *culprit;                // gets the worker as it was when that one failed
  _Alignas(64) _Atomic int64_t done; // items, if there are several phases
} Work;

Queue *cpu_queue_new(Device *device, Error *error) {
  Team *team = calloc(1, sizeof *team);
  if (!team) {
    fail_memory(error);
    return NULL;
  }
  team->queue.device = device;
  return &team->queue;
}

static void drop_scratch(CpuFrame *frame) {
  if (frame->scratch) cpu_return(frame->scratch);
  frame->scratch = NULL;
  frame->scratch_bytes = 0;
}

bool cpu_finish(Queue *queue, Error *error) {
  (void)error;
  Team *team = (Team *)queue;
  for (int k = 0; team->has_scratch && k < team->member_count; k++)
    drop_scratch(&team->members[k].worker.frame);
  atomic_store_explicit(&team->has_scratch, false, memory_order_relaxed);
  return true;
}

void cpu_queue_free(Queue *queue) {
  cpu_finish(queue, NULL);
  free(((Team *)queue)->members);
  free(queue);
}

static bool enlist(Team *team, int threads, Error *error) {
  Member *members = aligned_alloc(_Alignof(Member), sizeof(Member) * (size_t)threads);
  if (!members) return fail_memory(error);
  cpu_finish(&team->queue, error);
  free(team->members);
  for (int k = 0; k < threads; k++) members[k] = (Member){.worker.index = k};
  team->members = members;
  team->member_count = threads;
  return true;
}

int cpu_threads(const Schedule *schedule) {
  if (omp_in_parallel() || was_forked()) return 1;
  int most = omp_get_max_threads();
  return schedule->threads > 0 ? (int)min64(schedule->threads, max64(most, 4 * (int64_t)omp_get_num_procs()))
                               : most;
}

// ---- Calls

static bool recover(CpuWorker *worker, const Variant *variant, const CpuCode *code, const Word *packed) {
  CpuFrame *frame = &worker->frame;
  while (frame->fault == CPU_NEEDS_SCRATCH) {
    // The code asks as soon as one array does not fit, so more may be coming.
    int64_t bytes = max64(frame->details[0].i, min64(2 * frame->details[0].i, 1 << 24));
    bytes = max64(bytes, 1 << 19);
    drop_scratch(frame);
    if (!(frame->scratch = cpu_borrow((size_t)bytes))) break;
    frame->scratch_bytes = bytes;
    if (code->function(packed, frame)) return true;
  }
  worker->failed = variant;
  return false;
}

bool cpu_run_code(CpuWorker *worker, const Variant *variant, const CpuCode *code, const Word *packed) {
  return code->function(packed, &worker->frame) || recover(worker, variant, code, packed);
}

static bool report(const CpuWorker *worker, Error *error) {
  const CpuFrame *frame = &worker->frame;
  if (frame->fault == CPU_NEEDS_SCRATCH)
    return fail(error, WEFT_NO_MEMORY,
                "not enough memory for the temps inside a parallel loop of kernel '%s'",
                worker->failed->function->name);
  Fault fault = {worker->failed->faults.at[frame->fault], {{0}}};
  memcpy(fault.details, frame->details, sizeof fault.details);
  return fault_report(&fault, error);
}

// ---- Sharing out

static void begin_share(CpuWorker *worker, Floats *host) {
  floats_enter(host);
  worker->frame.stream = worker->frame.owned = 0;
  worker->frame.strip = worker->frame.prefetch = 0;
}

static void end_share(Team *team, const CpuWorker *worker, const Floats *host) {
  if (worker->frame.scratch) atomic_store_explicit(&team->has_scratch, true, memory_order_relaxed);
#ifdef __x86_64__
  _mm_sfence();
#endif
  floats_leave(host);
}

static void note_failure(Work *work, Member *member, int64_t item) {
#pragma omp critical(weft_failure)
  if (item < work->first_failure) {
    work->first_failure = item;
    *work->culprit = member->worker;
  }
}

static void work_through(Work *work, Member *member, int stretch, int64_t phase) {
  _Atomic int64_t *next = &work->members[stretch].next;
  int64_t first = phase * work->count + ceil_div(work->count * stretch, work->threads);
  int64_t end = phase * work->count + ceil_div(work->count * (stretch + 1), work->threads);
  for (int64_t seen = *next, item;
       (item = max64(seen - work->base, first)) < end && item < work->first_failure;) {
    if (!atomic_compare_exchange_weak(next, &seen, work->base + item + 1)) continue;
    if (!work->job(&member->worker, item, work->data)) note_failure(work, member, item);
    if (work->phases > 1) work->done++;
    seen = *next;
  }
}

static void help_all(Work *work, Member *self, int64_t phase) {
  for (int k = 0; k < work->threads; k++)
    work_through(work, self, (self->worker.index + k) % work->threads, phase);
}

// A barrier for the items rather than the threads, so that one which is not running holds up nobody.
static void finish_phase(Work *work, Member *self, int64_t phase) {
  enum { PATIENCE = 1024 };
  for (int spins = 1; work->done < (phase + 1) * work->count && work->first_failure == INT64_MAX; spins++) {
#ifdef __x86_64__
    _mm_pause();
#endif
    if (spins < PATIENCE) continue;
    help_all(work, self, phase);
    double start = clock_seconds();
    sched_yield();
    self->busy -= clock_seconds() - start;
    spins = 0;
  }
}

// OpenMP may give fewer threads than were asked for. Then too, the others' stretches get done.
static void take_part(Work *work) {
  const double worth_helping = 50e-6; // looking at every other stretch takes a few microseconds
  Member *self = &work->members[omp_get_thread_num()];
  bool is_short_handed = omp_get_num_threads() < work->threads;
  Floats host;
  double start = clock_seconds();
  self->busy = 0;
  begin_share(&self->worker, &host);
  for (int64_t phase = 0; phase < work->phases; phase++) {
    work_through(work, self, self->worker.index, phase);
    if (is_short_handed ||
        (work->count > work->threads && clock_seconds() - start > worth_helping * (double)(phase + 1)))
      help_all(work, self, phase);
    if (phase + 1 < work->phases) finish_phase(work, self, phase);
  }
  end_share(work->team, &self->worker, &host);
  self->busy += clock_seconds() - start;
}

// On a machine with more to run than it has cores, a team waits whole time slices for a thread that is not
// running, and short loops take many times as long as on one thread. So a process whose teams keep stalling
// works alone for a while. These numbers are only hints, and threads may race to set them.
static struct {
  _Atomic double alone_until, latest_end;
  atomic_int suspicion;
} crowding;

static void note_crowding(const Team *team, int threads, double start) {
  enum { PER_STALL = 8, TOLERATED = 2 * PER_STALL, MOST = 64 };
  const double least_stall = 500e-6, longest_pause = 0.25;
  double end = clock_seconds(), lost = end - start;            // against doing all the work on this thread
  bool was_asleep = start - crowding.latest_end > least_stall; // and so slow to start on any machine
  atomic_store_explicit(&crowding.latest_end, end, memory_order_relaxed);
  if (was_asleep) return;
  for (int k = 0; k < threads && lost >= least_stall; k++) lost -= team->members[k].busy;
  int suspicion = crowding.suspicion;
  if (lost < least_stall) {
    if (suspicion) crowding.suspicion = suspicion - 1;
    return;
  }
  crowding.suspicion = suspicion = (int)min64(suspicion + PER_STALL, MOST);
  if (suspicion > TOLERATED) crowding.alone_until = end + fmin(lost * (suspicion - TOLERATED), longest_pause);
}

static bool run_alone(Team *team, int64_t count, CpuJob *job, void *data, Error *error) {
  CpuWorker *worker = &team->members[0].worker;
  Floats host;
  bool done = true;
  begin_share(worker, &host);
  for (int64_t item = 0; done && item < count; item++) done = job(worker, item, data);
  end_share(team, worker, &host);
  return done || report(worker, error);
}

bool cpu_phases(Queue *queue, int threads, int64_t phases, int64_t count, CpuJob *job, void *data,
                Error *error) {
  Team *team = (Team *)queue;
  if (threads > team->member_count && !enlist(team, threads, error)) return false;
  if (threads == 1 || count == 1) return run_alone(team, phases * count, job, data, error);
  double start = clock_seconds();
  if (start < crowding.alone_until) return run_alone(team, phases * count, job, data, error);

  CpuWorker culprit;
  Work work = {team,        team->members, threads, phases,    count,
               team->items, job,           data,    INT64_MAX, .culprit = &culprit};
  team->items += phases * count;
#pragma omp parallel num_threads(threads)
  take_part(&work);

  note_crowding(team, threads, start);
  return work.first_failure == INT64_MAX || report(&culprit, error);
}
