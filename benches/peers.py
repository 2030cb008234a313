"""Speed and ratio beside hdf5plugin's native filters, through plain h5py calls.

Run it with `./dev bench`. docs/performance.md describes the method.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin
import numpy as np
from numpy.typing import NDArray

import h5zwasm

HERE = Path(__file__).resolve().parent
DATA = Path(os.environ.get("H5ZWASM_DATA") or HERE.parent.parent / "shared" / "data")

Filter = Mapping[str, Any]
PEERS: dict[str, tuple[str, Filter]] = {
    "bitshuffle|lz4": ("Bitshuffle", hdf5plugin.Bitshuffle(cname="lz4")),
    "shuffle|zstd(level=3)": ("shuffle + Zstd(3)", {"shuffle": True, **hdf5plugin.Zstd(clevel=3)}),
}
SPEED_TARGETS = {1: 0.85, 2: 1.2}
RATIO_TARGET = 0.97
FIRST_CHUNK_TARGET_MS = 30


@dataclass
class Result:
    """Speeds are in MB/s of uncompressed data."""

    ratio: float
    write: float
    read: float


def measure(
    data: NDArray[Any], chunks: tuple[int, ...], filters: list[Filter], repeats: int
) -> list[Result]:
    """Write and read with each filter in turn, so that all meet the same noise."""
    seconds: list[list[tuple[float, float]]] = [[] for _ in filters]
    stored = [0] * len(filters)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "bench.h5"
        # The first round warms the caches, and is not counted.
        for round_number in range(repeats + 1):
            for index, options in enumerate(filters):
                start = time.perf_counter()
                with h5py.File(path, "w") as file:
                    file.create_dataset("data", data=data, chunks=chunks, **options)
                written = time.perf_counter()
                with h5py.File(path) as file:
                    back = file["data"][...]
                end = time.perf_counter()
                if round_number > 0:
                    seconds[index].append((written - start, end - written))
                else:
                    with h5py.File(path) as file:
                        stored[index] = file["data"].id.get_storage_size()
                    if back.tobytes() != data.tobytes():
                        sys.exit(f"wrong data from {dict(options)}")
                del back
                path.unlink()
    megabytes = data.nbytes / 1e6
    return [
        Result(data.nbytes / size, *(megabytes / statistics.median(s) for s in zip(*times)))
        for size, times in zip(stored, seconds)
    ]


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


def real_arrays() -> Iterator[tuple[str, NDArray[Any], tuple[int, ...]]]:
    for entry in json.loads((DATA / "arrays" / "manifest.json").read_text()):
        path = DATA / "arrays" / entry["file"]
        yield path.stem, np.load(path), tuple(entry["chunks"])


def compare_on_arrays(threads: int, repeats: int) -> None:
    for spec, (name, peer) in PEERS.items():
        print_heading(spec, name, threads)
        rows = [
            print_row(array, *measure(data, chunks, [h5zwasm.filter(spec), peer], repeats))
            for array, data, chunks in real_arrays()
        ]
        targets = (RATIO_TARGET, SPEED_TARGETS.get(threads), SPEED_TARGETS.get(threads))
        for what, column, target in zip(("ratio", "write", "read"), zip(*rows), targets):
            mean = statistics.geometric_mean(column)
            verdict = (
                f" (target {target}: {'met' if mean >= target else 'MISSED'})" if target else ""
            )
            print(f"  geometric mean, {what}: {mean:.3f} times the peer's{verdict}")


def compare_chunk_sizes(threads: int, repeats: int) -> None:
    print_heading("lz4", "LZ4", threads)
    shape = (64, 1024, 1024)
    constant = np.full(shape, 7, np.uint8)
    noisy = np.random.default_rng(1).poisson(0.2, shape).astype(np.uint8)
    sizes = {"64 KiB": (1, 64, 1024), "1 MiB": (1, 1024, 1024), "16 MiB": (16, 1024, 1024)}
    for kind, data in (("constant", constant), ("noisy", noisy)):
        for size, chunks in sizes.items():
            filters = [h5zwasm.filter("lz4"), hdf5plugin.LZ4()]
            print_row(f"{kind}, {size}", *measure(data, chunks, filters, max(repeats // 5, 1)))


def time_first_chunks(repeats: int) -> None:
    print("\nThe first chunk (1 MiB) of a new process, with a warm cache")
    with tempfile.TemporaryDirectory() as folder:
        for spec in PEERS:
            words = map(str, h5zwasm.filter(spec)["compression_opts"])
            script = [sys.executable, str(HERE / "first_chunk.py"), f"{folder}/first.h5"]
            for what, arguments in (("write", [str(h5zwasm.FILTER_ID), *words]), ("read", [])):
                runs = [subprocess.check_output(script + arguments) for _ in range(repeats)]
                ms = 1000 * statistics.median(map(float, runs))
                verdict = "met" if ms <= FIRST_CHUNK_TARGET_MS else "MISSED"
                print(f"  {spec}, {what}: {ms:.1f} ms (target {FIRST_CHUNK_TARGET_MS}: {verdict})")


def main() -> None:
    parts = ["arrays", "chunk-sizes", "first-chunk"]
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=parts, help="run one part")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--repeats", type=int, default=21)
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.repeats < 1 or min(arguments.threads) < 1:
        parser.error("--repeats and --threads must be positive")
    parts = [arguments.only] if arguments.only else parts
    if "arrays" in parts and not (DATA / "arrays" / "manifest.json").is_file():
        print(
            f"Skipping the real arrays, which are not in {DATA}. H5ZWASM_DATA names their folder."
        )
        parts.remove("arrays")

    if arguments.worker:
        compare = compare_on_arrays if arguments.only == "arrays" else compare_chunk_sizes
        compare(arguments.threads[0], arguments.repeats)
        return
    print(f"h5py {h5py.version.version}, hdf5plugin {hdf5plugin.version}", flush=True)
    for part in parts:
        if part == "first-chunk":
            time_first_chunks(min(arguments.repeats, 7))
            continue
        # A process reads its thread count once.
        for threads in map(str, arguments.threads):
            options = ["--only", part, "--threads", threads, "--repeats", str(arguments.repeats)]
            environment = {**os.environ, "H5ZWASM_NTHREADS": threads}
            subprocess.run(
                [sys.executable, __file__, "--worker", *options], env=environment, check=True
            )


if __name__ == "__main__":
    main()
