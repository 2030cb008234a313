"""A kill or a full disk costs no data that was safe before."""

import signal
import sys

import h5py
import numpy as np
import pytest

import h5zwasm
from harness import ROOT, WHEELS_PYTHON, python, run

both_versions = pytest.mark.parametrize(
    ("program", "first"), [(sys.executable, 0), (WHEELS_PYTHON, 1000)], ids=["1.14", "2.0"]
)


@pytest.fixture(autouse=True)
def _folder(tmp_path):
    (tmp_path / "disk").mkdir()


def on_small_disk(size):
    """The start of a command that finds a file system of its own in the folder `disk`."""
    script = f'mount -t tmpfs -o size={size} none disk && exec "$@"'
    mount = ("unshare", "-rm", "sh", "-c", script, "sh")
    if run(*mount, "true", status=None).returncode:
        pytest.skip("this user can't mount a small disk")
    return mount


def random_cases(*command):
    result = run(*command, PYTHONPATH=ROOT / "python", timeout=500)
    return [int(count) for count in result.stdout.split()]


CASES = ROOT / "tests" / "support" / "accident_cases.py"


@both_versions
def test_a_kill_at_random_points(program, first):
    safe_frames, _ = random_cases(program, CASES, first, 80, "kill")
    assert safe_frames > 1000


@both_versions
@pytest.mark.parametrize("accident", ["disk", "limit"])
def test_no_room_at_random_points(program, first, accident):
    start = on_small_disk("6m") if accident == "disk" else ()
    safe_frames, refusals = random_cases(*start, program, CASES, first, 25, accident)
    assert safe_frames > 1000
    assert refusals > 100


KILL = "\nos.kill(os.getpid(), 9)"
TINY_CHUNKS = """
file = h5py.File("a.h5", "w")
def create(name, length=0):
    options = dict(chunks=(1, 2, 2), maxshape=(None, 2, 2), **h5zwasm.filter("lz4"))
    return file.create_dataset(name, (length, 2, 2), "u4", **options)
data = np.arange(1, 4 * 150_000 + 1, dtype="u4").reshape(-1, 2, 2)
"""


@pytest.mark.parametrize(
    "code",
    [
        "w = h5zwasm.Writer(create('data')); w.append(data[:4070]); w.flush()\n"
        "w.append(data[4070:])",
        "d = create('data', len(data)); h5zwasm.write(d, data[:4070]); file.flush()\n"
        "h5zwasm.write(d, data[4070:], 4070)",
    ],
    ids=["writer", "write"],
)
def test_an_index_that_outgrows_the_cache_keeps_its_flushed_part(code):
    python(TINY_CHUNKS + code + KILL, status=-signal.SIGKILL)
    with h5py.File("a.h5") as file:
        assert (file["data"][:4070].ravel() == np.arange(1, 4 * 4070 + 1)).all()


def test_a_read_keeps_what_an_earlier_flush_has_saved():
    code = """
dset = create("data", 500)
dset[:50] = data[:50]
file.flush()
dset[50:400] = data[50:400]
assert not h5zwasm.read(dset)[400:].any()
"""
    python(TINY_CHUNKS + code + KILL, status=-signal.SIGKILL)
    with h5py.File("a.h5") as file:
        assert (h5zwasm.read(file["data"], np.s_[:50]).ravel() == np.arange(1, 201)).all()


@pytest.mark.parametrize("target", ["data", "virtual"])
def test_rows_of_a_chunk_through_ids_that_are_closed_at_once(target):
    code = f"""
noise = np.random.default_rng(0).integers(0, 255, (32, 4096), "u1")
file = h5py.File("a.h5", "w")
file.create_dataset("data", noise.shape, "u1", chunks=(8, 4096), **h5zwasm.filter("lz4"))
layout = h5py.VirtualLayout(noise.shape, "u1")
layout[...] = h5py.VirtualSource(file["data"])
file.create_virtual_dataset("virtual", layout)
for at in range(10):
    h5zwasm.write(file["{target}"], noise[at], at)
    if at == 3:
        file.flush()"""
    python(code + KILL, status=-signal.SIGKILL)
    with h5py.File("a.h5") as file:
        assert (
            file["data"][:4] == np.random.default_rng(0).integers(0, 255, (4, 4096), "u1")
        ).all()


def test_a_long_read_pushes_no_changed_node_out_of_the_cache():
    code = """
h5zwasm.write(create("big", 80_000), data[:80_000])
file.close()
file = h5py.File("a.h5", "r+")
writers = [h5zwasm.Writer(create(name)) for name in ("one", "two")]
for writer in writers:
    writer.append(data[:60])
    writer.flush()
for writer in writers:
    writer.append(data[60:600])
big = file["big"]
h5zwasm.read(big, np.s_[::40])"""
    python(TINY_CHUNKS + code + KILL, status=-signal.SIGKILL)
    with h5py.File("a.h5") as file:
        for name in ("one", "two"):
            assert len(file[name]) >= 60
            assert (file[name][...].ravel() == np.arange(1, file[name].size + 1)).all()


def test_new_chunks_all_over_a_large_index():
    code = """
with h5py.File("a.h5", "w") as file:
    options = dict(chunks=(1, 1), maxshape=(None, None), **h5zwasm.filter("lz4"))
    dset = file.create_dataset("data", (1200, 100), "u4", **options)
    h5zwasm.write(dset, np.ones((1200, 57), "u4"))
file = h5py.File("a.h5", "r+")
dset = file["data"]
for column in (57, 60, 63):
    h5zwasm.write(dset, np.ones((1200, 3), "u4"), (0, column))
    if column == 57:
        file.flush()"""
    python(code + KILL, status=-signal.SIGKILL)
    with h5py.File("a.h5") as file:
        assert h5zwasm.read(file["data"], np.s_[:, :60]).all()


def test_opening_another_writer_keeps_a_flushed_file_readable():
    code = """
file = h5py.File("a.h5", "w", libver="latest")
def create(name): return file.create_dataset(name, (0,), "u1", chunks=(64,), maxshape=(None,))
first = h5zwasm.Writer(create("data"))
first.append(healthy)
first.flush()
second = h5zwasm.Writer(create("other"))"""
    python(code + KILL, status=-signal.SIGKILL)
    with h5py.File("a.h5") as file:
        assert len(file["data"]) == 4096


@pytest.mark.parametrize("user_block", [0, 2048])
@pytest.mark.parametrize("locking", [True, False])
def test_the_newer_formats_mark_is_cleared_only_where_a_lock_guards_the_file(locking, user_block):
    code = f"""
file = h5py.File("a.h5", "w", libver="latest", locking={locking}, userblock_size={user_block})
writer = h5zwasm.Writer(file.create_dataset("data", (0,), "u1", chunks=(9,), maxshape=(None,)))
writer.append(healthy)
writer.flush()
import subprocess
second_writer = [sys.executable, "-c", "import h5py; h5py.File('a.h5', 'r+', locking={locking})"]
assert subprocess.run(second_writer).returncode == 1"""
    python(code + KILL, status=-signal.SIGKILL)
    if locking:
        with h5py.File("a.h5", "r+") as file:
            assert len(file["data"]) == 4095
    else:
        with pytest.raises(OSError, match="already open for write"):
            h5py.File("a.h5")


FILL_IT = """
frame = np.random.default_rng(0).integers(1, 60000, (128, 128)).astype("u2")
def fill(name, write, opening={}, dtype="u2", **options):
    with h5py.File(f"disk/{name}.h5", "w", **opening) as file:
        file["earlier"] = frame
        # This stays in HDF5's cache until the file is flushed.
        cached = file.create_dataset("cached", data=np.tile(frame, (24, 1)), chunks=(3072, 128))
        dset = file.create_dataset("data", (4000, 128, 128), dtype, **options)
        try:
            for count in range(len(dset)):
                write(dset, count)
            sys.exit("no error")
        except h5zwasm.FileError as error:
            assert "no space is left" in str(error), error
    with h5py.File(f"disk/{name}.h5") as file:
        assert (file["earlier"][...] == frame).all() and (file["cached"][-128:] == frame).all()
        return count, file["data"][:count]
def write(dset, at):
    h5zwasm.write(dset, frame, at)
def write_virtually(dset, at):
    '''The first of these is small, and adds many chunks to the source.'''
    if at == 0:
        layout = h5py.VirtualLayout(dset.shape, dset.dtype)
        layout[...] = h5py.VirtualSource(dset)
        dset.file.create_virtual_dataset("virtual", layout)
    if at % 20 == 0:
        h5zwasm.write(dset.file["virtual"], np.ones((20, 1, 1), "u2"), at)
    h5zwasm.write(dset.file["virtual"], frame, at)
# This compresses nothing, so that the disk fills.
ours = dict(chunks=(4, 128, 128), **h5zwasm.filter("delta"))
"""
ROUTES = {
    "part of a chunk": "write, **ours",
    "another filter": "write, fletcher32=True, **ours",
    "no filter": "write, chunks=(1, 128, 128)",
    "no chunks": "write",
    "stdio": "write, dict(driver='stdio'), **ours",
    "core": "write, dict(driver='core'), **ours",
    "a large cache": "write, dict(rdcc_nbytes=1 << 30), **ours",
    "a virtual dataset": "write_virtually, chunks=(1, 128, 128)",
    "h5py's conversion": "write, dtype='f2', **ours",
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_full_disk_on_the_ordinary_routes(route):
    # The larger disk is not nearly full at first, so that HDF5 caches chunks.
    size = 80 if route == "a large cache" else 8
    code = f"""
count, back = fill("a", {ROUTES[route]})
assert count * frame.nbytes > ({size} << 20) * 0.7, count
assert np.allclose(back, frame, rtol=1e-3, atol=0)
"""
    python(FILL_IT + code, program=(*on_small_disk(f"{size}m"), sys.executable))


@pytest.mark.parametrize(
    "filters", ["fletcher32=True", "compression=32015, allow_unknown_filter=True", ""]
)
def test_a_full_disk_with_late_allocation(filters):
    code = f"""
plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
plist.set_alloc_time(h5py.h5d.ALLOC_TIME_LATE)
assert fill("a", write, chunks=(1, 128, 128), dcpl=plist, fillvalue=1, {filters})[0] == 0
"""
    python(FILL_IT + code, program=(*on_small_disk("8m"), sys.executable))


def test_a_full_disk_with_strings():
    code = """
        text = np.array(["x" * 300_000], object)
        with h5py.File("disk/a.h5", "w") as file:
            dset = file.create_dataset("data", (99,), h5py.string_dtype())
            try:
                for count in range(99):
                    h5zwasm.write(dset, text, count)
            except h5zwasm.FileError as error:
                assert "no space is left" in str(error), error
        assert 15 < count < 27 and (h5py.File("disk/a.h5")["data"].asstr()[:count] == text).all()
    """
    python(code, program=(*on_small_disk("8m"), sys.executable))


def test_embedding_in_an_open_file_on_a_full_disk():
    code = """
        with h5py.File("disk/a.h5", "w") as file:
            file.create_dataset("data", data=healthy, **h5zwasm.filter("auto"))
            try:
                h5zwasm.embed(file)
                sys.exit("no error")
            except h5zwasm.Error as error:
                assert "no space is left" in str(error), error
        with h5py.File("disk/a.h5") as file:
            assert list(file) == ["data"] and (file["data"][...] == healthy).all()
    """
    python(code, program=(*on_small_disk("400k"), sys.executable))


def test_several_processes_fill_one_disk():
    code = """
import multiprocessing
def work(name):
    count, back = fill(name, write, chunks=(1, 128, 128), **h5zwasm.filter("lz4"))
    assert (back == frame).all()
    return count
with multiprocessing.get_context("fork").Pool(6) as pool:
    assert sum(pool.map(work, "abcdef", 1)) > 2000
"""
    python(FILL_IT + code, program=(*on_small_disk("100m"), sys.executable))


@pytest.mark.parametrize("dtype", ["u1", "f2"], ids=["HDF5", "h5py"])
def test_a_large_array_that_compresses_fits_a_small_disk(dtype):
    code = f"""
        data = np.tile(healthy, (10_000, 1))
        with h5py.File("disk/a.h5", "w") as file:
            options = dict(chunks=(16, 4096), fletcher32=True, **h5zwasm.filter("lz4"))
            h5zwasm.write(file.create_dataset("data", data.shape, "{dtype}", **options), data)
        assert (h5py.File("disk/a.h5")["data"][...] == data).all()
    """
    python(code, program=(*on_small_disk("4m"), sys.executable))


def test_an_estimate_is_not_left_allocated():
    code = """
        with h5py.File("disk/a.h5", "w") as file:
            options = dict(chunks=(2000, 4096), **h5zwasm.filter("lz4"))
            h5zwasm.write(file.create_dataset("data", (2000, 4096), "u1", **options), healthy)
        status = os.stat("disk/a.h5")
        assert status.st_blocks * 512 < status.st_size + (32 << 10)
    """
    python(code, program=(*on_small_disk("20m"), sys.executable))


def test_little_is_left_preallocated():
    code = """
        data = np.random.default_rng(0).integers(0, 255, (5000, 4096), "u1")
        with h5py.File("a.h5", "w") as file:
            options = dict(chunks=(1, 4096), **h5zwasm.filter("lz4"))
            h5zwasm.write(file.create_dataset("data", data.shape, "u1", **options), data)
        status = os.stat("a.h5")
        assert status.st_blocks * 512 < 1.02 * status.st_size
    """
    python(code)


@pytest.mark.parametrize("failing", ["close", "open"])
def test_a_kept_exception_holds_no_file_open(failing):
    code = f"""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, -1))
        noise = np.random.default_rng(0).integers(0, 255, (999, 4096), "u1")
        options = dict(chunks=(1, 4096), maxshape=({None if failing == "close" else 1}, 4096))
        try:
            with h5py.File("a.h5", "w") as file:
                dset = file.create_dataset("data", (1, 4096), "u1", compression=1, **options)
                with h5zwasm.Writer(dset) as writer:
                    writer.append(noise)
            sys.exit("no error")
        except h5zwasm.Error:
            assert not h5py.h5f.get_obj_ids(types=h5py.h5f.OBJ_FILE | h5py.h5f.OBJ_DATASET)
            h5py.File("a.h5", "w").close()
    """
    python(code)
