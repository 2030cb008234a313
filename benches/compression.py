"""`auto` and `quant` beside the native filters, through plain h5py calls."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from pathlib import Path

import hdf5plugin
import numpy as np

import h5zwasm
from plots import new_figure, save
from rounds import Array, Result, Shape, Way, geometric_mean, measure, real_arrays, verdict

GZIP = "shuffle + gzip 4"
LOSSLESS_PEERS = {
    GZIP: {"shuffle": True, "compression": "gzip", "compression_opts": 4},
    "gzip 4": {"compression": "gzip", "compression_opts": 4},
    "Bitshuffle lz4": hdf5plugin.Bitshuffle(cname="lz4"),
    "Bitshuffle zstd": hdf5plugin.Bitshuffle(cname="zstd"),
    "Zstd 3": hdf5plugin.Zstd(clevel=3),
    "shuffle + Zstd 3": {"shuffle": True, **hdf5plugin.Zstd(clevel=3)},
    "Blosc2 zstd 3": hdf5plugin.Blosc2("zstd", 3),
    "Blosc2 zstd 9": hdf5plugin.Blosc2("zstd", 9),
}
FIELDS = ("wind", "echam5", "vorticity", "femm", "md_positions")
BOUNDS = (1e-2, 1e-3, 1e-4)


def cells(*results: Result) -> str:
    return " |".join(f"{it.ratio:8.2f} {it.write:5.0f} {it.read:5.0f}" for it in results)


def lossless(threads: int, repeats: int) -> None:
    print(f"\nThreads: {threads}. Ratio, and MB/s to write and read: auto | {GZIP} | the best peer")
    speeds, gains, levels = [], [], []
    for name, data, chunks in real_arrays():
        ways = [Way(h5zwasm.filter(f"auto(level={level})")) for level in (2, 0, 1, 3)]
        gzip, ours, *others = measure(data, chunks, [Way(LOSSLESS_PEERS[GZIP]), *ways], repeats)
        peers = measure(data, chunks, list(map(Way, LOSSLESS_PEERS.values())), 1)
        best, peer = max(zip(peers, LOSSLESS_PEERS), key=lambda pair: pair[0].ratio)
        print(f"  {name:<20}{cells(ours, gzip, best)}  {peer}", flush=True)
        speeds.append(ours.over(gzip))
        gains.append(ours.ratio / best.ratio)
        levels.append([*others[:2], ours, others[2]])
    print(f"  {'levels 0 to 3':<20}{cells(*map(geometric_mean, zip(*levels)))}")
    print(f"  ratio / the best peer's: {verdict(statistics.geometric_mean(gains), 1.2)}")
    print(f"  the same at worst: {verdict(min(gains), 0.9)}")
    speed = geometric_mean(speeds)
    print(f"  speed / gzip's: write {verdict(speed.write, 2)}, read {verdict(speed.read, 3)}")


def fields() -> Iterator[tuple[str, Array, Shape]]:
    for name, data, chunks in real_arrays():
        if name.startswith("echam5"):
            # Its variables have different units, so no one bound suits them all.
            yield name, data[0], chunks[1:]
        elif name.startswith(FIELDS):
            yield name, data, chunks


def bounded(data: Array, part: float) -> dict[str, Way]:
    bound = part * (float(data.max()) - float(data.min()))
    options = {
        "quant": h5zwasm.filter(f"quant(abs={bound!r})"),
        "SZ3": hdf5plugin.SZ3(absolute=bound),
        "quant(level=0)": h5zwasm.filter(f"quant(abs={bound!r}, level=0)"),
        "zfp": hdf5plugin.Zfp(accuracy=bound),
        "quant(level=2)": h5zwasm.filter(f"quant(abs={bound!r}, level=2)"),
    }
    # Ours are held to the bound. The peers may miss it.
    return {
        name: Way(it, bound=bound if "quant" in name else np.inf) for name, it in options.items()
    }


def lossy(threads: int, repeats: int, plot: Path | None) -> None:
    columns = "quant | SZ3 | level 0 | zfp | level 2"
    print(f"\nThreads: {threads}. Ratio, and MB/s to write and read: {columns}")
    rows = []
    for name, data, chunks in fields():
        for part in BOUNDS:
            rows.append(measure(data, chunks, list(bounded(data, part).values()), repeats))
            print(f"  {name:<17} {part:.0e}{cells(*rows[-1])}", flush=True)
    means = list(map(geometric_mean, zip(*rows)))
    print(f"  {'geometric means':<23}{cells(*means)}")
    pairs = [
        ("quant / SZ3", means[0], means[1], 1.05, 4, 2.5),
        ("level 0 / zfp", means[2], means[3], 1.2, 3, 3),
    ]
    for label, ours, peer, ratio, write, read in pairs:
        gain = ours.over(peer)
        speeds = f"write {verdict(gain.write, write)}, read {verdict(gain.read, read)}"
        print(f"  {label}: ratio {verdict(gain.ratio, ratio)}, {speeds}")
    gain = means[4].over(means[1])
    print(f"  level 2 / SZ3: ratio {gain.ratio:.2f}, write {gain.write:.2f}, read {gain.read:.2f}")
    if plot:
        draw(plot)


def draw(path: Path) -> None:
    parts = [10 ** (-step / 2) for step in range(3, 11)]
    figure = new_figure(10, 5.5)
    *panels, spare = figure.subplots(2, 3).flat
    for axes, (name, data, chunks) in zip(panels, fields()):
        rows = [measure(data, chunks, list(bounded(data, part).values()), 1) for part in parts]
        for label, column in zip(bounded(data, 1), zip(*rows)):
            bits = [8 * data.itemsize / result.ratio for result in column]
            axes.semilogy(bits, parts, "-" if "quant" in label else "--", label=label)
        axes.set(title=name, xlabel="Bits for each value", ylabel="Bound / range")
    spare.axis("off")
    spare.legend(*panels[0].get_legend_handles_labels(), loc="center")
    save(figure, path)
