"""`opt`, with its constraints measured again by numpy and scipy."""

import json

import h5py
import numpy as np
import pytest
from scipy.stats import ks_2samp

import h5zwasm
from harness import (
    CLI,
    assert_same,
    code_blocks,
    counting,
    noisy_waves,
    python,
    read,
    real_array,
    run,
    stored_size,
    write,
)

FIELDS = ["wind_zonal_f32", "echam5_f32", "femm_bfield_f64", "vorticity_f32", "ocean_temp_f32"]
FIELDS += ["md_positions_f32", "eiger_u32", "cells3d_nuclei_u16", "mri_brain_u8"]


def waves(shape=(96, 128), dtype="f4"):
    return noisy_waves(shape, dtype)


def psnr(data, back):
    data, back = data.astype("f8"), back.astype("f8")
    error = np.sqrt(np.mean((data - back) ** 2))
    return np.inf if error == 0 else 20 * np.log10(np.ptp(data) / error)


def meets(data, back, limits):
    valid = np.isfinite(data) & (abs(data.astype("f8")) < 1e30)
    assert_same(back[~valid], data[~valid])
    data, back = data[valid], back[valid]
    return not data.size or (
        psnr(data, back) >= limits.get("psnr", -np.inf)
        and abs(data.astype("f8") - back).max() <= limits.get("abs", np.inf)
        and ("ks" not in limits or ks_2samp(data, back).pvalue >= limits["ks"])
    )


def spec_of(limits, *more):
    return f"opt({', '.join([*(f'{key}={value}' for key, value in limits.items()), *more])})"


def check_chunks(data, chunks, limits, *more, **options):
    write("a.h5", data, chunks, **h5zwasm.filter(spec_of(limits, *more)), **options)
    with h5py.File("a.h5") as file:
        for box in file["data"].iter_chunks():
            assert meets(data[box], file["data"][box], limits), box
    return data.nbytes / stored_size("a.h5")


@pytest.mark.parametrize("limits", [{"psnr": 60}, {"psnr": 40, "ks": 0.05}], ids=str)
@pytest.mark.parametrize("name", FIELDS)
def test_each_chunk_of_a_real_array_meets_its_constraints(name, limits):
    data, chunks = real_array(name)
    with counting() as risen:
        ratio = check_chunks(data[: 2 * chunks[0] + 1], chunks, limits)
    assert ratio > 1
    assert not risen["encode.fallbacks"]


def test_wind_at_60_db():
    assert check_chunks(*real_array("wind_zonal_f32"), {"psnr": 60}) >= 8.5


def sweep(data, limits):
    """The least that `quant` stores within the limits, of bounds that lie 1.5% apart."""
    ordered, passed = np.sort(data, axis=None), []
    for step in range(150, 1000):
        spec = f"quant(abs={float(np.ptp(data)) * 1.015**-step})"
        write("a.h5", data, data.shape, **h5zwasm.filter(spec))
        back = read("a.h5")
        # This spares scipy the hopeless ones, whose p-value is below 0.001.
        ahead = np.searchsorted(np.sort(back, axis=None), ordered[::64]) - np.searchsorted(
            ordered, ordered[::64]
        )
        is_hopeless = "ks" in limits and abs(ahead).max() > 3 * data.size**0.5
        if not is_hopeless and meets(data, back, limits):
            passed.append(stored_size("a.h5"))
        if len(passed) == 10:
            break
    return min(passed)


@pytest.mark.parametrize("limits", [{"psnr": 60}, {"psnr": 45, "ks": 0.05}], ids=str)
@pytest.mark.parametrize("name", ["wind_zonal_f32", "echam5_f32", "vorticity_f32"])
def test_it_comes_within_three_percent_of_a_fine_sweep(name, limits):
    data, chunks = real_array(name)
    data = data[tuple(map(slice, chunks))].reshape(-1, chunks[-1])[: (1 << 16) // chunks[-1]]
    assert check_chunks(data, data.shape, limits) >= 0.97 * data.nbytes / sweep(data, limits)


@pytest.mark.parametrize("dtype", ["u1", "i2", ">i4", "u8", "f2", ">f4", "f8"])
def test_types_and_edge_chunks(dtype):
    limits = {"psnr": 35, "ks": 0.01, "abs": 2.5}
    assert check_chunks(waves((75, 101), dtype), (64, 64), limits) > 1


@pytest.mark.parametrize("children", ["a=[quant]", "a=[zfp]", "a=[zfp], vary=rate"])
@pytest.mark.parametrize("declared", [None, -1e34])
def test_missing_values_stay_and_do_not_count(children, declared):
    data = waves()
    data[:20, :30], data[50, 3:9], data[70, 70] = -1e34, np.nan, -np.inf
    assert check_chunks(data, (96, 64), {"psnr": 50}, children, fillvalue=declared) > 1


def test_a_named_fill_value_does_not_set_the_range():
    data = waves(dtype="u4") * 1000
    data[5, 7:11] = dead = 2**32 - 1
    back = h5zwasm.decode(h5zwasm.encode(f"opt(psnr=50, fill={dead})", data))
    assert (back[5, 7:11] == dead).all()
    assert 50 <= psnr(data[data != dead], back[data != dead]) < 55


@pytest.mark.parametrize("scale", [1e-310, 1e-200, 1e200])
def test_extreme_magnitudes(scale):
    data = waves(dtype="f8") * scale
    back = h5zwasm.decode(h5zwasm.encode("opt(psnr=50)", data))
    assert psnr(data / scale, back / scale) >= 50


def test_a_target_ratio_is_just_reached():
    data, errors = waves((256, 256)), []
    for target in (5, 10, 40):
        assert target <= check_chunks(data, data.shape, {"ratio": target}) < 1.05 * target
        errors.append(abs(read("a.h5") - data).max())
    assert errors == sorted(errors)


@pytest.mark.parametrize("spec", ["opt(psnr=80, ratio=1000)", "opt(psnr=400)", "opt(ratio=1)"])
def test_it_falls_back_to_lossless(spec):
    packet = h5zwasm.encode(spec, data := waves())
    assert_same(h5zwasm.decode(packet), data)
    assert len(packet) < data.nbytes


def test_the_better_child_wins_and_reading_runs_only_that():
    data = waves()
    sizes = [len(h5zwasm.encode(f"opt(psnr=50, a=[{it}])", data)) for it in ("zfp", "quant")]
    packet = h5zwasm.encode("opt(psnr=50, a=[zfp], b=[quant], c=[lz4])", data)
    assert len(packet) < min(sizes) + 30 < max(sizes)
    with counting() as risen:
        h5zwasm.decode(packet)
    assert {name for name, by in risen.items() if by and name.endswith(".calls")} == {
        "stage.opt.decode.calls",
        "stage.quant.decode.calls",
    }


@pytest.mark.parametrize(
    "more",
    [
        "objective=speed, a=[quant(level=2)], b=[quant(level=0)]",
        "vary=precision, a=[zfp]",
        "vary=bits, a=[bitround|shuffle|zstd]",
        "min=0.01, max=0.02, width=9",
    ],
)
def test_other_searches(more):
    assert check_chunks(waves(), (96, 128), {"psnr": 50}, more) > 2
    assert psnr(waves(), read("a.h5")) < 90


def test_several_options_are_varied_and_each_chunk_has_a_record():
    data, limits = waves((192, 128)), {"psnr": 50}
    data[96:] = np.random.default_rng(1).integers(2, size=(96, 128))
    alone = [check_chunks(data, (96, 128), limits, f"a=[quant(level={it})]") for it in (0, 2)]
    ratio = check_chunks(data, (96, 128), limits, "a=[zfp], b=[quant], vary='abs, level=0|2'")
    assert ratio > 0.99 * max(alone) > min(alone)
    report = json.loads(run(CLI, "inspect", "--chunks", "--json", "a.h5").stdout)
    smooth, exact = report["datasets"][0]["chunks"]
    assert (smooth["start"], smooth["child"], smooth["winner"]) == ([0, 0], "b", "quant")
    assert (exact["start"], exact["child"], exact["winner"]) == ([96, 0], "fallback", "auto")
    back = read("a.h5")[:96]
    assert smooth["quality"]["psnr"] == pytest.approx(psnr(data[:96], back))
    assert smooth["quality"]["max_error"] == abs(back.astype("f8") - data[:96]).max()
    setting = ",".join(f"{name}={value}" for name, value in smooth["setting"].items())
    assert_same(h5zwasm.decode(h5zwasm.encode(f"quant({setting})", data[:96])), back)
    assert smooth["stored_bytes"] + exact["stored_bytes"] == stored_size("a.h5")


def test_threads_do_not_change_the_bytes():
    packets = set()
    for threads in (1, 2, 5):
        with h5zwasm.resources(nthreads=threads):
            packets.add(h5zwasm.encode("opt(psnr=55, ks=0.1, a=[quant], b=[zfp])", waves()))
    assert len(packets) == 1


def test_a_relative_bound():
    back = h5zwasm.decode(h5zwasm.encode("opt(rel=0.01, a=[zfp])", data := waves()))
    assert 0.002 < abs(back - data).max() / np.ptp(data) <= 0.01


def test_a_long_search_on_one_thread_is_not_cut_short():
    # `opt` has a deadline for the sake of other ranks, and this takes about four times as long.
    code = """
        import time
        data = np.random.default_rng(1).normal(size=(512, 512)).cumsum(0)
        start = time.process_time()
        assert len(h5zwasm.encode("opt(psnr=50, width=32)", data)) < data.nbytes / 4
        print(time.process_time() - start)
    """
    seconds = float(python(code, H5ZWASM_NTHREADS=1).stdout)
    assert not python(code, H5ZWASM_NTHREADS=1, H5ZWASM_TIMEOUT=seconds / 4).stderr


def test_default_children_are_stored():
    write("a.h5", waves(), (96, 128), **h5zwasm.filter("opt(psnr=60)"))
    with h5py.File("a.h5") as file:
        assert h5zwasm.spec(file["data"]) == "opt(psnr=60,a=[quant],fallback=[auto])"


@pytest.mark.parametrize(
    ("spec", "chunks", "message"),
    [
        ("opt", 99, "needs `psnr`, `ks`, `abs`, `metric` or `ratio`"),
        ("opt(psnr=0)", 99, "any result meets"),
        ("opt(ks=2)", 99, "ks"),
        ("opt(psnr=60, a=[zstd])", 99, "no child's first stage has an option `abs`"),
        ("opt(psnr=60, min=2, max=1)", 99, "no value from `min` to `max`"),
        ("opt(psnr=60, vary='abs=1|2', min=1)", 99, "need a number in `vary` with no list"),
        ("opt(psnr=60, fallback=[quant(abs=1)])", 99, "must be lossless"),
        ("opt(psnr=60, a=[missing])", 99, "missing"),
        ("shuffle|opt(psnr=60)", 99, "first"),
        ("opt(psnr=60)", (64 << 20) + 1, "at most 256 MiB"),
    ],
)
def test_refusals_at_creation(spec, chunks, message):
    with h5py.File("a.h5", "w") as file, pytest.raises(ValueError, match=message):
        file.create_dataset("data", (chunks,), "f4", chunks=(chunks,), **h5zwasm.filter(spec))


def test_the_manual():
    (code,) = code_blocks("docs/opt.md", "python")
    assert not python(code, prelude="").stderr
    y, x = np.mgrid[:512, :512]
    data = np.sin(x / 20) * np.cos(y / 30)
    with h5py.File("out.h5") as file:
        for spec, dataset in file.items():
            error = np.sqrt(np.mean((dataset[...] - data) ** 2))
            assert 0 < error <= np.ptp(data) / 10 ** ((50 if "psnr=50" in spec else 60) / 20)
