"""`env` and `doctor`. Where the doctor finds a fault, a real program must fail too."""

import json
import os
import shutil
from pathlib import Path

import pytest

import h5zwasm
from harness import CLI, HDF5, PLUGIN, ROOT, SHIMS, WHEELS_PYTHON, field, run, write

SYSTEM = "/usr/bin:/bin"
OPEN_MPI = ROOT / ".dev" / "openmpi" / "bin"


@pytest.fixture(autouse=True)
def _file(_own_folder):
    write("a.h5", field((1000,)), (1000,), **h5zwasm.filter("lz4"))


def doctor(*arguments, **variables):
    """Its findings, as `check level: text (remedy)`."""
    result = run(CLI, "doctor", "--json", *arguments, status=None, **{"PATH": SYSTEM, **variables})
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["ok"] else 3)
    assert report["ok"] == all(it["level"] != "fault" for it in report["findings"])
    return "\n".join("{check} {level}: {text} ({remedy})".format(**it) for it in report["findings"])


def is_read(version="1.14", **variables):
    return run(HDF5[version] / "bin" / "h5dump", "a.h5", status=None, **variables).returncode == 0


def exports(*options, **variables):
    variables = {"PATH": SYSTEM, "HDF5_PLUGIN_PATH": None, **variables}
    return json.loads(run(CLI, "env", "--json", *options, **variables).stdout)


@pytest.mark.parametrize("version", HDF5)
def test_after_env_all_is_well(version):
    variables = exports(PATH=f"{HDF5[version]}/bin:{SYSTEM}")
    assert is_read(version, **variables)
    assert "fault" not in doctor("a.h5", **variables).replace("default", "")
    # A second time changes nothing.
    assert exports(**variables).items() <= variables.items()


def test_env_keeps_the_user_s_folders_and_the_netcdf4_wheel_s():
    Path("it's mine").mkdir()
    mine, path = Path("it's mine").resolve(), f"{WHEELS_PYTHON.parent}:{SYSTEM}"
    script = f'eval "$({CLI} env --compat)"; printenv HDF5_PLUGIN_PATH'
    folders = run("sh", "-c", script, PATH=path, HDF5_PLUGIN_PATH=mine).stdout.strip().split(":")
    assert folders[:2] == [str(PLUGIN), str(mine)]
    (wheel,) = (folder for folder in folders if folder.endswith("netCDF4/plugins"))
    assert folders.index(wheel) < folders.index(str(SHIMS))
    assert f"note: HDF5_PLUGIN_PATH hides the plugins in {wheel}" in doctor(PATH=path)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, "is not set"),
        (PLUGIN.parent, "no folder of HDF5_PLUGIN_PATH has"),
        (PLUGIN / "libh5zwasm.so", "is a file (Name its folder"),
        ("~/plugin", "not expanded"),
        (f"/a;{PLUGIN}", "Put `:` between"),
        (f"/no\x1bwhere:{PLUGIN}", "doesn't exist, and older HDF5s end their search there"),
    ],
)
def test_a_wrong_search_path(value, cause):
    assert not is_read("1.10", HDF5_PLUGIN_PATH=value)
    report = doctor(HDF5_PLUGIN_PATH=value)
    assert "filter fault" in report
    assert cause in report
    text = run(CLI, "doctor", status=3, PATH=SYSTEM, HDF5_PLUGIN_PATH=value).stdout
    assert "FAULT" in text
    assert "\x1b" not in text


def test_plugins_that_are_switched_off():
    assert not is_read(HDF5_PLUGIN_PRELOAD="::")
    assert "filter fault: HDF5_PLUGIN_PRELOAD" in doctor(HDF5_PLUGIN_PRELOAD="::")


def test_another_install_is_judged_by_what_it_has(plugin_copy):
    (plugin_copy / "lz4.wasm").unlink()
    (plugin_copy / "zstd.wasm").write_text("<html>")
    assert not is_read(HDF5_PLUGIN_PATH=plugin_copy)
    report = doctor("a.h5", HDF5_PLUGIN_PATH=plugin_copy, H5ZWASM_PATH="typo")
    assert "another install than this command's" in report
    assert "compressors fault: can't load `zstd`" in report
    assert "compressors fault: typo on H5ZWASM_PATH doesn't exist" in report
    assert "file fault: /data needs lz4.wasm (Ask" in report

    os.truncate(plugin_copy / "libh5zwasm.so", 100_000)
    assert "libh5zwasm.so can't be loaded" in doctor(HDF5_PLUGIN_PATH=plugin_copy)


def test_a_compressor_that_the_file_carries(guests):
    write("a.h5", field((1000,)), (1000,), **h5zwasm.filter("visitor"))
    h5zwasm.embed("a.h5")
    shutil.copy(PLUGIN / "lz4.wasm", guests / "zstd.wasm")
    assert f"zstd.wasm hides another build, {PLUGIN}" in doctor()
    shutil.rmtree(guests)
    for value, level in ("deny", "fault"), ("allow", "ok"):
        variables = {"H5ZWASM_PATH": None, "H5ZWASM_EMBEDDED": value}
        assert is_read(**variables) == (level == "ok")
        expected = f"file {level}: /data needs visitor.wasm, which the file carries"
        assert expected in doctor("a.h5", **variables)
    assert "No such file" in run(CLI, "doctor", "none.h5", status=1).stderr


def test_python():
    path = f"{WHEELS_PYTHON.parent}:{SYSTEM}"
    assert "doesn't have the package" in doctor(PATH=path, PYTHONPATH=None)
    assert "python ok" in doctor(PATH=path, PYTHONPATH=ROOT / "python")
    Path("numpy.py").write_text("raise ImportError('a broken numpy')")
    report = doctor(PATH=path, PYTHONPATH=f"{ROOT}/python:{Path.cwd()}")
    assert "can't import h5zwasm: ImportError: a broken numpy" in report


def test_mpi():
    def verdict(folder, library=None):
        lines = doctor(PATH=f"{folder}:{SYSTEM}", H5ZWASM_MPI_LIBRARY=library).splitlines()
        (line,) = (line for line in lines if line.startswith("mpi"))
        return line

    mpich, for_open_mpi = HDF5["1.14"] / "bin", ROOT / "target" / "openmpi" / "libh5zwasm_mpi.so"
    assert "serves programs on MPICH" in verdict(mpich)
    assert "serves programs on Open MPI" in verdict(OPEN_MPI, for_open_mpi)
    assert verdict(OPEN_MPI).startswith("mpi note")
    assert "Build it for your MPI" in verdict(OPEN_MPI)
    assert verdict(mpich, for_open_mpi).startswith("mpi fault")
    assert "No such file" in verdict(mpich, "/absent.so")
    assert "is not the MPI library" in verdict(mpich, PLUGIN / "libh5zwasm.so")
