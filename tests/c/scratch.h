// A temporary folder per test, as the working directory: TestSuite(name, .init = scratch_enter, .fini =
// scratch_leave).
#pragma once

#include <criterion/criterion.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char scratch[] = "/tmp/weft-test-XXXXXX";

static inline void scratch_enter(void) {
  cr_assert_not_null(mkdtemp(scratch));
  cr_assert_eq(chdir(scratch), 0);
}

static inline int scratch_remove(const char *path, const struct stat *status, int kind, struct FTW *place) {
  (void)status, (void)kind, (void)place;
  return remove(path);
}

static inline void scratch_leave(void) { nftw(scratch, scratch_remove, 16, FTW_DEPTH | FTW_PHYS); }
