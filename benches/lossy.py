"""`quant` and `multires` beside today's SZ3, SPERR and zfp, in the same chunks."""

from __future__ import annotations

import statistics
from pathlib import Path

import hdf5plugin
import numpy as np

import chunk_codecs
import h5zwasm
import other_arrays
from other_arrays import Arrays
from plots import new_figure, save
from rounds import Array, Result, Way, cells, geometric_mean, measure, real_arrays, verdict

FIELDS = ("wind", "echam5", "vorticity", "femm", "md_positions")
# Each bound, as a part of the range, with the target for `multires`.
BOUNDS = {1e-1: 2.5, 1e-2: 1.45, 1e-3: 1.35, 1e-4: 1.22}
PSNRS = (40, 50, 60)
OURS = {
    "multires": "multires(abs={})",
    "quant(level=2)": "quant(abs={}, level=2)",
    "quant": "quant(abs={})",
    "quant(level=0)": "quant(abs={}, level=0)",
    "sz3": "sz3(abs={})",
    "sperr": "sperr(abs={})",
}
CURVES = ("multires", "quant(level=2)", "quant", "SZ3", "SPERR", "zfp")


def fields() -> Arrays:
    for name, data, chunks in real_arrays():
        if name.startswith("echam5"):
            # Its variables have different units, so no one bound suits them all.
            yield name, data[0], chunks[1:]
        elif name.startswith(FIELDS):
            yield name, data, chunks


def sperr(**mode: float) -> Way:
    # Without the swap it takes the axes in the wrong order, and loses half of its ratio.
    return Way(hdf5plugin.Sperr(swap=True, **mode), bound=np.inf)


def bounded(name: str, bound: float) -> Way:
    """Ours are held to the bound. The peers may miss it."""
    if name in OURS:
        return Way(h5zwasm.filter(OURS[name].format(repr(bound))), bound=bound)
    if name == "zfp":
        return Way(hdf5plugin.Zfp(accuracy=bound), bound=np.inf)
    return chunk_codecs.sz3(bound) if name == "SZ3" else sperr(absolute=bound)


def at_part(
    data: Array, chunks: tuple[int, ...], part: float, names: tuple[str, ...], repeats: int
) -> list[Result]:
    bound = part * (float(data.max()) - float(data.min()))
    return measure(data, chunks, [bounded(name, bound) for name in names], repeats)


def print_gain(label: str, gain: Result) -> None:
    print(f"  {label}: ratio {gain.ratio:.2f}, write {gain.write:.2f}, read {gain.read:.2f}")


def compare_quant(threads: int, repeats: int) -> None:
    names = ("quant", "quant(level=2)", "quant(level=0)", "SZ3", "SPERR", "zfp")
    print(f"\nThreads: {threads}. Ratio, and MB/s to write and read: {' | '.join(names)}")
    rows = []
    for name, data, chunks in fields():
        for part in list(BOUNDS)[1:]:
            rows.append(at_part(data, chunks, part, names, repeats))
            print(f"  {name:<17} {part:.0e}{cells(*rows[-1])}", flush=True)
    means = dict(zip(names, map(geometric_mean, zip(*rows))))
    for ours, peer in [(it, peer) for it in names[:2] for peer in names[3:5]] + [names[2::3]]:
        print_gain(f"{ours} / {peer}", means[ours].over(means[peer]))
    if threads == 1:
        gain = means["quant"].over(means["SZ3"])
        print(f"  speed / SZ3's: write {verdict(gain.write, 2)}, read {verdict(gain.read, 2)}")

    print(f"\nValues of 288 +- 1 in f32, far from zero: {' | '.join(names[:2])} | multires | SZ3")
    noise = other_arrays.random_field((512, 1024), 4, 7)
    data = 288 + noise / np.abs(noise).max()
    for bound in (1e-3, 2e-4, 5e-5, 2e-5):
        ways = [bounded(name, bound) for name in (*names[:2], "multires", "SZ3")]
        print(f"  abs={bound:<19}{cells(*measure(data, (256, 1024), ways, repeats))}", flush=True)


def compare_multires(repeats: int, plot: Path | None) -> None:
    names = ("multires", "SZ3", "SPERR")
    print(f"\nOne thread. Ratio, and MB/s to write and read: {' | '.join(names)}")
    sets = {"real": list(fields()), "other": list(other_arrays.fields())}
    speeds = []
    for part, target in BOUNDS.items():
        gains: dict[str, list[float]] = {kind: [] for kind in sets}
        for kind, (name, data, chunks) in [(key, it) for key in sets for it in sets[key]]:
            ours, *peers = at_part(data, chunks, part, names, repeats)
            print(f"  {name:<18} {part:.0e}{cells(ours, *peers)}", flush=True)
            gains[kind].append(ours.ratio / max(peer.ratio for peer in peers))
            speeds.append(ours.over(peers[1]))
        print_gains("the better peer's", gains, target)
        print_gain("against SPERR", geometric_mean(speeds[-sum(map(len, sets.values())) :]))
    speed = geometric_mean(speeds)
    print(f"  speed / SPERR's: write {verdict(speed.write, 1)}, read {verdict(speed.read, 2)}")

    print("\nopt(psnr=..., a=[multires]) and SPERR's own mode for a PSNR")
    for psnr in PSNRS:
        ways = [Way(h5zwasm.filter(f"opt(psnr={psnr}, a=[multires])"), bound=np.inf)]
        ways.append(sperr(peak_signal_to_noise_ratio=psnr))
        results = {kind: [measure(*it[1:], ways, 0) for it in sets[kind]] for kind in sets}
        gains = {kind: [a.ratio / b.ratio for a, b in results[kind]] for kind in sets}
        print_gains(f"SPERR's at {psnr} dB", gains, 1.05)

    print("\nFields with land, at the four bounds: the ratio of multires / that of quant(level=2)")
    ocean = [it for it in real_arrays() if it[0].startswith("ocean")]
    for name, data, chunks in [*ocean, *other_arrays.masked_fields()]:
        spread, figures = float(np.ptp(data[data != data.min()])), []
        for part in BOUNDS:
            ways = [bounded(it, part * spread) for it in list(OURS)[:2]]
            ours, other = measure(data, chunks, ways, 0)
            figures.append(f"{ours.ratio:7.1f} / {other.ratio:5.1f}")
        print(f"  {name:<18}{' '.join(figures)}", flush=True)
    if plot:
        draw(plot)


def compare_catalog(repeats: int) -> None:
    """The stock `sz3` and `sperr` beside the native builds of the same libraries."""
    for peer in ("SZ3", "SPERR"):
        print(f"\nOne thread. Ratio, and MB/s to write and read: {peer.lower()} | native {peer}")
        gains = []
        for name, data, chunks in fields():
            for part in list(BOUNDS)[1:]:
                ours, theirs = at_part(data, chunks, part, (peer.lower(), peer), repeats)
                print(f"  {name:<17} {part:.0e}{cells(ours, theirs)}", flush=True)
                gains.append(ours.over(theirs))
        gain = geometric_mean(gains)
        speeds = f"write {verdict(gain.write, 0.7)}, read {verdict(gain.read, 0.7)}"
        print(f"  as multiples: ratio {verdict(gain.ratio, 0.98)}, {speeds}")


def print_gains(peer: str, gains: dict[str, list[float]], target: float) -> None:
    every = [gain for some in gains.values() for gain in some]
    means = ", ".join(f"{kind} {statistics.geometric_mean(it):.2f}" for kind, it in gains.items())
    mean = verdict(statistics.geometric_mean(every), target)
    print(f"  ratio / {peer}: {mean}; {means}; worst {verdict(min(every), 1)}", flush=True)


def draw(path: Path) -> None:
    """Draws a panel for each field, and beside that file their mean as size-and-error."""
    parts = [10 ** (-step / 2) for step in range(2, 10)]
    each, mean = new_figure(10, 5.5), new_figure(6.5, 3.6)
    *panels, spare = each.subplots(2, 3).flat
    sizes = {
        name: np.array(
            [[100 / it.ratio for it in at_part(data, chunks, part, CURVES, 0)] for part in parts]
        )
        for name, data, chunks in fields()
    }
    sizes["Five real fields, geometric mean"] = np.exp(np.log(list(sizes.values())).mean(0))
    for axes, (name, table) in zip([*panels, mean.subplots()], sizes.items()):
        for label, column in zip(CURVES, table.T):
            axes.loglog(parts, column, "-" if label in OURS else "--", label=label)
        axes.set(title=name, xlabel="Greatest error / range", ylabel="Size, % of the original")
        axes.yaxis.set_major_formatter("{x:g}")
    spare.axis("off")
    spare.legend(*panels[0].get_legend_handles_labels(), loc="center")
    mean.axes[0].legend()
    save(each, path)
    save(mean, path.with_stem("size-and-error"))
