"""Timing several ways of writing and reading the same array."""

from __future__ import annotations

import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

import h5zwasm

HERE = Path(__file__).resolve().parent
DATA = Path(os.environ.get("H5ZWASM_DATA") or HERE.parent.parent / "shared" / "data")

Array = NDArray[Any]
Shape = tuple[int, ...]


@dataclass
class Result:
    """Speeds are in MB/s of uncompressed data."""

    ratio: float
    write: float
    read: float

    def over(self, other: Result) -> Result:
        return Result(self.ratio / other.ratio, self.write / other.write, self.read / other.read)


def geometric_mean(results: Sequence[Result]) -> Result:
    columns = zip(*((result.ratio, result.write, result.read) for result in results))
    return Result(*map(statistics.geometric_mean, columns))


@dataclass
class Way:
    """Options for ``create_dataset``, and the engine's threads, or None for plain h5py calls."""

    options: Mapping[str, Any]
    engine_threads: int | None = None
    bound: float = 0
    # A bound as a part of each value.
    part: float = 0

    def is_right(self, back: Array, data: Array) -> bool:
        if self.part:
            wide = data.astype("f8")
            return bool((np.abs(back - wide) <= self.part * np.abs(wide)).all())
        if self.bound:
            return bool(np.abs(back.astype("f8") - data).max() <= self.bound)
        return np.array_equal(back.view("u1"), data.view("u1"))

    def write(self, path: Path, data: Array, chunks: Shape) -> None:
        with h5py.File(path, "w") as file, h5zwasm.resources(nthreads=self.engine_threads):
            dset = file.create_dataset(
                "data", data.shape, data.dtype, chunks=chunks, **self.options
            )
            if self.engine_threads:
                h5zwasm.write(dset, data)
            else:
                dset.id.write(h5py.h5s.ALL, h5py.h5s.ALL, data)

    def read(self, path: Path) -> Array:
        with h5py.File(path) as file, h5zwasm.resources(nthreads=self.engine_threads):
            back: Array = h5zwasm.read(file["data"]) if self.engine_threads else file["data"][...]
            return back


def measure(data: Array, chunks: Shape, ways: Sequence[Way], repeats: int) -> list[Result]:
    """Write and read in each way in turn, so that all meet the same noise."""
    seconds: list[list[tuple[float, float]]] = [[] for _ in ways]
    stored = [0] * len(ways)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "bench.h5"
        # The first round warms the caches, and counts only if there is no other.
        for round_number in range(repeats + 1):
            for index, way in enumerate(ways):
                start = time.perf_counter()
                way.write(path, data, chunks)
                written = time.perf_counter()
                back = way.read(path)
                end = time.perf_counter()
                if round_number > 0 or repeats == 0:
                    seconds[index].append((written - start, end - written))
                if round_number == 0:
                    with h5py.File(path) as file:
                        stored[index] = file["data"].id.get_storage_size()
                    if not way.is_right(back, data):
                        sys.exit(f"wrong data from {way}")
                del back
                path.unlink()
    megabytes = data.nbytes / 1e6
    return [
        Result(data.nbytes / size, *(megabytes / statistics.median(s) for s in zip(*times)))
        for size, times in zip(stored, seconds)
    ]


def real_arrays() -> Iterator[tuple[str, Array, Shape]]:
    for entry in json.loads((DATA / "arrays" / "manifest.json").read_text()):
        path = DATA / "arrays" / entry["file"]
        yield path.stem, np.load(path), tuple(entry["chunks"])


def cells(*results: Result) -> str:
    return " |".join(f"{it.ratio:8.2f} {it.write:5.0f} {it.read:5.0f}" for it in results)


def verdict(figure: float, target: float, *, is_limit: bool = False) -> str:
    is_met = figure <= target if is_limit else figure >= target
    return f"{figure:.2f} (target {target}: {'met' if is_met else 'MISSED'})"
