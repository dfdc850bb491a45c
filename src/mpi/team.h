// What exchange.c and team.c share.
#pragma once

#include "split/team.h"

#include <mpi.h>

typedef struct {
  Team team;
  MPI_Comm communicator;
  // Both start again at each agreement.
  int exchanges; // that this process has begun
  int doomed;    // the first exchange that a failed process is known to miss, or 0
  // Messages since the last failure, counted so that those which nobody waits for can be cleared away.
  int64_t received, sent[]; // to each process
} MpiTeam;

bool mpi_agree(const Team *team, bool succeeded, int *failed);
bool mpi_exchange(const Team *team, const Exchange *exchange, int *failed);
