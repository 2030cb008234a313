"""The plain filter under parallel HDF5, on real ranks."""

import sys

import numpy as np
import pytest

import h5zwasm
from harness import POISON, assert_same, python, read, run, stored_size


@pytest.mark.parametrize("early", [False, True], ids=["incremental", "early allocation"])
def test_shared_chunks_unequal_threads_and_a_trap_on_one_rank(early, guests):
    code = f"""
        from mpi4py import MPI
        rank = MPI.COMM_WORLD.rank
        os.environ["H5ZWASM_NTHREADS"] = str(1 + 2 * rank)
        data = np.stack([runs(first, 1 << 19) for first in (0xBD, 1, 2, 3, 4, 5, 6, 7)])
        creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        if {early}:
            creation.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        options = dict(chunks=(2, 1 << 19), fillvalue=9, **h5zwasm.filter("faulty(fault=trap)"))
        with h5py.File("a.h5", "w", driver="mpio", comm=MPI.COMM_WORLD) as file:
            out = file.create_dataset("data", (10, 1 << 19), "u1", dcpl=creation, **options)
            mine = slice(5, 8) if rank else slice(0, 5)
            with out.collective:
                out[mine] = data[mine]
        with h5py.File("a.h5", driver="mpio", comm=MPI.COMM_WORLD) as file, file["data"].collective:
            assert (file["data"][:8] == data).all()
    """
    result = python(code, program=("mpiexec", "-n", 2, sys.executable))
    assert result.stderr.count("it trapped") == 1
    expected = np.tile(np.repeat(np.arange(4, dtype="u1"), 1 << 17), (10, 1))
    expected[:8, 0], expected[8:] = (POISON, *range(1, 8)), 9
    assert_same(read("a.h5"), expected)


def test_a_c_program_writes_and_reads_collectively(c_program):
    program = c_program("collective", "1.14", "-lhdf5", "-lmpi")
    words = h5zwasm.filter("delta|zstd")["compression_opts"]
    assert not run("mpiexec", "-n", 4, program, *words).stderr
    assert_same(read("a.h5"), np.arange(60_000, dtype="i4").reshape(200, 300))
    assert stored_size("a.h5") < 2000
