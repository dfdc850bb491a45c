// Chooses what a GPU fuses: how many stages go into one pass over memory, and the shape of its tiles.
#pragma once

#include "schedule/gpu/estimate.h"

typedef struct {
  const Tiling *tiling; // in the chain's arena; NULL if the stage at `first` is better run alone
  int considered;       // how many stages from `first` the choice depends on
  const char *note;     // for people: what was chosen, or why nothing was
} Verdict;

// Takes at most `most` stages from `first`. May raise in the chain's arena.
Verdict blocking_choose(Chain *chain, const Chip *chip, const Options *options, int first, int most);
