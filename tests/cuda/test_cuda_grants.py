"""Who gets a device, and what the host checks of those who do. Most run on the mock driver."""

import ctypes.util
import re
import shutil

import pytest

from harness import CLI, FAULTY, python, run

ACT = """
        def act(name, compressor="offload"):
            h5zwasm.encode(f"{compressor}(act={name})", np.arange(4096).astype("u1"))
"""


@pytest.fixture
def offload(guests):
    """The test guest, and a twin with another hash."""
    wasm = shutil.copy(FAULTY.with_name("offload.wasm"), guests)
    with open(wasm, "rb") as file:
        (guests / "twin.wasm").write_bytes(file.read() + b"\0\2\1x")


def said(log):
    return [line.split("says: ", 1)[1] for line in log.splitlines() if "` says: " in line]


def test_only_a_named_compressor_gets_devices(cuda, offload):
    code = """
        act("count")
        assert cupy.count("cuInit") == 0
        with granted("1", "offload"):
            act("count")
        with granted(name="best"):
            h5zwasm.encode("best(a=[offload(act=count)],b=[lz4])", np.arange(99))
        with h5zwasm.resources({"/best/a/offload:cuda:devices": [1, 0]}):
            h5zwasm.encode("best(a=[offload(act=count)],b=[lz4])", np.arange(99))
        with h5zwasm.resources({"cuda:devices": "all"}, spec="offload(act=count)"):
            act("count")
            act("count", "twin")
    """
    counts = said(cuda.python(ACT + code, MOCK_DEVICES=3))
    assert counts == [f"{count} devices" for count in (0, 1, 0, 2, 3, 0)]


def test_settings_are_checked_and_read_back():
    code = """
        def get(**spec):
            return h5zwasm.get_resource("/quant:cuda:devices", **spec)
        assert get() == "all,require" and h5zwasm.get_resource("/zfp:cuda:devices") == "none"
        assert "cuda:devices=all,require" in h5zwasm.explain("quant(abs=1)")
        good = [(1, "1"), ((2, 0, 2), "0,2"), (" ALL ", "all"), ("3 require", "3,require")]
        for given, kept in good:
            with h5zwasm.resources({"/quant:cuda:devices": given}):
                assert get(spec="quant(abs=1)") == kept
        bad = [("/quant:cuda:devices", it, "must be like") for it in ["", "-1", "gpu", "all,0"]]
        for key, value, text in [*bad, ("cuda:devices", "all", "name the compressor")]:
            try:
                h5zwasm.set_resources({key: value})
            except h5zwasm.Error as error:
                assert text in str(error)
            else:
                raise AssertionError(value)
    """
    python(code, H5ZWASM_CUDA="quant,require")
    for switch in ["1", "all", "require"]:
        assert "ignoring H5ZWASM_CUDA" in run(CLI, "list", H5ZWASM_CUDA=switch).stderr


FALLBACK = """
        data = np.zeros((1024, 1024), "f4")
        data[0, 1] = 1
        options = h5zwasm.filter("quant(abs=0.1,level=0)")
        with h5py.File("a.h5", "w") as file:
            dset = file.create_dataset("data", data.shape, "f4", chunks=(64, 1024), **options)
            h5zwasm.write(dset, data)
            assert np.abs(h5zwasm.read(dset) - data).max() <= 0.1
            with h5zwasm.resources({"/quant:cuda:devices": "all,require"}):
                for work in [
                    lambda: h5zwasm.write(dset, data),
                    lambda: h5zwasm.read(dset),
                    lambda: dset[5],
                    lambda: file.create_dataset("other", (9,), "f4", **options),
                ]:
                    try:
                        work()
                    except (ValueError, OSError) as error:
                        print(error, file=sys.stderr)
"""


def check_fallback(log, cause):
    lines = [line for line in log.splitlines() if cause in line]
    assert re.match("h5zwasm: warning: .* can't use CUDA", lines[0])
    assert sum("CUDA is required" in line and "h5zwasm: error" not in line for line in lines) == 4


@pytest.mark.skipif(ctypes.util.find_library("cuda"), reason="this machine has a CUDA driver")
def test_with_no_driver_the_cpu_runs_unless_cuda_is_required():
    check_fallback(python(FALLBACK, H5ZWASM_CUDA="quant").stderr, "there is no CUDA driver")


def test_with_no_device_the_same_holds(cuda):
    check_fallback(cuda.python(FALLBACK, H5ZWASM_CUDA="quant", MOCK_DEVICES=0), "NO_DEVICE")


def test_a_toolkits_stub_hides_the_driver_from_nobody(cuda, tmp_path):
    (tmp_path / "stub.c").write_text("int cuInit(unsigned flags) { return 34; }\n")
    flags = ("-shared", "-fPIC", "-Wl,-soname,libcuda.so.1")
    run(cuda.cc, *flags, "stub.c", "-o", "libcuda.so")
    variables = {**cuda.variables(), "LD_LIBRARY_PATH": f"{tmp_path}:{cuda.folder}"}
    assert "CUDA device 0 is Mock 0" in run(CLI, "doctor", status=None, **variables).stdout


def test_doctor_says_what_is_missing(cuda):
    def doctor(**variables):
        lines = run(CLI, "doctor", status=None, **cuda.variables(), **variables).stdout.splitlines()
        return "\n".join(" ".join(line.split()) for line in lines if line.startswith("cuda"))

    assert "cuda ok CUDA device 0 is Mock 0\ncuda note no compressor gets" in doctor()
    assert "cuda ok these get the devices: quant" in doctor(H5ZWASM_CUDA="quant")
    assert "names no installed compressor" in doctor(H5ZWASM_CUDA="qaunt")
    assert "FAULT the CUDA driver doesn't start" in doctor(H5ZWASM_CUDA="quant", MOCK_DEVICES=0)


def test_a_guest_compiles_copies_between_devices_and_launches(cuda, offload):
    code = """
        act("relay")
        act("relay")
        assert cupy.count("cuMemcpy3DPeerAsync") == 2
        assert h5zwasm.counters()["cuda.compilations"] == 1
        assert cupy.count("cuModuleLoadDataEx") == 2 and cupy.count("events") == 0
    """
    log = cuda.python(ACT + code, H5ZWASM_CUDA="offload", MOCK_DEVICES=2)
    assert said(log) == ["relayed: true"] * 2


def test_handles_ranges_and_launches_are_checked(cuda, offload):
    code = """
        act("misuse")
        assert not any(map(cupy.count, ["cuLaunchKernel", "bytes up", "bytes down"]))
    """
    lines = said(cuda.python(ACT + code, H5ZWASM_CUDA="offload", MOCK_DEVICES=2))
    wanted = [
        "not been granted a CUDA device 2",
        "its cap is 256 MiB",
        "its cap is 256 MiB",
        "2 bytes from 99 on don't fit into a buffer of 100",
        "don't fit",
        "on another device",
        "55 bytes from 50 on don't fit",
        "at least the width",
        "no kernel `subtract`",
        "takes arguments of [8, 4, 1] bytes, not of [8, 4]",
        "from 101 on don't fit",
        "no device runs",
        "INVALID_PTX it has no .version",
        "not PTX text",
        "source(1): error",
    ]
    for line, text in zip(lines, wanted, strict=True):
        assert text in line


def test_pooled_memory_is_zeroed_for_another_compressor(cuda, offload):
    code = """
        for compressor in ["offload", "offload"]:
            act("peek", compressor)
        # With no other free, the twin must get this very memory.
        cupy.fail("cuMemAllocFromPoolAsync", 2)
        act("peek", "twin")
    """
    loaded = '        act("count", "twin")\n'
    lines = said(cuda.python(ACT + loaded + code, H5ZWASM_CUDA="offload,twin"))
    assert lines[1:] == ["it holds [0, 0]", "it holds [7, 7]", "it holds [0, 0]"]


def test_a_trap_frees_all_and_old_handles_are_dead(cuda, offload):
    code = """
        for _ in range(5):
            act("trap")
        assert cupy.count("cuMemAllocFromPoolAsync") <= 2 and cupy.count("events") == 0
        # One is the pool's.
        assert cupy.count("cuStreamCreate") == 2
        act("keep")
        act("keep")
        for _ in range(300):
            time.sleep(0.1 * (cupy.count("device bytes") > 0))
        assert cupy.count("device bytes") == 0
    """
    log = cuda.python(ACT + code, H5ZWASM_CUDA="offload")
    assert "on purpose" in log
    # The second call has trapped on its old handle, and run again on a fresh instance.
    assert said(log) == ["it has kept None"] * 2


def test_an_embedded_compressor_gets_no_device(cuda, plugin_copy):
    cuda.python("""
        dset = create(waves((99, 99)), (50, 99), file=h5py.File("a.h5", "w"), data=waves((99, 99)))
        h5zwasm.embed(dset.file)
        dset.file.close()
    """)
    (plugin_copy / "quant.wasm").unlink()
    code = """
        out = h5zwasm.read(h5py.File("a.h5")["data"], out=cupy.empty((99, 99), "f4"))
        assert np.abs(out.get() - waves((99, 99))).max() <= 0.01
        assert cupy.count("cuLaunchKernel") == 0
    """
    cuda.python(code, HDF5_PLUGIN_PATH=plugin_copy, H5ZWASM_EMBEDDED="allow", H5ZWASM_CUDA="quant")
