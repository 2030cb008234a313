"""Groups of real MPI ranks. A serial reader that has no MPI checks each file."""

import os
import shutil
import sys
import textwrap
from pathlib import Path

import h5py
import numpy as np
import pytest

from harness import (
    CLI,
    FAULTY,
    HDF5,
    PRELUDE,
    ROOT,
    WHEELS_PYTHON,
    code_blocks,
    plain_python,
    python,
    run,
    stored_chunks,
)

MPICH, OPEN_MPI = HDF5["1.14"], ROOT / ".dev" / "openmpi"
RANKS = FAULTY.with_name("ranks.wasm")
OURS = (f"-I{ROOT}/dist/include", f"-L{ROOT}/dist/lib", f"-Wl,-rpath,{ROOT}/dist/lib", "-lh5zwasm")
COMPILERS = dict.fromkeys(("MPICH_CC", "OMPI_CC"), os.environ.get("CC", "cc"))
DATA = """
y, x = np.mgrid[:320, :96]
data = (np.sin(x / 11) * np.cos(y / 17) + (x * y % 7) / 90).astype("f4")
"""
ON_RANKS = f"""{PRELUDE}{DATA}
import time
from mpi4py import MPI
world, rank = MPI.COMM_WORLD, MPI.COMM_WORLD.rank
def count(name): return h5zwasm.counters().get(name, 0)
def create(file, spec, shape=data.shape, **more):
    more.update(chunks=(64, 96), maxshape=(None, 96), **h5zwasm.filter(spec))
    return file.create_dataset("data", shape, "f4", **more)
def put(out, start, stop):
    '''A collective write, in which this rank may have nothing.'''
    space, part = out.id.get_space(), np.ascontiguousarray(data[start:stop])
    memory = h5py.h5s.create_simple(part.shape)
    space.select_hyperslab((start, 0), part.shape) if part.size else space.select_none()
    transfer = h5py.h5p.create(h5py.h5p.DATASET_XFER)
    transfer.set_dxpl_mpio(h5py.h5fd.MPIO_COLLECTIVE)
    out.id.write(memory, space, part, dxpl=transfer)
"""


@pytest.fixture(autouse=True)
def _ranks(guests):
    shutil.copy(RANKS, guests)


def on_ranks(size, code, **variables):
    # With mpi4py's runner, a failed assertion ends all ranks.
    program = ("mpiexec", "-n", size, sys.executable, "-m", "mpi4py")
    return python(code, prelude=ON_RANKS, program=program, **{"H5ZWASM_NTHREADS": 1, **variables})


def check_serially(bound=0.0):
    code = f"""{DATA}
back = h5py.File("a.h5")["data"][...]
assert back.shape == data.shape and abs(back - data).max() <= {bound}
assert not h5py.get_config().mpi and "libmpi" not in open("/proc/self/maps").read()
"""
    plain_python(code, program=(WHEELS_PYTHON,))


@pytest.mark.parametrize("early", [False, True], ids=["incremental", "early allocation"])
@pytest.mark.parametrize(
    "cuts", [(0, 192, 192, 256, 320), (0, 50, 100, 110, 320)], ids=["an idle rank", "shared chunks"]
)
def test_the_plain_filter_on_four_ranks(cuts, early):
    code = f"""
        creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        if {early}:
            creation.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        h5zwasm.set_resources(nthreads=1 + rank)
        with h5py.File("a.h5", "w", driver="mpio", comm=world) as file:
            put(create(file, "ranks(child=[auto])", dcpl=creation), *{cuts}[rank : rank + 2])
        with h5py.File("a.h5", driver="mpio", comm=world) as file, file["data"].collective:
            assert (file["data"][rank::4] == data[rank::4]).all()
        assert "libh5zwasm_mpi" not in open("/proc/self/maps").read()
    """
    assert not on_ranks(4, code).stderr
    check_serially()


def test_appending_with_another_number_of_ranks():
    first = """
        with h5py.File("a.h5", "w", driver="mpio", comm=world) as file:
            put(create(file, "quant(abs=0.01)", (140, 96)), 35 * rank, 35 * rank + 35)
    """
    second = """
        with h5py.File("a.h5", "a", driver="mpio", comm=world) as file:
            file["data"].resize(320, 0)
            put(file["data"], 140 + 60 * rank, 200 + 60 * rank)
    """
    assert not on_ranks(4, first).stderr + on_ranks(3, second).stderr
    check_serially(0.01)


@pytest.mark.parametrize("cut", [192, 100, 320], ids=["uneven", "a shared chunk", "an idle group"])
def test_two_groups_of_two_write_one_parallel_file(cut):
    code = f"""
        team, leaders = world.Split(rank // 2), world.Split(rank % 2)
        with h5zwasm.mpi.group(team) as group:
            assert group.is_leader == (rank % 2 == 0)
            if group.is_leader:
                with h5py.File("a.h5", "w", driver="mpio", comm=leaders) as file:
                    put(create(file, "opt(abs=0.01)"), *(0, {cut}, 320)[leaders.rank :][:2])
        assert len(set(team.allgather(count("mpi.calls")))) == 1
        assert world.allreduce(count("mpi.calls")) == 2 * 5
    """
    assert not on_ranks(4, code).stderr
    check_serially(0.01)


@pytest.mark.parametrize("spec", ["opt(metric=[dssim(min=0.99)])", "tournament(to=5)"])
def test_metrics_and_the_c_example_write_the_same_on_any_ranks(spec, guests):
    if "tournament" in spec:
        shutil.copytree(ROOT / "examples" / "tournament", "example")
        run(CLI, "build", "example", "--", "-Werror", timeout=300)
        run(CLI, "install", "example/tournament.wasm", "--to", guests, timeout=300)
    code = f"""
        with h5zwasm.mpi.group(world, nthreads=2) as group:
            if group.is_leader:
                with h5py.File("a.h5", "w") as file:
                    create(file, "{spec}")[...] = data
        assert count("mpi.calls") == 5 or world.size == 1
    """
    results = []
    for size in (1, 3):
        assert not on_ranks(size, code).stderr
        results.append(stored_chunks("a.h5"))
    assert results[0] == results[1]
    assert sum(map(len, results[0])) < 320 * 96 * 4
    check_serially(0.1 * ("opt" in spec))


@pytest.mark.parametrize("write", ["out[...] = data", "h5zwasm.write(out, data)"])
def test_all_chunks_of_a_serial_leader_reach_its_group(write):
    code = f"""
        with h5zwasm.mpi.group(world, nthreads=2) as group:
            if group.is_leader:
                file = h5py.File("a.h5", "w")
                out = create(file, "ranks")
                {write}
        assert count("mpi.calls") == 5
        if group.is_leader:
            out[:3] = 0
            out[:3] = data[:3]
            file.close()
        assert count("mpi.calls") == 5
    """
    assert not on_ranks(4, code).stderr
    check_serially()


def test_a_nested_split():
    code = """
        with h5zwasm.mpi.group(world, {"/ranks:distributed:n_worker_groups": 2}) as group:
            if group.is_leader:
                with h5py.File("a.h5", "w") as file:
                    create(file, "ranks(say=true, child=[ranks(say=true)])")[...] = data
        assert count("mpi.calls") == 2 * 5
    """
    said = on_ranks(4, code).stderr
    for rank in range(4):
        assert f"{rank} of 4 in {rank // 2} of 2" in said
        assert f"{rank % 2} of 2 in {rank % 2} of 2" in said
    check_serially()


@pytest.mark.parametrize("share", [1, 3])
def test_a_child_has_its_share_of_threads_on_every_rank(share):
    code = f"""
        from pathlib import Path
        settings = {{"/ranks/child:pressio:nthreads": {share}}}
        with h5zwasm.mpi.group(world, settings, nthreads=5):
            assert rank or compresses("ranks(child=[jobs(child=[lz4], count=9)])", healthy)
        time.sleep(0.2)
        names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
        assert 1 + names.count("h5zwasm-worker\\n") == {share}, names
    """
    assert not on_ranks(2, code).stderr


def test_a_communicator_for_one_node():
    code = """
        spec = "best(a=[ranks], b=[ranks(child=[zstd])])"
        with h5zwasm.resources({"/best/b:distributed:mpi_comm": world}, nthreads=3, spec=spec):
            assert h5zwasm.get_resource("/best/b/ranks:distributed:mpi_comm", spec=spec) == 2
            assert h5zwasm.get_resource("/best/a:distributed:mpi_comm", spec=spec) == 1
            assert rank or compresses(spec, healthy)
        assert count("mpi.calls") == 1
    """
    assert not on_ranks(2, code).stderr


def test_opt_writes_the_same_chunks_on_any_ranks_and_threads():
    code = """
        cases = [(1, 1, 1), (1, 2, 1), (2, 1, 2), (4, 1, 4), (4, 2, 4), (4, 2, 3)]
        for size, threads, groups in cases:
            team = world.Split(rank // size)
            with h5zwasm.mpi.group(team, nthreads=threads, n_worker_groups=groups):
                if rank == 0:
                    with h5py.File(f"{size}-{threads}-{groups}.h5", "w") as file:
                        create(file, "opt(psnr=55, ks=0.05, a=[quant], b=[zfp])")[...] = data
        assert count("stage.zfp.encode.calls") > 0
    """
    assert not on_ranks(4, code).stderr
    files = [stored_chunks(path) for path in Path().glob("*.h5")]
    assert files == 6 * files[:1]


@pytest.mark.parametrize("groups", [4, 2])
def test_a_fault_on_one_rank_is_an_error_on_all_and_the_next_chunk_works(groups):
    faults = {
        "trap": "a rank gives up",
        "loop": "time limit",
        "refuse": "a rank refuses",
        "leave": "returns",
        "mismatch": "broadcasts from rank 0",
    }
    code = f"""
        faults = {list(faults)} + ["other-child"] * ({groups} < 4)
        with h5zwasm.mpi.group(world, n_worker_groups={groups}) as group:
            for fault in faults if group.is_leader else []:
                for on in (0, 3):
                    spec = f"ranks(fault={{fault}}, on={{on}}, child=[zstd])"
                    assert not compresses(spec, poisoned) and compresses(spec, healthy)
        assert count("mpi.failures") == 2 * len(faults)
    """
    said = on_ranks(4, code, H5ZWASM_TIMEOUT=0.5).stderr
    assert all(message in said for message in faults.values())


def test_a_rank_with_another_or_no_component(guests, tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "ranks.wasm").write_bytes(RANKS.read_bytes() + b"\0\2\1x")
    for folder, message in (("other", "not the same as the leader's"), ("none", "on rank 1 of 2")):
        code = f"""
            if rank:
                os.environ["H5ZWASM_PATH"] = os.path.abspath("{folder}")
            with h5zwasm.mpi.group(world) as group:
                assert rank or (not compresses("ranks", healthy) and compresses("lz4", healthy))
        """
        assert message in on_ranks(2, code).stderr


def test_a_decoder_from_a_file_gets_no_ranks(guests):
    # Only a trusted compressor can store what it then fails to decode.
    shutil.move(guests / "ranks.wasm", "ranks.wasm")
    run(CLI, "trust", "ranks", H5ZWASM_PATH=Path.cwd())
    writing = f"""{DATA}
with h5py.File("a.h5", "w") as file:
    for name, fault in (("data", ""), ("borrows", "fault=borrow,")):
        spec = f"ranks({{fault}} child=[opt(abs=0.01)])"
        file.create_dataset(name, data=data, chunks=(64, 96), **h5zwasm.filter(spec))
    h5zwasm.embed(file)
"""
    python(writing, H5ZWASM_PATH=Path.cwd())
    code = """
        import pytest
        with h5zwasm.mpi.group(world) as group:
            if group.is_leader:
                with h5py.File("a.h5", "a") as file:
                    assert abs(h5zwasm.read(file["data"]) - data).max() <= 0.01
                    with pytest.raises(h5zwasm.Error, match="its children can only decode"):
                        h5zwasm.read(file["borrows"])
                    file["data"][:64] = data[:64]
        assert count("mpi.calls") == 0 and count("encode.fallbacks") == group.is_leader
    """
    assert "`ranks` is not installed" in on_ranks(2, code, H5ZWASM_EMBEDDED="allow").stderr


def test_waiting_ranks_sleep():
    code = """
        with h5zwasm.mpi.group(world) as group:
            start = time.process_time()
            time.sleep(3 * group.is_leader)
        assert time.process_time() - start < 1
    """
    on_ranks(2, code)


def test_a_leader_goes_on_alone_where_it_must():
    code = """
        from concurrent.futures import ThreadPoolExecutor
        h5zwasm.set_resources({"distributed:mpi_comm": world})
        if rank == 0:
            assert ThreadPoolExecutor().submit(compresses, "ranks", healthy).result()
            # The other rank waits in a barrier, and doesn't serve.
            assert compresses("ranks", healthy)
        world.Barrier()
        assert count("mpi.calls") == 0
    """
    assert on_ranks(2, code).stderr.count("are not serving") == 1


def test_an_exception_on_the_leader_frees_the_others():
    code = """
        try:
            with h5zwasm.mpi.group(world) as group:
                assert not group.is_leader
        except AssertionError:
            print("raised")
        world.Barrier()
    """
    assert on_ranks(3, code).stdout == "raised\n"


def test_wrong_communicators_and_a_missing_library():
    code = """
        import pytest
        for comm, kind, message in [
            (5, TypeError, "mpi4py communicator"),
            (world, h5zwasm.Error, "can't load libh5zwasm_mpi.so.*docs/mpi.md"),
        ]:
            with pytest.raises(kind, match=message), h5zwasm.mpi.group(comm):
                pass
    """
    on_ranks(1, code, H5ZWASM_MPI_LIBRARY="absent.so")


@pytest.mark.parametrize("prefix", [MPICH, OPEN_MPI], ids=["MPICH", "Open MPI"])
def test_c_programs_end_in_any_order(prefix):
    source = ROOT / "tests" / "clients" / "group.c"
    flags = ("-Wall", "-Werror", f"-Wl,--allow-shlib-undefined,-rpath,{prefix}/lib", "-lm")
    run(prefix / "bin" / "mpicc", source, "-o", "group", *OURS, *flags, "-pthread", **COMPILERS)
    launch, library = [prefix / "bin" / "mpiexec", "-n", 3], None
    if prefix == OPEN_MPI:
        launch += ["--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,sm"]
        library = ROOT / "target" / "openmpi" / "libh5zwasm_mpi.so"
    # With `ranks`, some gather an empty slice, whose address is Open MPI's MPI_IN_PLACE.
    cases = [(ending, "opt(psnr=60)") for ending in ("orderly", "late", "never", "thread")]
    for case in (*cases, ("orderly", "ranks")):
        result = run(*launch, "./group", *case, H5ZWASM_MPI_LIBRARY=library)
        assert result.stdout.count("done") == 3
        assert "h5zwasm: warning" not in result.stderr
    other = ROOT / ("dist/lib" if library else "target/openmpi") / "libh5zwasm_mpi.so"
    both = {
        "H5ZWASM_MPI_LIBRARY": other,
        "LD_LIBRARY_PATH": f"{prefix}/lib:{MPICH}/lib:{OPEN_MPI}/lib",
    }
    refused = run(*launch, "./group", *cases[0], status=None, **both)
    assert refused.returncode
    assert "libh5zwasm_mpi.so was built for" in refused.stderr


@pytest.mark.parametrize(
    ("compiler", "start", "message"),
    [("mpicc_abi", "init", "standard ABI"), ("mpicc", "session", "MPI_Session_init")],
)
def test_an_mpi_that_cannot_be_served_is_refused_by_name(compiler, start, message):
    source = ROOT / "tests" / "clients" / "refused_group.c"
    flags = ("-Wall", "-Werror", f"-Wl,--allow-shlib-undefined,-rpath,{MPICH}/lib")
    run(MPICH / "bin" / compiler, source, "-o", "refused", *OURS, *flags, **COMPILERS)
    assert run(MPICH / "bin" / "mpiexec", "-n", 2, "./refused", start).stdout.count(message) == 4


@pytest.mark.parametrize("language", ["python", "c", "fortran"])
def test_the_manuals_programs(language):
    (code,) = code_blocks("docs/mpi.md", language)
    source = Path({"python": "program.py", "c": "program.c", "fortran": "program.f90"}[language])
    source.write_text(textwrap.dedent(code))
    program, lenient = ["./a.out"], f"-Wl,--allow-shlib-undefined,-rpath,{MPICH}/lib"
    if language == "c":
        run("mpicc", source, *OURS, "-lhdf5", "-lm", lenient, **COMPILERS)
    elif language == "fortran":
        module = ROOT / "dist" / "include" / "h5zwasm.f90"
        run("mpifort", module, source, *OURS, "-lhdf5_fortran", lenient)
    else:
        program = [sys.executable, source]
    assert not run("mpiexec", "-n", 4, *program, PYTHONPATH=ROOT / "python").stderr
    plane, y, x = np.indices((2, 256, 256))
    with h5py.File("out.h5") as file:
        error = file["field"][...] - np.sin(x / 20 + plane) * np.cos(y / 30)
    assert 60 <= 20 * np.log10(2 / np.sqrt(np.mean(error**2))) < 61


def test_validate_runs_a_collective_compressor_on_ranks():
    np.save("block.npy", np.arange(999, dtype="u2"))
    command = (CLI, "validate", RANKS, "--replay", "block.npy", "--spec")
    assert "on 2, 3 and 4 ranks" in run(*command, "ranks").stdout
    assert "on 2 ranks it gives other bytes" in run(*command, "ranks(fault=tell)", status=1).stdout
    np.save("block.npy", np.arange(0xBD, 0xFF, dtype="u1"))
    assert "don't match" in run(*command, "ranks(fault=mismatch, on=1)", status=1).stdout
