"""Writes every stock spec and sandboxed filter, for other platforms to compare their chunks with.

The sources are stored too, since numpy's `sin` differs between platforms.
"""

import hashlib
import sys

import h5py
import numpy as np

import h5zwasm

CHUNKS = (3, 200, 150)
LOSSLESS = [
    *("auto", "auto(level=0)", "pco", "shuffle|zstd", "bitshuffle|lz4", "deflate"),
    "best(a=[lz4],b=[shuffle|zstd])",
]
BOUNDED = [
    *(f"quant(abs=2,level={level})" for level in range(3)),
    *("quant(rel=0.003)", 'quant(abs=2,threshold="0,7",fill=-99)', "quant(pw_rel=0.02)"),
    *("multires(abs=2)", "multires(abs=2,favour_psnr=true)"),
]
FOR_FLOATS = [
    *("quant(digits=2)", "bitround(bits=5)|auto", "zfp(abs=0.5)", "zfp(abs=0.5,stable=true)"),
    *("zfp(precision=12)", "opt(psnr=50,a=[quant],b=[zfp])"),
    *("sz3(abs=0.5)", "sperr(abs=0.5)", "opt(metric=[dssim(min=0.99)|bias(max=0.1)])"),
]
SPECS = {
    "i2": [*LOSSLESS, *BOUNDED, "delta|zstd"],
    "f4": [*LOSSLESS, *BOUNDED, *FOR_FLOATS],
    ">f8": [*LOSSLESS, *BOUNDED, *FOR_FLOATS],
    "f2": ["auto", "multires(abs=2)", "quant(abs=2)", "quant(pw_rel=0.02)"],
}
REGISTERED = {307: (1,), 32000: (), 32001: (), 32004: (), 32008: (0, 2), 32015: (3,), 32026: ()}


def source(dtype):
    z, y, x = np.indices((3, 230, 150))
    data = (100 * np.sin(x / 17 + z) * np.cos(y / 29) + x * y % 7 / 9).astype(dtype)
    data[0, :9], data[1, 40:50] = -99, 0
    if data.dtype.kind == "f":
        limits = np.finfo(dtype)
        data[2, 5, :7] = np.nan, -np.nan, np.inf, -0.0, limits.smallest_subnormal, limits.tiny, 7
        bits = data.view(f"{data.dtype.byteorder}u{data.itemsize}")
        # A signalling NaN, which Arm and x86-64 make quiet in different ways.
        bits[2, 6, 0] = bits[2, 5, 2] + 1
    return data


def options_of(case):
    if case.isdigit():
        return {"compression": int(case), "compression_opts": REGISTERED[int(case)]}
    return h5zwasm.filter(case)


def digest(values):
    return hashlib.sha256(values.tobytes()).hexdigest()


def main(path):
    h5zwasm.register_compat(replace=True)
    with h5py.File(path, "w", rdcc_nbytes=0) as file:
        for dtype, specs in SPECS.items():
            data = file[f"{dtype}/source"] = source(dtype)
            for case in [*specs, *map(str, REGISTERED if dtype == "i2" else ())]:
                options = {"data": data, "chunks": CHUNKS, **options_of(case)}
                dataset = file[dtype].create_dataset(case, **options)
                dataset.attrs["sha256"] = digest(dataset[...])


if __name__ == "__main__":
    main(sys.argv[1])
