"""Writes the files with `sz3`, `sperr`, format 2 of `opt`, and codecs of numcodecs-wasm.

`sz3-trees.h5` has the same cases of `sz3`, from a build that writes SZ3's own Huffman trees.
"""

from pathlib import Path

import h5py
import numpy as np
from make_streams import write_golden

import h5zwasm

z, y, x = np.indices((5, 22, 24))
WAVE = 100 * np.sin(x / 7 + z / 3) * np.cos(y / 9) + (x * y * 7 % 5) / 4
GAPS = np.where(y == 5, np.nan, WAVE).astype("f4")


def cases_of(name):
    for data in WAVE, GAPS, WAVE[0], WAVE.ravel(), WAVE.reshape(5, 2, 11, 24), WAVE * 0 + 3:
        yield f"{name}(abs=1)", data
    yield f"{name}(abs=1e-9)", WAVE // 9
    # In one dimension, SZ3 takes the Lorenzo predictor for such a curve.
    yield f"{name}(abs=0.1)", np.random.default_rng(2).laplace(size=30_000).cumsum().cumsum() / 9


def cases():
    yield from (*cases_of("sz3"), *cases_of("sperr"))
    yield "opt(metric=[pearson(min=0.999)],ks=0.1,vary='abs,level')", GAPS
    yield "opt(psnr=400)", WAVE // 9


def write_numcodecs():
    path = Path(__file__).with_name("numcodecs") / "v1.h5"
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "x", libver="v110", rdcc_nbytes=0) as file:
        for spec in "nc-sperr(abs=1)", "nc-zfp(abs=1)", "nc-zlib(level=5,lossless=true)":
            options = {"data": GAPS[:2], "chunks": (2, 22, 24), **h5zwasm.filter(spec)}
            file[f"decoded/{spec}"] = file.create_dataset(f"coded/{spec}", **options)[...]


if __name__ == "__main__":
    write_golden("catalog", "v1", cases())
    write_numcodecs()
