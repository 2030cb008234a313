"""How the engine's speed grows with the cores, and the serial share that will end that."""

from __future__ import annotations

import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import h5zwasm
from rounds import Way, real_arrays

MIN_BYTES = 256_000_000
SPECS = ("bitshuffle|lz4", "shuffle|zstd(level=3)", "auto", "quant(rel=0.001)")
LARGER_MACHINES = (16, 64)


def thread_counts() -> list[int]:
    cores = len(os.sched_getaffinity(0))
    return sorted({cores, *(1 << power for power in range(cores.bit_length()))})


def _timed(work: Callable[[], object]) -> tuple[float, float]:
    """The seconds that it takes, and how many of them go into jobs that any thread could do."""

    def in_jobs() -> float:
        return h5zwasm.counters().get("direct.worker_nanoseconds", 0) / 1e9

    before, start = in_jobs(), time.perf_counter()
    result = work()
    seconds = time.perf_counter() - start
    del result
    return seconds, in_jobs() - before


def compare(repeats: int) -> None:
    name, data, chunks = next(real_arrays())
    stack, counts = np.concatenate([data] * -(-MIN_BYTES // data.nbytes)), thread_counts()
    print(f"\nThe engine on {name}, repeated to {stack.nbytes / 1e6:.0f} MB: MB/s by threads")
    print("  The serial share is the part of one thread's time that no other could take over:")
    print("  opening and closing the file, finding chunks, and HDF5's writing of them. It runs")
    print("  beside the workers, so it allows a speed-up of at most one over itself.")
    for spec in SPECS:
        times: dict[tuple[str, int], list[tuple[float, float]]] = {}
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "cores.h5"
            # Memory that a virtual machine has just been given is slow, so all goes twice.
            for count, is_counted in itertools.product(counts * repeats, (False, True)):
                way = Way(h5zwasm.filter(spec), count)
                calls: dict[str, Callable[[], object]] = {
                    "write": partial(way.write, path, stack, chunks),
                    "read": partial(way.read, path),
                }
                for verb, call in calls.items():
                    timed = _timed(call)
                    if is_counted:
                        times.setdefault((verb, count), []).append(timed)
                path.unlink()
        for verb in "write", "read":
            seconds = [statistics.median(it[0] for it in times[verb, count]) for count in counts]
            speeds = ", ".join(
                f"{n}: {stack.nbytes / 1e6 / it:.0f}" for n, it in zip(counts, seconds)
            )
            serial = statistics.median(1 - shared / whole for whole, shared in times[verb, 1])
            limits = ", ".join(f"{min(n, 1 / serial):.0f} on {n}" for n in LARGER_MACHINES)
            print(f"  {spec:<22}{verb:<6}{speeds}; serial share {serial:.1%}, so at most {limits}")
