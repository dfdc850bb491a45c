"""Halide, scheduled by hand. It has no time loop, so several steps are chained in a pipeline and computed in
overlapping tiles with sliding windows, as its stencil-chain application does. Each depth is a setting."""

import functools
import itertools

import halide as hl
import host
import physics

VARS = x, y, z = hl.Var("x"), hl.Var("y"), hl.Var("z")
TYPES = {"float32": hl.Float(32), "float64": hl.Float(64)}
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


def schedule(output, stages, rank, lanes):
    """Threads take tiles, and slide along the slowest axis within each."""
    xo, xi, yo, yi, zo, zi, tile = (hl.Var(name) for name in ("xo", "xi", "yo", "yi", "zo", "zi", "tile"))
    guard = hl.TailStrategy.GuardWithIf
    if rank == 2:
        output.tile(x, y, xo, yo, xi, yi, 2048 if stages else 1 << 20, 128, guard).fuse(xo, yo, tile)
    else:
        output.split(y, yo, yi, 32, guard).split(z, zo, zi, 200, guard).split(x, xo, xi, 1 << 20, guard)
        output.reorder(xi, yi, zi, xo, yo, zo).fuse(yo, zo, tile)
    output.parallel(tile).vectorize(xi, lanes, hl.TailStrategy.GuardWithIf)
    for stage in stages:
        stage.store_at(output, tile).compute_at(output, yi if rank == 2 else zi)
        stage.vectorize(x, lanes)


@functools.cache
def chain(step, count, rank, dtype, depth, periodic):
    """Takes `count` fields `depth` steps on. Cells on a wall keep their values."""
    inputs, at = [hl.ImageParam(TYPES[dtype], rank) for _ in range(count)], VARS[:rank]
    extend = hl.BoundaryConditions.repeat_image if periodic else hl.BoundaryConditions.repeat_edge
    fields, stages = [extend(field) for field in inputs], []
    inside = [(var > 0) & (var < inputs[0].dim(a).max()) for a, var in enumerate(at)]
    for _ in range(depth):
        values = [value.expr for value in step(*fields, rank)]
        if not periodic:
            values = [
                hl.select(functools.reduce(hl.Expr.__and__, inside), hl.likely(values[0]), fields[0][at])
            ]
        stages.append(hl.Func())
        stages[-1][at] = tuple(values) if count > 1 else values[0]
        fields = [Component(stages[-1], n) for n in range(count)] if count > 1 else [stages[-1]]
    for field in inputs:
        for a in range(rank):
            field.dim(a).set_min(0)
    schedule(stages[-1], stages[:-1], rank, TARGET.natural_vector_size(TYPES[dtype]))
    return stages[-1].compile_to_callable(inputs, TARGET)


def time_loop(step, depths, periodic=False):
    def case(job, *arrays):
        spares = [host.copy(array) for array in arrays]
        buffers = [[hl.Buffer(array) for array in side] for side in (arrays, spares)]

        def run(pipeline, passes):
            for n in range(passes):
                pipeline(*buffers[n % 2], *buffers[1 - n % 2])
            return spares if passes % 2 else arrays

        shape = step, len(arrays), len(job.shape), job.dtype
        return {
            f"depth={depth}": functools.partial(run, chain(*shape, depth, periodic), job.steps // depth)
            for depth in depths
            if job.steps % depth == 0
        }

    return case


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


prepare, enter = host.peer(
    {
        "heat2d": time_loop(heat, (8, 4, 1)),
        "heat3d": time_loop(heat, (4, 3, 2, 1)),
        "box27": time_loop(box27, (3, 2, 1)),
        "reaction": time_loop(reaction, (8, 4, 1), periodic=True),
        "hdiff": hdiff,
    }
)
