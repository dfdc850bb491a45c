// What the tests of the public API share. They run on WEFT_DEVICE, and skip if that is a GPU that is absent.
#pragma once

#include "smoothing.h"

#include <criterion/criterion.h>

#define OK(call) cr_assert_eq(call, WEFT_OK, "%s", weft_message())
#define REFUSED(call, status, words)                                                                         \
  cr_assert((call) == (status) && strstr(weft_message(), words), "the message is: %s", weft_message())

static inline const char *device_under_test(void) {
  return getenv("WEFT_DEVICE") ? getenv("WEFT_DEVICE") : "cpu";
}
static inline bool testing_cpu(void) { return strcmp(device_under_test(), "cpu") == 0; }

static inline void need_device(void) {
  weft_array probe;
  if (weft_allocate(&probe, NULL, WEFT_U8, EXTENTS(1), NULL) == WEFT_NO_DEVICE && !testing_cpu())
    cr_skip_test("%s", weft_message());
  weft_free(&probe);
}

static inline weft_context *open_with(const char *source) {
  weft_context *context;
  OK(weft_open(&context));
  OK(weft_load_string(context, source, "kernels"));
  return context;
}

static inline void check_smooths(const char *source) {
  bool right = false;
  OK(smooth_from_scratch(source, &right));
  cr_assert(right);
}
