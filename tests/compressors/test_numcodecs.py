"""The codecs of numcodecs-wasm, from their own wheels. test_guarantees.py holds them to bounds."""

import shutil
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

import h5zwasm
from harness import (
    CLI,
    GOLDEN,
    NUMCODECS,
    assert_same,
    code_blocks,
    counting,
    field,
    python,
    read,
    real_array,
    run,
    stored_size,
    write,
)


@pytest.fixture(autouse=True)
def _installed(numcodecs, monkeypatch):
    monkeypatch.setenv("H5ZWASM_PATH", str(numcodecs))


@pytest.mark.parametrize("name", ["sperr", "sz3", "zfp", "ebcc"])
def test_known_codecs_keep_a_bound_beside_missing_values(name, capfd):
    data = real_array("wind_zonal_f32")[0][:2]
    data[0, :20, :30], data[1, 7] = np.nan, -999
    write("a.h5", data, data.shape, fillvalue=-999, **h5zwasm.filter(f"nc-{name}(abs=0.1)"))
    back, valid = read("a.h5"), data > -999
    assert_same(back[~valid], data[~valid])
    assert 0.01 < abs(back - data)[valid].max() <= 0.1
    assert stored_size("a.h5") < data.nbytes / 2
    assert capfd.readouterr().err == ""


def test_an_unknown_codec_is_lossy_until_the_spec_says_otherwise():
    data = field((50, 70))
    with pytest.raises(ValueError, match="put it first"):
        write("a.h5", data, True, **h5zwasm.filter("shuffle|nc-zlib(level=5)"))
    with counting() as risen:
        write("a.h5", data, (25, 70), **h5zwasm.filter("shuffle|nc-zlib(level=5,lossless=true)"))
    assert risen["stage.nc-zlib.decode.calls"] == 2
    assert_same(read("a.h5"), data)
    assert stored_size("a.h5") < data.nbytes / 4


def test_a_false_claim_of_no_loss_costs_no_data(capfd):
    data, spec = field((50, 70)) / 7, "nc-bit-round(mode=keepbits,keepbits=3{})|zstd"
    assert (h5zwasm.decode(h5zwasm.encode(spec.format(""), data)) != data).any()
    assert_same(h5zwasm.decode(h5zwasm.encode(spec.format(",lossless=true"), data)), data)
    assert "its output decodes to other data" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("nc-sperr", r": missing field `mode`\)"),
        ("nc-sperr(abs=1,mode=bpp)", "an error bound or `mode`, not both"),
        ("nc-zlib(level=fast)", "must be an integer"),
        ("nc-zlib(levl=1)", "Did you mean `level`"),
        ("nc-zlib(level=1,abs=1)", "no option `abs`"),
    ],
)
def test_refusals(spec, cause):
    with pytest.raises(ValueError, match=cause):
        write("a.h5", field((50, 70)), True, **h5zwasm.filter(spec))


def test_the_golden_file(numcodecs):
    with h5py.File(GOLDEN / "numcodecs" / "v1.h5") as file:
        for name, dataset in file["coded"].items():
            assert_same(dataset[...], file["decoded"][name][...])


def test_another_codec_under_the_name_is_refused(numcodecs):
    write("a.h5", field((50, 70)), True, **h5zwasm.filter("nc-sperr(abs=1)"))
    shutil.copy(numcodecs / "nc-zfp.wasm", "nc-sperr.wasm")
    result = python('h5py.File("a.h5")["data"][...]', status=1, H5ZWASM_PATH=".")
    assert "holds the codec zfp.rs, and sperr.rs wrote this" in result.stderr


@pytest.mark.linux
def test_exceptions_work_in_a_limited_address_space():
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_AS, (6 << 30, 6 << 30))
        data = np.sin(np.arange(9000) / 99).reshape(90, 100)
        packet = h5zwasm.encode("nc-sperr(abs=0.01)", data)
        assert len(packet) < 9000 and abs(h5zwasm.decode(packet) - data).max() <= 0.01
    """
    assert python(code).stderr == ""


def test_deadlines_hold():
    code = """
        data = np.random.default_rng(1).normal(size=(100, 100, 100)).astype("f4")
        assert (h5zwasm.decode(h5zwasm.encode("nc-sperr(abs=1e-5)", data)) == data).all()
    """
    assert "time limit" in python(code, H5ZWASM_TIMEOUT=0.03).stderr


def test_the_manual_installs_a_wheel(plugin_copy):
    shutil.copy(next(NUMCODECS.glob("*_sperr-*.whl")), ".")
    install = code_blocks("docs/numcodecs.md", "sh")[0].splitlines()[-1]
    run("bash", "-c", f"{CLI.parent}/{install}", HDF5_PLUGIN_PATH=plugin_copy)
    (code,) = code_blocks("docs/numcodecs.md", "python")
    assert python(code, prelude="", HDF5_PLUGIN_PATH=plugin_copy).stderr == ""
    assert stored_size("out.h5") < 9000


def test_other_wheels_are_refused(plugin_copy):
    with zipfile.ZipFile("empty.whl", "w") as wheel:
        wheel.writestr("empty/__init__.py", "")
    Path("cut.whl").write_bytes(next(NUMCODECS.glob("*.whl")).read_bytes()[:9999])
    for name, cause in ("empty.whl", "it has no codec.wasm"), ("cut.whl", "can't use cut.whl"):
        assert cause in run(CLI, "install", name, "--to", plugin_copy, status=1).stderr
