// The column cases, one column at a time on the CPU and one thread a column on the GPU.
// Level k of a column is at k * up.
#include <assert.h>

#include "harness.h"

enum { MAX_LEVELS = 128 };

CELL real *column(Field f, Index i, Index j) { return f.cells + i * f.stride.x + j * f.stride.y; }

CELL void thomas(Index i, Index j, Index unused, Field values, Field weights) {
  (void)unused;
  real *restrict u = column(values, i, j);
  const real *restrict w = column(weights, i, j);
  Index up = values.stride.z;
  real upper[MAX_LEVELS], c = 0, d = 0;
  for (Index k = 0; k < values.n.z; k++) {
    real scale = 1 / (1 + 2 * w[k * up] + w[k * up] * c);
    upper[k] = c = -w[k * up] * scale;
    u[k * up] = d = (u[k * up] + w[k * up] * d) * scale;
  }
  for (Index k = values.n.z - 2; k >= 0; k--) u[k * up] = d = u[k * up] - upper[k] * d;
}

static void run_thomas(Job *job) {
  assert(job->n.z <= MAX_LEVELS);
  Field u = job->field[0], w = job->field[1];
  for (int step = 0; step < job->steps; step++) EACH_COLUMN(job->n, thomas, u, w);
}

CELL void advect(real *restrict tendency, const real *restrict stage, const real *restrict w,
                 const real *restrict position, const real *restrict forcing, Index up, Index w_up, Index n) {
  const real tau = (real)0.15;
  real c[MAX_LEVELS], d[MAX_LEVELS], last_c = 0, last_d = 0, lower = 0, below = 0;
  for (Index k = 0; k < n; k++) {
    Index p = k * up;
    real upper = 0, right = tau * position[p] + forcing[p] + tendency[p] - lower * (below - stage[p]);
    if (k + 1 < n) {
      upper = (w[(k + 1) * w_up] + w[(k + 1) * w_up + 1]) / 8;
      right -= upper * (stage[p + up] - stage[p]);
    }
    real scale = 1 / (tau - lower - upper - lower * last_c);
    c[k] = last_c = upper * scale;
    d[k] = last_d = (right - lower * last_d) * scale;
    lower = -upper, below = stage[p];
  }
  real solution = 0;
  for (Index k = n - 1; k >= 0; k--) {
    solution = d[k] - c[k] * solution;
    tendency[k * up] = tau * (solution - position[k * up]);
  }
}

typedef struct {
  Field f[5];
} Five;

static Five first_five(const Job *job) {
  assert(job->n.z <= MAX_LEVELS);
  Five five = {{job->field[0], job->field[1], job->field[2], job->field[3], job->field[4]}};
  return five;
}

CELL void vadv(Index i, Index j, Index unused, Five a) {
  (void)unused;
  advect(column(a.f[0], i, j), column(a.f[1], i, j), column(a.f[2], i, j), column(a.f[3], i, j),
         column(a.f[4], i, j), a.f[0].stride.z, a.f[2].stride.z, a.f[0].n.z);
}

static void run_vadv(Job *job) {
  Five fields = first_five(job);
  for (int step = 0; step < job->steps; step++) EACH_COLUMN(job->n, vadv, fields);
}

#define GRAV 9.81
#define CP 1004
#define LATENT 2.5e6
#define DT 60

CELL double pressure(double height) { return 1e5 * exp(-height / 8000); }
CELL double saturation(double T, double p) { return 380 / p * exp(17.27 * (T - 273.15) / (T - 35.86)); }
CELL double positive(double value) { return value > 0 ? value : 0; }

CELL void diffuse(real *line, Index up, Index n, const double *exchange, const double *mass) {
  double c[MAX_LEVELS], d[MAX_LEVELS], last_c = 0, last_d = 0;
  for (Index k = 0; k < n; k++) {
    double lower = exchange[k] / mass[k], upper = exchange[k + 1] / mass[k];
    double pivot = 1 + lower + upper + lower * last_c;
    c[k] = last_c = -upper / pivot;
    d[k] = last_d = (line[k * up] + lower * last_d) / pivot;
  }
  double solution = 0;
  for (Index k = n - 1; k >= 0; k--) line[k * up] = solution = d[k] - c[k] * solution;
}

CELL void mix(real *restrict heat, real *restrict vapour, Index up, Index n, const double *mass, double dz) {
  double exchange[MAX_LEVELS + 1];
  exchange[0] = exchange[n] = 0;
  for (Index k = 1; k < n; k++) {
    double stability = positive((heat[k * up] - heat[(k - 1) * up]) / dz);
    exchange[k] = 200 / (1 + 1000 * stability) * DT / (dz * dz) * (mass[k - 1] + mass[k]) / 2;
  }
  diffuse(heat, up, n, exchange, mass);
  diffuse(vapour, up, n, exchange, mass);
}

CELL void adjust(real *restrict heat, real *restrict vapour, real *restrict cloud, double height) {
  double T = *heat - GRAV / CP * height, p = pressure(height), condensed = -*cloud, change;
  if (*vapour + *cloud > saturation(T + LATENT / CP * condensed, p)) do {
      double warmed = T + LATENT / CP * condensed, qs = saturation(warmed, p);
      double slope = qs * 17.27 * (273.15 - 35.86) / ((warmed - 35.86) * (warmed - 35.86));
      change = (*vapour - condensed - qs) / (1 + LATENT / CP * slope);
      condensed += change;
    } while (fabs(change) > 1e-12);
  *heat += LATENT / CP * condensed, *vapour -= condensed, *cloud += condensed;
}

CELL double sediment(real *restrict cloud, real *restrict rain, Index up, Index n, const double *mass,
                     double dz) {
  double falling = 0;
  for (Index k = n - 1; k >= 0; k--) {
    double formed = positive(cloud[k * up] - 5e-4) * DT / (DT + 300);
    double held = (rain[k * up] + formed) * mass[k] + falling;
    double courant = 14 * pow(held / dz, 0.125) * DT / dz;
    falling = held * courant / (1 + courant);
    cloud[k * up] -= formed, rain[k * up] = (held - falling) / mass[k];
  }
  return falling;
}

CELL void physics(Index i, Index j, Index unused, Five a, const double *restrict mass, double dz) {
  (void)unused;
  real *heat = column(a.f[0], i, j), *vapour = column(a.f[1], i, j), *cloud = column(a.f[2], i, j);
  Index up = a.f[0].stride.z, n = a.f[0].n.z;
  mix(heat, vapour, up, n, mass, dz);
  for (Index k = 0; k < n; k++)
    adjust(heat + k * up, vapour + k * up, cloud + k * up, ((double)k + 0.5) * dz);
  *column(a.f[4], i, j) += sediment(cloud, column(a.f[3], i, j), up, n, mass, dz);
}

CELL void layer_mass(Index level, Index j, Index k, double *mass, double dz) {
  (void)j, (void)k;
  mass[level] = (pressure((double)level * dz) - pressure((double)(level + 1) * dz)) / GRAV;
}

static void run_physics(Job *job) {
  Five fields = first_five(job);
  double *mass = (double *)scratch(job, 0, sizeof(double) * MAX_LEVELS), dz = 6000.0 / (double)job->n.z;
  EACH(box(job->n.z, 1, 1), layer_mass, mass, dz);
  for (int step = 0; step < job->steps; step++) EACH_COLUMN(job->n, physics, fields, mass, dz);
}

CELL void sounding(Index i, Index j, Index k, Field heats, Field vapours) {
  real *heat = column(heats, i, j) + k * heats.stride.z, *vapour = column(vapours, i, j) + k * heats.stride.z;
  double height = ((double)k + 0.5) * 6000 / (double)heats.n.z, T = 298 - 0.0065 * height + 0.5 * *heat;
  double patch = cos(0.9 * (double)(i + 1)) * sin(0.7 * (double)(j + 1) + height / 1500);
  *heat = T + GRAV / CP * height;
  *vapour = (0.9 + 0.1 * *vapour + 0.4 * patch) * saturation(T, pressure(height));
}

static void start_physics(Job *job) {
  Field heat = job->field[0], vapour = job->field[1];
  EACH(box(job->n.x, job->n.y, job->n.z), sounding, heat, vapour);
}

const Case column_cases[] = {
    {"thomas", run_thomas, NULL},
    {"vadv", run_vadv, NULL},
    {"physics", run_physics, start_physics},
    {NULL, NULL, NULL},
};
