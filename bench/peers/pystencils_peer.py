"""pystencils, with OpenMP and its explicit vectoriser. Periodic cases have ghost layers."""

import functools
import itertools

import host
import numpy as np
import physics
import pystencils as ps
import sympy


def fields(names, dtype, rank, components=()):
    return [
        ps.Field.create_generic(name, rank, dtype, index_shape=components or None, layout="fzyx")
        for name in names
    ]


def compiled(assignments, dtype, margin):
    config = ps.CreateKernelConfig(target=ps.Target.CurrentCPU, default_dtype=dtype, ghost_layers=margin)
    config.cpu.openmp.enable = True
    config.cpu.vectorize.enable = True
    config.cpu.vectorize.assume_inner_stride_one = True
    return ps.create_kernel(assignments, config).compile()


def star(u, weights):
    rank = u.spatial_dimensions
    total = rank * weights[0] * u.center
    for d, weight in enumerate(weights[1:], 1):
        total += weight * sum(u.neighbor(axis, side * d) for axis in range(rank) for side in (-1, 1))
    return total


def heat(u):
    return u.center + physics.heat_alpha(u.spatial_dimensions) * star(u, (-2, 1))


def box27(u):
    cells = list(itertools.product((-1, 0, 1), repeat=3))
    shells = [sum(u[at] for at in cells if sum(map(abs, at)) == n) for n in range(4)]
    return sympy.Add(
        *(sympy.Mul(w, s, evaluate=False) for w, s in zip(physics.BOX_WEIGHTS, shells, strict=True))
    )


@functools.cache
def step_kernel(step, dtype, rank):
    u, v = fields("uv", dtype, rank)
    return compiled([ps.Assignment(v.center, step(u))], dtype, 1)


def alternate(job, there, back, results):
    def run():
        for _ in range(job.steps // 2):
            there()
            back()
        return results

    return run


def time_loop(step):
    def case(job, u):
        kernel, a, b = step_kernel(step, job.dtype, u.ndim), u.T, host.copy(u).T
        return alternate(job, lambda: kernel(u=a, v=b), lambda: kernel(u=b, v=a), [u])

    return case


@functools.cache
def wave_kernel(dtype):
    u, v, c = fields("uvc", dtype, 3)
    return compiled(
        [ps.Assignment(v.center, 2 * u.center - v.center + c.center * star(u, physics.WAVE_WEIGHTS))],
        dtype,
        4,
    )


def wave(job, now, before, courant2):
    kernel, a, b, c = wave_kernel(job.dtype), now.T, before.T, courant2.T
    return alternate(job, lambda: kernel(u=a, v=b, c=c), lambda: kernel(u=b, v=a, c=c), [now, before])


@functools.cache
def reaction_kernel(dtype):
    f, g = fields("fg", dtype, 2, (2,))
    laplacians = [f[1, 0](n) + f[-1, 0](n) + f[0, 1](n) + f[0, -1](n) - 4 * f(n) for n in range(2)]
    values = physics.gray_scott(f(0), f(1), *laplacians)
    return compiled([ps.Assignment(g(n), value) for n, value in enumerate(values)], dtype, 1)


@functools.cache
def lbm_kernel(dtype):
    f, g = fields("fg", dtype, 2, (9,))
    assignments = []

    def name(value):
        assignments.append(ps.Assignment(sympy.Symbol(f"t{len(assignments)}"), value))
        return assignments[-1].lhs

    relaxed = physics.collide(
        [name(f[-dx, -dy](q)) for q, (dx, dy, _) in enumerate(physics.DIRECTIONS)], name
    )
    return compiled(assignments + [ps.Assignment(g(q), value) for q, value in enumerate(relaxed)], dtype, 1)


def on_torus(job, kernel, components):
    """Returns the run's parts, and a view of the cells inside the ghost layer."""
    a = host.copy(np.pad(components, ((0, 0), (1, 1), (1, 1))))
    b = host.copy(a)

    def step(f, g):
        f[:, :, 0], f[:, :, -1] = f[:, :, -2], f[:, :, 1]
        f[:, 0], f[:, -1] = f[:, -2], f[:, 1]
        kernel(f=f.T, g=g.T)

    return functools.partial(alternate, job, lambda: step(a, b), lambda: step(b, a)), a[:, 1:-1, 1:-1]


def reaction(job, u, v):
    run_for, cells = on_torus(job, reaction_kernel(job.dtype), np.stack([u, v]))
    return run_for(list(cells))


def lbm(job, f):
    run_for, cells = on_torus(job, lbm_kernel(job.dtype), f)
    return run_for([cells])


prepare, enter = host.peer(
    {
        "heat2d": time_loop(heat),
        "heat3d": time_loop(heat),
        "box27": time_loop(box27),
        "wave": wave,
        "reaction": reaction,
        "lbm": lbm,
    }
)
