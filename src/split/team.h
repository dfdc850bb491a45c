// The processes that share split fields. The core knows them only through these functions, which src/mpi
// provides. All are collective, and give false if the transport itself has failed.
#pragma once

#include "base/error.h"
#include "base/number.h"

#include <stddef.h>

typedef struct {
  int peer;
  bool sends;
  void *data;
  size_t bytes;
} Parcel;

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
  int on_this_node; // processes, which share its last cache
  // Parcels between two processes match in order. `meanwhile` may be NULL; it is called while they travel.
  bool (*exchange)(const Team *team, const Parcel *parcels, int count, void (*meanwhile)(void *data),
                   void *data);
  bool (*least)(const Team *team, int *value);
  bool (*gather)(const Team *team, const void *mine, void *all, size_t bytes);
  bool (*broadcast)(const Team *team, void *data, size_t bytes, int root);
  bool (*move_part)(const Team *team, const FilePart *part, char *problem, size_t room);
};

// ---- In the core (team.c)

bool team_use(const Team *team, Error *error);
const Team *team_open(Error *error); // the one in use or, if there is none, all the processes of this MPI job
const Team *team_in_use(void);       // or NULL

// Every process learns of the first that has failed, and gets its error. All communication begins with this,
// so a process that fails need only call it once: the others hear at their next call, wherever they are by
// then.
bool team_agree(bool succeeded, Error *error);
bool team_check(bool transported, Error *error);

typedef struct {
  int64_t messages, bytes; // sent by this process, for halos and other cells
} TeamTraffic;
extern TeamTraffic team_traffic;
