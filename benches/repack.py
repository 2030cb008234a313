"""`h5zwasm repack` beside h5repack with the native zstd filter, and its memory."""

from __future__ import annotations

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np

import h5zwasm
from rounds import real_arrays, verdict

SPEC = "shuffle|zstd(level=3)"
PEER = ["h5repack", "-f", "SHUF", "-f", "UD=32015,0,1,3"]
GZIP_LEVEL = 4
SPEED_TARGET = 3
MEMORY_TARGET_MB = 500


def write_gzip_file(path: Path, size: float) -> None:
    """Repeat the real arrays' chunks, with as much data of each, until the file has this size."""
    with h5py.File(path, "w") as file:
        arrays = []
        for name, data, chunks in real_arrays():
            # A whole number of chunks along the first axis, so that each copy has the same ones.
            data = data[: len(data) // chunks[0] * chunks[0]]
            options = {"chunks": chunks, "shuffle": True, "compression": GZIP_LEVEL}
            dset = file.create_dataset(name, data=data, maxshape=(None, *data.shape[1:]), **options)
            origins = [[part.start for part in chunk] for chunk in dset.iter_chunks()]
            arrays.append((dset, [(at, dset.id.read_direct_chunk(at)[1]) for at in origins]))
        share = size / sum(dset.id.get_storage_size() / dset.nbytes for dset, _ in arrays)
        for dset, stored in arrays:
            length, copies = len(dset), int(np.ceil(share / dset.nbytes))
            dset.resize(length * copies, axis=0)
            for copy in range(1, copies):
                for (first, *rest), chunk in stored:
                    dset.id.write_direct_chunk((first + copy * length, *rest), chunk)
    with path.open("rb") as raw:
        os.fsync(raw.fileno())


def timed(command: Sequence[str | Path], variables: Mapping[str, str]) -> tuple[float, ...]:
    """Seconds, seconds of CPU time, and the peak of resident memory in MB.

    A child's peak starts from its parent's, so a small process goes in between.
    """
    script = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss)"
    )
    environment = {**os.environ, **variables}
    output = subprocess.check_output([sys.executable, "-Sc", script, *command], env=environment)
    seconds, busy, kibibytes = map(float, output.split())
    return seconds, busy, kibibytes * 1024 / 1e6


def check(path: Path, source: Path, filter_id: int) -> None:
    """h5repack can drop a filter or a dataset, and still exit with 0."""
    with h5py.File(path) as new, h5py.File(source) as old:
        for name, dset in old.items():
            has_filter = new[name].id.get_create_plist().get_filter_by_id(filter_id)
            if not has_filter or new[name][-1].tobytes() != dset[-1].tobytes():
                sys.exit(f"{path.name} lacks the filter or the data of {name}")


def describe(path: Path) -> str:
    with h5py.File(path) as file:
        data = sum(dset.nbytes for dset in file.values())
    return f"{data / 1e9:.2f} GB of data in a gzip file of {path.stat().st_size / 1e9:.2f} GB"


def memory_verdict(megabytes: float) -> str:
    outcome = "met" if megabytes < MEMORY_TARGET_MB else "MISSED"
    return f"{megabytes:.0f} MB (target {MEMORY_TARGET_MB}: {outcome})"


def compare(repeats: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder) / "gzip.h5", Path(folder) / "result.h5"
        ours: list[str | Path] = ["h5zwasm", "repack", source, result, "--spec", SPEC]
        ways: dict[str, tuple[list[str | Path], dict[str, str], int]] = {
            "h5zwasm repack": (ours, {}, h5zwasm.FILTER_ID),
            "h5repack": (
                [*PEER, source, result],
                {"HDF5_PLUGIN_PATH": hdf5plugin.PLUGIN_PATH},
                32015,
            ),
        }
        write_gzip_file(source, 1e9)
        print(f"\nRepacking {describe(source)} to {SPEC}", flush=True)
        runs: dict[str, list[tuple[float, ...]]] = {name: [] for name in ways}
        for _ in range(repeats):
            for name, (command, variables, filter_id) in ways.items():
                runs[name].append((*timed(command, variables), result.stat().st_size))
                check(result, source, filter_id)
                result.unlink()
        medians = {name: [*map(statistics.median, zip(*rows))] for name, rows in runs.items()}
        for name, (seconds, busy, megabytes, size) in medians.items():
            figures = f"{seconds:6.2f} s, {busy:6.2f} s of CPU, {megabytes:4.0f} MB of memory"
            print(f"  {name:<16} {figures}, {size / 1e6:.0f} MB out")
        speed = medians["h5repack"][0] / medians["h5zwasm repack"][0]
        print(f"  times as fast as h5repack: {verdict(speed, SPEED_TARGET)}")
        print(f"  memory: {memory_verdict(max(run[2] for run in runs['h5zwasm repack']))}")

        if shutil.disk_usage(folder).free < 22e9:
            print(f"Skipping the run on 10 GB, which needs 22 GB in {tempfile.gettempdir()}.")
            return
        write_gzip_file(source, 10e9)
        print(f"Repacking {describe(source)}", flush=True)
        seconds, _, megabytes = timed(ours, {})
        check(result, source, h5zwasm.FILTER_ID)
        print(f"  {seconds:.1f} s, memory: {memory_verdict(megabytes)}")
