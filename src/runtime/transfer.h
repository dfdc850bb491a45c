// Bulk operations on arrays outside kernels: any orders, strides, cell types and devices.
#pragma once

#include "runtime/device.h"

// An array over the host's memory, packed with its first or its last axis fastest. The caller keeps `buffer`,
// which is set here and needs no release, for as long as the array.
bool array_over_host(Array *array, Buffer *buffer, void *data, Cell cell, int rank, const int64_t *extent,
                     bool first_fastest, Error *error);

// Both are ordered after all earlier work on the arrays' devices, and are done when they return.
//
// The shapes must agree; the arrays may overlap. A value that `to` cannot hold exactly in an integer cell is
// WEFT_INVALID, and then nothing is written.
bool array_copy(const Array *to, const Array *from, Error *error);
// `value` is an f64 if `is_float`, else an integer.
bool array_fill(const Array *to, Word value, bool is_float, Error *error);

// DeviceOps' copy and fill, for any device whose memory the host can address. Large ones run in parallel.
void host_copy(const Array *to, const Array *from);
void host_fill(const Array *to, Word value);
