#include "split/transfers.h"

#include "runtime/transfer.h"

#include <string.h>

Want want_box(const Share *share, Box box) {
  Want want = {.box = box};
  memcpy(want.period, box_of(&share->whole).along, sizeof want.period);
  return want;
}

typedef struct {
  Arena *arena;
  Transfers *transfers;
  const Share *share;
  const Want *want;
  int receiver;
  bool is_halo;
} Listing;

static void add_from(const Listing *l, Transfer transfer, int sender) {
  int me = team_in_use()->rank;
  Box owned = share_owned(l->share, sender);
  transfer.box = box_meet(&transfer.box, &owned);
  bool in_place = l->is_halo && sender == l->receiver &&
                  !memcmp(transfer.shift, (int64_t[MAX_RANK]){0}, sizeof transfer.shift);
  if (in_place || box_is_empty(&transfer.box) ||
      share_copy(l->share, sender) != share_copy(l->share, l->receiver))
    return;
  transfer.sends = sender == me;
  transfer.receives = l->receiver == me;
  transfer.peer = transfer.sends ? l->receiver : sender;
  VEC_PUSH(l->arena, *l->transfers, transfer);
}

// Cuts the want at each period, from `axis` on.
static void add_periods(const Listing *l, Transfer transfer, int axis) {
  const Team *team = team_in_use();
  if (axis == transfer.box.rank) {
    bool mine = l->receiver == team->rank;
    for (int sender = mine ? 0 : team->rank; sender < (mine ? team->size : team->rank + 1); sender++)
      add_from(l, transfer, sender);
    return;
  }
  Interval wanted = l->want->box.along[axis], period = l->want->period[axis];
  int64_t length = interval_length(period);
  for (int64_t turn = floor_div(wanted.low - period.low, length); period.low + turn * length <= wanted.high;
       turn++) {
    transfer.shift[axis] = turn * length;
    transfer.box.along[axis] = interval_meet(interval_shift(wanted, -turn * length), period);
    add_periods(l, transfer, axis + 1);
  }
}

static void add(const Listing *l, int field, int target) {
  if (array_cells(&l->share->whole) == 0 || box_is_empty(&l->want->box)) return;
  add_periods(l, (Transfer){.field = field, .target = target, .box.rank = l->want->box.rank}, 0);
}

void transfers_add(Arena *arena, Transfers *transfers, const Share *share, int field, int rank,
                   const Want *want, int target) {
  add(&(Listing){arena, transfers, share, want, rank, false}, field, target);
}

void transfers_add_halo(Arena *arena, Transfers *transfers, const Share *share) {
  for (int rank = 0; rank < team_in_use()->size; rank++) {
    Want want = want_box(share, share_grown(share, share_owned(share, rank), share->halo));
    for (int axis = 0; axis < want.box.rank; axis++)
      if (!(share->periodic >> axis & 1))
        want.box.along[axis] = interval_meet(want.box.along[axis], want.period[axis]);
    add(&(Listing){arena, transfers, share, &want, rank, true}, 0, 0);
  }
}

Transfer transfer_within(Transfer transfer, const Share *share, int depth) {
  int receiver = transfer.receives ? team_in_use()->rank : transfer.peer;
  Box wanted = share_grown(share, share_owned(share, receiver), depth);
  for (int axis = 0; axis < wanted.rank; axis++)
    wanted.along[axis] = interval_shift(wanted.along[axis], -transfer.shift[axis]);
  transfer.box = box_meet(&transfer.box, &wanted);
  return transfer;
}
