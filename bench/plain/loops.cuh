// The CUDA side of loops.h.
#pragma once

#include <algorithm>

// The harness tries several.
struct Shape {
  dim3 block;
  bool marching; // a thread takes MARCH cells along the slowest axis
};

extern Shape shape;
enum { MARCH = 4 };

// Threads count from cell 0 along x, so that warps stay aligned with memory.
template <auto cell, class... Args> __global__ void each_cell(Box all, Args... args) {
  Index i = blockIdx.x * blockDim.x + threadIdx.x;
  Index j = all.first.y + blockIdx.y * blockDim.y + threadIdx.y;
  Index k = all.first.z + blockIdx.z * blockDim.z + threadIdx.z;
  if (i >= all.first.x && i < all.end.x && j < all.end.y && k < all.end.z) cell(i, j, k, args...);
}

// Only on a kernel's own parameters does `restrict` let a thread's cells share their loads.
template <class T> struct Unaliased { typedef T Type; };
template <class T> struct Unaliased<T *> { typedef T *restrict Type; };

template <auto cell, bool along_z, class... Args>
__global__ void march_cells(Box all, typename Unaliased<Args>::Type... args) {
  Index i = blockIdx.x * blockDim.x + threadIdx.x;
  Index j = all.first.y + (blockIdx.y * blockDim.y + threadIdx.y) * (along_z ? 1 : MARCH);
  Index k = all.first.z + (blockIdx.z * blockDim.z + threadIdx.z) * (along_z ? MARCH : 1);
  if (i < all.first.x || i >= all.end.x || j >= all.end.y || k >= all.end.z) return;
  Index left = along_z ? all.end.z - k : all.end.y - j;
  if (left >= MARCH) {
    UNROLL
    for (int n = 0; n < MARCH; n++) cell(i, j + n * !along_z, k + n * along_z, args...);
  } else {
#pragma unroll 1
    for (int n = 0; n < left; n++) cell(i, j + n * !along_z, k + n * along_z, args...);
  }
}

template <auto cell, class... Args> __global__ void each_around(Triple n, Args... args) {
  Index i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
  if (i < n.x && j < n.y) cell(around(i ? i - 1 : n.x - 1, i, i + 1 < n.x ? i + 1 : 0, j, n), args...);
}

// Each thread takes several cells, each warp adds by shuffles, and each block makes one atomic addition.
template <auto cell, class... Args> __global__ void add_each(double *total, Box all, Args... args) {
  __shared__ double warps[32];
  double sum = 0;
  for (Index j = blockIdx.y * blockDim.y + threadIdx.y; j < all.end.y; j += gridDim.y * blockDim.y)
    for (Index i = blockIdx.x * blockDim.x + threadIdx.x; i < all.end.x; i += gridDim.x * blockDim.x)
      sum += cell(i, j, blockIdx.z, args...);
  for (int distance = 16; distance; distance /= 2) sum += __shfl_down_sync(~0u, sum, distance);
  unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
  if (thread % 32 == 0) warps[thread / 32] = sum;
  __syncthreads();
  if (thread) return;
  for (unsigned warp = 1; warp < blockDim.x * blockDim.y / 32; warp++) sum += warps[warp];
  atomicAdd(total, sum);
}

// The same number of threads, without the axes that the loop lacks.
static inline dim3 block_for(Index ny, Index nz) {
  dim3 b = shape.block;
  if (ny == 1) return dim3(b.x * b.y * b.z);
  return nz == 1 ? dim3(b.x, b.y * b.z) : b;
}

static inline dim3 grid_for(Box all, dim3 b) {
  return dim3((all.end.x + b.x - 1) / b.x, (all.end.y - all.first.y + b.y - 1) / b.y,
              (all.end.z - all.first.z + b.z - 1) / b.z);
}

template <auto cell, class... Args> void launch_each(Box all, Args... args) {
  dim3 block = block_for(all.end.y, all.end.z);
  each_cell<cell><<<grid_for(all, block), block>>>(all, args...);
}

template <auto cell, class... Args> void launch_cells(Box all, Args... args) {
  if (!shape.marching) return launch_each<cell>(all, args...);
  dim3 b = block_for(all.end.y, all.end.z);
  if (all.end.z > 1)
    march_cells<cell, true, Args...><<<grid_for(all, dim3(b.x, b.y, b.z * MARCH)), b>>>(all, args...);
  else
    march_cells<cell, false, Args...><<<grid_for(all, dim3(b.x, b.y * MARCH)), b>>>(all, args...);
}

template <auto cell, class... Args> void launch_around(Triple n, Args... args) {
  dim3 block = block_for(n.y, 1);
  each_around<cell><<<grid_for(box(n.x, n.y, 1), block), block>>>(n, args...);
}

template <auto cell, class... Args> void launch_add(double *total, Box all, Args... args) {
  const unsigned enough_blocks = 16384;
  dim3 block = block_for(all.end.y, 1), grid = grid_for(all, block);
  grid.x = std::min(grid.x, enough_blocks);
  grid.y = std::min(grid.y, std::max(1u, enough_blocks / grid.x / grid.z));
  add_each<cell><<<grid, block>>>(total, all, args...);
}

#define EACH(box, cell, ...) launch_cells<cell>(box, __VA_ARGS__)
#define EACH_COLUMN(n, column, ...) launch_each<column>(box((n).x, (n).y, 1), __VA_ARGS__)
#define EACH_AROUND(n, cell, ...) launch_around<cell>(n, __VA_ARGS__)
#define ADD_EACH(total, box, cell, ...) launch_add<cell>(total, box, __VA_ARGS__)
