// For scripts under mpirun, which have no host program to start MPI or to name a communicator.
#include <stdlib.h>
#include <weft_mpi.h>

// A process that fails leaves without MPI_Finalize, which would wait for the others; mpirun then ends them.
static void leave(int status, void *unused) {
  (void)unused;
  if (status == 0) MPI_Finalize();
}

// NULL if the program has started MPI itself: then it must say which communicator to use.
__attribute__((visibility("default"))) const weft_team *weft_mpi_job(void) {
  int started = 0, provided;
  if (MPI_Initialized(&started) != MPI_SUCCESS || started ||
      MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided) != MPI_SUCCESS)
    return NULL;
  on_exit(leave, NULL);
  return weft_mpi_team(MPI_COMM_WORLD);
}
