// Lattice Boltzmann and miniWeather. Components are the slowest axis.
#include "harness.h"

CELL void collide(Around a, const real *restrict f, real *restrict next, Index plane) {
  real arrived[9], rho = 0, mx = 0, my = 0;
  UNROLL
  for (int q = 0; q < 9; q++) {
    int ex = q % 3 - 1, ey = q / 3 - 1;
    arrived[q] = f[q * plane + a.row[1 - ey] + a.column[1 - ex]];
    rho += arrived[q];
    if (ex) mx += (real)ex * arrived[q];
    if (ey) my += (real)ey * arrived[q];
  }
  real inverse = 1 / rho, ux = mx * inverse, uy = my * inverse, rest = 1 - (real)1.5 * (ux * ux + uy * uy);
  UNROLL
  for (int q = 0; q < 9; q++) {
    int ex = q % 3 - 1, ey = q / 3 - 1;
    real weight = (real)(4.0 / 9 / (1 << 2 * (ex * ex + ey * ey)));
    real along = (ex ? (real)ex * ux : 0) + (ey ? (real)ey * uy : 0);
    real equilibrium = weight * rho * (rest + along * (3 + (real)4.5 * along));
    next[q * plane + a.row[1] + a.column[1]] = arrived[q] + (real)1.2 * (equilibrium - arrived[q]);
  }
}

static void run_lbm(Job *job) {
  real *f = job->field[0].cells, *next = second_buffer(job, 0);
  Index plane = job->n.x * job->n.y;
  for (int step = 0; step < job->steps; step++, swap(&f, &next)) EACH_AROUND(job->n, collide, f, next, plane);
}

enum { DENS, UMOM, WMOM, RHOT };
#define GRAV 9.8
#define C0 27.5629410929725921
#define GAMMA 1.40027894002789401

typedef struct {
  real rho, rt, pressure;
} Air;

// States and fluxes have the same shape, and every pointer is to cell (0, 0), inside the halo.
typedef struct {
  Triple n;
  Index row, plane;
  real size;
  Air *cells, *faces;
  real *flux;
} Mesh;

CELL Air background(double height) {
  double pressure = 1e5 * pow(1 - GRAV * height / (300 * 1004), 1004.0 / 287);
  double rt = pow(pressure / C0, 1 / GAMMA);
  Air air = {(real)(rt / 300), (real)rt, (real)pressure};
  return air;
}

CELL void profile(Index i, Index j, Index k, Mesh m) {
  (void)j, (void)k;
  m.cells[i - 2] = background(((double)i - 1.5) * m.size);
  m.faces[i - 2] = background(((double)i - 2) * m.size);
}

CELL void wrap_ghosts(Index g, Index j, Index v, real *state, Mesh m) {
  real *s = state + j * m.row + v * m.plane;
  s[-1 - g] = s[m.n.x - 1 - g];
  s[m.n.x + g] = s[g];
}

CELL void wall_ghosts(Index i, Index g, Index k, real *state, Mesh m) {
  (void)k;
  Index j = g < 2 ? g - 2 : m.n.y + g - 2, inside = g < 2 ? 0 : m.n.y - 1;
  real *ghost = state + i + j * m.row, *edge = state + i + inside * m.row;
  ghost[DENS * m.plane] = edge[DENS * m.plane];
  ghost[UMOM * m.plane] = edge[UMOM * m.plane] / m.cells[inside].rho * m.cells[j].rho;
  ghost[WMOM * m.plane] = 0;
  ghost[RHOT * m.plane] = edge[RHOT * m.plane];
}

// `open` is 0 at a wall, else 1.
CELL void fluxes(real *restrict out, const real *restrict s, Index next, Index plane, Air air, int normal,
                 real nu, real open) {
#define VALUE(v) ((7 * (AT(v, -1) + AT(v, 0)) - (AT(v, -2) + AT(v, 1))) * (real)(1.0 / 12))
#define THIRD(v) (3 * (AT(v, -1) - AT(v, 0)) + (AT(v, 1) - AT(v, -2)))
#define AT(v, cell) s[(v)*plane + (cell)*next]
  real rho = VALUE(DENS) + air.rho, rt = VALUE(RHOT) + air.rt, mu = VALUE(UMOM), mw = open * VALUE(WMOM);
  real speed = (normal == UMOM ? mu : mw) / rho, pressure = (real)(C0 * pow(rt, GAMMA)) - air.pressure;
  out[DENS * plane] = speed * rho + nu * open * THIRD(DENS);
  out[UMOM * plane] = speed * mu + (normal == UMOM ? pressure : 0) + nu * THIRD(UMOM);
  out[WMOM * plane] = speed * mw + (normal == WMOM ? pressure : 0) + nu * THIRD(WMOM);
  out[RHOT * plane] = speed * rt + nu * THIRD(RHOT);
}

CELL void flux_x(Index i, Index j, Index k, const real *s, real nu, Mesh m) {
  (void)k;
  fluxes(m.flux + i + j * m.row, s + i + j * m.row, 1, m.plane, m.cells[j], UMOM, nu, 1);
}

CELL void flux_y(Index i, Index j, Index k, const real *s, real nu, Mesh m) {
  (void)k;
  real open = j > 0 && j < m.n.y ? 1 : 0;
  fluxes(m.flux + i + j * m.row, s + i + j * m.row, m.row, m.plane, m.faces[j], WMOM, nu, open);
}

// `out` may be `start` or `s`, so a cell reads all that it needs before it writes.
typedef struct {
  real *out;
  const real *start, *s;
} States;

CELL void advance(Index i, Index j, Index k, States states, Index next, real h, Mesh m) {
  (void)k;
  real *out = states.out;
  const real *start = states.start, *s = states.s;
  Index p = i + j * m.row;
  real rate = h / m.size;
#define ADVANCED(v)                                                                                          \
  (start[p + (v)*m.plane] - rate * (m.flux[p + (v)*m.plane + next] - m.flux[p + (v)*m.plane]))
  real rho = ADVANCED(DENS), mu = ADVANCED(UMOM), mw = ADVANCED(WMOM), rt = ADVANCED(RHOT);
  if (next != 1) mw -= h * (real)GRAV * s[p];
  out[p + DENS * m.plane] = rho, out[p + UMOM * m.plane] = mu;
  out[p + WMOM * m.plane] = mw, out[p + RHOT * m.plane] = rt;
}

static void stage(bool along_x, real *out, const real *start, real *s, real h, Mesh m) {
  real nu = (real)0.05 * m.size / (16 * h);
  States states = {out, start, s};
  if (along_x) {
    EACH(box(2, m.n.y, 4), wrap_ghosts, s, m);
    EACH(box(m.n.x + 1, m.n.y, 1), flux_x, s, nu, m);
    EACH(box(m.n.x, m.n.y, 1), advance, states, 1, h, m);
  } else {
    EACH(box(m.n.x, 4, 1), wall_ghosts, s, m);
    EACH(box(m.n.x, m.n.y + 1, 1), flux_y, s, nu, m);
    EACH(box(m.n.x, m.n.y, 1), advance, states, m.row, h, m);
  }
}

static void run_miniweather(Job *job) {
  Mesh m;
  m.n = job->n, m.row = m.n.x + 4, m.plane = m.row * (m.n.y + 4), m.size = 10000 / (real)m.n.y;
  Index origin = 2 * m.row + 2;
  real *s = job->field[0].cells + origin, *work = second_buffer(job, 0) + origin;
  m.flux = (real *)scratch(job, 1, sizeof(real) * 4 * m.plane) + origin;
  m.cells = (Air *)scratch(job, 2, sizeof(Air) * (m.n.y + 4)) + 2;
  m.faces = (Air *)scratch(job, 3, sizeof(Air) * (m.n.y + 4)) + 2;
  EACH(box(m.n.y + 4, 1, 1), profile, m);
  real dt = (real)1.5 * m.size / 450;
  for (int sweep = 0; sweep < 2 * job->steps; sweep++) {
    bool along_x = sweep % 4 == 0 || sweep % 4 == 3;
    stage(along_x, work, s, s, dt / 3, m);
    stage(along_x, work, s, work, dt / 2, m);
    stage(along_x, s, s, work, dt, m);
  }
}

const Case flow_cases[] = {
    {"lbm", run_lbm, NULL}, {"miniweather", run_miniweather, NULL}, {NULL, NULL, NULL}};
