"""The direct chunk engine beside hdf5plugin, Blosc and two limits, on arrays of 256 MB."""

from __future__ import annotations

import os
from pathlib import Path

import hdf5plugin
import numpy as np

import h5zwasm
import native
from plots import new_figure, save
from rounds import Result, Way, geometric_mean, measure, real_arrays, verdict

THREADS = 2
MIN_BYTES = 256_000_000
LZ4, ZSTD = "bitshuffle|lz4", "shuffle|zstd(level=3)"
OURS = [LZ4, "shuffle|lz4", "shuffle|zstd(level=1)", ZSTD, "shuffle|zstd(level=5)"]
ZSTD_ALONE = f"{ZSTD}, 1 thread"
BLOSC = {
    "Blosc lz4 5": hdf5plugin.Blosc("lz4", 5, hdf5plugin.Blosc.SHUFFLE),
    "Blosc zstd 3": hdf5plugin.Blosc("zstd", 3, hdf5plugin.Blosc.SHUFFLE),
}
PEERS = {
    "Bitshuffle lz4": hdf5plugin.Bitshuffle(cname="lz4"),
    "shuffle + Zstd 3": {"shuffle": True, **hdf5plugin.Zstd(clevel=3)},
    **BLOSC,
    "uncompressed": {},
}


def print_table(title: str, results: dict[str, Result]) -> None:
    print(f"\n{title:<34} {'ratio':>8} {'write MB/s':>11} {'read MB/s':>11}")
    for name, result in results.items():
        print(
            f"  {name:<32} {result.ratio:8.2f} {result.write:11.0f} {result.read:11.0f}", flush=True
        )


def compare(repeats: int, plot: Path | None) -> None:
    os.environ["BLOSC_NTHREADS"] = str(THREADS)
    ways = {spec: Way(h5zwasm.filter(spec), THREADS) for spec in OURS}
    ways[ZSTD_ALONE] = Way(h5zwasm.filter(ZSTD), 1)
    ways.update((name, Way(options)) for name, options in PEERS.items())
    tables = []
    for name, data, chunks in real_arrays():
        tiled = np.concatenate([data] * -(-MIN_BYTES // data.nbytes))
        results = dict(zip(ways, measure(tiled, chunks, list(ways.values()), repeats)))
        for codec in ("lz4", "zstd"):
            results[f"lib{codec} alone"] = native.measure(data, codec, THREADS, 3 * repeats)
        print_table(name, results)
        tables.append(results)
    means = {name: geometric_mean([table[name] for table in tables]) for name in tables[0]}
    print_table("Geometric means", means)
    print_targets(means)
    if plot:
        draw(means, plot)


def print_targets(means: dict[str, Result]) -> None:
    print()
    targets = [(LZ4, "Bitshuffle lz4", 1.5), (ZSTD, "shuffle + Zstd 3", 2), (ZSTD, ZSTD_ALONE, 1.7)]
    for ours, other, target in targets:
        gain = means[ours].over(means[other])
        write, read = verdict(gain.write, target), verdict(gain.read, target)
        print(f"{ours} / {other}: write {write}, read {read}")
    for other in BLOSC:
        gains = {spec: means[spec].over(means[other]) for spec in OURS}
        wins = [
            f"{spec} (ratio {gain.ratio:.2f}, write {gain.write:.2f}, read {gain.read:.2f})"
            for spec, gain in gains.items()
            if min(gain.ratio, gain.write, gain.read) >= 1
        ]
        print(f"Faster than {other} at no worse a ratio: {', '.join(wins) or 'none: MISSED'}")
    for ours, library in ((LZ4, "liblz4 alone"), (ZSTD, "libzstd alone")):
        for limit in (library, "uncompressed"):
            gain = means[ours].over(means[limit])
            print(f"{ours} / {limit}: write {gain.write:.2f}, read {gain.read:.2f}")


def draw(means: dict[str, Result], path: Path) -> None:
    figure = new_figure(10, 4.2)
    groups = [("h5zwasm's engine", OURS, "o"), ("h5py and hdf5plugin", list(PEERS), "s")]
    for axes, direction in zip(figure.subplots(1, 2, sharey=True), ("write", "read")):
        for label, names, marker in groups:
            points = [(getattr(means[name], direction), means[name].ratio) for name in names]
            axes.scatter([x for x, _ in points], [y for _, y in points], marker=marker, label=label)
            for index, (name, point) in enumerate(zip(names, points)):
                shift = (5, -10 if index % 2 else 4)
                axes.annotate(name, point, shift, textcoords="offset points", fontsize=8)
        axes.set(xlabel=f"{direction.capitalize()} speed, MB/s", ylabel="Ratio")
        axes.set_xlim(0, 1.35 * axes.get_xlim()[1])
        axes.grid(alpha=0.3)
    axes.legend(loc="lower left")
    save(figure, path)
