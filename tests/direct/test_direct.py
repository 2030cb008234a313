"""`h5zwasm.write` and `h5zwasm.read` do what h5py does, on several threads."""

import io
import multiprocessing
import re
import time

import h5py
import numpy as np
import pytest

import direct_cases
import h5zwasm
from harness import (
    HDF5,
    ROOT,
    SPECS,
    WHEELS_PYTHON,
    assert_same,
    counting,
    field,
    python,
    read,
    real_array,
    run,
    stored_chunks,
    write,
)


def create(file, data, chunks, spec=None, **options):
    return file.create_dataset(
        "data", data.shape, data.dtype, chunks=chunks, **h5zwasm.filter(spec), **options
    )


def direct_write(path, data, chunks, spec=None, **options):
    with h5py.File(path, "w") as file:
        h5zwasm.write(create(file, data, chunks, spec, **options), data)


def direct_read(path, selection=()):
    with h5py.File(path) as file:
        return h5zwasm.read(file["data"], selection)


def test_random_cases_against_h5py(capfd):
    with counting() as counts:
        direct_cases.main(0, 500)
    for way in ("chunks_written", "chunks_read", "preads", "ordinary_calls"):
        assert counts[f"direct.{way}"] > 100
    assert capfd.readouterr().err == ""


@pytest.mark.heavy
def test_random_cases_against_the_wheel_of_h5py():
    run(
        WHEELS_PYTHON,
        ROOT / "tests" / "support" / "direct_cases.py",
        1000,
        300,
        PYTHONPATH=ROOT / "python",
    )


@pytest.mark.parametrize("spec", [*SPECS, "best(a=[bitshuffle|lz4], b=[shuffle|zstd])"])
@pytest.mark.parametrize("name", ["eiger_u32", "wind_zonal_f32"])
def test_the_engine_and_the_filter_write_the_same_chunks(spec, name):
    data, chunks = real_array(name)
    data = data[:, :-3].astype(data.dtype.newbyteorder(">" if "wind" in name else "<"))
    write(
        "plain.h5",
        data,
        chunks[:1] + data.shape[1:2] + chunks[2:] if "wind" in name else chunks,
        fillvalue=9,
        **h5zwasm.filter(spec),
    )
    with h5py.File("plain.h5") as file:
        chunks = file["data"].chunks
    for threads in (1, 2, 8):
        with h5zwasm.resources(nthreads=threads), counting() as counts:
            direct_write("direct.h5", data, chunks, spec, fillvalue=9)
            assert_same(direct_read("plain.h5"), data)
        assert stored_chunks("direct.h5") == stored_chunks("plain.h5")
        assert (
            counts["direct.chunks_written"]
            == counts["direct.preads"]
            == len(stored_chunks("plain.h5"))
        )
    assert_same(read("direct.h5"), data)


@pytest.mark.parametrize("version", HDF5)
def test_from_c(version, c_program):
    search = (f"-L{ROOT}/dist/lib", f"-Wl,-rpath,{ROOT}/dist/lib")
    program = c_program("direct", version, *search, "-lh5zwasm", "-lhdf5")
    assert run(program).stderr == ""


def test_chunks_that_skipped_the_filter():
    data = field((4, 1000))
    direct_write("a.h5", data[::-1], (1, 1000))
    with h5py.File("a.h5", "a") as file:
        for row in (0, 1):
            file["data"].id.write_direct_chunk((row, 0), data[row].tobytes(), filter_mask=1)
    assert_same(direct_read("a.h5", np.s_[:2]), data[:2])
    with h5py.File("a.h5", "a") as file:
        h5zwasm.write(file["data"], data[1:], 1)
        h5zwasm.write(file["data"], data[:2, 5:], (0, 5))
    assert_same(read("a.h5"), data)
    assert len(stored_chunks("a.h5")) == 4


@pytest.mark.parametrize("offset", [0, 1])
def test_a_chunk_that_skipped_the_filter_reads_right_at_once_after_a_write(offset):
    data = field((2000,))
    with h5py.File("a.h5", "w") as file:
        dset = create(file, data, (1000,))
        for start in (0, 1000):
            dset.id.write_direct_chunk((start,), data[:1000].tobytes(), filter_mask=1)
    with h5py.File("a.h5", "a") as file:
        h5zwasm.write(file["data"], data[offset:], offset)
        assert_same(file["data"][1000:], data[1000:])
        file["data"][1500] = data[1500]
    assert_same(read("a.h5"), data)


def test_a_file_objects_exception_comes_through():
    class Fragile(io.BytesIO):
        broken = False

        def write(self, data):
            if self.broken:
                self.broken = False
                raise ZeroDivisionError
            return super().write(data)

    stream, data = Fragile(), field((4, 1000))
    with h5py.File(stream, "w") as file:
        dset = create(file, data, (1, 1000))
        stream.broken = True
        with pytest.raises(ZeroDivisionError):
            h5zwasm.write(dset, data)


def test_a_file_object():
    data, stream = field((50, 60)), io.BytesIO()
    with counting() as counts:
        direct_write(stream, data, (8, 16))
        assert_same(direct_read(stream), data)
    assert (counts["direct.chunks_read"], counts["direct.preads"]) == (28, 0)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (field((9_000_000,)), {}),
        (field((300, 200), "i4"), {"scaleoffset": 0}),
        (np.array([b"a", b"bb"], h5py.string_dtype()), {"chunks": (1,)}),
        (np.array([1, 0, 1], h5py.enum_dtype({"no": 0, "yes": 1}, "i1")), h5zwasm.filter()),
        (np.float32(3), {}),
        (np.zeros((0, 3)), {}),
    ],
    ids=["contiguous", "scaleoffset", "strings", "enum", "scalar", "empty"],
)
def test_other_datasets_give_the_same_result(data, options):
    with h5py.File("a.h5", "w") as file:
        h5zwasm.write(file.create_dataset("data", data.shape, data.dtype, **options), data)
    np.testing.assert_array_equal(read("a.h5"), data, strict=True)
    np.testing.assert_array_equal(direct_read("a.h5"), data, strict=True)


def test_other_selections_and_elements_that_are_arrays():
    data = field((6, 5, 3))
    with h5py.File("a.h5", "w") as file:
        dset = file.create_dataset("data", (6, 5), ("f4", (3,)), chunks=(2, 2), **h5zwasm.filter())
        h5zwasm.write(dset, data)
        h5zwasm.write(dset, [[1, 2, 3]], (4, 4))
    data[4, 4] = 1, 2, 3
    for index in (np.s_[[1, 4], 2:], np.s_[np.arange(6) % 2 == 0], np.s_[3]):
        assert_same(direct_read("a.h5", index), data[index])


def test_wrong_calls_change_nothing():
    data = field((10, 10))
    direct_write("a.h5", data, (4, 4))
    with h5py.File("a.h5", "a") as file:
        dset = file["data"]
        for array, offset in ((data, 1), (data[:2], -1), (data[None], ()), (data, (0, 0, 0))):
            with pytest.raises(h5zwasm.Error, match="the dataset, of shape"):
                h5zwasm.write(dset, array + 1, offset)
        with pytest.raises(TypeError, match="mask"):
            h5zwasm.write(dset, np.ma.array(data))
        with pytest.raises(h5zwasm.Error, match="`out` has shape"):
            h5zwasm.read(dset, out=np.zeros(100))
        with pytest.raises(IndexError):
            h5zwasm.read(dset, 10)
    with pytest.raises(ValueError, match="closed"):
        h5zwasm.read(dset)
    with h5py.File("a.h5") as file, pytest.raises(OSError, match="reading only"):
        h5zwasm.write(file["data"], data + 1)
    assert_same(read("a.h5"), data)


def test_a_damaged_chunk_is_named_and_never_overwritten_in_part():
    data = field((4, 1000))
    direct_write("a.h5", data, (1, 1000))
    with h5py.File("a.h5", "a") as file:
        dset = file["data"]
        dset.id.write_direct_chunk((2, 0), dset.id.read_direct_chunk((2, 0))[1][:-1])
        for call in (lambda: h5zwasm.read(dset), lambda: h5zwasm.write(dset, data[:, 1:])):
            with pytest.raises(OSError, match=r"the chunk at \[2, 0\]: the chunk is damaged"):
                call()
        assert_same(h5zwasm.read(dset, 3), data[3])


@pytest.mark.parametrize("spec", ["faulty(fault=trap)", "best(a=[faulty(fault=trap)],b=[lz4])"])
def test_a_failing_guest_is_an_error_once_all_is_stored(spec, guests):
    result = python(f"""
        data = np.stack([healthy, poisoned, healthy])
        with h5py.File("a.h5", "w") as file:
            options = dict(chunks=(1, 4096), **h5zwasm.filter("{spec}"))
            try:
                h5zwasm.write(file.create_dataset("data", data.shape, "u1", **options), data)
            except h5zwasm.StoredRawError as error:
                print(error)
        assert (h5py.File("a.h5")["data"][...] == data).all()
        assert h5zwasm.counters()["encode.fallbacks"] == 1
    """)
    assert re.match("all data is stored, but .*`faulty` failed", result.stdout)
    assert result.stderr.count("warning") == 1


NOISE = """
data = np.random.default_rng(1).integers(1, 255, (2000, 8192), dtype="u1")
def written_rows(path):
    back = h5py.File(path)["data"][...]
    count = back.any(axis=1).sum()
    assert (back[:count] == data[:count]).all()
    return count
"""
FILL_THE_DISK = """
for libver in ("earliest", "latest"):
    with h5py.File("disk/a.h5", "w", libver=libver) as file:
        options = dict(chunks=(1, 8192), maxshape=(None, 8192), **h5zwasm.filter("lz4"))
        try:
            h5zwasm.write(file.create_dataset("data", data.shape, "u1", **options), data)
            sys.exit("no error")
        except OSError as error:
            assert "no space is left" in str(error), error
    assert 400 < written_rows("disk/a.h5") < 512
    os.unlink("disk/a.h5")
"""


@pytest.mark.posix
def test_a_limit_on_the_size_of_files(tmp_path):
    (tmp_path / "disk").mkdir()
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4 << 20, 4 << 20))"
    python(NOISE + limit + FILL_THE_DISK)


@pytest.mark.toolchain
def test_a_full_disk(tmp_path):
    (tmp_path / "disk").mkdir()
    mount = ("unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=4m none disk && exec "$@"', "sh")
    if run(*mount, "true", status=None).returncode:
        pytest.skip("this user can't mount a small disk")
    python(NOISE + FILL_THE_DISK, program=(*mount, "python"))


@pytest.mark.posix
def test_an_interrupt_stops_a_write_and_other_threads_run_meanwhile():
    python(
        NOISE
        + """
import signal, threading
data = np.tile(data % 7 + 1, (8, 1))
def interrupt():
    while h5zwasm.counters().get("direct.chunks_written", 0) < 3:
        pass
    os.kill(os.getpid(), signal.SIGINT)
with h5py.File("a.h5", "w") as file:
    options = dict(chunks=(16, 8192), **h5zwasm.filter("zstd(level=19)"))
    dset = file.create_dataset("data", data.shape, "u1", **options)
    threading.Thread(target=interrupt).start()
    try:
        h5zwasm.write(dset, data)
        sys.exit("no interrupt")
    except KeyboardInterrupt:
        pass
assert 48 <= written_rows("a.h5") < len(data) / 2
"""
    )


def test_it_waits_for_the_lock_of_h5py():
    python("""
        import threading, time
        from h5py._objects import phil
        dset = h5py.File("a.h5", "w").create_dataset("data", (99,), "u1", **h5zwasm.filter())
        with phil:
            thread = threading.Thread(target=h5zwasm.write, args=(dset, np.ones(99, "u1")))
            thread.start()
            time.sleep(0.3)
            assert not dset[...].any()
        thread.join()
        assert dset[...].all()
    """)


def read_rows(first):
    return h5zwasm.get_resource(), direct_read("a.h5", np.s_[first : first + 8])


@pytest.mark.not_qemu
@pytest.mark.posix
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_forked_pool_reads_after_the_parent_has_used_its_threads():
    data = field((32, 300_000))
    with h5zwasm.resources(nthreads=4):
        for _ in range(3):
            direct_write("a.h5", data, (1, 300_000))
            with multiprocessing.get_context("fork").Pool(3) as pool:
                threads, parts = zip(*pool.map_async(read_rows, range(0, 32, 8)).get(60))
            assert_same(np.concatenate(parts), data)
            assert set(threads) == {4}


@pytest.mark.heavy
def test_many_small_chunks_take_no_quadratic_time():
    def seconds_per_chunk(count):
        data, start = np.resize(field((9973,)), (count, 1024)), time.process_time()
        with h5zwasm.resources(nthreads=1):
            direct_write("a.h5", data, (1, 1024), "lz4")
            assert_same(direct_read("a.h5"), data)
            with h5py.File("a.h5") as file:
                for first in range(0, count, 100):
                    h5zwasm.read(file["data"], np.s_[first : first + 2])
        return (time.process_time() - start) / count

    # This is no speed target: a quadratic cost would make it 20 times as much.
    assert seconds_per_chunk(100_000) < 5 * seconds_per_chunk(5_000)
