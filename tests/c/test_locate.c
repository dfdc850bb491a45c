#include "base/locate.h"

#include <criterion/criterion.h>
#include <string.h>
#include <unistd.h>

Test(locate, looks_beside_the_binary_wherever_the_process_has_gone) {
  char path[PATH_MAX];
  Error error;
  cr_assert_eq(chdir("/"), 0);
  cr_assert(locate_helper("test_locate", path, &error));
  cr_assert_eq(access(path, X_OK), 0);
}

Test(locate, names_a_missing_helper) {
  char path[PATH_MAX];
  Error error;
  cr_assert_not(locate_helper("absent", path, &error));
  cr_assert_eq(error.status, WEFT_COMPILER);
  cr_assert_not_null(strstr(error.message, "absent is missing"));
}
