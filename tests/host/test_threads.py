"""How many threads work, and that their number never changes the bytes."""

import os
import sys

import pytest

from harness import CLI, SPECS, python, run, stored_chunks

COUNT = """
from pathlib import Path
assert compresses("lz4", np.tile(healthy, 2048))
import time; time.sleep(0.1)
names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
print(1 + names.count("h5zwasm-worker\\n"))
"""
CPUS = int(run(CLI, "list", OMP_NUM_THREADS=None, H5ZWASM_NTHREADS=None).stdout.split()[-1])
ONE_CPU = ("taskset", "-c", min(os.sched_getaffinity(0)) if sys.platform == "linux" else 0)


@pytest.mark.toolchain
@pytest.mark.parametrize(
    ("launcher", "variables", "threads"),
    [
        ((), {}, CPUS),
        ((), {"H5ZWASM_NTHREADS": 1}, 1),
        ((), {"H5ZWASM_NTHREADS": 8, "OMP_NUM_THREADS": 1}, 8),
        ((), {"OMP_NUM_THREADS": 1}, 1),
        ((), {"SLURM_STEP_ID": 0}, 1),
        (ONE_CPU, {}, 1),
        (ONE_CPU, {"OMP_NUM_THREADS": 8}, 1),
        (("mpiexec", "-n", 1), {}, 1),
        (("mpiexec", "-n", 1), {"H5ZWASM_NTHREADS": 3}, 3),
    ],
    ids=str,
)
def test_the_count_is_obeyed_and_reported(launcher, variables, threads):
    assert int(python(COUNT, program=(*launcher, sys.executable), **variables).stdout) == threads
    assert run(*launcher, CLI, "list", **variables).stdout.endswith(f"Threads: {threads}\n")


@pytest.mark.linux
def test_a_bad_count_is_ignored_with_a_warning():
    result = python(COUNT, H5ZWASM_NTHREADS="many")
    assert int(result.stdout) == CPUS
    assert 'ignoring H5ZWASM_NTHREADS="many"' in result.stderr


def test_idle_threads_use_no_cpu(guests):
    code = """
        import time
        assert compresses("visitor", np.tile(healthy, 2048))
        time.sleep(0.5)
        start = time.process_time()
        time.sleep(1)
        assert time.process_time() - start < 0.1
    """
    python(code, H5ZWASM_NTHREADS=8, OPENBLAS_NUM_THREADS=1)


@pytest.mark.parametrize("spec", [*SPECS, "shuffle|zstd(level=9)"])
def test_the_bytes_depend_on_neither_threads_nor_history(spec):
    written = []
    for threads, order in ((1, 1), (2, -1), (8, 1)):
        code = f"""
            data = np.random.default_rng(1).poisson(np.arange(8)[:, None, None] + 1, (8, 600, 900))
            with h5py.File("a.h5", "w", rdcc_nbytes=0) as file:
                options = dict(chunks=(2, 600, 900), **h5zwasm.filter("{spec}"))
                out = file.create_dataset("data", data.shape, "u2", **options)
                for first in range(0, 8, 2)[::{order}]:
                    out[first : first + 2] = data[first : first + 2]
            assert (h5py.File("a.h5")["data"][...] == data).all()
        """
        python(code, H5ZWASM_NTHREADS=threads)
        written.append(stored_chunks("a.h5"))
    assert written[0] == written[1] == written[2]
