"""The shipped PTX, run by an interpreter that finds races and bad accesses."""

import struct

import numpy as np
import pytest

from cuda_rig import INTERPRETING
from ptx.device import Device
from ptx.memory import Fault


def test_quant_for_every_type(cuda):
    code = """
        for dtype in map(np.dtype, "u1 i1 u2 i2 u4 i4 u8 i8 f2 f4 f8".split()):
            data = waves((21, 37), dtype, 20) - dtype.type(0 if dtype.kind == "u" else 30)
            data[3, 5:9] = data[20, 30:] = 99
            if dtype.kind == "f":
                limits = np.finfo(dtype)
                data[5, :6] = limits.max, np.nan, limits.smallest_subnormal, -0.0, np.inf, 0.75
            interpreted(data, spec="quant(abs=1,level=0)", fillvalue=99)
    """
    cuda.python(INTERPRETING + code)


def test_quant_across_tiles_and_axes(cuda):
    code = """
        for shape in [(17_001,), (3000, 3), (301, 35), (19, 21, 23), (5, 6, 7, 8)]:
            data = np.random.default_rng(1).integers(-1, 2, shape)
            for axis in range(len(shape)):
                data = data.cumsum(axis)
            interpreted(data.astype("i4"), spec="quant(abs=0.5,level=0)")
    """
    cuda.python(INTERPRETING + code)


def test_quant_with_more_runs_than_one_window_has(cuda):
    code = """
        random, data = np.random.default_rng(2), waves((100, 200))
        places = random.random(data.shape) < 0.2
        data[places] = random.choice(np.array([np.nan, np.nan, np.inf, 1e30], "f4"), places.sum())
        data[35:90] = np.nan
        interpreted(data)
    """
    cuda.python(INTERPRETING + code)


def test_the_hosts_kernels_cut_pad_and_sum(cuda):
    code = """
        data = waves((9, 50, 30), "i2", 500)
        data[:4], data[8] = 7, np.random.default_rng(3).integers(-30_000, 30_000, (50, 30))
        transposed = lambda values: cupy.asarray(values.T).transpose()
        interpreted(data, (4, 50, 25), "quant(abs=0.5,level=0)", place=transposed)
        assert {"copy_boxes", "find_constant", "checksum"} <= set(device.instructions)
    """
    cuda.python(INTERPRETING + code)


def test_quant_takes_few_instructions_for_each_value(cuda):
    code = """
        data = waves((171, 512)) + np.random.default_rng(4).normal(0, 0.05, (171, 512)).astype("f4")
        interpreted(data)
        for kernels in ["snap survey hold pack gather", "parse unpack add_up restore"]:
            counts = [device.instructions[f"quant_{name}"] for name in kernels.split()]
            print(sum(counts) / data.size, file=sys.stderr)
    """
    encoding, decoding = map(float, cuda.python(INTERPRETING + code).split())
    assert 20 < encoding < 153
    assert 20 < decoding < 79


# Each of 64 threads has its own word of the buffer at %rd3.
KERNEL = """.visible .entry probe(.param .u64 buffer) {
    ld.param.u64 %rd1, [buffer];
    mov.u32 %r1, %tid.x;
    mul.wide.u32 %rd2, %r1, 4;
    add.s64 %rd3, %rd1, %rd2;
    BODY
    ret;
}"""
STORE, LOAD_FIRST = "st.global.u32 [%rd3], %r1;", "ld.global.u32 %r2, [%rd1];"


def probe(lines, blocks=1):
    device = Device()
    region = device.memory.append(256)
    text = KERNEL.replace("BODY", "\n".join(lines))
    device.launch(text, "probe", (blocks, 1), 64, [struct.pack("<Q", region.start)])
    return region.data.view("u4")


def test_the_interpreter_passes_ordered_accesses():
    add = "atom.global.add.u32 %r3, [%rd1], %r1;"
    words = probe([STORE, "bar.sync 0;", LOAD_FIRST, "bar.sync 0;", add])
    assert np.array_equal(words, [sum(range(64)), *range(1, 64)])


@pytest.mark.parametrize(
    ("lines", "blocks", "fault"),
    [
        ([STORE, LOAD_FIRST], 1, "a race"),
        ([STORE, "bar.sync 0;", LOAD_FIRST, STORE], 1, "a race"),
        (["st.global.u32 [%rd1], %r1;"], 1, "a race"),
        ([STORE], 2, "a race"),
        ([LOAD_FIRST], 1, "nothing has written"),
        (["st.global.u32 [%rd3+4], %r1;"], 1, "out of bounds"),
        (["st.global.u32 [%rd1+2], %r1;"], 1, "misaligned"),
        (["setp.eq.s32 %p1, %r1, 5;", "@%p1 bra $END;", "bar.sync 0;", "$END:"], 1, "never come"),
        (["sqrt.rn.f32 %f1, %f1;"], 1, "lacks `sqrt`"),
    ],
)
def test_the_interpreter_finds_faults(lines, blocks, fault):
    with pytest.raises(Fault, match=fault):
        probe(lines, blocks)
