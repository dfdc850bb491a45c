// The stencil cases, one sweep for each loop. Those in weft/ say what each computes.
#include "harness.h"

static Box inner(Triple n, Index margin) {
  Index margin_z = n.z > 1 ? margin : 0;
  Box all = {{margin, margin, margin_z}, {n.x - margin, n.y - margin, n.z - margin_z}};
  return all;
}

CELL Index at(Index i, Index j, Index k, Triple n) { return i + n.x * (j + n.y * k); }

CELL real four_neighbours(const real *u, Index row) { return u[-1] + u[1] + u[-row] + u[row]; }

CELL void heat2d(Index i, Index j, Index k, const real *restrict u, real *restrict v, Triple n) {
  Index p = at(i, j, k, n);
  v[p] = u[p] + (real)0.2 * (four_neighbours(u + p, n.x) - 4 * u[p]);
}

CELL void heat3d(Index i, Index j, Index k, const real *restrict u, real *restrict v, Triple n) {
  Index p = at(i, j, k, n), plane = n.x * n.y;
  v[p] = u[p] + (real)0.1 * (four_neighbours(u + p, n.x) + u[p - plane] + u[p + plane] - 6 * u[p]);
}

CELL real nine_cells(const real *u, Index row, real centre, real side, real corner) {
  real corners = u[-row - 1] + u[-row + 1] + u[row - 1] + u[row + 1];
  return centre * u[0] + side * four_neighbours(u, row) + corner * corners;
}

CELL void box27(Index i, Index j, Index k, const real *restrict u, real *restrict v, Triple n) {
  const real centre = (real)0.2, face = (real)0.06, edge = (real)0.03, corner = (real)0.01;
  Index p = at(i, j, k, n), plane = n.x * n.y;
  v[p] = nine_cells(u + p - plane, n.x, face, edge, corner) + nine_cells(u + p, n.x, centre, face, edge) +
         nine_cells(u + p + plane, n.x, face, edge, corner);
}

#define REPEATED_STEP(name, cell)                                                                            \
  static void name(Job *job) {                                                                               \
    Triple n = job->n;                                                                                       \
    real *u = job->field[0].cells, *v = job->field[1].cells;                                                 \
    for (int step = 0; step < job->steps; step++) EACH(inner(n, 1), cell, u, v, n);                          \
  }

#define TIME_LOOP(name, cell)                                                                                \
  static void name(Job *job) {                                                                               \
    Triple n = job->n;                                                                                       \
    real *u = job->field[0].cells, *v = second_buffer(job, 0);                                               \
    for (int step = 0; step < job->steps; step++, swap(&u, &v)) EACH(inner(n, 1), cell, u, v, n);            \
  }

REPEATED_STEP(run_step2d, heat2d)
REPEATED_STEP(run_step3d, heat3d)
TIME_LOOP(run_heat2d, heat2d)
TIME_LOOP(run_heat3d, heat3d)
TIME_LOOP(run_box27, box27)

CELL real six_at(const real *u, Index d, Triple n) {
  return u[-d] + u[d] + u[-d * n.x] + u[d * n.x] + u[-d * n.x * n.y] + u[d * n.x * n.y];
}

CELL void wave(Index i, Index j, Index k, const real *restrict now, real *restrict before,
               const real *restrict courant2, Triple n) {
  Index p = at(i, j, k, n);
  const real *u = now + p;
  real laplacian = (real)(-205.0 / 24) * u[0] + (real)(8.0 / 5) * six_at(u, 1, n) +
                   (real)(-1.0 / 5) * six_at(u, 2, n) + (real)(8.0 / 315) * six_at(u, 3, n) +
                   (real)(-1.0 / 560) * six_at(u, 4, n);
  before[p] = 2 * u[0] - before[p] + courant2[p] * laplacian;
}

static void run_wave(Job *job) {
  Triple n = job->n;
  real *now = job->field[0].cells, *before = job->field[1].cells, *courant2 = job->field[2].cells;
  for (int step = 0; step < job->steps; step++, swap(&now, &before))
    EACH(inner(n, 4), wave, now, before, courant2, n);
}

CELL real periodic_laplacian(const real *f, Around a) {
  return f[a.row[1] + a.column[0]] + f[a.row[1] + a.column[2]] + f[a.row[0] + a.column[1]] +
         f[a.row[2] + a.column[1]] - 4 * f[a.row[1] + a.column[1]];
}

CELL void react(Around a, const real *restrict u, const real *restrict v, real *restrict new_u,
                real *restrict new_v) {
  const real diffuse_u = (real)0.16, diffuse_v = (real)0.08, feed = (real)0.04, kill = (real)0.05;
  Index p = a.row[1] + a.column[1];
  real rate = u[p] * v[p] * v[p];
  new_u[p] = u[p] + diffuse_u * periodic_laplacian(u, a) - rate + feed * (1 - u[p]);
  new_v[p] = v[p] + diffuse_v * periodic_laplacian(v, a) + rate - (feed + kill) * v[p];
}

static void run_reaction(Job *job) {
  real *u = job->field[0].cells, *v = job->field[1].cells;
  real *new_u = second_buffer(job, 0), *new_v = second_buffer(job, 1);
  for (int step = 0; step < job->steps; step++, swap(&u, &new_u), swap(&v, &new_v))
    EACH_AROUND(job->n, react, u, v, new_u, new_v);
}

// The source and both components of E share a sweep.
CELL void electric(Index i, Index j, Index k, real *restrict ex, real *restrict ey, const real *restrict hz,
                   real source, Triple n) {
  Index p = at(i, j, k, n);
  ex[p] = j ? ex[p] + (real)0.5 * (hz[p] - hz[p - n.x]) : source;
  if (i) ey[p + j] -= (real)0.5 * (hz[p] - hz[p - 1]);
}

CELL void magnetic(Index i, Index j, Index k, const real *restrict ex, const real *restrict ey,
                   real *restrict hz, Triple n) {
  Index p = at(i, j, k, n);
  hz[p] += (real)0.5 * (ex[p + n.x] - ex[p] - ey[p + j + 1] + ey[p + j]);
}

static void run_fdtd(Job *job) {
  Triple n = job->n;
  real *ex = job->field[0].cells, *ey = job->field[1].cells, *hz = job->field[2].cells;
  for (int step = 1; step <= job->steps; step++) {
    real source = (real)sin(0.1 * step);
    EACH(box(n.x, n.y, 1), electric, ex, ey, hz, source, n);
    EACH(box(n.x, n.y, 1), magnetic, ex, ey, hz, n);
  }
}

// The limited flux from a cell to the one `next` further on.
CELL real diffusive_flux(const real *f, Index next, Index row) {
  real flux = (4 * f[next] - four_neighbours(f + next, row)) - (4 * f[0] - four_neighbours(f, row));
  return flux * (f[next] - f[0]) > 0 ? 0 : flux;
}

// Fused by hand: recomputing the Laplacians and fluxes is faster than storing them.
CELL void hdiff(Index i, Index j, Index k, const real *restrict field, const real *restrict coeff,
                real *restrict out, Triple n) {
  Index p = at(i, j, k, n), row = n.x + 4;
  const real *f = field + i + 2 + row * (j + 2 + (n.y + 4) * k);
  out[p] = f[0] - coeff[p] * (diffusive_flux(f, 1, row) - diffusive_flux(f - 1, 1, row) +
                              diffusive_flux(f, row, row) - diffusive_flux(f - row, row, row));
}

static void run_hdiff(Job *job) {
  Triple n = job->n;
  real *f = job->field[0].cells, *coeff = job->field[1].cells, *out = job->field[2].cells;
  for (int step = 0; step < job->steps; step++) EACH(box(n.x, n.y, n.z), hdiff, f, coeff, out, n);
}

const Case stencil_cases[] = {
    {"step2d", run_step2d, NULL},     {"step3d", run_step3d, NULL},
    {"heat2d", run_heat2d, NULL},     {"heat3d", run_heat3d, NULL},
    {"box27", run_box27, NULL},       {"wave", run_wave, NULL},
    {"reaction", run_reaction, NULL}, {"fdtd", run_fdtd, NULL},
    {"hdiff", run_hdiff, NULL},       {NULL, NULL, NULL},
};
