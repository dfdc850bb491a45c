// What the parts of the emulated driver offer each other.
#pragma once

#include "emulator.h"

#include <stdbool.h>

// Device memory and shared memory start as this byte, which makes every float a NaN.
enum { POISON = 0xff };

// Says what the program did that a GPU would not forgive, and aborts.
__attribute__((format(printf, 1, 2))) _Noreturn void misuse(const char *format, ...);

// ---- memory.c. Each allocation lies between pages that fault.

void *memory_allocate(size_t bytes);
bool memory_release(void *data);
bool memory_holds(const void *data, size_t bytes);
void memory_check_margins(void); // for stores too close to the end for a page to catch

// ---- threads.c

int warp_lanes(void);
void run_grid(const Kernel *launched, Index grid, Index block, size_t shared_bytes, void **given);
