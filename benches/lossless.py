"""`auto` beside the strongest lossless compressors."""

from __future__ import annotations

import statistics

import hdf5plugin

import chunk_codecs
import h5zwasm
import other_arrays
from rounds import Array, Result, Shape, Way, cells, geometric_mean, measure, real_arrays, verdict

GZIP = "shuffle + gzip 4"
FILTERS = {
    GZIP: {"shuffle": True, "compression": "gzip", "compression_opts": 4},
    "gzip 4": {"compression": "gzip", "compression_opts": 4},
    "Bitshuffle lz4": hdf5plugin.Bitshuffle(cname="lz4"),
    "Bitshuffle zstd": hdf5plugin.Bitshuffle(cname="zstd"),
    "Zstd 3": hdf5plugin.Zstd(clevel=3),
    "shuffle + Zstd 3": {"shuffle": True, **hdf5plugin.Zstd(clevel=3)},
    "Blosc2 zstd 3": hdf5plugin.Blosc2("zstd", 3),
    "Blosc2 zstd 9": hdf5plugin.Blosc2("zstd", 9),
    "bzip2": hdf5plugin.BZip2(),
}
CODECS = {
    "pcodec": chunk_codecs.pco(),
    "OpenZL": chunk_codecs.openzl(),
    "Blosc2 bytedelta 3": chunk_codecs.bytedelta(3),
    "Blosc2 bytedelta 9": chunk_codecs.bytedelta(9),
}


def best_peer(data: Array, chunks: Shape) -> tuple[Result, str]:
    """The codecs get each member of a compound type by itself."""
    peers = {name: Way(options) for name, options in FILTERS.items()}
    for name, way in CODECS.items():
        peers[name] = way if data.dtype.kind in "iuf" else chunk_codecs.by_columns(way)
    results = measure(data, chunks, list(peers.values()), 0)
    return max(zip(results, peers), key=lambda pair: pair[0].ratio)


def compare(threads: int, repeats: int) -> None:
    print(f"\nThreads: {threads}. Ratio, and MB/s to write and read: auto | {GZIP} | the best peer")
    speeds, gains, levels = [], [], []
    for name, data, chunks in real_arrays():
        ways = [Way(h5zwasm.filter(f"auto(level={level})")) for level in (2, 0, 1, 3)]
        gzip, ours, *others = measure(data, chunks, [Way(FILTERS[GZIP]), *ways], repeats)
        best, peer = best_peer(data, chunks)
        print(f"  {name:<22}{cells(ours, gzip, best)}  {peer}", flush=True)
        speeds.append(ours.over(gzip))
        gains.append(ours.ratio / best.ratio)
        levels.append([*others[:2], ours, others[2]])
    print(f"  {'levels 0 to 3':<22}{cells(*map(geometric_mean, zip(*levels)))}")
    print(f"  ratio / the best peer's: {verdict(statistics.geometric_mean(gains), 1.2)}")
    print(f"  the same at worst: {verdict(min(gains), 0.97)}")
    speed = geometric_mean(speeds)
    print(f"  speed / gzip's: write {verdict(speed.write, 2)}, read {verdict(speed.read, 3)}")

    print("\nRecords and sparse counts: auto | the best peer")
    gains = []
    for name, data, chunks in other_arrays.records_and_counts():
        (ours,) = measure(data, chunks, [Way(h5zwasm.filter("auto"))], repeats)
        best, peer = best_peer(data, chunks)
        print(f"  {name:<22}{cells(ours, best)}  {peer}", flush=True)
        gains.append(ours.ratio / best.ratio)
    print(f"  ratio / the best peer's, at worst: {verdict(min(gains), 0.97)}")
