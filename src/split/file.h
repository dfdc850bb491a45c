// A split field in one file. Each process moves its own cells, so the file does not depend on their number.
#pragma once

#include "split/share.h"

// The file becomes the header and then the cells, packed. A failure leaves the old file.
bool split_save(const Array *array, bool first_fastest, const char *path, const void *header,
                size_t header_bytes, Error *error);

// Reads this process's cells of `array` into `cells`, a new array on the host, which has no buffer if there
// are none. `ready` is whether this process has found the file sound.
bool split_read_cells(const Array *array, bool first_fastest, const char *path, int64_t offset, bool ready,
                      Array *cells, Error *error);
bool split_take_cells(const Array *array, const Array *cells, Error *error);
