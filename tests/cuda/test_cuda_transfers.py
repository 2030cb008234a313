"""What crosses the bus and when, on the mock driver."""

import re

import pytest

from cuda_rig import ILLEGAL_ADDRESS, KERNELS, NOT_READY, OUT_OF_MEMORY, SOURCES
from harness import HDF5, ROOT, WHEELS_PYTHON, code_blocks, run

# Constant blocks are quick on the mock, and fill batches as well as any.
LARGE = """
        data = np.repeat(np.arange(64, dtype="f8"), 1 << 15).reshape(64, 128, 256)
        data[::16], chunks = waves((128, 256), "f8"), (1, 128, 256)
"""


def test_only_compressed_bytes_cross_and_small_chunks_share_launches(cuda):
    cuda.python("""
        data = waves((512, 512))
        # The CPU repeats a process's first batch.
        writing, reading = compare(data, (64, 64))
        assert writing["stage.quant.encode.calls"] == reading["stage.quant.decode.calls"] == 64

        writing, reading = compare(data, (64, 64))
        size = writing["encode.bytes_out"]
        assert writing["cuda.chunks_encoded"] == reading["cuda.chunks_decoded"] == 64
        assert size < data.nbytes / 3
        assert size <= writing["bytes down"] < size + 2000 and writing["bytes up"] < 50_000
        assert size - 2000 < reading["bytes up"] < size + 20_000 and reading["bytes down"] == 4 * 64
        # Cutting, constants, quant's five, assembly and two for checksums. Then quant's four, and
        # putting back.
        assert (writing["cuLaunchKernel"], reading["cuLaunchKernel"]) == (10, 5)
        assert writing["cuStreamQuery"] == reading["cuStreamQuery"] == 2
        assert (writing["cuMemcpyDtoHAsync_v2"], reading["cuMemcpyDtoHAsync_v2"]) == (3, 1)
        assert writing["stage.quant.encode.calls"] == reading["stage.quant.decode.calls"] == 0
        for again in writing, reading:
            assert again["cuMemAllocFromPoolAsync"] == again["cuMemHostAlloc"] == 0
            assert again["cuModuleLoadDataEx"] == 0
    """)


def test_chunks_that_follow_each_other_are_not_copied(cuda):
    cuda.python("""
        writing, reading = compare(waves((512, 512)), (64, 512))
        assert (writing["cuLaunchKernel"], reading["cuLaunchKernel"]) == (9, 4)
    """)


def test_the_cpu_repeats_one_batch_however_many_are_under_way(cuda):
    code = """
        writing, reading = compare(data + waves((128, 256), "f8"), chunks)
        assert writing["stage.quant.encode.calls"] == reading["stage.quant.decode.calls"] == 16
    """
    cuda.python(LARGE + code, H5ZWASM_NTHREADS=4)


def test_declined_chunks_cross_the_bus_together(cuda):
    cuda.python("""
        data = waves((60, 500), "f8")
        data[::3] *= 1e9
        compare(data, (1, 500))
        writing, reading = compare(data, (1, 500))
        assert writing["cuda.chunks_declined"] == reading["cuda.chunks_declined"] == 20
        assert (writing["cuStreamQuery"], reading["cuStreamQuery"]) <= (3, 4)
    """)


def test_views_regions_edges_and_unwritten_chunks(cuda):
    cuda.python("""
        random = np.random.default_rng(6)
        for case in range(40):
            rank, dtype = int(random.integers(1, 7)), random.choice(["u1", "i2", "f4", "f8"])
            shape = tuple(map(int, random.integers(2, [0, 300, 40, 14, 8, 6, 5][rank], rank)))
            chunks = tuple(int(random.integers(extent // 3 + 1, extent + 1)) for extent in shape)
            whole = waves(tuple(2 * extent for extent in shape), dtype)
            steps = random.choice([1, 1, 2, -1, -2], rank)
            offset = [int(random.integers(extent // 2 + 1)) for extent in shape]
            view = tuple(slice(None, None, int(step)) for step in steps)
            part = tuple(slice(int(random.integers(1, n - at + 1))) for n, at in zip(shape, offset))
            picks = [slice(random.integers(2), None, random.integers(1, 4)) for _ in shape]
            like = np.empty(shape, dtype)
            ours, theirs = (create(like, chunks, fillvalue=case % 3) for _ in range(2))
            source, out = cupy.asarray(whole), cupy.asarray(whole.T)
            # The second write meets old chunks.
            for start in [offset, [0] * rank]:
                h5zwasm.write(theirs, whole[view][part], start)
                with granted("all,require"):
                    h5zwasm.write(ours, source[view][part], start)
            ours, theirs = reopened(ours), reopened(theirs)
            assert stored(ours) == stored(theirs), case
            wanted = theirs[tuple(picks)]
            within = tuple(map(slice, wanted.shape))
            with granted("all,require"):
                h5zwasm.read(ours, tuple(picks), out.transpose()[view][within])
            whole[view][within] = wanted
            assert np.array_equal(out.get().T, whole), case
        counts = h5zwasm.counters()
        assert min(counts["cuda.chunks_encoded"], counts["cuda.chunks_decoded"]) > 50, counts
    """)


@pytest.mark.parametrize("threads", [1, 4])
def test_host_arrays_overlap_on_two_devices(cuda, threads):
    code = """
        compare(data[:32], chunks, place=np.array)
        writing, reading = compare(data, chunks, place=np.array)
        assert writing["cuda.chunks_encoded"] == reading["cuda.chunks_decoded"] == 64
        # Four batches, with two waits each.
        assert writing["cuStreamQuery"] == 8 and reading["cuStreamQuery"] <= 8
        assert data.nbytes < writing["bytes up"] < 1.01 * data.nbytes
        assert cupy.count("most busy streams") >= 2
        assert cupy.count("launches on the first device") == cupy.count("launches on others")

        before = cupy.count("launches on the first device")
        with granted([1]):
            h5zwasm.write(create(data, chunks), data[:16])
        assert cupy.count("launches on the first device") == before
        assert cupy.count("launches on others") > before
    """
    assert cuda.python(LARGE + code, MOCK_DEVICES=2, H5ZWASM_NTHREADS=threads) == ""


def test_the_plain_filter_offloads_large_chunks_only(cuda):
    code = """
        data = data[:16]
        for chunks, count in [(chunks, 0), (data.shape, 1)]:
            frames, values = on_cpu(data, chunks)
            with counting() as risen:
                dset = reopened(create(data, chunks, data=data))
                assert stored(dset) == frames and np.array_equal(dset[...], values)
            assert risen["cuda.chunks_encoded"] == risen["cuda.chunks_decoded"] == count
            assert (cupy.count("cuInit") > 0) == (count > 0)
        with counting() as risen:
            h5zwasm.write(create(data, (1, 128, 256)), data[:15])
        assert risen["cuLaunchKernel"] == 0
    """
    assert cuda.python(LARGE + code, H5ZWASM_CUDA=" Other, QUANT ") == ""


def test_device_arrays_serve_any_dataset_through_the_host(cuda):
    code = """
        data = waves((60, 50))
        file = h5py.File("any.h5", "w")
        options = [{}, {"compression": "gzip"}, h5zwasm.filter("auto"), h5zwasm.filter(QUANT)]
        options += [{**options[-1], "dtype": it} for it in [">f4", "f8"]]
        specs = ["quant(abs=0.01)", "quant(rel=1e-4,level=0)", QUANT + "|lz4"]
        options += map(h5zwasm.filter, specs)
        for name, option in enumerate(options):
            dset = file.create_dataset(str(name), data.shape, **{"dtype": "f4", **option})
            out = cupy.empty(data.shape[::-1], "f4")
            with granted(spec=QUANT):
                h5zwasm.write(dset, cupy.asarray(data, own_stream=False))
                h5zwasm.read(dset, out=out.transpose())
            assert np.abs(out.get().T - data).max() <= 0.01
        assert h5zwasm.counters()["cuda.chunks_encoded"] == len(stored(file["3"]))

        with granted():
            h5zwasm.write(file["4"], cupy.asarray(data.astype(">f4")))
        dset, source = file["3"], cupy.asarray(data, device=1)
        with granted(0):
            h5zwasm.write(dset, source)
        with granted("0,require"):
            fails("is on CUDA device 1, which is not granted", h5zwasm.write, dset, source)
        with granted("1,require"):
            fails("has another type", h5zwasm.write, file["5"], source)
            checked = create(data, data.shape, fletcher32=True)
            fails("only HDF5's own calls", h5zwasm.read, checked, out=source)
            # The array is on one device, and its stream on another.
            source.get()
            source.stream = cupy.asarray(data).stream
            h5zwasm.write(dset, source)
        h5zwasm.write(dset, source[:0])
        fails("only h5py can do this", h5zwasm.read, dset, [1, 2], source[:2])
        fails("has shape", h5zwasm.read, dset, 1, source)

        class Liar:
            __cuda_array_interface__ = data.__array_interface__
        fails("not on a CUDA device", h5zwasm.write, dset, Liar())
        Liar.__cuda_array_interface__ = {**source.__cuda_array_interface__, "strides": (800, 4)}
        fails("beyond its allocation", h5zwasm.write, dset, Liar())
    """
    log = cuda.python(code, MOCK_DEVICES=2, H5ZWASM_LOG="info")
    assert "runs on the CPU: it has no grant, such as H5ZWASM_CUDA=quant" in log
    assert "runs on the CPU: the numbers are big-endian" in log
    assert "the device array goes through host memory" in log


STEPS = "cuStreamCreate cuMemAllocFromPoolAsync cuMemHostAlloc cuModuleLoadDataEx"
STEPS += " cuLaunchKernel cuMemcpyDtoHAsync_v2"


@pytest.mark.parametrize(
    ("function", "result"),
    [*((it, OUT_OF_MEMORY) for it in STEPS.split()), ("cuStreamQuery", ILLEGAL_ADDRESS)],
)
def test_after_a_device_error_the_cpu_goes_on(cuda, function, result):
    code = f"""
        data = data[:32]
        frames, values = on_cpu(data, chunks)
        dset = create(data, chunks)
        cupy.fail("{function}", {result}, after=1)
        with granted():
            h5zwasm.write(dset, data)
            dset = reopened(dset, "r+")
            assert stored(dset) == frames and np.array_equal(h5zwasm.read(dset), values)
        assert h5zwasm.counters()["cuda.failures"] == 1 and cupy.count("pushed contexts") == 0
        with granted("all,require"):
            fails("CUDA is required", h5zwasm.write, dset, data)
            fails("{function} says", h5zwasm.read, dset)
        assert np.array_equal(reopened(dset)[...], values)
    """
    line = cuda.python(LARGE + code, H5ZWASM_NTHREADS=1).splitlines()[0]
    assert re.search(f"can't use CUDA.*{function} says", line)


def test_unusable_devices_are_passed_over(cuda):
    code = """
        cupy.fail("cuDevicePrimaryCtxRetain", 46, after=1)
        writing, reading = compare(data, chunks, place=np.array)
        assert writing["cuda.chunks_encoded"] == reading["cuda.chunks_decoded"] == 64
        with granted("0,require"):
            fails("older than Turing", create, data, chunks)
        assert cupy.count("launches on the first device") == 0
    """
    log = cuda.python(LARGE + code, MOCK_DEVICES=3, MOCK_OLD=0, H5ZWASM_NTHREADS=1)
    assert "warning" not in log


def test_after_a_reset_the_cpu_goes_on(cuda):
    code = """
        data = data[:16]
        compare(data, chunks, place=np.array)
        cupy.driver.cuDevicePrimaryCtxReset_v2(0)
        dset = create(data, chunks)
        with granted():
            h5zwasm.write(dset, data)
        assert stored(dset) == on_cpu(data, chunks)[0]
    """
    assert "the program has reset it" in cuda.python(LARGE + code)


def test_a_device_that_computes_wrongly_is_found_out(cuda):
    """These stand for faults of a driver's compiler."""
    quant = KERNELS["quant"].read_text().replace("= shared[slot];", "= shared[slot] + 1;")
    quant = quant.replace("<u32>(snapped.index);", "<u32>(snapped.index + 1);")
    code = """
        data = waves((64, 64))
        frames, values = on_cpu(data, (16, 64))
        dset, out = create(data, (16, 64)), cupy.asarray(data)
        with granted():
            h5zwasm.write(dset, out)
        assert stored(dset) == frames
        with granted("all,require"):
            fails("give other bytes", h5zwasm.read, dset, out=out)
    """
    assert "give other bytes" in cuda.python(code, [cuda.compile("wrong-quant", quant)])

    host = KERNELS["host"].read_text().replace("total ^= sum;", "total ^= sum + (start > 9999);")
    code = """
        compare(waves((16, 64)), (16, 64))
        fails("damaged", compare, waves((200, 200)), (200, 200))
    """
    cuda.python(code, [cuda.compile("wrong-host", host)])


def test_memory_is_capped_and_given_back(cuda):
    code = """
        compare(data[:16], chunks, place=np.array)
        assert cupy.count("device bytes") > 0
        for _ in range(300):
            time.sleep(0.1 * (cupy.count("device bytes") > 0))
        assert cupy.count("device bytes") == cupy.count("events") == 0
        # These would wait for the whole device, at a time that the program can't foresee.
        assert cupy.count("cuMemFree_v2") == cupy.count("cuMemFreeHost") == 0

        with granted("all,require"):
            fails("cap of 16 MiB", h5zwasm.write, create(data, data.shape), data)
    """
    cuda.python(LARGE + code, MOCK_BYTES=64 << 20)


def test_a_device_with_no_pools_works_and_frees_nothing_in_the_background(cuda):
    code = """
        cupy.fail("cuMemPoolCreate", 801)
        compare(data[:16], chunks, place=np.array)
        time.sleep(7)
        assert cupy.count("cuMemAlloc_v2") > 0 == cupy.count("cuMemFree_v2")
    """
    cuda.python(LARGE + code)


@pytest.mark.parametrize(("function", "threads"), [("Event", 1), ("Stream", 1), ("Stream", 4)])
def test_an_interrupt_ends_the_wait_for_a_kernel_that_hangs(cuda, function, threads):
    """The event stands behind the program's kernels, and the stream behind the compressor's."""
    code = f"""
        import signal
        frames, values = on_cpu(data, chunks)
        dset, source = create(data, chunks), cupy.asarray(data)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        cupy.fail("cu{function}Query", {NOT_READY})
        try:
            signal.alarm(1)
            with granted():
                h5zwasm.write(dset, source)
        except KeyboardInterrupt:
            cupy.fail("", 0)
        assert not stored(dset)
        with granted():
            if "{function}" == "Stream":
                fails("a kernel has not ended", h5zwasm.write, dset, source)
                source = data
            h5zwasm.write(dset, source)
        assert stored(reopened(dset)) == frames
    """
    cuda.python(LARGE + code, H5ZWASM_NTHREADS=threads, timeout=60)


def test_after_a_sticky_error_a_device_array_is_out_of_reach(cuda):
    cuda.python(f"""
        data = waves((64, 64))
        dset, source = create(data, (16, 64)), cupy.asarray(data)
        cupy.fail("cuStreamQuery", {ILLEGAL_ADDRESS})
        with granted():
            fails("the array is out of reach", h5zwasm.write, dset, source)
        assert not stored(reopened(dset))
    """)


def test_a_forked_child_uses_the_cpu(cuda):
    code = """
        data = data[:16]
        frames, _ = on_cpu(data, chunks)
        compare(data, chunks, place=np.array)
        if os.fork() == 0:
            dset = create(data, chunks)
            with granted():
                h5zwasm.write(dset, data)
            with granted("all,require"):
                fails("forked", h5zwasm.read, dset)
            os._exit(7 if stored(dset) == frames else 1)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
    """
    assert "start workers with the spawn method" in cuda.python(LARGE + code)


def test_the_gds_driver_gets_device_pointers_where_that_is_safe(cuda):
    prefix = HDF5["1.14"]
    libraries = (
        f"-L{prefix}/lib",
        f"-Wl,-rpath,{prefix}/lib",
        "-lhdf5",
        cuda.folder / "libcuda.so",
    )
    gds = cuda.link("gds.so", SOURCES / "gds.c", "-std=gnu2x", f"-I{prefix}/include", *libraries)
    code = f"""
        import ctypes
        from h5py import h5d, h5f, h5p
        gds, data = ctypes.CDLL("{gds}"), waves((200, 200))
        writes = ctypes.c_long.in_dll(gds, "mock_device_writes")
        frames, _ = on_cpu(data, (50, 200))
        compare(data, (50, 200))
        for case, wanted in [("gds", 4), ("paged", 0), ("early", 0), ("sec2", 0)]:
            kinds = h5p.FILE_CREATE, h5p.FILE_ACCESS, h5p.DATASET_CREATE
            creation, access, dcpl = map(h5p.create, kinds)
            assert case == "sec2" or gds.mock_use_gds(ctypes.c_int64(access.id)) == 0
            if case == "paged":
                creation.set_file_space_strategy(h5f.FSPACE_STRATEGY_PAGE, False, 1)
                access.set_page_buffer_size(1 << 20)
            if case == "early":
                dcpl.set_alloc_time(h5d.ALLOC_TIME_EARLY)
            file = h5py.File(h5f.create(f"{{case}}.h5".encode(), fcpl=creation, fapl=access))
            dset, writes.value = create(data, (50, 200), file=file, dcpl=dcpl), 0
            with granted("all,require"), counting() as risen:
                h5zwasm.write(dset, cupy.asarray(data))
            assert writes.value == wanted and (risen["bytes down"] < 100) == (wanted > 0), case
            assert stored(reopened(dset)) == frames
    """
    log = cuda.python(code, H5ZWASM_LOG="info")
    assert "as the file has a page buffer" in log
    assert "allocation is not incremental" in log


def test_the_c_api(cuda, c_program):
    ours = (f"-L{ROOT}/dist/lib", f"-Wl,-rpath,{ROOT}/dist/lib", "-lh5zwasm", "-lhdf5")
    program = c_program("device", "2.2", *ours, *cuda.flags())
    assert (
        "cuda.chunks_decoded 4\ncuda.chunks_encoded 4\n" in run(program, **cuda.variables()).stdout
    )


def test_the_manuals_example(cuda):
    (example,) = code_blocks("docs/cuda.md", "python")
    start = "field = cupy.asarray(waves((4, 64, 64)))\n"
    cuda.python(start + example + 'assert h5zwasm.counters()["cuda.chunks_decoded"] > 0')


def test_the_bundle_runs_by_itself(cuda, tmp_path):
    run(ROOT / "dev", "gpu-bundle", "bundle", timeout=590)
    assert sum(path.stat().st_size for path in (tmp_path / "bundle").rglob("*")) < 60e6
    alone = {**cuda.variables(), "PYTHONPATH": cuda.folder, "HDF5_PLUGIN_PATH": None, "PATH": ""}
    check = (WHEELS_PYTHON, "bundle/check.py", "--mib=4", "--repeats=1", "--only")
    said = run(*check, "arrays", "torch", "speed", "cpu", timeout=400, **alone).stdout
    assert said.count("ok      arrays: ") > 20
    assert "skipped torch" in said
    assert re.search(r"a whole call, .*: write .* times", said)
    assert re.search(r"auto: .*\n +1 threads: write", said)

    # A case that fails hides no other.
    failed = run(*check, "arrays", status=1, MOCK_OLD=0, **alone).stdout
    assert re.search("FAILED  arrays: u1: .*older than Turing", failed)
    assert "ok      arrays: quant(abs=0.01), through the host" in failed
