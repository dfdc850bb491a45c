// The scratch fields of a running kernel.
#include "runtime/run.h"

#include "split/call.h"
#include "split/share.h"

#include <stdlib.h>

// An axis's place in an argument's storage order, or -1 if the argument lacks that dimension.
static int place_in(const IrArray *declared, const Array *array, int dimension) {
  for (int k = 0; dimension && k < array->rank; k++)
    if (declared->dimension[array->order[k]] == dimension) return k;
  return -1;
}

// Temps are stored as the kernel's fields are. Dimensions that those lack go slowest.
static bool is_faster(const IrFunction *host, const Word *arguments, int dimension, int other) {
  bool seen = false, other_seen = false;
  VEC_EACH (param, host->params) {
    if (!param->array) continue;
    const Array *array = arguments[param->imm.i].pointer;
    int place = place_in(param->array, array, dimension), other_place = place_in(param->array, array, other);
    if (place >= 0 && other_place >= 0) return place < other_place;
    seen |= place >= 0;
    other_seen |= other_place >= 0;
  }
  return (seen && !other_seen) || (dimension && !other);
}

void temp_order(const IrFunction *host, const Word *arguments, const IrArray *temp, uint8_t *order) {
  for (int axis = 0; axis < temp->rank; axis++) {
    int at = axis;
    for (; at > 0 && is_faster(host, arguments, temp->dimension[axis], temp->dimension[order[at - 1]]); at--)
      order[at] = order[at - 1];
    order[at] = (uint8_t)axis;
  }
}

static Array shape_of(const Run *run, const IrNode *node) {
  Array array = {.cell = node->array->cell, .rank = node->count};
  for (int axis = 0; axis < array.rank; axis++)
    array.extent[axis] = max64(run->slots[node->in[axis]->id].i, 0);
  temp_order(run->plan->program.host, run->arguments, node->array, array.order);
  return array;
}

static bool is_referenced(const Run *run, const Temp *temp) {
  VEC_EACH (slot, run->plan->array_slots)
    if (run->slots[slot].pointer == &temp->array) return true;
  return false;
}

// A temp that a loop carries has no RELEASE. It goes when a newer one is made and no slot still holds it.
static Temp *free_entry(Run *run) {
  Temp *found = NULL;
  for (Temp *temp = run->temps; temp; temp = temp->next) {
    if (temp->array.buffer && !is_referenced(run, temp)) temp_release(run, &temp->array);
    if (!temp->array.buffer) found = temp;
  }
  if (found || !(found = calloc(1, sizeof *found))) return found;
  found->next = run->temps;
  return run->temps = found;
}

static Buffer *imagined_buffer(Error *error) {
  Buffer *buffer = calloc(1, sizeof *buffer);
  if (buffer)
    buffer->kind = BUFFER_SCRATCH;
  else
    fail_memory(error);
  return buffer;
}

// What the window knows of a temp.
static const Array *held_cells(const Array *temp) {
  return share_of(temp) ? &share_of(temp)->local.array : temp;
}

Array *temp_create(Run *run, const IrNode *node) {
  Error *error = run->error;
  Array array = shape_of(run, node);
  Temp *temp = free_entry(run);
  size_t bytes = 0;
  bool ready = temp ? array_lay_out(&array, &bytes, error) : fail_memory(error);
  if (ready && run->has_split) ready = split_temp(run, node->array, &array);
  if (ready && !array.buffer)
    array.buffer = run->rehearsal ? imagined_buffer(error) : buffer_scratch(run->queue, bytes, error);
  if (!temp || !array.buffer) {
    ir_fail_at(error, error->status, node->site, error->message);
    return NULL;
  }
  temp->array = array;
  return run->rehearsal || window_create(run->window, held_cells(&temp->array), error) ? &temp->array : NULL;
}

void temp_release(Run *run, Array *array) {
  if (run->rehearsal) {
    free(array->buffer);
  } else {
    window_discard(run->window, held_cells(array));
    buffer_release(array->buffer);
  }
  array->buffer = NULL;
}

void temps_release_all(Run *run) {
  for (Temp *temp = run->temps; temp; temp = temp->next)
    if (temp->array.buffer) temp_release(run, &temp->array);
}

Array *temp_absent(Arena *arena, const IrArray *declared) {
  Array array = {.buffer = ARENA_NEW(arena, Buffer, 1), .cell = declared->cell, .rank = declared->rank};
  array.buffer->kind = BUFFER_SCRATCH;
  array.buffer->references = 1;
  for (int axis = 0; axis < array.rank; axis++) {
    array.order[axis] = (uint8_t)axis;
    array.stride[axis] = 1;
  }
  return arena_copy(arena, &array, sizeof array);
}
