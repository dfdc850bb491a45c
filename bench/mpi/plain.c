// The peer for heat.lua: slabs along z, two arrays, and one plane sent each way in every step while the
// inside is computed. Rows are taken in bands that fit the cache. usage: plain NX NY NZ STEPS
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { BAND = 32, REPEATS = 4 };
static long nx, ny, nz;

static void sweep(double *restrict to, const double *restrict from, long first, long last) {
  for (long band = 1; band < ny - 1; band += BAND)
    for (long k = first; k <= last; k++)
      for (long j = band; j < band + BAND && j < ny - 1; j++)
        for (long p = (k * ny + j) * nx + 1; p < (k * ny + j + 1) * nx - 1; p++)
          to[p] = 0.4 * from[p] + 0.1 * (from[p - 1] + from[p + 1] + from[p - nx] + from[p + nx] +
                                         from[p - nx * ny] + from[p + nx * ny]);
}

// The slab has planes 1 .. planes, and a halo on each side.
static void step(double *to, double *from, long planes, int below, int above) {
  int plane = (int)(nx * ny);
  MPI_Request requests[4];
  MPI_Irecv(from, plane, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, &requests[0]);
  MPI_Irecv(from + (planes + 1) * plane, plane, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, &requests[1]);
  MPI_Isend(from + plane, plane, MPI_DOUBLE, below, 0, MPI_COMM_WORLD, &requests[2]);
  MPI_Isend(from + planes * plane, plane, MPI_DOUBLE, above, 0, MPI_COMM_WORLD, &requests[3]);
  sweep(to, from, 2, planes - 1);
  MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
  if (below != MPI_PROC_NULL) sweep(to, from, 1, 1);
  if (above != MPI_PROC_NULL) sweep(to, from, planes, planes);
}

int main(int argc, char **argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  nx = atol(argv[1]), ny = atol(argv[2]), nz = atol(argv[3]);
  long steps = atol(argv[4]), first = nz * rank / ranks, planes = nz * (rank + 1) / ranks - first;
  long cells = nx * ny * (planes + 2);
  double *u[2], best = 1e30, checksum = 0;
  for (int n = 0; n < 2; n++) {
    u[n] = aligned_alloc(2 << 20, ((size_t)cells * sizeof(double) + (4 << 20)) & -(size_t)(2 << 20));
    madvise(u[n], (size_t)cells * sizeof(double), MADV_HUGEPAGE);
  }
  u[1] += 136; // so that the two do not share the sets of a cache
  for (long p = 0; p < cells; p++)
    u[0][p] = u[1][p] =
        (double)((7 * (p % nx + 1) + 13 * (p / nx % ny + 1) + 29 * (p / nx / ny + first)) % 31);
  for (int repeat = 0; repeat < REPEATS; repeat++) {
    MPI_Barrier(MPI_COMM_WORLD);
    double time = MPI_Wtime();
    for (long n = repeat * steps; n < (repeat + 1) * steps; n++)
      step(u[1 - n % 2], u[n % 2], planes, rank > 0 ? rank - 1 : MPI_PROC_NULL,
           rank < ranks - 1 ? rank + 1 : MPI_PROC_NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    time = MPI_Wtime() - time;
    if (time < best) best = time;
  }
  for (long p = nx * ny; p < cells - nx * ny; p++)
    checksum += u[REPEATS * steps % 2][p] * u[REPEATS * steps % 2][p];
  MPI_Allreduce(MPI_IN_PLACE, &checksum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0)
    printf("%.2f Gcell/s, checksum %.10e\n", (double)(nx * ny * nz * steps) / best / 1e9, checksum);
  MPI_Finalize();
}
