// A block is one exchange of halos, and the steps that go by on it.
//
// Its steps are held back until one needs cells that an earlier one has stored. Then one exchange brings the
// halos of all their fields, and nothing comes between the steps to keep them from being fused.
#pragma once

#include "split/step.h"

typedef struct {
  Share *share;
  bool fetched, stored;
} Member;

typedef struct Block {
  Arena arena;
  Fetch fetch;
  VEC(Step) steps; // they hold references to their divisions and arrays
  VEC(Member) members;
} Block;

// Brings the halos that the step needs, and sets its extra layers. It is run now, or held back.
bool block_take(Run *run, Step *step);
bool block_run(Run *run);
void block_drop(Block *block);

// ---- rims.c

// Runs the block so that the inside of the shares is computed while the halos travel, if that can be done and
// should pay. Otherwise it sets `declined`.
bool rims_run(Run *run, Block *block, bool *declined);
