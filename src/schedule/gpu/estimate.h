// How long a GPU takes over stages, one at a time or tiled. Times are in cycles, and only their ratios
// matter.
#pragma once

#include "schedule/gpu/tiling.h"

typedef struct {
  int lanes, processors;
  int shared_bytes, cache_bytes;
} Chip;

enum { MAX_BLOCK_THREADS = 1024 };

double estimate_alone(const Chip *chip, const Chain *chain, const Stage *stage, const Stencils *stencils);

int estimate_registers(const Tiling *tiling); // per thread

// Cuts the tiling along z into the tiles that suit it best, or into those of `planes` if that is positive.
// The host spends no time on a pass that is `replayed` as one of many.
double estimate_tiled(const Chip *chip, Tiling *tiling, int planes, bool replayed);
