"""`auto`, `pco` and `delta` lose nothing, and `auto` finds what there is to gain."""

import numpy as np
import pytest

import h5zwasm
from harness import assert_same, random_field, read, real_array, stored_size, write

ARRAYS = [
    *("wind_zonal_f32", "ocean_temp_f32", "echam5_f32", "vorticity_f32", "femm_bfield_f64"),
    *("eiger_u32", "cells3d_nuclei_u16", "mri_brain_u8", "md_positions_f32"),
]


@pytest.mark.parametrize("name", ARRAYS)
def test_real_arrays(name, capfd):
    data, chunks = real_array(name)
    sizes = {}
    for spec in ("auto", "auto(level=0)", "auto(level=1)", "pco", "delta|zstd", "shuffle|zstd"):
        write("a.h5", data, chunks, **h5zwasm.filter(spec))
        assert_same(read("a.h5"), data)
        sizes[spec] = stored_size("a.h5")
    assert sizes["auto"] < 1.02 * sizes["shuffle|zstd"]
    assert sizes["auto(level=1)"] < sizes["auto(level=0)"]
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("dtype", ["i2", ">u4", "i8", "f2", "f4", "f8"])
@pytest.mark.parametrize("distinct", [3, 256, 257, 1000])
def test_few_distinct_values_cost_only_their_ranks(dtype, distinct):
    random, size = np.random.default_rng(1), np.dtype(dtype).itemsize
    bits = random.choice(1 << 16, distinct, replace=False).astype("u8") * 0x0001_0001_0001_0001
    data = random.choice(bits.astype(f"u{size}"), 60_000).view(dtype)
    packet = h5zwasm.encode("auto", data)
    assert_same(h5zwasm.decode(packet), data)
    assert len(packet) < 1.06 * data.size * np.log2(distinct) / 8 + size * distinct + 300


@pytest.mark.parametrize("dtype", ["f4", ">f8"])
@pytest.mark.parametrize(
    ("others", "bytes_each"),
    [([], 0.53), ([-1e34, np.nan, -0.0, np.inf], 0.53), ([np.pi, 1e9, 2e9, 3e9, 4e9], 0.7)],
)
def test_decimals_cost_only_their_digits(dtype, others, bytes_each):
    walk = np.random.default_rng(1).integers(-7, 9, 90_000).cumsum() - 9999
    data = (walk / 1000).astype(dtype)
    data[500 : 500 + len(others)] = others
    packet = h5zwasm.encode("auto", data)
    assert_same(h5zwasm.decode(packet), data)
    assert len(packet) < bytes_each * data.size


def test_auto_predicts_along_the_axis_that_helps():
    random = np.random.default_rng(1)
    data = (random.integers(0, 1 << 30, (1, 20, 30)) + random.integers(0, 2, (200, 20, 30))).astype(
        "i4"
    )
    assert len(h5zwasm.encode("auto", data)) < data.nbytes / 12


@pytest.mark.parametrize(
    "dtype", ["u1", "i1", "u2", ">i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
)
def test_random_fields_come_back_bit_for_bit(dtype, capfd):
    random, smaller = np.random.default_rng(1), 0
    for _ in range(60):
        data = random_field(random, dtype, 30_000)
        packet = h5zwasm.encode("auto", data)
        assert_same(h5zwasm.decode(packet), data)
        assert h5zwasm.encode("auto", data) == packet
        smaller += len(packet) < data.nbytes
    assert smaller > 30
    # A failure would be hidden by a raw block, but for its warning.
    assert capfd.readouterr().err == ""


def test_auto_keeps_up_with_pco_on_sparse_counts_and_on_tables():
    random = np.random.default_rng(1)
    table = random.normal(size=(20_000, 8)).cumsum(0) * 10.0 ** np.arange(8)
    for data, best in ((random.poisson(0.5, (400, 500)).astype("u1"),) * 2, (table, table.T)):
        assert len(h5zwasm.encode("auto", data)) < 1.05 * len(h5zwasm.encode("pco", best))


def test_auto_keeps_up_with_pco_on_elements_that_are_no_numbers():
    data = np.random.default_rng(1).integers(-3, 4, 90_000).cumsum().astype("i4").view("V4")
    packet = h5zwasm.encode("auto", data)
    assert_same(h5zwasm.decode(packet), data)
    assert len(packet) < 1.05 * len(h5zwasm.encode("pco", data))


@pytest.mark.parametrize("dtype", ["u1", "u2", ">i4", "f4", "f8"])
@pytest.mark.parametrize("mean", [0.001, 0.02])
@pytest.mark.parametrize("usual", [0, 100])
def test_sparse_counts_cost_about_their_entropy(dtype, mean, usual):
    data = (usual + np.random.default_rng(1).poisson(mean, (700, 999))).astype(dtype)
    packet = h5zwasm.encode("auto", data)
    assert_same(h5zwasm.decode(packet), data)
    counts = np.unique(data, return_counts=True)[1]
    assert len(packet) < 1.08 * -(counts * np.log2(counts / data.size)).sum() / 8 + 300


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("marker", [None, np.nan, 9e33])
def test_planes_that_were_packed_cost_only_their_integers(dtype, marker):
    random = np.random.default_rng(1)
    integers = random.integers(256, size=(9, 60, 70))
    data = (integers / 2.0 ** np.arange(9)[:, None, None] + random.random((9, 1, 1), "f4")).astype(
        dtype
    )
    data[:, 5:9] = marker or data[:, 5:9]
    packet = h5zwasm.encode("auto", data)
    assert_same(h5zwasm.decode(packet), data)
    assert len(packet) < 1.25 * data.size


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(9001,), (30, 41, 20), (5, 4, 3, 40, 7)])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_mirror_image_costs_little(dtype, shape, sign):
    random = np.random.default_rng(1)
    for axis in (it for it, extent in enumerate(shape) if extent > 9):
        noise = random.normal(size=shape)
        data = (noise + sign * np.flip(noise, axis)).astype(dtype)
        data *= 1 + np.finfo(dtype).eps * random.integers(2, size=shape)
        data.flat[:3] = np.nan, -0.0, -np.inf
        packet = h5zwasm.encode("auto", data)
        assert_same(h5zwasm.decode(packet), data)
        assert len(packet) < 0.6 * data.nbytes
