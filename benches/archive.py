"""`h5zwasm repack` of a folder of netCDF-3 files, beside NCO's quantisation with zstd."""

from __future__ import annotations

import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import h5py
import hdf5plugin

from repack import timed
from rounds import HERE, verdict

FERRET = Path("/usr/share/ferret-vis/data")
NCKS = HERE.parent / ".dev" / "nco" / "bin" / "ncks"
DIGITS = 3
# NCO's smallest and its fastest way to keep so many digits.
PEERS = {"NCO, Granular BitRound": "gbr", "NCO, BitGroom": "btg"}
OURS = "h5zwasm repack"
TIME_TARGET, SIZE_TARGET = 1, 0.85


def ours(source: Path, result: Path) -> tuple[float, ...]:
    return timed(["h5zwasm", "repack", source, result, "--spec", f"quant(digits={DIGITS})"], {})


def nco(algorithm: str, source: Path, result: Path) -> tuple[float, ...]:
    result.mkdir()
    variables = {"HDF5_PLUGIN_PATH": hdf5plugin.PLUGIN_PATH}
    options = ["-7", f"--cmp={algorithm},{DIGITS}|shf|zst"]
    runs = [timed([NCKS, *options, it, result / it.name], variables) for it in source.iterdir()]
    # Without the plugin, NCO warns and goes on.
    with h5py.File(result / "etopo5.cdf") as file:
        if not file["ROSE"].id.get_create_plist().get_filter_by_id(hdf5plugin.ZSTD_ID):
            sys.exit("NCO has not used zstd")
    seconds, busy, megabytes = zip(*runs)
    return sum(seconds), sum(busy), max(megabytes)


def size_of(folder: Path) -> int:
    return sum(it.stat().st_size for it in folder.rglob("*") if it.is_file())


def compare(repeats: int) -> None:
    if not FERRET.is_dir():
        print(f"Skipping 'archive', which needs Debian's ferret-datasets in {FERRET}.")
        return
    print(f"\nRepacking {FERRET}, {size_of(FERRET) / 1e6:.0f} MB, to {DIGITS} digits", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder) / "result"
        runs: dict[str, list[tuple[float, ...]]] = {name: [] for name in (OURS, *PEERS)}
        for _ in range(repeats):
            for name, rows in runs.items():
                run = nco(PEERS[name], FERRET, result) if name in PEERS else ours(FERRET, result)
                rows.append((*run, size_of(result)))
                shutil.rmtree(result)
        medians = {name: [*map(statistics.median, zip(*rows))] for name, rows in runs.items()}
        for name, (seconds, busy, megabytes, size) in medians.items():
            figures = f"{seconds:5.2f} s, {busy:5.2f} s of CPU, {megabytes:4.0f} MB of memory"
            print(f"  {name:<24} {figures}, {size / 1e6:.1f} MB out")
        for what, column, target in (("CPU time", 1, TIME_TARGET), ("size", 3, SIZE_TARGET)):
            ratio = medians[OURS][column] / min(medians[name][column] for name in PEERS)
            print(f"  {what} over NCO's best: {verdict(ratio, target, is_limit=True)}")

        many = Path(folder) / "many"
        for copy in range(10):
            shutil.copytree(FERRET, many / str(copy))
        rounds = []
        for _ in range(repeats):
            rounds.append(ours(many, result))
            shutil.rmtree(result)
        seconds, busy, megabytes = (
            statistics.median(column) / one for column, one in zip(zip(*rounds), medians[OURS])
        )
        print(
            f"  ten times the files: {seconds:.1f} times as long, {busy:.1f} times the CPU time, "
            f"{megabytes:.2f} times the memory"
        )
