// Holds what weft assumes of HIP to HIP's own headers. It passes by compiling.
#include "runtime/gpu/driver.h"
#include "runtime/gpu/hip.h"

#include <assert.h>
#include <hip/hip_runtime_api.h>

// This warning allows any pointer for another, but no other change to a function's parameters or result.
#pragma GCC diagnostic error "-Wcast-function-type"
#define X(field, cuda, hip, parameters) .field = (int(*) parameters)hip,
const GpuDriver shared_calls = {GPU_DRIVER_CALLS(X)};
#undef X
#define X(name, result, parameters) result(*const checked_##name) parameters = (result(*) parameters)name;
HIP_CALLS(X)
#undef X

#define SAME_NUMBER(ours, theirs) static_assert((int)(ours) == (int)(theirs), #ours)
SAME_NUMBER(GPU_OUT_OF_MEMORY, hipErrorOutOfMemory);
SAME_NUMBER(GPU_NO_CONTEXT, hipErrorInvalidContext);
SAME_NUMBER(GPU_NOT_READY, hipErrorNotReady);
SAME_NUMBER(GPU_EVENT_UNTIMED, hipEventDisableTiming);
SAME_NUMBER(GPU_POOL_PINNED, hipMemAllocationTypePinned);
SAME_NUMBER(GPU_POOL_ON_DEVICE, hipMemLocationTypeDevice);
SAME_NUMBER(GPU_POOL_RELEASE_THRESHOLD, hipMemPoolAttrReleaseThreshold);
SAME_NUMBER(GPU_POINTER_ON_DEVICE, HIP_POINTER_ATTRIBUTE_DEVICE_POINTER);
SAME_NUMBER(HIP_HOST_PORTABLE, hipHostMallocPortable);
SAME_NUMBER(HIP_HOST_MAPPED, hipHostMallocMapped);
SAME_NUMBER(HIP_HOST_COHERENT, hipHostMallocCoherent);

SAME_NUMBER(sizeof(GpuPoolProperties), sizeof(hipMemPoolProps));
SAME_NUMBER(offsetof(GpuPoolProperties, location_type), offsetof(hipMemPoolProps, location.type));
SAME_NUMBER(offsetof(GpuPoolProperties, location), offsetof(hipMemPoolProps, location.id));

static_assert(sizeof(HipProperties) >= sizeof(hipDeviceProp_t), "room for all the properties");
SAME_NUMBER(offsetof(HipProperties, shared_bytes), offsetof(hipDeviceProp_t, sharedMemPerBlock));
SAME_NUMBER(offsetof(HipProperties, lanes), offsetof(hipDeviceProp_t, warpSize));
SAME_NUMBER(offsetof(HipProperties, processors), offsetof(hipDeviceProp_t, multiProcessorCount));
SAME_NUMBER(offsetof(HipProperties, cache_bytes), offsetof(hipDeviceProp_t, l2CacheSize));
SAME_NUMBER(offsetof(HipProperties, architecture), offsetof(hipDeviceProp_t, gcnArchName));
