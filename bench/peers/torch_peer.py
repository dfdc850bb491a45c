"""torch.compile, specialised to each size. On a small grid the whole run is replayed as one CUDA graph."""

import functools
import math
import os

os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")  # the driver runs several of these workers

import arrays
import torch
from job import Entry

torch._dynamo.config.recompile_limit = 64
torch.set_grad_enabled(False)
SMALL = 1 << 20  # cells


class Library:
    xp = torch
    roll = staticmethod(torch.roll)
    fuse = staticmethod(functools.partial(torch.compile, dynamic=False, fullgraph=True))

    def __init__(self, device, dtype):
        self.device, self.dtype = device, getattr(torch, dtype)

    def arange(self, n):
        return torch.arange(n, device=self.device)

    def scalar(self, value):
        return torch.tensor(value, dtype=self.dtype, device=self.device)

    def as_type(self, array, dtype):
        return array.to(getattr(torch, dtype))

    def pad(self, array):
        return torch.nn.functional.pad(array, (1, 1, 1, 1))

    def put(self, array, where, value):
        array[where] = value
        return array


@functools.cache
def library(device, dtype):
    """One object for all jobs, since compiled code is guarded on what it captures."""
    return Library(device, dtype)


def wait(device):
    if device != "cpu":
        torch.cuda.synchronize()


def advance(loop, state, steps):
    if loop.begin:
        state = loop.begin(*state, *loop.constants)
    for _ in range(steps // loop.steps_at_once):
        state = loop.step(*state, *loop.constants)
    return state


def prepare(job, device):
    lib = library(device, job.dtype)
    fields = [torch.full(f.shape, f.least + f.width / 2, dtype=lib.dtype, device=device) for f in job.fields]
    loop = arrays.CASES[job.case](lib, job, *fields)
    advance(loop, loop.state, 2)
    wait(device)


def enter(job, device):
    lib = library(device, job.dtype)
    fields = [arrays.start(lib, field, seed, job.dtype) for seed, field in enumerate(job.fields, 1)]
    loop = arrays.CASES[job.case](lib, job, *fields)

    graph = None
    if device != "cpu" and math.prod(job.shape) < SMALL:
        advance(loop, [array.clone() for array in loop.state], 2)  # nothing may compile during the capture
        graph, first = torch.cuda.CUDAGraph(), loop.state
        with torch.cuda.graph(graph):
            loop.state = advance(loop, first, job.steps)
        loop.constants += first  # keeps the graph's inputs alive

    def run():
        if graph:
            graph.replay()
        else:
            loop.state = advance(loop, loop.state, job.steps)
        wait(device)

    wait(device)
    return {"graph" if graph else "-": Entry(run, lambda: arrays.fingerprints(lib, job, loop.state))}


def release():
    torch.cuda.empty_cache()
