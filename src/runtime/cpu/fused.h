// The CPU's side of fusion, as DeviceOps describes it.
#pragma once

#include "runtime/device.h"

void cpu_fuse(Device *device, Chain *chain, const Options *options, Group *group);
bool cpu_foresee_group(Device *device, const GroupRun *run, Error *error);
bool cpu_run_group(Queue *queue, const GroupRun *run, Error *error);
