"""Compresses an HDF5 file, or sample data, checks the result, and compares it with gzip."""

from __future__ import annotations

import argparse
import itertools
import math
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

import h5zwasm

SPECS = ["bitshuffle|lz4", "shuffle|zstd(level=3)", "shuffle|zstd(level=12)"]
GZIP = {"compression": "gzip", "compression_opts": 4, "shuffle": True}
CHUNK_BYTES = 1 << 20
# A dataset goes through memory in pieces of about this size.
PIECE_BYTES = 128 << 20


def write_samples(path: Path) -> None:
    """Real measurements that matplotlib ships as sample data."""
    from matplotlib.cbook import get_sample_data

    def sample(name: str) -> Any:  # noqa: ANN401 (an archive or an open file, as the name decides)
        return get_sample_data(name)

    with h5py.File(path, "w") as file:
        file["elevation"] = sample("jacksboro_fault_dem.npz")["elevation"]
        file["seabed"] = sample("topobathy.npz")["topo"]
        file["mri"] = np.frombuffer(sample("s1045.ima.gz").read(), ">u2").reshape(256, 256)
        file["membrane"] = np.frombuffer(sample("membrane.dat").read(), "<f4")


def missing_filter(dataset: h5py.Dataset) -> str | None:
    creation = dataset.id.get_create_plist()
    for number, *_ in map(creation.get_filter, range(creation.get_nfilters())):
        if not h5py.h5z.filter_avail(number):
            return f"it needs the HDF5 filter {number}; add that plugin to HDF5_PLUGIN_PATH."
    return None


def compressible_datasets(file: h5py.File) -> list[h5py.Dataset]:
    found = []

    def consider(name: str, item: h5py.HLObject) -> None:
        if not isinstance(item, h5py.Dataset):
            return
        try:
            if not item.shape or not item.size or item.dtype.hasobject:
                print(f"Leaving out {name!r}: it is a scalar, empty, or of variable length.")
                return
            item[(0,) * item.ndim]
        except (OSError, TypeError, ValueError) as error:
            print(f"Leaving out {name!r}, which can't be read: {missing_filter(item) or error}")
            return
        found.append(item)

    file.visititems(consider)
    return found


def box_of(dataset: h5py.Dataset, unit: tuple[int, ...], size: int) -> tuple[int, ...]:
    """A box of whole units that holds about `size` bytes, grown along the fastest axes first."""
    box = list(unit)
    for axis in reversed(range(dataset.ndim)):
        factor = max(size // (math.prod(box) * dataset.dtype.itemsize), 1)
        box[axis] = min(box[axis] * factor, dataset.shape[axis])
    return tuple(box)


def chunks_of(dataset: h5py.Dataset) -> tuple[int, ...]:
    return box_of(dataset, (1,) * dataset.ndim, CHUNK_BYTES)


def pieces_of(dataset: h5py.Dataset) -> Iterator[tuple[slice, ...]]:
    box = box_of(dataset, chunks_of(dataset), PIECE_BYTES)
    axes = zip(dataset.shape, box)
    return itertools.product(*([slice(i, i + n) for i in range(0, end, n)] for end, n in axes))


def same(a: np.ndarray[Any, Any], b: np.ndarray[Any, Any]) -> bool:
    """Bit for bit, apart from the padding between fields."""
    if a.dtype.names:
        return all(same(a[name], b[name]) for name in a.dtype.names)
    return a.tobytes() == b.tobytes()


def try_filter(
    datasets: list[h5py.Dataset], options: Mapping[str, Any], path: Path
) -> tuple[int, float, float]:
    """The bytes stored, and the seconds spent writing and reading."""
    stored, writing, reading = 0, 0.0, 0.0
    # With no chunk cache, each call includes all of its own work.
    with h5py.File(path, "w", rdcc_nbytes=0) as file:
        for index, source in enumerate(datasets):
            shape, chunks = source.shape, chunks_of(source)
            copy = file.create_dataset(str(index), shape, source.dtype, chunks=chunks, **options)
            for piece in pieces_of(source):
                data = source[piece]
                start = time.perf_counter()
                copy[piece] = data
                writing += time.perf_counter() - start
    with h5py.File(path, rdcc_nbytes=0) as file:
        for index, source in enumerate(datasets):
            copy = file[str(index)]
            stored += copy.id.get_storage_size()
            for piece in pieces_of(source):
                start = time.perf_counter()
                data = copy[piece]
                reading += time.perf_counter() - start
                if not same(data, source[piece]):
                    sys.exit(f"demo: {source.name!r} came back changed")
    return stored, writing, reading


def compare(file: h5py.File, scratch: Path) -> None:
    datasets = compressible_datasets(file)
    if not datasets:
        sys.exit("demo: the file has no dataset that can be read and compressed")
    size = sum(dataset.size * dataset.dtype.itemsize for dataset in datasets)
    print(f"\n{len(datasets)} dataset{'s' * (len(datasets) > 1)}, {size:,} bytes\n")
    print(f"{'':<24}{'bytes':>15}{'ratio':>8}{'write MB/s':>12}{'read MB/s':>12}")
    filters = {"shuffle + gzip 4": GZIP, **{spec: h5zwasm.filter(spec) for spec in SPECS}}
    for name, options in filters.items():
        # A small file is over before the compressors are warm, so its best round counts.
        rounds = [try_filter(datasets, options, scratch) for _ in range(5 if size < 2e7 else 1)]
        stored, writing, reading = (min(column) for column in zip(*rounds))
        speeds = f"{size / 1e6 / writing:>12.0f}{size / 1e6 / reading:>12.0f}"
        print(f"{name:<24}{stored:>15,}{size / stored:>8.2f}{speeds}", flush=True)
    print("\nEach copy was closed, reopened and found equal to the original, bit for bit.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev demo", description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="an HDF5 file, which is only read")
    path = parser.parse_args().file
    with tempfile.TemporaryDirectory() as folder:
        if path is None:
            print("Compressing matplotlib's sample data: terrain, seabed, an MRI slice, a trace.")
            path = Path(folder) / "samples.h5"
            write_samples(path)
        elif not path.is_file():
            sys.exit(f"demo: there is no file {path}")
        try:
            if not h5py.is_hdf5(path):
                sys.exit(f"demo: {path} is not an HDF5 file")
            with h5py.File(path) as file:
                compare(file, Path(folder) / "copy.h5")
        except OSError as error:
            sys.exit(f"demo: {path}: {error}")


if __name__ == "__main__":
    main()
