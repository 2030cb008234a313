"""The Python package."""

import h5py
import numpy as np
import pytest

import h5zwasm
from harness import assert_same, field, python
from second_reader import crc

ARRAYS = {
    "plain": field((30, 40), ">f8"),
    "fortran": field((30, 40)).T,
    "strided": field((30, 40), "i2")[::-2, 1::3],
    "scalar": np.array(3.5),
    "empty": np.empty((3, 0, 2), "i4"),
    "rank 40": field((1,) * 39 + (99,)),
    "text": np.array(["größe", "", "x" * 40]),
    "time": field((50,), "datetime64[ms]"),
    "long double": field((50,), "longdouble"),
    "fields": field((50,), [("a", "u1"), ("größe", ">f4", (2,))]),
    "wide": np.zeros(3, "V70000"),
}


@pytest.mark.parametrize("array", ARRAYS.values(), ids=ARRAYS)
def test_encode_and_decode(array):
    back = h5zwasm.decode(h5zwasm.encode("bitshuffle|zstd", array))
    assert_same(back, array)
    assert back.flags.writeable


def test_lists_and_buffers_are_taken():
    packet = h5zwasm.encode(None, [[1, 2], [3, 4]])
    for form in (bytearray, memoryview):
        assert h5zwasm.decode(form(packet)).tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("spec", "array", "cause"),
    [
        ("zstd", np.array([None]), "lie outside the array"),
        ("zstd", np.ma.masked_equal([1, 2], 1), "mask would be lost"),
        (np.arange(3), "zstd", "a spec is a str"),
    ],
)
def test_what_cannot_come_back_is_refused(spec, array, cause):
    with pytest.raises(TypeError, match=cause):
        h5zwasm.encode(spec, array)


def test_a_nul_does_not_cut_a_spec_short():
    with pytest.raises(h5zwasm.Error, match="position 5"):
        h5zwasm.filter("zstd\0|lz4")


def test_every_truncation_and_bit_flip_of_a_packet_is_an_error():
    packet = h5zwasm.encode("shuffle|lz4", field((200,)))
    number = int.from_bytes(packet, "little")
    flipped = [
        (number ^ 1 << bit).to_bytes(len(packet), "little") for bit in range(8 * len(packet))
    ]
    for damaged in flipped + [packet[:length] for length in range(len(packet))]:
        with pytest.raises(h5zwasm.Error):
            h5zwasm.decode(damaged)


@pytest.mark.parametrize("note", [b"('|O8', (2,))", b"('<i8', (9,))", b"exit('now!!')"])
def test_a_forged_description_is_refused(note):
    packet = h5zwasm.encode("lz4", np.array([1, 2], "<i8"))
    start = packet.index(b"('<i8', (2,))")
    head = packet[:start] + note
    with pytest.raises(h5zwasm.Error, match="don't describe a numpy array"):
        h5zwasm.decode(head + crc(head) + packet[len(head) + 4 :])


def test_spec_of_a_dataset():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset(
            "ours", (9,), "f4", shuffle=True, **h5zwasm.filter(" ZSTD( level = 5 )")
        )
        file.create_dataset("gzip", (9,), "f4", compression="gzip")
        file["plain"] = 1
    with h5py.File("a.h5") as file:
        assert [h5zwasm.spec(file[name]) for name in file] == [None, "zstd(level=5)", None]
        with pytest.raises(TypeError, match="not File"):
            h5zwasm.spec(file)


def test_the_package_works_without_h5py():
    code = """
        import sys
        sys.modules["h5py"] = None
        import h5zwasm
        assert h5zwasm.decode(h5zwasm.encode("lz4", [1, 2])).tolist() == [1, 2]
    """
    python(code, prelude="")
