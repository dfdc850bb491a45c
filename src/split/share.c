#include "split/share.h"

#include "runtime/device.h"

#include <stdlib.h>

static int part_of(const Share *share, int axis, int rank) {
  return is_cut(share, axis) ? rank / share->cutting[axis].pitch % share->cutting[axis].parts : 0;
}

static int64_t part_start(const Share *share, int axis, int part) {
  int64_t extent = share->whole.extent[axis], parts = max64(share->cutting[axis].parts, 1);
  return extent / parts * part + extent % parts * part / parts;
}

Box share_owned(const Share *share, int rank) {
  Box box = {.rank = share->whole.rank};
  for (int axis = 0; axis < box.rank; axis++) {
    int part = part_of(share, axis, rank);
    box.along[axis] = (Interval){part_start(share, axis, part), part_start(share, axis, part + 1) - 1};
  }
  return box;
}

Box share_grown(const Share *share, Box box, int depth) {
  for (int axis = 0; axis < box.rank; axis++)
    if (is_cut(share, axis))
      box.along[axis] = (Interval){box.along[axis].low - depth, box.along[axis].high + depth};
  return box;
}

int share_copy(const Share *share, int rank) {
  int rest = rank;
  for (int axis = 0; axis < share->whole.rank; axis++)
    rest -= part_of(share, axis, rank) * share->cutting[axis].pitch;
  return rest;
}

int share_owner(const Share *share, const int64_t *subscript) {
  int rank = 0;
  for (int axis = 0; axis < share->whole.rank; axis++)
    for (int part = 1; part < share->cutting[axis].parts && part_start(share, axis, part) <= subscript[axis];
         part++)
      rank += share->cutting[axis].pitch;
  return rank;
}

// A halo of depth h lets h steps go by on one exchange and one pass over memory, which cost about as much as
// one more step. But each of those steps computes h / 2 more layers at each face, on average.
static int halo_for(const Share *share) {
  static const int depths[] = {DEEPEST_HALO, 16, 12, 8, 6, 4, 2}; // they divide into even blocks
  double layer = 0; // a layer on every face, as a fraction of the share
  for (int axis = 0; axis < share->whole.rank; axis++) {
    int parts = share->cutting[axis].parts;
    if (parts > 1)
      layer += (double)(min64(parts - 1, 2) * parts) / (double)max64(share->whole.extent[axis], 1);
  }
  int k = 0;
  while (k < COUNT_OF(depths) - 1 && depths[k] * depths[k] * layer > 2) k++;
  return depths[k];
}

bool holder_new(Holder *holder, const Share *share, const Box *box, Queue *queue, Error *error) {
  Array *array = &holder->array;
  *array = share->whole;
  array->buffer = NULL;
  for (int axis = 0; axis < box->rank; axis++) {
    holder->origin[axis] = box->along[axis].low;
    array->extent[axis] = interval_length(box->along[axis]);
  }
  return queue ? array_scratch(array, queue, error)
               : array_allocate(array, share->whole.buffer->device, error);
}

Array holder_part(const Holder *holder, const Box *box) {
  Array part = holder->array;
  for (int axis = 0; axis < box->rank; axis++)
    part = array_slice(part, axis, box->along[axis].low - holder->origin[axis], 1,
                       interval_length(box->along[axis]));
  return part;
}

bool holder_copy(Queue *queue, const Holder *to, const Holder *from, const Box *box, Error *error) {
  Array target = holder_part(to, box), source = holder_part(from, box);
  return box_is_empty(box) || queue->device->ops->copy(queue, &target, &source, error);
}

bool share_allocate(Array *shape, const Cutting *cutting, Device *device, Queue *queue, Error *error) {
  size_t bytes;
  shape->blocking = (Blocking){0};
  shape->buffer = NULL;
  if (!array_lay_out(shape, &bytes, error)) return false;
  Buffer *buffer = malloc(sizeof *buffer);
  Share *share = buffer ? calloc(1, sizeof *share) : NULL;
  if (!share) {
    free(buffer);
    return fail_memory(error);
  }
  *buffer = (Buffer){.device = device, .kind = BUFFER_SPLIT, .share = share, .references = 1};
  share->whole = *shape;
  share->whole.buffer = buffer;
  for (int axis = 0; axis < shape->rank; axis++) share->cutting[axis] = cutting[axis];
  share->valid = share->halo = halo_for(share);
  share->stale = box_none(shape->rank);
  Box held = share_grown(share, share_owned(share, team_in_use()->rank), share->halo);
  if (holder_new(&share->local, share, &held, queue, error))
    shape->buffer = buffer;
  else
    buffer_release(buffer);
  return shape->buffer != NULL;
}

bool share_allocate_like(Array *shape, const Array *view, Error *error) {
  Mapping mapping = mapping_of(view);
  Cutting cutting[MAX_RANK] = {0};
  for (int axis = 0; axis < mapping.share->whole.rank; axis++)
    if (mapping.axis[axis] >= 0) cutting[mapping.axis[axis]] = mapping.share->cutting[axis];
  return share_allocate(shape, cutting, view->buffer->device, NULL, error);
}

void share_free(Share *share) {
  buffer_release(share->local.array.buffer);
  free(share);
}

void share_outdate(Share *share) {
  share->valid = 0;
  share->stale = box_of(&share->whole);
}

// Strides grow like the places of a number, so the view's offset and strides can be read back as subscripts.
Mapping mapping_of(const Array *view) {
  Mapping mapping = {.share = share_of(view)};
  const Array *whole = &mapping.share->whole;
  int64_t offset = view->offset;
  unsigned placed = 0;
  for (int k = whole->rank - 1; k >= 0; k--) {
    int axis = whole->order[k];
    mapping.axis[axis] = -1;
    if (whole->extent[axis] <= 1) continue;
    mapping.start[axis] = offset / whole->stride[axis];
    offset %= whole->stride[axis];
    for (int a = 0; a < view->rank; a++) {
      if (view->extent[a] <= 1 || (placed >> a & 1) || llabs(view->stride[a]) < whole->stride[axis]) continue;
      placed |= 1u << a;
      mapping.axis[axis] = a;
      mapping.step[axis] = view->stride[a] / whole->stride[axis];
    }
  }
  return mapping;
}

Interval mapped(const Mapping *mapping, int field_axis, Interval subscripts) {
  int64_t start = mapping->start[field_axis], step = mapping->step[field_axis];
  if (subscripts.high < subscripts.low) return NO_INTERVAL;
  int64_t a = start + step * subscripts.low, b = start + step * subscripts.high;
  return (Interval){min64(a, b), max64(a, b)};
}

Interval preimage(Interval wanted, int64_t start, int64_t step) {
  if (wanted.high < wanted.low) return NO_INTERVAL;
  int64_t low = (step > 0 ? wanted.low : wanted.high) - start,
          high = (step > 0 ? wanted.high : wanted.low) - start;
  return (Interval){ceil_div(low, step), floor_div(high, step)};
}
