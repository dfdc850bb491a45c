// libweft_mpi: lets weft split fields among the processes of a communicator. docs/mpi.md is the guide.
#ifndef WEFT_MPI_H
#define WEFT_MPI_H

#include <mpi.h>
#include <weft.h>

#ifdef __cplusplus
extern "C" {
#endif
#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

// For weft_use_team. Collective. weft talks on a duplicate of the communicator, and NULL means that it could
// not make one. The team lasts as long as the process.
const weft_team *weft_mpi_team(MPI_Comm communicator);
const weft_team *weft_mpi_team_f(MPI_Fint communicator); // from Fortran's handle

#ifdef __GNUC__
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif

#endif
