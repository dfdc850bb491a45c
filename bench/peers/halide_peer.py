"""Halide, scheduled by hand. It has no time loop, so several steps are chained in a pipeline and computed in
overlapping tiles with sliding windows, as its stencil-chain application does. Each depth is a setting."""

import functools
import itertools
import os

import halide as hl
import host
import physics

VARS = x, y, z = hl.Var("x"), hl.Var("y"), hl.Var("z")
TYPES = {"float32": hl.Float(32), "float64": hl.Float(64)}
CORES = len(os.sched_getaffinity(0))
TARGET = hl.get_jit_target_from_environment()


class Real:
    """Arithmetic on an expression that keeps a Python float from being rounded to 32 bits."""

    def __init__(self, expr):
        self.expr = expr


def _operator(name):
    def apply(self, other):
        other = other.expr if isinstance(other, Real) else hl.cast(self.expr.type(), hl.f64(float(other)))
        return Real(getattr(self.expr, name)(other))

    setattr(Real, name, apply)


for _name in ("add", "radd", "sub", "rsub", "mul", "rmul"):
    _operator(f"__{_name}__")


def near(f, *offsets):
    return Real(f[tuple(var + offset for var, offset in zip(VARS, offsets, strict=False))] * 1)


def laplacian(f, rank, axes):
    steps = [[side * (a == axis) for a in range(rank)] for axis in range(axes) for side in (-1, 1)]
    return sum(near(f, *step) for step in steps) - 2 * axes * near(f, *[0] * rank)


def heat(u, rank):
    return [near(u, *[0] * rank) + physics.heat_alpha(rank) * laplacian(u, rank, rank)]


def box27(u, _rank):
    cells = list(itertools.product((-1, 0, 1), repeat=3))
    shells = [sum(near(u, *at) for at in cells if sum(map(abs, at)) == n) for n in range(4)]
    return [sum(weight * shell for weight, shell in zip(physics.BOX_WEIGHTS, shells, strict=True))]


def reaction(u, v, _rank):
    return physics.gray_scott(near(u, 0, 0), near(v, 0, 0), laplacian(u, 2, 2), laplacian(v, 2, 2))


class Component:
    def __init__(self, func, index):
        self.func, self.index = func, index

    def __getitem__(self, at):
        return self.func[at][self.index]


def schedule(output, stages, extents, lanes):
    """Threads take tiles, and slide along the slowest axis within each. Rows are whole, aligned vectors."""
    rank = len(extents)
    first, second = VARS[rank - 2 : rank]
    outer1, inner1, outer2, inner2, tile = (hl.Var(name) for name in ("o1", "i1", "o2", "i2", "tile"))
    for var, n in zip(VARS, extents, strict=False):
        output.bound(var, 0, n)

    def evenly(axis, most, multiple=1):
        n = extents[axis]
        parts = (n + most - 1) // most
        return min(n, ((n + parts - 1) // parts + multiple - 1) // multiple * multiple)

    if rank == 2:
        sizes = (
            evenly(0, 128 * lanes if stages else extents[0], lanes),
            evenly(1, min(256, extents[1] // CORES + 1)),
        )
    else:
        sizes = evenly(1, min(20, extents[1] // CORES + 1)), evenly(2, 100)
    output.tile(first, second, outer1, outer2, inner1, inner2, *sizes).fuse(outer1, outer2, tile)
    output.parallel(tile).vectorize(inner1 if rank == 2 else x, lanes)
    for stage in stages:
        stage.store_at(output, tile).compute_at(output, inner2).align_bounds(x, lanes).vectorize(x, lanes)


@functools.cache
def chain(step, count, extents, dtype, depth, periodic):
    """Takes `count` fields `depth` steps on. Cells on a wall keep their values."""
    rank = len(extents)
    inputs, at = [hl.ImageParam(TYPES[dtype], rank) for _ in range(count)], VARS[:rank]
    fields, stages = inputs, []
    inside = [(var > 0) & (var < n - 1) for var, n in zip(at, extents, strict=True)]
    for _ in range(depth):
        values = [value.expr for value in step(*fields, rank)]
        if not periodic:
            values = [hl.select(functools.reduce(hl.Expr.__and__, inside), values[0], fields[0][at])]
        stages.append(hl.Func())
        stages[-1][at] = tuple(values) if count > 1 else values[0]
        fields = [Component(stages[-1], n) for n in range(count)] if count > 1 else [stages[-1]]
    schedule(stages[-1], stages[:-1], extents, TARGET.natural_vector_size(TYPES[dtype]))
    return stages[-1].compile_to_callable(inputs, TARGET)


class Padded:
    """A field inside ghost layers, which are faster than Halide's boundary conditions."""

    def __init__(self, array, depth):
        self.ghosts = [depth] * (array.ndim - 1) + [depth * 64 // array.itemsize]
        self.all = host.empty([n + 2 * g for n, g in zip(array.shape, self.ghosts, strict=True)], array.dtype)
        self.cells = self.all[tuple(slice(g, -g) for g in self.ghosts)]
        self.all[...] = 0
        self.cells[...] = array
        self.input, self.output = hl.Buffer(self.all), hl.Buffer(self.cells)
        self.input.set_min([-g for g in reversed(self.ghosts)])

    def wrap(self):
        g = self.ghosts[0]
        self.all[:g, :], self.all[-g:, :] = self.all[-2 * g : -g, :], self.all[g : 2 * g, :]
        west, east = self.ghosts[1], -self.ghosts[1]
        self.all[:, west - g : west], self.all[:, east : east + g] = (
            self.all[:, east - g : east],
            self.all[:, west : west + g],
        )


TIME_LOOPS = {
    "heat2d": (heat, (4, 1), False),
    "heat3d": (heat, (3, 1), False),
    "box27": (box27, (2, 1), False),
    "reaction": (reaction, (4, 1), True),
}


def pipelines(job):
    """By depth."""
    step, depths, periodic = TIME_LOOPS[job.case]
    shape = step, len(job.fields), job.shape[::-1], job.dtype
    return {depth: chain(*shape, depth, periodic) for depth in depths if job.steps % depth == 0}


def time_loop(job, *arrays):
    _, depths, periodic = TIME_LOOPS[job.case]
    sides = [[Padded(array, max(depths)) for array in arrays] for _ in range(2)]

    def run(pipeline, passes):
        for _ in range(passes):
            for field in sides[0] if periodic else ():
                field.wrap()
            pipeline(*(field.input for field in sides[0]), *(field.output for field in sides[1]))
            sides.reverse()
        return [field.cells for field in sides[0]]

    return {f"depth={d}": functools.partial(run, p, job.steps // d) for d, p in pipelines(job).items()}


@functools.cache
def hdiff_pipeline(dtype):
    f, coeff = hl.ImageParam(TYPES[dtype], 3), hl.ImageParam(TYPES[dtype], 3)
    lap, out, yo, yi, tile = hl.Func(), hl.Func(), hl.Var("yo"), hl.Var("yi"), hl.Var("tile")
    lap[x, y, z] = (0 - laplacian(f, 3, 2)).expr

    def flux(dx, dy, i, j):
        value = lap[i + dx, j + dy, z] - lap[i, j, z]
        return hl.select(value * (f[i + dx, j + dy, z] - f[i, j, z]) > 0, 0, value)

    i, j, lanes = x + 2, y + 2, TARGET.natural_vector_size(TYPES[dtype])
    outflow = flux(1, 0, i, j) - flux(1, 0, i - 1, j) + flux(0, 1, i, j) - flux(0, 1, i, j - 1)
    out[x, y, z] = f[i, j, z] - coeff[x, y, z] * outflow
    out.split(y, yo, yi, 256, hl.TailStrategy.GuardWithIf).fuse(yo, z, tile).parallel(tile).vectorize(
        x, lanes
    )
    lap.store_at(out, tile).compute_at(out, yi).fold_storage(y, 4).vectorize(x, lanes)
    return out.compile_to_callable([f, coeff], TARGET)


def hdiff(job, *arrays):
    pipeline, buffers = hdiff_pipeline(job.dtype), [hl.Buffer(array) for array in arrays]

    def run():
        for _ in range(job.steps):
            pipeline(*buffers)
        return arrays[2:]

    return run


def prepare(job, _device):
    pipelines(job) if job.case in TIME_LOOPS else hdiff_pipeline(job.dtype)


_, enter = host.peer({"hdiff": hdiff, **dict.fromkeys(TIME_LOOPS, time_loop)})
