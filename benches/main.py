"""Speed and ratio beside native compressors.

Run it with `./dev bench`. docs/performance.md describes the method.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import h5py
import hdf5plugin

import accelerated
import archive
import cores
import engine
import javascript
import lossless
import lossy
import peers
import pointwise
import ranks
import regions
import registered
import repack
import scaling
from rounds import DATA

# Each with its usual number of rounds.
PARTS = {
    "arrays": 21,
    "chunk-sizes": 21,
    "first-chunk": 7,
    "accelerate": 7,
    "small": 15,
    "regions": 5,
    "engine": 3,
    "cores": 3,
    "scaling": 3,
    "registered": 3,
    "shims": 5,
    "auto": 5,
    "quant": 3,
    "multires": 3,
    "catalog": 3,
    "pw_rel": 21,
    "ranks": 7,
    "repack": 3,
    "archive": 5,
    "javascript": 7,
}
NEED_DATA = (
    "arrays",
    "accelerate",
    "regions",
    "engine",
    "cores",
    "registered",
    "shims",
    "auto",
    "quant",
    "multires",
    "catalog",
    "pw_rel",
    "ranks",
    "repack",
    "javascript",
)
FOR_EACH_COUNT = ("arrays", "chunk-sizes", "auto", "quant", "pw_rel")


def run_part(part: str, threads: int, repeats: int, plot: Path | None) -> None:
    def appends_and_small_chunks() -> None:
        scaling.appends()
        scaling.small_chunks(repeats)

    parts: dict[str, Callable[[], None]] = {
        "arrays": partial(peers.compare_on_arrays, threads, repeats),
        "chunk-sizes": partial(peers.compare_chunk_sizes, threads, repeats),
        "first-chunk": partial(peers.time_first_chunks, repeats),
        "accelerate": partial(accelerated.compare, threads, repeats),
        "small": partial(accelerated.compare_small, repeats),
        "regions": partial(regions.compare, repeats),
        "engine": partial(engine.compare, repeats, plot),
        "cores": partial(cores.compare, repeats),
        "scaling": appends_and_small_chunks,
        "registered": partial(registered.compare_engine, repeats),
        "shims": partial(registered.compare_plain, repeats),
        "auto": partial(lossless.compare, threads, repeats),
        "quant": partial(lossy.compare_quant, threads, repeats),
        "multires": partial(lossy.compare_multires, repeats, plot),
        "catalog": partial(lossy.compare_catalog, repeats),
        "pw_rel": partial(pointwise.compare, threads, repeats),
        "ranks": partial(ranks.launch, repeats),
        "repack": partial(repack.compare, repeats),
        "archive": partial(archive.compare, repeats),
        "javascript": partial(javascript.compare, repeats),
    }
    parts[part]()


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=PARTS, help="run one part")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2], help="for the filter")
    parser.add_argument("--repeats", type=int)
    parser.add_argument("--plot", type=Path, help="with --only engine or multires, plot here")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if (arguments.repeats is not None and arguments.repeats < 1) or min(arguments.threads) < 1:
        parser.error("--repeats and --threads must be positive")
    if arguments.worker:
        repeats = arguments.repeats or PARTS[arguments.only]
        run_part(arguments.only, arguments.threads[-1], repeats, arguments.plot)
        return

    print(f"h5py {h5py.version.version}, hdf5plugin {hdf5plugin.version}", flush=True)
    for part in [arguments.only] if arguments.only else PARTS:
        if part in NEED_DATA and not (DATA / "arrays" / "manifest.json").is_file():
            print(f"Skipping '{part}', as the real arrays are not in {DATA}. Set H5ZWASM_DATA.")
            continue
        # Each part has a process of its own, whose heap no other has shaped.
        usual = [1 if part in ("multires", "catalog") else engine.THREADS]
        for threads in map(str, arguments.threads if part in FOR_EACH_COUNT else usual):
            options = [*sys.argv[1:], "--worker", "--only", part, "--threads", threads]
            environment = {**os.environ, "H5ZWASM_NTHREADS": threads}
            subprocess.run([sys.executable, __file__, *options], env=environment, check=True)


if __name__ == "__main__":
    main()
