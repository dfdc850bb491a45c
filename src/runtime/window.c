// The window: holds launches back as a trace over numbered fields, until one has results or there are enough.
//
// Temps stay abstract while they are held. One that is made and discarded within a trace gives its memory
// back at once, and the next of its shape takes its number. So a time loop needs as little memory for its
// temps as one step does, and each stretch of it gives the same trace, which is planned once.
#include "runtime/grouping.h"

#include "runtime/profile.h"
#include "schedule/explain.h"
#include "schedule/overlap.h"

#include <stdlib.h>
#include <string.h>

enum {
  ENOUGH_LAUNCHES = 480, // many depths divide it
  MAX_GROUPINGS = 16,
  FEW_STAGES = 1024, // more groupings are kept while they hold no more, as when exchanges end each trace
  MAX_UNBORN = 32,
  WORTH_ONE_PLAN = 1 << 23, // iterations; fewer take about as long to plan as to run
};

struct Window {
  Queue *queue;
  const Options *options;
  Trace trace;
  int launch_capacity, input_capacity;
  double iterations;                // in the trace
  FieldSet temps;                   // born in this trace
  FieldSet vacant;                  // those of them that were discarded since, and have no buffer
  size_t bytes[CHAIN_MAX_FIELDS];   // that a vacant field's buffer had
  int last_use[CHAIN_MAX_FIELDS];   // by which launch
  const Buffer *unborn[MAX_UNBORN]; // of temps that no launch has used yet
  int unborn_count;
  Grouping *groupings; // the most recently used first
};

Window *window_new(Queue *queue, const Options *options, Error *error) {
  Window *window = calloc(1, sizeof *window);
  if (!window) return fail_memory(error), NULL;
  window->queue = queue;
  window->options = options;
  return window;
}

void window_free(Window *window) {
  if (!window) return;
  window_abandon(window);
  for (Grouping *next; window->groupings; window->groupings = next) {
    next = window->groupings->next;
    grouping_free(window->groupings);
  }
  free(window->trace.launches);
  free(window->trace.inputs);
  free(window->trace.input_fields);
  free(window);
}

// ---- Running what is held

static void clear(Window *window) {
  Trace *trace = &window->trace;
  for (int s = 0; s < trace->count; s++) survey_release(trace->launches[s].survey);
  for (int f = 0; f < trace->field_count; f++)
    if (trace->fields[f].buffer) buffer_release(trace->fields[f].buffer);
  trace->count = trace->input_count = trace->field_count = 0;
  window->temps = window->vacant = 0;
  window->iterations = 0;
}

static const Grouping *find_grouping(Window *window, Error *error) {
  Grouping **link = &window->groupings, *found = NULL;
  for (int seen = 1, stages = 0; *link && !found; seen++) {
    Grouping *grouping = *link;
    stages += (int)max64(grouping->chain.stage_count, 4);
    if (grouping_serves(grouping, &window->trace, &window->options->schedule)) {
      *link = grouping->next;
      found = grouping;
    } else if (seen >= MAX_GROUPINGS && stages > FEW_STAGES) {
      *link = grouping->next;
      grouping_free(grouping);
    } else {
      link = &grouping->next;
    }
  }
  if (!found)
    found = grouping_new(window->queue->device, &window->trace, window->groupings, window->options, error);
  if (!found) return NULL;
  found->next = window->groupings;
  return window->groupings = found;
}

static bool house_temps(Window *window, Error *error) {
  FIELDS_EACH (f, window->vacant) {
    window->trace.fields[f].buffer = buffer_scratch(window->queue, window->bytes[f], error);
    if (!window->trace.fields[f].buffer) return false;
  }
  return true;
}

static bool run_held(Window *window, Word *results, Error *error) {
  if (!window->trace.count) return true;
  const Grouping *grouping = find_grouping(window, error);
  bool ok = grouping && house_temps(window, error) &&
            grouping_run(grouping, window->queue, &window->trace, results, error);
  clear(window);
  return ok;
}

bool window_flush(Window *window, Error *error) { return run_held(window, NULL, error); }

void window_abandon(Window *window) {
  clear(window);
  window->unborn_count = 0;
}

// ---- Temps

bool window_create(Window *window, const Array *temp, Error *error) {
  if (window->unborn_count == MAX_UNBORN || window->options->schedule.fuse < 0)
    return window->queue->device->ops->fill(window->queue, temp, (Word){0}, error);
  window->unborn[window->unborn_count++] = temp->buffer;
  return true;
}

// Whether the array was a temp that still had to be zeroed. That is now up to the caller.
static bool take_unborn(Window *window, const Array *array) {
  for (int i = 0; i < window->unborn_count; i++) {
    if (window->unborn[i] != array->buffer) continue;
    window->unborn[i] = window->unborn[--window->unborn_count];
    return true;
  }
  return false;
}

bool window_realise(Window *window, const Array *array, Error *error) {
  return !take_unborn(window, array) ||
         window->queue->device->ops->fill(window->queue, array, (Word){0}, error);
}

void window_discard(Window *window, const Array *temp) {
  Trace *trace = &window->trace;
  if (take_unborn(window, temp)) return;
  for (int f = 0; f < trace->field_count; f++) {
    if (trace->fields[f].buffer != temp->buffer) continue;
    trace->launches[window->last_use[f]].dies |= field_bit(f);
    if (!(window->temps & field_bit(f))) return;
    window->vacant |= field_bit(f);
    window->bytes[f] = temp->buffer->bytes;
    buffer_release(temp->buffer);
    trace->fields[f].buffer = NULL;
  }
}

// ---- Holding launches

static int find_field(const Trace *trace, const Array *array) {
  for (int f = 0; f < trace->field_count; f++) {
    const Array *field = &trace->fields[f];
    if (field->buffer && array_address(field) == array_address(array) && same_shape(field, array)) return f;
  }
  return -1;
}

// Gives -1 if the trace is full, or if the array overlaps another field: a chain could not describe that.
static int add_field(Window *window, const Array *array) {
  Trace *trace = &window->trace;
  if (trace->field_count == CHAIN_MAX_FIELDS) return -1;
  for (int f = 0; f < trace->field_count; f++)
    if (trace->fields[f].buffer && arrays_are_near(&trace->fields[f], array, &(int64_t){0})) return -1;
  trace->fields[trace->field_count] = *array;
  buffer_retain(array->buffer);
  return trace->field_count++;
}

static bool is_unborn(const Window *window, const Array *array) {
  for (int i = 0; i < window->unborn_count; i++)
    if (window->unborn[i] == array->buffer) return true;
  return false;
}

static int add_temp(Window *window, const Array *temp) {
  FIELDS_EACH (f, window->vacant) {
    if (!same_shape(&window->trace.fields[f], temp)) continue;
    window->vacant &= ~field_bit(f);
    window->trace.fields[f] = *temp;
    buffer_retain(temp->buffer);
    return f;
  }
  return add_field(window, temp);
}

// Appends the launch, for which there is room. If some array cannot join the trace this fails, and leaves at
// most fields that no launch uses.
static bool hold(Window *window, const Launch *launch) {
  Trace *trace = &window->trace;
  const IrNodes *params = &launch->task->function->params;
  Word *inputs = trace->inputs + trace->input_count;
  int *fields = trace->input_fields + trace->input_count;
  for (int k = 0; k < params->count; k++) {
    inputs[k] = launch->inputs[k];
    fields[k] = -1;
    if (params->at[k]->type != IR_ARRAY) continue;
    const Array *array = inputs[k].pointer;
    int f = find_field(trace, array);
    if (f < 0) f = is_unborn(window, array) ? add_temp(window, array) : add_field(window, array);
    if (f < 0) return false;
    fields[k] = f;
    inputs[k].pointer = &trace->fields[f];
  }
  FieldSet born = 0;
  for (int k = 0; k < params->count; k++) {
    if (fields[k] < 0) continue;
    if (take_unborn(window, inputs[k].pointer)) born |= field_bit(fields[k]);
    window->last_use[fields[k]] = trace->count;
  }
  window->temps |= born;
  window->iterations += launch->survey->iterations;
  launch->survey->references++;
  trace->launches[trace->count++] = (Held){launch->task, launch->survey, trace->input_count, born, 0};
  trace->input_count += params->count;
  return true;
}

static bool grow(void *pointer, int count, size_t item_bytes) {
  void *items;
  memcpy(&items, pointer, sizeof items);
  items = realloc(items, (size_t)count * item_bytes);
  if (items) memcpy(pointer, &items, sizeof items);
  return items;
}

static bool make_room(Window *window, int inputs, Error *error) {
  Trace *trace = &window->trace;
  if (trace->count == window->launch_capacity) {
    int capacity = 2 * trace->count + 8;
    if (!grow(&trace->launches, capacity, sizeof(Held))) return fail_memory(error);
    window->launch_capacity = capacity;
  }
  if (trace->input_count + inputs >= window->input_capacity) {
    int capacity = 2 * (trace->input_count + inputs) + 8;
    if (!grow(&trace->inputs, capacity, sizeof(Word)) || !grow(&trace->input_fields, capacity, sizeof(int)))
      return fail_memory(error);
    window->input_capacity = capacity;
  }
  return true;
}

// A trace ends where the time loop comes round to its first launch, so that the next one is like it.
static bool is_full(const Trace *trace, const Launch *next) {
  return trace->count == TRACE_MAX_LAUNCHES ||
         (trace->count >= ENOUGH_LAUNCHES && next->task == trace->launches[0].task);
}

static bool run_at_once(Window *window, const Launch *launch, const char *why, Error *error) {
  if (explain_is_on() && !window->queue->device->is_stand_in)
    explain_launch(launch->task, launch->survey, why);
  const IrNodes *params = &launch->task->function->params;
  for (int k = 0; k < params->count && window->unborn_count; k++)
    if (params->at[k]->type == IR_ARRAY && !window_realise(window, launch->inputs[k].pointer, error))
      return false;
  double before = profile_before(window->queue);
  if (!launch_run(window->queue, launch, &window->options->schedule, error)) return false;
  profile_after(window->queue, before, &(Stage){.task = launch->task, .survey = launch->survey}, 1);
  return true;
}

bool window_submit(Window *window, const Launch *launch, Error *error) {
  const IrFunction *function = launch->task->function;
  bool has_results = function->results.count > 0;
  if (window->options->schedule.fuse < 0)
    return run_at_once(window, launch, "the schedule turns fusion off", error);
  if (launch->is_one_off && !schedule_forces_fusion(&window->options->schedule) &&
      window->iterations + launch->survey->iterations < WORTH_ONE_PLAN)
    return window_flush(window, error) &&
           run_at_once(window, launch, "it is small, and keeps changing", error);
  if (has_results && !window->trace.count && !window->unborn_count && !survey_prepares(launch->survey))
    return run_at_once(window, launch, WAITS_FOR_RESULT, error);
  if (is_full(&window->trace, launch) && !window_flush(window, error)) return false;
  if (!make_room(window, function->params.count, error)) return false;
  if (!hold(window, launch)) {
    if (!window_flush(window, error)) return false;
    clear(window);
    if (!hold(window, launch)) {
      clear(window);
      return run_at_once(window, launch, "its arrays overlap without being the same, or are too many", error);
    }
  }
  return !has_results || run_held(window, launch->results, error);
}
