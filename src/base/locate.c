#include "base/locate.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char own_folder[PATH_MAX];

// At load time, because the loader may know this binary by a relative path, and the host may change
// directory.
__attribute__((constructor)) static void find_own_folder(void) {
  Dl_info symbol;
  struct link_map *binary;
  if (!dladdr1(own_folder, &symbol, (void **)&binary, RTLD_DL_LINKMAP)) return;
  if (realpath(*binary->l_name ? binary->l_name : "/proc/self/exe", own_folder))
    *strrchr(own_folder, '/') = '\0';
}

static bool found_in(const char *folder, const char *name, char path[PATH_MAX]) {
  int length = snprintf(path, PATH_MAX, "%s/%s/%s", own_folder, folder, name);
  return length < PATH_MAX && access(path, X_OK) == 0;
}

bool locate_helper(const char *name, char path[PATH_MAX], Error *error) {
  return found_in(BUILD_ROOT "/codegen/cpu", name, path) || found_in(BUILD_ROOT "/src/mpi", name, path) ||
         found_in(INSTALLED_HELPERS, name, path) ||
         fail(error, WEFT_COMPILER, "weft's helper program %s is missing", path);
}
