"""The cases as whole-array expressions, for torch.compile and JAX.

A case takes a library, the job and its fields, and returns a Loop. The library has
    xp                        its NumPy-like namespace
    put(array, where, value)  assigns, in place if it can, and returns the array
    fuse(function)            marks what should be compiled as one piece
    arange(n), scalar(value)  on the device
    pad(array)                adds a layer of zeros
    roll(array, by, axis)
    scan                      if it has one
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import physics
from job import noise_bits
from physics import C0, DENS, GAMMA, GRAV, RHOT, TAU, UMOM, WMOM


@dataclass
class Loop:
    state: tuple  # the results come first
    step: Callable  # (*state, *constants) -> state
    constants: tuple = ()
    steps_at_once: int = 1
    begin: Callable | None = None  # like a step, before the first
    is_calls: bool = False  # each step is a call of its own, which must not be merged with the next


def noise(lib, shape, seed):
    return lib.as_type(noise_bits(lib.arange(math.prod(shape)), seed), "float64").reshape(shape) / 65536


def start(lib, field, seed, dtype):
    return lib.as_type(field.least + field.width * noise(lib, field.shape, seed), dtype)


def fingerprint(lib, array):
    array = lib.as_type(array, "float64")
    return ((noise(lib, array.shape, 0) - 0.5) * array).sum() / (array * array).sum() ** 0.5


def window(margin, *offsets):
    """The cells at these offsets from the interior, along the last axes."""
    return (..., *(slice(margin + d, d - margin or None) for d in offsets))


def star(u, weights, rank):
    margin = len(weights) - 1
    total = rank * weights[0] * u[window(margin, *[0] * rank)]
    for d, weight in enumerate(weights[1:], 1):
        arms = [[side * d * (a == axis) for a in range(rank)] for axis in range(rank) for side in (-1, 1)]
        total = total + weight * sum(u[window(margin, *arm)] for arm in arms)
    return total


def between_walls(update):
    def case(lib, _job, u):
        into = lib.fuse(lambda v, u: lib.put(v, window(1, *[0] * u.ndim), update(u)))
        return Loop((u, u + 0), lambda u, v: (into(v, u), u))

    return case


def heat(u):
    return u[window(1, *[0] * u.ndim)] + physics.heat_alpha(u.ndim) * star(u, (-2, 1), u.ndim)


def box27(u):
    cells = list(itertools.product((-1, 0, 1), repeat=3))
    shells = [sum(u[window(1, *at)] for at in cells if sum(map(abs, at)) == n) for n in range(4)]
    return sum(weight * shell for weight, shell in zip(physics.BOX_WEIGHTS, shells, strict=True))


def wave(lib, _job, now, before, courant2):
    @lib.fuse
    def advance(now, before, courant2):
        at = window(4, 0, 0, 0)
        return lib.put(
            before, at, 2 * now[at] - before[at] + courant2[at] * star(now, physics.WAVE_WEIGHTS, 3)
        )

    return Loop((now, before), lambda now, before, c: (advance(now, before, c), now), (courant2,))


def reaction(lib, _job, u, v):
    def laplacian(f):
        return sum(lib.roll(f, by, axis) for by in (-1, 1) for axis in (0, 1)) - 4 * f

    return Loop((u, v), lib.fuse(lambda u, v: physics.gray_scott(u, v, laplacian(u), laplacian(v))))


def fdtd(lib, _job, ex, ey, hz):
    """Two pieces, since torch.compile gets the wrong result when one both updates E and reads it back."""

    @lib.fuse
    def electric(ex, ey, hz, time):
        inner, every = slice(1, -1), slice(None)
        ex = lib.put(ex, inner, ex[1:-1] + 0.5 * (hz[1:] - hz[:-1]))
        ey = lib.put(ey, (every, inner), ey[:, 1:-1] - 0.5 * (hz[:, 1:] - hz[:, :-1]))
        return lib.put(ex, 0, lib.xp.sin(0.1 * time)), ey, time + 1

    magnetic = lib.fuse(lambda ex, ey, hz: hz + 0.5 * (ex[1:] - ex[:-1] - ey[:, 1:] + ey[:, :-1]))

    def step(ex, ey, hz, time):
        ex, ey, time = electric(ex, ey, hz, time)
        return ex, ey, magnetic(ex, ey, hz), time

    return Loop((ex, ey, hz, lib.scalar(1)), step)


def hdiff(lib, _job, f, coeff, out):
    def limited(flux, slope):
        return lib.xp.where(flux * slope > 0, 0, flux)

    @lib.fuse
    def step(_out, f, coeff):
        lap = -star(f, (-2, 1), 2)
        fx = limited(lap[:, 1:-1, 1:] - lap[:, 1:-1, :-1], f[:, 2:-2, 2:-1] - f[:, 2:-2, 1:-2])
        fy = limited(lap[:, 1:, 1:-1] - lap[:, :-1, 1:-1], f[:, 2:-1, 2:-2] - f[:, 1:-2, 2:-2])
        return (f[:, 2:-2, 2:-2] - coeff * (fx[:, :, 1:] - fx[:, :, :-1] + fy[:, 1:] - fy[:, :-1]),)

    return Loop((out,), step, (f, coeff), is_calls=True)


def vadv(lib, _job, tendency, *inputs):
    def down(carried, level):
        (c, d), (lower, upper, right) = carried, level
        scale = 1 / (TAU - lower - upper - lower * c)
        return ((upper * scale, (right - lower * d) * scale),) * 2

    def up(solution, level):
        return (level[1] - level[0] * solution,) * 2

    def step(tendency, stage, w, position, forcing):
        zero, between = lib.xp.zeros_like(stage[0]), (w[1:, :, 1:] + w[1:, :, :-1]) / 8
        lower, upper = lib.xp.concatenate([zero[None], -between]), lib.xp.concatenate([between, zero[None]])
        right = TAU * position + forcing + tendency
        right -= lower * (lib.roll(stage, 1, 0) - stage) + upper * (lib.roll(stage, -1, 0) - stage)
        _, eliminated = lib.scan(down, (zero, zero), (lower, upper, right))
        return (TAU * (lib.scan(up, zero, eliminated, reverse=True)[1] - position),)

    return Loop((tendency,), step, inputs, is_calls=True)


def lbm(lib, _job, f):
    @lib.fuse
    def step(f):
        arrived = [lib.roll(f[q], (dy, dx), (0, 1)) for q, (dx, dy, _) in enumerate(physics.DIRECTIONS)]
        return (lib.xp.stack(physics.collide(arrived)),)

    return Loop((f,), step)


def cg(lib, _job, u, b):
    @lib.fuse
    def step(u, r, p, rr, _b):
        w = -star(lib.pad(p), (-2, 1), 2)
        alpha = rr / (p * w).sum()
        u, r = u + alpha * p, r - alpha * w
        rr_new = (r * r).sum()
        return u, r, r + rr_new / rr * p, rr_new

    def begin(u, _r, _p, _rr, b):
        return u * 0, b + 0, b + 0, (b * b).sum()

    return Loop((u, b + 0, b + 0, lib.scalar(0)), step, (b,), begin=lib.fuse(begin))


def miniweather(lib, job, state):
    """Works on the cells inside the halo, and adds the ghosts to each stage's input as it goes."""
    ny, xp = job.shape[0], lib.xp
    size = 10000 / ny
    levels = lib.as_type(lib.arange(ny + 4), job.dtype)[:, None]
    cells, faces = (xp.stack(physics.background((levels - at) * size)) for at in (1.5, 2))
    is_open = lib.as_type((levels[2:-1] > 2) & (levels[2:-1] < ny + 2), job.dtype)

    def fluxes(a, b, c, d, air, normal, h, is_open):
        value, third = (7 * (b + c) - (a + d)) / 12, (0.05 * size / (16 * h)) * (3 * (b - c) + (d - a))
        carried = [value[DENS] + air[0], value[UMOM], value[WMOM] * is_open, value[RHOT] + air[1]]
        flux = [carried[normal] / carried[DENS] * amount for amount in carried]
        flux[normal] = flux[normal] + (C0 * carried[RHOT] ** GAMMA - air[2])
        return xp.stack([f + third[v] * (is_open if v == DENS else 1) for v, f in enumerate(flux)])

    @lib.fuse
    def stage_x(start, s, h, cells):
        s = xp.concatenate([s[..., -2:], s, s[..., :2]], -1)
        flux = fluxes(s[..., :-3], s[..., 1:-2], s[..., 2:-1], s[..., 3:], cells[:, 2:-2], UMOM, h, 1)
        return start - h / size * (flux[..., 1:] - flux[..., :-1])

    def ghosts(edge, ratio):
        rows = xp.ones_like(ratio)
        return xp.stack([edge[DENS] * rows, edge[UMOM] * ratio, edge[WMOM] * rows * 0, edge[RHOT] * rows])

    @lib.fuse
    def stage_y(start, s, h, cells, faces, is_open):
        rho, weight = cells[0], h * GRAV * s[DENS]
        s = xp.concatenate([ghosts(s[:, 0], rho[:2] / rho[2]), s, ghosts(s[:, -1], rho[-2:] / rho[-3])], 1)
        flux = fluxes(s[:, :-3], s[:, 1:-2], s[:, 2:-1], s[:, 3:], faces[:, 2:-1], WMOM, h, is_open)
        is_wmom = (lib.arange(4) == WMOM)[:, None, None]
        return start - h / size * (flux[:, 1:] - flux[:, :-1]) - xp.where(is_wmom, weight, 0)

    def two_steps(s, cells, faces, is_open, *lengths):
        for along_x in (True, False, False, True):
            start = s
            for h in lengths:
                s = stage_x(start, s, h, cells) if along_x else stage_y(start, s, h, cells, faces, is_open)
        return (s,)

    lengths = [lib.scalar(1.5 * size / 450 / parts) for parts in (3, 2, 1)]
    return Loop((state[:, 2:-2, 2:-2] + 0,), two_steps, (cells, faces, is_open, *lengths), steps_at_once=2)


def pi(lib, job):
    @lib.fuse
    def step(_answer, h):
        t = (lib.as_type(lib.arange(job.shape[0]), "float64") + 0.5) * h
        return ((4 / (1 + t * t)).sum() * h,)

    return Loop((lib.scalar(0),), step, (lib.scalar(1 / job.shape[0]),), is_calls=True)


CASES = {
    "heat2d": between_walls(heat),
    "heat3d": between_walls(heat),
    "box27": between_walls(box27),
    **{case.__name__: case for case in (wave, reaction, fdtd, hdiff, vadv, lbm, cg, miniweather, pi)},
}


def fingerprints(lib, job, state):
    count = sum(field.is_result for field in job.fields)
    return [fingerprint(lib, array) for array in state[:count]] if count else [state[0]]
