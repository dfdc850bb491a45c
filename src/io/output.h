// Writing a user's file so that a failure leaves the old one.
#pragma once

#include "base/error.h"

#include <sys/uio.h>

// The file becomes the parts, one after another. It keeps its permissions, and a link to it stays a link.
bool output_write(const char *path, const struct iovec *parts, int count, Error *error);
