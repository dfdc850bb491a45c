// What weft knows of HIP's interface, beyond driver.h. A test holds both to HIP's own headers.
#pragma once

#include <stddef.h>

// hipDeviceProp_t as ROCm 5 lays it out, which later versions keep for the symbol hipGetDeviceProperties.
typedef struct {
  char name[256];
  size_t memory_bytes, shared_bytes;
  int registers, lanes, unused_limits[10];
  size_t constant_bytes;
  int major, minor, processors, cache_bytes, unused_features[8];
  size_t shared_bytes_per_processor;
  int unused_flags[3];
  char architecture[256];
  char rest[1024];
} HipProperties;

enum { HIP_HOST_PORTABLE = 1, HIP_HOST_MAPPED = 2, HIP_HOST_COHERENT = 0x40000000 };

// X(symbol, result, parameters)
#define HIP_CALLS(X)                                                                                         \
  X(hipGetErrorString, const char *, (int code))                                                             \
  X(hipGetDeviceProperties, int, (HipProperties * properties, int device))                                   \
  X(hipGetDevice, int, (int *device))                                                                        \
  X(hipSetDevice, int, (int device))
