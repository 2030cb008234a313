"""Writes a file with each kind of codebook, and checksums of what they read as.

Run `./dev run python tests/golden/make_codebooks.py` after a change of format, with a new VERSION.
"""

import numpy as np

VERSION = "v1"


def cases():
    """The values are made without a maths library, so that they are the same everywhere."""
    at = np.arange(1500).reshape(30, 50)
    ramp = (at % 50 - 20.0) * (at // 50 + 1) / 300
    wave = ramp * ramp * ramp + at % 7 / 4096
    gaps = wave.astype("f4")
    gaps[3:5], gaps[9, :9], gaps[10, :4] = np.nan, -999, [0, -0.0, 1, 1e-42]
    for options in ("pw_rel=0.01", "digits=2", "pw_rel=0.05,abs=0.01", 'abs=0.1,threshold="0,1"'):
        yield f"quant({options},fill=-999)", gaps
        yield f"zfp({options},fill=-999)", gaps.astype(">f8")
    yield "quant(digits=3,abs=1e-3,threshold=0.5)", wave
    yield "quant(pw_rel=0.02)", wave.astype("f2")
    yield "quant(pw_rel=1e-9)", wave * 1e-200
    yield "quant(pw_rel=0.01,threshold=0)", (wave * 1e15).astype("i8")
    yield "quant(digits=1)", np.abs(wave * 9).astype("u1")
    yield "quant(abs=3,threshold=-1,fill=8)", (wave * 99).astype(">i2")


if __name__ == "__main__":
    # Tests import this module as part of a package, where its neighbour has another name.
    from make_streams import write_golden

    write_golden("codebooks", VERSION, cases())
