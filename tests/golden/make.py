"""Writes the golden files that are missing. Those of a released version are never written again.

Run `./dev run python tests/golden/make.py` after a change of format, with a new VERSION.
"""

import sys
from pathlib import Path

import h5py
import numpy as np

import h5zwasm

VERSION = "v1"


def values(shape, dtype, kind):
    """What a golden dataset holds. This must never change."""
    index = np.arange(np.prod(shape, dtype=int), dtype="u8").reshape(shape)
    if kind == "noise":
        return ((index + 1) ** 5 * 0x9E3779B97F4A7C15 >> 56).astype(dtype)
    if kind == "text":
        return np.array([b"word %d" % i for i in range(index.size)], dtype)
    steps = (index // 211 % 89).astype(dtype)
    if kind == "half-empty":
        steps[len(steps) // 2 :] = 0
    return steps


def add(file, name, spec, shape, dtype, kind="steps", chunks=None, **options):
    data = values(shape, dtype, kind)
    options = {"chunks": chunks or shape, **options, **h5zwasm.filter(spec)}
    file.create_dataset(name, data=data, **options).attrs["kind"] = kind


def main():
    stem = Path(__file__).with_name(VERSION)
    if stem.with_suffix(".h5").exists():
        sys.exit(f"{VERSION} exists")
    checksum_first = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    checksum_first.set_fletcher32()
    with h5py.File(stem.with_suffix(".h5"), "w") as file:
        for spec in ("shuffle|zstd(level=3)", "bitshuffle|lz4", "shuffle|deflate"):
            add(file, spec, spec, (32, 32, 32), "<f4", chunks=(16, 32, 21))
        add(file, "big-endian", "bitshuffle|zstd", (1001,), ">i2", fillvalue=-3)
        add(file, "compound", "shuffle|lz4|deflate", (999,), [("a", "u1"), ("b", ">f4")])
        add(file, "blocks", "lz4", (2, 301, 701), "u1", "half-empty")
        add(file, "raw", "zstd", (200,), "u1", "noise")
        add(file, "trailer", "shuffle|zstd", (1000,), "<u4", dcpl=checksum_first)
        add(file, "bytes", "zstd", (1000,), "<i4", scaleoffset=0)
        add(file, "verbatim", "zstd", (10,), h5py.string_dtype(), "text")
    packet = h5zwasm.encode("shuffle|zstd", values((30, 50), ">f8", "steps"))
    stem.with_suffix(".packet").write_bytes(packet)


if __name__ == "__main__":
    main()
