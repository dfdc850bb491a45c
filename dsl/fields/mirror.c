// The host's copy of parts of a GPU buffer.
#include "dsl/fields/mirror.h"

#include <stdlib.h>

// Moving this much takes about as long as starting the copy.
enum { PAGE_BYTES = 1 << 16 };

typedef struct Page {
  struct Page *next;
  size_t start, bytes;
  bool written;
  _Alignas(Word) char data[];
} Page;

static Page *fetch(Mirror *mirror, const Buffer *buffer, size_t number, Error *error) {
  if (!mirror->pages) mirror->pages = calloc(buffer->bytes / PAGE_BYTES + 1, sizeof(Page *));
  size_t start = number * PAGE_BYTES, bytes = min64(PAGE_BYTES, buffer->bytes - start);
  Page *page = mirror->pages ? malloc(sizeof(Page) + bytes) : NULL;
  if (!page) {
    fail_memory(error);
    return NULL;
  }
  *page = (Page){.next = mirror->held, .start = start, .bytes = bytes};
  if (!buffer->device->ops->download(buffer->device, page->data, buffer->data + start, bytes, error)) {
    free(page);
    return NULL;
  }
  return mirror->pages[number] = mirror->held = page;
}

char *mirror_cell(Mirror *mirror, const Buffer *buffer, size_t byte, bool writing, Error *error) {
  size_t number = byte / PAGE_BYTES;
  Page *page = mirror->pages ? mirror->pages[number] : NULL;
  if (!page) page = fetch(mirror, buffer, number, error);
  if (!page) return NULL;
  page->written |= writing;
  return page->data + byte % PAGE_BYTES;
}

static void drop_latest(Mirror *mirror) {
  Page *page = mirror->held;
  mirror->held = page->next;
  mirror->pages[page->start / PAGE_BYTES] = NULL;
  free(page);
}

bool mirror_return(Mirror *mirror, const Buffer *buffer, Error *error) {
  for (; mirror->held; drop_latest(mirror)) {
    Page *page = mirror->held;
    Device *device = buffer->device;
    if (page->written &&
        !device->ops->upload(device, buffer->data + page->start, page->data, page->bytes, error))
      return false;
  }
  return true;
}

void mirror_free(Mirror *mirror) {
  while (mirror->held) drop_latest(mirror);
  free(mirror->pages);
  mirror->pages = NULL;
}
