"""How the cost grows with the number of appends, and with the number of chunks."""

from __future__ import annotations

import resource
import tempfile
import time

import h5py
import numpy as np

import h5zwasm
from rounds import Way, measure


def appends() -> None:
    print("\nAppending images of 2 MiB through a writer, with bitshuffle|lz4")
    images = np.random.default_rng(1).poisson(0.5, (8, 1024, 1024)).astype("u2")
    options = {"chunks": (1, 1024, 1024), "maxshape": (None, 1024, 1024)}
    options.update(h5zwasm.filter("bitshuffle|lz4"))
    for count in (20, 400, 4000):
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            with h5py.File(f"{folder}/images.h5", "w") as file:
                dset = file.create_dataset("data", (0, 1024, 1024), "u2", **options)
                with h5zwasm.Writer(dset) as writer:
                    for index in range(count):
                        writer.append(images[index % len(images)])
            seconds = time.perf_counter() - start
        speed = count * images[0].nbytes / 1e6 / seconds
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"  {count:>6} images: {seconds:6.2f} s, {speed:5.0f} MB/s, peak memory {peak:.0f} MiB"
        )


def small_chunks(repeats: int) -> None:
    print("\nChunks of 4 KiB with lz4, in microseconds for each: write and read")
    options = h5zwasm.filter("lz4")
    ways = {"engine": Way(options, h5zwasm.get_resource()), "filter": Way(options)}
    for count in (10_000, 100_000):
        data = np.random.default_rng(1).poisson(0.2, (1000, 1024)).astype("u4")
        data = np.tile(data, (count // 1000, 1))
        results = measure(data, (1, 1024), list(ways.values()), repeats)
        cells = (
            f"{way} {4096 / it.write:.1f} and {4096 / it.read:.1f}"
            for way, it in zip(ways, results)
        )
        print(f"  {count:>6} chunks: {', '.join(cells)}")
