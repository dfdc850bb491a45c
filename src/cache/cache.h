// Compiled code, found in memory, else on disk, else made.
#pragma once

#include "base/digest.h"
#include "base/error.h"

typedef struct {
  void *data; // from malloc
  size_t bytes;
} Blob;

typedef struct {
  Digest key;         // of everything that the binary depends on, but for the compiler's identity
  const void *source; // for the compiler's eyes
  void *loaded;       // the result, which lasts until cache_release
} CacheJob;

// Back ends extend this struct. Loaded code is shared between jobs with the same key and Compiler, and
// the most recently released stays loaded, so a Compiler must last as long as the process.
typedef struct Compiler Compiler;
struct Compiler {
  // Its name and version, cheaply. NULL if it is absent: then any entry with the right key will do.
  const char *(*identity)(Compiler *compiler);
  // Called on several threads at once.
  bool (*compile)(Compiler *compiler, const void *source, Blob *binary, Error *error);
  void *(*load)(Compiler *compiler, Blob binary, Error *error); // on the thread that called cache_obtain
  void (*unload)(Compiler *compiler, void *loaded);
};

// Misses compile in parallel, equal ones once. On failure no job holds anything.
bool cache_obtain(Compiler *compiler, CacheJob *jobs, int count, Error *error);
void cache_release(Compiler *compiler, Digest key);

int64_t cache_compiles(void);       // how many jobs this process has had to compile
double cache_seconds(void);         // how long this thread has waited for the compiler and the disk
void cache_set_tuning(bool tuning); // while it is set, what this thread compiles is not counted
