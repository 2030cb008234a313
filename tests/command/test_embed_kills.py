"""An `embed` that is killed at any write can be run again. A mock does the killing."""

import itertools
import os
import shutil
import signal
from pathlib import Path

import h5py
import numpy as np
import pytest

import h5zwasm
from harness import CLI, PLUGIN, ROOT, WHEELS_PYTHON, field, python, run

DATA = field((40, 500))
SPEC = "shuffle|visitor"
# This lies between the structures of the root group, so that no one write reaches them all.
GAP = np.zeros(100_000, "u1")
FORMATS = {
    "old": {"libver": "earliest"},
    "latest": {"libver": "latest"},
    "paged": {"fs_strategy": "page", "fs_persist": True, "userblock_size": 4096},
}


@pytest.fixture(scope="session")
def mock(tmp_path_factory):
    library = tmp_path_factory.mktemp("c") / "kill_at_write.so"
    source = ROOT / "tests" / "mocks" / "kill_at_write.c"
    run(os.environ.get("CC", "cc"), "-shared", "-fPIC", "-Wall", "-Werror", source, "-o", library)
    return library


def write_original(kind, links):
    """A root of 8 links is full: one more splits its node, or moves its links into a heap."""
    if kind == "netcdf":
        np.save("data", DATA)
        code = f"""
            with netCDF4.Dataset("original.h5", "w") as file:
                for name, length in ("y", 40), ("x", 500), ("gap", {len(GAP)}):
                    file.createDimension(name, length)
                data = file.createVariable("data", "f4", ("y", "x"), chunksizes=(10, 500))
                h5zwasm.set_filter(data, {SPEC!r})
                data[:] = np.load("data.npy")
                for index in range({links} - 4):
                    file.createVariable(f"gap {{index}}", "u1", "gap")[:] = 0
        """
        python(code, prelude="import h5zwasm, netCDF4, numpy as np\n", program=(WHEELS_PYTHON,))
        return
    with h5py.File("original.h5", "w", **FORMATS[kind]) as file:
        for index in range(links - 1):
            file[f"gap {index}"] = GAP
        file.create_dataset("data", data=DATA, chunks=(10, 500), **h5zwasm.filter(SPEC))


def install_another_build(guests):
    run(CLI, "embed", "original.h5")
    with open(guests / "visitor.wasm", "ab") as wasm:
        wasm.write(b"\0\2\1x")


def is_readable():
    """Another process tries, since HDF5 can crash on a group that is half written."""
    compared = run("h5diff", "original.h5", "a.h5", "data", status=None)
    listed = [
        run("h5ls", path, status=None).stdout.splitlines() for path in ("original.h5", "a.h5")
    ]
    return compared.returncode == 0 and {*listed[0]} <= {*listed[1]}


def assert_complete(guests):
    with h5py.File("original.h5") as original, h5py.File("a.h5") as file:
        assert {*file} == {*original, "_h5zwasm"}
        assert (file["data"][...] == DATA).all()
        carried = sorted(it[...].tobytes() for it in file["_h5zwasm"].values())
    wanted = PLUGIN / "shuffle.wasm", guests / "visitor.wasm"
    assert carried == sorted(path.read_bytes() for path in wanted)


def kills(mock, embed, **variables):
    """Leaves a.h5 as each write in turn finds it."""
    for count in itertools.count(1):
        shutil.copy("original.h5", "a.h5")
        result = embed(status=None, LD_PRELOAD=mock, KILL_FILE="a.h5", KILL_AT=count, **variables)
        if result.returncode == 0:
            assert count > 3
            return
        assert result.returncode == -signal.SIGKILL or "status -9" in result.stderr, result.stderr
        yield count


def command(replace):
    return lambda **options: run(CLI, "embed", "a.h5", *["--replace"] * replace, **options)


@pytest.mark.parametrize(("links", "replace"), [(4, False), (8, False), (45, False), (8, True)])
@pytest.mark.parametrize("kind", [*FORMATS, "netcdf"])
def test_the_command(kind, links, replace, mock, guests):
    write_original(kind, links)
    if replace:
        install_another_build(guests)
    for torn in (None, 1):
        for _ in kills(mock, command(replace), KILL_TORN=torn):
            if not is_readable():
                # Only a group that no single whole write can change may have to wait for the rerun.
                assert torn or links > 8
                assert "run it again" in run(CLI, "verify", "a.h5", status=None).stderr
            command(replace)()
            assert_complete(guests)


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("kind", ["old", "latest", "netcdf"])
def test_python_with_a_path(kind, replace, mock, guests):
    write_original(kind, 8)
    if replace:
        install_another_build(guests)

    def embed(**options):
        return python(f"h5zwasm.embed('a.h5', replace={replace})", **options)

    for _ in kills(mock, embed):
        assert h5zwasm.embed("a.h5", replace=replace) == ["shuffle", "visitor"]
        assert_complete(guests)


@pytest.mark.parametrize(("kind", "replace"), [("old", False), ("latest", True), ("netcdf", True)])
def test_python_with_an_open_file(kind, replace, mock, guests):
    """This has no journal, so it holds only where the root group needs no more room for a link."""
    write_original(kind, 4)
    if replace:
        install_another_build(guests)

    def embed(**options):
        code = f"with h5py.File('a.h5', 'a') as file: h5zwasm.embed(file, replace={replace})"
        return python(code, **options)

    for _ in kills(mock, embed):
        if kind == "latest":
            run("h5clear", "-s", "--increment", "a.h5")
        assert is_readable()
        command(replace)()
        assert_complete(guests)


def test_a_journal_is_dropped_once_another_program_has_written(mock, guests):
    write_original("old", 4)
    shutil.copy("original.h5", "a.h5")
    command(False)(status=-signal.SIGKILL, LD_PRELOAD=mock, KILL_FILE="a.h5", KILL_AT=2)
    journal = Path("a.h5").read_bytes()[Path("original.h5").stat().st_size :]
    with h5py.File("a.h5", "a") as file:
        file["later"] = h5py.SoftLink("data")
    # HDF5 cuts the journal off when it closes the file. A writer that is killed would not.
    with open("a.h5", "r+b") as raw:
        raw.seek(Path("original.h5").stat().st_size)
        raw.write(journal)
    command(False)()
    with h5py.File("a.h5", "a") as file:
        assert file["later"] == file["data"]
        del file["later"]
    assert_complete(guests)


def test_a_full_disk_and_a_needless_run_leave_the_file_as_it_was(mock, guests):
    write_original("latest", 4)
    before = Path("original.h5").read_bytes()
    script = f"trap '' XFSZ; ulimit -f {len(before) // 512 + 9}; exec {CLI} embed original.h5"
    assert "can't change original.h5" in run("sh", "-c", script, status=1).stderr
    assert Path("original.h5").read_bytes() == before
    run(CLI, "embed", "original.h5")
    run(CLI, "embed", "original.h5", LD_PRELOAD=mock, KILL_FILE="original.h5", KILL_AT=1)


def test_a_path_that_this_process_has_open(guests, monkeypatch):
    write_original("old", 4)
    shutil.copy("original.h5", "a.h5")
    monkeypatch.setenv("HDF5_USE_FILE_LOCKING", "FALSE")
    with h5py.File("a.h5", "a") as file:
        h5zwasm.embed("a.h5")
        assert "_h5zwasm" in file
    assert_complete(guests)
    with pytest.raises(FileNotFoundError):
        h5zwasm.embed("none.h5")


def test_another_writer_s_mark_is_respected(guests):
    write_original("latest", 4)
    python("file = h5py.File('original.h5', 'a'); os._exit(0)")
    assert "h5clear -s --increment" in run(CLI, "embed", "original.h5", status=1).stderr
