"""Numba: parallel loops with fast math. Inner loops count from zero over slices, so that they vectorise."""

import math

import host
import numba
import numpy as np
import physics
from numba import prange
from physics import C0, DENS, GAMMA, GRAV, OMEGA, RHOT, TAU, UMOM, WMOM

parallel = numba.njit(parallel=True, fastmath=True, error_model="numpy")
serial = numba.njit(fastmath=True, error_model="numpy")
inline = numba.njit(fastmath=True, error_model="numpy", forceinline=True)
gray_scott = inline(physics.gray_scott)


@parallel
def heat2d(u, v, steps):
    alpha, four = u.dtype.type(0.2), u.dtype.type(4)
    for _ in range(steps):
        for j in prange(u.shape[0] - 2):
            south, row, north, out = u[j], u[j + 1], u[j + 2], v[j + 1]
            for i in range(row.size - 2):
                around = row[i] + row[i + 2] + south[i + 1] + north[i + 1]
                out[i + 1] = row[i + 1] + alpha * (around - four * row[i + 1])
        u, v = v, u


@parallel
def heat3d(u, v, steps):
    alpha, six = u.dtype.type(0.1), u.dtype.type(6)
    for _ in range(steps):
        for k in prange(u.shape[0] - 2):
            below, plane, above, out = u[k], u[k + 1], u[k + 2], v[k + 1]
            for j in range(1, u.shape[1] - 1):
                for i in range(u.shape[2] - 2):
                    level = plane[j, i] + plane[j, i + 2] + plane[j - 1, i + 1] + plane[j + 1, i + 1]
                    centre = plane[j, i + 1]
                    out[j, i + 1] = centre + alpha * (
                        level + below[j, i + 1] + above[j, i + 1] - six * centre
                    )
        u, v = v, u


@inline
def nine_cells(p, j, i, centre, side, corner):
    sides = p[j + 1, i] + p[j + 1, i + 2] + p[j, i + 1] + p[j + 2, i + 1]
    return (
        centre * p[j + 1, i + 1]
        + side * sides
        + corner * (p[j, i] + p[j, i + 2] + p[j + 2, i] + p[j + 2, i + 2])
    )


@parallel
def box27(u, v, steps):
    centre, face, edge, corner = physics.BOX_WEIGHTS
    for _ in range(steps):
        for k in prange(u.shape[0] - 2):
            below, plane, above, out = u[k], u[k + 1], u[k + 2], v[k + 1]
            for j in range(u.shape[1] - 2):
                for i in range(u.shape[2] - 2):
                    outer = nine_cells(below, j, i, face, edge, corner) + nine_cells(
                        above, j, i, face, edge, corner
                    )
                    out[j + 1, i + 1] = outer + nine_cells(plane, j, i, centre, face, edge)
        u, v = v, u


def stepped(kernel):
    def case(job, u):
        v = host.copy(u)
        return lambda: (kernel(u, v, job.steps), [u])[1]

    return case


@inline
def six_at(u, k, j, i, d):
    return u[k, j, i - d] + u[k, j, i + d] + u[k, j - d, i] + u[k, j + d, i] + u[k - d, j, i] + u[k + d, j, i]


@parallel
def wave_step(now, before, courant2, weights):
    w0, w1, w2, w3, w4 = weights
    for plane in prange(now.shape[0] - 8):
        k = np.int64(plane) + 4
        for j in range(4, now.shape[1] - 4):
            for first in range(now.shape[2] - 8):
                i = first + 4
                near = w0 * now[k, j, i] + w1 * six_at(now, k, j, i, 1) + w2 * six_at(now, k, j, i, 2)
                laplacian = near + w3 * six_at(now, k, j, i, 3) + w4 * six_at(now, k, j, i, 4)
                before[k, j, i] = (
                    now[k, j, i] + now[k, j, i] - before[k, j, i] + courant2[k, j, i] * laplacian
                )


def wave(job, now, before, courant2):
    weights = tuple(np.array([3 * physics.WAVE_WEIGHTS[0], *physics.WAVE_WEIGHTS[1:]], job.dtype))

    def run():
        for _ in range(job.steps // 2):
            wave_step(now, before, courant2, weights)
            wave_step(before, now, courant2, weights)
        return now, before

    return run


@inline
def react(u, v, new_u, new_v, south, j, north, west, i, east):
    laplacian_u = u[j, west] + u[j, east] + u[south, i] + u[north, i] - 4 * u[j, i]
    laplacian_v = v[j, west] + v[j, east] + v[south, i] + v[north, i] - 4 * v[j, i]
    new_u[j, i], new_v[j, i] = gray_scott(u[j, i], v[j, i], laplacian_u, laplacian_v)


@parallel
def reaction_step(u, v, new_u, new_v):
    ny, nx = u.shape
    for j in prange(ny):
        south, north = (np.int64(j) - 1) % ny, (np.int64(j) + 1) % ny
        react(u, v, new_u, new_v, south, j, north, nx - 1, 0, 1)
        for i in range(nx - 2):
            react(u, v, new_u, new_v, south, j, north, i, i + 1, i + 2)
        react(u, v, new_u, new_v, south, j, north, nx - 2, nx - 1, 0)


def reaction(job, u, v):
    spare_u, spare_v = host.copy(u), host.copy(v)

    def run():
        for _ in range(job.steps // 2):
            reaction_step(u, v, spare_u, spare_v)
            reaction_step(spare_u, spare_v, u, v)
        return u, v

    return run


@parallel
def fdtd(ex, ey, hz, steps):
    ny, nx = hz.shape
    for step in range(1, steps + 1):
        for j in prange(ny):
            for i in range(nx - 1):
                ey[j, i + 1] -= 0.5 * (hz[j, i + 1] - hz[j, i])
            if j == 0:
                ex[0] = math.sin(0.1 * step)
            else:
                row, here, south = ex[j], hz[j], hz[np.int64(j) - 1]
                for i in range(nx):
                    row[i] += 0.5 * (here[i] - south[i])
        for j in prange(ny):
            for i in range(nx):
                hz[j, i] += 0.5 * (ex[j + 1, i] - ex[j, i] - ey[j, i + 1] + ey[j, i])
    return ex, ey, hz


@inline
def limited(flux, slope):
    return 0.0 if flux * slope > 0 else flux


@parallel
def hdiff(field, coeff, out):
    """A ring of three rows of the Laplacian stays in cache."""
    nz, ny, nx = out.shape
    for k in prange(nz):
        f, ring = field[k], np.empty((3, nx + 2))
        for j in range(ny + 2):
            north = ring[j % 3]
            for i in range(nx + 2):
                north[i] = 4 * f[j + 1, i + 1] - (
                    f[j + 1, i] + f[j + 1, i + 2] + f[j, i + 1] + f[j + 2, i + 1]
                )
            if j < 2:
                continue
            south, lap = ring[(j - 2) % 3], ring[(j - 1) % 3]
            for i in range(nx):
                centre, here = f[j, i + 2], lap[i + 1]
                across = limited(lap[i + 2] - here, f[j, i + 3] - centre) - limited(
                    here - lap[i], centre - f[j, i + 1]
                )
                up = limited(north[i + 1] - here, f[j + 1, i + 2] - centre)
                down = limited(here - south[i + 1], centre - f[j - 1, i + 2])
                out[k, j - 2, i] = centre - coeff[k, j - 2, i] * (across + up - down)
    return (out,)


@parallel
def vadv(tendency, stage, w, position, forcing):
    """A whole row of columns goes down and up together, so that the loops along x vectorise."""
    nz, ny, nx = tendency.shape
    for j in prange(ny):
        c, d, lower = np.zeros((nz + 1, nx)), np.zeros((nz + 1, nx)), np.zeros(nx)
        for k in range(nz):
            below, above, is_open = max(k - 1, 0), min(k + 1, nz - 1), 0.125 if k + 1 < nz else 0.0
            for i in range(nx):
                upper, here = is_open * (w[above, j, i] + w[above, j, i + 1]), stage[k, j, i]
                right = TAU * position[k, j, i] + forcing[k, j, i] + tendency[k, j, i]
                right -= lower[i] * (stage[below, j, i] - here) + upper * (stage[above, j, i] - here)
                scale = 1 / (TAU - lower[i] - upper - lower[i] * c[k, i])
                c[k + 1, i], d[k + 1, i] = upper * scale, (right - lower[i] * d[k, i]) * scale
                lower[i] = -upper
        solution = np.zeros(nx)
        for k in range(nz - 1, -1, -1):
            for i in range(nx):
                solution[i] = d[k + 1, i] - c[k + 1, i] * solution[i]
                tendency[k, j, i] = TAU * (solution[i] - position[k, j, i])
    return (tendency,)


def repeated(kernel):
    return lambda job, *fields: lambda: [kernel(*fields) for _ in range(job.steps)][-1]


@serial
def collide_row(arrived, out, j):
    nx = arrived.shape[1]
    rho, ux, uy = np.empty(nx), np.empty(nx), np.empty(nx)
    for i in range(nx):
        a = arrived[:, i]
        west, east = a[0] + a[3] + a[6], a[2] + a[5] + a[8]
        rho[i] = west + east + a[1] + a[4] + a[7]
        ux[i], uy[i] = (east - west) / rho[i], (a[6] + a[7] + a[8] - a[0] - a[1] - a[2]) / rho[i]
    for q, (dx, dy, weight) in enumerate(physics.DIRECTIONS):
        for i in range(nx):
            along, rest = dx * ux[i] + dy * uy[i], 1 - 1.5 * (ux[i] * ux[i] + uy[i] * uy[i])
            equilibrium = weight * rho[i] * (rest + along * (3 + 4.5 * along))
            out[q, j, i] = arrived[q, i] + OMEGA * (equilibrium - arrived[q, i])


@parallel
def lbm(f, spare, steps):
    _, ny, nx = f.shape
    for _ in range(steps):
        for j in prange(ny):
            arrived = np.empty((9, nx))
            for q in range(9):
                dx, source = q % 3 - 1, f[q, (np.int64(j) - (q // 3 - 1)) % ny]
                inner = source[1 - dx :]
                for i in range(nx - 2):
                    arrived[q, i + 1] = inner[i]
                arrived[q, 0], arrived[q, nx - 1] = source[-dx % nx], source[(nx - 1 - dx) % nx]
            collide_row(arrived, spare, j)
        f, spare = spare, f


@parallel
def cg_solve(u, b, p, r, w, iterations):
    ny, nx = u.shape
    rr = 0.0
    for j in prange(ny):
        for i in range(nx):
            u[j, i], r[j, i], p[j + 1, i + 1] = 0, b[j, i], b[j, i]
            rr += b[j, i] * b[j, i]
    for _ in range(iterations):
        pw = 0.0
        for j in prange(ny):
            for i in range(nx):
                centre = p[j + 1, i + 1]
                w[j, i] = value = 4 * centre - (p[j + 1, i] + p[j + 1, i + 2] + p[j, i + 1] + p[j + 2, i + 1])
                pw += centre * value
        alpha, rr_new = rr / pw, 0.0
        for j in prange(ny):
            for i in range(nx):
                u[j, i] += alpha * p[j + 1, i + 1]
                r[j, i] = value = r[j, i] - alpha * w[j, i]
                rr_new += value * value
        beta, rr = rr_new / rr, rr_new
        for j in prange(ny):
            for i in range(nx):
                p[j + 1, i + 1] = r[j, i] + beta * p[j + 1, i + 1]
    return (u,)


def cg(job, u, b):
    p, r, w = host.copy(np.pad(u, 1)), host.copy(u), host.copy(u)
    return lambda: cg_solve(u, b, p, r, w, job.steps)


@inline
def face(s, v, j, i, dj, di):
    a, b, c, d = s[v, j, i], s[v, j + dj, i + di], s[v, j + 2 * dj, i + 2 * di], s[v, j + 3 * dj, i + 3 * di]
    return (7 * (b + c) - (a + d)) / 12, 3 * (b - c) + (d - a)


@inline
def fluxes(flux, s, j, i, dj, di, air, nu, is_open):
    (rho, t_rho), (mu, t_mu) = (
        face(s, DENS, j + 2 * di, i + 2 * dj, dj, di),
        face(s, UMOM, j + 2 * di, i + 2 * dj, dj, di),
    )
    (mw, t_mw), (rt, t_rt) = (
        face(s, WMOM, j + 2 * di, i + 2 * dj, dj, di),
        face(s, RHOT, j + 2 * di, i + 2 * dj, dj, di),
    )
    rho, rt, mw = rho + air[0, j + 2], rt + air[1, j + 2], mw * is_open
    speed, pressure = (mu if di else mw) / rho, C0 * rt**GAMMA - air[2, j + 2]
    flux[DENS, j, i] = speed * rho + nu * is_open * t_rho
    flux[UMOM, j, i] = speed * mu + di * pressure + nu * t_mu
    flux[WMOM, j, i] = speed * mw + dj * pressure + nu * t_mw
    flux[RHOT, j, i] = speed * rt + nu * t_rt


@parallel
def flow_stage(out, start, s, flux, air, along_x, h, size):
    ny, nx = s.shape[1] - 4, s.shape[2] - 4
    nu, di, dj = 0.05 * size / (16 * h), int(along_x), int(not along_x)
    for row in prange(ny + dj):
        j = np.int64(row)
        if along_x:
            for i in range(nx + 1):
                fluxes(flux, s, j, i, 0, 1, air, nu, 1.0)
        else:
            for i in range(nx):
                fluxes(flux, s, j, i, 1, 0, air, nu, 1.0 if 0 < j < ny else 0.0)
    for row in prange(ny):
        j = np.int64(row)
        for v in (WMOM, DENS, UMOM, RHOT):  # the weight needs the density before `out` replaces it
            pull, ahead = h * GRAV * dj * (v == WMOM), flux[v, j + dj, di:]
            for i in range(nx):
                change = h / size * (ahead[i] - flux[v, j, i]) + pull * s[DENS, j + 2, i + 2]
                out[v, j + 2, i + 2] = start[v, j + 2, i + 2] - change


def miniweather(job, state):
    size, ny = 10000 / job.shape[0], job.shape[0]
    work, flux, dt = host.copy(state), host.copy(state), 1.5 * size / 450
    cells, faces = (np.array(physics.background((np.arange(ny + 4) - at) * size)) for at in (1.5, 2))

    def stage(along_x, out, s, h):
        if along_x:
            s[:, 2:-2, :2], s[:, 2:-2, -2:] = s[:, 2:-2, -4:-2], s[:, 2:-2, 2:4]
        else:
            for ghost, edge in ((0, 2), (1, 2), (-2, -3), (-1, -3)):
                s[:, ghost, 2:-2] = s[:, edge, 2:-2] * [[1], [cells[0, ghost] / cells[0, edge]], [0], [1]]
        flow_stage(out, state, s, flux, cells if along_x else faces, along_x, h, size)

    def run():
        for sweep in range(2 * job.steps):
            for out, s, h in ((work, state, dt / 3), (work, work, dt / 2), (state, work, dt)):
                stage(sweep % 4 in (0, 3), out, s, h)
        return (state[:, 2:-2, 2:-2],)

    return run


@parallel
def integrate(n):
    h, total = 1 / n, 0.0
    for i in prange(n):
        t = (i + 0.5) * h
        total += 4 / (1 + t * t)
    return (total * h,)


prepare, enter = host.peer(
    {
        "heat2d": stepped(heat2d),
        "heat3d": stepped(heat3d),
        "box27": stepped(box27),
        "wave": wave,
        "reaction": reaction,
        "fdtd": lambda job, *fields: lambda: fdtd(*fields, job.steps),
        "hdiff": repeated(hdiff),
        "vadv": repeated(vadv),
        "lbm": stepped(lbm),
        "cg": cg,
        "miniweather": miniweather,
        "pi": lambda job: repeated(integrate)(job, job.shape[0]),
    }
)
