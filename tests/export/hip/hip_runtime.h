// What exported HIP source uses of HIP, under CUDA's names, so that nvcc can build it for an NVIDIA GPU.
// HIP 5 has such a header of its own, but that does not compile with CUDA 13.
#pragma once

#define hipSuccess cudaSuccess
#define hipGetLastError cudaGetLastError
#define hipFree cudaFree
#define hipFreeAsync cudaFreeAsync
#define hipMallocAsync cudaMallocAsync
#define hipMemcpy cudaMemcpy
#define hipMemcpyAsync cudaMemcpyAsync
#define hipMemcpyDeviceToDevice cudaMemcpyDeviceToDevice
#define hipMemcpyDeviceToHost cudaMemcpyDeviceToHost
#define hipMemcpyHostToDevice cudaMemcpyHostToDevice
#define hipMemsetAsync cudaMemsetAsync

#define __shfl(x, lane) __shfl_sync(~0u, x, lane)
#define __shfl_up(x, by) __shfl_up_sync(~0u, x, by)
#define __shfl_down(x, by) __shfl_down_sync(~0u, x, by)
