// Hybrid Fortran's four cases, as examples/ has them. Each starts afresh, and leaves one number as its
// answer.
#include "harness.h"

static double read_back(const real *cell) {
  real value;
  copy(&value, cell, sizeof value);
  return value;
}

// A cube of n cells a side, with one layer of ghosts that indices count too.
CELL Index at(Index i, Index j, Index k, Index n) { return i + (n + 2) * (j + (n + 2) * k); }
static real *cube(Job *job, int slot) {
  size_t side = job->n.x + 2;
  return (real *)scratch(job, slot, sizeof(real) * side * side * side);
}

static Box between(Index first, Index end, Index first_z, Index end_z) {
  Box all = {{first, first, first_z}, {end, end, end_z}};
  return all;
}

CELL double exact(Index i, Index j, Index k, Index n, double amplitude) {
  double wave = 2 * M_PI / (double)n;
  return (1 - amplitude * cos(wave * ((double)i - 0.5))) * (1 - amplitude * cos(wave * ((double)j - 0.5))) *
         (1 - amplitude * cos(wave * ((double)k - 0.5))) / 8;
}

CELL void set_exact(Index i, Index j, Index k, real *f, Index n) { f[at(i, j, k, n)] = exact(i, j, k, n, 1); }

CELL double squared_error(Index i, Index j, Index k, const real *f, Index n, double amplitude) {
  double off = f[at(i + 1, j + 1, k + 1, n)] - exact(i + 1, j + 1, k + 1, n, amplitude);
  return off * off;
}

CELL void close_walls(Index a, Index b, Index k, real *f, Index n) {
  (void)k;
  f[at(0, a, b, n)] = f[at(1, a, b, n)], f[at(n + 1, a, b, n)] = f[at(n, a, b, n)];
  f[at(a, 0, b, n)] = f[at(a, 1, b, n)], f[at(a, n + 1, b, n)] = f[at(a, n, b, n)];
  f[at(a, b, 0, n)] = f[at(a, b, 1, n)], f[at(a, b, n + 1, n)] = f[at(a, b, n, n)];
}

CELL void spread(Index i, Index j, Index k, const real *restrict f, real *restrict next, Index n) {
  Index p = at(i, j, k, n), row = n + 2, plane = row * row;
  next[p] = 0.4 * f[p] + 0.1 * (f[p - 1] + f[p + 1] + f[p - row] + f[p + row] + f[p - plane] + f[p + plane]);
}

static void start_diffusion(Job *job) {
  real *f = cube(job, 0);
  Index n = job->n.x;
  EACH(between(1, n + 1, 1, n + 1), set_exact, f, n);
}

static void run_diffusion(Job *job) {
  real *f = cube(job, 0), *next = cube(job, 1);
  Index n = job->n.x;
  for (int step = 0; step < job->steps; step++, swap(&f, &next)) {
    EACH(between(1, n + 1, 0, 1), close_walls, f, n);
    EACH(between(1, n + 1, 1, n + 1), spread, f, next, n);
  }
  double *squares = (double *)scratch(job, 2, sizeof(double)), cells = (double)n * (double)n;
  double amplitude = exp(-0.4 * M_PI * M_PI * job->steps / cells);
  clear(squares, sizeof *squares);
  ADD_EACH(squares, box(n, n, n), squared_error, f, n, amplitude);
  copy(&job->answer, squares, sizeof *squares);
  job->answer = sqrt(job->answer / (cells * (double)n));
}

// One sweep finds the residual and writes the next iterate.
CELL double jacobi(Index i, Index j, Index k, const real *restrict u, real *restrict next, Index row,
                   real load) {
  (void)k;
  Index p = i + 1 + (j + 1) * row;
  real sides = u[p - 1] + u[p + 1] + u[p - row] + u[p + row];
  real corners = u[p - row - 1] + u[p - row + 1] + u[p + row - 1] + u[p + row + 1];
  real residual = load + (sides + corners - 8 * u[p]) * (1.0 / 3);
  next[p] = u[p] + residual * (3.0 / 8);
  return residual * residual;
}

static void run_poisson(Job *job) {
  Index n = job->n.x, row = n + 1;
  size_t bytes = sizeof(real) * row * row;
  real *u = (real *)scratch(job, 0, bytes), *next = (real *)scratch(job, 1, bytes), load = 1 / (real)(n * n);
  double squares, target = 0, *total = (double *)scratch(job, 2, sizeof squares);
  clear(u, bytes);
  for (;; swap(&u, &next)) {
    clear(total, sizeof squares);
    ADD_EACH(total, box(n - 1, n - 1, 1), jacobi, u, next, row, load);
    copy(&squares, total, sizeof squares);
    if (target == 0) target = 1e-6 * sqrt(squares);
    if (sqrt(squares) <= target) break;
  }
  job->answer = read_back(u + n / 2 * (row + 1));
}

enum { LANE = 256 }; // particles are laid out in rows of this many, since EACH shares out rows

CELL void place(Index i, Index j, Index k, real *restrict x, real *restrict y, double count) {
  (void)k;
  double n = (double)(i + j * LANE + 1), radius = 0.24 * sqrt((n - 0.5) / count);
  x[i + j * LANE] = 0.5 + radius * cos(n * M_PI * (3 - sqrt(5.0)));
  y[i + j * LANE] = 0.25 + radius * sin(n * M_PI * (3 - sqrt(5.0)));
}

// GCC joins the sine and cosine of one angle into a call that it cannot vectorise. On a GPU that call is a
// gain.
#ifdef __CUDACC__
CELL double cos_pi(double x) { return cos(M_PI * x); }
#else
CELL double cos_pi(double x) { return sin(M_PI * (x + 0.5)); }
#endif

CELL void push(Index i, Index j, Index k, real *restrict x, real *restrict y, double speed) {
  (void)k;
  Index p = i + j * LANE;
  double sin_x = sin(M_PI * x[p]), cos_x = cos_pi(x[p]), sin_y = sin(M_PI * y[p]), cos_y = cos_pi(y[p]);
  x[p] -= 0.01 * speed * sin_x * sin_x * sin_y * cos_y;
  y[p] += 0.01 * speed * sin_x * cos_x * sin_y * sin_y;
}

static void run_particles(Job *job) {
  Box rows = box(LANE, job->n.x / LANE, 1);
  real *x = (real *)scratch(job, 0, sizeof(real) * job->n.x),
       *y = (real *)scratch(job, 1, sizeof(real) * job->n.x);
  double count = (double)job->n.x;
  EACH(rows, place, x, y, count);
  for (int step = 0; step < job->steps; step++) {
    double speed = 2 * cos(M_PI * step * 0.01 / 8);
    EACH(rows, push, x, y, speed);
  }
  job->answer = read_back(x);
}

CELL bool in_warm_box(Index i, Index n) { return i >= n / 4 && i <= (3 * n + 3) / 4; }

CELL void set_warm_box(Index i, Index j, Index k, real *e, Index n) {
  e[at(i, j, k, n)] = in_warm_box(i, n) && in_warm_box(j, n) && in_warm_box(k, n) ? 300 : 0;
}

// The column physics, ported by hand to one cell, so that it runs along memory.
CELL void heat_up(Index i, Index j, Index k, real *e, Index n) {
  real value = e[at(i, j, k, n)] + 0.1, rate = k == 1 || k == n ? 0.01 : 0, outside = k == 1 ? 330 : 200;
  e[at(i, j, k, n)] = value - rate * (value - outside);
}

CELL void mix_inside(Index i, Index j, Index k, const real *restrict e, real *restrict next, Index n) {
  Index p = at(i, j, k, n), row = n + 2, below = k > 1 ? -row * row : 0, above = k < n ? row * row : 0;
  next[p] =
      e[p] + 0.13 * (e[p - 1] + e[p + 1] + e[p - row] + e[p + row] + e[p + below] + e[p + above] - 6 * e[p]);
}

CELL void mix_across(const real *e, real *next, Index low, Index step, Index n) {
  Index high = low + (n + 1) * step;
  next[low] = e[low] + 0.13 * (e[low + step] + e[high] - 2 * e[low]);
  next[high] = e[high] + 0.13 * (e[high - step] + e[low] - 2 * e[high]);
}

CELL void mix_sides(Index a, Index level, Index k, const real *restrict e, real *restrict next, Index n) {
  (void)k;
  if (a >= 1 && a <= n) mix_across(e, next, at(a, 0, level + 1, n), n + 2, n);
  mix_across(e, next, at(0, a, level + 1, n), 1, n);
}

static void start_weather(Job *job) {
  real *e = cube(job, 0);
  Index n = job->n.x;
  EACH(between(0, n + 2, 1, n + 1), set_warm_box, e, n);
}

static void run_weather(Job *job) {
  real *e = cube(job, 0), *next = cube(job, 1);
  Index n = job->n.x;
  for (int step = 0; step < job->steps; step++, swap(&e, &next)) {
    EACH(between(0, n + 2, 1, n + 1), heat_up, e, n);
    EACH(between(1, n + 1, 1, n + 1), mix_inside, e, next, n);
    EACH(box(n + 2, n, 1), mix_sides, e, next, n);
  }
  job->answer = read_back(e + n / 2 * (1 + (n + 2) * (n + 3)));
}

const Case application_cases[] = {
    {"diffusion3d", run_diffusion, start_diffusion},
    {"poisson", run_poisson, NULL},
    {"particles", run_particles, NULL},
    {"simple_weather", run_weather, start_weather},
    {NULL, NULL, NULL},
};
