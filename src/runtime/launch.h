// A launch is one task with its arguments. The plan interpreter makes a stream of them and hands it to a
// window, which may hold several back, to run them together.
#pragma once

#include "runtime/device.h"
#include "schedule/survey.h"

typedef struct {
  Task *task;
  Survey *survey;     // not empty
  const Word *inputs; // per parameter of the task; an array's is an `Array *`
  Word *results;
  bool is_one_off; // a plan that holds it is unlikely to serve again
} Launch;

// Runs one launch by itself, with the snapshots and owner arrays that its survey asks for.
bool launch_run(Queue *queue, const Launch *launch, const Schedule *schedule, Error *error);

// Builds those of the variants that are not yet built. Safe on any thread.
bool variants_build(Device *device, Variant *const *variants, int count, Error *error);

// A window belongs to one running kernel call at a time, and is reused by later calls of the same plan.
// What it holds back, it copies, taking references to the surveys and buffers.
typedef struct Window Window;

Window *window_new(Queue *queue, const Options *options, Error *error);
void window_free(Window *window);

// If the task has results, they are filled in on return.
bool window_submit(Window *window, const Launch *launch, Error *error);
bool window_create(Window *window, const Array *temp, Error *error);   // it must read as zeros from here on
bool window_realise(Window *window, const Array *array, Error *error); // zeroes it now, if that is still due
void window_discard(Window *window, const Array *temp);                // nothing submitted later will use it
bool window_flush(Window *window, Error *error);                       // dispatches all that is held back
void window_abandon(Window *window);                                   // drops it instead, after an error
