// The report behind `weft explain`: by source line, what was fused and blocked, each hidden copy, and why
// anything was not. It covers the whole process.
#pragma once

#include "schedule/chain.h"

void explain_start(void);
bool explain_is_on(void);

// Ends the recording. The caller frees the text.
char *explain_report(Error *error);

// ---- For the runtime. Nothing here fails; a report that lost anything to lack of memory does.

void explain_group(const Chain *chain, const Group *group);
void explain_launch(const Task *task, const Survey *survey, const char *why_alone);

// For a device's notes: the user's name for a field, as some stage from `stage` on knows it.
const char *explain_field(const Chain *chain, int stage, int field);
