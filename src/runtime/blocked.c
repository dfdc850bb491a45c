#include "runtime/blocked.h"

typedef struct {
  Array to, from;
  bool has_from;
  Word value;
  PieceWriter *write;
  Error *error;
} Piece;

static bool write_piece(const Piece *piece);

static Piece part_of(Piece piece, int axis, int64_t start, int64_t step, int64_t count) {
  piece.to = array_slice(piece.to, axis, start, step, count);
  if (piece.has_from) piece.from = array_slice(piece.from, axis, start, step, count);
  return piece;
}

static bool write_part(const Piece *piece, int axis, int64_t start, int64_t step, int64_t count) {
  Piece part = part_of(*piece, axis, start, step, count);
  return count <= 0 || write_piece(&part);
}

// The axis, of whole blocks, becomes two: within a block, and from one to the next.
static void fold(Array *array, int axis, int64_t size) {
  Array firsts = array_slice(*array, axis, 0, size, array->extent[axis] / size);
  *array = array_slice(*array, axis, 0, 1, size);
  array_append_axis(array, firsts.extent[axis], firsts.stride[axis]);
}

// Does every stretch of `size` cells, from `start` on, look alike?
static bool folds(const Array *array, int axis, int64_t start, int64_t size) {
  const Blocking *b = &array->blocking;
  return !b->size || b->axis != axis || (b->size == size && b->step == 1 && (b->start + start) % size == 0);
}

static bool write_piece(const Piece *piece) {
  const Blocking *b = piece->to.blocking.size ? &piece->to.blocking : &piece->from.blocking;
  if (!b->size)
    return piece->write(&piece->to, piece->has_from ? &piece->from : NULL, piece->value, piece->error);
  int axis = b->axis;
  int64_t size = b->size, count = piece->to.extent[axis], head = min64(-b->start & (size - 1), count);
  if (piece->to.rank == MAX_RANK || !folds(&piece->to, axis, head, size) ||
      !folds(&piece->from, axis, head, size)) {
    for (int64_t first = 0; first < size; first++) // cells a block apart are evenly spaced, whatever the step
      if (!write_part(piece, axis, first, size, ceil_div(count - first, size))) return false;
    return true;
  }
  int64_t whole = (count - head) / size * size;
  if (!write_part(piece, axis, 0, 1, head) || !write_part(piece, axis, head + whole, 1, count - head - whole))
    return false;
  if (!whole) return true;
  Piece body = part_of(*piece, axis, head, 1, whole);
  fold(&body.to, axis, size);
  if (body.has_from) fold(&body.from, axis, size);
  return write_piece(&body);
}

bool write_in_pieces(const Array *to, const Array *from, Word value, PieceWriter *write, Error *error) {
  return write_piece(&(Piece){*to, from ? *from : (Array){0}, from != NULL, value, write, error});
}
