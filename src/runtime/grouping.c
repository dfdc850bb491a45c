// Turns held launches into a chain, has the device split it into groups, and runs them.
#include "runtime/grouping.h"

#include "runtime/profile.h"
#include "runtime/transfer.h"
#include "schedule/explain.h"
#include "split/team.h"

#include <stdlib.h>
#include <string.h>

bool same_shape(const Array *a, const Array *b) {
  if (a->cell != b->cell || a->rank != b->rank) return false;
  for (int d = 0; d < a->rank; d++)
    if (a->extent[d] != b->extent[d] || a->stride[d] != b->stride[d]) return false;
  return true;
}

// A message from another process may be on its way into the memory.
static bool can_move(const Array *field) {
  return field->buffer && !field->offset && array_is_whole(field) && !team_in_use();
}

// Whether the stages that a group was made for come again at `first`. Fewer of them are no better to fuse.
static bool recurs_at(const Chain *chain, const Group *group, int first) {
  int span = group->count + group->lookahead;
  if (!group->count) span = (int)min64(span, chain->stage_count - first);
  return span && chain_repeats(chain, group->first, first, span);
}

// The same, for stages that are merely alike, in this chain or an earlier one.
static bool is_precedent(const Chain *earlier, const Group *group, const Chain *chain, int first) {
  int span = group->count ? group->count : (int)min64(group->lookahead, chain->stage_count - first);
  if (!span || first + span > chain->stage_count) return false;
  for (int s = 0; s < span; s++) {
    const Survey *a = earlier->stages[group->first + s].survey, *b = chain->stages[first + s].survey;
    if (a != b && (a->variant != b->variant || memcmp(a->count, b->count, sizeof a->count) != 0))
      return false;
  }
  return true;
}

static const Group *find_precedent(const Grouping *earlier, const Chain *chain, int first) {
  if (!earlier || earlier->chain.stage_count != chain->stage_count || earlier->chain.rank != chain->rank ||
      memcmp(earlier->chain.extent, chain->extent, sizeof chain->extent) != 0)
    return NULL;
  for (int g = 0; g < earlier->groups.count; g++)
    if (is_precedent(&earlier->chain, &earlier->groups.at[g], chain, first)) return &earlier->groups.at[g];
  return NULL;
}

typedef struct {
  Grouping *grouping;
  const Grouping *previous;
  Device *device;
  const Trace *trace;
  const Options *options;
  Error *error;
  bool made;
} Request;

static Group group_at(const Request *request, int first) {
  Chain *chain = &request->grouping->chain;
  Group group = {.first = first, .note = chain->stages[first].alone};
  const DeviceOps *ops = request->device->ops;
  if (!ops->fuse || (group.note && !(chain->stages[first].may_close && ops->fuses_reductions))) return group;
  VEC_EACH (earlier, request->grouping->groups) {
    if (!recurs_at(chain, &earlier, first)) continue;
    earlier.first = first;
    return earlier;
  }
  const Group *precedent = find_precedent(request->previous, chain, first);
  if (!precedent) precedent = find_precedent(request->grouping, chain, first);
  if (precedent && !precedent->count) {
    group.note = precedent->note ? arena_string(&chain->arena, precedent->note) : NULL;
    group.lookahead = (int)min64(precedent->lookahead, chain->stage_count - first);
    return group;
  }
  group.precedent = precedent;
  ops->fuse(request->device, chain, request->options, &group);
  group.precedent = NULL;
  return group;
}

static void copy_trace(Grouping *grouping, const Trace *trace) {
  Chain *chain = &grouping->chain;
  grouping->input_fields = arena_copy(&chain->arena, trace->input_fields, sizeof(int) * trace->input_count);
  chain->fields = ARENA_NEW(&chain->arena, Field, trace->field_count);
  chain->stages = ARENA_NEW(&chain->arena, Stage, trace->count);
  chain->field_count = trace->field_count;
  chain->stage_count = trace->count;
  for (int f = 0; f < trace->field_count; f++) {
    chain->fields[f].shape = trace->fields[f];
    chain->fields[f].can_move = can_move(&trace->fields[f]);
    chain->fields[f].shape.buffer = NULL;
    chain->fields[f].shape.offset = 0;
  }
  for (int s = 0; s < trace->count; s++) {
    const Held *held = &trace->launches[s];
    held->survey->references++;
    chain->stages[s] = (Stage){.task = held->task,
                               .survey = held->survey,
                               .fields = grouping->input_fields + held->first_input,
                               .born = held->born,
                               .dies = held->dies};
  }
}

static void make_groups(void *data) {
  const Request *request = data;
  Grouping *grouping = request->grouping;
  Chain *chain = &grouping->chain;
  copy_trace(grouping, request->trace);
  chain_analyse(chain);
  for (int first = 0; first < chain->stage_count;) {
    Group group = group_at(request, first);
    VEC_PUSH(&chain->arena, grouping->groups, group);
    first += group.count ? group.count : 1;
  }
}

static void make_groups_with_scratch(void *data) {
  Request *request = data;
  request->made = arena_protect(&request->grouping->chain.scratch, make_groups, request, request->error);
}

Grouping *grouping_new(Device *device, const Trace *trace, const Grouping *previous, const Options *options,
                       Error *error) {
  Grouping *grouping = calloc(1, sizeof *grouping);
  if (!grouping) return fail_memory(error), NULL;
  grouping->device = device;
  grouping->schedule = options->schedule;
  if (previous && !schedules_equal(&previous->schedule, &options->schedule)) previous = NULL;
  Request request = {grouping, previous, device, trace, options, error, false};
  arena_protect(&grouping->chain.arena, make_groups_with_scratch, &request, error);
  arena_free(&grouping->chain.scratch);
  if (request.made) return grouping;
  grouping_free(grouping);
  return NULL;
}

void grouping_free(Grouping *grouping) {
  Device *device = grouping->device;
  VEC_EACH (group, grouping->groups)
    if (group.count && device->ops->forget_group) device->ops->forget_group(device, &group);
  for (int s = 0; s < grouping->chain.stage_count; s++) survey_release(grouping->chain.stages[s].survey);
  arena_free(&grouping->chain.arena);
  free(grouping);
}

bool grouping_serves(const Grouping *grouping, const Trace *trace, const Schedule *schedule) {
  const Chain *chain = &grouping->chain;
  if (chain->stage_count != trace->count || chain->field_count != trace->field_count) return false;
  for (int s = 0; s < trace->count; s++) {
    const Stage *stage = &chain->stages[s];
    const Held *held = &trace->launches[s];
    if (stage->survey != held->survey || stage->born != held->born || stage->dies != held->dies) return false;
  }
  for (int f = 0; f < trace->field_count; f++)
    if (!same_shape(&chain->fields[f].shape, &trace->fields[f]) ||
        chain->fields[f].can_move != can_move(&trace->fields[f]))
      return false;
  return !memcmp(grouping->input_fields, trace->input_fields, sizeof(int) * trace->input_count) &&
         schedules_equal(&grouping->schedule, schedule);
}

static bool run_alone(const Grouping *grouping, Queue *queue, const Trace *trace, int s, Word *results,
                      Error *error) {
  const Stage *stage = &grouping->chain.stages[s];
  FIELDS_EACH (f, stage->born) {
    if (stage_overwrites(&grouping->chain, stage, f)) continue;
    if (!queue->device->ops->fill(queue, &trace->fields[f], (Word){0}, error)) return false;
  }
  Launch launch = {stage->task, stage->survey, trace->inputs + trace->launches[s].first_input,
                   .results = results};
  return launch_run(queue, &launch, &grouping->schedule, error);
}

static bool run_together(const Grouping *grouping, Queue *queue, const Trace *trace, const Group *group,
                         Word *results, Error *error) {
  const Word *inputs[TRACE_MAX_LAUNCHES];
  for (int s = 0; s < group->count; s++)
    inputs[s] = trace->inputs + trace->launches[group->first + s].first_input;
  bool declined = false;
  GroupRun run = {&grouping->chain, group, &grouping->schedule, trace->fields, inputs, results, &declined};
  bool ok = queue->device->ops->run_group(queue, &run, error);
  for (int s = 0; s < group->count && declined && ok; s++)
    ok = run_alone(grouping, queue, trace, group->first + s, results, error);
  return ok;
}

bool grouping_run(const Grouping *grouping, Queue *queue, const Trace *trace, Word *results, Error *error) {
  for (int g = 0; g < grouping->groups.count; g++) {
    const Group *group = &grouping->groups.at[g];
    if (explain_is_on() && !queue->device->is_stand_in) explain_group(&grouping->chain, group);
    double before = profile_before(queue);
    if (!(group->count ? run_together(grouping, queue, trace, group, results, error)
                       : run_alone(grouping, queue, trace, group->first, results, error)))
      return false;
    profile_after(queue, before, &grouping->chain.stages[group->first], group->count ? group->count : 1);
  }
  return true;
}
