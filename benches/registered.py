"""The sandboxed filters beside the native ones, on files that those have written."""

from __future__ import annotations

import ctypes
import statistics
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Callable

import h5py
import hdf5plugin
import numpy as np

from peers import print_heading, print_row
from rounds import HERE, Array, Result, Shape, Way, real_arrays, verdict

SHIMS = HERE.parent / "dist" / "plugin-compat"
THREADS = 2
MIN_BYTES = 128_000_000
GZIP_TARGET, EIGER_TARGET, PLAIN_TARGET = 2.5, 1.5, 0.65

Options = Mapping[str, Any]
FILTERS: dict[str, Options] = {
    "307, bzip2": hdf5plugin.BZip2(),
    "32000, LZF": {"compression": 32000},
    **{
        f"32001, Blosc {codec}": hdf5plugin.Blosc(codec)
        for codec in ("lz4", "blosclz", "zstd", "lz4hc", "zlib", "snappy")
    },
    "32004, LZ4": hdf5plugin.LZ4(),
    "32008, Bitshuffle lz4": hdf5plugin.Bitshuffle(),
    "32008, Bitshuffle zstd": hdf5plugin.Bitshuffle(cname="zstd"),
    "32013, zfp": hdf5plugin.Zfp(precision=16),
    "32015, Zstandard": hdf5plugin.Zstd(),
    "32026, Blosc2 zstd": hdf5plugin.Blosc2("zstd"),
    "32026, Blosc2 lz4": hdf5plugin.Blosc2("lz4"),
}

# A way, and what gives HDF5 the filter for it.
Side = tuple[Way, Callable[[], object]]


def registrar(library: str | Path) -> Callable[[], object]:
    info = ctypes.CDLL(str(library)).H5PLget_plugin_info
    info.restype = ctypes.c_void_p
    return lambda: h5py.h5z.register_filter(info())


def native(options: Options) -> Side:
    for name, library in hdf5plugin.get_config().registered_filters.items():
        if hdf5plugin.FILTERS[name] == options["compression"]:
            return Way(options), registrar(library)
    # h5py has LZF built in, and HDF5 has gzip.
    return Way(options), h5py.h5z._register_lzf


def race(data: Array, chunks: Shape, ours: Side, theirs: Side, repeats: int) -> list[Result]:
    """Both sides write in turn, and read the native filter's file."""
    # On one thread CPU time says the same, and other programs disturb it less.
    clock = time.perf_counter if ours[0].engine_threads else time.process_time
    seconds: list[list[tuple[float, float]]] = [[], []]
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / name for name in ("ours.h5", "theirs.h5")]
        # The first round warms the caches, and is not counted.
        for round_number in range(repeats + 1):
            for index, (way, register) in ((1, theirs), (0, ours)):
                register()
                paths[index].unlink(missing_ok=True)
                start = clock()
                way.write(paths[index], data, chunks)
                written = clock()
                back = way.read(paths[1])
                seconds[index].append((written - start, clock() - written))
                if round_number == 0 and way is ours[0]:
                    theirs[1]()
                    if not all(way.is_right(back, theirs[0].read(path)) for path in paths):
                        sys.exit(f"wrong data from {way}")
                del back
        sizes = [stored_size(path) for path in paths]
    return [
        Result(
            data.nbytes / size, *(data.nbytes / 1e6 / statistics.median(s) for s in zip(*times[1:]))
        )
        for size, times in zip(sizes, seconds)
    ]


def stored_size(path: Path) -> int:
    with h5py.File(path) as file:
        return int(file["data"].id.get_storage_size())


def print_means(rows: Sequence[tuple[float, ...]], write: float | None, read: float) -> None:
    ratio, writing, reading = map(statistics.geometric_mean, zip(*rows))
    written = verdict(writing, write) if write else f"{writing:.2f}"
    print(
        f"  as multiples: ratio {ratio:.2f}, write {written}, read {verdict(reading, read)}",
        flush=True,
    )


def compare_engine(repeats: int) -> None:
    def row(name: str, data: Array, chunks: Shape, options: Options) -> tuple[float, ...]:
        stack = np.concatenate([data] * -(-MIN_BYTES // data.nbytes))
        ours = Way(options, THREADS), lambda: None
        return print_row(name, *race(stack, chunks, ours, native(options), repeats))

    print_heading("h5zwasm.write and read", "h5py, with shuffle and gzip 4", THREADS)
    gzip = {"compression": "gzip", "shuffle": True}
    print_means([row(*array, gzip) for array in real_arrays()], None, GZIP_TARGET)

    print_heading("h5zwasm.write and read", "Bitshuffle lz4, a frame in each chunk", THREADS)
    name, frame, _ = next(array for array in real_arrays() if array[0] == "eiger_u32")
    print_means([row(name, frame, frame.shape, hdf5plugin.Bitshuffle())], None, EIGER_TARGET)


def compare_plain(repeats: int, only: str = "") -> None:
    for title, options in FILTERS.items():
        if only not in title:
            continue
        number = options["compression"]
        ours = Way(options), registrar(SHIMS / f"libh5zwasm-{number}.so")
        print_heading(f"Filter {title}, through plain h5py: the sandboxed filter", "native", 1)
        rows = [
            print_row(name, *race(data, chunks, ours, native(options), repeats))
            for name, data, chunks in real_arrays()
            if number != hdf5plugin.ZFP_ID or data.dtype.kind == "f"
        ]
        print_means(rows, PLAIN_TARGET, PLAIN_TARGET)
