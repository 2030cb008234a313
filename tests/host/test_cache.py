"""Compiled code: that which comes with an install, and the user's cache."""

import ctypes
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from _h5zwasm_folders import FILTER
from harness import CLI, PLUGIN, python, run


def use(**variables):
    """Compress in a new process, which must work and say nothing."""
    assert said_by_use(**variables) == ""


def said_by_use(**variables):
    variables = {"HDF5_PLUGIN_PATH": os.path.abspath("plugin"), **variables}
    return python('assert compresses("shuffle|lz4", healthy)', **variables).stderr


def entries(folder):
    """Each file's name and identity, which changes when the entry is compiled again."""
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.iterdir()}


@pytest.fixture(autouse=True)
def _own_install(plugin_copy, tmp_path):
    """The install that `use` and `command` run. It has no precompiled code."""
    (tmp_path / "bin").mkdir()
    shutil.copy(CLI, tmp_path / "bin")


def command():
    return os.path.abspath(os.path.join("bin", os.path.basename(CLI)))


@pytest.fixture
def precompiled(plugin_copy):
    return shutil.copytree(PLUGIN / "precompiled", plugin_copy / "precompiled")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("H5ZWASM_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_it_is_private_and_still_warm_after_a_move(cache, tmp_path):
    use()
    if os.name == "posix":
        assert all(path.stat().st_mode & 0o077 == 0 for path in [cache, *cache.iterdir()])
    before, moved = entries(cache), cache.rename(tmp_path / "moved")
    use(H5ZWASM_CACHE_DIR=moved)
    assert len(before) == 2
    assert entries(moved) == before


@pytest.mark.heavy
def test_sixteen_processes_start_at_once(cache):
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda _: use(), range(16)))
    before = entries(cache)
    use()
    assert len(before) == 2
    assert entries(cache) == before


def flip_a_bit(path):
    code = bytearray(path.read_bytes())
    code[len(code) // 5] ^= 4
    path.write_bytes(code)


def make_a_pipe(path):
    path.unlink()
    os.mkfifo(path)


def let_all_write(path):
    if os.name == "posix":
        return path.chmod(0o777)
    windows, rules = ctypes.WinDLL("advapi32"), ctypes.c_void_p()
    parse = windows.ConvertStringSecurityDescriptorToSecurityDescriptorW
    assert parse("D:(A;;FA;;;WD)", 1, ctypes.byref(rules), None)
    assert windows.SetFileSecurityW(str(path), 4, rules)


@pytest.mark.parametrize(
    "spoil",
    [
        flip_a_bit,
        pytest.param(make_a_pipe, marks=pytest.mark.posix),
        lambda path: os.truncate(path, 0),
        lambda path: os.truncate(path, 5000),
        let_all_write,
    ],
)
def test_a_spoilt_entry_is_replaced(cache, spoil):
    use()
    for path in cache.iterdir():
        spoil(path)
    before = entries(cache)
    use()
    assert all(entries(cache)[name] != identity for name, identity in before.items())


def test_a_folder_that_others_can_write_is_not_used(cache):
    cache.mkdir()
    let_all_write(cache)
    assert "other users can write" in said_by_use()
    assert entries(cache) == {}


def test_the_default_is_under_home(tmp_path):
    use(HOME=tmp_path, LOCALAPPDATA=tmp_path, H5ZWASM_CACHE_DIR=None, XDG_CACHE_HOME=None)
    place = {"linux": ".cache", "darwin": "Library/Caches", "win32": ""}[sys.platform]
    assert len(entries(tmp_path / place / "h5zwasm")) == 2


@pytest.mark.linux
# Not even root can create anything in /proc.
@pytest.mark.parametrize("home", [None, "missing", "/proc"])
def test_without_a_usable_home_it_goes_to_the_temporary_folder(tmp_path, home):
    home, temporary = home and tmp_path / home, tmp_path / "tmp"
    temporary.mkdir()
    use(HOME=home, TMPDIR=temporary, H5ZWASM_CACHE_DIR=None, XDG_CACHE_HOME=None)
    assert [len(entries(folder)) for folder in temporary.iterdir()] == [2]
    assert not (tmp_path / "missing").exists()


def test_with_nowhere_to_write_each_process_compiles():
    use(H5ZWASM_CACHE_DIR=os.path.join(__file__, "cache"))


@pytest.mark.toolchain
def test_a_limit_on_file_size_is_respected(cache):
    run("bash", "-c", f"ulimit -f 10; '{command()}' cd-values lz4", HDF5_PLUGIN_PATH=None)
    assert not cache.exists()


def test_no_stock_compressor_needs_compiling(cache):
    code = """
        for options in dict(compression="gzip"), dict(compression="lzf"), h5zwasm.filter("auto"):
            with h5py.File("a.h5", "w") as file:
                dset = file.create_dataset("data", (4096,), "u1", chunks=(1024,), **options)
                h5zwasm.write(dset, healthy)
                assert (h5zwasm.read(dset) == healthy).all()
    """
    said = python(code, H5ZWASM_LOG="info").stderr + run(CLI, "list", H5ZWASM_LOG="info").stderr
    assert "compiling" not in said
    assert not cache.exists()


@pytest.mark.parametrize("spoil", [flip_a_bit, lambda path: os.truncate(path, 5000)])
def test_damaged_precompiled_code_is_compiled_again(cache, precompiled, spoil):
    use()
    assert not cache.exists()
    for path in precompiled.iterdir():
        spoil(path)
    use()
    assert len(entries(cache)) == 2


def test_precompiled_code_is_trusted_as_far_as_the_library(cache, precompiled):
    for path in precompiled.iterdir():
        let_all_write(path)
    assert "more users can write" in said_by_use()
    assert len(entries(cache)) == 2
    shutil.rmtree(cache)
    let_all_write(precompiled.parent / FILTER)
    use()
    assert not cache.exists()


def test_precompiled_code_counts_only_beside_the_library(cache, tmp_path):
    other = shutil.copytree(PLUGIN, tmp_path / "other")
    use(H5ZWASM_PATH=other, HDF5_PLUGIN_PATH=f"{tmp_path / 'plugin'}{os.pathsep}{other}")
    assert len(entries(cache)) == 2


def test_a_replaced_compressor_does_not_get_the_old_code(precompiled):
    shutil.copy(PLUGIN / "deflate.wasm", precompiled.parent / "lz4.wasm")
    code = 'print(compresses("lz4(level=9)", healthy))'
    assert python(code, HDF5_PLUGIN_PATH=precompiled.parent).stdout == "True\n"


@pytest.mark.posix
@pytest.mark.parametrize(("level", "is_told"), [("warn", True), ("off", False)])
def test_a_terminal_is_told_why_it_waits(cache, level, is_told):
    def shown():
        terminal, stderr = os.openpty()
        environment = {**os.environ, "H5ZWASM_LOG": level}
        subprocess.run([command(), "cd-values", "lz4"], stderr=stderr, env=environment, check=True)
        os.write(stderr, b"end\n")
        text = b""
        while b"end" not in text:
            text += os.read(terminal, 999)
        os.close(terminal), os.close(stderr)
        return text.decode()

    assert ("compiling `lz4` for this machine" in shown()) == is_told
    assert "compiling" not in shown()
