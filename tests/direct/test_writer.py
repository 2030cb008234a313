"""`h5zwasm.Writer` appends frames, and writes each chunk once."""

import subprocess
import sys
import textwrap

import h5py
import numpy as np
import pytest

import h5zwasm
from harness import PRELUDE, ROOT, assert_same, counting, field, python, read, stored_chunks, write


def extensible(file, frame, chunks, dtype="f4", spec=None, **options):
    options = {"maxshape": (None, *frame), **h5zwasm.filter(spec), **options}
    return file.create_dataset("data", (0, *frame), dtype, chunks=chunks, **options)


@pytest.mark.parametrize("threads", [1, 2, 8])
@pytest.mark.parametrize("chunks", [(1, 50, 70), (4, 50, 70), (3, 16, 32)], ids=str)
def test_it_writes_the_filters_chunks_once_each(threads, chunks):
    data = field((23, 50, 70), ">i2")
    write("plain.h5", data, chunks, fillvalue=-1, **h5zwasm.filter())
    with h5py.File("a.h5", "w") as file, h5zwasm.resources(nthreads=threads), counting() as counts:
        dset = extensible(file, (50, 70), chunks, ">i2", fillvalue=-1)
        with h5zwasm.Writer(dset) as writer:
            frame = data[0].copy()
            writer.append(frame)
            frame[...] = 0
            writer.append(data[1:9].astype("f8"))
            writer.flush()
            assert (writer.frames, len(dset)) == (9, 9 // chunks[0] * chunks[0])
            writer.append(data[9:9])
            writer.append(np.asfortranarray(data[9:]))
    assert stored_chunks("a.h5") == stored_chunks("plain.h5")
    assert (counts["encode.chunks"], counts["decode.chunks"]) == (len(stored_chunks("a.h5")), 0)


@pytest.mark.parametrize(
    "options", [{}, {"compression": "gzip", "compression_opts": 1}, {"fletcher32": True}], ids=str
)
def test_it_goes_on_in_the_middle_of_a_chunk(options):
    data = field((20,))
    with h5py.File("a.h5", "w") as file:
        extensible(file, (), (4,), maxshape=(20,), **options)
    for part in np.split(data, [3, 4, 5, 15]):
        with h5py.File("a.h5", "a") as file, h5zwasm.Writer(file["data"]) as writer:
            with pytest.raises(h5zwasm.Error, match="don't fit"):
                writer.append(np.zeros(21, "f4"))
            for value in part:
                writer.append(value)
    assert_same(read("a.h5"), data)


def test_wrong_use_is_named():
    with h5py.File("a.h5", "w") as file:
        with pytest.raises(h5zwasm.Error, match="can't grow"):
            h5zwasm.Writer(file.create_dataset("fixed", (3,), "f4"))
        dset = extensible(file, (5,), (2, 5))
        writer = h5zwasm.Writer(dset)
        with pytest.raises(h5zwasm.Error, match=r"a frame has shape \(5,\)"):
            writer.append(np.zeros(6))
        writer.append(np.ones(5))
        dset.resize(7, 0)
        with pytest.raises(h5zwasm.Error, match="1 frames are not written: something else has"):
            writer.close()
        writer.close()
        with pytest.raises(h5zwasm.Error, match="closed"):
            writer.append(np.ones(5))


def test_closing_the_file_first_loses_nothing():
    data = field((250, 5))
    with h5py.File("a.h5", "w") as file:
        writer = h5zwasm.Writer(extensible(file, (5,), (100, 5)))
        writer.append(data)
    writer.close()
    h5py.File("a.h5", "r+").close()
    python("assert len(h5py.File('a.h5')['data']) == 250")
    assert_same(read("a.h5"), data)


def test_swmr_may_start_after_the_writer():
    data = field((9, 5))
    with h5py.File("a.h5", "w", libver="latest") as file:
        dset = extensible(file, (5,), (2, 5))
        with h5zwasm.Writer(dset) as writer:
            writer.append(data[:3])
            file.swmr_mode = True
            writer.append(data[3:])
            writer.flush()
            python("assert len(h5py.File('a.h5', swmr=True)['data']) == 8")
    assert_same(read("a.h5"), data)


def test_fields_go_by_name_as_in_h5py():
    ours, theirs = np.dtype([("x", "f4"), ("y", "i2")]), np.dtype([("y", "i8"), ("x", "f8")])
    with h5py.File("a.h5", "w") as file:
        with h5zwasm.Writer(extensible(file, (), (2,), ours)) as writer:
            writer.append(np.array([(70_000, 0.5)] * 5, theirs))
        assert file["data"][4].tolist() == (0.5, 32767)
        assert h5zwasm.read(file["data"], out=np.zeros(5, theirs))[4].tolist() == (32767, 0.5)


OPEN = """
file = h5py.File("a.h5", "w", libver="latest")
def extensible(width, chunks, spec="lz4"):
    options = dict(chunks=chunks, maxshape=(None, width), **h5zwasm.filter(spec))
    return file.create_dataset("data", (0, width), "u1", **options)
"""


@pytest.mark.posix
def test_a_forgotten_writer_is_closed_by_its_own_process_alone():
    python(
        OPEN
        + """
writer = h5zwasm.Writer(extensible(4096, (2, 4096)))
writer.append(healthy)
if os.fork() == 0:
    try:
        writer.append(healthy)
    except h5zwasm.Error:
        writer.close()
        os._exit(0)
    os._exit(1)
assert os.wait()[1] == 0
"""
    )
    assert read("a.h5").shape == (1, 4096)


def test_a_failing_guest_stops_no_frame(guests):
    code = """
with h5zwasm.Writer(extensible(4096, (1, 4096), "faulty(fault=wrong)")) as writer:
    for frame in [healthy, poisoned] * 20:
        writer.append(frame)
"""
    assert "StoredRawError: all data is stored" in python(OPEN + code, status=1).stderr
    assert read("a.h5")[:, 0].tolist() == [1, 0xBD] * 20


@pytest.mark.posix
def test_it_carries_on_once_the_disk_has_room_again():
    python(
        OPEN
        + """
import resource
data = np.random.default_rng(1).integers(0, 255, (900, 8192), dtype="u1")
dset = extensible(8192, (2, 4096))
with h5zwasm.Writer(dset) as writer:
    resource.setrlimit(resource.RLIMIT_FSIZE, (2 << 20, -1))
    for _ in range(3):
        try:
            writer.append(data[writer.frames :])
            sys.exit("no error")
        except OSError as error:
            assert "no space" in str(error)
    assert 100 < len(dset) <= writer.frames < 500 and (dset[...] == data[: len(dset)]).all()
    resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
    writer.append(data[writer.frames :])
file.close()
assert (h5py.File("a.h5")["data"][...] == data).all()
"""
    )


@pytest.mark.posix
def test_an_interrupt_keeps_the_frames_that_were_taken():
    python(
        OPEN
        + """
import signal
frames = np.broadcast_to(np.tile(healthy, 64), (1 << 24, 1 << 18))
signal.signal(signal.SIGALRM, signal.default_int_handler)
with h5zwasm.Writer(extensible(1 << 18, (3, 1 << 18))) as writer:
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    try:
        writer.append(frames)
    except KeyboardInterrupt:
        taken = writer.frames
file.close()
dset = h5py.File("a.h5")["data"]
assert len(dset) == taken > 0 and (dset[-4:] == frames[0]).all()
"""
    )


def test_swmr_readers_never_see_an_unwritten_frame():
    code = """
dset = extensible(6000, (2, 2000))
file.swmr_mode = True
print(flush=True)
with h5zwasm.resources(nthreads=4), h5zwasm.Writer(dset) as writer:
    for index in range(3001):
        writer.append(np.arange(index, index + 6000) % 200 + 1)
        file.flush()
        if index % 500 == 250:
            input()
"""
    command = [sys.executable, "-c", PRELUDE + OPEN + code]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT / "python"))
        process = subprocess.Popen(command, **options, bufsize=0)
    with process, counting() as counts:
        process.stdout.readline()
        with h5py.File("a.h5", swmr=True) as file:
            dset, seen, released = file["data"], 0, 0
            while seen < 3001:
                has_ended = process.poll() is not None
                dset.refresh()
                expected = (np.arange(seen, len(dset))[:, None] + np.arange(6000)) % 200 + 1
                assert np.array_equal(h5zwasm.read(dset, np.s_[seen:]), expected)
                seen = len(dset)
                assert seen == 3001 or not has_ended
                # The writer waits now and then, so that it can't finish unwatched.
                if released < 6 and seen > released * 500:
                    process.stdin.write(b"\n")
                    released += 1
    assert counts["direct.chunks_read"] > 3000
    assert counts["direct.preads"] == 0


@pytest.mark.toolchain
def test_ten_times_the_frames_take_the_same_memory():
    code = OPEN + textwrap.dedent("""
        import resource
        frames = np.random.default_rng(1).poisson(1, (4, 1 << 20)).astype("u1")
        with h5zwasm.Writer(extensible(1 << 20, (1, 1 << 20))) as writer:
            for rounds in (10, 100):
                for _ in range(rounds):
                    writer.append(frames)
                usage = resource.getrusage(resource.RUSAGE_SELF)
                print(usage.ru_maxrss, usage.ru_minflt)
    """)
    (peak, faults), (later_peak, later_faults) = (
        map(int, line.split()) for line in python(code, H5ZWASM_NTHREADS=2).stdout.splitlines()
    )
    assert later_peak - peak < 10_000
    # The frames alone have 100,000 pages.
    assert later_faults - faults < 3_000
