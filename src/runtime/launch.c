// Runs one launch the plain way, which is right for every loop. Windows know quicker ways for many.
#include "runtime/launch.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static Array crop(Array array, const Interval *box) {
  for (int axis = 0; axis < array.rank; axis++) {
    array.extent[axis] = max64(box[axis].high - box[axis].low + 1, 0);
    if (array.extent[axis]) array.offset += box[axis].low * array.stride[axis];
  }
  return array;
}

// The snapshot holds the box alone, under the same subscripts as in the array.
static bool take_snapshot(Queue *queue, const Launch *launch, int port, Array *snapshot, Error *error) {
  const Array *array = launch->inputs[launch->survey->recipe.ports[port].input].pointer;
  const Interval *box = launch->survey->prepare[port];
  Array from = crop(*array, box), to = from;
  if (!array_scratch(&to, queue, error)) return false;
  *snapshot = to;
  for (int axis = 0; axis < to.rank; axis++) {
    snapshot->offset -= box[axis].low * to.stride[axis];
    snapshot->extent[axis] = array->extent[axis];
  }
  return launch->survey->prelude || queue->device->ops->copy(queue, &to, &from, error);
}

static int64_t cell_number(const Array *array) {
  return (int64_t)((uintptr_t)array_address(array) / cell_bytes(array->cell));
}

static bool zero_marks(Queue *queue, Buffer *marks, Error *error) {
  Array all = {.buffer = marks, .cell = CELL_U8, .rank = 1, .extent = {(int64_t)marks->bytes}, .stride = {1}};
  return queue->device->ops->fill(queue, &all, (Word){0}, error);
}

// Arrays that overlap must see the same owners or marks, so these mirror the memory that all of them lie in.
static bool make_owners(Queue *queue, const Launch *launch, int first_port, Array *ports, Error *error) {
  const Recipe *recipe = &launch->survey->recipe;
  int alias = recipe->ports[first_port].alias;
  Interval all = {INT64_MAX, INT64_MIN};
  for (int port = first_port; port < recipe->port_count; port++) {
    if (recipe->ports[port].alias != alias) continue;
    Array used = crop(*(const Array *)launch->inputs[recipe->ports[port].input].pointer,
                      launch->survey->prepare[port]);
    Interval span;
    array_span(&used, &span.low, &span.high);
    all = (Interval){min64(all.low, cell_number(&used) + span.low),
                     max64(all.high, cell_number(&used) + span.high)};
  }
  bool are_marks = recipe->ports[first_port].kind == PORT_MARKS;
  Cell cell = port_cell(&recipe->ports[first_port], CELL_I64);
  Buffer *buffer = buffer_scratch(queue, (size_t)((all.high - all.low + 1) * cell_bytes(cell)), error);
  if (!buffer) return false;

  bool done = !are_marks || zero_marks(queue, buffer, error);
  for (int port = first_port; done && port < recipe->port_count; port++) {
    if (recipe->ports[port].alias != alias) continue;
    Array *owners = &ports[port - first_port];
    *owners = *(const Array *)launch->inputs[recipe->ports[port].input].pointer;
    owners->offset = cell_number(owners) - all.low;
    owners->cell = cell;
    buffer_retain(owners->buffer = buffer);
    Array used = crop(*owners, launch->survey->prepare[port]);
    done = are_marks || launch->survey->prelude || queue->device->ops->fill(queue, &used, (Word){0}, error);
  }
  buffer_release(buffer);
  return done;
}

// `arrays` holds those of the ports from this one on. Each has a buffer only once it has been made.
static bool open_port(Queue *queue, const Launch *launch, int port, Array *arrays, Word *argument,
                      Error *error) {
  const Port *description = &launch->survey->recipe.ports[port];
  *argument = launch->inputs[description->input];
  if (!launch->survey->prepare[port]) return true;
  argument->pointer = arrays;
  if (description->kind == PORT_OLD) return take_snapshot(queue, launch, port, arrays, error);
  return arrays->buffer || make_owners(queue, launch, port, arrays, error);
}

// A store whose marks are not all there has been overwritten, and only another iteration could do that.
static bool dispatch_and_count(Queue *queue, Dispatch dispatch, Error *error) {
  const DeviceOps *ops = queue->device->ops;
  const Variant *variant = dispatch.variant;
  int own = variant->task->function->results.count;
  Word results[own + variant->markers.count], *wanted = dispatch.results;
  dispatch.results = results;
  if (!ops->dispatch(queue, &dispatch, error)) return false;
  for (int k = 0; k < own; k++) wanted[k] = results[k];
  for (int k = 0; k < variant->markers.count && ops->count_marks; k++) {
    const Marker *marker = &variant->markers.at[k];
    const Array *marks = dispatch.arguments[marker->port].pointer;
    int64_t left;
    if (!ops->count_marks(queue, dispatch.schedule, marks->buffer, (uint8_t)(k + 1), &left, error))
      return false;
    if (left != results[own + k].i) return fault_report(&(Fault){.site = marker->race}, error);
  }
  return true;
}

bool launch_run(Queue *queue, const Launch *launch, const Schedule *schedule, Error *error) {
  const Survey *survey = launch->survey;
  int inputs = launch->task->function->params.count, extras = survey->recipe.port_count - inputs;
  Word arguments[inputs + extras + 1];
  Array arrays[extras + 1];
  memcpy(arguments, launch->inputs, sizeof(Word) * (size_t)inputs);
  for (int k = 0; k < extras; k++) arrays[k].buffer = NULL;

  bool done = true;
  for (int k = 0; done && k < extras; k++)
    done = open_port(queue, launch, inputs + k, &arrays[k], &arguments[inputs + k], error);
  Dispatch dispatch = {
      .variant = survey->prelude, .schedule = schedule, .arguments = arguments, .results = launch->results};
  for (int axis = 0; axis < survey->variant->loop->count; axis++)
    dispatch.count[axis] = survey->count[survey->recipe.order[axis]];
  if (survey->prelude) done = done && queue->device->ops->dispatch(queue, &dispatch, error);
  dispatch.variant = survey->variant;
  done = done && (survey->variant->markers.count ? dispatch_and_count(queue, dispatch, error)
                                                 : queue->device->ops->dispatch(queue, &dispatch, error));
  for (int k = 0; k < extras; k++) buffer_release(arrays[k].buffer);
  return done;
}

// ---- Building

static pthread_mutex_t building = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t build_ended = PTHREAD_COND_INITIALIZER;

static bool any_is_building(Variant *const *variants, int count) {
  for (int k = 0; k < count; k++)
    if (variants[k]->state == VARIANT_BUILDING) return true;
  return false;
}

bool variants_build(Device *device, Variant *const *variants, int count, Error *error) {
  Variant **claimed = malloc(sizeof(Variant *) * (size_t)(count + 1));
  if (!claimed) return fail_memory(error);
  int claims = 0;
  pthread_mutex_lock(&building);
  while (any_is_building(variants, count)) pthread_cond_wait(&build_ended, &building);
  for (int k = 0; k < count; k++) {
    if (variants[k]->state != VARIANT_NEW) continue;
    variants[k]->state = VARIANT_BUILDING;
    claimed[claims++] = variants[k];
  }
  pthread_mutex_unlock(&building);

  bool built = claims == 0 || device->ops->build(device, claimed, claims, error);
  pthread_mutex_lock(&building);
  for (int k = 0; k < claims; k++) claimed[k]->state = built ? VARIANT_BUILT : VARIANT_NEW;
  pthread_cond_broadcast(&build_ended);
  pthread_mutex_unlock(&building);
  free(claimed);
  return built;
}
