// Arrays on any device, to and from files. A failed load leaves the array as it was, and a failed save the
// file.
#pragma once

#include "runtime/array.h"

// NumPy's format. Axis k of the array is axis k of the file, whatever the storage order of either.
bool npy_save(const Array *array, const char *path, Error *error);
bool npy_load(const Array *array, const char *path, Error *error); // the shape and cell type must agree

// The values at the two ends of the colour map. NaN stands for the array's lowest or highest finite value.
typedef struct {
  double low, high;
} ColourRange;

// A 2D array as a PNG, one pixel a cell, with the first axis running right and the second up.
bool image_save(const Array *array, ColourRange range, const char *path, Error *error);
