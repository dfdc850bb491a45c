#include "base/library.h"

#include <dlfcn.h>
#include <string.h>

void *library_open(const char *what, const char *const *names, weft_status status, Error *error) {
  for (const char *const *name = names; *name; name++) {
    void *library = dlopen(*name, RTLD_LAZY | RTLD_LOCAL);
    if (library) return library;
    if (name == names) fail(error, status, "%s is not installed: %s", what, dlerror());
  }
  return NULL;
}

bool library_find(void *library, const char *symbol, void *function, weft_status status, Error *error) {
  void *address = dlsym(library, symbol);
  if (!address) return fail(error, status, "a library is too old for weft: %s", dlerror());
  memcpy(function, &address, sizeof address);
  return true;
}
