// Preloaded under mpirun, beside the emulated GPU, whose memory any MPI can read. It makes MPI claim to take
// CUDA's memory if TAKES_CUDA is set, and reports where the parcels that it was given to send lay.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int cuCtxGetCurrent(void **context), cuPointerGetAttribute(void *value, int attribute, const void *pointer);

static int unknown, from_driver, with_context;

int MPIX_Query_cuda_support(void) { return getenv("TAKES_CUDA") != NULL; }

int MPI_Isend(const void *data, int count, MPI_Datatype type, int peer, int tag, MPI_Comm communicator,
              MPI_Request *request) {
  enum { DEVICE_POINTER = 3 };
  void *address, *context = NULL;
  cuCtxGetCurrent(&context);
  if (type != MPI_INT) // that is an alarm
    ++*(cuPointerGetAttribute(&address, DEVICE_POINTER, data) ? &unknown
        : context                                             ? &with_context
                                                              : &from_driver);
  return PMPI_Isend(data, count, type, peer, tag, communicator, request);
}

int MPI_Finalize(void) {
  printf("sent %d pageable, %d pinned, %d from the device\n", unknown, from_driver, with_context);
  return PMPI_Finalize();
}
