"""Checks on a GPU that the kernels write and read the CPU's bytes, and measures their speed.

It needs numpy, h5py and CuPy. `./dev gpu-bundle` puts it beside all else, as check.py.
"""

from __future__ import annotations

import argparse
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cupy
import h5py
import numpy as np
from numpy.typing import NDArray

HERE = Path(__file__).resolve().parent
if (HERE / "plugin").is_dir():
    os.environ["HDF5_PLUGIN_PATH"] = str(HERE / "plugin")

import h5zwasm  # noqa: E402 (it reads the variable above)

SPEC = "quant(abs=0.01,level=0)"
CHUNK = (1, 512, 512)
KERNEL_TARGET, SPEEDUP_TARGET = 100, 5


def field(frames: int, dtype: str = "f4") -> NDArray[Any]:
    """Waves with some noise, which change from frame to frame."""
    y, x = np.indices(CHUNK[1:], "f4")
    frame = 20 * np.sin(x / 40) * np.cos(y / 30) + 30
    frame += np.random.default_rng(0).normal(0, 0.05, frame.shape)
    return np.asarray(frame + np.sin(np.arange(frames, dtype="f4"))[:, None, None], dtype)


def create(like: NDArray[Any], chunks: tuple[int, ...], spec: str = SPEC) -> h5py.Dataset:
    """A dataset in a file that lies in memory, so that no disk is measured."""
    file = h5py.File(f"{time.perf_counter_ns()}.h5", "w", driver="core", backing_store=False)
    options = {"chunks": chunks, "fillvalue": 99, **h5zwasm.filter(spec)}
    return file.create_dataset("data", like.shape, like.dtype, **options)


def on(devices: str, work: Callable[..., object], *arguments: object) -> dict[str, int]:
    """Does some work with these devices granted, and returns how the counters have risen."""
    before = h5zwasm.counters()
    with h5zwasm.resources({"/quant:cuda:devices": devices}):
        work(*arguments)
    return {name: count - before.get(name, 0) for name, count in h5zwasm.counters().items()}


def differs(data: NDArray[Any], chunks: tuple[int, ...], spec: str = SPEC) -> str | None:
    """What is wrong with the device's work on this array."""
    is_small = data.nbytes < 4 << 20
    ours, theirs = create(data, chunks, spec), create(data, chunks, spec)
    on("none", h5zwasm.write, theirs, data)
    # A small array is in Fortran's order, and on its way in a stream. A large one is on the host.
    with cupy.cuda.Stream(non_blocking=True):
        array = cupy.asarray(np.ascontiguousarray(data.T)).transpose() if is_small else data
        written = on("all,require", h5zwasm.write, ours, array)
    for place in theirs.iter_chunks():
        origin = tuple(axis.start for axis in place)
        if ours.id.read_direct_chunk(origin) != theirs.id.read_direct_chunk(origin):
            return f"the chunk at {origin} has other bytes"
    out, wanted = cupy.empty(data.shape, data.dtype)[::-1], np.empty_like(data)
    on("none", h5zwasm.read, theirs, (), wanted)
    read = on("all,require", h5zwasm.read, theirs, (), out)
    if out.get().tobytes() != wanted.tobytes():
        return "it reads other values"
    if written["cuda.chunks_declined"] or read["cuda.chunks_declined"]:
        return "the kernels have left chunks to the CPU"
    return None


def check(large: NDArray[Any]) -> bool:
    """Every type, with edge chunks, constant blocks and exact values, and then a large array."""
    faults = {"large array": differs(large, CHUNK)}
    for dtype in ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"):
        data = field(3, dtype)[:, :70, :150].copy()
        data[0, :40], data[1, 5:9, 20:90], data[2, ::9, ::7] = 7, 99, 99
        if data.dtype.kind == "f":
            data[1, 50, :4] = (
                np.nan,
                np.inf,
                np.finfo(dtype).max,
                np.finfo(dtype).smallest_subnormal,
            )
        faults[dtype] = differs(
            data, (1, 40, 100), SPEC if dtype[0] == "f" else "quant(abs=1,level=0)"
        )
    for name, fault in faults.items():
        if fault:
            print(f"FAILED for {name}: {fault}")
    return not any(faults.values())


def measure(data: NDArray[Any], repeats: int) -> None:
    """Prints the best of some rounds, in GB/s of the array."""

    def rate(work: Callable[[], object]) -> float:
        times = []
        for _ in range(repeats + 1):
            start = time.perf_counter()
            work()
            cupy.cuda.runtime.deviceSynchronize()
            times.append(time.perf_counter() - start)
        return data.nbytes / min(times) / 1e9

    def kernels(*arguments: Any) -> float:  # noqa: ANN401 (those of `on`)
        # On one thread, no two of the compressor's kernels run at once.
        with h5zwasm.resources(nthreads=1):
            times = [
                on("all,require", *arguments)["cuda.kernel_nanoseconds"] for _ in range(repeats)
            ]
        return data.nbytes / min(times)

    array, out, dset = cupy.asarray(data), cupy.empty(data.shape, data.dtype), create(data, CHUNK)
    memory = cupy.cuda.alloc_pinned_memory(data.nbytes)
    pinned = np.frombuffer(memory, data.dtype, data.size).reshape(data.shape)
    writing, reading = (h5zwasm.write, dset, array), (h5zwasm.read, dset, (), out)

    def download() -> None:
        array.get(out=pinned)
        on("none", h5zwasm.write, dset, pinned)

    def upload() -> None:
        on("none", h5zwasm.read, dset, (), pinned)
        out.set(pinned)

    direct = [rate(lambda: on("all,require", *writing)), rate(lambda: on("all,require", *reading))]
    staged = [rate(download), rate(upload)]
    rows = {
        "device-to-device copy": [rate(lambda: cupy.copyto(out, array))] * 2,
        f"quant's kernels (target {KERNEL_TARGET})": [kernels(*writing), kernels(*reading)],
        "end to end, on the device": direct,
        "download plus CPU, and the reverse": staged,
        f"their ratio (target {SPEEDUP_TARGET})": [a / b for a, b in zip(direct, staged)],
    }
    ratio, threads = data.nbytes / dset.id.get_storage_size(), h5zwasm.get_resource()
    print(f"{data.nbytes >> 20} MiB of f32, {SPEC}, ratio {ratio:.2f}, {threads} threads")
    print(f"{'GB/s':40}{'write':>10}{'read':>10}")
    for name, (write, read) in rows.items():
        print(f"{name:40}{write:10.2f}{read:10.2f}")


def main() -> int:
    """Exits with 1 if any byte differs."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=1024, help="the size of the array")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    print(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode())
    data = field(max(1, arguments.mib))
    if not check(data):
        return 1
    print("All chunks and all values equal the CPU's.")
    measure(data, max(1, arguments.repeats))
    return 0


if __name__ == "__main__":
    sys.exit(main())
