// Which cells of split fields must go from their owners to the processes that want them.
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
  int field, target; // the caller's numbers for it, and for where the receiver puts it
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
void transfers_add_halo(Arena *arena, Transfers *transfers, const Share *share);

// The part of a halo's transfer that lies within that depth. Its box may be empty.
Transfer transfer_within(Transfer transfer, const Share *share, int depth);
