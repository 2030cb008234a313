"""The kernels assemble for real GPUs, and on the mock driver give the CPU's bytes."""

import re

import pytest

from cuda_rig import CUDA, INTERPRETING, KERNELS
from harness import CLI, PLUGIN, run, shared_file


def ptx_in(path):
    """The text that a built file carries."""
    (text,) = re.findall(rb"\.version \d+\.\d+\n\.target sm_[\t\n -~]*\n}\n", path.read_bytes())
    return text.decode()


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("c") / "mine"
    run(CLI, "new", folder, "--lang", "cuda")
    assert "warning" not in run(CLI, "build", folder, timeout=590).stderr
    return folder


@pytest.mark.parametrize("name", ["libh5zwasm.so", "quant.wasm", "mine.wasm"])
def test_shipped_ptx_assembles_with_no_fused_operation(name, tmp_path, request):
    folder = request.getfixturevalue("template") if name == "mine.wasm" else PLUGIN
    ptx = ptx_in(folder / name)
    # Only an operation that names its rounding is safe from being fused later.
    assert not re.search(r"\b(fma|mad)(\.\w+)*\.f\d+|\b(add|sub|mul)\.f\d+|\.approx|\.ftz", ptx)
    assert name != "quant.wasm" or "mul.rn.f32" in ptx
    (tmp_path / "kernels.ptx").write_text(ptx)
    for target in ["sm_80", "sm_90"]:
        report = run(CUDA / "bin" / "ptxas", "-v", f"-arch={target}", "kernels.ptx").stderr
        assert report.count("Compiling entry function") == ptx.count(".entry") >= 2


def test_quant_matches_for_every_type(cuda):
    cuda.python("""
        random = np.random.default_rng(1)
        for dtype in map(np.dtype, "u1 i1 u2 i2 u4 i4 u8 i8 f2 f4 f8".split()):
            data = waves((40, 70), dtype, 20) - dtype.type(0 if dtype.kind == "u" else 30)
            bits = random.integers(0, 256, (2, 70 * dtype.itemsize), "u1").view(dtype)
            if dtype.kind == "f":
                limits, bounds = np.finfo(dtype), [1e-30, 1e-6, 0.01, 0.25, 3000, 1e300]
                data[5, :6] = limits.max, limits.min, limits.smallest_subnormal, -0.0, np.inf, 0.75
            else:
                limits, bounds = np.iinfo(dtype), [0.5, 1, 7, 1e4, 1e18, 1e30]
                data[5, :4] = limits.max, limits.min, limits.max - 1, limits.min + 1
            data[30:32] = bits
            on_device = 0
            for bound in bounds:
                for fill in [{}, {"fillvalue": data[12, 12]}]:
                    spec = f"quant(abs={bound},level=0)"
                    writing, reading = compare(data, (10, 70), spec, **fill)
                    assert writing["cuda.failures"] == reading["cuda.failures"] == 0
                    assert reading["cuda.chunks_decoded"] >= writing["cuda.chunks_encoded"]
                    on_device += writing["cuda.chunks_encoded"]
            assert on_device >= 28, (dtype, on_device)
    """)


def test_quant_matches_for_every_shape(cuda):
    cuda.python("""
        shapes = [(1,), (2,), (31,), (33,), (5000,), (3000, 3), (3, 3000), (600, 40), (300, 1, 7)]
        shapes += [(9, 11, 13), (2, 700, 5), (5, 6, 7, 8), (3, 4, 2, 5, 6, 7), (1, 1, 64, 1)]
        # Several blocks, of two shapes.
        shapes += [(351, 300)]
        for shape in shapes:
            writing, reading = compare(waves(shape), shape)
            assert writing["cuda.chunks_encoded"] == reading["cuda.chunks_decoded"] == 1, shape
        # Each of these is best predicted along other axes.
        noise = np.random.default_rng(2).normal(0, 50, (12, 20, 33)).astype("f4")
        for rough in [noise[:1], noise[:, :1], noise[..., :1], noise[:1] + noise[:, :1]]:
            compare(rough + np.zeros_like(noise), noise.shape)
    """)


def test_quant_matches_around_exact_values(cuda):
    cuda.python("""
        random, shape = np.random.default_rng(3), (100, 200)
        specials = np.array([np.nan, -1e34, np.inf, 1e30, -999, -999, -999], "f4")
        for runs, longest in [(1, 1), (3, 9000), (40, 700), (3000, 3), (5000, 1)]:
            data = waves(shape)
            flat = data.reshape(-1)
            for start in [0, flat.size - 1, *random.integers(0, flat.size, runs)]:
                flat[start : start + random.integers(1, longest + 1)] = random.choice(specials)
            writing, reading = compare(data, shape, fillvalue=-999)
            assert writing["cuda.chunks_encoded"] == reading["cuda.chunks_decoded"] == 1
    """)


def test_blocks_that_are_constant_raw_or_declined(cuda):
    cuda.python("""
        random = np.random.default_rng(4)
        data = waves((6, 4000))
        data[0], data[1] = 5, np.nan
        data[2, :-1] = 5
        data[3] = random.uniform(-40_000, 40_000, 4000) + np.where(np.arange(4000) % 4, 0, np.nan)
        data[4] = random.uniform(1e30, 1e31, 4000)
        writing, _ = compare(data, (1, 4000))
        assert (writing["cuda.chunks_encoded"], writing["cuda.chunks_declined"]) == (5, 1)
        writing, reading = compare(random.integers(0, 256, (3, 999), "u1"), (1, 999))
        assert writing["cuda.chunks_encoded"] == reading["cuda.chunks_decoded"] == 3
        assert writing["encode.bytes_out"] > writing["encode.bytes_in"]
        # These indices pass 32 bits.
        writing, reading = compare(waves((2, 500), "f8", 1e9), (1, 500))
        assert writing["cuda.chunks_declined"] == reading["cuda.chunks_declined"] == 2
    """)


def test_real_arrays_match(cuda):
    manifest = shared_file("arrays/manifest.json")
    cuda.python(f"""
        import json, pathlib
        manifest = pathlib.Path("{manifest}")
        for entry in json.loads(manifest.read_text()):
            data, chunks = np.load(manifest.with_name(entry["file"])), tuple(entry["chunks"])
            data = data[(slice(chunks[0]), *map(slice, chunks[1:]))]
            valid = data[np.abs(data.astype("f8")) < 1e30].astype("f8")
            spec = f"quant(abs={{1e-3 * np.ptp(valid)}},level=0)"
            writing, reading = compare(data, data.shape, spec)
            assert writing["cuda.chunks_encoded"] == reading["cuda.chunks_decoded"] == 1, entry
    """)


def test_forged_streams_decode_as_on_the_cpu_or_fail(cuda):
    """The frames' checksums are mended, so that the damage reaches the kernel."""
    cuda.python("""
        from second_reader import crc
        random = np.random.default_rng(5)
        for dtype in ["f4", "f2", "i2", "u4", "u8"]:
            data = waves((8, 40), dtype)
            data[2, 5:9] = data[5, 1] = data[7, 30:] = 99
            dset = create(data, data.shape, fillvalue=99)
            dset[...] = data
            ((_, frame),) = stored(dset).values()
            out = cupy.asarray(data)
            for at in [*range(8, 48), *random.integers(48, len(frame) - 4, 10)]:
                forged = bytearray(frame[:-4])
                forged[at] ^= 1 << int(random.integers(8))
                dset.id.write_direct_chunk((0, 0), forged + crc(forged))
                outcomes = []
                for devices in ["none", "all,require"]:
                    try:
                        with granted(devices):
                            outcomes.append(h5zwasm.read(dset, out=out).get().tobytes())
                    except OSError as error:
                        outcomes.append(str(error))
                assert outcomes[0] == outcomes[1], (dtype, at)
        counts = h5zwasm.counters()
        assert counts["cuda.chunks_decoded"] > 50 and counts["cuda.chunks_declined"] > 20
    """)


def test_the_template_is_valid_and_runs_on_both(template, cuda, plugin_copy):
    run(CLI, "validate", template / "mine.wasm", timeout=400)
    code = """
        for data in [waves((9, 9), "f8"), waves((50, 300), "i4", 1000), waves((700, 100), "u8")]:
            data[:7] = 3
            for chunks in [(7, data.shape[1]), data.shape]:
                writing, reading = compare(data, chunks, "mine")
                assert writing["cuda.chunks_encoded"] == reading["cuda.chunks_decoded"] > 0
                assert on_cpu(data, chunks, "mine")[1].tobytes() == data.tobytes()
        print(writing["stage.mine.encode.calls"], file=sys.stderr)
    """
    # Until it is trusted, the CPU checks each frame.
    assert cuda.python(code, H5ZWASM_PATH=template) == "4\n"
    run(CLI, "trust", template / "mine.wasm")
    assert cuda.python(code, H5ZWASM_PATH=template) == "0\n"


def test_the_templates_ptx_has_no_race_or_bad_access(template, cuda):
    code = """
        interpreted(waves((50, 30), "i4", 1000), (25, 30), "mine")
        assert {"encode_blocks", "decode_blocks"} <= set(device.instructions)
    """
    cuda.python(INTERPRETING + code, H5ZWASM_PATH=template)


def test_a_guarantee_that_the_host_keeps_takes_the_work_to_the_cpu(template, cuda, tmp_path):
    run(CLI, "new", "lossy", "--lang", "cuda")
    (source,) = (tmp_path / "lossy").glob("*.cpp")
    declared = "h5zw_trait(H5ZW_TRAIT_DEVICE);"
    source.write_text(source.read_text().replace(declared, f'{declared} h5zw_trait("lossy");'))
    run(CLI, "build", "lossy", timeout=590)
    code = """
        data = waves((20, 30))
        data[3], data[4], data[5] = 0, -1, -2
        kept = {
            "lossy": "its NaNs, infinities and zeros",
            "lossy(fill=-1)": "its fill value",
            "quant(level=0,pw_rel=0.01)": "`pw_rel`",
            "quant(level=0,digits=3)": "`digits`",
            "quant(level=0,abs=0.01,threshold=30)": "thresholds",
            "quant(level=0,abs=0.01,fill='-1,-2')": "several fill values",
            "quant(level=0,rel=0.01)": "`rel`",
        }
        for spec, reason in kept.items():
            dset, name = create(data, (10, 30), spec), spec.split("(")[0]
            with granted("all,require", name):
                fails(reason, h5zwasm.write, dset, cupy.asarray(data))
            with granted("all", name):
                h5zwasm.write(dset, cupy.asarray(data))
                out = h5zwasm.read(dset, out=cupy.empty(data.shape, "f4"))
            frames, values = on_cpu(data, (10, 30), spec)
            assert stored(dset) == frames and np.array_equal(out.get(), values), spec
        assert "cuda.chunks_encoded" not in h5zwasm.counters()
    """
    cuda.python(code, H5ZWASM_PATH=tmp_path / "lossy")


def test_kernels_that_differ_from_the_cpu_cost_no_data(template, cuda, tmp_path):
    source = KERNELS["template"].read_text()
    wrong = source.replace("row[at] = values[", "row[at] = 1 + values[")
    wrong = wrong.replace("varies ? row[at]", "varies ? 1 + row[at]")
    (tmp_path / "mine.wasm").write_bytes((template / "mine.wasm").read_bytes())
    code = """
        data = waves((50, 300), "i4", 1000)
        dset, out = create(data, (10, 300), "mine"), cupy.empty(data.shape, "i4")
        with granted(name="mine"), counting() as risen:
            h5zwasm.read(reopened(create(data, (10, 300), "mine", data=data)), out=out)
            h5zwasm.write(dset, cupy.asarray(data))
        assert risen["cuda.chunks_declined"] == 5 and risen["cuda.chunks_encoded"] == 0
        assert np.array_equal(out.get(), data) and np.array_equal(reopened(dset)[...], data)
    """
    log = cuda.python(code, [cuda.compile("wrong", wrong)], H5ZWASM_PATH=tmp_path)
    assert "the kernels of `mine` give other bytes than its code for the CPU" in log


def test_build_names_a_fault_in_the_kernels_and_a_missing_nvrtc(tmp_path):
    run(CLI, "new", "mine", "--lang", "cuda")
    said = run(CLI, "build", "mine", status=1, H5ZWASM_NVRTC="/no/such.so")
    assert "H5ZWASM_NVRTC names /no/such.so" in said.stderr
    (tmp_path / "mine" / "kernels.cu").write_text("\n__global__ void broken() { nothing(); }\n")
    said = run(CLI, "build", "mine", status=1)
    assert re.search(r"kernels\.cu\(2\).*nothing", said.stderr)
