"""What the driver asks of a peer. Shapes are NumPy's, so x comes last and is fastest."""

from collections.abc import Callable
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Field:
    shape: tuple
    least: float
    width: float
    is_result: bool


@dataclass(frozen=True)
class Job:
    case: str
    dtype: str
    shape: tuple
    steps: int
    seconds: float
    fields: tuple

    def shrunk(self, most):
        """The same case on a grid with at most this many cells along each axis, for compiling."""
        cuts = [max(0, n - most) for n in reversed(self.shape)] + [0, 0]

        def cut(shape):
            return tuple(reversed([n - by for n, by in zip(reversed(shape), cuts, strict=False)]))

        fields = tuple(replace(field, shape=cut(field.shape)) for field in self.fields)
        return replace(self, shape=cut(self.shape), steps=min(self.steps, 24), fields=fields)


@dataclass
class Entry:
    run: Callable  # all the steps; returns when they are done
    fingerprints: Callable  # of the first run


def shape_of(words):
    extents = [int(word) for word in words]
    while len(extents) > 1 and extents[-1] == 1:
        extents.pop()
    return tuple(reversed(extents))


def parse(request):
    verb, case, kind, _order, _schedule, *numbers = request.split()
    fields = []
    for at in range(6, len(numbers), 7):
        least, width, is_result = numbers[at + 3 : at + 6]  # a case drops its own margin
        fields.append(Field(shape_of(numbers[at : at + 3]), float(least), float(width), is_result == "1"))
    dtype = {"f32": "float32", "f64": "float64"}[kind]
    return verb, Job(case, dtype, shape_of(numbers[:3]), int(numbers[3]), float(numbers[4]), tuple(fields))


def noise_bits(n, seed):
    """65536 times the noise of cell n, for a 64-bit integer or an array of them."""
    h = ((n + 7919 * seed) * 1597334677) & 0xFFFFFFFF
    return (((h ^ (h >> 15)) * 1540483477) & 0xFFFFFFFF) >> 16
