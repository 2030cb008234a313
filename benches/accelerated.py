"""Plain h5py calls after `h5zwasm.accelerate()`, beside h5py with native filters."""

from __future__ import annotations

import contextlib
import itertools
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

import h5zwasm
from peers import PEERS, print_heading, print_row
from registered import print_means
from rounds import Array, Shape, Way, measure, real_arrays, verdict

MIN_BYTES = 32_000_000
GZIP = {"compression": "gzip", "shuffle": True}
TARGETS = {"bitshuffle|lz4": 1.6, "shuffle|zstd(level=3)": 2, "shuffle + gzip 4": 2.5}
SMALL_TARGET = 1.2

Pair = tuple[float, float]


@dataclass
class Plain(Way):
    is_accelerated: bool = False

    def scope(self) -> contextlib.AbstractContextManager[object]:
        return h5zwasm.accelerate() if self.is_accelerated else contextlib.nullcontext()

    def write(self, path: Path, data: Array, chunks: Shape) -> None:
        with self.scope(), h5py.File(path, "w") as file:
            file.create_dataset("data", data=data, chunks=chunks, **self.options)

    def read(self, path: Path) -> Array:
        with self.scope():
            return super().read(path)


def compare(threads: int, repeats: int) -> None:
    cases = {spec: (h5zwasm.filter(spec), *peer) for spec, peer in PEERS.items()}
    cases["shuffle + gzip 4"] = GZIP, "h5py alone", GZIP
    for title, (ours, peer_name, peer) in cases.items():
        print_heading(f"{title} after accelerate()", peer_name, threads)
        ways, rows = [Plain(ours, is_accelerated=True), Plain(peer)], []
        for name, data, chunks in real_arrays():
            stack = np.concatenate([data] * -(-MIN_BYTES // data.nbytes))
            rows.append(print_row(name, *measure(stack, chunks, ways, repeats)))
        print_means(rows, TARGETS[title], TARGETS[title])


def compare_small(repeats: int) -> None:
    print("\nSmall accesses, in microseconds: after accelerate() / without")
    data = np.random.default_rng(1).poisson(9, (16, 256, 512)).astype("f4")
    layouts = {
        "contiguous": {},
        "gzip": {"chunks": (1, 64, 64), **GZIP},
        "h5zwasm": {"chunks": (1, 256, 512), **h5zwasm.filter("shuffle|zstd")},
    }
    selections = {"a value": np.s_[3, 5, 7], "a row": np.s_[3, 5], "a box": np.s_[3, 8:40, 8:40]}
    slowdowns = []
    with tempfile.TemporaryDirectory() as folder:
        with h5py.File(f"{folder}/small.h5", "w") as file:
            file["scalar"] = 1.5
            for name, options in layouts.items():
                file.create_dataset(name, data=data, **options)
        for mode in "r", "r+":
            with h5py.File(f"{folder}/small.h5", mode) as file:
                cases: list[tuple[str, str, object]] = [("scalar", "its value", ())]
                cases += [(a, b, selections[b]) for a, b in itertools.product(layouts, selections)]
                for name, what, selection in cases:
                    times = _times(file, name, selection, repeats)
                    cells = (f"{verb} {a:5.1f} /{b:5.1f}" for verb, (a, b) in times.items())
                    print(f"  {mode:<3}{name:<11}{what:<10}", "  ".join(cells), flush=True)
                    slowdowns += [a / b for a, b in times.values()]
    print(f"  times as long, at worst: {verdict(max(slowdowns), SMALL_TARGET, is_limit=True)}")


def _times(file: h5py.File, name: str, selection: object, repeats: int) -> dict[str, Pair]:
    times = {"open and read": _both_ways(lambda: file[name][selection], repeats)}
    dset = file[name]
    times["read"], values = _both_ways(lambda: dset[selection], repeats), dset[selection]
    # While `dset` keeps it open, opening it is quick and its chunks stay in the cache.
    times["open again and read"] = _both_ways(lambda: file[name][selection], repeats)
    if file.mode != "r":
        times["write"] = _both_ways(lambda: dset.__setitem__(selection, values), repeats)
    return times


def _both_ways(call: Callable[[], object], repeats: int, count: int = 100) -> Pair:
    def microseconds() -> float:
        call()
        start = time.perf_counter()
        for _ in range(count):
            call()
        return 1e6 * (time.perf_counter() - start) / count

    rounds = []
    for _ in range(repeats):
        with h5zwasm.accelerate():
            accelerated = microseconds()
        rounds.append((accelerated, microseconds()))
    # The machine's speed drifts, so the round with the median quotient counts.
    return sorted(rounds, key=lambda pair: pair[0] / pair[1])[repeats // 2]
