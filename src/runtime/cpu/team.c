// The threads of a queue, and how they share out numbered items of work.
//
// A short run is mostly the time that cache lines take to pass between cores. So all that the threads must
// learn lies in a few lines, which they fetch at once, and which are written only where they have changed.
#include "base/clock.h"
#include "base/floats.h"
#include "base/forked.h"
#include "runtime/cpu/device.h"

#include <math.h>
#include <omp.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

enum {
  BRIEFING_LINES = 256,
  PATIENCE = 1024, // spins, before a waiting thread lets others have its core
};

// Items are numbered on from run to run, so that nobody has to reset a counter, and its line can stay in its
// owner's cache.
typedef struct {
  CpuWorker worker;
  double idle;                             // seconds of the run in which it let others have its core
  _Alignas(CPU_LINE) _Atomic int64_t next; // no earlier item of its stretches is left
  _Alignas(CPU_LINE) _Atomic int64_t done; // with phases: the run's base, plus the items that it has done
  _Atomic int64_t left;                    // the ticket of the last run that it is through with
  double busy;                             // seconds, in that run
} Teammate;

// One run. It fills a line.
typedef struct {
  _Alignas(CPU_LINE) _Atomic int64_t ticket; // changes when the rest is ready
  int64_t phases, count;                     // of items in each
  int64_t base;                              // the team's number for item 0
  CpuJob *job;                               // NULL dismisses a kept team
  const void *data;
  _Atomic int64_t first_failure; // later items need not run
  int threads, briefed;          // lines
} Work;

typedef struct {
  Queue queue;
  int64_t items;     // in all runs so far
  int briefed;       // lines, for the next run
  int brief_runs;    // in a row
  int kept;          // threads that are waiting for runs, this one included; or 0
  double last_start; // of a run
  CpuWorker culprit; // as it was when the first item failed

  _Alignas(CPU_LINE) Teammate *members;
  int member_count;
  atomic_bool has_scratch;
  char (*briefing)[CPU_LINE];
  Work work;
} Team;

static _Thread_local int kept_threads; // what cpu_threads gave before this thread's team was kept

Queue *cpu_queue_new(Device *device, Error *error) {
  Team *team = aligned_alloc(_Alignof(Team), sizeof *team);
  if (!team) {
    fail_memory(error);
    return NULL;
  }
  *team = (Team){.queue.device = device};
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
  if (team->has_scratch) team->has_scratch = false;
  queue->is_hurried = false;
  team->brief_runs = 0;
  return true;
}

void cpu_queue_free(Queue *queue) {
  cpu_finish(queue, NULL);
  free(((Team *)queue)->briefing);
  free(((Team *)queue)->members);
  free(queue);
}

static bool enlist(Team *team, int threads, Error *error) {
  Teammate *members = aligned_alloc(_Alignof(Teammate), sizeof(Teammate) * (size_t)threads);
  if (!members) return fail_memory(error);
  cpu_finish(&team->queue, error);
  free(team->members);
  for (int k = 0; k < threads; k++) members[k] = (Teammate){.worker.index = k};
  team->members = members;
  team->member_count = threads;
  return true;
}

int cpu_threads(const Schedule *schedule) {
  if (kept_threads) return kept_threads;
  if (omp_in_parallel() || was_forked()) return 1;
  int most = omp_get_max_threads();
  if (schedule->threads <= most) return schedule->threads > 0 ? schedule->threads : most;
  return (int)min64(schedule->threads, max64(most, 4 * (int64_t)omp_get_num_procs()));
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
  if (worker->frame.scratch && !team->has_scratch) team->has_scratch = true;
#ifdef __x86_64__
  _mm_sfence();
#endif
  floats_leave(host);
}

void *cpu_brief(Queue *queue, const void *data, size_t bytes) {
  Team *team = (Team *)queue;
  if (!team->briefing && (team->briefing = aligned_alloc(CPU_LINE, sizeof *team->briefing * BRIEFING_LINES)))
    memset(team->briefing, 0, sizeof *team->briefing * BRIEFING_LINES);
  if (!team->briefing || bytes > (size_t)(BRIEFING_LINES - team->briefed) * CPU_LINE) return (void *)data;
  void *copy = team->briefing + team->briefed;
  for (size_t at = 0; at < bytes; at += CPU_LINE) {
    char *line = team->briefing[team->briefed++];
    size_t part = bytes - at < CPU_LINE ? bytes - at : CPU_LINE;
    if (memcmp(line, (const char *)data + at, part) != 0) memcpy(line, (const char *)data + at, part);
  }
  return copy;
}

static void note_failure(Team *team, const Teammate *member, int64_t item) {
#pragma omp critical(weft_failure)
  if (item < team->work.first_failure) {
    team->work.first_failure = item;
    team->culprit = member->worker;
  }
}

static int64_t items_done(const Work *work, const Teammate *member) {
  return max64(atomic_load_explicit(&member->done, memory_order_acquire) - work->base, 0);
}

static void work_through(Team *team, Teammate *self, int stretch, int64_t phase) {
  const Work *work = &team->work;
  _Atomic int64_t *next = &team->members[stretch].next;
  int64_t first = phase * work->count + ceil_div(work->count * stretch, work->threads);
  int64_t end = phase * work->count + ceil_div(work->count * (stretch + 1), work->threads), done = 0;
  for (int64_t seen = *next, item;
       (item = max64(seen - work->base, first)) < end && item < work->first_failure;) {
    if (!atomic_compare_exchange_weak(next, &seen, work->base + item + 1)) continue;
    if (!work->job(&self->worker, item, work->data)) note_failure(team, self, item);
    done++;
    seen = *next;
  }
  if (done && phase + 1 < work->phases)
    atomic_store_explicit(&self->done, work->base + items_done(work, self) + done, memory_order_release);
}

static void help_all(Team *team, Teammate *self, int64_t phase) {
  for (int k = 0; k < team->work.threads; k++)
    work_through(team, self, (self->worker.index + k) % team->work.threads, phase);
}

static void spin(void) {
#ifdef __x86_64__
  _mm_pause();
#endif
}

// A thread that is ahead has seen this phase end, so what it has done since does not mislead.
static bool phase_is_over(const Team *team, int64_t phase) {
  const Work *work = &team->work;
  int64_t done = 0;
  for (int k = 0; k < work->threads; k++) done += items_done(work, &team->members[k]);
  return done >= (phase + 1) * work->count || work->first_failure != INT64_MAX;
}

// A barrier for the items rather than the threads, so that one which is not running holds up nobody.
static void finish_phase(Team *team, Teammate *self, int64_t phase) {
  for (int spins = 1; !phase_is_over(team, phase); spins++) {
    spin();
    if (spins % PATIENCE) continue;
    help_all(team, self, phase);
    double start = clock_seconds();
    sched_yield();
    self->idle += clock_seconds() - start;
  }
}

// OpenMP may give fewer threads than were asked for. Then too, the others' stretches get done.
static void take_part(Team *team) {
  enum { LINES_AT_ONCE = 32 };
  const double worth_helping = 50e-6; // looking at every other stretch takes a few microseconds
  const Work *work = &team->work;
  for (int k = 0; k < min64(work->briefed, LINES_AT_ONCE); k++) __builtin_prefetch(team->briefing[k]);
  Teammate *self = &team->members[omp_get_thread_num()];
  bool is_short_handed = omp_get_num_threads() < work->threads;
  Floats host;
  double start = clock_seconds();
  self->idle = 0;
  begin_share(&self->worker, &host);
  for (int64_t phase = 0; phase < work->phases; phase++) {
    work_through(team, self, self->worker.index, phase);
    if (is_short_handed ||
        (work->count > work->threads && clock_seconds() - start > worth_helping * (double)(phase + 1)))
      help_all(team, self, phase);
    if (phase + 1 < work->phases) finish_phase(team, self, phase);
  }
  end_share(team, &self->worker, &host);
  self->busy = clock_seconds() - start - self->idle;
}

// ---- Keeping the threads. OpenMP takes microseconds to start and join a team, which a loop that waits for a
// sum at every step would pay at every step.

static void await_change(const _Atomic int64_t *word, int64_t old) {
  enum { YIELDS = 256, NAP_NANOSECONDS = 100000 };
  for (int64_t spins = 1; atomic_load_explicit(word, memory_order_acquire) == old; spins++) {
    spin();
    if (spins > (int64_t)YIELDS * PATIENCE)
      nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
    else if (spins % PATIENCE == 0)
      sched_yield();
  }
}

static void serve(Team *team, int64_t ticket) {
  for (Teammate *self = &team->members[omp_get_thread_num()];; ticket++) {
    atomic_store_explicit(&self->left, ticket, memory_order_release);
    await_change(&team->work.ticket, ticket);
    if (!team->work.job) return;
    take_part(team);
  }
}

static int64_t issue_ticket(Team *team) {
  int64_t last = atomic_load_explicit(&team->work.ticket, memory_order_relaxed);
  atomic_store_explicit(&team->work.ticket, last + 1, memory_order_release);
  return last;
}

static void run_kept(Team *team) {
  int64_t last = issue_ticket(team);
  take_part(team);
  for (int k = 1; k < team->kept; k++) __builtin_prefetch(&team->members[k].left);
  for (int k = 1; k < team->kept; k++) await_change(&team->members[k].left, last);
}

bool cpu_keep_ready(Queue *queue, bool (*body)(void *data), void *data) {
  Team *team = (Team *)queue;
  if (team->kept) return body(data);
  int threads = team->work.threads;
  int64_t ticket = team->work.ticket;
  for (int k = 0; k < threads; k++) team->members[k].left = ticket;
  bool succeeded = false;
#pragma omp parallel num_threads(threads)
  if (omp_get_thread_num()) {
    serve(team, ticket);
  } else {
    team->kept = omp_get_num_threads();
    kept_threads = threads;
    succeeded = body(data);
    kept_threads = team->kept = 0;
    team->work.job = NULL;
    issue_ticket(team);
  }
  return succeeded;
}

bool cpu_is_kept(const Queue *queue) { return ((const Team *)queue)->kept > 1; }

static void note_pace(Team *team, double start) {
  enum { ENOUGH_RUNS = 4 };
  const double brief = 500e-6;
  team->brief_runs = start - team->last_start < brief ? (int)min64(team->brief_runs + 1, ENOUGH_RUNS) : 0;
  team->last_start = start;
  team->queue.is_hurried = team->brief_runs == ENOUGH_RUNS;
}

// ---- Runs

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

static bool run_alone(Team *team, int64_t count, CpuJob *job, const void *data, Error *error) {
  CpuWorker *worker = &team->members[0].worker;
  Floats host;
  bool done = true;
  begin_share(worker, &host);
  for (int64_t item = 0; done && item < count; item++) done = job(worker, item, data);
  end_share(team, worker, &host);
  return done || report(worker, error);
}

bool cpu_phases(Queue *queue, int threads, int64_t phases, int64_t count, CpuJob *job, const void *data,
                Error *error) {
  Team *team = (Team *)queue;
  int briefed = team->briefed;
  team->briefed = 0;
  if (threads > team->member_count && !enlist(team, threads, error)) return false;
  if (threads == 1 || count == 1) return run_alone(team, phases * count, job, data, error);
  double start = clock_seconds();
  if (start < crowding.alone_until) {
    queue->is_hurried = false;
    return run_alone(team, phases * count, job, data, error);
  }
  note_pace(team, start);

  Work *work = &team->work;
  work->phases = phases, work->count = count, work->base = team->items;
  work->job = job, work->data = data;
  work->threads = threads, work->briefed = briefed;
  atomic_store_explicit(&work->first_failure, INT64_MAX, memory_order_relaxed);
  team->items += phases * count;
  if (team->kept) {
    run_kept(team);
  } else {
#pragma omp parallel num_threads(threads)
    take_part(team);
  }
  note_crowding(team, threads, start);
  return work->first_failure == INT64_MAX || report(&team->culprit, error);
}
