// The table of loaded code, and the way from a miss in it to the disk or the compiler.
#include "cache/cache.h"

#include "base/clock.h"
#include "cache/crew.h"
#include "cache/store.h"

#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum {
  BUCKETS = 1024,
  LINGERING = 64,       // entries that stay loaded after their last release
  PATIENCE_SECONDS = 5, // with another process that has claimed an entry, and may be stopped
  POLL_NANOSECONDS = 4000000,
};

// ---- Loaded code

typedef struct Entry {
  struct Entry *next;
  Compiler *compiler;
  Digest key;
  void *loaded;
  int references;
} Entry;

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static Entry *buckets[BUCKETS];
static Entry *lingering[LINGERING]; // a ring; each holds a reference
static int oldest_lingering;
static _Atomic int64_t compiles;
static _Thread_local double seconds_waited;
static _Thread_local bool is_tuning;

static Entry **link_to(const Compiler *compiler, Digest key) {
  Entry **link = &buckets[key.low % BUCKETS];
  while (*link && !((*link)->compiler == compiler && digest_equal((*link)->key, key))) link = &(*link)->next;
  return link;
}

static void destroy(Entry *entry) {
  entry->compiler->unload(entry->compiler, entry->loaded);
  free(entry);
}

// Takes a reference to the code for `key`. If there is none, `fresh` becomes it, or else the result is NULL.
static void *share(const Compiler *compiler, Digest key, Entry *fresh) {
  pthread_mutex_lock(&table_lock);
  Entry **link = link_to(compiler, key);
  if (!*link) *link = fresh;
  Entry *entry = *link;
  if (entry) entry->references++;
  pthread_mutex_unlock(&table_lock);
  if (fresh && fresh != entry) destroy(fresh); // another thread came first
  return entry ? entry->loaded : NULL;
}

static void *load(Compiler *compiler, Digest key, Blob binary, Error *error) {
  Entry *entry = malloc(sizeof *entry);
  if (!entry) {
    fail_memory(error);
    return NULL;
  }
  *entry = (Entry){.compiler = compiler, .key = key, .loaded = compiler->load(compiler, binary, error)};
  if (entry->loaded) return share(compiler, key, entry);
  free(entry);
  return NULL;
}

void cache_release(Compiler *compiler, Digest key) {
  pthread_mutex_lock(&table_lock);
  Entry *entry = *link_to(compiler, key);
  if (entry->references == 1) {
    Entry *displaced = lingering[oldest_lingering];
    lingering[oldest_lingering] = entry;
    oldest_lingering = (oldest_lingering + 1) % LINGERING;
    entry = displaced;
  }
  bool unused = entry && --entry->references == 0;
  if (unused) *link_to(entry->compiler, entry->key) = entry->next;
  pthread_mutex_unlock(&table_lock);
  if (unused) destroy(entry);
}

int64_t cache_compiles(void) { return compiles; }
double cache_seconds(void) { return seconds_waited; }
void cache_set_tuning(bool tuning) { is_tuning = tuning; }

// ---- Misses

typedef struct {
  CacheJob *job;
  Blob binary; // none yet, if `data` is NULL
} Miss;

typedef struct {
  Compiler *compiler;
  const char *identity;
  Store store;
  Miss *misses; // one per key
  int count;
  double deadline; // until when to wait for another's claim; zero for not at all
  atomic_bool failed;
  Error *error; // the first failure's
  bool counted;
} Batch;

static bool read_stored(const Batch *batch, Miss *miss) {
  return store_read(&batch->store, miss->job->key, batch->identity, &miss->binary);
}

static void compile(Batch *batch, Miss *miss) {
  Error error;
  Blob binary = {0};
  if (batch->compiler->compile(batch->compiler, miss->job->source, &binary, &error)) {
    compiles += batch->counted;
    miss->binary = binary;
    store_write(&batch->store, miss->job->key, batch->identity ? batch->identity : "", binary);
  } else if (!atomic_exchange(&batch->failed, true)) {
    *batch->error = error;
  }
}

static void claim_and_compile(void *data, int index) {
  Batch *batch = data;
  Miss *miss = &batch->misses[index];
  if (miss->binary.data || batch->failed) return;
  int claim;
  while (!store_claim(&batch->store, miss->job->key, &claim)) {
    claim = -1;
    if (batch->deadline == 0) return;
    if (omp_get_wtime() > batch->deadline) break;
    nanosleep(&(struct timespec){.tv_nsec = POLL_NANOSECONDS}, NULL);
  }
  if (!read_stored(batch, miss)) compile(batch, miss);
  store_unclaim(claim);
}

// Loads the binaries that are at hand. The misses that remain are those without one, or whose did not load.
static bool load_binaries(Batch *batch, Error *error) {
  int remaining = 0;
  bool loaded_all = true;
  for (int i = 0; i < batch->count; i++) {
    Miss miss = batch->misses[i];
    if (miss.binary.data) {
      miss.job->loaded = load(batch->compiler, miss.job->key, miss.binary, error);
      loaded_all &= miss.job->loaded != NULL;
      free(miss.binary.data);
    }
    if (!miss.job->loaded) batch->misses[remaining++] = (Miss){.job = miss.job};
  }
  batch->count = remaining;
  return loaded_all;
}

static void compile_afresh(void *data, int index) {
  Batch *batch = data;
  if (!batch->failed) compile(batch, &batch->misses[index]);
}

static bool run_and_load(Batch *batch, void (*work)(void *data, int index)) {
  Error error;
  crew_run(batch->count, work, batch);
  if (load_binaries(batch, &error)) return true;
  if (!batch->failed) *batch->error = error;
  return false;
}

// Each step leaves the next what it could not settle. Processes that start together thus share the work out,
// and only then wait for each other. A stored binary may be sound and yet not load on this machine.
static bool settle(Batch *batch) {
  for (int i = 0; i < batch->count; i++) read_stored(batch, &batch->misses[i]);
  bool loads = load_binaries(batch, batch->error) && run_and_load(batch, claim_and_compile);
  batch->deadline = omp_get_wtime() + PATIENCE_SECONDS;
  if (!batch->failed) run_and_load(batch, loads ? claim_and_compile : compile_afresh);
  return batch->count == 0;
}

static int by_key(const void *first, const void *second) {
  Digest a = ((const Miss *)first)->job->key, b = ((const Miss *)second)->job->key;
  if (a.high != b.high) return a.high < b.high ? -1 : 1;
  return (a.low > b.low) - (a.low < b.low);
}

static int list_distinct_misses(CacheJob *jobs, int count, Miss *misses) {
  int missing = 0, distinct = 0;
  for (int i = 0; i < count; i++)
    if (!jobs[i].loaded) misses[missing++] = (Miss){.job = &jobs[i]};
  qsort(misses, (size_t)missing, sizeof *misses, by_key);
  for (int i = 0; i < missing; i++)
    if (distinct == 0 || by_key(&misses[distinct - 1], &misses[i]) != 0) misses[distinct++] = misses[i];
  return distinct;
}

static bool obtain_misses(Compiler *compiler, CacheJob *jobs, int count, Error *error) {
  Batch batch = {
      .compiler = compiler, .identity = compiler->identity(compiler), .error = error, .counted = !is_tuning};
  if (!store_open(&batch.store, error)) return false;
  batch.misses = malloc((size_t)count * sizeof(Miss));
  if (batch.misses) batch.count = list_distinct_misses(jobs, count, batch.misses);
  bool settled = batch.misses ? settle(&batch) : fail_memory(error);
  free(batch.misses);
  store_close(&batch.store);
  return settled;
}

static bool share_all(const Compiler *compiler, CacheJob *jobs, int count) {
  bool found_all = true;
  for (int i = 0; i < count; i++) {
    if (!jobs[i].loaded) jobs[i].loaded = share(compiler, jobs[i].key, NULL);
    found_all &= jobs[i].loaded != NULL;
  }
  return found_all;
}

bool cache_obtain(Compiler *compiler, CacheJob *jobs, int count, Error *error) {
  for (int i = 0; i < count; i++) jobs[i].loaded = NULL;
  if (share_all(compiler, jobs, count)) return true;
  double start = clock_seconds();
  bool obtained = obtain_misses(compiler, jobs, count, error);
  seconds_waited += clock_seconds() - start;
  if (obtained) return share_all(compiler, jobs, count);
  for (int i = 0; i < count; i++) {
    if (jobs[i].loaded) cache_release(compiler, jobs[i].key);
    jobs[i].loaded = NULL;
  }
  return false;
}
