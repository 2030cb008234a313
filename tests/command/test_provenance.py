"""The attributes that state a loss, and the loss under gzip."""

import re

import h5py
import numpy as np
import pytest

import h5zwasm  # noqa: F401
from harness import CLI, noisy_waves, plain_python, run
from whole_files import repack, report

SHAPE = (6, 70, 90)
GZIP = ("--to", "gzip")


def waves():
    return noisy_waves((420, 90)).reshape(SHAPE)


def write(data=None, root=(), **attributes):
    with h5py.File("in.h5", "w", track_order=True) as file:
        file.attrs.update({"_NCProperties": np.bytes_("version=2"), **dict(root)})
        data = waves() if data is None else data
        file.create_dataset("v", data=data, chunks=(4, 32, 90)).attrs.update(attributes)


def attributes(path="out.h5", name="v"):
    with h5py.File(path) as file:
        return {k: v.decode() if isinstance(v, bytes) else v for k, v in file[name].attrs.items()}


def values(path="out.h5"):
    with h5py.File(path) as file:
        return file["v"][...]


def verify(copy="out.h5", original="in.h5", status=0):
    return run(CLI, "verify", copy, "--against", original, status=status).stdout


@pytest.mark.parametrize("form", [(), GZIP])
@pytest.mark.parametrize(
    ("spec", "words", "terms"),
    [
        ("quant(abs=0.05)", "error at most 0.05; no value reaches, leaves or crosses 0", {}),
        ("quant(pw_rel=0.01)", "error at most 0.01 of each value", {}),
        ("quant(digits=3)", "last of 3 significant digits", {"quantization_nsd": 3}),
        ("quant(digits=3,abs=0.1)", "whichever is greater", {}),
        ("bitround(bits=7)|auto", "rounded to 7 bits", {"quantization_nsb": 7}),
        ("multires(rel=0.001)", "0.001 of the range of each chunk", {}),
        ("opt(psnr=60)", "PSNR at least 60 dB", {}),
    ],
)
def test_the_guarantee_is_stated_read_and_checked(spec, words, terms, form):
    write()
    repack("--spec", spec, *form)
    stated = attributes()
    assert words in stated["h5zwasm_guarantee"]
    assert {k: v[0] for k, v in stated.items() if k.startswith("quantization_")} == terms
    if terms:
        container = attributes(name=stated["quantization"])
        assert container["algorithm"] in ("bitround", "digitround", "granular_bitround")
        assert container["implementation"].startswith("h5zwasm version 0.")
    assert re.fullmatch(r"20.*Z: h5zwasm .* of v, .*", attributes(name="/")["history"])
    entry = report("inspect", "out.h5")["datasets"]["/v"]
    assert entry["lossy"]
    assert entry["bound"]
    assert (entry["filters"] == ["shuffle", "gzip(4)"]) == bool(form)
    assert (values() != values("in.h5")).mean() > 0.5
    verify()
    if form:
        with h5py.File("out.h5", "a") as file:
            file["v"][5, 69] += 50
        assert "missed its bound" in verify(status=3)


@pytest.mark.parametrize("dtype", ["f2", "<f4", ">f8", "i2", "u8"])
def test_gzip_keeps_marks_and_needs_no_plugin(dtype):
    is_float = "f" in dtype
    data = np.random.default_rng(1).uniform(-40 * is_float, 60, SHAPE).astype(dtype)
    data[0, 0, :4] = [0, 7, 8, 33]
    if is_float:
        data[1, 0, :4] = [np.nan, np.inf, -0.0, np.finfo(dtype).max]
    write(data, missing_value=np.array(8, dtype), valid_max=np.array(33, dtype))
    repack("--rule", "v=multires(abs=2.5,threshold=7)", *GZIP)
    plain_python("np.save('v', h5py.File('out.h5')['v'][...])", HDF5_PLUGIN_PATH=None)
    new, is_finite = np.load("v.npy"), np.isfinite(data)
    assert new.dtype == data.dtype
    assert new[~is_finite].tobytes() == data[~is_finite].tobytes()
    assert 1 < np.abs(new[is_finite].astype("f8") - data[is_finite]).max() <= 2.5
    assert np.array_equal(new == 8, data == 8)
    for threshold in (0, 7, 33):
        assert np.array_equal(new > threshold, data > threshold)
        assert np.array_equal(new < threshold, data < threshold)
    verify()


@pytest.mark.parametrize(
    "spec", ["multires(abs=0.05)", "bitround(bits=7)", "quant(digits=3)", "quant(rel=0.001)"]
)
def test_the_loss_pays_under_gzip(spec):
    write()
    exact = repack(*GZIP)["/v"]["output_bytes"]
    assert repack("--spec", spec, *GZIP, "--force")["/v"]["output_bytes"] < 0.5 * exact


def test_a_rule_is_an_exception_to_gzip_only_without_any_loss():
    write()
    assert repack(*GZIP, "--rule", "v=zstd")["/v"]["spec"] == "zstd"
    entry = repack(*GZIP, "--rule", "v=zstd", "--spec", "quant(abs=1)", "--force")["/v"]
    assert (entry["filters"], entry["lossy"]) == (["shuffle", "gzip(4)"], False)
    run(CLI, "repack", "in.h5", "x.h5", "--spec", "zstd", "--to", "none", status=2)


@pytest.mark.parametrize("options", [["zstd"], ["quant(digits=2)", "--no-provenance"]])
def test_nothing_is_added(options):
    write(actual_range=np.float32([1, 2]), quantization_nsd=5)
    repack("--spec", *options)
    assert str(attributes()) == str(attributes("in.h5"))
    assert list(attributes(name="/")) == ["_NCProperties"]
    verify()


@pytest.mark.parametrize(
    "history", ["ä\n", np.bytes_("old"), np.array([b"a", b"b"]), ["a", "b"], h5py.Empty("S1"), ""]
)
def test_history_keeps_its_text_and_its_place(history):
    write(root={"history": history, "z": 1})
    repack("--spec", "quant(abs=0.1)")
    new = attributes(name="/")
    assert list(new) == ["_NCProperties", "history", "z"]
    assert "lossy compression of v" in str(new["history"])
    verify()
    if isinstance(history, str) and history:
        with h5py.File("out.h5", "a") as file:
            file.attrs["history"] = new["history"][1:]
        assert '"history" has another value' in verify(status=3)


def test_the_range_is_brought_up_to_date():
    data = waves()
    data[0, 0, :3] = [-999, np.nan, 5000]
    stale = {"actual_range": np.float32([0, 1]), "data_max": 1.0, "actual_min": "low"}
    write(data, missing_value=np.float32(-999), valid_max=np.float32(4000), **stale)
    repack("--spec", "quant(abs=0.4)")
    valid, new = values().ravel()[3:], attributes()
    assert new["actual_range"].tobytes() == np.float32([valid.min(), valid.max()]).tobytes()
    assert (new["data_max"], new["actual_min"]) == (valid.max(), "low")
    verify()
    with h5py.File("out.h5", "a") as file:
        file["v"].attrs["data_max"] = 2.0
    assert '"data_max" has another value' in verify(status=3)


def test_packed_data_is_stated_in_physical_units():
    packed = (waves() * 10).astype("i2")
    write(packed, scale_factor=-0.5, actual_range=[0.0, 0.0], data_max=np.int16(0))
    repack("--rule", "v=quant(abs=4)")
    new, stored = attributes(), values()
    assert new["h5zwasm_guarantee"].startswith("error at most 4;")
    assert [*new["actual_range"]] == [stored.max() * -0.5, stored.min() * -0.5]
    assert new["data_max"] == stored.max()
    verify()


@pytest.mark.parametrize(
    ("before", "spec", "after"),
    [(5, "quant(digits=3)", [3]), (2, "quant(digits=3)", [2]), (5, "quant(abs=0.5)", None)],
)
def test_an_earlier_precision_is_replaced(before, spec, after):
    marks = {"quantization_nsd": before, "_QuantizeBitGroomNumberOfSignificantDigits": before}
    write(quantization="theirs", **marks)
    repack("--spec", spec)
    new = attributes()
    assert new.get("quantization_nsd") == after
    assert new.get("quantization") == (after and "quantization_h5zwasm_digitround")
    assert not any(name.startswith("_Quantize") for name in new)
    assert f"earlier loss: quantization_nsd = {before}" in new["h5zwasm_guarantee"]
    verify()


def test_a_chain_of_copies():
    write()
    repack("--spec", "quant(abs=0.05)")
    run(CLI, "repack", "out.h5", "plain.h5", *GZIP)
    assert attributes("plain.h5") == attributes()
    verify("plain.h5", "in.h5")
    again = report("repack", "plain.h5", "same.h5", "--spec", "quant(abs=0.05)", *GZIP)
    assert not again["datasets"]["/v"]["lossy"]
    assert np.array_equal(values("same.h5"), values())

    worse = report("repack", "plain.h5", "worse.h5", "--spec", "quant(digits=2)")
    assert "adds to" in worse["datasets"]["/v"]["notes"][0]
    assert "earlier loss: error at most 0.05" in attributes("worse.h5")["h5zwasm_guarantee"]
    assert "quantization_nsd" not in attributes("worse.h5")
    assert attributes("worse.h5", "/")["history"].count("\n") == 1
    verify("worse.h5", "plain.h5")
    assert "an earlier loss adds" in run(CLI, "inspect", "worse.h5").stdout

    # A loss that the original states too allows the copy nothing.
    with h5py.File("plain.h5", "a") as file:
        file["v"][0, 0, 0] += 0.001
    assert "1 value changed" in verify("plain.h5", "out.h5", status=3)


def test_plain_hdf5_gets_no_new_objects():
    with h5py.File("in.h5", "w") as file:
        file["v"] = waves()
    repack("--spec", "quant(digits=3)")
    assert sorted(attributes()) == ["h5zwasm_guarantee", "h5zwasm_spec"]
    with h5py.File("out.h5") as file:
        assert list(file) == ["v"]
