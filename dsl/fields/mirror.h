// The host's copy of parts of a GPU buffer, so that Lua can go through a field cell by cell.
//
// Pages come over when they are first touched, and go back when the device next needs the buffer. So reading
// one cell between two kernels costs one small copy, and reading them all costs one copy of each page.
#pragma once

#include "runtime/device.h"

typedef struct {
  struct Page **pages; // by position in the buffer, or NULL while none has been fetched
  struct Page *held;   // a list of those that are here
} Mirror;              // zero is an empty one

// Where the host may read, or also write, the cell that starts at that byte of the buffer.
char *mirror_cell(Mirror *mirror, const Buffer *buffer, size_t byte, bool writing, Error *error);

bool mirror_return(Mirror *mirror, const Buffer *buffer, Error *error); // all pages, if it holds any
void mirror_free(Mirror *mirror);
