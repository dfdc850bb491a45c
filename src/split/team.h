// The processes that share split fields. The core knows them only through these functions, which src/mpi
// provides. All are collective, and give false if the transport itself has failed.
#pragma once

#include "base/error.h"
#include "base/number.h"

#include <stddef.h>

enum { LARGEST_PARCEL = 1 << 30 }; // bytes, which MPI counts in ints

// Runs of adjoining bytes, which repeat along each of `rank` axes, the fastest first.
typedef struct {
  int peer;
  bool sends;
  void *data;
  int run, rank;
  int count[MAX_RANK];
  int64_t stride[MAX_RANK]; // in bytes
} Parcel;

typedef struct {
  const Parcel *parcels; // those between two processes match in order
  int count;
  void (*meanwhile)(void *data); // if not NULL, is called while they travel
  void *data;
} Exchange;

enum { NOBODY = -1 };

// One process's box of an array in a file, with the last axis fastest in both.
typedef struct {
  const char *path;
  bool writes;
  int64_t offset; // of the array, in bytes
  int cell_bytes, rank;
  int64_t extent[MAX_RANK], start[MAX_RANK], count[MAX_RANK];
  void *data;
} FilePart;

typedef struct weft_team Team;
struct weft_team {
  char version[16]; // of the weft that it was built with
  int rank, size;
  int on_this_node;           // processes, which share its last cache
  bool takes_cuda, takes_hip; // parcels may lie in such a GPU's memory
  // Sets `failed` to the process that failed first, or to NOBODY.
  bool (*agree)(const Team *team, bool succeeded, int *failed);
  // Waits for its peers alone, unless it hears that some process has failed and will not take part. Then it
  // gives up and joins that one's agreement.
  bool (*exchange)(const Team *team, const Exchange *exchange, int *failed);
  bool (*gather)(const Team *team, const void *mine, void *all, size_t bytes);
  bool (*broadcast)(const Team *team, void *data, size_t bytes, int root);
  bool (*move_part)(const Team *team, const FilePart *part, char *problem, size_t room);
};

// ---- In the core (team.c)

bool team_use(const Team *team, Error *error);
const Team *team_open(Error *error); // the one in use or, if there is none, all the processes of this MPI job
const Team *team_in_use(void);       // or NULL

// Every process learns of the first that has failed, and gets its error. All communication but an exchange
// begins with this, so a process that fails need only call it once: the others hear wherever they are by
// then.
bool team_agree(bool succeeded, Error *error);
bool team_tell(void *message, size_t bytes, Error *error); // the others get the first process's
// If `agreed` comes back set, every process has failed; otherwise a failure is this one's alone.
bool team_exchange(const Exchange *exchange, bool *agreed, Error *error);
bool team_check(bool transported, Error *error);

typedef struct {
  int64_t messages, bytes; // sent by this process, for halos and other cells
} TeamTraffic;
extern TeamTraffic team_traffic;
