import contextlib
import functools
import os
import shutil
import sys
import sysconfig
import zipfile

import pytest

pytest.register_assert_rewrite("harness")

from cuda_rig import Rig  # noqa: E402
from harness import CLI, FAULTY, HDF5, IS_WHEEL, NUMCODECS, PLUGIN, ROOT, run  # noqa: E402

# The tests choose their own settings, and leave the user's cache alone.
for name in list(os.environ):
    ours = name.startswith("H5ZWASM_") and name != "H5ZWASM_DATA"
    if ours or name in ("HDF5_PLUGIN_PATH", "OMP_NUM_THREADS"):
        del os.environ[name]
CACHE = f"cache-{sysconfig.get_platform()}" if IS_WHEEL else "cache"
os.environ["H5ZWASM_CACHE_DIR"] = str(ROOT / ".dev" / CACHE)
os.environ["ZIG_GLOBAL_CACHE_DIR"] = str(ROOT / ".dev" / "zig")
# With its usual way to hook mmap, MPICH's UCX spins for 0.4 s in each process that loads it.
os.environ["UCX_MEM_MMAP_HOOK_MODE"] = "reloc"


MARKS = {
    "toolchain": ("needs the checkout's compilers, tools or data", not IS_WHEEL),
    "posix": ("needs signals, fork or the rules of Unix for files", os.name == "posix"),
    "linux": ("needs Linux", sys.platform == "linux"),
    "not_qemu": ("starts /bin/sh, or forks with threads", "QEMU_EXECVE" not in os.environ),
    "heavy": ("takes minutes in an emulator", not {"QEMU_EXECVE", "WINEPREFIX"} & set(os.environ)),
    "windows": ("is about Windows", os.name == "nt"),
    "wheel": ("needs an installed wheel", IS_WHEEL),
}


def pytest_configure(config):
    for name, (meaning, _) in MARKS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")


def pytest_collection_modifyitems(config, items):
    def can_run(item):
        marks = {mark.name for mark in item.iter_markers()}
        if {"c_program", "gallery", "numcodecs", "own_metric"} & set(item.fixturenames):
            marks.add("toolchain")
        return all(is_met for name, (_, is_met) in MARKS.items() if name in marks)

    config.hook.pytest_deselected(items=[item for item in items if not can_run(item)])
    items[:] = filter(can_run, items)


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    for path in tmp_path.glob("*.h5"):
        # Windows keeps a file that a test has left open.
        with contextlib.suppress(PermissionError):
            path.unlink()


@pytest.fixture
def guests(tmp_path, monkeypatch):
    """A folder on H5ZWASM_PATH, with two test guests and a renamed zstd. None is trusted."""
    folder = tmp_path / "guests"
    folder.mkdir()
    shutil.copy(FAULTY, folder)
    shutil.copy(FAULTY.with_name("jobs.wasm"), folder)
    shutil.copy(PLUGIN / "zstd.wasm", folder / "visitor.wasm")
    monkeypatch.setenv("H5ZWASM_PATH", str(folder))
    return folder


@pytest.fixture
def shared_crates(monkeypatch):
    """New Rust projects then compile wit-bindgen once between them."""
    monkeypatch.setenv("CARGO_BUILD_BUILD_DIR", str(ROOT / "target" / "new-projects"))


@pytest.fixture
def plugin_copy(tmp_path):
    """A plugin folder that a test may change."""
    return shutil.copytree(PLUGIN, tmp_path / "plugin", ignore=lambda *_: ["precompiled"])


@pytest.fixture
def compiling(plugin_copy, tmp_path):
    """Variables under which a process must compile each compressor that it uses."""
    return {"HDF5_PLUGIN_PATH": plugin_copy, "H5ZWASM_CACHE_DIR": tmp_path / "cold"}


@pytest.fixture(scope="session")
def gallery(tmp_path_factory):
    """Builds a compressor of tests/gallery, and returns its path. All lie in one folder."""
    folder = shutil.copytree(ROOT / "tests" / "gallery", tmp_path_factory.mktemp("c") / "gallery")

    @functools.cache
    def build(name):
        run(CLI, "build", folder, "--", f'-DNAME="{name}"', "-Wall", "-Werror", timeout=500)
        return folder / f"{name}.wasm"

    return build


@pytest.fixture(scope="session")
def numcodecs(tmp_path_factory):
    """A folder with the codec of each wheel of numcodecs-wasm, under a name such as `nc-zfp`."""
    folder = tmp_path_factory.mktemp("numcodecs")
    for path in NUMCODECS.glob("*.whl"):
        package = path.name.partition("-")[0]
        name = package.replace("numcodecs_wasm", "nc").replace("_", "-")
        with zipfile.ZipFile(path) as wheel:
            (folder / f"{name}.wasm").write_bytes(wheel.read(f"{package}/codec.wasm"))
    return folder


@pytest.fixture(scope="session")
def c_program(tmp_path_factory):
    """Builds a program of tests/clients against one version of HDF5."""

    @functools.cache
    def build(name, version, *link):
        prefix, program = HDF5[version], tmp_path_factory.mktemp("c") / name
        source = ROOT / "tests" / "clients" / f"{name}.c"
        includes = (f"-I{prefix}/include", f"-I{ROOT}/dist/include")
        search = (f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-Wl,--allow-shlib-undefined")
        flags = ("-std=gnu11", "-Wall", "-Werror", *includes, *search, *(link or ["-lhdf5"]))
        run(os.environ.get("CC", "cc"), source, "-o", program, *flags)
        return program

    return build


@pytest.fixture(scope="session")
def cuda(tmp_path_factory):
    """The mock of NVIDIA's driver."""
    if not IS_WHEEL:
        return Rig(tmp_path_factory.mktemp("cuda")).build()
    built = ROOT / "target" / "port-kit" / f"cuda-{sysconfig.get_platform()}"
    if not built.is_dir():
        pytest.skip("only `./dev test-port linux-aarch64` on x86-64 builds the mock for a wheel")
    return Rig(built)
