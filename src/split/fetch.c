#include "split/fetch.h"

#include "runtime/transfer.h"

#include <stdlib.h>
#include <string.h>

Want want_box(const Share *share, Box box) {
  Want want = {.box = box};
  memcpy(want.period, box_of(&share->whole).along, sizeof want.period);
  return want;
}

// ---- Planning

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

void transfers_add_halo(Arena *arena, Transfers *transfers, const Share *share, int field, int target) {
  for (int rank = 0; rank < team_in_use()->size; rank++) {
    Want want = want_box(share, share_grown(share, share_owned(share, rank), share->halo));
    for (int axis = 0; axis < want.box.rank; axis++)
      if (!(share->periodic >> axis & 1))
        want.box.along[axis] = interval_meet(want.box.along[axis], want.period[axis]);
    add(&(Listing){arena, transfers, share, &want, rank, true}, field, target);
  }
}

bool target_new(Target *target, const Share *share, const Box *box, Error *error) {
  target->array = share->whole;
  for (int axis = 0; axis < box->rank; axis++) {
    target->origin[axis] = box->along[axis].low;
    target->array.extent[axis] = interval_length(box->along[axis]);
  }
  return array_allocate(&target->array, share->whole.buffer->device, error);
}

// ---- Moving

// Parcels are packed here. It is kept from one fetch to the next, since fresh pages cost more than a halo's
// copy.
static struct {
  char *data;
  size_t bytes;
} post;
static const size_t KEPT_BYTES = 256 << 20;

static size_t bytes_of(const Fetch *f, const Transfer *t) {
  return t->sends && t->receives ? 0
                                 : (size_t)box_volume(&t->box) * cell_bytes(f->fields[t->field]->whole.cell);
}

static Array source_of(const Fetch *f, const Transfer *t) {
  const Share *share = f->fields[t->field];
  return array_part(&share->local, &t->box, share->origin);
}

static Array destination_of(const Fetch *f, const Transfer *t) {
  const Target *target = &f->targets[t->target];
  int64_t origin[MAX_RANK];
  for (int axis = 0; axis < t->box.rank; axis++) origin[axis] = target->origin[axis] - t->shift[axis];
  return array_part(&target->array, &t->box, origin);
}

static bool copy_parcel(const Array *cells, const Parcel *parcel, Error *error) {
  Buffer buffer = {cpu_open(error), .kind = BUFFER_BORROWED, .data = parcel->data, .bytes = parcel->bytes,
                   .references = 1};
  Array packed = array_packed(*cells, cells->cell);
  packed.buffer = &buffer;
  return buffer.device &&
         (parcel->sends ? array_copy(&packed, cells, error) : array_copy(cells, &packed, error));
}

static bool make_room(const Fetch *f, Error *error) {
  size_t bytes = sizeof(Parcel) * (size_t)f->count;
  for (int k = 0; k < f->count; k++)
    bytes += (size_t)round_up((int64_t)bytes_of(f, &f->transfers[k]), sizeof(Word));
  if (bytes <= post.bytes) return true;
  free(post.data);
  post.data = malloc(bytes);
  post.bytes = post.data ? bytes : 0;
  return post.data || fail_memory(error);
}

// Gives the number of parcels, or -1.
static int pack(const Fetch *f, Error *error) {
  if (!make_room(f, error)) return -1;
  Parcel *parcels = (Parcel *)post.data;
  size_t used = sizeof(Parcel) * (size_t)f->count;
  int count = 0;
  for (const Transfer *t = f->transfers; t < f->transfers + f->count; t++) {
    Array source = t->sends ? source_of(f, t) : (Array){0};
    if (t->sends && t->receives) {
      Array destination = destination_of(f, t);
      if (!array_copy(&destination, &source, error)) return -1;
      continue;
    }
    Parcel parcel = parcels[count++] = (Parcel){t->peer, t->sends, post.data + used, bytes_of(f, t)};
    used += (size_t)round_up((int64_t)parcel.bytes, sizeof(Word));
    if (t->sends && !copy_parcel(&source, &parcel, error)) return -1;
    team_traffic.messages += t->sends;
    team_traffic.bytes += t->sends ? (int64_t)parcel.bytes : 0;
  }
  return count;
}

static bool unpack(const Fetch *f, Error *error) {
  const Parcel *parcel = (const Parcel *)post.data;
  for (const Transfer *t = f->transfers; t < f->transfers + f->count; t++) {
    if (t->sends && t->receives) continue;
    Array destination = t->receives ? destination_of(f, t) : (Array){0};
    if (t->receives && !copy_parcel(&destination, parcel, error)) return false;
    parcel++;
  }
  return true;
}

bool fetch(const Fetch *request, bool ready, bool *agreed, Error *error) {
  const Team *team = team_in_use();
  int count = ready ? pack(request, error) : -1;
  *agreed = !team_agree(count >= 0, error);
  bool done =
      !*agreed &&
      team_check(team->exchange(team, (const Parcel *)post.data, count, request->meanwhile, request->data),
                 error) &&
      unpack(request, error);
  if (post.bytes > KEPT_BYTES) {
    free(post.data);
    post.data = NULL;
    post.bytes = 0;
  }
  return done;
}
