"""The stock sandboxed versions of registered filters, held against the native ones."""

import hashlib
import json
import shutil
import subprocess

import h5py
import numpy as np
import pytest

import h5zwasm
from harness import (
    CLI,
    HDF5,
    PLUGIN,
    ROOT,
    SHIMS,
    WHEELS_PYTHON,
    assert_same,
    code_blocks,
    counting,
    field,
    plain_python,
    python,
    read,
    run,
    shared_file,
    stored_chunks,
    write,
)

BUILT_IN = [1, 2, 3, 4]
SHIMMED = [307, 32000, 32001, 32004, 32008, 32013, 32015, 32022, 32023, 32026, 32028]
ROUNDING = [32022, 32023]
WITH_SHIMS = f"{PLUGIN}:{SHIMS}"
# For each filter, requests that reach all of its decoders.
REQUESTS = {
    1: [(4,)],
    4: [(141, 8, 32, 60), (169, 16, 32, 3000)],
    307: [(2,)],
    32000: [()],
    32001: [(0, 0, 0, 0, 5, codec % 3, codec) for codec in range(6)],
    32004: [(0,), (500,)],
    32008: [(), (0, 2), (64, 3, 1)],
    32013: [(2, 0, 20), (5,)],
    32015: [(3,)],
    32026: [(0, 0, 0, 0, 5, *it) for it in ((1, 0), (2, 1), (3, 4), (35, 5))],
    # A rate of 4 bits, and a tolerance of 2 with NaN for what is missing
    32028: [(0x10040000,), (0x30010000, 1)],
}

READ_FOREIGN = """
    import hashlib, json, pathlib
    expected = pathlib.Path({expected!r})
    for entry in json.loads(expected.read_text()):
        with h5py.File(expected.parent / entry["file"]) as file:
            dset = file[entry["dataset"]]
            try:
                data = {read}
                data = data.astype(data.dtype.newbyteorder("<"))
                print(hashlib.sha256(data.tobytes()).hexdigest())
            except Exception as error:
                print(" ".join(str(error).split()))
"""


def wheels(code, **options):
    return python(code, program=(WHEELS_PYTHON,), **options)


@pytest.mark.parametrize("way", ["shims", "engine", "register_compat"])
def test_foreign_files_give_their_hashes(way):
    expected = shared_file("foreign/expected.json")
    reading = "h5zwasm.read(dset)" if way == "engine" else "dset[...]"
    code = READ_FOREIGN.format(expected=str(expected), read=reading)
    if way == "shims":
        result = plain_python(code, HDF5_PLUGIN_PATH=WITH_SHIMS)
    else:
        first = "    h5zwasm.register_compat(replace=True)" * (way == "register_compat")
        result = python(first + code)
    entries, lines = json.loads(expected.read_text()), result.stdout.splitlines()
    right = 0
    for entry, line in zip(entries, lines, strict=True):
        lacking = set(entry["filter_ids"]) - {*BUILT_IN, *SHIMMED}
        if lacking and way == "engine" and not entry["chunks_skipping_a_filter"]:
            with h5py.File(expected.parent / entry["file"]) as file:
                plist = file[entry["dataset"]].id.get_create_plist()
                name = plist.get_filter_by_id(*lacking)[2].decode()
            assert f"needs filter {min(lacking)} ({name[:20]}" in line
        elif set(entry["filter_ids"]) & set(ROUNDING):
            with h5py.File(expected.parent / entry["file"]) as file:
                dset = file[entry["dataset"]]
                data = np.zeros(dset.shape, dset.dtype)
                for box in dset.iter_chunks():
                    stored = dset.id.read_direct_chunk(tuple(it.start for it in box))[1]
                    data[box] = np.frombuffer(stored, dset.dtype).reshape(dset.chunks)
            y, x = np.indices(data.shape)
            assert np.allclose(data[1:], (y * x - x)[1:], rtol=5e-3)
            assert line == hashlib.sha256(data).hexdigest()
        elif not lacking and "error" in entry:
            assert "version 7 of zfp's format" in line
        elif not lacking:
            assert line == entry["sha256"], entry
            right += 1
    assert right > 160


@pytest.mark.parametrize("filter_id", sorted({1, 4, *SHIMMED} - set(ROUNDING)))
def test_each_side_reads_what_the_other_wrote(filter_id):
    def step(name, **variables):
        script = ROOT / "tests" / "support" / "registered_cases.py"
        return run(WHEELS_PYTHON, script, name, "a.h5", filter_id, timeout=400, **variables)

    step("native_write", HDF5_PLUGIN_PATH=None)
    assert step("our_turn", HDF5_PLUGIN_PATH=WITH_SHIMS, PYTHONPATH=ROOT / "python").stderr == ""
    # Our chunks are about as small as theirs.
    assert float(step("native_read", HDF5_PLUGIN_PATH=None).stdout) < 1.05


@pytest.mark.parametrize("size", [1, 2, 3, 63, 64, 65, 719, 5760, 5761, 100_001])
@pytest.mark.parametrize("byte", [0, 0xFF, None])
def test_shuffle_and_fletcher32_write_the_bytes_that_hdf5_does(size, byte):
    noise = np.random.default_rng(size).integers(0, 256, 3 * size, "u1")
    data = (noise if byte is None else np.full_like(noise, byte)).view("S3")
    # As in netCDF, the checksum comes first and leaves the shuffle a part of an element.
    plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plist.set_chunk((size,))
    plist.set_fletcher32()
    plist.set_shuffle()
    write("theirs.h5", data, None, dcpl=plist)
    with h5py.File("ours.h5", "w") as file, counting() as counts:
        dset = file.create_dataset("data", data.shape, data.dtype, dcpl=plist)
        h5zwasm.write(dset, data)
        assert_same(h5zwasm.read(dset), data)
    assert counts["stage.filter-2.decode.calls"] == counts["stage.filter-3.decode.calls"] == 1
    assert stored_chunks("ours.h5") == stored_chunks("theirs.h5")


@pytest.mark.parametrize("options", [{"fletcher32": True}, {"compression": "gzip"}], ids=str)
def test_a_wrong_checksum_is_noticed(options):
    write("a.h5", field((100,)), (50,), **options)
    chunk = bytearray(stored_chunks("a.h5")[1])
    chunk[-1] ^= 1
    with h5py.File("a.h5", "a") as file:
        file["data"].id.write_direct_chunk((50,), bytes(chunk))
        with pytest.raises(h5zwasm.FileError, match=r"chunk at \[50\].*checksum is wrong"):
            h5zwasm.read(file["data"])


def test_the_engine_reads_netcdf_and_netcdf_uses_the_shims():
    code = """
        import netCDF4
        data = np.arange(60_000, dtype="f8").reshape(200, 300) // 7
        kinds = ["zlib", "zstd", "bzip2", "blosc_lz4"]
        with netCDF4.Dataset("a.nc", "w") as file:
            axes = [file.createDimension(*axis) for axis in zip("yx", data.shape)]
            for kind in kinds:
                options = {"compression": kind, "chunksizes": (64, 64), "fletcher32": True}
                file.createVariable(kind, "f8", axes, **options)[...] = data
        assert h5zwasm.counters()["stage.filter-32015.encode.calls"] == 20
        with h5py.File("a.nc") as file:
            assert all((h5zwasm.read(file[kind]) == data).all() for kind in kinds)
        assert h5zwasm.counters()["direct.chunks_read"] == 80
    """
    wheels(code, HDF5_PLUGIN_PATH=WITH_SHIMS)


@pytest.mark.parametrize("version", HDF5)
def test_the_tools_of_each_version_use_the_shims(version):
    def tool(name, *arguments):
        return run(HDF5[version] / "bin" / name, *arguments, HDF5_PLUGIN_PATH=SHIMS)

    data = field((200, 200))
    write("a.h5", data, (50, 50))
    tool("h5repack", "-f", "UD=32008,0,2,0,2", "a.h5", "b.h5")
    # A new shape for the chunks runs `set_local` on its own result.
    tool("h5repack", "-l", "CHUNK=64x64", "b.h5", "c.h5")
    assert "PARAMS { 0 4 4 0 2 }" in tool("h5dump", "-pH", "c.h5").stdout
    assert sum(map(len, stored_chunks("c.h5"))) < data.nbytes / 2
    tool("h5diff", "a.h5", "c.h5")


DAMAGE = """
    import random
    h5zwasm.register_compat(replace=True)
    pick, data, outcomes = random.Random(1), np.arange(3000, dtype="f4") // 11, set()
    if {id} > 32025:
        data = data.reshape(10, 15, 20)
    start = (0,) * data.ndim
    for request in {requests}:
        options = {{"compression": {id}, "compression_opts": request}}
        if {id} == 1:
            options = {{"compression": "gzip"}}
        if {id} == 4:
            coding = "nn" if request[0] & 32 else "ec"
            options = {{"compression": "szip", "compression_opts": (coding, request[1])}}
        with h5py.File("a.h5", "w", rdcc_nbytes=0) as file:
            dset = file.create_dataset("data", data=data, chunks=data.shape, **options)
            whole = dset.id.read_direct_chunk(start)[1]
            damaged = [whole[:kept] for kept in (1, 4, 11, 15, len(whole) // 2, len(whole) - 1)]
            damaged += [whole * 2, bytes(len(whole)), b"\\xff" * len(whole), pick.randbytes(500)]
            for at in [*range(32), *(pick.randrange(len(whole)) for _ in range(60))]:
                for byte in (0, 0x7F, 0xFF, pick.randrange(256)):
                    damaged.append(whole[:at] + bytes([byte]) + whole[at + 1 :])
            for chunk in damaged:
                dset.id.write_direct_chunk(start, chunk)
                # HDF5's own szip is not ours to try.
                for reading in (h5zwasm.read, lambda dset: dset[...])[: 2 - ({id} == 4)]:
                    try:
                        outcomes.add(reading(dset).shape)
                    except (OSError, h5zwasm.Error) as error:
                        assert "trapped" not in str(error) and "time limit" not in str(error), error
                        outcomes.add("error")
    assert outcomes == {{"error", data.shape}}
"""


@pytest.mark.parametrize("filter_id", REQUESTS)
def test_damaged_chunks_give_an_error_or_an_array(filter_id):
    result = python(DAMAGE.format(id=filter_id, requests=REQUESTS[filter_id]), H5ZWASM_LOG="info")
    assert f'filter-{filter_id}.wasm", with deadlines' in result.stderr


def test_a_chunk_that_is_too_short_is_not_read_beyond():
    code = """
        with h5py.File("a.h5", "w") as file:
            small = file.create_dataset("small", data=np.ones(10), chunks=(10,), compression=32015)
            large = file.create_dataset("large", (10**7,), "f8", chunks=(10**7,), compression=32015)
            large.id.write_direct_chunk((0,), small.id.read_direct_chunk((0,))[1])
        with h5py.File("a.h5") as file:
            assert file["large"][...].sum() == 10
    """
    plain_python(code, HDF5_PLUGIN_PATH=WITH_SHIMS)


@pytest.mark.parametrize("filter_id", [1, 307, 32000, 32004, 32008, 32015, 32026])
def test_no_chunk_has_the_length_of_one_that_skipped_the_filter(filter_id):
    # Ever more zeros make the stream shrink past the chunk's own length, a byte at a time.
    code = f"""
        h5zwasm.register_compat(replace=True)
        data = np.random.default_rng(1).integers(0, 256, (1024, 1024), "u1")
        data = np.triu(np.broadcast_to(data[0], data.shape))
        request = (0, 2) if {filter_id} == 32008 else None
        with h5py.File("a.h5", "w") as file:
            options = {{"compression": {filter_id}, "compression_opts": request}}
            dset = file.create_dataset("data", data.shape, "u1", chunks=(1, 1024), **options)
            h5zwasm.write(dset, data)
        np.save("data", data)
    """
    python(code)
    lengths = set(map(len, stored_chunks("a.h5")))
    assert min(lengths) < 1024 < max(lengths)
    assert 1024 not in lengths
    code = 'import hdf5plugin; assert (h5py.File("a.h5")["data"][...] == np.load("data.npy")).all()'
    wheels(code, HDF5_PLUGIN_PATH=None)


def test_blosc2_reads_the_byte_delta_of_its_own_library():
    code = """
        import blosc2
        data = (np.arange(60 * 70) ** 2 // 7).astype("i4").reshape(60, 70)
        how = {"filters": [blosc2.Filter.SHUFFLE, blosc2.Filter.BYTEDELTA], "filters_meta": [0, 4]}
        frame = blosc2.asarray(data, chunks=data.shape, blocks=(25, 32), cparams=how).to_cframe()
        h5zwasm.register_compat(replace=True)
        with h5py.File("a.h5", "w", rdcc_nbytes=0) as file:
            options = {"compression": 32026, "compression_opts": (0, 0, 0, 0, 5, 35, 5)}
            dset = file.create_dataset("data", data=data, chunks=data.shape, **options)
            ours = blosc2.ndarray_from_cframe(dset.id.read_direct_chunk((0, 0))[1])
            assert (ours[...].view("i4") == data).all()
            dset.id.write_direct_chunk((0, 0), frame)
            assert (dset[...] == data).all()
    """
    wheels(code)


def test_the_engine_rewrites_chunks_that_keep_their_length_without_any_plugin():
    data = field((64, 64))
    np.save("data", data)
    code = """
        options = {"chunks": (16, 64), "compression": 32008}
        h5py.File("a.h5", "w").create_dataset("data", data=np.load("data.npy"), **options)
    """
    plain_python(code, HDF5_PLUGIN_PATH=WITH_SHIMS)
    python('with h5py.File("a.h5", "a") as file: h5zwasm.write(file["data"], np.ones((30, 64)))')
    data[:30] = 1
    with h5py.File("a.h5") as file:
        assert_same(h5zwasm.read(file["data"]), data)


@pytest.mark.parametrize(
    ("dtype", "options", "message"),
    [
        ("f4", {"compression": 307, "compression_opts": (10,)}, "from 1 to 9"),
        ("f4", {"compression": 32001, "compression_opts": (0, 0, 0, 0, 10)}, "level must be"),
        ("f4", {"compression": 32001, "compression_opts": (0, 0, 0, 0, 1, 3)}, "shuffle must be"),
        ("f4", {"compression": 32001, "compression_opts": (0, 0, 0, 0, 1, 1, 6)}, "codec must be"),
        ("f4", {"compression": 32008, "compression_opts": (12, 2)}, "a multiple of 8"),
        ("f4", {"compression": 32008, "compression_opts": (0, 1)}, "codec must be"),
        ("f4", {"compression": 32013, "compression_opts": (6,)}, "mode must be"),
        ("i2", {"compression": 32013}, "4 or 8 bytes"),
        (">f4", {"compression": 32013}, "big-endian"),
        ("f4", {"compression": 32013, "chunks": (1,)}, "1 to 4 axes"),
        ("f4", {"compression": 32022, "compression_opts": (3,)}, "it only reads"),
        ("f4", {"compression": 32026, "compression_opts": (0, 0, 0, 0, 1, 9)}, "filter must be"),
        ("f4", {"compression": 32028, "compression_opts": (0x10040000,)}, "2 or 3 axes"),
        ("f4", {"compression": 32013, "shuffle": True}, "would spoil what earlier filters make"),
    ],
    ids=str,
)
def test_wrong_requests_fail_at_creation(dtype, options, message):
    code = f'h5py.File("a.h5", "w").create_dataset("data", (99,), "{dtype}", **{options})'
    error = plain_python(code, HDF5_PLUGIN_PATH=WITH_SHIMS, status=1).stderr.splitlines()[-1]
    assert error.startswith("ValueError")
    assert message in error


USES = """
def uses_sandboxed(number):
    name = f"stage.filter-{number}.encode.calls"
    before = h5zwasm.counters().get(name, 0)
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("data", data=healthy, compression=number)
    return h5zwasm.counters().get(name, 0) > before
"""


def native_folder():
    code = "import hdf5plugin; print(hdf5plugin.PLUGIN_PATH)"
    return subprocess.check_output([WHEELS_PYTHON, "-c", code], text=True).strip()


def test_nothing_is_registered_unasked():
    code = f"""
assert [number for number in {SHIMMED} if h5py.h5z.filter_avail(number)] == [32000]
assert not uses_sandboxed(32000)
assert h5zwasm.register_compat() == {[number for number in SHIMMED if number != 32000]}
assert uses_sandboxed(32015) and not uses_sandboxed(32000)
assert h5zwasm.register_compat() == []
"""
    wheels(USES + code)


def test_native_filters_stay_unless_they_are_to_be_replaced():
    code = f"""
import hdf5plugin
assert h5zwasm.register_compat() == {ROUNDING}
assert not uses_sandboxed(32015)
assert h5zwasm.register_compat(replace=True) == {SHIMMED}
assert uses_sandboxed(32015) and uses_sandboxed(32000)
"""
    wheels(USES + code)


def test_the_order_of_the_plugin_path_decides():
    native = native_folder()
    code = USES + "assert 32004 not in h5zwasm.register_compat(); print(uses_sandboxed(32004))"
    for folders, expected in [
        ((PLUGIN, native), False),
        ((native, SHIMS), False),
        ((SHIMS, native), True),
    ]:
        result = wheels(code, HDF5_PLUGIN_PATH=":".join(map(str, folders)))
        assert result.stdout == f"{expected}\n"


def test_a_sandboxed_filter_that_does_not_load_leaves_gzip_to_hdf5(guests):
    (guests / "filter-1.wasm").write_bytes(b"")
    write("a.h5", np.arange(100), (10,), compression="gzip")
    result = python('assert h5zwasm.read(h5py.File("a.h5")["data"]).sum() == 4950')
    assert "the file is empty" in result.stderr
    assert read("a.h5").sum() == 4950


def test_a_shim_without_the_library_says_so(tmp_path):
    shutil.copytree(SHIMS, tmp_path / "alone")
    result = plain_python(
        "print(h5py.h5z.filter_avail(32015))", HDF5_PLUGIN_PATH=tmp_path / "alone"
    )
    assert result.stdout == "False\n"
    assert "can't find libh5zwasm.so" in result.stderr


@pytest.mark.parametrize("filter_id", BUILT_IN + SHIMMED)
def test_stock_sandboxed_filters_pass_validation(filter_id):
    usual = [(3, 4, 0, 0, 0) if filter_id in ROUNDING else ()]
    requests = (",".join(map(str, request)) for request in REQUESTS.get(filter_id, usual))
    options = (f"--cd-values={request}" for request in requests)
    result = run(CLI, "validate", PLUGIN / f"filter-{filter_id}.wasm", *options, "--json")
    checks = {check["name"]: check for check in json.loads(result.stdout)["checks"]}
    assert " 0 failed" in checks["damaged-input"]["detail"]


def test_the_manual_runs():
    wheels("\n".join(code_blocks("docs/registered.md", "python")))
