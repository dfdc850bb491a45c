// Calls the kernels exported from kernels.lua, and prints what that prints.      usage: main NX NY NZ
#include "heat.h"
#include "physics.h"
#include "pi.h"
#include "shuffle.h"
#include "tally.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _OPENACC
#include <openacc.h>
#elif defined _OPENMP
#include <omp.h>
#endif

#ifdef ON_GPU
#include <cuda_runtime_api.h>
static void *zeros(size_t bytes) {
  void *data = NULL;
  return cudaMallocManaged(&data, bytes, cudaMemAttachGlobal) ? NULL : memset(data, 0, bytes);
}
#else
static void *zeros(size_t bytes) { return calloc(bytes, 1); }
#endif

// Without a device, OpenMP and OpenACC quietly stay on the host.
static bool runs_where_meant(void) {
  int offloaded = 1;
#if defined OFFLOADED && defined _OPENACC
#pragma acc serial copyout(offloaded)
  offloaded = acc_on_device(acc_device_not_host);
#elif defined OFFLOADED
#pragma omp target map(from : offloaded)
  offloaded = !omp_is_initial_device();
#endif
  return offloaded;
}

static void show(double number) { printf("%.17g\n", number); }

int main(int argc, char **argv) {
  if (argc != 4 || !runs_where_meant()) return 2;
  const int64_t n[3] = {atoi(argv[1]), atoi(argv[2]), atoi(argv[3])}, bins[1] = {50},
                cells = n[0] * n[1] * n[2];
  double *u = (double *)zeros(cells * sizeof *u), *tops = (double *)zeros(bins[0] * sizeof *tops), pi = 0;
  int32_t *counts = (int32_t *)zeros(bins[0] * sizeof *counts);
  bool iterated = false;
  for (int64_t at = 0; at < cells; at++) {
    int64_t k = at % n[2] + 1, i = at / n[2] % n[0] + 1, j = at / n[2] / n[0] + 1;
    u[at] = (double)((i * 7 + j * 13 + k * 29) % 31) / 8;
  }

  if (heat_run(u, n, 0.125, 5) || pi_run(1000 * n[0], &pi) || physics_run(u, n, 0.75, &iterated) ||
      shuffle_run(u, n, 3) || tally_run(u, n, counts, bins, tops, bins, 3.7))
    return 1;
  show(pi);
  show(iterated);
  for (int b = 0; b < bins[0]; b++) show(counts[b] + tops[b]);
  for (int64_t at = 0; at < cells; at++) show(u[at]);

  const char *outside = tally_message(tally_run(u, n, counts, bins, tops, bins, 1e6));
  const char *aliased = tally_message(tally_run(u, n, counts, bins, u, bins, 3.7));
  show(strstr(outside, "kernels.lua:") && strstr(aliased, "overlaps"));
  return 0;
}
