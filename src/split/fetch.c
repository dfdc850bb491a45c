// MPI takes long rows on the host where they lie. Other cells are packed first. Those of a GPU are packed on
// it, and go from there to an MPI that can reach them, or else through pinned memory.
#include "split/fetch.h"

#include "runtime/gpu/gpu.h"
#include "runtime/transfer.h"

#include <stdlib.h>

enum { SHORTEST_ROW = 256, ALIGNMENT = 256, MOST_KEPT = 256 << 20 }; // bytes

// ---- Listing

static bool sends(const Move *move) { return !move->to.buffer; }
static bool receives(const Move *move) { return !move->from.buffer; }
static const Array *own_side(const Move *move) { return sends(move) ? &move->from : &move->to; }
static int64_t bytes_of(const Array *array) { return array_cells(array) * cell_bytes(array->cell); }

static bool add_halves(Fetch *fetch, Move move, Error *error) {
  Array *cells = sends(&move) ? &move.from : &move.to, all = *cells;
  int k = all.rank - 1;
  while (all.extent[all.order[k]] == 1) k--;
  int64_t extent = all.extent[all.order[k]];
  *cells = array_slice(all, all.order[k], 0, 1, extent / 2);
  if (!fetch_add_move(fetch, move, error)) return false;
  *cells = array_slice(all, all.order[k], extent / 2, 1, extent - extent / 2);
  return fetch_add_move(fetch, move, error);
}

bool fetch_add_move(Fetch *fetch, Move move, Error *error) {
  if ((sends(&move) || receives(&move)) && bytes_of(own_side(&move)) > LARGEST_PARCEL)
    return add_halves(fetch, move, error);
  if (fetch->count == fetch->capacity) {
    int capacity = 2 * fetch->capacity + 8;
    Move *moves = realloc(fetch->moves, sizeof *moves * (size_t)capacity);
    if (!moves) return fail_memory(error);
    fetch->moves = moves;
    fetch->capacity = capacity;
  }
  fetch->moves[fetch->count++] = move;
  return true;
}

bool fetch_add(Fetch *fetch, const Transfer *transfer, const Share *share, const Holder *target,
               Error *error) {
  if (box_is_empty(&transfer->box)) return true;
  Move move = {.peer = transfer->peer};
  Box wanted = transfer->box;
  for (int axis = 0; axis < wanted.rank; axis++)
    wanted.along[axis] = interval_shift(wanted.along[axis], transfer->shift[axis]);
  if (transfer->sends) move.from = holder_part(&share->local, &transfer->box);
  if (transfer->receives) move.to = holder_part(target, &wanted);
  return fetch_add_move(fetch, move, error);
}

void fetch_free(Fetch *fetch) {
  free(fetch->moves);
  *fetch = (Fetch){0};
}

// ---- Memory to pack in. It is kept for the next fetch, since fresh pages cost more than a halo's copy.

typedef struct {
  Buffer buffer;
  bool pinned;
} Room;

static Room on_host, on_gpu, pinned = {.pinned = true};

static void vacate(Room *room) {
  Buffer *buffer = &room->buffer;
  if (buffer->data && !buffer->device->is_host)
    gpu_release_lent(buffer->device, room->pinned, buffer->data);
  else
    free(buffer->data);
  *buffer = (Buffer){0};
}

static bool reserve(Room *room, Device *device, size_t bytes, Error *error) {
  if (!bytes || (room->buffer.device == device && room->buffer.bytes >= bytes)) return true;
  vacate(room);
  char *data = device->is_host ? malloc(bytes) : gpu_allocate_lent(device, room->pinned, bytes, error);
  if (data)
    room->buffer = (Buffer){device, .kind = BUFFER_BORROWED, .data = data, .bytes = bytes, .references = 1};
  return data || (device->is_host && fail_memory(error));
}

// ---- Running

typedef struct {
  const Fetch *fetch;
  Queue *queue;
  Room *packed; // on the device: what is sent, and then what is received
  Room *posted; // the same, where MPI finds it
  size_t sent_bytes, received_bytes;
  Parcel *parcels;
  int count;
} Post;

static Parcel parcel_over(const Move *move, const Array *cells) {
  Parcel parcel = {move->peer, sends(move), array_address(cells), .run = cell_bytes(cells->cell)};
  for (int k = 0; k < cells->rank; k++) {
    int count = (int)cells->extent[cells->order[k]];
    int64_t stride = cells->stride[cells->order[k]] * cell_bytes(cells->cell);
    if (count == 1 || (!parcel.rank && stride == parcel.run)) {
      parcel.run *= count;
      continue;
    }
    parcel.count[parcel.rank] = count;
    parcel.stride[parcel.rank++] = stride;
  }
  return parcel;
}

// The room that it takes: 0 if it is not packed.
static size_t packed_bytes(const Fetch *fetch, const Move *move) {
  const Array *cells = own_side(move);
  if (!sends(move) && !receives(move)) return 0;
  Parcel parcel = parcel_over(move, cells);
  bool in_place =
      cells->buffer->device->is_host && !fetch->overwrites && (parcel.run >= SHORTEST_ROW || !parcel.rank);
  return in_place ? 0 : (size_t)round_up(bytes_of(cells), ALIGNMENT);
}

static Array packed_at(Room *room, size_t byte, const Array *cells) {
  Array packed = array_packed(*cells, cells->cell);
  packed.buffer = &room->buffer;
  packed.offset = (int64_t)byte / cell_bytes(cells->cell);
  return packed;
}

bool mpi_reaches(const Device *device) {
  const Team *team = team_in_use();
  return device->is_host || (gpu_dialect(device) == DIALECT_CUDA ? team->takes_cuda : team->takes_hip);
}

static bool open_post(Post *post, Error *error) {
  const Fetch *fetch = post->fetch;
  Device *device = own_side(fetch->moves)->buffer->device;
  for (const Move *move = fetch->moves; move < fetch->moves + fetch->count; move++)
    *(sends(move) ? &post->sent_bytes : &post->received_bytes) += packed_bytes(fetch, move);
  post->packed = device->is_host ? &on_host : &on_gpu;
  post->posted = mpi_reaches(device) ? post->packed : &pinned;
  size_t bytes = post->sent_bytes + post->received_bytes;
  return ((post->parcels = malloc(sizeof(Parcel) * (size_t)fetch->count)) || fail_memory(error)) &&
         reserve(post->packed, device, bytes, error) && reserve(post->posted, device, bytes, error) &&
         (post->queue = device->ops->queue_new(device, error));
}

static void close_post(Post *post) {
  if (post->queue) post->queue->device->ops->queue_free(post->queue);
  free(post->parcels);
  if (post->sent_bytes + post->received_bytes <= MOST_KEPT) return;
  vacate(post->packed);
  vacate(post->posted);
}

static bool pack(Post *post, Error *error) {
  const Fetch *fetch = post->fetch;
  Device *device = post->queue->device;
  size_t used[2] = {post->sent_bytes, 0}; // by whether it sends
  for (const Move *move = fetch->moves; move < fetch->moves + fetch->count; move++) {
    if (!sends(move) && !receives(move)) {
      if (!device->ops->copy(post->queue, &move->to, &move->from, error)) return false;
      continue;
    }
    const Array *cells = own_side(move);
    size_t bytes = packed_bytes(fetch, move), *at = &used[sends(move)];
    Array packed = packed_at(post->packed, *at, cells), posted = packed_at(post->posted, *at, cells);
    if (bytes && sends(move) && !device->ops->copy(post->queue, &packed, cells, error)) return false;
    post->parcels[post->count++] = parcel_over(move, bytes ? &posted : cells);
    *at += bytes;
    team_traffic.messages += sends(move);
    team_traffic.bytes += sends(move) ? bytes_of(cells) : 0;
  }
  return device->ops->wait(device, error) &&
         (post->posted == post->packed || !post->sent_bytes ||
          device->ops->download(device, post->posted->buffer.data, post->packed->buffer.data,
                                post->sent_bytes, error));
}

static bool unpack(Post *post, Error *error) {
  const Fetch *fetch = post->fetch;
  Device *device = post->queue->device;
  size_t at = post->sent_bytes;
  if (post->posted != post->packed && post->received_bytes &&
      !device->ops->upload(device, post->packed->buffer.data + at, post->posted->buffer.data + at,
                           post->received_bytes, error))
    return false;
  for (const Move *move = fetch->moves; move < fetch->moves + fetch->count; move++) {
    size_t bytes = receives(move) ? packed_bytes(fetch, move) : 0;
    if (bytes &&
        !device->ops->copy(post->queue, &move->to, (Array[]){packed_at(post->packed, at, &move->to)}, error))
      return false;
    at += bytes;
  }
  return true;
}

// MPI calls the driver itself, on whatever context is current.
static void lend_context(const Post *post, bool lends) {
  if (post->posted == &on_gpu) gpu_lend_context(post->queue->device, lends);
}

static void work_meanwhile(void *data) {
  const Post *post = data;
  lend_context(post, false);
  post->fetch->meanwhile(post->fetch->data);
  gpu_issue_held();
  lend_context(post, true);
}

static bool exchange(Post *post, bool *agreed, Error *error) {
  Exchange request = {post->parcels, post->count, post->fetch->meanwhile ? work_meanwhile : NULL, post};
  lend_context(post, true);
  bool done = team_exchange(&request, agreed, error);
  lend_context(post, false);
  return done;
}

bool fetch_run(const Fetch *fetch, bool *agreed, Error *error) {
  Post post = {.fetch = fetch};
  bool done = fetch->count ? open_post(&post, error) && pack(&post, error) &&
                                 exchange(&post, agreed, error) && unpack(&post, error)
                           : exchange(&post, agreed, error);
  close_post(&post);
  return done;
}
