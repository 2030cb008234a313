"""MPI: a search on one rank and on two, its messages, and collective writes beside hdf5plugin."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Callable

import h5py

import h5zwasm
from rounds import HERE, Array, Shape, real_arrays, verdict

SEARCH = "opt(psnr=60, a=[quant], b=[zfp], c=[quant(level=0)])"
FIELDS = ("wind_zonal_f32", "echam5_f32", "vorticity_f32")


def launch(repeats: int) -> None:
    """Run this file on ranks, with the toolchain's Python, whose HDF5 is parallel."""
    import hdf5plugin

    tools = HERE.parent / ".dev" / "env" / "bin"
    peer = str(Path(hdf5plugin.__file__).parent.parent)
    for size in (2, 4, 8, 16):
        program = [str(tools / "python"), "-m", "mpi4py", __file__, peer, str(repeats)]
        environment = {**os.environ, "H5ZWASM_NTHREADS": "1"}
        subprocess.run([tools / "mpiexec", "-n", str(size), *program], env=environment, check=True)


def medians(works: list[Callable[[], object]], repeats: int) -> list[float]:
    """The time of each, in turns. The first round is not counted."""
    seconds: list[list[float]] = [[] for _ in works]
    for _ in range(repeats + 1):
        for times, work in zip(seconds, works):
            WORLD.Barrier()
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
    return [statistics.median(times[1:]) for times in seconds]


def search(path: Path, data: Array, chunks: Shape, together: bool) -> None:
    # A rank that isn't lent waits in the outer group, where it sleeps.
    with h5zwasm.mpi.group(WORLD), h5zwasm.mpi.group(WORLD if together else MPI.COMM_SELF):
        if WORLD.rank == 0:
            with h5py.File(path, "w") as file:
                file.create_dataset("data", data=data, chunks=chunks, **h5zwasm.filter(SEARCH))


def write_collectively(path: Path, data: Array, chunks: Shape, options: Mapping[str, Any]) -> None:
    with h5py.File(path, "w", driver="mpio", comm=WORLD) as file:
        shape = (WORLD.size, *data.shape)
        dset = file.create_dataset("data", shape, data.dtype, chunks=(1, *chunks), **options)
        with dset.collective:
            dset[WORLD.rank] = data


def compare(path: Path, repeats: int) -> None:
    from peers import PEERS

    say(f"\n{SEARCH}, in MB/s on 1 rank and on 2")
    gains = []
    for name, data, chunks in (it for it in real_arrays() if it[0] in FIELDS):
        works = [partial(search, path, data, chunks, together) for together in (False, True)]
        one, two = medians([*works], repeats)
        say(f"  {name:<22} {data.nbytes / 1e6 / one:6.1f} {data.nbytes / 1e6 / two:6.1f}")
        gains.append(one / two)
    say(f"  geometric mean: {verdict(statistics.geometric_mean(gains), 1.6)}")

    for spec, (peer, options) in PEERS.items():
        say(f"\nA collective write on 2 ranks, in MB/s: {spec} / {peer}")
        gains = []
        for name, data, chunks in real_arrays():
            write = partial(write_collectively, path, data, chunks)
            works = [partial(write, h5zwasm.filter(spec)), partial(write, options)]
            ours, theirs = medians([*works], 3 * repeats)
            say(f"  {name:<22} {data.nbytes / 5e5 / ours:6.0f} /{data.nbytes / 5e5 / theirs:6.0f}")
            gains.append(theirs / ours)
        say(f"  geometric mean: {verdict(statistics.geometric_mean(gains), 1.0)}")


def count_messages(path: Path) -> None:
    _, data, chunks = next(real_arrays())
    before, count = h5zwasm.counters(), len(data) // chunks[0]
    search(path, data, chunks, together=True)
    risen = {name: (it - before.get(name, 0)) / count for name, it in h5zwasm.counters().items()}
    trials = sum(risen.get(f"stage.{name}.encode.bytes_in", 0) for name in ("quant", "zfp", "auto"))
    busiest = WORLD.allreduce(trials, MPI.MAX) / (data.nbytes / count)
    say(
        f"\nOn {WORLD.size} ranks, for each chunk of {data.nbytes // count} bytes: "
        f"{risen['mpi.collectives']:.1f} collectives of {risen['mpi.bytes']:.0f} bytes, "
        f"and {busiest:.1f} trials on the busiest rank"
    )


def say(line: str) -> None:
    if WORLD.rank == 0:
        print(line, flush=True)


if __name__ == "__main__":
    from mpi4py import MPI

    WORLD = MPI.COMM_WORLD
    sys.path.append(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        shared = Path(WORLD.bcast(folder)) / "bench.h5"
        if WORLD.size == 2:
            compare(shared, int(sys.argv[2]))
        count_messages(shared)
        WORLD.Barrier()
