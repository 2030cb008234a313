"""The speed of the device's path, and how the CPU's grows with the cores.

Each figure is the median of some rounds after one that warms up, in GB/s of the array.
"""

from __future__ import annotations

import io
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

import h5zwasm
from rig import CHUNK, SPEC, Array, Cases, create, field, masked_field, on

TARGETS = {"kernels": 300, "pinned": 100, "call": 3}
CPU_SPECS = (
    SPEC,
    "quant(abs=0.01)",
    "multires(abs=0.01)",
    "bitshuffle|lz4",
    "shuffle|zstd",
    "auto",
)


class Discarding(io.RawIOBase):
    """A file that keeps nothing, so that a write ends when its frames are in pinned memory."""

    def seek(self, offset: int, whence: int = 0) -> int:
        return 0

    def write(self, data: Any) -> int:  # noqa: ANN401 (any buffer)
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        return 0


def rate(data: Array, repeats: int, seconds: Callable[[], float]) -> float:
    return data.nbytes / 1e9 / statistics.median([seconds() for _ in range(repeats + 1)][1:])


def timed(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def file_rates(
    data: Array, repeats: int, spec: str, *ways: Callable[[h5py.Dataset], object]
) -> tuple[float, float]:
    """For a way to write and one to read. Both open the file and close it, and it is always new."""
    write, read = ways
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "new.h5"

        def store() -> None:
            with h5py.File(path, "w") as file:
                write(create(data, CHUNK, spec, file))

        def store_anew() -> float:
            path.unlink(missing_ok=True)
            return timed(store)

        def load() -> None:
            with h5py.File(path) as file:
                read(file["data"])

        return rate(data, repeats, store_anew), rate(data, repeats, partial(timed, load))


def device_cases(mib: int, repeats: int) -> Cases:
    import cupy

    data = field(mib)
    array, out = cupy.asarray(data), cupy.empty(data.shape, data.dtype)

    def describe() -> str:
        def copy() -> None:
            cupy.copyto(out, array)
            cupy.cuda.runtime.deviceSynchronize()

        name = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
        return f"{name}, {mib} MiB of f32, {rate(data, repeats, partial(timed, copy)):.0f} GB/s"

    def kernels(values: Array) -> str:
        source, dset = cupy.asarray(values), create(values, CHUNK)

        def seconds(*call: Any) -> float:  # noqa: ANN401 (those of `on`)
            # On one thread, no two of the compressor's kernels run at once.
            with h5zwasm.resources(nthreads=1):
                return on("all,require", *call)["cuda.kernel_nanoseconds"] / 1e9

        write = rate(values, repeats, partial(seconds, h5zwasm.write, dset, source))
        read = rate(values, repeats, partial(seconds, h5zwasm.read, dset, (), out[: len(values)]))
        ratio = values.nbytes / dset.id.get_storage_size()
        return f"write {write:.0f}, read {read:.0f} GB/s, at a ratio of {ratio:.1f}"

    def pinned_frames() -> str:
        def seconds() -> float:
            with h5py.File(Discarding(), "w") as file:
                # Each chunk costs a call of Python here, so they are few.
                dset = create(data, (min(mib, 8), *CHUNK[1:]), file=file)
                return timed(on, "all,require", h5zwasm.write, dset, array)

        return f"{rate(data, repeats, seconds):.0f} GB/s"

    def whole_call() -> str:
        memory = cupy.cuda.alloc_pinned_memory(data.nbytes)
        pinned = np.frombuffer(memory, data.dtype, data.size).reshape(data.shape)

        def download(dset: h5py.Dataset) -> None:
            array.get(out=pinned)
            on("none", h5zwasm.write, dset, pinned)

        def upload(dset: h5py.Dataset) -> None:
            on("none", h5zwasm.read, dset, (), pinned)
            out.set(pinned)
            cupy.cuda.runtime.deviceSynchronize()

        ours, peer = granted(array, out), file_rates(data, repeats, SPEC, download, upload)
        return ", ".join(
            f"{what} {a:.1f} GB/s, {a / b:.1f} times {b:.1f}"
            for what, a, b in zip(("write", "read"), ours, peer)
        )

    def granted(source: object, target: object) -> tuple[float, float]:
        def write(dset: h5py.Dataset) -> None:
            on("all,require", h5zwasm.write, dset, source)

        def read(dset: h5py.Dataset) -> None:
            on("all,require", h5zwasm.read, dset, (), target)

        return file_rates(data, repeats, SPEC, write, read)

    def host_array() -> str:
        return "write {:.1f}, read {:.1f} GB/s".format(*granted(data, np.zeros_like(data)))

    yield "a copy within the device", describe
    yield f"quant's kernels (target {TARGETS['kernels']})", lambda: kernels(data)
    yield "the same with NaN and fill values", lambda: kernels(masked_field(mib))
    yield "the same on 4 MiB", lambda: kernels(data[:4])
    yield f"frames in pinned memory (target {TARGETS['pinned']})", pinned_frames
    yield f"a whole call, against a transfer and the CPU (target {TARGETS['call']})", whole_call
    yield "a whole call for an array on the host", host_array


def cpu_cases(mib: int, repeats: int) -> Cases:
    data, cores = field(max(1, mib // 4)), int(h5zwasm.get_resource())
    out = np.zeros_like(data)

    def scaling(spec: str) -> str:
        lines = []
        for threads in sorted({min(1 << power, cores) for power in range(cores.bit_length() + 1)}):
            with h5zwasm.resources(nthreads=threads):
                write, read = file_rates(
                    data,
                    min(repeats, 3),
                    spec,
                    lambda dset: h5zwasm.write(dset, data),
                    lambda dset: h5zwasm.read(dset, out=out),
                )
            lines.append(f"\n{threads:12} threads: write {write:5.2f}, read {read:5.2f} GB/s")
        return f"{data.nbytes >> 20} MiB{''.join(lines)}"

    for spec in CPU_SPECS:
        yield spec, partial(scaling, spec)
