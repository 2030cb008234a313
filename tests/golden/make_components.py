"""Builds components of today's WIT version, and a file written with them. They stay as they are.

Run `./dev run python tests/golden/make_components.py` after a change of version.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import h5py
import numpy as np

import h5zwasm

FOLDER = Path(__file__).resolve().with_name("wit-1.0.0")


def main():
    FOLDER.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(FOLDER.parent.parent / "gallery", f"{scratch}/gallery")
        for arguments in (
            ["new", "delta", "--lang", "c"],
            ["build", "delta", "-o", FOLDER],
            ["build", "gallery", "-o", FOLDER, "--", '-DNAME="sloppy"'],
        ):
            subprocess.run(["h5zwasm", *arguments], cwd=scratch, check=True)

    os.environ["H5ZWASM_PATH"] = str(FOLDER)
    ramp = np.arange(2000) // 38
    gaps = ramp.astype(">f4")
    gaps[::3], gaps[500:700], gaps[5] = np.nan, -1, np.inf
    datasets = [("delta", "delta(lag=2)", ramp), ("sloppy", "sloppy(abs=0.5,fill=-1)|lz4", gaps)]
    for name, spec, data in datasets:
        with h5py.File(FOLDER / "data.h5", "a") as file:
            file.create_dataset(name, data=data, chunks=data.shape, **h5zwasm.filter(spec))
        with h5py.File(FOLDER / "data.h5", "a") as file:
            file.create_dataset(f"{name}-decoded", data=file[name][...], compression="gzip")


if __name__ == "__main__":
    main()
