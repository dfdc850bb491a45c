// weft splits the field among the processes, and exchanges the halos itself.
//
//   mpicc split.c $(pkg-config --cflags --libs weft-mpi) -lm -o split && mpirun -n 4 ./split [heat.lua]
#include <math.h>
#include <stdio.h>
#include <weft_mpi.h>

enum { NX = 301, NY = 200, STEPS = 50 };
static const double ALPHA = 0.2, PI = 3.14159265358979323846;

static void check(weft_status status) {
  if (status == WEFT_OK) return;
  fprintf(stderr, "%s\n", weft_message());
  MPI_Abort(MPI_COMM_WORLD, 1);
}

// This shape stays, and each step shrinks it by a known factor.
static double wave(int64_t i, int64_t j) { return sin(PI * i / (NX - 1)) * sin(PI * j / (NY - 1)); }

static double *cell(const weft_array *share, int64_t i, int64_t j) {
  return (double *)share->data + i * share->stride[0] + j * share->stride[1];
}

int main(int argc, char **argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  check(weft_use_team(weft_mpi_team(MPI_COMM_WORLD)));

  weft_array u, mine;
  int64_t start[2];
  check(weft_split(&u, "cpu", WEFT_F64, 2, (int64_t[]){NX, NY}, NULL, (int[]){1, ranks}));
  check(weft_share(&u, &mine, start));
  for (int64_t j = 0; j < mine.extent[1]; j++)
    for (int64_t i = 0; i < mine.extent[0]; i++) *cell(&mine, i, j) = wave(start[0] + i, start[1] + j);

  weft_context *weft;
  weft_call *heat;
  weft_value arguments[] = {weft_field(&u), weft_number(ALPHA), weft_integer(STEPS)};
  check(weft_open(&weft));
  check(weft_load_file(weft, argc > 1 ? argv[1] : "heat.lua"));
  check(weft_prepare(&heat, weft, "heat", NULL, 3, arguments));
  check(weft_run(heat, 3, arguments, 0, NULL));

  double decay =
      pow(1 - 4 * ALPHA * (pow(sin(PI / 2 / (NX - 1)), 2) + pow(sin(PI / 2 / (NY - 1)), 2)), STEPS);
  int wrong = 0;
  for (int64_t j = 0; j < mine.extent[1]; j++)
    for (int64_t i = 0; i < mine.extent[0]; i++)
      wrong += !(fabs(*cell(&mine, i, j) - decay * wave(start[0] + i, start[1] + j)) < 1e-12);
  MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) printf("split among %d processes: %d cells are wrong\n", ranks, wrong);

  weft_release(heat);
  weft_close(weft);
  weft_free(&u);
  MPI_Finalize();
  return wrong > 0;
}
