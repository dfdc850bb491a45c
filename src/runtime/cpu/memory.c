// Memory for fields and scratch: huge pages for large blocks, and a pool that spares temps their page faults.
#include "runtime/cpu/device.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
  PAGE = 4096,
  HUGE_PAGE = 2 << 20,
  SMALLEST_MAPPED = 1 << 20,
  POOL_BLOCKS = 256,
  POOL_BYTES = 256 << 20, // what it may keep of blocks that turn out not to fit
};

// Stands on the cache line before the data.
typedef struct Header {
  void *start;
  size_t mapped; // 0 if it came from malloc
  size_t bytes;
  struct Header *older; // in the pool
} Header;

static Header *header_of(void *data) { return (Header *)((char *)data - CPU_LINE); }
static void *data_of(Header *header) { return (char *)header + CPU_LINE; }

// Fields that started at the same place in a page would compete for the same sets of the cache, and a load
// from one would wait for a store to another.
static size_t next_colour(void) {
  static atomic_uint blocks;
  return (size_t)(blocks++ % 16) * (PAGE + 17 * CPU_LINE);
}

static void *map_block(size_t bytes) {
  size_t lead = CPU_LINE + next_colour(),
         mapped = (size_t)round_up((int64_t)(lead + bytes), HUGE_PAGE) + HUGE_PAGE;
  char *start = mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return NULL;
  char *aligned = start + (-(uintptr_t)start & (HUGE_PAGE - 1));
  madvise(aligned, mapped - HUGE_PAGE, MADV_HUGEPAGE);
  *header_of(aligned + lead) = (Header){start, mapped, bytes, NULL};
  return aligned + lead;
}

static void *new_block(size_t bytes, bool zeroed) {
  if (bytes > SIZE_MAX / 4) return NULL;
  if (bytes >= SMALLEST_MAPPED) return map_block(bytes);
  size_t padded = bytes + 2 * (size_t)CPU_LINE;
  char *start = zeroed ? calloc(1, padded) : malloc(padded);
  if (!start) return NULL;
  char *data = start + CPU_LINE + (-(uintptr_t)start & (CPU_LINE - 1));
  *header_of(data) = (Header){start, 0, bytes, NULL};
  return data;
}

void cpu_free(void *data) {
  Header *header = header_of(data);
  header->mapped ? (void)munmap(header->start, header->mapped) : free(header->start);
}

// ---- The pool

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Header *newest;

// Keeps the newest blocks, up to that many bytes.
static void trim_pool(size_t bytes) {
  pthread_mutex_lock(&lock);
  Header **link = &newest;
  for (int kept = 0; *link && kept < POOL_BLOCKS && (*link)->bytes <= bytes; kept++, link = &(*link)->older)
    bytes -= (*link)->bytes;
  Header *dropped = *link;
  *link = NULL;
  pthread_mutex_unlock(&lock);
  while (dropped) {
    Header *older = dropped->older;
    cpu_free(data_of(dropped));
    dropped = older;
  }
}

static void *new_block_or_drain(size_t bytes, bool zeroed) {
  void *data = new_block(bytes, zeroed);
  if (data) return data;
  trim_pool(0);
  return new_block(bytes, zeroed);
}

void *cpu_allocate(size_t bytes) { return new_block_or_drain(bytes, true); }

void *cpu_borrow(size_t bytes) {
  pthread_mutex_lock(&lock);
  Header **link = &newest;
  while (*link && ((*link)->bytes < bytes || (*link)->bytes / 2 > bytes)) link = &(*link)->older;
  Header *found = *link;
  if (found) *link = found->older;
  pthread_mutex_unlock(&lock);
  if (found) return data_of(found);
  trim_pool(POOL_BYTES + 2 * bytes);
  return new_block_or_drain(bytes, false);
}

void cpu_return(void *data) {
  pthread_mutex_lock(&lock);
  header_of(data)->older = newest;
  newest = header_of(data);
  pthread_mutex_unlock(&lock);
}
