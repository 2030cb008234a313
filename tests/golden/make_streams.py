"""Writes a file with the stock compressors' kinds of stream, and checksums of what they read as.

Run `./dev run python tests/golden/make_streams.py` after a change of format, with a new VERSION.
"""

import zlib
from pathlib import Path

import h5py
import numpy as np

import h5zwasm

VERSION = "v1"
FLOAT_SPECS = [
    *(f"quant(abs=0.3,level={level})" for level in (0, 1, 2)),
    "zfp(abs=0.5,stable=true)",
    "bitround(bits=2)|auto(level=0)",
    "best(a=[lz4],b=[quant(abs=4)])",
]


def cases():
    z, y, x = np.indices((5, 22, 24))
    wave = 100 * np.sin(x / 7 + z / 3) * np.cos(y / 9) + (x * y * 7 % 5) / 4
    gaps = wave.astype("f4")
    gaps[1, 5:8], gaps[2, 3, 3] = np.nan, np.inf
    yield from ((spec, gaps) for spec in FLOAT_SPECS)
    yield from ((f"zfp({mode})", wave[0]) for mode in ("rate=4", "precision=12", "reversible=1"))
    for data in (wave.astype("f2"), wave.astype("i1"), (wave + 1e12)[:2], wave.reshape(4, 220, 3)):
        yield "quant(abs=1)", data
    yield from ((f"quant(abs=1e-3,level={it})", wave[:2] * 1e8) for it in (0, 1, 2))
    counts = wave.astype("i2")
    yield from ((spec, counts) for spec in ("pco", "delta|zstd", "auto(level=0)", "auto(level=1)"))
    hills = 9999 * np.sin(x / 7 + z / 9 + (y / 15) ** 2)
    for data in (
        counts,
        counts // 9 * 1000,
        np.round(wave[0], 1),
        np.round(gaps[1], 2),
        counts.astype("S3"),
        np.round(hills).astype("f4") * np.float32(0.1),
        gaps,
        gaps.astype("f2"),
        wave[:2] ** 3,
        wave[:3] + 1e4,
        (wave * 1e9).astype("i8").ravel().cumsum()[:999],
        np.where(hills < -7000, -32000, hills).astype("i2") // 2 * 2,
        (hills[..., None] * [1, 2, 3]).astype("i4")[:2],
        (wave / 3 + 40).astype("u1"),
        (np.sin(np.arange(999) / 50) * 1e6).astype("i4"),
        np.tile(gaps[0, 0], 99),
        np.random.default_rng(1).choice([3, 90, 200], 4000, p=[0.8, 0.15, 0.05]).astype("u1"),
    ):
        yield "auto", data
    yield from ((f"opt(psnr={it},a=[zfp],fallback=[shuffle|lz4])", gaps[0]) for it in (30, 400))


def write_golden(folder, version, cases):
    path = Path(__file__).with_name(folder) / f"{version}.h5"
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "x", libver="v110", rdcc_nbytes=0) as file:
        for index, (spec, data) in enumerate(cases):
            options = {"chunks": data.shape, **h5zwasm.filter(spec)}
            dataset = file.create_dataset(f"{index} {spec}", data=data, **options)
            assert dataset.id.get_storage_size() < data.nbytes, spec
            dataset.attrs["crc32"] = zlib.crc32(dataset[...].tobytes())


if __name__ == "__main__":
    write_golden("streams", VERSION, cases())
