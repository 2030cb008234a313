"""What each system does in its own way: paths, open files, unloading, exit, MPI and CUDA."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

import h5zwasm
import netcdf_rig
from _h5zwasm_folders import FILTER
from harness import (
    CLI,
    FAULTY,
    PLUGIN,
    SHIMS,
    WHEELS_PYTHON,
    assert_same,
    counting,
    field,
    plain_python,
    python,
    read,
    run,
    stored_chunks,
    write,
)

ODD_NAME = "Müller's 測定 & Δ 100%"
DATA = field((60, 1000))


def test_paths_beyond_ascii(tmp_path):
    folder = tmp_path / ODD_NAME
    install = shutil.copytree(PLUGIN, folder / "plugin").parent
    (install / "bin").mkdir()
    command = shutil.copy(CLI, install / "bin")
    old, new = folder / f"{ODD_NAME}.h5", folder / "ŋew.h5"
    write(old, DATA, (20, 1000), compression="gzip")
    nothing = {"HDF5_PLUGIN_PATH": None, "H5ZWASM_CACHE_DIR": folder / "çache"}
    run(command, "repack", old, new, "--spec", "shuffle|lz4", **nothing)
    run(command, "verify", new, "--against", old, **nothing)
    shutil.rmtree(install / "plugin" / "precompiled")
    run(command, "verify", new, **nothing)
    assert len(list((folder / "çache").iterdir())) >= 2
    assert sorted(h5zwasm.embed(new)) == ["lz4", "shuffle"]
    variables = json.loads(run(command, "env", "--json", **nothing).stdout)
    assert Path(variables["HDF5_PLUGIN_PATH"].split(os.pathsep)[0]).samefile(install / "plugin")
    code = f"print(h5py.File({str(new)!a})['data'][...].sum(dtype='f8'))"
    assert float(plain_python(code, **{**nothing, **variables}).stdout) == DATA.sum(dtype="f8")


def test_powershell_gets_each_folder_as_text(tmp_path):
    lines = run(CLI, "env", "--powershell", H5ZWASM_PATH='a $b `c "d" “é').stdout.splitlines()
    (line,) = (it for it in lines if it.startswith("$env:H5ZWASM_PATH = "))
    quotes = "d" if os.name == "nt" else '`"d`"'
    assert line.endswith(f'= "a `$b ``c {quotes} $([char]0x201c)$([char]0xe9)"')


def test_a_search_path_with_several_folders(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        shutil.copy(PLUGIN / "lz4.wasm", tmp_path / name / f"{name}.wasm")
    folders = os.pathsep.join(str(tmp_path / name) for name in "ab")
    python('assert compresses("a", healthy) and compresses("b", healthy)', H5ZWASM_PATH=folders)


def test_the_shims_find_the_filter():
    code = """
        with h5py.File("a.h5", "w") as file:
            file.create_dataset("data", data=np.zeros(9999), compression=32004)
        data = h5py.File("a.h5")["data"]
        assert data.id.get_storage_size() < 999 and not data[...].any()
    """
    for folders in [SHIMS], [SHIMS, PLUGIN], [PLUGIN, SHIMS]:
        plain_python(code, HDF5_PLUGIN_PATH=os.pathsep.join(map(str, folders)))


def test_the_library_outlives_being_closed():
    code = f"""
        import _ctypes, ctypes, os, time
        library = ctypes.CDLL({str(PLUGIN / FILTER)!r})
        check = library.h5zwasm_private_provoke_traps
        assert library.H5PLget_plugin_info() != 0 and check() == 0
        (_ctypes.FreeLibrary if os.name == "nt" else _ctypes.dlclose)(library._handle)
        time.sleep(0.2)
        assert check() == 0
    """
    python(code, prelude="")


def test_two_copies_of_hdf5_each_get_their_own_memory_and_errors():
    code = """
        import h5py
        with create("a.nc") as file:
            variable = file.createVariable("t", "f4", ("t", "y", "x"))
            h5zwasm.set_filter(variable, "shuffle|zstd")
            variable[:] = wave
        with h5py.File("a.nc", "r+") as file:
            assert (file["t"][...] == wave.astype("f4")).all()
            file["t"][0] = 5
            with raises("h5zwasm: .*zfp", ValueError):
                file.create_dataset("u", (9,), "S4", **h5zwasm.filter("zfp(abs=1)"))
        with netCDF4.Dataset("a.nc") as file:
            assert (file["t"][0] == 5).all()
    """
    python(code, prelude=netcdf_rig.PRELUDE + netcdf_rig.NETCDF4, program=(WHEELS_PYTHON,))


@pytest.mark.parametrize("cache", [{}, {"H5ZWASM_CACHE_DIR": os.devnull}], ids=["cached", "not"])
def test_a_chunk_that_is_still_in_the_cache_at_exit(cache, plugin_copy):
    """On Windows all other threads have been ended when HDF5's exit handler calls the filter."""
    code = """
        import ctypes
        data = np.arange(1 << 19, dtype="i4") // 7
        options = dict(data=data, chunks=data.shape, **h5zwasm.filter("shuffle|lz4"))
        file = h5py.File("a.h5", "w", rdcc_nbytes=1 << 26)
        file.create_dataset("first", **options).id.flush()
        dirty = file.create_dataset("data", **options)
        ctypes.PyDLL("ucrtbase" if os.name == "nt" else None).exit(0)
    """
    python(code, H5ZWASM_NTHREADS=3, HDF5_PLUGIN_PATH=plugin_copy, **cache)
    assert_same(read("a.h5"), np.arange(1 << 19, dtype="i4") // 7)


def test_reads_by_workers_leave_hdf5_at_its_place():
    """On Windows a read moves the position, and HDF5 would then write to the wrong place."""
    with h5py.File("a.h5", "w", libver="latest") as file, h5zwasm.resources(nthreads=3):
        options = {"chunks": (1, 1000), "maxshape": (None, 1000), **h5zwasm.filter("lz4")}
        dataset = file.create_dataset("data", (0, 1000), "f4", **options)
        for end in range(10, 61, 10):
            with h5zwasm.Writer(dataset) as writer:
                writer.append(DATA[end - 10 : end])
                writer.flush()
            assert_same(h5zwasm.read(dataset), DATA[:end])
            file[f"plain {end}"] = DATA[end - 1]
    with h5py.File("a.h5") as file, h5zwasm.resources(nthreads=3), counting() as risen:
        assert_same(h5zwasm.read(file["data"]), DATA)
        assert all((file[f"plain {end}"] == DATA[end - 1]).all() for end in range(10, 61, 10))
    assert sum(count for name, count in risen.items() if "pread" in name) == 60


def test_what_was_flushed_survives_a_kill():
    code = """
        file = h5py.File("a.h5", "w", libver="latest")
        options = dict(chunks=(1, 4096), maxshape=(None, 4096), **h5zwasm.filter("lz4"))
        writer = h5zwasm.Writer(file.create_dataset("data", (0, 4096), "u1", **options))
        writer.append(np.stack([healthy] * 3))
        writer.flush()
        os.kill(os.getpid(), 9)
    """
    assert python(code, status=None).returncode in (9, -9)
    assert len(stored_chunks("a.h5")) == 3


def test_a_locked_file_is_named_as_such():
    write("a.h5", DATA, (20, 1000))
    with h5py.File("a.h5", "r+"):
        assert "lock" in run(CLI, "inspect", "a.h5", status=1).stderr
        assert "another program has it open" in run(CLI, "embed", "a.h5", status=1).stderr


@pytest.mark.windows
def test_an_open_file_is_not_replaced():
    write("a.h5", DATA, (20, 1000))
    write("b.h5", DATA[:1], (1, 1000))
    with h5py.File("b.h5"):
        result = run(CLI, "repack", "a.h5", "b.h5", "--force", status=1)
    assert "b.h5 is open in another program" in result.stderr
    assert_same(read("b.h5"), DATA[:1])
    code = """
        xr.Dataset({"t": (("t0", "y", "x"), wave)}).to_netcdf("c.nc")
        source = xr.open_dataset("c.nc")
        with raises("call `load", PermissionError):
            h5zwasm.to_netcdf(source, "c.nc", "lz4")
        assert (source.load().t == wave).all()
        source.close()
        h5zwasm.to_netcdf(source, "c.nc", "lz4")
    """
    python(code, prelude=netcdf_rig.PRELUDE + "import xarray as xr\n")
    assert sorted(os.listdir()) == ["a.h5", "b.h5", "c.nc"]


@pytest.mark.windows
def test_a_repack_that_is_killed_leaves_nothing():
    write("a.h5", np.random.default_rng(1).random((99, 99999)), (1, 99999))
    process = subprocess.Popen([CLI, "repack", "a.h5", "b.h5", "--spec", "zstd(level=19)"])
    while not any(path.stat().st_size for path in Path().glob("*.partial")):
        assert process.poll() is None
        time.sleep(0.01)
    process.kill()
    deadline = time.monotonic() + 60
    while os.listdir() != ["a.h5"]:
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.wheel
def test_the_command_of_the_wheel():
    command = shutil.which("h5zwasm", path=sysconfig.get_path("scripts"))
    # qemu can't start a script.
    launcher = (command,) if os.name == "nt" else (sys.executable, command)
    assert "delta" in run(*launcher, "explain", "delta|lz4").stdout
    assert "no such.h5" in run(*launcher, "inspect", "no such.h5", status=1).stderr
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    report = run(*launcher, "doctor", "--json", timeout=800, PATH=path)
    findings = json.loads(report.stdout)["findings"]
    assert ("filter", "ok") in {(it["check"], it["level"]) for it in findings}


@pytest.mark.skipif(sys.platform == "linux", reason="Linux has both")
def test_mpi_and_cuda_say_that_they_are_absent():
    class Communicator:
        def py2f(self):
            return 0

    with pytest.raises(h5zwasm.Error, match=r"no groups of MPI ranks on .*, only on Linux"):
        h5zwasm.mpi.group(Communicator()).__enter__()
    code = """
        with h5zwasm.resources({"/quant:cuda:devices": "all,require"}):
            h5zwasm.encode("quant(abs=1)", healthy)
    """
    assert "no CUDA on" in python(code, status=1).stderr


@pytest.mark.linux
@pytest.mark.wheel
def test_a_group_of_real_ranks(guests):
    shutil.copy(FAULTY.with_name("ranks.wasm"), guests)
    mpiexec = Path(sys.prefix, "bin", "mpiexec.gforker")
    code = """
        from mpi4py import MPI
        data = np.sin(np.arange(40000) / 99).astype("f4").reshape(200, 200)
        alone = h5zwasm.encode("opt(psnr=60,a=[quant])", data)
        with h5zwasm.mpi.group(MPI.COMM_WORLD) as group:
            if group.is_leader:
                assert h5zwasm.encode("opt(psnr=60,a=[quant])", data) == alone
                assert compresses("ranks(child=[lz4])", healthy)
        print(sum(count for name, count in h5zwasm.counters().items() if "mpi" in name) > 0)
    """
    program = (mpiexec, "-n", 2, sys.executable, "-m", "mpi4py")
    assert python(code, program=program, timeout=800).stdout.count("True") == 2


@pytest.mark.linux
@pytest.mark.wheel
def test_kernels_on_the_mock_of_a_device(cuda):
    code = """
        writing, reading = compare(waves((9, 60, 70)), (3, 60, 70))
        assert writing["cuLaunchKernel"] > 0 and reading["cuLaunchKernel"] > 0
    """
    assert cuda.python(code, timeout=800) == ""
