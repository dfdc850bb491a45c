// Beside the entries lies a ledger, which serves twice. Its length estimates the size of the cache, a byte
// per block, so that a writer need not scan the folder. And a claim is a lock on one byte of it, picked by
// the key.
#include "cache/store.h"

#include "base/file.h"
#include "base/number.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAGIC "weft\0\0\0\1" // the last byte is the version of the format
#define SUFFIX ".weft"
#define LEDGER ".weft-ledger"

enum { DEFAULT_MB = 1024, BLOCK_BYTES = 4096, KEY_DIGITS = 32 };

extern const char source_digest[]; // of weft itself, whose code generators shape every binary

typedef struct {
  Digest checksum; // of the rest of the file
  char magic[8];
  uint64_t bytes;
  Digest key, compiler;
  char compiler_name[64];
} Header;

// ---- The folder

static bool find_limit(Store *store, Error *error) {
  Setting given;
  long long megabytes = DEFAULT_MB;
  if (setting_get("WEFT_CACHE_MB", &given)) {
    char *end;
    megabytes = strtoll(given.text, &end, 10);
    if (*end || megabytes < 0 || megabytes > INT32_MAX)
      return fail(error, WEFT_INVALID, "WEFT_CACHE_MB must be a whole number of megabytes, not '%s'",
                  given.text);
  }
  store->limit = megabytes << 20;
  return true;
}

static bool path_under(const char *variable, const char *rest, Setting *path) {
  const char *base = secure_getenv(variable);
  return base && *base == '/' && snprintf(path->text, sizeof path->text, "%s/%s", base, rest) < PATH_MAX;
}

static bool find_path(Setting *path) {
  return setting_get("WEFT_CACHE_DIR", path) || path_under("XDG_CACHE_HOME", "weft", path) ||
         path_under("HOME", ".cache/weft", path);
}

static int open_folder(const char *path) {
  int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC, folder = open(path, flags);
  if (folder >= 0 || errno != ENOENT) return folder;
  folder_make(path, 0700);
  return open(path, flags);
}

static bool others_can_write(const struct stat *status) {
  return (status->st_uid != geteuid() && status->st_uid != 0) || (status->st_mode & (S_IWGRP | S_IWOTH));
}

static bool named_as_trusted(const struct stat *folder) {
  Setting path;
  struct stat named;
  return setting_get("WEFT_CACHE_TRUST", &path) && stat(path.text, &named) == 0 &&
         named.st_dev == folder->st_dev && named.st_ino == folder->st_ino;
}

// From here on the folder is reached by its descriptor, so that no one can put another in its place.
static const char *attach(Store *store) {
  if (!find_path(&store->path)) return "none of WEFT_CACHE_DIR, XDG_CACHE_HOME and HOME names a folder";
  struct stat status;
  store->folder = open_folder(store->path.text);
  if (store->folder < 0 || fstat(store->folder, &status) != 0) return "the folder cannot be made or opened";
  store->shared = named_as_trusted(&status);
  if (others_can_write(&status) && !store->shared)
    return "others can write to the folder, and WEFT_CACHE_TRUST does not name it";
  return NULL;
}

bool store_open(Store *store, Error *error) {
  store->folder = -1;
  store->shared = false;
  if (!find_limit(store, error)) return false;
  store->problem = attach(store);
  if (store->problem) store_close(store);
  return true;
}

void store_close(Store *store) {
  if (store->folder >= 0) close(store->folder);
  store->folder = -1;
}

// Opens a regular file that can be trusted.
static int open_within(const Store *store, const char *name, int flags, struct stat *status) {
  int file =
      openat(store->folder, name, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, store->shared ? 0666 : 0644);
  if (file < 0) return -1;
  if (fstat(file, status) == 0 && S_ISREG(status->st_mode) && (store->shared || !others_can_write(status)))
    return file;
  close(file);
  return -1;
}

static int open_ledger(const Store *store, struct stat *status) {
  return open_within(store, LEDGER, O_WRONLY | O_CREAT | O_APPEND, status);
}

// ---- Listing and trimming

static bool is_ours(const char *name) {
  if (strncmp(name, DRAFT_PREFIX, strlen(DRAFT_PREFIX)) == 0)
    return strlen(name) < sizeof(StoreEntry){0}.name;
  return strspn(name, "0123456789abcdef") == KEY_DIGITS && strcmp(name + KEY_DIGITS, SUFFIX) == 0;
}

static int by_use(const void *first, const void *second) {
  struct timespec a = ((const StoreEntry *)first)->used, b = ((const StoreEntry *)second)->used;
  return a.tv_sec != b.tv_sec ? (a.tv_sec < b.tv_sec ? -1 : 1) : (int)(a.tv_nsec - b.tv_nsec);
}

static bool collect(DIR *listing, StoreEntry **entries, int *count) {
  int capacity = 0;
  for (const struct dirent *found; (found = readdir(listing));) {
    struct stat status;
    if (!is_ours(found->d_name) || fstatat(dirfd(listing), found->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0)
      continue;
    if (*count == capacity) {
      capacity = 2 * capacity + 64;
      StoreEntry *grown = realloc(*entries, (size_t)capacity * sizeof *grown);
      if (!grown) return false;
      *entries = grown;
    }
    StoreEntry *entry = &(*entries)[(*count)++];
    *entry = (StoreEntry){.bytes = status.st_size, .used = status.st_mtim};
    memcpy(entry->name, found->d_name, strlen(found->d_name));
  }
  return true;
}

bool store_list(const Store *store, StoreEntry **entries, int *count, Error *error) {
  *entries = NULL;
  *count = 0;
  if (store->folder < 0) return true;
  int folder = openat(store->folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  DIR *listing = folder < 0 ? NULL : fdopendir(folder);
  if (!listing) {
    fail(error, WEFT_IO, "cannot list %s: %s", store->path.text, strerror(errno));
    if (folder >= 0) close(folder);
    return false;
  }
  bool complete = collect(listing, entries, count);
  closedir(listing);
  if (!complete) {
    free(*entries);
    return fail_memory(error);
  }
  if (*count) qsort(*entries, (size_t)*count, sizeof **entries, by_use);
  return true;
}

// Removes the least recently used until at most `target` blocks are left, and corrects the ledger.
static bool trim(const Store *store, int64_t target, Error *error) {
  StoreEntry *entries;
  int count;
  if (!store_list(store, &entries, &count, error)) return false;
  int64_t blocks = 0;
  for (int i = 0; i < count; i++) blocks += ceil_div(entries[i].bytes + 1, BLOCK_BYTES);
  bool removed_all = true;
  for (int i = 0; i < count && blocks > target; i++) {
    if (unlinkat(store->folder, entries[i].name, 0) == 0 || errno == ENOENT)
      blocks -= ceil_div(entries[i].bytes + 1, BLOCK_BYTES);
    else
      removed_all =
          fail(error, WEFT_IO, "cannot remove %s/%s: %s", store->path.text, entries[i].name, strerror(errno));
  }
  free(entries);

  struct stat status;
  int ledger = open_ledger(store, &status);
  if (ledger >= 0) {
    (void)!ftruncate(ledger, blocks);
    close(ledger);
  }
  return removed_all;
}

bool store_clear(const Store *store, Error *error) { return trim(store, 0, error); }

// Enters a new entry in the ledger. Gives the blocks in use, or -1 if the ledger cannot tell.
static int64_t record(const Store *store, int64_t blocks) {
  static const char marks[BLOCK_BYTES];
  struct stat status;
  int ledger = open_ledger(store, &status);
  if (ledger < 0) return -1;
  bool known = status.st_size > 0 && blocks <= BLOCK_BYTES && file_write(ledger, marks, (size_t)blocks);
  close(ledger);
  return known ? status.st_size + blocks : -1;
}

static void keep_within_limit(const Store *store, size_t added_bytes) {
  Error ignored;
  int64_t limit = store->limit / BLOCK_BYTES;
  int64_t blocks = record(store, ceil_div((int64_t)added_bytes + 1, BLOCK_BYTES));
  if (blocks < 0) trim(store, limit, &ignored);
  if (blocks > limit) trim(store, limit - limit / 8, &ignored); // with room to spare, so that scans stay rare
}

// ---- Entries

static Digest digest_of(const char *text) { return digest_add((Digest){0}, text, strlen(text)); }

static Digest stored_key(Digest key) { return digest_add(key, source_digest, strlen(source_digest)); }

static StoreEntry entry_for(Digest stored) {
  StoreEntry entry = {0};
  snprintf(entry.name, sizeof entry.name, "%016" PRIx64 "%016" PRIx64 SUFFIX, stored.high, stored.low);
  return entry;
}

static Digest checksum(const Header *header, Blob binary) {
  Digest sum = digest_add((Digest){0}, header->magic, sizeof *header - offsetof(Header, magic));
  return digest_add(sum, binary.data, binary.bytes);
}

// Gives the file, open at the start of the binary, or -1.
static int open_entry(const Store *store, const char *name, Header *header) {
  struct stat status;
  int file = open_within(store, name, O_RDONLY, &status);
  if (file < 0) return -1;
  if (file_read(file, header, sizeof *header) == sizeof *header &&
      memcmp(header->magic, MAGIC, sizeof header->magic) == 0 &&
      header->bytes == (uint64_t)status.st_size - sizeof *header)
    return file;
  close(file);
  return -1;
}

static bool read_binary(int file, const Header *header, Blob *binary) {
  Blob read = {malloc(header->bytes), header->bytes};
  if (read.data && file_read(file, read.data, read.bytes) == (ssize_t)read.bytes &&
      digest_equal(checksum(header, read), header->checksum)) {
    *binary = read;
    return true;
  }
  free(read.data);
  return false;
}

bool store_read(const Store *store, Digest key, const char *compiler, Blob *binary) {
  Header header;
  Digest stored = stored_key(key);
  int file = open_entry(store, entry_for(stored).name, &header);
  if (file < 0) return false;
  bool found = digest_equal(header.key, stored) &&
               (!compiler || digest_equal(header.compiler, digest_of(compiler))) &&
               read_binary(file, &header, binary);
  if (found) futimens(file, NULL); // the time of last use
  close(file);
  return found;
}

// There is no fsync: what a crash leaves half written fails its checksum.
void store_write(const Store *store, Digest key, const char *compiler, Blob binary) {
  Header header = {
      .magic = MAGIC, .bytes = binary.bytes, .key = stored_key(key), .compiler = digest_of(compiler)};
  snprintf(header.compiler_name, sizeof header.compiler_name, "%s", compiler);
  header.checksum = checksum(&header, binary);

  Draft draft;
  if (!draft_begin(&draft, store->folder, 0644)) return;
  if (!file_write(draft.file, &header, sizeof header) || !file_write(draft.file, binary.data, binary.bytes))
    draft_discard(&draft);
  else if (draft_publish(&draft, entry_for(header.key).name))
    keep_within_limit(store, sizeof header + binary.bytes);
}

bool store_describe(const Store *store, const StoreEntry *entry, char *compiler, size_t room) {
  Header header;
  Blob binary = {0};
  int file = open_entry(store, entry->name, &header);
  if (file < 0) return false;
  bool sound = read_binary(file, &header, &binary);
  close(file);
  free(binary.data);
  if (sound) snprintf(compiler, room, "%.*s", (int)sizeof header.compiler_name, header.compiler_name);
  return sound;
}

// ---- Claims

bool store_claim(const Store *store, Digest key, int *claim) {
  struct stat status;
  struct flock byte = {.l_type = F_WRLCK, .l_start = (off_t)(stored_key(key).low >> 33), .l_len = 1};
  *claim = open_ledger(store, &status);
  // Where there are no locks, everyone goes ahead.
  if (*claim < 0 || fcntl(*claim, F_OFD_SETLK, &byte) == 0 || (errno != EAGAIN && errno != EACCES))
    return true;
  close(*claim);
  return false;
}

void store_unclaim(int claim) {
  if (claim < 0) return;
  fcntl(claim, F_OFD_SETLK,
        &(struct flock){.l_type = F_UNLCK}); // closing is not enough if the host has forked
  close(claim);
}
