// The plan runs once on a stand-in for its device, which compiles whatever it is given and computes nothing.
#include "tune/ahead.h"

#include "base/clock.h"
#include "cache/cache.h"
#include "cache/crew.h"
#include "split/share.h"

#include <stdlib.h>
#include <unistd.h>

// ---- The stand-in

typedef struct {
  Device device;
  DeviceOps ops;
  Device *real;
  Queue queue;
  const atomic_bool *abandoned;
} StandIn;

static Device *real(Device *device) { return ((StandIn *)device)->real; }

// Scratch needs only an address of its own.
static void *allocate(Device *device, Queue *queue, size_t bytes, Error *error) {
  (void)device, (void)queue, (void)bytes;
  void *token = malloc(1);
  if (!token) fail_memory(error);
  return token;
}

static void release(Device *device, Queue *queue, void *data, size_t bytes) {
  (void)device, (void)queue, (void)bytes;
  free(data);
}

static Queue *queue_new(Device *device, Error *error) { return (void)error, &((StandIn *)device)->queue; }
static void queue_free(Queue *queue) { (void)queue; }
static bool copy(Queue *q, const Array *to, const Array *from, Error *e) {
  return (void)q, (void)to, (void)from, (void)e, true;
}
static bool fill(Queue *q, const Array *to, Word value, Error *e) {
  return (void)q, (void)to, (void)value, (void)e, true;
}
static bool finish(Queue *q, Error *e) { return (void)q, (void)e, true; }

static bool is_wanted(const Queue *queue, Error *error) {
  return !*((StandIn *)queue->device)->abandoned ||
         fail(error, WEFT_LIMIT, "the schedule is no longer wanted");
}

static bool dispatch(Queue *queue, const Dispatch *launch, Error *error) {
  Device *device = real(queue->device);
  return is_wanted(queue, error) && (!device->ops->foresee || device->ops->foresee(device, launch, error));
}

static bool run_group(Queue *queue, const GroupRun *run, Error *error) {
  Device *device = real(queue->device);
  return is_wanted(queue, error) &&
         (!device->ops->foresee_group || device->ops->foresee_group(device, run, error));
}

static void fuse(Device *device, Chain *chain, const Options *options, Group *group) {
  real(device)->ops->fuse(real(device), chain, options, group);
}

static void forget_group(Device *device, const Group *group) {
  real(device)->ops->forget_group(real(device), group);
}

static void stand_in_for(StandIn *s, Device *device, const atomic_bool *abandoned) {
  *s = (StandIn){.device = *device, .real = device, .queue = {&s->device}, .abandoned = abandoned};
  s->ops = (DeviceOps){.allocate = allocate,
                       .release = release,
                       .queue_new = queue_new,
                       .queue_free = queue_free,
                       .copy = copy,
                       .fill = fill,
                       .dispatch = dispatch,
                       .finish = finish,
                       .run_group = run_group,
                       .fuse = device->ops->fuse ? fuse : NULL,
                       .forget_group = device->ops->forget_group ? forget_group : NULL,
                       .fuses_reductions = device->ops->fuses_reductions};
  s->device.ops = &s->ops;
  s->device.is_stand_in = true;
}

// ---- The thread

typedef struct {
  Array array;
  Buffer buffer; // stands for the argument's, which may be freed or moved at any time
  Share share;   // likewise, if it is split
  Buffer local;
} Ghost;

struct Ahead {
  pthread_t thread;
  pid_t process;
  atomic_bool done, abandoned;
  Ahead *next; // once abandoned
  double seconds;
  const Plan *like;
  Schedule schedule, chosen;
  int64_t most_rounds;
  Plan *plan;
  Word *arguments;
  Ghost ghosts[];
};

// A process must not exit, nor unload weft, while a compiler runs on another thread.
static pthread_rwlock_t running = PTHREAD_RWLOCK_INITIALIZER;
static _Atomic pid_t running_in;

static void wait_at_exit(void) {
  if (running_in == getpid() && pthread_rwlock_wrlock(&running) == 0) running_in = -1;
  if (running_in == -1) pthread_rwlock_unlock(&running);
}

static void register_wait(void) { atexit(wait_at_exit); }

static void get_ready(Ahead *ahead) {
  Error error;
  StandIn stand_in;
  stand_in_for(&stand_in, plan_device(ahead->like), &ahead->abandoned);
  cache_set_tuning(true);
  ahead->plan = plan_rescheduled(ahead->like, &ahead->schedule, &error);
  schedule_listen(&ahead->chosen);
  Probe probe = {.most_rounds = ahead->most_rounds, .stand_in = &stand_in.device};
  // A fault may come from the results that it had to make up.
  if (!ahead->plan || plan_probe(ahead->plan, ahead->arguments, NULL, &probe, &error) ||
      error.status == WEFT_FAULT)
    return;
  plan_free(ahead->plan);
  ahead->plan = NULL;
}

static void *work(void *data) {
  Ahead *ahead = data;
  pthread_rwlock_rdlock(&running);
  double start = clock_seconds();
  if (running_in != -1) get_ready(ahead);
  ahead->seconds = clock_seconds() - start;
  ahead->done = true;
  pthread_rwlock_unlock(&running);
  return NULL;
}

static void haunt_share(Ghost *ghost) {
  ghost->share = *ghost->buffer.share;
  ghost->local = *ghost->share.local.array.buffer;
  ghost->local.references = 1;
  ghost->buffer.share = &ghost->share;
  ghost->share.whole.buffer = &ghost->buffer;
  ghost->share.local.array.buffer = &ghost->local;
}

static void make_ghosts(Ahead *ahead, const IrNodes *params, const Word *arguments) {
  for (int k = 0; k < params->count; k++) {
    ahead->arguments[k] = arguments[k];
    if (!params->at[k]->array) continue;
    const Array *array = arguments[k].pointer;
    Ghost *ghost = ahead->arguments[k].pointer = &ahead->ghosts[k];
    ghost->array = *array;
    ghost->buffer = *array->buffer;
    ghost->buffer.references = 1;
    if (share_of(array)) haunt_share(ghost);
    int first = 0;
    while (!params->at[first]->array || ((const Array *)arguments[first].pointer)->buffer != array->buffer)
      first++;
    ghost->array.buffer = &ahead->ghosts[first].buffer;
  }
}

Ahead *ahead_start(const Plan *like, const Schedule *schedule, const Word *arguments, int64_t most_rounds) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, register_wait);
  const IrNodes *params = &plan_kernel(like)->params;
  Ahead *ahead = calloc(1, sizeof *ahead + (sizeof(Ghost) + sizeof(Word)) * (size_t)params->count);
  if (!ahead) return NULL;
  ahead->like = like;
  ahead->most_rounds = most_rounds;
  ahead->schedule = *schedule;
  ahead->arguments = (Word *)(ahead->ghosts + params->count);
  make_ghosts(ahead, params, arguments);
  ahead->process = getpid();
  if (running_in != -1) running_in = ahead->process;
  if (crew_spawn(&ahead->thread, work, ahead)) return ahead;
  free(ahead);
  return NULL;
}

bool ahead_is_done(const Ahead *ahead) { return ahead->done; }
double ahead_seconds(const Ahead *ahead) { return ahead->seconds; }

Plan *ahead_finish(Ahead *ahead, Schedule *chosen) {
  bool ours = ahead->process == getpid(); // a forked child has no such thread
  if (ours) pthread_join(ahead->thread, NULL);
  Plan *plan = ours ? ahead->plan : NULL;
  *chosen = ahead->chosen;
  free(ahead);
  return plan;
}

void ahead_abandon(Ahead *ahead, Ahead **list) {
  ahead->abandoned = true;
  ahead->next = *list;
  *list = ahead;
}

void ahead_reap(Ahead **list, bool wait) {
  for (Ahead *ahead; (ahead = *list);) {
    if (!wait && !ahead->done) {
      list = &ahead->next;
      continue;
    }
    *list = ahead->next;
    plan_free(ahead_finish(ahead, &(Schedule){0}));
  }
}
