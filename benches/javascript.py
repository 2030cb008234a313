"""Reading through h5wasm in Node beside the filter on one thread, and what a page downloads."""

from __future__ import annotations

import gzip
import hashlib
import shutil
import statistics
import subprocess
import tarfile
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np

import h5zwasm
from rounds import HERE, Way, real_arrays, verdict

SPECS = ["bitshuffle|lz4", "shuffle|zstd", "auto", "quant(rel=0.001)"]
TARGET = 0.5
# The engine compiles a function well only once it has run for a while.
WARM_UP = 3


def install(folder: Path) -> Path:
    """Unpacks the npm package beside h5wasm, and returns its folder."""
    (packed,) = (HERE.parent / "dist" / "packages").glob("h5zwasm-*.tgz")
    modules = folder / "node_modules"
    with tarfile.open(packed) as archive:
        archive.extractall(modules, filter="data")
    (modules / "h5wasm").symlink_to(HERE.parent / "js" / "node_modules" / "h5wasm")
    return (modules / "package").rename(modules / "h5zwasm")


def print_downloads(package: Path) -> None:
    scripts = [
        it for it in package.glob("lib/*.js") if "node" not in it.name and "worker" not in it.name
    ]
    always = [*scripts, *package.glob("wasm/*/*")]
    print("\nWhat a page downloads besides h5wasm, in kB, as it is and with gzip")
    for name in "auto", "quant":
        files = [path.read_bytes() for path in [*always, package / "wasm" / f"{name}.wasm"]]
        sizes = sum(map(len, files)), sum(len(gzip.compress(it)) for it in files)
        print(f"  {name:<22} {sizes[0] / 1e3:8.0f} {sizes[1] / 1e3:8.0f}")


def compare_spec(spec: str, path: Path, in_node: Callable[[], list[str]], repeats: int) -> None:
    print(f"\n{spec}: MB/s through h5wasm in Node / through h5py on one thread")
    way, parts = Way(h5zwasm.filter(spec)), []
    for name, data, chunks in real_arrays():
        if "rel" in spec and data.dtype.kind != "f":
            continue
        # `rel` would count the ocean's undeclared fill value into the range.
        fill = {"fillvalue": data.min()} if data.min() < np.float64(-1e30) else {}
        Way({**way.options, **fill}).write(path, data, chunks)
        rounds = []
        for _ in range(WARM_UP + repeats):
            seconds, digest = in_node()
            with h5zwasm.resources(nthreads=1), h5py.File(path) as file:
                start = time.perf_counter()
                back = file["data"][...]
                rounds.append((float(seconds), time.perf_counter() - start))
            if digest != hashlib.sha256(back).hexdigest():
                raise SystemExit(f"Node has read other values of {name}")
            del back
        ours, native = (data.nbytes / 1e6 / statistics.median(it) for it in zip(*rounds[WARM_UP:]))
        print(f"  {name:<22} {ours:8.0f} /{native:6.0f}")
        parts.append(ours / native)
    print(f"  geometric mean: {verdict(statistics.geometric_mean(parts), TARGET)}")


def compare(repeats: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        package, path = install(Path(folder)), Path(folder, "bench.h5")
        command = ["node", shutil.copy(HERE / "javascript.mjs", folder)]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as node:

            def in_node() -> list[str]:
                assert node.stdout
                print(path, file=node.stdin, flush=True)
                return node.stdout.readline().split()

            for spec in SPECS:
                compare_spec(spec, path, in_node, repeats)
        print_downloads(package)
