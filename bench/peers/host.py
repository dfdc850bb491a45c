"""Fields in host memory, for the CPU peers."""

import math

import numba
import numpy as np
from job import Entry, noise_bits

_noise_bits = numba.njit(noise_bits)
_allocated = 0


@numba.njit(parallel=True)
def _fill(cells, seed, least, width):
    for n in numba.prange(cells.size):
        cells[n] = least + width * _noise_bits(np.int64(n), seed) / 65536


@numba.njit(parallel=True, fastmath=True)
def _fingerprint(cells):
    weighted = squares = 0.0
    for n in numba.prange(cells.size):
        value = np.float64(cells[n])
        weighted += (_noise_bits(np.int64(n), 0) / 65536 - 0.5) * value
        squares += value * value
    return weighted / math.sqrt(squares)


def empty(shape, dtype):
    """Aligned to a cache line, and staggered so that the same cell of two arrays falls in different sets."""
    global _allocated
    _allocated += 1
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + 8192, np.uint8)
    start = -memory.ctypes.data % 4096 + _allocated * 17 * 64 % 4096
    return memory[start : start + size].view(dtype).reshape(shape)


def copy(array):
    twin = empty(array.shape, array.dtype)
    twin[...] = array
    return twin


def filled(job):
    arrays = [empty(field.shape, job.dtype) for field in job.fields]
    for seed, (array, field) in enumerate(zip(arrays, job.fields, strict=True), 1):
        _fill(array.reshape(-1), seed, field.least, field.width)
    return arrays


def entry(run):
    """`run` returns the arrays that hold its results, or its answer."""
    results = []

    def keep():
        results[:] = run()

    def fingerprints():
        return [r if np.isscalar(r) else _fingerprint(np.ascontiguousarray(r).reshape(-1)) for r in results]

    return Entry(keep, fingerprints)


def peer(cases):
    """A peer's two functions. A case takes the job and its fields, and returns a run or {setting: run}."""

    def enter(job, _device):
        runs = cases[job.case](job, *filled(job))
        return {
            setting: entry(run) for setting, run in (runs if isinstance(runs, dict) else {"-": runs}).items()
        }

    def prepare(job, device):
        for rehearsal in enter(job.shrunk(64), device).values():
            rehearsal.run()
            rehearsal.fingerprints()

    return prepare, enter
