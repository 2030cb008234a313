"""Reading small regions of large chunks, beside Blosc2 through b2h5py, and beside HDF5's cache."""

from __future__ import annotations

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial

import b2h5py
import h5py
import hdf5plugin
import numpy as np

import h5zwasm
from rounds import Array, real_arrays, verdict

SPEC = "shuffle|zstd(level=3)"
SIDE, FRAMES, READS = 32, 32, 400
TARGET = 1.2

Selection = tuple[int, slice, slice]
# A dataset's name, and what makes the function that reads a selection of it.
Reader = tuple[str, Callable[[h5py.Dataset], Callable[[Selection], Array]]]


def compare(repeats: int) -> None:
    frame = next(data for name, data, _ in real_arrays() if name == "eiger_u32")
    stack, random = np.concatenate([frame] * FRAMES), np.random.default_rng(1)

    def regions(count: int, frames: int, rows: int) -> list[Selection]:
        corners = random.integers(0, (frames, rows - SIDE, frame.shape[2] - SIDE), (count, 3))
        return [np.s_[at, y : y + SIDE, x : x + SIDE] for at, y, x in corners.tolist()]

    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/frames.h5"
        with h5py.File(path, "w") as file:
            filters = {"ours": h5zwasm.filter(SPEC), "blosc2": hdf5plugin.Blosc2("zstd", 3)}
            sizes = [
                file.create_dataset(
                    name, data=stack, chunks=frame.shape, **options
                ).id.get_storage_size()
                for name, options in filters.items()
            ]
        ours: Reader = "ours", lambda dset: partial(h5zwasm.read, dset)
        blosc2: Reader = "blosc2", lambda dset: b2h5py.B2Dataset(dset).__getitem__
        cached: Reader = "ours", lambda dset: dset.__getitem__

        print(
            f"\nRegions of {SIDE} by {SIDE} by h5zwasm.read, with a frame in each chunk of {SPEC}"
        )
        print(f"  ratio / that of Blosc2 zstd 3: {sizes[1] / sizes[0]:.2f}")
        scattered = regions(READS, FRAMES, frame.shape[1])
        for title, selections, peer, cache, target in (
            (f"from any of {FRAMES} frames / b2h5py", scattered, blosc2, None, TARGET),
            ("the same with no cache", scattered, blosc2, 0, TARGET),
            ("from one frame / HDF5's cache", regions(5000, 1, frame.shape[1]), cached, 1 << 25, 1),
        ):
            rounds = [
                [_microseconds(path, reader, selections, cache, stack) for reader in (ours, peer)]
                for _ in range(repeats)
            ]
            own, other = map(statistics.median, zip(*rounds))
            print(f"  {title}: {own:.1f} / {other:.1f} µs, speed {verdict(other / own, target)}")


def _microseconds(
    path: str, reader: Reader, selections: list[Selection], cache: int | None, expected: Array
) -> float:
    with h5py.File(path, rdcc_nbytes=cache) as file:
        start = time.perf_counter()
        results = list(map(reader[1](file[reader[0]]), selections))
        seconds = time.perf_counter() - start
    if not all(np.array_equal(got, expected[at]) for got, at in zip(results, selections)):
        sys.exit(f"wrong data from {reader[0]}")
    return 1e6 * seconds / len(selections)
