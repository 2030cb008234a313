"""Lossless is exact after close and reopen, for every type, shape and pipeline."""

from pathlib import Path

import h5py
import numpy as np
import pytest

import h5zwasm
from harness import SPECS, assert_same, cd_values, field, read, stored_size, write

NUMBERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
DTYPES = [
    *(order + code for code in NUMBERS for order in "<>"),
    *("longdouble", "clongdouble", "S17", "V3"),
    h5py.enum_dtype({"off": 0, "on": 1, "lost": 77}, basetype=">i2"),
    [("a", "u1"), ("b", ">f8"), ("c", "S4")],
    [("nested", [("x", "f4", (2, 3)), ("y", "i2")]), ("z", "c8")],
    [("wide", "u1", (1021,))],
]

every_spec = pytest.mark.parametrize("spec", SPECS)


def any_bits(shape, dtype):
    """Half arbitrary bit patterns, NaN payloads among them, and half a pattern that compresses."""
    size = np.prod(shape) * np.dtype(dtype).itemsize
    raw = np.random.default_rng(1).integers(0, 256, size, "u1")
    raw[size // 2 :] = np.arange(size - size // 2) // 700 % 3
    return raw.view(dtype).reshape(shape)


@every_spec
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_type(spec, dtype):
    data = any_bits((67, 93), dtype)
    write("a.h5", data, (67, 50), **h5zwasm.filter(spec))
    assert_same(read("a.h5"), data)
    assert stored_size("a.h5") < 0.9 * data.nbytes


@every_spec
@pytest.mark.parametrize("size", [65_536, 65_537, 3_000_001])
def test_compounds_of_any_size(spec, size):
    data = any_bits((5,), [("id", "u1"), ("blob", f"V{size - 1}")])
    write("a.h5", data, (5,), **h5zwasm.filter(spec))
    assert_same(read("a.h5"), data)
    assert stored_size("a.h5") < data.nbytes


@every_spec
def test_array_type_and_booleans(spec):
    data = field((500, 2, 3), ">f4")
    with h5py.File("a.h5", "w") as file:
        options = {"chunks": (64,), **h5zwasm.filter(spec)}
        file.create_dataset("data", (500,), (">f4", (2, 3)), **options)[...] = data
        file.create_dataset("mask", data=data[:, 0, 0] > 40, **options)
    with h5py.File("a.h5") as file:
        assert_same(file["data"][...], data)
        assert_same(file["mask"][...], data[:, 0, 0] > 40)


@every_spec
def test_variable_length_data_and_references(spec):
    words = [f"größe {i}" * (i % 7) for i in range(1000)]
    options = {"chunks": (100,), **h5zwasm.filter(spec)}
    with h5py.File("a.h5", "w") as file:
        text = file.create_dataset("text", data=words, dtype=h5py.string_dtype(), **options)
        file.create_dataset("ragged", (150,), h5py.vlen_dtype("i4"), **options)[120] = [1, 2, 3]
        file.create_dataset("references", (150,), h5py.ref_dtype, **options)[7] = text.ref
    with h5py.File("a.h5") as file:
        assert list(file["text"].asstr()) == words
        assert list(file["ragged"][120]) == [1, 2, 3]
        assert file[file["references"][7]].name == "/text"


@every_spec
@pytest.mark.parametrize(
    ("shape", "chunks"),
    [
        ((7,), (1,)),
        ((1009,), (127,)),
        ((5, 7, 11), (2, 3, 4)),
        ((3, 700_001), (2, 600_011)),
        ((2,) * 12 + (1,) * 19 + (50,), (2,) * 12 + (1,) * 19 + (47,)),
    ],
    ids=["one element", "prime", "edges", "many blocks", "rank 32"],
)
def test_shapes(spec, shape, chunks):
    data = field(shape)
    write("a.h5", data, chunks, fillvalue=np.nan, **h5zwasm.filter(spec))
    assert_same(read("a.h5"), data)


@every_spec
@pytest.mark.parametrize(
    "others",
    [
        {"shuffle": True},
        {"fletcher32": True},
        {"shuffle": True, "fletcher32": True},
        {"scaleoffset": 0},
    ],
    ids=str,
)
def test_with_filters_of_hdf5(spec, others):
    data = field((300, 501), ">i4")
    write("a.h5", data, (290, 400), **others, **h5zwasm.filter(spec))
    assert_same(read("a.h5"), data)
    assert stored_size("a.h5") < data.nbytes / 3


def test_fletcher32_in_front_costs_no_ratio():
    data = field((200, 200))
    first = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    first.set_fletcher32()
    write("plain.h5", data, data.shape, **h5zwasm.filter())
    write("a.h5", data, data.shape, dcpl=first, **h5zwasm.filter())
    assert_same(read("a.h5"), data)
    assert 0 < stored_size("a.h5") - stored_size("plain.h5") < 16


@every_spec
def test_appends_with_a_reopen_after_each(spec):
    data = field((40, 64, 64))
    write("a.h5", data[:0], (16, 64, 64), maxshape=(None, 64, 64), **h5zwasm.filter(spec))
    for index, piece in enumerate(data):
        with h5py.File("a.h5", "a") as file:
            file["data"].resize(index + 1, axis=0)
            file["data"][index] = piece
    assert_same(read("a.h5"), data)
    assert stored_size("a.h5") < data.nbytes / 3


def test_byte_order_does_not_change_the_size():
    for name, dtype in (("big.h5", ">f8"), ("little.h5", "<f8")):
        write(name, np.sin(field((128, 128), "f8")).astype(dtype), (64, 64), **h5zwasm.filter())
    assert stored_size("big.h5") == stored_size("little.h5")


def test_a_reused_creation_list_is_described_anew():
    write("a.h5", field((100, 100)), (50, 50), **h5zwasm.filter())
    with h5py.File("a.h5") as file:
        used = file["data"].id.get_create_plist()
    data = field((40, 300), ">i2")
    write("reused.h5", data, (20, 200), dcpl=used)
    write("fresh.h5", data, (20, 200), **h5zwasm.filter())
    assert cd_values("reused.h5") == cd_values("fresh.h5")
    assert len(cd_values("fresh.h5")) <= 16
    assert_same(read("reused.h5"), data)


def test_stale_parameters_lose_nothing():
    """HDF5 1.14 skips the filter's set-up for strings, so those of the first dataset remain."""
    write("a.h5", field((100,)), (50,), **h5zwasm.filter())
    with h5py.File("a.h5") as file:
        used = file["data"].id.get_create_plist()
    words = [b"word %d" % i for i in range(100)]
    write("b.h5", words, (50,), dtype=h5py.string_dtype(), dcpl=used)
    assert cd_values("b.h5") == cd_values("a.h5")
    assert list(read("b.h5")) == words


def test_no_parameters_mean_the_default_pipeline():
    write("a.h5", field((1000,)), (500,), compression=h5zwasm.FILTER_ID)
    with h5py.File("a.h5") as file:
        assert h5zwasm.spec(file["data"]) == "auto"


@pytest.mark.parametrize(("gibibytes", "spec"), [(2.5, SPECS[0]), (3.9, SPECS[1])])
def test_huge_chunks(gibibytes, spec):
    size = int(gibibytes * 2**30) // 251 * 251
    available = int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0]) << 10
    if available < 3 * size:
        pytest.skip(f"this takes {3 * gibibytes:.0f} GiB of memory")
    ramp = np.arange(251, dtype="u1")
    write("a.h5", np.tile(ramp, size // 251), (size,), **h5zwasm.filter(spec))
    assert stored_size("a.h5") < size / 10
    back = read("a.h5").reshape(-1, 251)
    assert back.size == size
    assert all((part == ramp).all() for part in np.array_split(back, 100))


@pytest.mark.parametrize(("other", "optional"), [("fletcher32", True), ("scaleoffset", False)])
def test_no_chunk_may_skip_the_filter_beside_one_that_changes_the_length(other, optional):
    write("a.h5", field((100,), "i4"), (100,), **{other: True}, **h5zwasm.filter())
    with h5py.File("a.h5") as file:
        flags = file["data"].id.get_create_plist().get_filter_by_id(h5zwasm.FILTER_ID)[0]
    assert flags == optional
