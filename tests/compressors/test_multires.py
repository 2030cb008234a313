"""What `multires` does beyond keeping a bound, and the cubes that it asks for."""

import h5py
import numpy as np
import pytest

import h5zwasm
from harness import assert_same, read, real_array, stored_size, write
from second_reader import read_chunk, undo


def hills(shape):
    places = np.indices(shape, "f4")
    return 300 + 50 * np.prod([np.sin(at / (11 + 6 * it) + 1) for it, at in enumerate(places)], 0)


def size(spec, data):
    return len(h5zwasm.encode(spec, data))


@pytest.mark.parametrize("array", ["ocean_temp_f32", "femm_bfield_f64"])
@pytest.mark.parametrize("part", [1e-1, 1e-3])
def test_it_is_smaller_than_quant(array, part):
    data, chunks = real_array(array)
    bound = part * float(np.ptp(data[np.abs(data) < 1e30]))
    for name, spec in (("a.h5", "multires("), ("b.h5", "quant(level=2,")):
        write(name, data, chunks, **h5zwasm.filter(f"{spec}abs={bound})"))
    assert stored_size("a.h5") < 0.95 * stored_size("b.h5")


@pytest.mark.parametrize(("marker", "option"), [(np.nan, ""), (-1e34, ""), (-999, ",fill=-999")])
def test_a_masked_region_costs_less_than_its_values(marker, option):
    data = hills((20, 90, 120)) + np.random.default_rng(1).normal(0, 0.02, (20, 90, 120))
    masked = np.where(hills((90, 120)) > 310, marker, data)
    assert size(f"multires(abs=0.01{option})", masked) < 0.85 * size("multires(abs=0.01)", data)


def test_values_that_are_on_a_grid_already_cost_no_more_than_with_quant():
    data = hills((20, 90, 120)) + np.random.default_rng(1).normal(0, 0.1, (20, 90, 120))
    assert size("multires(abs=0.05,stable=true)", data) < 1.05 * size("quant(abs=0.05)", data)


@pytest.mark.parametrize("array", ["wind_zonal_f32", "vorticity_f32"])
def test_it_stays_the_smaller_with_a_threshold(array):
    data = real_array(array)[0][:4]
    options = f"abs={0.01 * float(np.ptp(data))},threshold=0)"
    packet = h5zwasm.encode(f"multires({options}", data)
    assert_same(np.sign(h5zwasm.decode(packet)), np.sign(data))
    assert len(packet) < size(f"quant(level=2,{options}", data)


def test_opt_lets_it_favour_the_signal_to_noise_ratio():
    data = real_array("vorticity_f32")[0][:4]
    back = h5zwasm.decode(packet := h5zwasm.encode("opt(psnr=45,a=[multires])", data))
    error = np.sqrt(np.mean((back.astype("f8") - data) ** 2))
    assert 20 * np.log10(np.ptp(data) / error) >= 45
    assert len(packet) < 0.95 * size("opt(psnr=45,abs=1e9,a=[multires])", data)


@pytest.mark.parametrize("options", [{}, {"fletcher32": True}])
@pytest.mark.parametrize("dtype", ["<f8", ">f8"])
def test_a_large_chunk_is_cut_into_cubes(dtype, options):
    data = hills((131, 127, 129)).astype(dtype)
    data[70:, :70, :70], data[5, 6, 7] = 1, np.nan
    write("a.h5", data, data.shape, **options, **h5zwasm.filter("multires(abs=0.05)"))
    back = read("a.h5")
    np.testing.assert_allclose(back, data, rtol=0, atol=0.05)
    with h5py.File("a.h5") as file:
        assert_same(h5zwasm.read(file["data"]), back)


def test_a_second_reader_puts_cubes_together(gallery, monkeypatch):
    monkeypatch.setenv("H5ZWASM_PATH", str(gallery("cubes").parent))
    data = np.arange(81 * 83 * 85, dtype="u4").reshape(81, 83, 85) // 99
    write("a.h5", data, data.shape, **h5zwasm.filter("cubes|zstd"))
    counts = []

    def undo_stage(name, size, count, stream):
        counts.append(count)
        return stream[1:] if name == "cubes" else undo(name, size, count, stream)

    with h5py.File("a.h5") as file:
        words = file["data"].id.get_create_plist().get_filter_by_id(h5zwasm.FILTER_ID)[1]
        chunk = file["data"].id.read_direct_chunk((0, 0, 0))[1]
    assert read_chunk(words, chunk, undo_stage)[0] == data.tobytes() == read("a.h5").tobytes()
    assert 41 * 42 * 43 in counts
