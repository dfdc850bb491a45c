// Tuning on request.
#include "api/call.h"
#include "base/floats.h"
#include "tune/orders.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static bool check_request(double seconds, const weft_trial *trials, const int *count, Error *error) {
  if (!isgreaterequal(seconds, 0) || isinf(seconds))
    return fail(error, WEFT_INVALID, "the time to tune for must be finite, and at least 0");
  return !count || *count <= 0 || trials ||
         fail(error, WEFT_INVALID, "there is a count of trials, but no room for them");
}

// All that one request allocates.
typedef struct {
  Arena arena;
  const weft_sample *given;
  int count;
  double seconds;
  Sample *samples;
  VEC(const char *) names; // of the dimensions, which are numbered from 1
  weft_trial *trials;
  int room, found;
} Request;

static void raise_unless(Request *r, bool succeeded, const Error *error) {
  if (!succeeded) arena_raise(&r->arena, error->status, "%s", error->message);
}

static uint8_t number_of(Request *r, const char *name) {
  int k = 0;
  while (k < r->names.count && strcmp(r->names.at[k], name) != 0) k++;
  if (!*name || k == MAX_RANK) return 0;
  if (k == r->names.count) VEC_PUSH(&r->arena, r->names, name);
  return (uint8_t)(k + 1);
}

static Sample bind_sample(Request *r, const weft_sample *given) {
  const weft_call *call = given->call;
  if (!call) arena_raise(&r->arena, WEFT_INVALID, "the call is NULL");
  const Routine *routine = call->routine;
  Word *words = ARENA_NEW(&r->arena, Word, call->count),
       *inputs = ARENA_NEW(&r->arena, Word, routine->input_count);
  Operand *operands = ARENA_NEW(&r->arena, Operand, call->field_count + 1);
  Error error;
  raise_unless(r, call_bind(call, given->argument_count, given->arguments, operands, words, &error), &error);
  routine_inputs(routine, words, inputs);

  Sample sample = {routine->plan, inputs, arena_alloc(&r->arena, MAX_RANK * (size_t)routine->input_count),
                   given->weight};
  for (int k = 0; k < routine->input_count; k++) {
    int argument = routine->inputs[k].argument;
    for (int axis = 0; argument >= 0 && axis < call->parameters[argument].rank; axis++)
      sample.dimensions[k][axis] = number_of(r, call->dimensions[argument][axis]);
  }
  return sample;
}

static void tune_schedule(void *data) {
  Request *r = data;
  Sample sample = bind_sample(r, r->given);
  Trials *trials = ARENA_NEW(&r->arena, Trials, 1);
  Error error;
  raise_unless(r, tuner_tune(r->given->call->routine->tuner, sample.arguments, r->seconds, trials, &error),
               &error);
  for (; r->found < min64(trials->count, r->room); r->found++) {
    weft_trial *trial = &r->trials[r->found];
    *trial = (weft_trial){.time = trials->at[r->found].time};
    snprintf(trial->choice, sizeof trial->choice, "%s", schedule_text(&trials->at[r->found].schedule).text);
  }
}

static weft_trial describe_order(const Request *r, const OrderTrial *found) {
  weft_trial trial = {.time = found->time};
  for (int k = 0, length = 0; k < r->names.count; k++)
    length += snprintf(trial.choice + length, sizeof trial.choice - length, "%s%s", k ? " " : "",
                       r->names.at[found->order[k] - 1]);
  const IrNodes *params = &plan_kernel(r->samples[0].plan)->params;
  int first = 0;
  while (first < params->count && !params->at[first]->array) first++;
  if (first == params->count) return trial;
  uint8_t axes[MAX_RANK] = {0};
  order_axes(r->samples[0].arguments[first].pointer, r->samples[0].dimensions[first], found->order, axes);
  for (int k = 0; k < MAX_RANK; k++) trial.order[k] = axes[k];
  return trial;
}

static void tune_order(void *data) {
  Request *r = data;
  if (r->count < 1 || !r->given) arena_raise(&r->arena, WEFT_INVALID, "there are no samples to tune on");
  r->samples = ARENA_NEW(&r->arena, Sample, r->count);
  for (int k = 0; k < r->count; k++) r->samples[k] = bind_sample(r, &r->given[k]);
  OrderTrials trials;
  Error error;
  raise_unless(r, tune_orders(r->samples, r->count, r->names.count, r->seconds, &trials, &error), &error);
  for (; r->found < min64(trials.count, r->room); r->found++)
    r->trials[r->found] = describe_order(r, &trials.at[r->found]);
}

static weft_status serve(void (*body)(void *data), Request request, int *count) {
  Error error;
  Floats host;
  request.room = count ? *count : 0;
  floats_enter(&host);
  bool done = check_request(request.seconds, request.trials, count, &error) &&
              arena_protect(&request.arena, body, &request, &error);
  floats_leave(&host);
  arena_free(&request.arena);
  if (count) *count = request.found;
  return api_status(done, &error);
}

weft_status weft_tune(const weft_call *call, int argument_count, const weft_value *arguments, double seconds,
                      weft_trial *trials, int *count) {
  weft_sample sample = {call, argument_count, arguments, 0};
  return serve(tune_schedule, (Request){.given = &sample, .count = 1, .seconds = seconds, .trials = trials},
               count);
}

weft_status weft_tune_order(int sample_count, const weft_sample *samples, double seconds, weft_trial *trials,
                            int *count) {
  return serve(tune_order,
               (Request){.given = samples, .count = sample_count, .seconds = seconds, .trials = trials},
               count);
}
