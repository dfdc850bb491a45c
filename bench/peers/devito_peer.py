"""Devito, with OpenMP and its advanced optimisations. The settings are sizes for its cache blocks."""

import functools
import itertools

import devito
import host
import numpy as np
import physics
import sympy
from devito import Eq, Function, Grid, Operator, TimeFunction

devito.configuration["language"] = "openmp"
devito.configuration["log-level"] = "ERROR"


def make_grid(job, shape=None):
    shape = shape or job.shape
    return Grid(shape, extent=[n - 1 for n in shape], dtype=getattr(np, job.dtype))


def field(kind, name, grid, array, **options):
    function = kind(name=name, grid=grid, **options)
    function.data[:] = array
    return function


def near(f, *offsets):
    space = [d + offset for d, offset in zip(f.grid.dimensions, offsets, strict=True)]
    return f[(f.grid.stepping_dim, *space)]


def inner(grid, margin):
    """Arguments that keep an operator off the walls."""
    return {
        bound: value
        for d, n in zip(grid.dimensions, grid.shape, strict=True)
        for bound, value in ((f"{d.name}_m", margin), (f"{d.name}_M", n - 1 - margin))
    }


def runs(equations, results, **arguments):
    operator = Operator(equations, opt="advanced")

    def run(blocks):
        operator.apply(**arguments, **blocks)
        return [np.asarray(result) for result in results]

    names = [p.name for p in operator.parameters if p.name.endswith("blk0_size")]
    sizes = (8, 32) if names else (0,)
    return {
        f"block={size}" if size else "-": functools.partial(run, dict.fromkeys(names, size)) for size in sizes
    }


def time_loop(step):
    def case(job, array):
        grid = make_grid(job)
        u = field(TimeFunction, "u", grid, array, space_order=2)
        return runs([Eq(u.forward, step(u))], [u.data[0]], time_M=job.steps - 1, **inner(grid, 1))

    return case


def star(u, weights):
    """The Laplacian with these weights, written out because Devito rounds its own to nine digits."""
    rank = u.grid.dim
    total = rank * weights[0] * u
    for d, weight in enumerate(weights[1:], 1):
        arms = [[side * d * (a == axis) for a in range(rank)] for axis in range(rank) for side in (-1, 1)]
        total += weight * sum(near(u, *arm) for arm in arms)
    return total


def heat(u):
    return u + physics.heat_alpha(u.grid.dim) * star(u, (-2, 1))


def box27(u):
    cells = itertools.product((-1, 0, 1), repeat=3)
    return sum(physics.BOX_WEIGHTS[sum(map(abs, at))] * near(u, *at) for at in cells)


def wave(job, now, before, speeds):
    """Two buffers, so that a step overwrites the one before last as the other contestants do."""
    grid = make_grid(job)
    u = field(TimeFunction, "u", grid, now, time_order=2, space_order=8, save=devito.Buffer(2))
    u.data[1] = before
    courant2 = field(Function, "courant2", grid, speeds, space_order=8)
    step = Eq(u.forward, 2 * u - u.backward + courant2 * star(u, physics.WAVE_WEIGHTS))
    return runs([step], [u.data[0], u.data[1]], time_m=2, time_M=job.steps + 1, **inner(grid, 4))


def fdtd(job, *arrays):
    """The last face along each axis lies in Devito's halo. Each field has one buffer, updated in place."""
    grid = make_grid(job)
    (j, i), t = grid.dimensions, grid.stepping_dim
    fields = [TimeFunction(name=name, grid=grid, save=devito.Buffer(1)) for name in ("ex", "ey", "hz")]
    views = [
        f.data_with_halo[0, 1 : 1 + a.shape[0], 1 : 1 + a.shape[1]]
        for f, a in zip(fields, arrays, strict=True)
    ]
    for view, array in zip(views, arrays, strict=True):
        view[:] = array
    ex, ey, hz = fields
    off_wall = devito.SubDimension.middle("off_wall", i, 1, 0)
    equations = [
        Eq(ex.forward, ex + 0.5 * (hz - near(hz, -1, 0))),
        Eq(ey.forward, ey + 0.5 * (near(hz, 0, -1) - hz)).subs(i, off_wall),
        Eq(ex[t + 1, 0, i], sympy.sin(0.1 * (grid.time_dim + 1))),
        Eq(hz.forward, hz + 0.5 * (ex[t + 1, j + 1, i] - ex.forward - ey[t + 1, j, i + 1] + ey.forward)),
    ]
    return runs(equations, views, time_M=job.steps - 1)


prepare, enter = host.peer(
    {
        "heat2d": time_loop(heat),
        "heat3d": time_loop(heat),
        "box27": time_loop(box27),
        "wave": wave,
        "fdtd": fdtd,
    }
)
