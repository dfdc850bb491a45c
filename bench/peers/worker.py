"""The worker of a Python peer: worker.py PEER DEVICE. It answers the requests of driver/worker.lua.

A peer is a module NAME_peer with
    prepare(job, device), which compiles, and
    enter(job, device), which fills the fields and returns {setting: Entry}.
"""

import gc
import importlib
import os
import sys
import time
import traceback

from job import parse

clock = time.process_time if "BENCH_BUSY" in os.environ else time.perf_counter


def timed(run):
    began = clock()
    run()
    return clock() - began


def measure(peer, job, device):
    """The first setting gives the result that is checked. Each is timed at least once after that."""
    entries = peer.enter(job, device)
    setting, first = next(iter(entries.items()))
    best = (timed(first.run), setting)
    prints = " ".join(repr(float(value)) for value in first.fingerprints())
    spent = 0.0
    while spent < job.seconds or not spent:
        for setting, entry in entries.items():
            took = timed(entry.run)
            best, spent = min(best, (took, setting)), spent + took
    return f"ok {prints} in {best[0]:.9g} {best[1]}"


def answer(peer, request, device):
    verb, job = parse(request)
    try:
        if verb == "time":
            return measure(peer, job, device)
        peer.prepare(job, device)
        return "ok"
    except Exception as error:
        traceback.print_exc(limit=-3)
        return "error " + " ".join(repr(error).split())[:300]
    finally:
        gc.collect()
        getattr(peer, "release", lambda: None)()


def main(name, device):
    try:
        peer = importlib.import_module(name + "_peer")
    except ModuleNotFoundError as error:
        for _ in sys.stdin:
            print("absent", error, flush=True)
        return
    gc.freeze()  # so that a collection need not walk the libraries
    for request in sys.stdin:
        print(answer(peer, request, device), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
