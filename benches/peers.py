"""The filter's speed and ratio beside hdf5plugin's native filters, through plain h5py calls."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from typing import Any

import hdf5plugin
import numpy as np

import h5zwasm
from rounds import HERE, Result, Way, measure, real_arrays, verdict

Filter = Mapping[str, Any]
PEERS: dict[str, tuple[str, Filter]] = {
    "bitshuffle|lz4": ("Bitshuffle", hdf5plugin.Bitshuffle(cname="lz4")),
    "shuffle|zstd(level=3)": ("shuffle + Zstd(3)", {"shuffle": True, **hdf5plugin.Zstd(clevel=3)}),
}
SPEED_TARGETS = {1: 0.95, 2: 1.2}
RATIO_TARGET = 0.97
EMPTY_CACHE_TARGET = 2


def print_row(name: str, ours: Result, peer: Result) -> tuple[float, float, float]:
    """Print both results, and return ours as multiples of the peer's."""
    print(
        f"  {name:<22} {ours.ratio:8.2f} /{peer.ratio:7.2f} {ours.write:8.0f} /{peer.write:6.0f}"
        f" {ours.read:8.0f} /{peer.read:6.0f}"
    )
    return ours.ratio / peer.ratio, ours.write / peer.write, ours.read / peer.read


def print_heading(spec: str, peer: str, threads: int) -> None:
    print(f"\n{spec} / {peer}, on {threads} thread{'s' * (threads > 1)}")
    print(f"  {'':<22} {'ratio':>17} {'write MB/s':>16} {'read MB/s':>16}")


def compare_on_arrays(threads: int, repeats: int) -> None:
    for spec, (name, peer) in PEERS.items():
        print_heading(spec, name, threads)
        rows = [
            print_row(
                array, *measure(data, chunks, [Way(h5zwasm.filter(spec)), Way(peer)], repeats)
            )
            for array, data, chunks in real_arrays()
        ]
        targets = (RATIO_TARGET, SPEED_TARGETS.get(threads), SPEED_TARGETS.get(threads))
        for what, column, target in zip(("ratio", "write", "read"), zip(*rows), targets):
            mean = statistics.geometric_mean(column)
            print(f"  geometric mean, {what}: {verdict(mean, target) if target else f'{mean:.2f}'}")


def compare_chunk_sizes(threads: int, repeats: int) -> None:
    print_heading("lz4", "LZ4", threads)
    shape = (64, 1024, 1024)
    constant = np.full(shape, 7, np.uint8)
    noisy = np.random.default_rng(1).poisson(0.2, shape).astype(np.uint8)
    sizes = {"64 KiB": (1, 64, 1024), "1 MiB": (1, 1024, 1024), "16 MiB": (16, 1024, 1024)}
    for kind, data in (("constant", constant), ("noisy", noisy)):
        for size, chunks in sizes.items():
            filters = [Way(h5zwasm.filter("lz4")), Way(hdf5plugin.LZ4())]
            print_row(f"{kind}, {size}", *measure(data, chunks, filters, max(repeats // 5, 1)))


def time_first_chunks(repeats: int) -> None:
    print("\nThe first chunk (1 MiB) of a new process, with an empty cache / a used one")

    def milliseconds(arguments: list[str], cache: str) -> float:
        script = [sys.executable, str(HERE / "first_chunk.py"), *arguments]
        environment = {**os.environ, "H5ZWASM_CACHE_DIR": cache}
        return 1000 * float(subprocess.check_output(script, env=environment))

    with tempfile.TemporaryDirectory() as folder:
        for spec in *PEERS, "auto":
            words = map(str, (h5zwasm.FILTER_ID, *h5zwasm.filter(spec)["compression_opts"]))
            path = f"{folder}/first.h5"
            for what, arguments in (("write", [path, *words]), ("read", [path])):
                caches = [tempfile.mkdtemp(dir=folder) for _ in range(repeats)]
                runs = [[milliseconds(arguments, cache) for _ in range(2)] for cache in caches]
                empty, used = map(statistics.median, zip(*runs))
                outcome = verdict(empty / used, EMPTY_CACHE_TARGET, is_limit=True)
                print(f"  {spec}, {what}: {empty:.1f} / {used:.1f} ms, {outcome}")
