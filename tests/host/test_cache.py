"""The cache of compiled code."""

import ctypes
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import CLI, python, run


def use(**variables):
    """Compress in a new process, which must work and say nothing."""
    assert python('assert compresses("shuffle|lz4", healthy)', **variables).stderr == ""


def entries(folder):
    """Each file's name and identity, which changes when the entry is compiled again."""
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.iterdir()}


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
    assert "other users can write" in run(CLI, "cd-values", "lz4").stderr
    assert entries(cache) == {}


def test_the_default_is_under_home(tmp_path):
    use(HOME=tmp_path, LOCALAPPDATA=tmp_path, H5ZWASM_CACHE_DIR=None, XDG_CACHE_HOME=None)
    place = {"linux": ".cache", "darwin": "Library/Caches", "win32": ""}[sys.platform]
    assert len(entries(tmp_path / place / "h5zwasm")) == 2


@pytest.mark.linux
# Not even root can create anything in /proc.
@pytest.mark.parametrize("home", [None, "missing", "/proc"])
def test_without_a_usable_home_it_goes_to_the_temporary_folder(tmp_path, home):
    home = home and tmp_path / home
    use(HOME=home, TMPDIR=tmp_path, H5ZWASM_CACHE_DIR=None, XDG_CACHE_HOME=None)
    assert [len(entries(folder)) for folder in tmp_path.iterdir()] == [2]


def test_with_nowhere_to_write_each_process_compiles():
    use(H5ZWASM_CACHE_DIR=os.path.join(__file__, "cache"))


@pytest.mark.toolchain
def test_a_limit_on_file_size_is_respected(cache):
    run("bash", "-c", f"ulimit -f 10; '{CLI}' cd-values lz4")
    assert not cache.exists()
