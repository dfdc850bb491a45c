// A team over MPI. It uses nothing of the core.
#include "mpi/team.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <weft_mpi.h>

static MPI_Comm communicator_of(const Team *team) { return ((const MpiTeam *)team)->communicator; }
static int piece(size_t bytes, size_t done) { return (int)min64((int64_t)(bytes - done), LARGEST_PARCEL); }

static bool gather(const Team *team, const void *mine, void *all, size_t bytes) {
  return MPI_Allgather(mine, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, communicator_of(team)) ==
         MPI_SUCCESS;
}

static bool broadcast(const Team *team, void *data, size_t bytes, int root) {
  for (size_t done = 0; done < bytes; done += LARGEST_PARCEL)
    if (MPI_Bcast((char *)data + done, piece(bytes, done), MPI_BYTE, root, communicator_of(team)) !=
        MPI_SUCCESS)
      return false;
  return true;
}

// ---- Files

// The part as it lies in the file and in memory; each is one item of its type, so that no count overflows.
static int describe_part(const FilePart *part, MPI_Datatype *in_file, MPI_Datatype *in_memory) {
  int extent[MAX_RANK + 1], count[MAX_RANK + 1], start[MAX_RANK + 1] = {0}, zeros[MAX_RANK + 1] = {0},
                                                                  rank = part->rank;
  for (int axis = 0; axis < rank; axis++) {
    if (part->extent[axis] > INT_MAX) return MPI_ERR_COUNT;
    extent[axis] = (int)part->extent[axis];
    count[axis] = (int)part->count[axis];
    start[axis] = (int)part->start[axis];
  }
  extent[rank] = count[rank] = part->cell_bytes;
  int code = MPI_Type_create_subarray(rank + 1, extent, count, start, MPI_ORDER_C, MPI_BYTE, in_file);
  if (!code) code = MPI_Type_create_subarray(rank + 1, count, count, zeros, MPI_ORDER_C, MPI_BYTE, in_memory);
  if (!code) code = MPI_Type_commit(in_file);
  return code ? code : MPI_Type_commit(in_memory);
}

// Every process goes through the collective calls, whatever has gone wrong in it.
static int move_in(MPI_File file, const FilePart *part) {
  MPI_Datatype in_file = MPI_BYTE, in_memory = MPI_BYTE;
  int described = part->data ? describe_part(part, &in_file, &in_memory) : MPI_SUCCESS,
      items = part->data && !described;
  int viewed =
      MPI_File_set_view(file, part->offset, MPI_BYTE, items ? in_file : MPI_BYTE, "native", MPI_INFO_NULL);
  MPI_Datatype type = items ? in_memory : MPI_BYTE;
  int moved = part->writes ? MPI_File_write_all(file, part->data, items, type, MPI_STATUS_IGNORE)
                           : MPI_File_read_all(file, part->data, items, type, MPI_STATUS_IGNORE);
  if (in_file != MPI_BYTE) MPI_Type_free(&in_file);
  if (in_memory != MPI_BYTE) MPI_Type_free(&in_memory);
  return described ? described : viewed ? viewed : moved;
}

static bool move_part(const Team *team, const FilePart *part, char *problem, size_t room) {
  MPI_File file;
  int code = MPI_File_open(communicator_of(team), part->path,
                           part->writes ? MPI_MODE_WRONLY : MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
  if (!code) {
    code = move_in(file, part);
    int closed = MPI_File_close(&file);
    if (!code) code = closed;
  }
  char text[MPI_MAX_ERROR_STRING] = "";
  if (code) MPI_Error_string(code, text, &(int){0});
  snprintf(problem, room, "%s", text);
  return !code;
}

// ---- Making one

// Extensions of Open MPI and MPICH, which are NULL where the library lacks them.
__attribute__((weak, visibility("default"))) int MPIX_Query_cuda_support(void), MPIX_Query_rocm_support(void),
    MPIX_Query_hip_support(void);

static bool says_yes(int (*query)(void)) { return query && query(); }

const weft_team *weft_mpi_team(MPI_Comm communicator) {
  int started = 0, size;
  if (MPI_Initialized(&started) != MPI_SUCCESS || !started ||
      MPI_Comm_size(communicator, &size) != MPI_SUCCESS)
    return NULL;
  MpiTeam *made = calloc(1, sizeof *made + sizeof *made->sent * (size_t)size);
  if (!made || MPI_Comm_dup(communicator, &made->communicator) != MPI_SUCCESS) {
    free(made);
    return NULL;
  }
  made->team = (Team){WEFT_VERSION,
                      .size = size,
                      .takes_cuda = says_yes(MPIX_Query_cuda_support),
                      .takes_hip = says_yes(MPIX_Query_rocm_support) || says_yes(MPIX_Query_hip_support),
                      .agree = mpi_agree,
                      .exchange = mpi_exchange,
                      .gather = gather,
                      .broadcast = broadcast,
                      .move_part = move_part};
  MPI_Comm_set_errhandler(made->communicator, MPI_ERRORS_RETURN);
  MPI_Comm_rank(made->communicator, &made->team.rank);
  MPI_Comm node;
  made->team.on_this_node = 1;
  if (MPI_Comm_split_type(made->communicator, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node) == MPI_SUCCESS) {
    MPI_Comm_size(node, &made->team.on_this_node);
    MPI_Comm_free(&node);
  }
  return &made->team;
}

const weft_team *weft_mpi_team_f(MPI_Fint communicator) { return weft_mpi_team(MPI_Comm_f2c(communicator)); }
