#pragma once

#include "schedule/outline.h"

// Has the loops that read a cheap temp compute its cells themselves, so that it is never stored. Rounding
// must be settled in the tasks, and every bit is kept. Replaces tasks and gives the new host code.
// `recomputed` gets, per task, the stores whose work it has taken over.
IrFunction *recompute_temps(IrFunction *host, IrFunctions *tasks, IrNodes *recomputed);
