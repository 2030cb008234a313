"""The resource tree, nested pipelines, guests' jobs, and the counters."""

import threading

import h5py
import numpy as np
import pytest

import h5zwasm
from harness import CLI, assert_same, counting, field, python, read, run, write

BEST = "best(a=[bitshuffle|lz4], b=[shuffle|zstd])"
WORKERS = """
from pathlib import Path
def threads():
    import time; time.sleep(0.1)
    names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
    return 1 + names.count("h5zwasm-worker\\n")
data = np.tile(healthy, (12, 256))
def write(name, spec):
    with h5py.File(name, "w") as file:
        options = dict(chunks=(1, data.shape[1]), **h5zwasm.filter(spec))
        h5zwasm.write(file.create_dataset("data", data.shape, "u1", **options), data)
        assert file["data"].id.get_storage_size() < data.nbytes / 9
        assert (h5zwasm.read(file["data"]) == data).all()
"""


def test_settings_nest_and_can_be_read_back():
    default = h5zwasm.get_resource()
    with h5zwasm.resources(nthreads=6):
        with h5zwasm.resources(
            {"/best/a:pressio:nthreads": 2, "/Best/b/": {"pressio:nthreads": 9}}
        ):
            paths = ["/", "/best", "/best/a", "/best/a/lz4", "/best/b"]
            shares = [h5zwasm.get_resource(f"{path}:pressio:nthreads", spec=BEST) for path in paths]
            assert shares == [6, 6, 2, 2, 6]
            assert "=6 (set to 9)  shuffle|zstd" in h5zwasm.explain(BEST)
        h5zwasm.set_resources(nthreads=3, spec="LZ4")
        assert [h5zwasm.get_resource(spec=spec) for spec in ("lz4", "zstd", None)] == [3, 6, 6]
        h5zwasm.set_resources({"pressio:nthreads": None}, spec="lz4")
        assert h5zwasm.get_resource(spec="lz4") == 6
    assert h5zwasm.get_resource() == default


def test_the_process_setting_reaches_other_threads_and_children():
    python("""
        from concurrent.futures import ThreadPoolExecutor
        h5zwasm.set_resources(nthreads=5)
        assert ThreadPoolExecutor().submit(h5zwasm.get_resource).result() == 5
        if os.fork() == 0:
            os._exit(h5zwasm.get_resource())
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 5
    """)


@pytest.mark.parametrize(
    ("settings", "spec", "cause"),
    [
        ({"pressio:nthread": 2}, None, "no resource `pressio:nthread`. Did you mean"),
        ({"pressio:nthreads": 0}, None, "from 1 to 1024, not `0`"),
        ({"/bets/a:pressio:nthreads": 1}, None, "path is unknown.*Did you mean `best`"),
        ({"/best//a:pressio:nthreads": 1}, None, "is no path"),
        (
            {"/best/c:pressio:nthreads": 1},
            BEST,
            "has no node /best/c. Its nodes: /, /best, /best/a",
        ),
    ],
)
def test_an_unknown_key_or_path_is_an_error(settings, spec, cause):
    before = h5zwasm.get_resource()
    with pytest.raises(h5zwasm.Error, match=cause):
        h5zwasm.set_resources(settings, nthreads=before + 1, spec=spec)
    assert h5zwasm.get_resource() == before


def test_a_path_that_a_pipeline_lacks_never_costs_a_chunk(capfd):
    data = field((9, 999))
    with h5zwasm.resources({"/best/c:pressio:nthreads": 1}):
        write("a.h5", data, (1, 999), **h5zwasm.filter(BEST))
        with h5py.File("a.h5") as file, pytest.raises(h5zwasm.Error, match="no node /best/c"):
            h5zwasm.read(file["data"])
        with pytest.raises(h5zwasm.Error, match="no node /best/c"):
            h5zwasm.encode(BEST, data)
    assert capfd.readouterr().err.count("ignoring a resource") == 1
    assert_same(read("a.h5"), data)


def test_explain():
    lines = run(
        CLI, "explain", BEST, "--set", "/best/b/zstd:pressio:nthreads=1", H5ZWASM_NTHREADS=4
    ).stdout
    assert [line.split()[:2] for line in lines.splitlines()][4:7] == [
        ["/best/a/lz4", "pressio:nthreads=4"],
        ["/best/b", "pressio:nthreads=1"],
        ["/best/b/shuffle", "pressio:nthreads=1"],
    ]
    assert (
        "no node /x" in run(CLI, "explain", BEST, "--set", "/x:pressio:nthreads=1", status=1).stderr
    )


@pytest.mark.parametrize("count", [1, 2, 5])
def test_the_total_caps_chunks_blocks_and_jobs(count, guests):
    code = f"""
with h5zwasm.resources({{"/jobs/child/best/a:pressio:nthreads": 1}}, nthreads={count}):
    write("a.h5", "jobs(depth=3, child=[best(a=[lz4], b=[jobs(child=[zstd])])])")
assert threads() == {count}, threads()
"""
    assert python(WORKERS + code, H5ZWASM_NTHREADS=16).stderr == ""


def test_two_threads_each_get_their_own_settings():
    code = """
import threading
both = threading.Barrier(2)
def work(name, count):
    with h5zwasm.resources(nthreads=count):
        both.wait()
        write(name, "zstd")
        seen[name] = h5zwasm.get_resource()
for counts in ((1, 1), (1, 3)):
    seen = {}
    pair = [threading.Thread(target=work, args=job) for job in zip(["a.h5", "b.h5"], counts)]
    [thread.start() for thread in pair], [thread.join() for thread in pair]
    assert (seen["a.h5"], seen["b.h5"]) == counts and threads() == counts[1]
"""
    python(WORKERS + code, H5ZWASM_NTHREADS=16)


def test_writers_in_scopes_of_their_own_share_the_total():
    code = """
h5zwasm.set_resources(nthreads=2)
file, writers = h5py.File("a.h5", "w"), []
for name in "abcd":
    options = dict(chunks=(1, 1 << 20), maxshape=(None, 1 << 20), **h5zwasm.filter("zstd(level=9)"))
    with h5zwasm.resources(nthreads=2, spec="lz4"):
        writers.append(h5zwasm.Writer(file.create_dataset(name, (0, 1 << 20), "u1", **options)))
for writer in writers * 3:
    writer.append(data[:3])
assert threads() == 2
"""
    python(WORKERS + code)


def test_many_threads_with_nested_work_all_finish(guests):
    data, results = field((4, 100_000)), []

    def work(count):
        spec = "jobs(child=[best(a=[lz4], b=[shuffle|lz4])])"
        with h5zwasm.resources({"/jobs/child:pressio:nthreads": 2}, nthreads=count):
            for _ in range(10):
                packet = h5zwasm.encode(spec, data)
                results.append((packet, h5zwasm.decode(packet).tobytes()))

    threads = [threading.Thread(target=work, args=(count,)) for count in (1, 2, 3, 8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [(results[0][0], data.tobytes())] * 40


def test_best_takes_the_smaller_child_for_each_block():
    # Few distinct values compress best whole, and a ramp after a shuffle.
    random = np.random.default_rng(1)
    few = random.choice(random.integers(1, 1 << 64, 64, "u8"), 1 << 18)
    mixed = np.concatenate([few, np.arange(1 << 18, dtype="u8") * 12345])
    sizes = [len(h5zwasm.encode(spec, mixed)) for spec in ("zstd", "shuffle|zstd")]
    packet = h5zwasm.encode("best(a=[zstd], b=[shuffle|zstd], c=[lz4])", mixed)
    assert len(packet) < 0.9 * min(sizes)
    assert_same(h5zwasm.decode(packet), mixed)


def test_a_lossy_child_keeps_its_bound_and_the_fill_value(gallery, monkeypatch):
    monkeypatch.setenv("H5ZWASM_PATH", str(gallery("sloppy").parent))
    data = field((99, 999)) + np.random.default_rng(1).random((99, 999), "f4")
    data[5], data[6, 6] = -99.9, np.nan
    gallery("grid")
    spec = "best(a=[sloppy(abs=0.5)|zstd], b=[grid(abs=0.5)|zstd])"
    write("a.h5", data, (50, 999), fillvalue=-99.9, **h5zwasm.filter(spec))
    back = read("a.h5")
    assert_same(back[5], data[5])
    assert np.isnan(back[6, 6])
    assert 0.1 < np.nanmax(np.abs(back - data)) <= 0.5
    with pytest.raises(h5zwasm.Error, match="put it first"):
        h5zwasm.encode(f"shuffle|{spec}", data)


def test_a_parent_overrides_its_childs_options(guests):
    data = field((99, 999))
    low, high = (
        h5zwasm.encode(f"jobs(child=[deflate(level=9)], level={level})", data) for level in (0, 9)
    )
    assert len(high) < data.nbytes / 10 < len(low)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("best(a=[lz4])", "needs the option `b`, which is a pipeline in brackets"),
        ("best(a=lz4, b=[lz4])", "must be a pipeline in brackets, not `lz4`"),
        ("best(a=[lz4], b=[lz5])", "`lz5` is not installed"),
        ("best(a=[lz4], b=[zstd(level=99)])", "from -50 to 22"),
        ("zstd(level=[lz4])", "must be an integer"),
        ("jobs(child=[zstd], level=99)", "its child `child`: .*from -50 to 22"),
    ],
)
def test_a_wrong_tree_fails_at_creation(spec, cause, guests):
    with pytest.raises(ValueError, match=cause):
        write("a.h5", field((99,)), (99,), **h5zwasm.filter(spec))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("leaf=panic", "a job gives up"),
        ("leaf=loop,count=1000,depth=1", "time limit"),
        ("leaf=recurse,count=1,depth=4", "exhausted its stack"),
        ("count=1,depth=5", "more than 4 deep"),
        ("count=5000,depth=1", "the limit is 4096"),
    ],
)
@pytest.mark.parametrize("threads", [1, 3])
def test_a_failing_job_costs_no_data(options, cause, threads, guests):
    code = f"""
        import threading
        threading.stack_size(256 << 10)
        work = lambda: print(compresses("jobs(child=[lz4],{options})", healthy))
        threading.Thread(target=work).start()
    """
    result = python(code, H5ZWASM_NTHREADS=threads, H5ZWASM_TIMEOUT=0.3, timeout=30)
    assert result.stdout == "False\n"
    assert cause in result.stderr


def test_a_missing_child_is_named_on_read(guests):
    write("a.h5", field((9999,)), (9999,), **h5zwasm.filter("best(a=[visitor], b=[lz4])"))
    error = python("h5py.File('a.h5')['data'][0]", status=1, H5ZWASM_PATH=None).stderr
    assert "its child `a`: the compressor `visitor` is not installed" in error


def test_counters_and_the_log():
    data = np.stack(
        [field((1000,)), np.random.default_rng(1).integers(0, 1 << 32, 1000, "u4").view("f4")]
    )
    with counting() as counts:
        write("a.h5", data, (1, 1000), **h5zwasm.filter("shuffle|lz4"))
        read("a.h5")
    with h5py.File("a.h5") as file:
        stored = file["data"].id.get_storage_size()
    assert (
        counts["encode.bytes_in"]
        == counts["decode.bytes_out"]
        == counts["stage.lz4.encode.bytes_in"]
        == 8000
    )
    assert counts["encode.bytes_out"] == counts["decode.bytes_in"] == stored
    assert (counts["encode.chunks"], counts["encode.raw_blocks"], counts["encode.fallbacks"]) == (
        2,
        1,
        0,
    )
    assert counts["stage.shuffle.decode.calls"] == 1
    assert 0 < counts["stage.lz4.encode.nanoseconds"] < counts["encode.nanoseconds"]

    log = python("compresses('lz4', healthy)", H5ZWASM_LOG="debug").stderr
    for part in ("info: loaded `lz4` from", '"lz4" encoded 4096 bytes to', '"lz4" decoded'):
        assert part in log
    assert (
        'ignoring H5ZWASM_LOG="loud"'
        in python("compresses('lz4', healthy)", H5ZWASM_LOG="loud").stderr
    )


def test_idle_instances_and_buffers_give_their_memory_back():
    code = """
        import time
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * 4096
        data = np.resize(np.arange(9973, dtype="u4") // 9, 8 << 20)
        h5zwasm.encode("zstd", healthy)
        before = resident()
        h5zwasm.encode("zstd(level=12)", data)
        peak = resident()
        assert peak - before > 60e6
        for _ in range(300):
            time.sleep(0.1)
            if resident() - before < 15e6 and len(os.listdir("/proc/self/task")) == 4:
                break
        else:
            sys.exit(f"{resident() - before} bytes are kept")
    """
    python(code, H5ZWASM_NTHREADS=4, OPENBLAS_NUM_THREADS=1)
