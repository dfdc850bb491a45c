// Gives every live node a place in a tree of loops and branches, which a back end translates step by step.
//
// A pure node goes outside every loop that it does not depend on, and inside the branches that all its uses
// share, if there is enough work there to be worth a branch. Statements keep their order, and their guards
// become branches: a back end never looks at `guard`.
#pragma once

#include "ir/ir.h"

typedef struct Step Step;
typedef VEC(Step *) Steps;

// Either one node, or a branch. Leaves get no step: they are at hand wherever their scope is.
struct Step {
  IrNode *node;      // NULL for a branch
  IrNode *condition; // of a branch: a bool that an earlier step, or a leaf, gives
  bool negated;      // the branch runs if the condition is false
  Steps body;        // of a branch or a loop
  int cost;          // a rough count of cycles for the step, body included
};

typedef struct {
  Steps body;
  const int *uses; // by id, as from ir_count_uses; a carry with no uses needs no variable
  // By id: the value is made in a branch and used after it, where it is unspecified if the branch was not
  // taken. So its variable must be declared outside the branches of its scope.
  const bool *escapes;
} Placement;

Placement place(const IrFunction *f);
