"""Metrics: the stock ones beside other implementations, and what a faulty or absent one costs."""

import json
import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.stats import pearsonr

import h5zwasm
from harness import (
    CLI,
    GOLDEN,
    PLUGIN,
    ROOT,
    WHEELS_PYTHON,
    assert_same,
    code_blocks,
    noisy_waves,
    python,
    read,
    real_array,
    run,
    stored_chunks,
    write,
)

ALL = "bias(max=1e300)|dssim(min=-1)|pearson(min=-1)|ssim(min=-1)"
# Prints the similarities of two saved arrays. dSSIM is SSIM on maps of 256 levels.
SCIKIT_IMAGE = """
    from skimage.metrics import structural_similarity as similarity
    def dssim(*maps):
        levels = np.round((maps - np.min(maps)) / np.ptp(maps) * 255) / 255
        options = dict(gaussian_weights=True, use_sample_covariance=False, K1=1e-4, K2=1e-4)
        return similarity(*levels, data_range=1, **options)
    both = np.load("both.npy")
    print(similarity(*both, data_range=np.ptp(both[0])))
    print(min(map(dssim, *both.reshape(2, -1, *both.shape[-2:]))))
"""


@pytest.fixture(scope="module")
def own_metric(tmp_path_factory):
    folder = tmp_path_factory.mktemp("c") / "metric"
    shutil.copytree(ROOT / "tests" / "guests" / "faulty-metric", folder)
    run(CLI, "build", folder, "--", "-Wall", "-Werror", timeout=300)
    return folder / "worst.wasm"


def waves(shape=(64, 96)):
    return noisy_waves(shape)


def chunks_of(path):
    report = json.loads(run(CLI, "inspect", "--chunks", "--json", path).stdout)
    return report["datasets"][0]["chunks"]


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("wind_zonal_f32", np.s_[3]),
        ("wind_zonal_f32", np.s_[:9]),
        ("cells3d_nuclei_u16", np.s_[0]),
    ],
    ids=["a map", "a volume", "integers"],
)
def test_stock_metrics_agree_with_other_implementations(name, part):
    data = real_array(name)[0][part]
    write("a.h5", data, data.shape, **h5zwasm.filter(f"opt(psnr=35, metric=[{ALL}])"))
    old, new = both = np.array([data, read("a.h5")], "f8")
    np.save("both.npy", both)
    ssim, dssim = map(float, python(SCIKIT_IMAGE, program=(WHEELS_PYTHON,)).stdout.split())
    pearson = pearsonr(old.ravel(), new.ravel()).statistic
    expected = {"bias": abs((new - old).mean()), "dssim": dssim, "pearson": pearson, "ssim": ssim}
    assert max(dssim, ssim) < 0.99
    (chunk,) = chunks_of("a.h5")
    assert {it: chunk["quality"][it] for it in expected} == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("children", ["a=[quant]", "a=[sz3], b=[sperr]"])
def test_each_chunk_meets_several_metrics_beside_a_bound(children):
    data = waves((75, 101))
    data[:9, :20], data[50, 3] = -999, np.nan
    spec = f"opt(metric=[pearson(min=0.9999)|bias(max=0.003)], abs=0.7, {children})"
    write("a.h5", data, (64, 64), fillvalue=-999, **h5zwasm.filter(spec))
    with h5py.File("a.h5") as file:
        for box in file["data"].iter_chunks():
            valid = data[box] > 0
            assert_same(file["data"][box][~valid], data[box][~valid])
            old, new = data[box][valid].astype("f8"), file["data"][box][valid]
            assert pearsonr(old, new).statistic >= 0.9999
            assert abs((new - old).mean()) <= 0.003
            assert 0 < abs(new - old).max() <= 0.7


def test_threads_do_not_change_the_bytes():
    packets = set()
    for threads in (1, 3):
        with h5zwasm.resources(nthreads=threads):
            packets.add(h5zwasm.encode("opt(metric=[dssim(min=0.99)])", waves()))
    (packet,) = packets
    assert len(packet) < waves().nbytes / 3


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("trap", "trapped"), ("loop", "time limit"), ("nan", "NaN"), ("error", "seven is unlucky")],
)
def test_a_faulty_metric_costs_no_data(own_metric, fault, cause):
    data = waves()
    data[32, 0] = 7
    np.save("data.npy", data)
    code = f"""
        options = h5zwasm.filter("opt(metric=[worst(max=0.5, fault={fault})])")
        with h5py.File("a.h5", "w", rdcc_nbytes=0) as file:
            file.create_dataset("data", data=np.load("data.npy"), chunks=(32, 96), **options)
    """
    result = python(code, H5ZWASM_PATH=own_metric.parent, H5ZWASM_TIMEOUT=0.5)
    assert re.fullmatch(f"h5zwasm: warning: .*`worst`.*{cause}.*\n", result.stderr)
    back = read("a.h5")
    assert_same(back[32:], data[32:])
    assert 0.4 < abs(back[:32] - data[:32]).max() <= 0.5


def test_a_file_needs_no_metric_but_to_be_written_or_checked(own_metric):
    mine, data = {"H5ZWASM_PATH": own_metric.parent}, waves()
    write("in.h5", data, (32, 96))
    run(CLI, "repack", "in.h5", "a.h5", "--spec", "opt(metric=[worst(max=0.5)])", **mine)
    assert 0.4 < abs(read("a.h5") - data).max() <= 0.5
    assert "worst at most 0.5" in run(CLI, "inspect", "a.h5").stdout
    assert 0.4 < chunks_of("a.h5")[1]["quality"]["worst"] <= 0.5
    assert "isn't installed: worst" in run(CLI, "verify", "a.h5", "--against", "in.h5").stdout
    assert "worst" not in run(CLI, "verify", "a.h5", "--against", "in.h5", **mine).stdout
    run(CLI, "repack", "a.h5", "copy.h5", "--spec", "keep")
    assert stored_chunks("copy.h5") == stored_chunks("a.h5")
    assert h5zwasm.embed("copy.h5") == ["auto", "opt", "quant"]

    data[40, 40] += 2
    write("other.h5", data, (32, 96))
    found = run(CLI, "verify", "a.h5", "--against", "other.h5", status=3, **mine)
    assert "worst" in found.stdout

    result = python('h5py.File("a.h5", "a")["data"][:32] = np.arange(96) / 7')
    assert "the metric `worst` is not installed" in result.stderr
    assert (read("a.h5")[:32] == (np.arange(96) / 7).astype("f4")).all()


def test_integers_that_no_double_holds_stay_exact(capfd):
    data = 17 * 10**17 + np.arange(5000) ** 2 % 100
    packet = h5zwasm.encode("opt(metric=[pearson(min=0.9999)])", data)
    assert_same(h5zwasm.decode(packet), data)
    assert len(packet) < data.nbytes / 8
    assert capfd.readouterr().err == ""


def test_packed_values_take_only_metrics_without_a_unit():
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("data", data=waves()).attrs["scale_factor"] = 1000.0
    result = run(CLI, "repack", "in.h5", "a.h5", "--spec", "opt(metric=[bias(max=1)])")
    assert "`bias` can't be kept on packed values" in result.stdout + result.stderr
    assert_same(read("a.h5"), waves())
    run(CLI, "repack", "in.h5", "b.h5", "--spec", "opt(metric=[pearson(min=0.99)])")
    assert (read("b.h5") != waves()).any()


def test_a_metric_may_refuse_a_dataset(own_metric, monkeypatch):
    monkeypatch.setenv("H5ZWASM_PATH", str(own_metric.parent))
    with pytest.raises(ValueError, match="not 2 axes"):
        write("a.h5", waves(), True, **h5zwasm.filter("opt(metric=[worst(max=1,fault=refusal)])"))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("opt(metric=[dssim])", "needs `min` or `max`"),
        ("opt(metric=[bias(min=2,max=1)])", "a `min` above its `max`"),
        ("opt(metric=[bias(max=1,side=2)])", "no option `side`"),
        ("opt(metric=[dsim(min=1)])", "the metric `dsim` is not installed. Did you mean `dssim`"),
        ("opt(metric=[zstd(min=1)])", "`zstd` is no metric"),
        ("opt(metric=[ssim(min=0.9), bias(max=1)])", "`\\|` before a further stage or metric"),
        ("opt(metric=[ssim(min=0.9)], abs=1, stable=true)", "`metric` can't be kept with `stable`"),
        ("opt(psnr=60, abs=1, stable=true)", "`psnr` can't be kept with `stable`"),
        ("dssim", "is a metric, and compresses nothing"),
    ],
)
def test_refusals(spec, message):
    with pytest.raises(h5zwasm.Error, match=message):
        h5zwasm.encode(spec, waves())


@pytest.mark.parametrize("name", [it.name for it in (ROOT / "guests" / "metrics").iterdir()])
def test_stock_metrics_pass_validation(name):
    assert re.search("results +pass", run(CLI, "validate", PLUGIN / f"{name}.wasm").stdout)


@pytest.mark.parametrize("path", sorted(GOLDEN.glob("metric-*/*.wasm")), ids=lambda it: it.stem)
def test_prebuilt_metrics_still_run(path):
    assert re.search("results +pass", run(CLI, "validate", path).stdout)


@pytest.mark.parametrize(("fault", "check"), [("trap", "results"), ("counter", "isolation")])
def test_validate_finds_a_fault(own_metric, fault, check):
    np.save("data.npy", np.arange(7, 999, dtype="f4"))
    options = ("--spec", f"worst(fault={fault})", "--data", "data.npy")
    assert re.search(f"{check} +FAIL", run(CLI, "validate", own_metric, *options, status=1).stdout)


def test_the_manual(plugin_copy):
    (code,), (script,) = (code_blocks("docs/metrics.md", it) for it in ("python", "sh"))
    assert not python(code, prelude="").stderr
    result = run("bash", "-euc", f"PATH={CLI.parent}:$PATH\n{script}", HDF5_PLUGIN_PATH=plugin_copy)
    assert re.search(r"\[0, 0\].*rmse=0\.0", result.stdout)
    assert Path(plugin_copy, "rmse.wasm").exists()
