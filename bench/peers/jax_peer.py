"""JAX: the whole time loop in one jitted function, with its buffers donated."""

import functools
import os

# The other contestants need the GPU's memory between this one's turns.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.3")

import arrays
import jax
import jax.numpy as jnp
from job import Entry

jax.config.update("jax_enable_x64", True)


class Library:
    xp = jnp
    roll, arange = staticmethod(jnp.roll), staticmethod(jnp.arange)
    scan = staticmethod(functools.partial(jax.lax.scan, unroll=8))

    def __init__(self, dtype):
        self.dtype = dtype

    def fuse(self, function):
        return function

    def scalar(self, value):
        return jnp.asarray(value, self.dtype)

    def as_type(self, array, dtype):
        return array.astype(dtype)

    def pad(self, array):
        return jnp.pad(array, 1)

    def put(self, array, where, value):
        return array.at[where].set(value)


@functools.cache
def compiled(job):
    """Functions that start, advance and fingerprint the state, and how many calls make a run."""
    lib, loops = Library(job.dtype), []

    def start():
        fields = [arrays.start(lib, field, seed, job.dtype) for seed, field in enumerate(job.fields, 1)]
        loops.append(arrays.CASES[job.case](lib, job, *fields))
        return loops[0].state, loops[0].constants

    def advance(state, constants):
        loop = loops[0]
        if loop.is_calls:
            return loop.step(*state, *constants)
        if loop.begin:
            state = loop.begin(*state, *constants)
        # Two steps a round leave swapped buffers where they began, so XLA need not copy them.
        rounds, unroll = job.steps // loop.steps_at_once, 2 // loop.steps_at_once
        return jax.lax.fori_loop(
            0, rounds, lambda _, s: tuple(loop.step(*s, *constants)), state, unroll=unroll
        )

    lowered = jax.jit(start).lower()
    state, constants = lowered.out_info
    return (
        lowered.compile(),
        jax.jit(advance, donate_argnums=0, keep_unused=True).lower(state, constants).compile(),
        jax.jit(functools.partial(arrays.fingerprints, lib, job)).lower(state).compile(),
        job.steps if loops[0].is_calls else 1,
    )


def prepare(job, device):
    jax.config.update("jax_platforms", device.split(":")[0])
    compiled(job)


def enter(job, _device):
    start, advance, fingerprints, calls = compiled(job)
    state, constants = start()

    def run():
        nonlocal state
        for _ in range(calls):
            state = advance(state, constants)
        jax.block_until_ready(state)

    jax.block_until_ready(state)
    return {"-": Entry(run, lambda: fingerprints(state))}
