"""Unmodified programs, on every version of HDF5, with only HDF5_PLUGIN_PATH set."""

import re
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import h5zwasm
from harness import (
    CLI,
    HDF5,
    PLUGIN,
    ROOT,
    SPECS,
    WHEELS_PYTHON,
    assert_same,
    cd_values,
    field,
    plain_python,
    python,
    read,
    real_array,
    run,
    stored_chunks,
    stored_size,
    write,
)

ARRAYS = [
    *("wind_zonal_f32", "ocean_temp_f32", "echam5_f32", "vorticity_f32", "femm_bfield_f64"),
    *("eiger_u32", "cells3d_nuclei_u16", "mri_brain_u8", "md_positions_f32"),
]
every_version = pytest.mark.parametrize("version", HDF5)


def argument(tool, spec):
    return run(CLI, "cd-values", "--for", tool, spec).stdout.strip()


def tool(version, name, *arguments, **options):
    return run(HDF5[version] / "bin" / name, *arguments, **options)


def c_write(program, data, chunks, numbers, flag=0, **options):
    data.tofile("in.raw")
    lists = (",".join(map(str, extents)) for extents in (data.shape, chunks))
    return run(
        program, "write", "a.h5", "in.raw", data.dtype.str[1:], flag, *lists, numbers, **options
    )


def assert_all_read(program, version, data):
    run(program, "read", "a.h5", "c.raw")
    tool(version, "h5dump", "-d", "data", "-b", "LE", "-o", "dump.raw", "a.h5")
    plain_python('h5py.File("a.h5")["data"][...].tofile("h5py.raw")')
    for name in ("c.raw", "dump.raw", "h5py.raw"):
        assert_same(np.fromfile(name, data.dtype), data.ravel())


@pytest.mark.parametrize("name", ARRAYS)
def test_real_arrays_through_a_dropped_in_compressor(name, c_program, guests, monkeypatch):
    data, chunks = real_array(name)
    specs = ["shuffle|visitor", "bitshuffle|lz4", "shuffle|deflate"]
    monkeypatch.delenv("H5ZWASM_PATH")
    monkeypatch.setattr("harness.PLUGIN", f"{PLUGIN}:{guests}")
    program = c_program("array", "1.14")

    def check():
        assert stored_size("a.h5") < data.nbytes
        assert_all_read(program, "1.14", data)

    c_write(program, data, chunks, argument("nccopy", specs[0]))
    check()
    write("plain.h5", data, chunks)
    tool("1.14", "h5repack", "-f", argument("h5repack", specs[1]), "plain.h5", "a.h5")
    check()
    options = f"chunks={chunks}, compression=42617, compression_opts=({argument('c', specs[2])})"
    plain_python(f"""
        with h5py.File("a.h5", "w") as file:
            file.create_dataset("data", data=h5py.File("plain.h5")["data"][...], {options})
    """)
    check()


@every_version
@pytest.mark.parametrize("spec", SPECS)
def test_every_version_writes_the_same_chunks(version, spec, c_program):
    data, program = field((100, 2000)), c_program("array", version)
    assert c_write(program, data, (70, 2000), argument("nccopy", spec)).stderr == ""
    assert_all_read(program, version, data)
    write("b.h5", data, (70, 2000), **h5zwasm.filter(spec))
    assert stored_chunks("a.h5") == stored_chunks("b.h5")


@every_version
@pytest.mark.parametrize("flag", [0, 1], ids=["mandatory", "optional"])
def test_incompressible_chunks_grow_by_a_few_bytes(version, flag, c_program):
    data = np.random.default_rng(1).integers(0, 256, 1 << 20, "u1")
    c_write(c_program("array", version), data, (4096,), "42617", flag)
    assert_same(read("a.h5"), data)
    assert all(4096 < len(chunk) <= 4096 + 16 for chunk in stored_chunks("a.h5"))


@every_version
def test_chunks_that_are_written_by_the_exit_handler(version, c_program, guests):
    data = field((250_000,))
    numbers = argument("nccopy", "shuffle|visitor")
    assert (
        c_write(c_program("array", version), data, data.shape, numbers, LEAVE_OPEN=1).stderr == ""
    )
    assert_same(read("a.h5"), data)
    assert stored_size("a.h5") < data.nbytes / 4


@every_version
def test_errors_reach_the_error_stack_also_after_a_restart(version, c_program, guests):
    write("a.h5", field((1000,)), (1000,), **h5zwasm.filter("visitor"))
    stderr = run(
        c_program("array", version), "read", "a.h5", "out", status=1, H5ZWASM_PATH=None
    ).stderr
    assert (
        len(re.findall(r"#\d+: .*h5zwasm: the compressor `visitor` is not installed", stderr)) == 2
    )


@every_version
@pytest.mark.parametrize("words", [16, 20, 256, 257])
def test_long_parameters(version, words, c_program, guests):
    """The count is that after the filter has added its part."""
    spec = f"faulty(trait={'x' * (4 * words - 25)})"
    data, program = field((1000,)), c_program("array", version)
    result = c_write(program, data, data.shape, argument("nccopy", spec), status=int(words > 256))
    if words > 256:
        assert "257 words" in result.stderr
        return
    assert len(cd_values("a.h5")) == words
    assert_all_read(program, version, data)
    with h5py.File("a.h5") as file:
        assert h5zwasm.spec(file["data"]) == spec


def test_more_parameters_than_the_filter_can_see(c_program):
    numbers = "42617" + ",1" * 280
    assert (
        "280 words"
        in c_write(c_program("array", "1.14"), field((9,)), (9,), numbers, status=1).stderr
    )


@every_version
def test_h5repack_compresses_rechunks_and_removes(version):
    data = field((200, 200), "f8")
    with h5py.File("gzip.h5", "w") as file:
        file.create_dataset("data", data=data, chunks=(50, 50), compression="gzip")
        file["scalar"], file["text"] = 1.5, "words"
    tool(version, "h5repack", "-f", argument("h5repack", "shuffle|zstd"), "gzip.h5", "a.h5")
    tool(version, "h5repack", "-l", "data:CHUNK=20x200", "a.h5", "b.h5")
    tool(version, "h5repack", "-f", "NONE", "b.h5", "c.h5")
    write("fresh.h5", data, (20, 200), **h5zwasm.filter("shuffle|zstd"))
    assert stored_size("a.h5") < data.nbytes / 4
    assert cd_values("b.h5") == cd_values("fresh.h5")
    assert stored_chunks("b.h5") == stored_chunks("fresh.h5")
    tool(version, "h5diff", "gzip.h5", "c.h5", HDF5_PLUGIN_PATH=None)


@pytest.mark.parametrize("version", ["1.14", "2.2"])
def test_nccopy_and_ncdump(version):
    values = ", ".join(map(str, range(5000)))
    text = f"netcdf in {{ dimensions: x = 5000; variables: int data(x); data: data = {values}; }}"
    Path("in.cdl").write_text(text)
    tool(version, "ncgen", "-4", "-o", "in.nc", "in.cdl")
    tool(version, "nccopy", "-F", "*," + argument("nccopy", "shuffle|zstd"), "in.nc", "a.h5")
    assert stored_size("a.h5") < 2000
    assert "4998, 4999 ;" in " ".join(tool(version, "ncdump", "a.h5").stdout.split())


def test_without_the_plugin_the_file_says_what_to_install():
    write("a.h5", field((1000,), "i4"), (100,), **h5zwasm.filter())
    assert "install h5zwasm" in tool("1.14", "h5dump", "-pH", "a.h5", HDF5_PLUGIN_PATH=None).stdout


@pytest.mark.parametrize("program", [sys.executable, WHEELS_PYTHON], ids=["conda", "wheel"])
@pytest.mark.parametrize(
    ("imports", "mask"), [("h5py", 1), ("h5py, h5zwasm", 0), ("h5zwasm, h5py", 0)]
)
def test_importing_the_package_keeps_appends_filtered(program, imports, mask):
    write("a.h5", field((100,)), (100,), maxshape=(None,), **h5zwasm.filter())
    code = f"""
        import {imports}
        with h5py.File("a.h5", "a") as file:
            file["data"].resize((200,))
            file["data"][100:] = range(100)
        assert h5py.File("a.h5")["data"].id.get_chunk_info(1).filter_mask == {mask}
    """
    python(code, prelude="", program=(program,), HDF5_PLUGIN_PATH=PLUGIN if mask else None)
    # An unfiltered chunk can be overwritten.
    with h5py.File("a.h5", "a") as file:
        file["data"][100:] = field((100,))
    assert_same(read("a.h5"), np.tile(field((100,)), 2))


def test_two_copies_of_hdf5_in_one_process():
    code = """
        import ctypes, netCDF4
        from concurrent.futures import ThreadPoolExecutor
        data = np.arange(300_000, dtype="f4")
        words = h5zwasm.filter("shuffle|lz4")["compression_opts"]
        def with_h5py():
            with h5py.File("a.h5", "w") as file:
                file.create_dataset("data", data=data, chunks=data.shape, **h5zwasm.filter())
            with h5py.File("a.h5") as file:
                assert (file["data"][...] == data).all()
        def with_netcdf():
            with netCDF4.Dataset("b.h5", "w") as file:
                file.createDimension("x", data.size)
                out = file.createVariable("data", "f4", "x", chunksizes=data.shape, fletcher32=True)
                values = ctypes.c_size_t(len(words)), (ctypes.c_uint * len(words))(*words)
                netcdf = ctypes.CDLL(netCDF4._netCDF4.__file__)
                assert netcdf.nc_def_var_filter(out._grpid, out._varid, 42617, *values) == 0
                out[:] = data
            with netCDF4.Dataset("b.h5") as file:
                assert (file["data"][:] == data).all()
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda work: [work() for _ in range(30)], [with_h5py, with_netcdf]))
        mapped = {line.split()[-1] for line in open("/proc/self/maps")}
        assert len([path for path in mapped if "/libhdf5-" in path or "/libhdf5." in path]) == 2
        assert len([path for path in mapped if "libh5zwasm" in path]) == 1
    """
    assert "h5zwasm" not in python(code, program=(WHEELS_PYTHON,)).stderr
    assert max(stored_size("a.h5"), stored_size("b.h5")) < 300_000


def test_errors_reach_the_h5py_wheel(guests):
    write("a.h5", field((1000,)), (1000,), **h5zwasm.filter("visitor"))
    result = plain_python(
        'h5py.File("a.h5")["data"][0]', program=(WHEELS_PYTHON,), status=1, H5ZWASM_PATH=None
    )
    assert re.search("OSError: .*`visitor` is not installed", result.stderr)


def test_strings_are_compressed_from_hdf5_2_1_on():
    words = [b"word"] * 2000
    write("plain.h5", words, (1000,), dtype=h5py.string_dtype())
    tool("2.2", "h5repack", "-f", argument("h5repack", "shuffle|zstd"), "plain.h5", "a.h5")
    assert list(read("a.h5")) == words
    assert stored_size("a.h5") < stored_size("plain.h5") / 4


@pytest.mark.parametrize("exports", [True, False])
def test_a_program_that_links_hdf5_statically(exports, c_program):
    archive = ("-Wl,--whole-archive", "-l:libhdf5.a", "-Wl,--no-whole-archive")
    needs = ("-lz", "-lsz", "-lcurl", "-lcrypto", "-lm", "-ldl", "-lpthread")
    program = c_program("array", "1.12", *archive, *needs, *["-rdynamic"] * exports)
    data = field((10_000,))
    result = c_write(program, data, (5000,), argument("nccopy", "shuffle|zstd"))
    assert ("-rdynamic" in result.stderr) != exports
    assert (stored_size("a.h5") < data.nbytes / 4) == exports
    assert_all_read(program, "1.12", data)

    # Parameters that describe the dataset already are believed, unless they are lossy.
    for spec, is_compressed in ("shuffle|zstd", True), ("quant(abs=0.5)", exports):
        write("model.h5", data, (5000,), **h5zwasm.filter(spec))
        with h5py.File("model.h5") as file:
            number, _, words, _ = file["data"].id.get_create_plist().get_filter(0)
        c_write(program, data, (5000,), ",".join(map(str, (number, *words))))
        assert (stored_size("a.h5") < data.nbytes / 4) == is_compressed


def test_the_c_api(c_program):
    library = ROOT / "dist" / "lib"
    run(
        c_program("api", "1.12", "-lhdf5", f"-L{library}", f"-Wl,-rpath,{library}", "-lh5zwasm"),
        HDF5_PLUGIN_PATH=None,
    )
    assert_same(read("api.h5"), np.arange(1000, dtype="i4"))


def test_the_library_links_only_the_c_runtime_and_stays_loaded():
    dynamic = run("readelf", "--dynamic", PLUGIN / "libh5zwasm.so").stdout
    needed = set(re.findall(r"NEEDED.*\[(?:lib)?([a-z_]+)", dynamic))
    assert needed <= {"c", "m", "dl", "rt", "pthread", "gcc_s", "ld"}
    assert "NODELETE" in dynamic


def test_searching_for_other_filters_starts_nothing():
    plain_python("""
        import os
        before = len(os.listdir("/proc/self/task"))
        assert not any(h5py.h5z.filter_avail(40000) for _ in range(200))
        assert "libh5zwasm" in open("/proc/self/maps").read()
        assert len(os.listdir("/proc/self/task")) == before
    """)
