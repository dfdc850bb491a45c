// The window: where launches wait to be run together.
#include "runtime/launch.h"

#include <stdlib.h>

struct Window {
  Queue *queue;
  const Options *options;
};

Window *window_new(Queue *queue, const Options *options, Error *error) {
  Window *window = malloc(sizeof *window);
  if (!window) return fail_memory(error), NULL;
  *window = (Window){.queue = queue, .options = options};
  return window;
}

void window_free(Window *window) { free(window); }

bool window_submit(Window *window, const Launch *launch, Error *error) {
  return launch_run(window->queue, launch, &window->options->schedule, error);
}

bool window_create(Window *window, const Array *temp, Error *error) {
  return window->queue->device->ops->fill(window->queue, temp, (Word){0}, error);
}

void window_discard(Window *window, const Array *temp) { (void)window, (void)temp; }

bool window_flush(Window *window, Error *error) {
  (void)window, (void)error;
  return true;
}

void window_abandon(Window *window) { (void)window; }
