// A stand-in for CUDA, for tests on machines with no GPU. nvrtc.c compiles kernels for the host, and driver.c
// runs them. It shows that generated code computes the right values, and nothing about a real GPU.
//
// This header is what the driver and a compiled kernel share.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { EMULATED_MAX_LANES = 64, EMULATED_MAX_ARGUMENTS = 512, EMULATED_SHARED_BYTES = 227 * 1024 };

typedef struct {
  unsigned x, y, z;
} Index;

// What the running thread sees.
typedef struct {
  Index thread, block, block_size, grid_size;
  int lane, lanes;
  void (*barrier)(void);
  // Waits for the rest of the warp, and gives what each lane offered.
  const uint64_t *(*exchange)(uint64_t offer);
} Machine;

// Kernel NAME is exported as emulated_NAME.
typedef struct {
  void (*run)(void **arguments);
  Machine *machine;
  unsigned char *shared;                             // the dynamic kind
  size_t argument_bytes[EMULATED_MAX_ARGUMENTS + 1]; // ends with 0
  int max_threads;
} Kernel;

// A binary is this, and then a shared object.
typedef struct {
  char magic[8];
  uint64_t bytes;
} Image;
#define IMAGE_MAGIC "emulate"
