// Brings cells of split fields from their owners to the processes that want them.
#pragma once

#include "split/share.h"

// Cells of a field. Where the box reaches past `period`, it goes on with the cells from the other end.
typedef struct {
  Box box;
  Interval period[MAX_RANK];
} Want;

Want want_box(const Share *share, Box box);

// One box between two processes, or within one.
typedef struct {
  int field;  // the caller's number for it
  int target; // for the receiver: the caller's number for where it goes
  int peer;
  bool sends, receives;
  Box box;                 // in the field
  int64_t shift[MAX_RANK]; // to where it was wanted
} Transfer;
typedef VEC(Transfer) Transfers;

// Every process can work out what every other wants, so there are no requests. Each must add the same wants
// in the same order, and keeps those transfers that it has a part in.
void transfers_add(Arena *arena, Transfers *transfers, const Share *share, int field, int rank,
                   const Want *want, int target);
void transfers_add_halo(Arena *arena, Transfers *transfers, const Share *share, int field, int target);

typedef struct {
  Array array;
  int64_t origin[MAX_RANK];
} Target;

// Scratch for the cells of a box, in the field's storage order and on its device.
bool target_new(Target *target, const Share *share, const Box *box, Error *error);

typedef struct {
  const Transfer *transfers;
  int count;
  Share *const *fields;
  const Target *targets;
  void (*meanwhile)(void *data); // if not NULL, is called while the cells travel
  void *data;
} Fetch;

// Collective, and begins with team_agree(ready). If `agreed` comes back set, every process has failed;
// otherwise a failure is this one's alone.
bool fetch(const Fetch *request, bool ready, bool *agreed, Error *error);
