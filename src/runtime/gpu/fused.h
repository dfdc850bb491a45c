// DeviceOps' fusion, for GPUs.
#pragma once

#include "runtime/device.h"

void gpu_fuse(Device *device, Chain *chain, const Options *options, Group *group);
bool gpu_foresee_group(Device *device, const GroupRun *run, Error *error);
bool gpu_run_group(Queue *queue, const GroupRun *run, Error *error);
void gpu_forget_group(Device *device, const Group *group);
