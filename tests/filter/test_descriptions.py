"""Filter parameters that don't fit their dataset, and chunks that don't fit their parameters."""

import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import h5zwasm
from harness import CLI, HDF5, PLUGIN, SHIMS, WHEELS_PYTHON, field, python, run, stored_size, write

both_versions = pytest.mark.parametrize(
    "program", [(sys.executable,), (WHEELS_PYTHON,)], ids=["1.14", "2.0"]
)
LOSSY = ["quant(abs=0.01)", "bitround(bits=5)|shuffle|lz4", "zfp(rate=8)"]


@both_versions
@pytest.mark.parametrize("spec", LOSSY)
def test_lossy_parameters_leave_strings_and_sequences_alone(program, spec):
    code = f"""
        wave = np.sin(np.arange(2000, dtype="f4") / 50)
        words = [f"station {{at}}" for at in range(500)]
        rows = [np.arange(at % 9) for at in range(500)]
        def like(model, name, dtype):
            plist, space = model.id.get_create_plist(), h5py.h5s.create_simple((500,))
            plist.set_chunk((500,))
            datatype = h5py.h5t.py_create(dtype, logical=True)
            return h5py.Dataset(h5py.h5d.create(model.file.id, name, datatype, space, plist))
        with h5py.File("a.h5", "w") as file:
            model = file.create_dataset("x", data=wave, chunks=(2000,), **h5zwasm.filter("{spec}"))
            file.flush()
            like(model, b"words", h5py.string_dtype())[...] = words
            like(model, b"rows", h5py.vlen_dtype("i8"))
        with h5py.File("a.h5", "r+") as file:
            file["rows"][...] = np.array(rows, object)
        with h5py.File("a.h5", "r+") as file:
            assert list(file["words"].asstr()[...]) == words
            assert all(np.array_equal(*pair) for pair in zip(file["rows"][...], rows))
            # The dataset that the parameters were made for is still compressed.
            file["x"][...] = wave[::-1]
            assert file["x"].id.get_storage_size() < wave.nbytes / 2
            assert 0 < abs(file["x"][...] - wave[::-1]).max() < 0.1
    """
    assert "made for another type" in python(code, program=program).stderr


@both_versions
def test_lossy_parameters_leave_strings_alone_that_are_allocated_early(program):
    code = """
        words = [f"station {at}" for at in range(500)]
        with h5py.File("a.h5", "w") as file:
            options = dict(chunks=(2000,), **h5zwasm.filter("bitround(bits=1)|lz4"))
            plist = file.create_dataset("x", (2000,), "f4", **options).id.get_create_plist()
            plist.set_chunk((500,))
            plist.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
            datatype = h5py.h5t.py_create(h5py.string_dtype(), logical=True)
            space = h5py.h5s.create_simple((500,))
            h5py.Dataset(h5py.h5d.create(file.id, b"words", datatype, space, plist))[...] = words
        assert list(h5py.File("a.h5")["words"].asstr()[...]) == words
    """
    python(code, program=program)


def reuse_a_list_without_the_filter(dtype, fill=0):
    """Gives a.h5 the dataset `other`, with the lossy parameters of `data`, and a virtual one."""
    write("a.h5", field((2000,)), (2000,), **h5zwasm.filter("quant(abs=4)"))
    code = f"""
        import h5py, numpy as np
        with h5py.File("a.h5", "r+") as file:
            plist, space = file["data"].id.get_create_plist(), file["data"].id.get_space()
            plist.set_fill_value(np.array({fill}, "{dtype}")) if {fill} else None
            h5py.h5d.create(file.id, b"other", h5py.h5t.py_create("{dtype}"), space, plist)
            layout = h5py.VirtualLayout((2000,), "{dtype}")
            layout[...] = h5py.VirtualSource(file["other"])
            file.create_virtual_dataset("virtual", layout)
            file["plain"] = [1]
    """
    python(code, prelude="", HDF5_PLUGIN_PATH=None)


@pytest.mark.parametrize("direct", [False, True])
@pytest.mark.parametrize("change", [("i4", 0), (">f4", 0), ("f4", -999.125)])
def test_a_list_that_was_reused_without_the_filter_stores_exactly(change, direct):
    reuse_a_list_without_the_filter(*change)
    with h5py.File("a.h5", "r+") as file:
        data = field((2000,), file["other"].dtype)
        h5zwasm.write(file["other"], data) if direct else file["other"].write_direct(data)
    with h5py.File("a.h5") as file:
        assert (file["other"][...] == data).all()
        assert (h5zwasm.read(file["other"]) == data).all()


@both_versions
@pytest.mark.parametrize(
    "way",
    [
        "dset = file['virtual']",
        "old = file['data']; old[...]; again = file['data']\n"
        "for _ in range(100): file['plain']\ndset = file['other']",
    ],
    ids=["through a virtual dataset", "after a second id"],
)
def test_so_does_one_that_is_hard_to_find(program, way):
    reuse_a_list_without_the_filter("i4")
    finish = "dset[...] = np.arange(2000, dtype='i4'); file.close()"
    python(f"file = h5py.File('a.h5', 'r+')\n{way}\n{finish}", program=program)
    with h5py.File("a.h5") as file:
        assert (file["other"][...] == np.arange(2000)).all()


@both_versions
def test_a_virtual_datasets_source_is_compressed_as_before(program):
    code = """
        wave, lossy = np.sin(np.arange(9000) / 50), h5zwasm.filter("quant(abs=0.01)")
        with h5py.File("a.h5", "w") as file:
            layout = h5py.VirtualLayout(wave.shape, "f8")
            layout[...] = h5py.VirtualSource(file.create_dataset("data", (9000,), "f8", **lossy))
            file.create_virtual_dataset("virtual", layout)
    """
    python(code, program=program)
    code = """
        with h5py.File("a.h5", "r+") as file:
            file["virtual"][...] = np.sin(np.arange(9000) / 50)
    """
    assert not python(code, program=program).stderr
    assert stored_size("a.h5") < 9000


@pytest.mark.parametrize("version", HDF5)
@pytest.mark.parametrize("leave_open", [None, 1])
def test_each_version_lets_the_filter_be_sure_even_at_exit(version, leave_open, c_program):
    data = field((20_000,))
    data.tofile("in.raw")
    numbers = run(CLI, "cd-values", "--for", "nccopy", "quant(abs=0.5)").stdout.strip()
    arguments = ("write", "a.h5", "in.raw", "f4", 0, 20_000, 5000, numbers)
    assert not run(c_program("array", version), *arguments, LEAVE_OPEN=leave_open).stderr
    assert stored_size("a.h5") < data.nbytes / 4
    run(c_program("array", version), "read", "a.h5", "out.raw")
    assert abs(np.fromfile("out.raw", "f4") - data).max() <= 0.5


@pytest.mark.parametrize("spec", [*LOSSY, "zfp(abs=0.01,stable=true)", "auto"])
def test_each_flipped_bit_in_the_description_gives_an_error_or_the_same_values(spec):
    write("a.h5", np.sin(np.arange(5000, dtype="f4") / 99), (5000,), **h5zwasm.filter(spec))
    with h5py.File("a.h5") as file:
        expected, stored = file["data"][...], h5zwasm.spec(file["data"]).encode()
    original, errors = Path("a.h5").read_bytes(), 0
    start = original.index(stored) + len(stored)
    for bit in range(8 * 6):
        changed = bytearray(original)
        changed[start + bit // 8] ^= 1 << bit % 8
        Path("b.h5").write_bytes(changed)
        for read in (h5zwasm.read, lambda dset: dset[...]):
            with h5py.File("b.h5") as file:
                try:
                    assert (read(file["data"]) == expected).all(), bit
                except OSError:
                    errors += 1
    assert errors > 60


LONG = 1 << 24


@pytest.mark.parametrize("version", HDF5)
def test_a_damaged_chunk_shape_gives_an_error(version, c_program):
    with h5py.File("a.h5", "w") as file:
        options = {"chunks": (1000,), "maxshape": (None,), **h5zwasm.filter("zstd")}
        file.create_dataset("data", (2 * LONG,), "i4", **options)[:1000] = np.arange(1000)
    original, old = Path("a.h5").read_bytes(), np.array([1000, 4], "<u4").tobytes()
    assert original.count(old) == 1
    Path("a.h5").write_bytes(original.replace(old, np.array([1000 + LONG, 4], "<u4").tobytes()))
    result = run(c_program("array", version), "read", "a.h5", "out.raw", status=1)
    # Later versions find the damage themselves, in the index.
    assert version in ("1.14", "2.2") or "description is damaged" in result.stderr


SHORT_CHUNK = f"""
h5zwasm.register_compat()
zstd = dict(compression=32015, compression_opts=(3,))
with h5py.File("a.h5", "w") as file:
    small = file.create_dataset("small", data=np.arange(100, dtype="i4"), chunks=(100,), **zstd)
    file.flush()
    short = small.id.read_direct_chunk((0,))[1]
    dset = file.create_dataset("data", ({LONG},), "i4", chunks=({LONG},), **zstd)
    dset.id.write_direct_chunk((0,), short)
    layout = h5py.VirtualLayout(({LONG},), "i4")
    layout[...] = h5py.VirtualSource(file["data"])
    file.create_virtual_dataset("virtual", layout)
file = h5py.File("a.h5")
"""
ORDERS = {
    "after another": "small = file['small']; small[...]; dset = file['data']",
    "after many ids": "small = file['small']; small[...]\n"
    "for _ in range(999): h5py.h5d.open(file.id, b'small')\ndset = file['data']",
    "after a second id": "small = file['small']; small[...]; again = file['small']\n"
    "for _ in range(99): file['virtual']\ndset = file['data']",
    "through a newer id": "old = file['data']; file['small'][...]; dset = file['data']; del old",
}


@both_versions
@pytest.mark.parametrize("order", ORDERS)
def test_a_registered_filters_short_chunk_is_not_read_beyond(program, order):
    python(f"{SHORT_CHUNK}{ORDERS[order]}\nassert not dset[...][100:].any()", program=program)


def test_nor_is_that_of_a_virtual_datasets_source():
    python(SHORT_CHUNK + "assert not file['virtual'][...][100:].any()")


@pytest.mark.parametrize("version", HDF5)
def test_nor_is_it_on_any_version(version, c_program):
    python(SHORT_CHUNK)
    program, path = c_program("array", version), f"{PLUGIN}:{SHIMS}"
    run(program, "read", "a.h5", "out.raw", status=int(version == "2.2"), HDF5_PLUGIN_PATH=path)
    assert version == "2.2" or not np.fromfile("out.raw", "i4")[100:].any()
