// Exchanges between neighbours, which a failure anywhere can break off.
//
// While all is well a process hears from its peers alone. One that fails sends every other an alarm, with the
// number of the first exchange that it will miss, and waits in an agreement. The others join it from that
// exchange or a later one. So they still meet any earlier fault of their own, and the earliest is reported.
#include "mpi/team.h"

#include <limits.h>
#include <stdlib.h>

enum { PARCEL, ALARM }; // tags

// ---- Agreement

static int raise_alarm(MpiTeam *t) {
  int code = MPI_SUCCESS;
  t->doomed = t->exchanges + 1;
  for (int peer = 0; peer < t->team.size && !code; peer++) {
    if (peer == t->team.rank) continue;
    MPI_Request request;
    code = MPI_Isend(&t->doomed, 1, MPI_INT, peer, ALARM, t->communicator, &request);
    if (!code) code = MPI_Request_free(&request);
    t->sent[peer]++;
  }
  return code;
}

static int discard_message(MpiTeam *t) {
  MPI_Status status;
  int bytes, code = MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, t->communicator, &status);
  if (code || (code = MPI_Get_count(&status, MPI_BYTE, &bytes))) return code;
  void *room = malloc((size_t)bytes); // without it the message is truncated, which does as well
  MPI_Recv(room, room ? bytes : 0, MPI_BYTE, status.MPI_SOURCE, status.MPI_TAG, t->communicator,
           MPI_STATUS_IGNORE);
  free(room);
  return MPI_SUCCESS;
}

static int clear_messages(MpiTeam *t) {
  int64_t due;
  int code = MPI_Reduce_scatter_block(t->sent, &due, 1, MPI_INT64_T, MPI_SUM, t->communicator);
  for (; !code && t->received < due; t->received++) code = discard_message(t);
  t->received = 0;
  for (int peer = 0; peer < t->team.size; peer++) t->sent[peer] = 0;
  return code ? code : MPI_Barrier(t->communicator);
}

bool mpi_agree(const Team *team, bool succeeded, int *failed) {
  MpiTeam *t = (MpiTeam *)team;
  int64_t first = succeeded ? INT64_MAX : (int64_t)t->exchanges * team->size + team->rank;
  int code = succeeded ? MPI_SUCCESS : raise_alarm(t);
  if (!code) code = MPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_INT64_T, MPI_MIN, t->communicator);
  if (!code && first != INT64_MAX) code = clear_messages(t);
  *failed = first == INT64_MAX ? NOBODY : (int)(first % team->size);
  t->exchanges = t->doomed = 0;
  return !code;
}

// ---- Exchanges

static int post(MpiTeam *t, const Parcel *parcel, MPI_Request *request) {
  MPI_Datatype type = MPI_BYTE;
  int items = parcel->run, code = MPI_SUCCESS;
  for (int axis = 0; axis < parcel->rank && !code; axis++, items = 1) {
    MPI_Datatype inner = type;
    code = MPI_Type_create_hvector(parcel->count[axis], items, parcel->stride[axis], inner, &type);
    if (axis > 0) MPI_Type_free(&inner);
  }
  if (code || (parcel->rank && (code = MPI_Type_commit(&type)))) return code;
  code = parcel->sends ? MPI_Isend(parcel->data, items, type, parcel->peer, PARCEL, t->communicator, request)
                       : MPI_Irecv(parcel->data, items, type, parcel->peer, PARCEL, t->communicator, request);
  ++*(parcel->sends ? &t->sent[parcel->peer] : &t->received);
  if (parcel->rank) MPI_Type_free(&type);
  return code;
}

static int listen_for_alarm(MpiTeam *t) {
  int heard, doomed, code = MPI_Iprobe(MPI_ANY_SOURCE, ALARM, t->communicator, &heard, MPI_STATUS_IGNORE);
  if (code || !heard) return code;
  code = MPI_Recv(&doomed, 1, MPI_INT, MPI_ANY_SOURCE, ALARM, t->communicator, MPI_STATUS_IGNORE);
  t->received++;
  if (!code && (!t->doomed || doomed < t->doomed)) t->doomed = doomed;
  return code;
}

static bool is_doomed(const MpiTeam *t) { return t->doomed && t->doomed <= t->exchanges; }

// MPI cannot be relied on to cancel a send, so those stay until the agreement has cleared them away.
static bool give_up(MpiTeam *t, const Exchange *exchange, MPI_Request *requests, int *failed) {
  for (int k = 0; k < exchange->count; k++) {
    if (exchange->parcels[k].sends || requests[k] == MPI_REQUEST_NULL) continue;
    MPI_Status status;
    int cancelled;
    if (MPI_Cancel(&requests[k]) || MPI_Wait(&requests[k], &status) ||
        MPI_Test_cancelled(&status, &cancelled))
      return false;
    t->received -= cancelled;
  }
  return mpi_agree(&t->team, true, failed) && !MPI_Waitall(exchange->count, requests, MPI_STATUSES_IGNORE);
}

bool mpi_exchange(const Team *team, const Exchange *exchange, int *failed) {
  MpiTeam *t = (MpiTeam *)team;
  MPI_Request requests[exchange->count + 1];
  int code = MPI_SUCCESS, done = 0;
  *failed = NOBODY;
  t->exchanges++;
  for (int k = 0; k < exchange->count && !code; k++) code = post(t, &exchange->parcels[k], &requests[k]);
  if (!code && exchange->meanwhile) {
    code = MPI_Testall(exchange->count, requests, &done, MPI_STATUSES_IGNORE); // sets them going
    exchange->meanwhile(exchange->data);
  }
  do {
    if (!code) code = MPI_Testall(exchange->count, requests, &done, MPI_STATUSES_IGNORE);
    if (!code) code = listen_for_alarm(t);
  } while (!code && !done && !is_doomed(t));
  return !code && (!is_doomed(t) || give_up(t, exchange, requests, failed));
}
