// The cache on disk: one folder, one file per key, shared by any number of processes.
//
//   WEFT_CACHE_DIR     the folder; by default weft/ in $XDG_CACHE_HOME or ~/.cache
//   WEFT_CACHE_MB      its limit, past which the entries unused for longest go
//   WEFT_CACHE_TRUST   names the folder again, to use it even though others can write to it
//
// Trouble with the disk is never fatal: an entry that cannot be read is a miss, and one that cannot be
// written is dropped.
#pragma once

#include "base/settings.h"
#include "cache/cache.h"

#include <time.h>

typedef struct {
  Setting path;
  int64_t limit;       // in bytes
  int folder;          // -1 if it cannot be used; then every function below does nothing
  const char *problem; // why not
  bool shared;         // the user trusts whoever can write to it
} Store;

bool store_open(Store *store, Error *error); // fails only for a malformed setting
void store_close(Store *store);

// A NULL `compiler` matches any.
bool store_read(const Store *store, Digest key, const char *compiler, Blob *binary);
void store_write(const Store *store, Digest key, const char *compiler, Blob binary);

// A claim tells others that an entry is being made. It ends with its process at the latest. False if someone
// else holds it.
bool store_claim(const Store *store, Digest key, int *claim);
void store_unclaim(int claim);

typedef struct {
  char name[40];
  int64_t bytes;
  struct timespec used;
} StoreEntry;

// The entries, least recently used first, in memory from malloc.
bool store_list(const Store *store, StoreEntry **entries, int *count, Error *error);
// Names the compiler that made the entry. False if it is damaged, or was never finished.
bool store_describe(const Store *store, const StoreEntry *entry, char *compiler, size_t room);
// Removes weft's own files, and no others.
bool store_clear(const Store *store, Error *error);
