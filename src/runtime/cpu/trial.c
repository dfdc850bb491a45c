// Whether a short loop gains from threads turns on how long they take to start, which differs tenfold between
// machines and changes as they run. So now and then such a loop is timed both ways. Its bits are the same.
// All this is only a hint, and threads that share a kernel may race over it.
#include "base/clock.h"
#include "runtime/cpu/device.h"

#include <math.h>

enum { RUNS_EACH_WAY = 6, RUNS_BETWEEN_TRIALS = 4096 };

#define GET(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define SET(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)

CpuAttempt cpu_trial_begin(CpuTrial *trial, double work, bool guess) {
  const float clearly = 0.9f; // a loop that runs alone also draws its neighbours' cells to one core
  int run = GET(trial->runs);
  if (run >= RUNS_BETWEEN_TRIALS || fabs(work - GET(trial->work)) > work / 8) {
    run = 0;
    SET(trial->work, (float)work);
    for (int alone = 0; alone < 2; alone++) SET(trial->seconds[alone], INFINITY);
  }
  SET(trial->runs, run + 1);
  if (run >= 2 * RUNS_EACH_WAY)
    return (CpuAttempt){.alone = GET(trial->seconds[true]) < clearly * GET(trial->seconds[false])};
  return (CpuAttempt){guess == (run < RUNS_EACH_WAY), clock_seconds()};
}

void cpu_trial_end(CpuTrial *trial, CpuAttempt attempt) {
  if (!attempt.start) return;
  float seconds = (float)(clock_seconds() - attempt.start);
  if (seconds < GET(trial->seconds[attempt.alone])) SET(trial->seconds[attempt.alone], seconds);
}
