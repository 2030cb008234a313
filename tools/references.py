"""Writes the chunks that `h5zwasm doctor --self-test` carries.

When an encoder's bytes change on purpose, run this on x86-64 Linux and build again:

    ./dev run python tools/references.py
"""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any

import h5py
import numpy as np

import h5zwasm

PATH = Path(__file__).resolve().parents[1] / "cli" / "src" / "doctor" / "references.h5"
# By the type of their source. The lossy ones go through each of the host's own float routines.
SPECS = {
    "i2": ["auto", "pco", "delta|deflate", "bitshuffle|lz4", "quant(abs=2)"],
    "f4": [
        "auto",
        "shuffle|zstd",
        "bitround(bits=5)|auto",
        *(f"quant(abs=0.3,level={level})" for level in range(3)),
        "quant(rel=0.01,threshold=0)",
        "quant(pw_rel=0.02)",
        "quant(digits=2)",
        "multires(abs=0.3)",
        "multires(abs=3,favour_psnr=true)",
        "zfp(abs=0.5)",
        "sz3(abs=0.5)",
        "sperr(abs=0.5)",
        "opt(metric=[dssim(min=0.9)|ssim(min=0.9)|pearson(min=0.9)|bias(max=1)])",
        "best(a=[lz4],b=[quant(abs=4)])",
        "opt(psnr=40,a=[quant])",
    ],
    "f8": ["auto", "quant(abs=0.01)", "zfp(abs=0.5,stable=true)"],
}
# The sandboxed filters that HDF5 doesn't have itself, with their parameters.
REGISTERED = {
    307: (9,),
    32000: (),
    32001: (0, 0, 0, 0, 5, 1, 5),
    32004: (),
    32008: (0, 2),
    32013: (3, 0, 0, 0x3FE00000),
    32015: (3,),
    32026: (0, 0, 0, 0, 5, 1, 5),
    32028: (0x10040000,),
}


def sources() -> dict[str, Any]:
    y, x = np.indices((24, 32))
    wave = np.round(400 * np.sin(x / 7) * np.cos(y / 9) + x * y * 7 % 5) / 4
    gaps = wave.astype("f4")
    gaps[5, 3:9], gaps[6, :3], gaps[9:] = np.nan, [np.inf, -0.0, 1e-42], gaps[9:] / 3
    return {"i2": (wave / 8).astype("i2"), "f4": gaps, "f8": wave}


def main() -> None:
    h5zwasm.register_compat(replace=True)
    cases = [(f"{it} on {kind}", kind, h5zwasm.filter(it)) for kind in SPECS for it in SPECS[kind]]
    for number, words in REGISTERED.items():
        cases.append((f"filter-{number}", "f8", {"compression": number, "compression_opts": words}))
    with h5py.File(PATH, "w", libver="v110", rdcc_nbytes=0) as file:
        for kind, values in sources().items():
            file[f"sources/{kind}"] = values
        for name, kind, options in cases:
            values = file[f"sources/{kind}"][...]
            dataset = file.create_dataset(name, data=values, chunks=values.shape, **options)
            if dataset.id.get_storage_size() >= values.nbytes:
                raise SystemExit(f"{name} doesn't compress, and so would show nothing")
            dataset.attrs["source"] = np.bytes_(f"/sources/{kind}")
            dataset.attrs["sha256"] = np.bytes_(hashlib.sha256(dataset[...]).hexdigest())


if __name__ == "__main__":
    main()
