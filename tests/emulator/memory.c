// Device memory, laid out so that a stray access is noticed.
#include "driver.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ALIGNMENT = 256, FENCE_BYTES = 1 << 20, MARGIN = 0xfd };

// The mapping is a fence, a margin, the data, a margin of less than ALIGNMENT, and a fence.
typedef struct Allocation {
  unsigned char *first, *data, *end;
  size_t bytes;
  struct Allocation *next;
} Allocation;

static Allocation *allocations;

static size_t round_up(size_t bytes, size_t multiple) { return (bytes + multiple - 1) / multiple * multiple; }

static void unmap(Allocation *a) {
  munmap(a->first - FENCE_BYTES, (size_t)(a->end - a->first) + 2 * (size_t)FENCE_BYTES);
  free(a);
}

void *memory_allocate(size_t bytes) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE), open = round_up(bytes, page);
  if (bytes > page * (size_t)sysconf(_SC_PHYS_PAGES) / 2) return NULL;
  Allocation *a = malloc(sizeof *a);
  if (!a) return NULL;
  unsigned char *mapping =
      mmap(NULL, open + 2 * (size_t)FENCE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) {
    free(a);
    return NULL;
  }
  unsigned char *first = mapping + FENCE_BYTES, *end = first + open;
  *a = (Allocation){first, end - round_up(bytes, ALIGNMENT), end, bytes, allocations};
  if (mprotect(first, open, PROT_READ | PROT_WRITE)) {
    unmap(a);
    return NULL;
  }
  memset(first, MARGIN, open);
  memset(a->data, POISON, bytes);
  allocations = a;
  return a->data;
}

bool memory_release(void *data) {
  for (Allocation **link = &allocations; *link; link = &(*link)->next) {
    Allocation *a = *link;
    if (a->data != data) continue;
    *link = a->next;
    unmap(a);
    return true;
  }
  return false;
}

bool memory_holds(const void *data, size_t bytes) {
  for (const Allocation *a = allocations; a; a = a->next) {
    uintptr_t offset = (uintptr_t)data - (uintptr_t)a->data;
    if (offset <= a->bytes && bytes <= a->bytes - offset) return true;
  }
  return false;
}

static bool intact(const unsigned char *first, const unsigned char *end) {
  return first == end || (*first == MARGIN && memcmp(first, first + 1, (size_t)(end - first) - 1) == 0);
}

void memory_check_margins(void) {
  for (const Allocation *a = allocations; a; a = a->next)
    if (!intact(a->first, a->data) || !intact(a->data + a->bytes, a->end))
      misuse("a kernel stored just outside an allocation of %zu bytes", a->bytes);
}
