// The cases that reduce. Pi, N-body and the histogram need a different shape on each device.
#include "harness.h"

// The dot products stay in device memory, so the host never waits for one.
typedef struct {
  real *u, *p, *r, *w; // p has a halo, and points inside it
  Index nx;
} Krylov;

CELL double cg_begin(Index i, Index j, Index k, Krylov s, const real *b) {
  (void)k;
  Index at = i + j * s.nx;
  real value = b[at];
  s.u[at] = 0, s.r[at] = s.p[at + 2 * j] = value;
  return value * value;
}

CELL double cg_apply(Index i, Index j, Index k, Krylov s) {
  (void)k;
  const real *p = s.p + i + j * (s.nx + 2);
  real centre = p[0], w = 4 * centre - (p[-1] + p[1] + p[-s.nx - 2] + p[s.nx + 2]);
  s.w[i + j * s.nx] = w;
  return centre * w;
}

typedef struct {
  double rr, pw;
} Dots;

// The ratio of two sums. A CPU divides once, before the loop; a GPU thread divides for itself.
typedef struct {
  const double *top, *bottom;
  real value;
} Quotient;

#ifdef __CUDACC__
static Quotient quotient(const double *top, const double *bottom) { return {top, bottom, 0}; }
CELL real value_of(Quotient q) { return (real)(*q.top / *q.bottom); }
#else
static Quotient quotient(const double *top, const double *bottom) {
  return (Quotient){.value = (real)(*top / *bottom)};
}
CELL real value_of(Quotient q) { return q.value; }
#endif

CELL double cg_descend(Index i, Index j, Index k, Krylov s, Quotient step) {
  (void)k;
  Index at = i + j * s.nx;
  real alpha = value_of(step), u = s.u[at] + alpha * s.p[at + 2 * j], r = s.r[at] - alpha * s.w[at];
  s.u[at] = u, s.r[at] = r;
  return r * r;
}

CELL void cg_turn(Index i, Index j, Index k, Krylov s, Quotient beta) {
  (void)k;
  Index at = i + j * s.nx;
  s.p[at + 2 * j] = s.r[at] + value_of(beta) * s.p[at + 2 * j];
}

static void run_cg(Job *job) {
  Box cells = box(job->n.x, job->n.y, 1);
  size_t bytes = sizeof(real) * (job->n.x + 2) * (job->n.y + 2), dot_bytes = sizeof(Dots) * (job->steps + 1);
  Krylov s = {job->field[0].cells, (real *)scratch(job, 0, bytes) + job->n.x + 3,
              (real *)scratch(job, 1, bytes), (real *)scratch(job, 2, bytes), job->n.x};
  const real *b = job->field[1].cells;
  Dots *dots = (Dots *)scratch(job, 3, dot_bytes);
  clear(dots, dot_bytes);
  ADD_EACH(&dots[0].rr, cells, cg_begin, s, b);
  for (int n = 0; n < job->steps; n++) {
    ADD_EACH(&dots[n].pw, cells, cg_apply, s);
    Quotient alpha = quotient(&dots[n].rr, &dots[n].pw);
    ADD_EACH(&dots[n + 1].rr, cells, cg_descend, s, alpha);
    Quotient beta = quotient(&dots[n + 1].rr, &dots[n].rr);
    EACH(cells, cg_turn, s, beta);
  }
}

CELL double midpoint(int i, Index j, Index k, double h) {
  (void)j, (void)k;
  double t = (i + 0.5) * h;
  return 4 / (1 + t * t);
}

enum { BINS = 64 };
#define SOFTENING ((real)1e-3)

#ifdef __CUDACC__

static double integrate(Job *job, double h) {
  double sum, *total = (double *)scratch(job, 0, sizeof sum);
  clear(total, sizeof sum);
  ADD_EACH(total, box(job->n.x, 1, 1), midpoint, h);
  copy(&sum, total, sizeof sum);
  return sum;
}

struct alignas(4 * sizeof(real)) Body {
  real x, y, z, mass;
};

// A block stages the other bodies through shared memory, a tile at a time. Padding has no mass.
static __global__ void attract_tiled(const real *restrict b, real *restrict pull, int n) {
  extern __shared__ Body tile[];
  int i = blockIdx.x * blockDim.x + threadIdx.x, own = min(i, n - 1);
  real x = b[own], y = b[n + own], z = b[2 * n + own], ax = 0, ay = 0, az = 0;
  for (int first = 0; first < n; first += blockDim.x) {
    int j = first + threadIdx.x;
    tile[threadIdx.x] = j < n ? Body{b[j], b[n + j], b[2 * n + j], b[3 * n + j]} : Body{};
    __syncthreads();
#pragma unroll 16
    for (int t = 0; t < blockDim.x; t++) {
      Body other = tile[t];
      real dx = other.x - x, dy = other.y - y, dz = other.z - z;
      real inverse = rsqrt(SOFTENING + dx * dx + dy * dy + dz * dz);
      real strength = other.mass * inverse * inverse * inverse;
      ax += strength * dx, ay += strength * dy, az += strength * dz;
    }
    __syncthreads();
  }
  if (i < n) pull[i] = ax, pull[n + i] = ay, pull[2 * n + i] = az;
}

static void attract(const real *bodies, real *pull, Index n) {
  unsigned threads = block_for(1, 1).x;
  attract_tiled<<<(n + threads - 1) / threads, threads, threads * sizeof(Body)>>>(bodies, pull, n);
}

static __global__ void count_by_block(const real *restrict samples, real *counts, int n) {
  __shared__ unsigned bins[BINS];
  if (threadIdx.x < BINS) bins[threadIdx.x] = 0;
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    atomicAdd(&bins[(int)(samples[i] * BINS)], 1);
  __syncthreads();
  if (threadIdx.x < BINS) atomicAdd(&counts[threadIdx.x], (real)bins[threadIdx.x]);
}

static void count(const real *samples, real *counts, Index n) {
  unsigned threads = block_for(1, 1).x;
  count_by_block<<<std::min(n / (4 * threads) + 1, 8192u), threads>>>(samples, counts, n);
}

#else

static double integrate(Job *job, double h) {
  int n = (int)job->n.x;
  double sum = 0;
#pragma omp parallel for simd reduction(+ : sum)
  for (int i = 0; i < n; i++) sum += midpoint(i, 0, 0, h);
  return sum;
}

static void attract(const real *b, real *pull, Index n) {
#pragma omp parallel for
  for (Index i = 0; i < n; i++) {
    real x = b[i], y = b[n + i], z = b[2 * n + i], ax = 0, ay = 0, az = 0;
#pragma omp simd reduction(+ : ax, ay, az)
    for (Index j = 0; j < n; j++) {
      real dx = b[j] - x, dy = b[n + j] - y, dz = b[2 * n + j] - z;
      real r2 = SOFTENING + dx * dx + dy * dy + dz * dz;
      real inverse = 1 / _Generic(r2, float : sqrtf, double : sqrt)(r2);
      real strength = b[3 * n + j] * inverse * inverse * inverse;
      ax += strength * dx, ay += strength * dy, az += strength * dz;
    }
    pull[i] = ax, pull[n + i] = ay, pull[2 * n + i] = az;
  }
}

static void count(const real *samples, real *counts, Index n) {
  long bins[BINS] = {0};
#pragma omp parallel for reduction(+ : bins)
  for (Index i = 0; i < n; i++) bins[(int)(samples[i] * BINS)]++;
  for (int bin = 0; bin < BINS; bin++) counts[bin] += (real)bins[bin];
}

#endif

static void run_pi(Job *job) {
  double h = 1 / (double)job->n.x;
  for (int step = 0; step < job->steps; step++) job->answer = integrate(job, h) * h;
}

static void run_nbody(Job *job) {
  for (int step = 0; step < job->steps; step++) attract(job->field[0].cells, job->field[1].cells, job->n.x);
}

static void run_histogram(Job *job) {
  for (int step = 0; step < job->steps; step++) count(job->field[0].cells, job->field[1].cells, job->n.x);
}

const Case sum_cases[] = {
    {"cg", run_cg, NULL},       {"pi", run_pi, NULL},
    {"nbody", run_nbody, NULL}, {"histogram", run_histogram, NULL},
    {NULL, NULL, NULL},
};
