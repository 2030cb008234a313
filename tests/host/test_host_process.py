"""Life inside other people's programs: their signals, stacks, limits, forks and float modes."""

import signal
import sys
from os.path import relpath

import pytest

from harness import PLUGIN, ROOT, python, run

OURS = (f"-L{ROOT}/dist/lib", f"-Wl,-rpath,{ROOT}/dist/lib", "-lh5zwasm", "-lpthread")
pytestmark = pytest.mark.usefixtures("guests")

SURVIVE_TRAPS = """
def survive_traps():
    for fault in ("trap", "stray", "divide", "stack"):
        # The large chunk has several blocks, so a helper thread traps too.
        for data in (poisoned, np.tile(poisoned, 256)):
            assert not compresses(f"faulty(fault={fault})", data)
    assert compresses("faulty", healthy)
"""


def surviving(*lines, **options):
    return python(SURVIVE_TRAPS + "\n".join(lines), H5ZWASM_NTHREADS=2, **options)


@pytest.mark.parametrize(
    "steps", ["use on use off use", "on use off use on use", "use on off on use"]
)
def test_faulthandler_switched_on_or_off(steps):
    code = {
        "use": "survive_traps()",
        "on": "faulthandler.enable()",
        "off": "faulthandler.disable()",
    }
    result = surviving("import faulthandler", *(code[step] for step in steps.split()))
    assert "Fatal Python error" not in result.stderr


@pytest.mark.posix
@pytest.mark.parametrize(("last", "reported"), [("pass", True), ("faulthandler.disable()", False)])
def test_a_real_crash_still_ends_the_process_as_it_would(last, reported):
    lines = ["survive_traps()", "faulthandler.enable()", "survive_traps()", last]
    result = surviving(
        "import ctypes, faulthandler", *lines, "ctypes.string_at(8)", status=-signal.SIGSEGV
    )
    assert ("Fatal Python error: Segmentation fault" in result.stderr) == reported


@pytest.mark.parametrize("name", ["SIGSEGV", "SIGFPE", "SIGILL"])
@pytest.mark.parametrize("moment", ["after", "during"])
@pytest.mark.parametrize(
    ("action", "event", "said", "is_fatal"),
    [
        ("default", "sent", "", True),
        ("ignore", "sent", "survived\n", False),
        ("handler", "sent", "handled\nsurvived\n", False),
        ("one-shot", "fault", "handled\n", True),
        ("ignore", "fault", "", True),
    ],
)
def test_signals_do_what_the_program_has_asked(
    c_program, name, moment, action, event, said, is_fatal
):
    number = getattr(signal, name)
    arguments = (int(number), action, event, moment)
    result = run(c_program("signals", "1.12", *OURS), *arguments, status=-number * is_fatal)
    assert result.stdout == said


def test_the_first_use_from_two_threads_of_a_thread_safe_hdf5(c_program):
    program = c_program("first_use", "1.12", "-lhdf5", *OURS)
    for delay in range(0, 1000, 10):
        run(program, delay, timeout=20)


@pytest.mark.toolchain
@pytest.mark.parametrize("limit", ["AS", "DATA"])
def test_too_little_memory_to_compile_is_an_error(limit, compiling):
    code = f"""
        import resource
        for spare in (1, 5, 20, 50, 100, 150, 200, 260, 400, 2000):
            if os.fork() == 0:
                pages = open("/proc/self/statm").read().split()[{0 if limit == "AS" else 5}]
                used = int(pages) * resource.getpagesize()
                resource.setrlimit(resource.RLIMIT_{limit}, (used + (spare << 20), -1))
                try:
                    print(compresses("auto", healthy), flush=True)
                except (h5zwasm.Error, MemoryError) as error:
                    print(error, flush=True)
                os._exit(0)
            assert os.wait()[1] == 0, spare
    """
    said = python(code, **compiling).stdout.splitlines()
    assert "no memory to compile it" in said[2]
    assert said[-1] == "True"


@pytest.mark.heavy
def test_a_flood_of_one_warning_says_when_it_ends_and_silences_no_other():
    code = """
        with h5py.File("a.h5", "w", rdcc_nbytes=0) as file:
            for step in range(1, 1101):
                options = dict(chunks=(99,), **h5zwasm.filter(f"quant(rel={step}e-6)"))
                dset = file.create_dataset(str(step), data=np.arange(99.0), **options)
                dset[:9] = 5
        assert not compresses("faulty(fault=trap)", poisoned)
    """
    said = python(code).stderr
    assert said.count("not rewrite-stable") == 1001
    assert said.count("no more of that kind") == 1
    assert "storing data uncompressed" in said
    assert python(code, H5ZWASM_LOG="info").stderr.count("not rewrite-stable") == 1100


@pytest.mark.posix
def test_a_thread_that_blocks_all_signals():
    surviving(
        "import signal",
        "signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())",
        "survive_traps()",
        "assert signal.SIGSEGV in signal.pthread_sigmask(signal.SIG_BLOCK, [])",
    )


@pytest.mark.parametrize("kibibytes", [128, 256, 512])
def test_a_recursing_guest_on_a_small_stack(kibibytes, tmp_path):
    result = surviving(
        "import threading, concurrent.futures as futures",
        f"threading.stack_size({kibibytes} << 10)",
        "futures.ThreadPoolExecutor().submit(survive_traps).result()",
        H5ZWASM_CACHE_DIR=tmp_path / "cold",
    )
    assert "exhausted its stack" in result.stderr


@pytest.mark.toolchain
@pytest.mark.parametrize(("gigabytes", "threads"), [(2, 2), (2, 64), (4, 8), (16, 8), (64, 32)])
def test_ordinary_work_under_a_limit_on_address_space(gigabytes, threads, tmp_path):
    limited = (
        "bash",
        "-c",
        f'ulimit -v {gigabytes * 10**9 // 1024}; exec "$@"',
        "-",
        sys.executable,
    )
    result = python(
        """
        data = np.arange(1 << 23, dtype="i4")
        for spec in ("shuffle|zstd", "bitshuffle|lz4", "shuffle|deflate", "shuffle|visitor"):
            with h5py.File("a.h5", "w") as file:
                file.create_dataset("data", data=data, chunks=data.shape, **h5zwasm.filter(spec))
            with h5py.File("a.h5") as file:
                assert file["data"].id.get_storage_size() < data.nbytes / 2
                assert (file["data"][...] == data).all()
        for fault in ("stray", "memory"):
            assert not compresses(f"faulty(fault={fault})", poisoned)
        """,
        program=limited,
        H5ZWASM_NTHREADS=threads,
        OPENBLAS_NUM_THREADS=1,
    )
    assert len(result.stderr.splitlines()) == 2


FORK = """
import signal
def in_children(count, work):
    children = []
    for _ in range(count):
        if (child := os.fork()) == 0:
            signal.alarm(30)
            os._exit(0 if work() else 1)
        children.append(child)
    assert [os.waitpid(child, 0)[1] for child in children] == [0] * count
"""


@pytest.mark.not_qemu
@pytest.mark.posix
def test_compiling_in_a_forked_child(compiling):
    code = """
assert compresses("lz4", np.tile(healthy, 256))
in_children(2, lambda: compresses("bitshuffle|deflate", np.tile(healthy, 256)))
"""
    python(FORK + code, H5ZWASM_NTHREADS=4, **compiling)


@pytest.mark.not_qemu
@pytest.mark.linux
def test_threads_and_deadlines_work_after_fork():
    code = """
data = np.arange(4 << 18, dtype="f4").reshape(4, 512, 512)
with h5py.File("a.h5", "w") as file:
    options = h5zwasm.filter("shuffle|visitor")
    file.create_dataset("data", data=data, chunks=(1, 512, 512), **options)
def reads():
    with h5py.File("a.h5") as file:
        return (file["data"][...] == data).all() and len(os.listdir("/proc/self/task")) > 1
for _ in range(50):
    assert reads()
    in_children(4, reads)
assert compresses("faulty", healthy)
in_children(2, lambda: not compresses("faulty(fault=loop)", poisoned))
assert reads()
"""
    result = python(FORK + code, H5ZWASM_NTHREADS=4, H5ZWASM_TIMEOUT=0.5, OPENBLAS_NUM_THREADS=1)
    assert result.stderr.count("time limit") == 2


@pytest.mark.not_qemu
@pytest.mark.posix
def test_forking_while_another_thread_compresses():
    code = """
import threading
large, done = np.tile(healthy, 256), threading.Event()
def keep_busy():
    while not done.is_set():
        compresses("shuffle|visitor", large)
threading.Thread(target=keep_busy, daemon=True).start()
for _ in range(40):
    in_children(2, lambda: compresses("shuffle|visitor", large))
done.set()
"""
    python(FORK + code, H5ZWASM_NTHREADS=3)


def test_a_caller_with_flush_to_zero():
    result = python(
        """
        import ctypes
        if os.name == "nt":
            ctypes.CDLL("ucrtbase")._controlfp(0x0100_0000, 0x0300_0000)
        else:
            libm = ctypes.CDLL("libm.so.6" if sys.platform == "linux" else None)
            state = (ctypes.c_uint32 * 8)()
            # Where `fenv_t` has the control register, and that register's bits for flushing.
            index, bits = {
                ("linux", "x86_64"): (7, 0x8040),
                ("linux", "aarch64"): (0, 1 << 24),
                ("darwin", "x86_64"): (1, 0x8040),
                ("darwin", "arm64"): (2, 1 << 24),
            }[sys.platform, os.uname().machine]
            libm.fegetenv(state)
            state[index] |= bits
            libm.fesetenv(state)
        subnormals = np.zeros(1 << 18, "u4")
        subnormals[::1024] = 0xBD
        flushes = lambda: not (subnormals.view("f4") * np.float32(1)).view("u4").any()
        assert flushes()
        assert compresses("faulty(fault=floats)", subnormals.view("f4"))
        assert flushes()
        """,
        H5ZWASM_NTHREADS=2,
    )
    assert result.stderr == ""


def test_a_guest_may_return_over_128_mib():
    code = 'assert compresses("faulty(trait=whole-chunk)", runs(1, 200 << 20))'
    assert python(code).stderr == ""


@pytest.mark.posix
def test_the_plugin_path_may_be_relative_to_a_folder_that_is_then_left():
    code = """
        import os, h5py
        assert h5py.h5z.filter_avail(42617)
        os.chdir("guests")
        h5py.File("a.h5", "w").create_dataset("data", data=[1, 2], compression=42617)
    """
    assert python(code, prelude="", HDF5_PLUGIN_PATH=relpath(PLUGIN)).stderr == ""


@pytest.mark.toolchain
def test_a_chunk_that_memory_does_not_suffice_to_compress():
    code = """
        import resource
        data = np.random.default_rng(1).integers(0, 128, 200 << 20, "u1")
        assert compresses("zstd", healthy)
        with h5py.File("a.h5", "w", rdcc_nbytes=1 << 30) as file:
            options = dict(chunks=data.shape, **h5zwasm.filter("zstd"))
            still_cached = file.create_dataset("data", data=data, **options)
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + (260 << 20), -1))
        resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
        assert (h5py.File("a.h5")["data"][...] == data).all()
    """
    assert "there is no memory" in python(code, H5ZWASM_NTHREADS=1).stderr


def test_a_warning_does_not_land_in_a_file_that_took_the_place_of_stderr():
    code = """
        os.close(2)
        with h5py.File("a.h5", "w") as file:
            assert file.id.get_vfd_handle() == 2
            file["earlier"] = healthy
            file.flush()
            file.create_dataset("data", data=poisoned, **h5zwasm.filter("faulty(fault=trap)"))
        assert (h5py.File("a.h5")["earlier"][...] == healthy).all()
    """
    python(code)
