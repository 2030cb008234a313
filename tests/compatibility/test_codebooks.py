"""Blocks that the host has quantized keep their meaning, and docs/format.md says what that is."""

import zlib

import h5py
import numpy as np
import pytest
from golden.make_codebooks import cases

import h5zwasm
import second_streams
from harness import GOLDEN, number
from second_reader import crc, read_chunk

GOLDEN_FILES = sorted(GOLDEN.glob("codebooks/*.h5"))


def frame_of(dataset):
    words = dataset.id.get_create_plist().get_filter_by_id(h5zwasm.FILTER_ID)[1]
    return words, dataset.id.read_direct_chunk((0, 0))[1]


@pytest.mark.parametrize("path", GOLDEN_FILES, ids=lambda it: it.name)
def test_the_golden_codebooks(path):
    def undo(_name, size, _count, stream):
        return second_streams.quant(stream, np.dtype(f"u{size}"), (30, 50))[0].tobytes()

    with h5py.File(path) as file:
        assert len(file) > 10
        for name, dataset in file.items():
            values = dataset[...].tobytes()
            assert zlib.crc32(values) == dataset.attrs["crc32"], name
            if "quant" in name:
                assert read_chunk(*frame_of(dataset), undo) == (values, ["encoded"]), name


def test_the_same_values_give_the_same_bits_as_in_the_golden_file():
    """On another platform, this shows that its arithmetic agrees."""
    with h5py.File(GOLDEN_FILES[-1]) as file:
        for index, (spec, data) in enumerate(cases()):
            if spec.startswith("quant"):
                back = h5zwasm.decode(h5zwasm.encode(spec, data))
                assert back.tobytes() == file[f"{index} {spec}"][...].tobytes(), spec


@pytest.mark.parametrize("options", ["pw_rel=0.01", "digits=2,abs=0.01", "abs=0.1,stable=true"])
@pytest.mark.parametrize("dtype", ["f4", ">f8", "i2"])
def test_a_second_reader_reads_codes_of_the_values_own_type(options, dtype, gallery, monkeypatch):
    monkeypatch.setenv("H5ZWASM_PATH", str(gallery("sloppy").parent))
    data = (np.sin(np.arange(6000) / 999).reshape(60, 100) ** 3 * 3).astype(dtype)
    with h5py.File("a.h5", "w", rdcc_nbytes=0) as file:
        spec = h5zwasm.filter(f"sloppy({options},threshold=0)|zstd")
        dataset = file.create_dataset("data", data=data, chunks=data.shape, **spec)
        assert read_chunk(*frame_of(dataset)) == (dataset[...].tobytes(), ["encoded"])


@pytest.mark.parametrize(
    ("codebook", "cause"),
    [
        (b"\x08" + np.float64([1, 0]).tobytes() + b"\0", "unknown; upgrade"),
        (b"\0" + np.float64([np.nan, 0]).tobytes() + b"\0", "codebook is damaged"),
        (b"\0" + np.float64([1, 0.5]).tobytes() + b"\0", "codebook is damaged"),
        (b"\x01" + np.float64([1, 0]).tobytes() + b"\0", "codebook is damaged"),
        (b"\x04" + np.float64([1, 0, 0, 0, 20]).tobytes() + b"\0", "codebook is damaged"),
        (b"\0" + np.float64([1, 0]).tobytes() + b"\1" + bytes(8) + b"\3abc", "codebook is damaged"),
    ],
)
def test_a_damaged_codebook_is_an_error(codebook, cause):
    section = number(len(codebook)) + codebook
    frame = b"\1\4\x08\1\4" + number(len(section)) + section + b"\2\1\3\x08" + bytes(8)
    with h5py.File("a.h5", "w") as file:
        dataset = file.create_dataset("data", (4,), "u2", chunks=(4,), **h5zwasm.filter("shuffle"))
        dataset.id.write_direct_chunk((0,), frame + crc(frame))
    with h5py.File("a.h5") as file, pytest.raises(OSError, match=cause):
        file["data"][...]
