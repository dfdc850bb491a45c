// Runs a grid, one block at a time, with a fiber for each thread.
//
// A warp runs until all its lanes stand at a barrier or have ended, and only then does the next one start. So
// a missing barrier gives a wrong result every time. Blocks, and the warps of every other block, run
// backwards.
#undef _FORTIFY_SOURCE // its longjmp refuses to change stacks
#include "driver.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { MAX_THREADS = 1024, STACK_BYTES = 1 << 20 };

typedef enum { READY, AT_EXCHANGE, AT_BARRIER, ENDED } State;

typedef struct {
  jmp_buf resume;
  bool started;
  State state;
  Index index;
  uint64_t offer;
} Fiber;

static Fiber fibers[MAX_THREADS], *running;
static jmp_buf scheduler;
static uint64_t offers[EMULATED_MAX_LANES];
static const Kernel *kernel;
static void **arguments;

int warp_lanes(void) { return getenv("EMULATED_WIDE_WARPS") ? 64 : 32; }

// swapcontext would do, but makes a system call each time.
static void suspend(State state) {
  running->state = state;
  if (!_setjmp(running->resume)) _longjmp(scheduler, 1);
}

static void barrier(void) { suspend(AT_BARRIER); }

static const uint64_t *exchange(uint64_t offer) {
  running->offer = offer;
  suspend(AT_EXCHANGE);
  return offers;
}

static void serve(void) {
  for (;;) {
    kernel->run(arguments);
    suspend(ENDED);
  }
}

static void start(void) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_size = STACK_BYTES;
  context.uc_stack.ss_sp =
      mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (context.uc_stack.ss_sp == MAP_FAILED) misuse("no memory for a thread's stack");
  makecontext(&context, serve, 0);
  running->started = true;
  setcontext(&context);
}

static void resume(Fiber *fiber, int lane) {
  running = fiber;
  kernel->machine->thread = fiber->index;
  kernel->machine->lane = lane;
  if (_setjmp(scheduler)) return;
  if (running->started) _longjmp(running->resume, 1);
  start();
}

static void run_warp(Fiber *warp, int lanes) {
  for (;;) {
    int standing[ENDED + 1] = {0};
    for (int lane = 0; lane < lanes; lane++) {
      if (warp[lane].state != ENDED) resume(&warp[lane], lane);
      standing[warp[lane].state]++;
    }
    if (!standing[AT_EXCHANGE]) return;
    if (standing[AT_BARRIER]) misuse("some lanes of a warp wait at a barrier, and others at a shuffle");
    memset(offers, POISON, sizeof offers);
    for (int lane = 0; lane < lanes; lane++)
      if (warp[lane].state == AT_EXCHANGE) offers[lane] = warp[lane].offer;
  }
}

static void run_block(int threads, bool backwards) {
  int lanes = kernel->machine->lanes, warps = (threads + lanes - 1) / lanes;
  for (int t = 0; t < threads; t++) fibers[t].state = READY;
  for (bool waiting = true; waiting;) {
    for (int w = 0; w < warps; w++) {
      int first = (backwards ? warps - 1 - w : w) * lanes;
      run_warp(&fibers[first], threads - first < lanes ? threads - first : lanes);
    }
    waiting = false;
    for (int t = 0; t < threads; t++) waiting |= fibers[t].state == AT_BARRIER;
  }
}

static Index index_of(uint64_t n, Index size) {
  return (Index){n % size.x, n / size.x % size.y, n / size.x / size.y};
}

void run_grid(const Kernel *launched, Index grid, Index block, size_t shared_bytes, void **given) {
  enum { WATCHED_BYTES = 1024 };
  kernel = launched;
  arguments = given;
  *kernel->machine = (Machine){.block_size = block,
                               .grid_size = grid,
                               .lanes = warp_lanes(),
                               .barrier = barrier,
                               .exchange = exchange};
  int threads = (int)(block.x * block.y * block.z);
  for (int t = 0; t < threads; t++) fibers[t].index = index_of(t, block);
  size_t watched_end = shared_bytes + WATCHED_BYTES;
  if (watched_end > EMULATED_SHARED_BYTES) watched_end = EMULATED_SHARED_BYTES;

  for (uint64_t b = (uint64_t)grid.x * grid.y * grid.z; b-- > 0;) {
    kernel->machine->block = index_of(b, grid);
    memset(kernel->shared, POISON, watched_end);
    run_block(threads, b % 2);
    for (size_t at = shared_bytes; at < watched_end; at++)
      if (kernel->shared[at] != POISON) misuse("a kernel stored past its %zu shared bytes", shared_bytes);
  }
}
