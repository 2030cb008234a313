"""Writes a file with `multires`, format 2 of `auto` and `quant`, members and boxes."""

import numpy as np
from make_streams import write_golden

VERSION = "v2"


def cases():
    random = np.random.default_rng(2)
    z, y, x = np.indices((5, 22, 24))
    wave = 100 * np.sin(x / 7 + z / 3) * np.cos(y / 9) + (x * y * 7 % 5) / 4
    gaps = wave.astype("f4")
    gaps[1, 5:8], gaps[2, 3, 3], gaps[:, 15:, :4] = np.nan, np.inf, -1e34
    for data in (
        *(wave, gaps, wave.astype("f2"), wave.astype("i1"), wave.reshape(4, 220, 3), wave.ravel()),
        *(wave.reshape(5, 2, 11, 24), np.maximum(wave, 0), wave // 20 * 70, wave[:2] * 1e10),
        *((wave * 1e12).astype("i8")[0], (wave + 4e9).astype("u4"), wave[:1] + 1e15),
        100 * np.sin(x / 2 + y / 3) + z * np.sin(x / 5) * np.cos(y / 6) * 30,
    ):
        yield "multires(abs=1)", data
    yield from ((f"multires(abs={it})", gaps) for it in (30, 1e-3))
    noise = np.fft.fftn(random.normal(size=(6, 30, 41)))
    frequencies = np.meshgrid(*map(np.fft.fftfreq, noise.shape), indexing="ij")
    ripples = 500 * np.fft.ifftn(noise * (np.linalg.norm(frequencies, axis=0) < 0.24)).real
    for data in (ripples, np.where(ripples > 330, np.nan, ripples), ripples[0].astype("i2")):
        yield "multires(abs=150,favour_psnr=true)", data
    yield "multires(abs=3,fill=7)", wave.astype("i1")
    yield from (("multires(abs=9,threshold='0,5,-70')", it) for it in (gaps, wave.astype("i2")))
    yield "opt(psnr=40,a=[multires])", ripples
    yield from ((f"quant(abs=5e-5,level={it})", (288 + wave / 100).astype("f4")) for it in (1, 2))

    counts = random.poisson(0.01, 9000).astype("u2")
    planes = (np.round(wave * 30) / 64 + random.random((5, 1, 1), "f4")).astype("f4")
    for data in (counts, np.where(counts, 1.5, np.nan), np.arange(9000) % 100 // 99 * 7, planes):
        yield "auto(level=1)", data
    yield "auto", np.where(np.abs(gaps) < 1e9, np.round(wave * 30) / 64 + z / 7, np.nan)
    bell = np.exp(-((x - 11.5) ** 2 + (y - 10.5) ** 2 + z) / 99) * (y - 10.5)
    yield from (
        ("auto(level=1)", (bell * random.normal(1, 1e-15, bell.shape)).astype(it)) for it in "fd"
    )
    members = [
        ("time", ">u8"),
        ("where", [("x", "i2"), ("y", "u1")]),
        ("spin", "f4", 3),
        ("tag", "S3"),
    ]
    events = np.zeros(600, np.dtype(members, align=True))
    events["time"], events["spin"] = (
        random.poisson(900, 600).cumsum(),
        planes[0, :, :3].repeat(28, 0)[:600],
    )
    events["where"]["x"], events["tag"] = random.integers(99, size=600), b"ab"
    yield "auto(level=1)", events
    for spec in ("auto(level=1)", "quant(abs=0.5)", "multires(abs=0.5)"):
        yield spec, (np.round(wave) + 1j * np.round(wave[::-1] / 3)).astype("c8")


if __name__ == "__main__":
    write_golden("streams", VERSION, cases())
