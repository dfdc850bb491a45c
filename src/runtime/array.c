#include "runtime/array.h"

#include "runtime/transfer.h"
#include "split/share.h"

#include <stdlib.h>
#include <string.h>

enum { LARGEST_BLOCK = 1024 };

static Buffer *allocate(Device *device, Queue *queue, size_t bytes, Error *error) {
  Buffer *buffer = malloc(sizeof *buffer);
  if (!buffer) {
    fail_memory(error);
    return NULL;
  }
  *buffer = (Buffer){.device = device,
                     .queue = queue,
                     .kind = queue ? BUFFER_SCRATCH : BUFFER_OWNED,
                     .bytes = bytes ? bytes : 1,
                     .references = 1};
  buffer->data = device->ops->allocate(device, queue, buffer->bytes, error);
  if (buffer->data) return buffer;
  free(buffer);
  return NULL;
}

Buffer *buffer_new(Device *device, size_t bytes, Error *error) {
  return allocate(device, NULL, bytes, error);
}
Buffer *buffer_scratch(Queue *queue, size_t bytes, Error *error) {
  return allocate(queue->device, queue, bytes, error);
}

void buffer_retain(Buffer *buffer) {
  atomic_fetch_add_explicit(&buffer->references, 1, memory_order_relaxed);
}

void buffer_release(Buffer *buffer) {
  if (!buffer || atomic_fetch_sub_explicit(&buffer->references, 1, memory_order_acq_rel) > 1) return;
  if (buffer->share)
    share_free(buffer->share);
  else if (buffer->kind != BUFFER_BORROWED)
    buffer->device->ops->release(buffer->device, buffer->queue, buffer->data, buffer->bytes);
  free(buffer);
}

// Rows start on a cache line, or on a GPU's memory transaction, once that wastes little. A stride that is a
// multiple of a large power of two would send neighbouring rows or planes to the same few sets of a cache.
static int64_t padded(int64_t bytes) {
  enum { LINE = 64, TRANSACTION = 128, CACHE_PERIOD = 2048 };
  if (bytes >= 2 * LINE)
    bytes = round_up(bytes, bytes >= 8 * TRANSACTION ? TRANSACTION : bytes >= 4 * LINE ? LINE : 16);
  return bytes > 0 && bytes % CACHE_PERIOD == 0 ? bytes + TRANSACTION : bytes;
}

static bool lay_out_blocks(Array *array, size_t *bytes, Error *error) {
  Blocking *b = &array->blocking;
  Array plain = *array;
  plain.blocking.size = 0;
  plain.extent[b->axis] = b->size;
  plain.extent[plain.rank] = ceil_div(array->extent[b->axis], b->size);
  memmove(plain.order + b->place + 1, plain.order + b->place, (size_t)(plain.rank - b->place));
  plain.order[b->place] = (uint8_t)plain.rank++;
  if (!array_lay_out(&plain, bytes, error)) return false;
  memcpy(array->stride, plain.stride, sizeof(int64_t) * (size_t)array->rank);
  *b = (Blocking){b->size, b->axis, b->place, plain.stride[array->rank], .step = 1};
  array->offset = 0;
  return true;
}

bool array_lay_out(Array *array, size_t *bytes, Error *error) {
  if (array->blocking.size) return lay_out_blocks(array, bytes, error);
  const int64_t most_bytes = INT64_C(1) << 52;
  int64_t cell = cell_bytes(array->cell), size = cell;
  bool empty = false, too_large = false;
  for (int k = 0; k < array->rank; k++) {
    int axis = array->order[k];
    if (k > 0) size = padded(size);
    array->stride[axis] = size / cell;
    empty |= array->extent[axis] == 0;
    too_large |= array->extent[axis] > most_bytes / size;
    if (!too_large) size *= max64(array->extent[axis], 1);
  }
  array->offset = 0;
  *bytes = empty ? 0 : (size_t)size;
  return empty || !too_large ||
         fail(error, WEFT_LIMIT, "the field is too large: its extents come to over 2^52 bytes");
}

int64_t array_stored_cells(const Array *array) {
  Array stored = array->blocking.size ? array_unblocked(array) : *array;
  return array_cells(&stored);
}

bool array_scratch(Array *array, Queue *queue, Error *error) {
  size_t bytes;
  array->buffer = array_lay_out(array, &bytes, error) ? buffer_scratch(queue, bytes, error) : NULL;
  return array->buffer != NULL;
}

bool array_allocate(Array *array, Device *device, Error *error) {
  size_t bytes;
  array->buffer = array_lay_out(array, &bytes, error) ? buffer_new(device, bytes, error) : NULL;
  if (!array->buffer) return false;
  array->buffer->cells = array_stored_cells(array);
  return true;
}

bool array_set_order(Array *array, const int *axes, int64_t block, Error *error) {
  if (block && (block < 2 || block > LARGEST_BLOCK || (block & (block - 1)) || array->rank == MAX_RANK))
    return fail(error, WEFT_INVALID,
                "a block has a power of two from 2 to %d cells, and a blocked field at most %d axes",
                LARGEST_BLOCK, MAX_RANK - 1);
  array->blocking = (Blocking){0};
  int placed = 0;
  for (int k = 0; k < array->rank + (block > 0); k++) {
    int axis = axes[k];
    if (axis < 0 || axis >= array->rank) break;
    if (!memchr(array->order, axis, (size_t)placed))
      array->order[placed++] = (uint8_t)axis;
    else
      array->blocking = (Blocking){.size = block, .axis = axis, .place = placed};
  }
  return (placed == array->rank && array->blocking.size == block) ||
         fail(error, WEFT_INVALID, "the order must name each of the array's %d axes once%s", array->rank,
              block ? ", and the blocked one twice" : "");
}

Array array_slice(Array array, int axis, int64_t start, int64_t step, int64_t count) {
  Blocking *b = &array.blocking;
  array.extent[axis] = count;
  if (b->size && b->axis == axis) {
    start = b->start += start * b->step;
    step = b->step *= step;
    int64_t block = start / b->size;
    bool in_one_block = count <= 0 || (start + (count - 1) * step) / b->size == block;
    if (!in_one_block && step % b->size != 0) return array;
    array.offset += block * b->stride + start % b->size * array.stride[axis];
    array.stride[axis] = in_one_block ? step * array.stride[axis] : step / b->size * b->stride;
    *b = (Blocking){0};
    return array;
  }
  array.offset += start * array.stride[axis];
  array.stride[axis] *= step;
  return array;
}

void array_append_axis(Array *array, int64_t extent, int64_t stride) {
  int axis = array->rank++, k = axis;
  array->extent[axis] = extent;
  array->stride[axis] = stride;
  for (; k > 0 && llabs(array->stride[array->order[k - 1]]) > llabs(stride); k--)
    array->order[k] = array->order[k - 1];
  array->order[k] = (uint8_t)axis;
}

Array array_unblocked(const Array *blocked) {
  Blocking b = blocked->blocking;
  Array plain = *blocked;
  int64_t count = plain.extent[b.axis], highest = max64(b.start, b.start + (count - 1) * b.step);
  plain.blocking = (Blocking){0};
  plain.extent[b.axis] = b.size;
  array_append_axis(&plain, count ? highest / b.size + 1 : 0, b.stride);
  return plain;
}

bool array_span(const Array *array, int64_t *lowest, int64_t *highest) {
  *lowest = *highest = 0;
  for (int axis = 0; axis < array->rank; axis++) {
    if (array->extent[axis] == 0) return false;
    int64_t last = array->extent[axis] - 1;
    const Blocking *b = &array->blocking;
    if (b->size && axis == b->axis) { // whole blocks, from the first that it touches to the last
      int64_t end = b->start + last * b->step;
      *lowest += min64(b->start, end) / b->size * b->stride;
      *highest += max64(b->start, end) / b->size * b->stride;
      last = b->size - 1;
    }
    *(array->stride[axis] < 0 ? lowest : highest) += array->stride[axis] * last;
  }
  return true;
}

void bindings_pack(const Bindings *bindings, const Word *arguments, Word *packed) {
  VEC_EACH (binding, *bindings) {
    Word argument = arguments[binding.param];
    if (binding.what == BIND_ADDRESS) argument.pointer = array_address(argument.pointer);
    if (binding.what == BIND_STRIDE) argument.i = ((const Array *)argument.pointer)->stride[binding.axis];
    *packed++ = argument;
  }
}
