#include "split/bulk.h"

#include "runtime/transfer.h"
#include "split/fetch.h"

Box split_owned(const Array *view, int rank) {
  Box box = box_of(view);
  if (!share_of(view) || box_is_empty(&box)) return box;
  Mapping mapping = mapping_of(view);
  Box owned = share_owned(mapping.share, rank);
  for (int axis = 0; axis < owned.rank; axis++) {
    Interval cells = owned.along[axis];
    int64_t start = mapping.start[axis];
    int along = mapping.axis[axis];
    if (along >= 0)
      box.along[along] = interval_meet(box.along[along], preimage(cells, start, mapping.step[axis]));
    else if (start < cells.low || start > cells.high)
      box.along[0] = NO_INTERVAL;
  }
  return box;
}

// The cells of a box of the view, in a holder of its field's.
static Array held_in(const Array *view, const Box *box, const Holder *cells) {
  const Array *holder = &cells->array;
  Mapping mapping = mapping_of(view);
  Array part = *view;
  part.buffer = holder->buffer;
  part.offset = holder->offset;
  for (int axis = 0; axis < view->rank; axis++) part.extent[axis] = interval_length(box->along[axis]);
  for (int axis = 0; axis < holder->rank; axis++) {
    int along = mapping.axis[axis];
    int64_t first = mapping.start[axis] + (along < 0 ? 0 : mapping.step[axis] * box->along[along].low);
    part.offset += (first - cells->origin[axis]) * holder->stride[axis];
    if (along >= 0) part.stride[along] = mapping.step[axis] * holder->stride[axis];
  }
  return part;
}

Array split_local(const Array *view, const Box *box) {
  const Share *share = share_of(view);
  return share ? held_in(view, box, &share->local) : holder_part(&(Holder){.array = *view}, box);
}

// ---- Copies

typedef struct {
  Arena arena;
  const Array *to, *from;
  Transfers transfers;
  Box mine; // of the field that is read
} Copy;

static void plan_copy(void *data) {
  Copy *c = data;
  Mapping mapping = mapping_of(c->from);
  for (int rank = 0; rank < team_in_use()->size; rank++) {
    Box part = split_owned(c->to, rank);
    if (box_is_empty(&part)) continue;
    Want want = want_box(mapping.share, box_of(&mapping.share->whole));
    for (int axis = 0; axis < want.box.rank; axis++)
      want.box.along[axis] =
          mapped(&mapping, axis, mapping.axis[axis] < 0 ? (Interval){0, 0} : part.along[mapping.axis[axis]]);
    transfers_add(&c->arena, &c->transfers, mapping.share, 0, rank, &want, 0);
    if (rank == team_in_use()->rank) c->mine = want.box;
  }
}

// Gives what this process's part of `to` is to hold. On failure all processes have agreed on it, if `agreed`
// is set.
static bool gather_source(const Array *to, const Array *from, Holder *target, bool *agreed, Error *error) {
  Copy c = {.to = to, .from = from};
  Share *share = share_of(from);
  Fetch request = {0};
  bool ready = arena_protect(&c.arena, plan_copy, &c, error) &&
               (!c.mine.rank || holder_new(target, share, &c.mine, NULL, error));
  VEC_EACH (transfer, c.transfers) ready = ready && fetch_add(&request, &transfer, share, target, error);
  bool done = ready && fetch_run(&request, agreed, error);
  fetch_free(&request);
  arena_free(&c.arena);
  return done;
}

// A value that does not fit must leave every process's cells as they were, so it is converted aside first.
static bool write_part(const Array *to, const Array *from, bool ready, Error *error) {
  Array converted = {0};
  if (ready && from && to->cell != from->cell) {
    ready = array_new_packed(&converted, from, to->cell, true, error) && array_copy(&converted, from, error);
    from = &converted;
  }
  bool done = team_agree(ready, error) && team_agree(!from || array_copy(to, from, error), error);
  buffer_release(converted.buffer);
  return done;
}

bool split_copy(const Array *to, const Array *from, Error *error) {
  Box box = split_owned(to, team_in_use()->rank);
  Holder target = {0};
  bool agreed = false, ready = !share_of(from) || gather_source(to, from, &target, &agreed, error);
  bool has_part = ready && !box_is_empty(&box);
  Array destination = {0}, source = {0};
  if (has_part) {
    destination = split_local(to, &box);
    source = share_of(from) ? held_in(from, &box, &target) : split_local(from, &box);
  }
  if (share_of(to)) share_outdate(share_of(to));
  bool done = !agreed && write_part(&destination, has_part ? &source : NULL, ready, error);
  buffer_release(target.array.buffer);
  return done;
}

bool split_fill(const Array *to, Word value, bool is_float, Error *error) {
  Box box = split_owned(to, team_in_use()->rank);
  Array part = box_is_empty(&box) ? (Array){0} : split_local(to, &box);
  share_outdate(share_of(to));
  return team_agree(box_is_empty(&box) || array_fill(&part, value, is_float, error), error);
}

// ---- Single cells

static bool move_cell(const Share *share, int64_t cell, void *bytes, bool writes, int *owner, Error *error) {
  Array one = {.buffer = share->whole.buffer,
               .offset = cell,
               .cell = share->whole.cell,
               .rank = 1,
               .extent = {1},
               .stride = {1}};
  Box box = split_owned(&one, team_in_use()->rank);
  *owner = share_owner(share, mapping_of(&one).start);
  if (box_is_empty(&box)) return true;
  Array held = split_local(&one, &box);
  Device *device = held.buffer->device;
  size_t size = (size_t)cell_bytes(one.cell);
  return writes ? device->ops->upload(device, array_address(&held), bytes, size, error)
                : device->ops->download(device, bytes, array_address(&held), size, error);
}

bool split_read(const Share *share, int64_t cell, void *bytes, Error *error) {
  const Team *team = team_in_use();
  int owner;
  return team_agree(move_cell(share, cell, bytes, false, &owner, error), error) &&
         team_check(team->broadcast(team, bytes, (size_t)cell_bytes(share->whole.cell), owner), error);
}

bool split_write(Share *share, int64_t cell, void *bytes, Error *error) {
  int owner;
  share_outdate(share);
  return move_cell(share, cell, bytes, true, &owner, error);
}
