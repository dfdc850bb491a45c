// The report behind `weft run --profile`: time and memory traffic, by loop. It covers the whole process, and
// makes every launch wait for its device.
#pragma once

#include "runtime/device.h"

void profile_start(void);

// Ends the recording, and measures the bandwidth of each device that was used. The caller frees the text.
char *profile_report(Error *error);

// ---- For the runtime, around stages that run together. Only their tasks and surveys are read.

double profile_before(Queue *queue);
void profile_after(Queue *queue, double before, const Stage *stages, int count);
