// The CUDA side of plain.h.
#pragma once

typedef int Index;
#define EXTERN_C extern "C"

// The host tries both: blocks of 32 by 8 cells, and blocks of cells numbered across the whole box.
extern bool tiled;
enum { THREADS = 256, TILE_X = 32, TILE_Y = THREADS / TILE_X, MOST_BLOCKS = 2048 };

struct Range {
  int first;
  unsigned count;
};

#define NAME(i, first, last) i
#define RANGE(i, first, last) Range({first, unsigned((last) - (first) + 1)})

static inline __host__ __device__ unsigned pieces(unsigned count, unsigned each) {
  return (count + each - 1) / each;
}

template <class Body> __global__ void each_in_line(Range x, Body body) {
  unsigned i = blockIdx.x * THREADS + threadIdx.x;
  if (i < x.count) body(x.first + i);
}

template <class Body> __global__ void each_numbered(Range x, Range y, Range z, Body body) {
  unsigned cell = blockIdx.x * THREADS + threadIdx.x, j = cell / x.count;
  if (j < y.count) body(x.first + cell % x.count, y.first + j, z.first + blockIdx.y);
}

template <class Body> __global__ void each_tiled(Range x, Range y, Range z, Body body) {
  unsigned i = blockIdx.x * TILE_X + threadIdx.x, j = blockIdx.y * TILE_Y + threadIdx.y;
  if (i < x.count && j < y.count) body(x.first + i, y.first + j, z.first + blockIdx.z);
}

template <class Body> void launch(Range x, Body body) {
  each_in_line<<<pieces(x.count, THREADS), THREADS>>>(x, body);
}

template <class Body> void launch(Range x, Range y, Range z, Body body) {
  dim3 tiles(pieces(x.count, TILE_X), pieces(y.count, TILE_Y), z.count);
  if (tiled && tiles.y < 65536)
    each_tiled<<<tiles, dim3(TILE_X, TILE_Y)>>>(x, y, z, body);
  else
    each_numbered<<<dim3(pieces(x.count * y.count, THREADS), z.count), THREADS>>>(x, y, z, body);
}

#define CELLS_1(X, ...) launch(RANGE X, [=] __device__(int NAME X) { __VA_ARGS__; });
#define CELLS_2(X, Y, ...) CELLS_3(X, Y, (unused, 1, 1), __VA_ARGS__)
#define CELLS_3(X, Y, Z, ...)                                                                                \
  launch(RANGE X, RANGE Y, RANGE Z, [=] __device__(int NAME X, int NAME Y, int NAME Z) { __VA_ARGS__; });
#define ITEMS_1 CELLS_1
#define ITEMS_2 CELLS_2

// ---- Reductions

template <bool most> __device__ double combine(double a, double b) { return most ? fmax(a, b) : a + b; }

// Of all the block's threads. Only the first gets it.
template <bool most> __device__ double reduce_block(double value) {
  __shared__ double warps[THREADS / 32];
  for (int distance = 16; distance; distance /= 2)
    value = combine<most>(value, __shfl_down_sync(~0u, value, distance));
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
  __syncthreads();
  for (int warp = 1; warp < THREADS / 32 && !threadIdx.x; warp++) value = combine<most>(value, warps[warp]);
  return value;
}

template <bool most, class Term> __global__ void reduce_line(Range x, Term term, double *total) {
  double value = 0;
  for (unsigned i = blockIdx.x * THREADS + threadIdx.x; i < x.count; i += gridDim.x * THREADS)
    value = combine<most>(value, term(x.first + i));
  value = reduce_block<most>(value);
  if (threadIdx.x) return;
  if (most)
    atomicMax((long long *)total, __double_as_longlong(value));
  else
    atomicAdd(total, value);
}

template <bool most, class Term> double reduce(Range x, Term term) {
  static double *total, *result;
  if (!total) cudaMalloc(&total, sizeof *total), cudaMallocHost(&result, sizeof *result);
  cudaMemsetAsync(total, 0, sizeof *total);
  reduce_line<most><<<LESSER(pieces(x.count, THREADS), MOST_BLOCKS), THREADS>>>(x, term, total);
  cudaMemcpy(result, total, sizeof *result, cudaMemcpyDeviceToHost);
  return *result;
}

template <class Term, class Store> __global__ void sum_rows(Range x, Range y, Term term, Store store) {
  double sum = 0;
  for (unsigned i = threadIdx.x; i < x.count; i += THREADS) sum += term(x.first + i, y.first + blockIdx.x);
  sum = reduce_block<false>(sum);
  if (!threadIdx.x) store(y.first + blockIdx.x, sum);
}

#define SUM(X, term) result = reduce<false>(RANGE X, [=] __device__(int NAME X) { return term; });
#define MOST(X, term) result = reduce<true>(RANGE X, [=] __device__(int NAME X) { return term; });
#define ROW_SUMS(X, Y, term, store)                                                                          \
  sum_rows<<<RANGE Y.count, THREADS>>>(                                                                      \
      RANGE X, RANGE Y, [=] __device__(int NAME X, int NAME Y) { return term; },                             \
      [=] __device__(int NAME Y, double sum) { store; });
#define ADD(cell, value) atomicAdd(&cell, value)

// ---- Copies

template <class T> __global__ void transpose(T *__restrict__ to, const T *__restrict__ from, int nx, int ny) {
  __shared__ T tile[TILE_X][TILE_X + 1];
  int x = blockIdx.x * TILE_X, y = blockIdx.y * TILE_X, lane = threadIdx.x;
  for (int row = threadIdx.y; row < TILE_X; row += TILE_Y)
    if (x + lane < nx && y + row < ny) tile[row][lane] = from[x + lane + (y + row) * nx];
  __syncthreads();
  for (int row = threadIdx.y; row < TILE_X; row += TILE_Y)
    if (y + lane < ny && x + row < nx) to[y + lane + (x + row) * ny] = tile[lane][row];
}

#define TRANSPOSE(to, from)                                                                                  \
  transpose<<<dim3(pieces(nx, TILE_X), pieces(ny, TILE_X)), dim3(TILE_X, TILE_Y)>>>(&to(1, 1), &from(1, 1),  \
                                                                                    nx, ny);
#define COPY(to, from, bytes) cudaMemcpy(to, from, bytes, cudaMemcpyDefault);
