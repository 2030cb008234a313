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
from typing import Any, NamedTuple

import h5py
import numpy as np

import h5zwasm

LOSSLESS = ["bitshuffle|lz4", "shuffle|zstd", "auto"]
# The error bounds for `quant`, as parts of each dataset's range.
BOUNDS = [1e-4, 1e-3, 1e-2]
GZIP = {"compression": "gzip", "compression_opts": 4, "shuffle": True}
# Fields of iris-sample-data, by their files.
SAMPLES = {
    "A1B_north_america.nc": "air_temperature",
    "E1_north_america.nc": "air_temperature",
    "hybrid_height.nc": "air_potential_temperature",
    "ostia_monthly.nc": "surface_temperature",
    "NEMO/nemo_1m_20150101-20150201_grid-T.nc": "tos",
    "NEMO/nemo_1m_20150201-20150301_grid-T.nc": "tos",
    "NEMO/nemo_1m_20150301-20150401_grid-T.nc": "tos",
}
CHUNK_BYTES = 1 << 20
# A dataset goes through memory in pieces of about this size.
PIECE_BYTES = 128 << 20


Array = np.ndarray[Any, Any]


class Method(NamedTuple):
    """How one dataset is stored."""

    options: Mapping[str, Any]
    bound: float = 0.0


def write_samples(path: Path) -> None:
    import iris_sample_data

    with h5py.File(path, "w") as file:
        for index, (name, variable) in enumerate(SAMPLES.items()):
            with h5py.File(Path(iris_sample_data.path, name)) as sample:
                field = sample[variable]
                fill = field.attrs.get("missing_value", [field.fillvalue])[0]
                file.create_dataset(str(index), data=field[...], fillvalue=fill)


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


def same(a: Array, b: Array) -> bool:
    """Bit for bit, apart from the padding between fields."""
    if a.dtype.names:
        return all(same(a[name], b[name]) for name in a.dtype.names)
    return a.tobytes() == b.tobytes()


def is_valid(dataset: h5py.Dataset, values: Array) -> Array:
    """Where values are data, and not NaN, infinite or a fill value that the file has set."""
    has_fill = (
        dataset.id.get_create_plist().fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED
    )
    valid: Array = np.isfinite(values)
    return valid & (values != dataset.fillvalue) if has_fill else valid


def range_of(dataset: h5py.Dataset) -> float:
    """The span of a dataset's valid values. It is 0 for those that the demo keeps exact."""
    if dataset.dtype.kind != "f" or dataset.dtype.itemsize not in (4, 8):
        return 0.0
    low, high = math.inf, -math.inf
    for piece in pieces_of(dataset):
        values = dataset[piece]
        values = values[is_valid(dataset, values)]
        if values.size:
            low, high = min(low, float(values.min())), max(high, float(values.max()))
    return high - low if math.isfinite(high - low) else 0.0


def bounded(dataset: h5py.Dataset, bound: float) -> Method:
    if bound == 0:
        return Method(h5zwasm.filter("auto"))
    fill = np.array([dataset.fillvalue])
    options = {} if is_valid(dataset, fill)[0] else {"fillvalue": dataset.fillvalue}
    return Method({**options, **h5zwasm.filter(f"quant(abs={bound!r})")}, bound)


def is_within(dataset: h5py.Dataset, old: Array, new: Array, bound: float) -> bool:
    if bound == 0:
        return same(old, new)
    valid = is_valid(dataset, old)
    errors = np.abs(old[valid].astype("f8") - new[valid])
    return same(old[~valid], new[~valid]) and bool((errors <= bound).all())


def try_methods(
    datasets: list[h5py.Dataset], methods: list[Method], path: Path
) -> tuple[int, float, float]:
    """The bytes stored, and the seconds spent writing and reading."""
    stored, writing, reading = 0, 0.0, 0.0
    # With no chunk cache, each call includes all of its own work.
    with h5py.File(path, "w", rdcc_nbytes=0) as file:
        for index, (source, (options, _)) in enumerate(zip(datasets, methods)):
            shape, chunks = source.shape, chunks_of(source)
            copy = file.create_dataset(str(index), shape, source.dtype, chunks=chunks, **options)
            for piece in pieces_of(source):
                data = source[piece]
                start = time.perf_counter()
                copy[piece] = data
                writing += time.perf_counter() - start
    with h5py.File(path, rdcc_nbytes=0) as file:
        for index, (source, (_, bound)) in enumerate(zip(datasets, methods)):
            copy = file[str(index)]
            stored += copy.id.get_storage_size()
            for piece in pieces_of(source):
                start = time.perf_counter()
                data = copy[piece]
                reading += time.perf_counter() - start
                if not is_within(source, source[piece], data, bound):
                    sys.exit(f"demo: {source.name!r} came back changed")
    return stored, writing, reading


def compare(file: h5py.File, scratch: Path) -> None:
    datasets = compressible_datasets(file)
    if not datasets:
        sys.exit("demo: the file has no dataset that can be read and compressed")
    size = sum(dataset.size * dataset.dtype.itemsize for dataset in datasets)
    rows = {"shuffle + gzip 4": [Method(GZIP)] * len(datasets)}
    rows.update({spec: [Method(h5zwasm.filter(spec))] * len(datasets) for spec in LOSSLESS})
    ranges = list(map(range_of, datasets))
    for part in BOUNDS if any(ranges) else []:
        methods = [bounded(dataset, part * span) for dataset, span in zip(datasets, ranges)]
        rows[f"quant, to {100 * part:g}% of range"] = methods

    print(f"\n{len(datasets)} dataset{'s' * (len(datasets) > 1)}, {size:,} bytes\n")
    print(f"{'':<26}{'bytes':>13}{'ratio':>8}{'write MB/s':>12}{'read MB/s':>12}")
    for name, methods in rows.items():
        # A small file is over before the compressors are warm, so its best round counts.
        rounds = [try_methods(datasets, methods, scratch) for _ in range(5 if size < 2e7 else 1)]
        stored, writing, reading = (min(column) for column in zip(*rounds))
        speeds = f"{size / 1e6 / writing:>12.0f}{size / 1e6 / reading:>12.0f}"
        print(f"{name:<26}{stored:>13,}{size / stored:>8.2f}{speeds}", flush=True)
    print("\nEach copy was closed, reopened and compared. The lossless ones are equal bit for bit.")
    if any(ranges):
        print("quant kept each float within that part of its dataset's range, and all else exact.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev demo", description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="an HDF5 file, which is only read")
    path = parser.parse_args().file
    with tempfile.TemporaryDirectory() as folder:
        if path is None:
            print("Compressing the Met Office's sample fields of air and sea temperature.")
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
