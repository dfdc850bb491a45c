// A CUDA program puts a weft kernel between two of its own, on its own stream and its own device memory.
//
//   nvcc stream.cu $(pkg-config --cflags --libs weft) -o stream && ./stream [heat.lua]
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <utility>
#include <weft.h>

constexpr int NX = 1000, NY = 700, STEPS = 40;
constexpr double ALPHA = 0.2;
constexpr int SKIPPED = 77;

static void check(weft_status status) {
  if (status == WEFT_OK) return;
  fprintf(stderr, "%s\n", weft_message());
  exit(1);
}

static void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  fprintf(stderr, "%s\n", cudaGetErrorString(status));
  exit(1);
}

// Each runs a block per row and a thread per cell.
__global__ void start(double *u, int pitch) {
  u[blockIdx.x * pitch + threadIdx.x] = sin(0.3 * blockIdx.x) + cos(0.01 * blockIdx.x * threadIdx.x);
}

__global__ void heat_step(double *next, const double *u, int pitch) {
  int i = blockIdx.x, j = threadIdx.x, at = i * pitch + j;
  bool inner = i > 0 && i < NX - 1 && j > 0 && j < NY - 1;
  next[at] =
      inner ? u[at] + ALPHA * (u[at - pitch] + u[at + pitch] + u[at - 1] + u[at + 1] - 4 * u[at]) : u[at];
}

__global__ void count_differences(int *wrong, const double *a, const double *b, int pitch) {
  int at = blockIdx.x * pitch + threadIdx.x;
  if (!(fabs(a[at] - b[at]) < 1e-12)) atomicAdd(wrong, 1);
}

int main(int argc, char **argv) {
  cudaStream_t stream;
  if (cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) != cudaSuccess) {
    puts("stream: there is no CUDA device");
    return SKIPPED;
  }
  double *cells;
  size_t row_bytes;
  int *wrong;
  check(cudaMallocPitch(&cells, &row_bytes, NY * sizeof(double), 3 * NX));
  check(cudaMallocManaged(&wrong, sizeof *wrong));
  *wrong = 0;
  int pitch = row_bytes / sizeof(double);
  double *expected = cells + NX * pitch, *spare = expected + NX * pitch;

  const int64_t extent[] = {NX, NY}, stride[] = {pitch, 1};
  weft_array u = weft_borrow_on("cuda", cells, WEFT_F64, 2, extent, stride);
  weft_value arguments[] = {weft_field(&u), weft_number(ALPHA), weft_integer(STEPS)};
  weft_context *weft;
  weft_call *heat;
  check(weft_open(&weft));
  check(weft_load_file(weft, argc > 1 ? argv[1] : "heat.lua"));
  check(weft_prepare(&heat, weft, "heat", nullptr, 3, arguments));
  check(weft_use_stream("cuda", stream));

  start<<<NX, NY, 0, stream>>>(expected, pitch);
  for (int step = 0; step < STEPS; step++, std::swap(expected, spare))
    heat_step<<<NX, NY, 0, stream>>>(spare, expected, pitch);

  // The stream alone keeps these three in order.
  start<<<NX, NY, 0, stream>>>(cells, pitch);
  check(weft_run(heat, 3, arguments, 0, nullptr));
  count_differences<<<NX, NY, 0, stream>>>(wrong, cells, expected, pitch);

  check(cudaStreamSynchronize(stream));
  printf("stream: %d of %d cells differ from the CUDA loop\n", *wrong, NX * NY);
  weft_release(heat);
  weft_close(weft);
  return *wrong > 0;
}
