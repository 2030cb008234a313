"""`h5zwasm.accelerate` changes the speed of h5py's calls, and nothing else."""

import contextlib
import importlib.util
import itertools
import random
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest

import direct_cases
import h5zwasm
from harness import (
    ROOT,
    WHEELS_PYTHON,
    assert_same,
    code_blocks,
    counting,
    field,
    python,
    read,
    run,
    write,
)

DATA, CHUNK = field((24, 256, 512)), (1, 256, 512)
FILTERS = {
    "ours": h5zwasm.filter("shuffle|zstd"),
    "gzip": {"compression": "gzip", "shuffle": True},
    "lzf": {"compression": "lzf", "fletcher32": True},
}


@pytest.fixture(autouse=True)
def _two_threads():
    with h5zwasm.resources(nthreads=2):
        yield


def test_the_manual():
    assert python(code_blocks("docs/accelerate.md", "python")[0], prelude="").stderr == ""


def test_only_the_call_patches_and_blocks_nest():
    plain = dict(vars(h5py.Dataset))
    assert plain["__getitem__"].__code__.co_name != "getitem"
    with h5zwasm.accelerate():
        with h5zwasm.accelerate():
            pass
        assert vars(h5py.Dataset) != plain
    assert vars(h5py.Dataset) == plain


@pytest.mark.parametrize("name", FILTERS)
def test_each_kind_of_call_takes_the_engine(name):
    options, out = {"chunks": CHUNK, **FILTERS[name]}, np.zeros_like(DATA)
    with h5zwasm.accelerate(), h5py.File("a.h5", "w") as file, counting() as counts:
        file.create_dataset("data", data=DATA, **options)
        file.create_dataset("assigned", DATA.shape, "f4", **options)[...] = DATA
        file.create_dataset("direct", DATA.shape, "f4", **options).write_direct(DATA)
    assert counts["direct.chunks_written"] == 3 * len(DATA)
    with h5py.File("a.h5") as file:
        for dset in file.values():
            assert_same(dset[...], DATA)
        with h5zwasm.accelerate(), counting() as counts:
            dset.read_direct(out)
            for values in out, dset[:], np.asarray(dset), dset.astype("f8")[:].astype("f4"):
                assert_same(values, DATA)
    assert counts["direct.chunks_read"] == 4 * len(DATA)


def outcome(action, dset):
    try:
        result = action(dset)
    except Exception as error:
        return type(error), str(error)
    return type(result), np.shape(result), np.asarray(result).dtype, np.asarray(result).tobytes()


def assign(index, values):
    return lambda dset: dset.__setitem__(index, values)


def read_direct(out, *selections):
    return lambda dset: (dset.read_direct(copy := out.copy(), *selections), copy)[1]


ODD_INDICES = [
    *np.s_[24, -25, ::-1, None, 1.5, "name", [3, 1], [1, 20], 5:2, 2:99, True, DATA[:, 0, 0] > 9],
    *np.s_[(..., ...), (0, 0, 0, 0), (..., 600), (..., 1, 2, 3), (0, ..., 5), (slice(None), 7, 9)],
    *np.s_[np.int8(3) :, 0.5:, ::0, (0, None)],
]
ODD_CALLS = [
    *(lambda dset, index=index: dset[index] for index in ODD_INDICES),
    lambda dset: np.asarray(dset.astype("i4")),
    lambda dset: dset.astype("u1")[:],
    lambda dset: dset.astype("f2")[:],
    lambda dset: dset.astype("S9")[:],
    lambda dset: np.array(dset, "c8"),
    read_direct(np.zeros(DATA.shape, ">i2")),
    read_direct(np.zeros((2, *DATA.shape), "f4")),
    read_direct(np.zeros((30, 256, 512), "f4"), np.s_[2:22], np.s_[5:25]),
    read_direct(np.zeros(DATA.size, "f4")),
    lambda dset: dset.read_direct(np.zeros(DATA.shape, "f4", order="F")),
    assign(np.s_[:], 7),
    assign(np.s_[:], "text"),
    assign(np.s_[:], DATA[:5]),
    assign(np.s_[:], DATA[None]),
    assign(np.s_[2:, 3:], DATA[0, 3:]),
    assign(np.s_[::2, ::3], DATA[::2, ::3].astype("f8") * 1e39),
    assign(np.s_[:], DATA.astype("c8")),
    assign(np.s_[:], DATA > 9),
    assign(np.s_[:], np.ma.masked_less(DATA, 9)),
    assign(np.s_[1:-1, 5:-5], DATA[1:-1, 5:-5] + 1),
    lambda dset: dset.write_direct(DATA, np.s_[0], np.s_[:]),
    lambda dset: dset.write_direct(DATA, np.s_[:20], np.s_[4:]),
    lambda dset: dset.write_direct(DATA[:, ::-1]),
]


@pytest.mark.heavy
@pytest.mark.parametrize("mode", ["r", "r+"])
def test_odd_calls_give_the_same_results_and_errors(mode):
    for name in "ab":
        write(f"{name}.h5", DATA, (2, 128, 512), **h5zwasm.filter("lz4"))
    with h5py.File("a.h5", mode) as plain, h5py.File("b.h5", mode) as fast:
        kept = fast["data"]
        for number, action in enumerate(ODD_CALLS):
            expected = outcome(action, plain["data"])
            with h5zwasm.accelerate():
                assert outcome(action, fast["data"]) == outcome(action, kept) == expected, number
            assert_same(fast["data"][...], plain["data"][...])


@pytest.mark.parametrize("seed", range(12))
def test_random_reads_and_writes_against_an_array(seed, monkeypatch):
    monkeypatch.setattr(h5zwasm._routing, "MIN_BYTES", 64)
    pick = random.Random(seed)
    model = np.zeros((19, 23, 29), pick.choice(["u1", ">i2", "f8", "c8"]))
    options = {"chunks": (pick.randint(1, 5), 7, pick.choice([9, 29])), "maxshape": (None, 23, 29)}
    file = h5py.File("a.h5", "w", rdcc_nbytes=pick.choice([0, 1000, 5000]))
    with h5zwasm.accelerate(), counting() as counts, file:
        filters = pick.choice(list(FILTERS.values()))
        dset = file.create_dataset("data", (9, 23, 29), model.dtype, **options, **filters)
        dset[0] = 0
        dset.resize(19, 0)
        for _ in range(40):
            index = direct_cases.selection(pick, model.shape)
            if (old := model[index]).size and old.ndim:
                model[index] = dset[index] = direct_cases.values(pick, old.shape, model.dtype)
            index = direct_cases.selection(pick, model.shape)
            assert np.array_equal(dset[index], model[index])
    assert_same(read("a.h5"), model)
    assert min(counts["direct.chunks_read"], counts["direct.chunks_written"]) > 0


def calls_of_zstd(work, scope):
    with scope(), counting() as counts:
        work()
    return counts["stage.zstd.encode.calls"], counts["stage.zstd.decode.calls"]


@pytest.mark.parametrize("rows", [1, 5, 16])
def test_the_chunk_cache_spares_as_much_work_as_before(rows):
    data, options = field((64, 1 << 16)), {"chunks": (16, 1 << 14), **FILTERS["ours"]}

    def append_and_read():
        with h5py.File("a.h5", "w", rdcc_nbytes=1 << 23) as file:
            dset = file.create_dataset("data", data.shape, "f4", **options)
            for at in range(0, len(data), rows):
                dset[at : at + rows] = data[at : at + rows]
        with h5py.File("a.h5", rdcc_nbytes=1 << 23) as file:
            dset = file["data"]
            for at in range(0, len(data), rows):
                assert_same(dset[at : at + rows], data[at : at + rows])

    plain = calls_of_zstd(append_and_read, contextlib.nullcontext)
    assert calls_of_zstd(append_and_read, h5zwasm.accelerate) == plain


@pytest.mark.parametrize("rows", [30, 330])
def test_appends_leave_the_last_chunk_in_the_cache(rows):
    data = np.random.default_rng(0).normal(size=(1000, 4096)).astype("f4").cumsum(0)
    options = {"chunks": (100, 4096), "maxshape": (None, 4096), **h5zwasm.filter("zfp(abs=0.1)")}
    for path, scope in ("a.h5", contextlib.nullcontext), ("b.h5", h5zwasm.accelerate):
        with scope(), h5py.File(path, "w", rdcc_nbytes=1 << 23) as file:
            dset = file.create_dataset("data", (0, 4096), "f4", **options)
            for at in range(0, len(data), rows):
                dset.resize(min(at + rows, len(data)), 0)
                dset[at:] = data[at : at + rows]
    assert_same(read("b.h5"), read("a.h5"))


@pytest.mark.parametrize("dtype", ["S8", "?", "c8", ">f8", [("a", "u1"), ("b", "f4")]])
def test_one_element_of_a_large_chunk(dtype):
    write("a.h5", np.ones(1 << 21, dtype), (1 << 21,), compression="gzip")
    with h5py.File("a.h5", rdcc_nbytes=0) as file:
        for action in lambda dset: dset[5], lambda dset: dset.astype(dtype)[5]:
            expected = outcome(action, file["data"])
            with h5zwasm.accelerate():
                assert outcome(action, file["data"]) == expected


def test_a_closed_dataset_gives_the_errors_of_h5py():
    write("a.h5", DATA, CHUNK, **FILTERS["ours"])

    def errors(mode):
        with h5py.File("a.h5", mode) as file:
            used, unused = file["data"], file["data"]
            used[0, 0], used[:], used.dtype
        actions = (lambda it: it[0, 0], lambda it: it[:], assign(np.s_[:], DATA))
        return [outcome(action, dset) for action in actions for dset in (used, unused)]

    expected = errors("r"), errors("r+")
    with h5zwasm.accelerate():
        assert (errors("r"), errors("r+")) == expected


@pytest.mark.posix
@pytest.mark.parametrize("action", ["dset[0, 0]", "dset[:]", "create()"])
def test_the_exception_of_a_signal_handler_gets_through(action):
    write("a.h5", DATA, CHUNK, **FILTERS["ours"])
    code = f"""
        import signal, time
        def handler(*_):
            raise RuntimeError("time is up")
        signal.signal(signal.SIGALRM, handler)
        h5zwasm.accelerate()
        dset, file = h5py.File("a.h5")["data"], h5py.File("b.h5", "w")
        data = dset[:]
        def create():
            file.create_dataset(str(len(file)), data=data, chunks=dset.chunks, compression="gzip")
        caught = 0
        for _ in range(20):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.02)
                while signal.getitimer(signal.ITIMER_REAL)[0]:
                    {action}
                time.sleep(0.01)
            except RuntimeError:
                caught += 1
        assert all(np.array_equal(it, data) or not it.id.get_num_chunks() for it in file.values())
        print(caught)
    """
    # Python drops an exception that meets the callback of a weak reference.
    assert int(python(code).stdout) >= 15


def test_a_damaged_chunk_gives_the_error_of_h5py():
    write("a.h5", DATA, CHUNK, **FILTERS["gzip"])
    with h5py.File("a.h5", "a") as file:
        file["data"].id.write_direct_chunk((5, 0, 0), b"junk" * 9)
    with h5py.File("a.h5") as file:
        expected = outcome(lambda dset: dset[:], file["data"])
        with h5zwasm.accelerate():
            assert outcome(lambda dset: dset[:], file["data"]) == expected
    assert expected[0] is OSError


def slow_read(started):
    with h5py.File("a.h5", "w") as file:
        options = {"chunks": CHUNK, **h5zwasm.filter("multires(abs=0.01)")}
        noise = np.random.default_rng(1).normal(size=(96, *CHUNK[1:]))
        h5zwasm.write(file.create_dataset("data", noise.shape, "f4", **options), noise)
    file = h5py.File("a.h5")
    dset, name = file["data"], "direct.chunks_read"
    expected, before = h5zwasm.read(dset), h5zwasm.counters()[name]
    result = started(lambda: dset[:])
    while h5zwasm.counters()[name] == before:
        time.sleep(0.001)
    return file, expected, result, lambda: h5zwasm.counters()[name] - before


@pytest.mark.heavy
def test_other_threads_use_h5py_and_even_close_the_file_while_workers_decode():
    with h5zwasm.accelerate(), ThreadPoolExecutor(1) as pool:
        file, expected, result, chunks_begun = slow_read(pool.submit)
        file.close()
        assert chunks_begun() < len(expected)
        if sys.platform != "win32":
            import fcntl

            with open("a.h5") as again:
                fcntl.flock(again, fcntl.LOCK_EX | fcntl.LOCK_NB)
        assert_same(result.result(), expected)


@pytest.mark.heavy
@pytest.mark.parametrize("path", ["a.h5", "virtual.h5"])
def test_a_read_never_sees_half_of_another_threads_write(path):
    write("a.h5", np.zeros_like(DATA), CHUNK, **FILTERS["ours"])
    layout, source = (
        h5py.VirtualLayout(DATA.shape, "f4"),
        h5py.VirtualSource("a.h5", "data", DATA.shape),
    )
    for at in range(0, len(DATA), 8):
        layout[at : at + 8] = source[at : at + 8]
    with h5py.File("virtual.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    done = threading.Event()
    with h5zwasm.accelerate(), h5py.File("a.h5", "a") as file, ThreadPoolExecutor(1) as pool:

        def keep_writing():
            for value in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
                file["data"][:] = np.full_like(DATA, value)

        writer = pool.submit(keep_writing)
        spreads = [np.ptp(read(path)) for _ in range(20)]
        done.set()
        writer.result()
    assert not any(spreads)


@pytest.mark.heavy
def test_the_program_may_end_while_a_daemon_thread_reads():
    write("a.h5", DATA, CHUNK, **h5zwasm.filter("multires(abs=0.01)"))
    code = """
        import threading
        dset = h5py.File("a.h5")["data"]
        threading.Thread(target=h5zwasm.read, args=[dset], daemon=True).start()
        while not h5zwasm.counters().get("direct.chunks_read"):
            pass
    """
    assert python(code).stderr == ""


@pytest.mark.toolchain
def test_xarray_and_dask_gain():
    code = """
        import xarray
        data = np.arange(1 << 23, dtype="f4").reshape(32, 512, 512) // 99
        encoding = {"t": dict(zlib=True, chunksizes=(1, 512, 512))}
        h5zwasm.accelerate()
        whole = xarray.Dataset({"t": (("z", "y", "x"), data)})
        whole.to_netcdf("a.nc", engine="h5netcdf", encoding=encoding)
        for options in {}, {"chunks": {"z": 8}, "lock": False}:
            with xarray.open_dataset("a.nc", engine="h5netcdf", **options) as file:
                assert (file.t.values == data).all()
        print(*(h5zwasm.counters()[f"direct.chunks_{it}"] for it in ("written", "read")))
    """
    assert python(code, program=(WHEELS_PYTHON,)).stdout == "32 64\n"


@pytest.mark.toolchain
def test_the_tests_of_h5py_pass_as_they_do_without():
    tests = importlib.util.find_spec("h5py.tests").submodule_search_locations[0]

    def report(*options):
        command = (
            sys.executable,
            "-m",
            "pytest",
            "-rfE",
            "-p",
            "no:cacheprovider",
            *options,
            tests,
        )
        path = f"{ROOT / 'python'}:{ROOT / 'tests' / 'support'}"
        return run(*command, "-m", "not mpi", PYTHONPATH=path, status=None, timeout=500).stdout

    def failures(text):
        assert int(re.search(r"(\d+) passed", text)[1]) > 500
        return set(re.findall(r"(?m)^(?:FAILED|ERROR) \S+::(\S+)", text))

    fast, always = report("-p", "accelerated"), report("-p", "accelerated", "--always")
    assert not failures(fast) or failures(fast) == failures(report())
    # That one holds our gzip bytes against those of HDF5.
    assert failures(always) - failures(fast) == {"test_read_compressed_offsets"}
    assert int(re.search(r"chunks read: (\d+)", always)[1]) > 0
