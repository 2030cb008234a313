"""A stated bound holds, whatever the compressor does."""

import h5py
import numpy as np
import pytest

import h5zwasm
from second_reader import read_chunk
from support import CLI, GOLDEN, assert_same, python, read, real_array, run, stored_size, write


@pytest.fixture(autouse=True)
def _lossy_guests(gallery, monkeypatch):
    for name in ("grid", "blur"):
        gallery(name)
    monkeypatch.setenv("H5ZWASM_PATH", str(gallery("sloppy").parent))


@pytest.fixture
def _with_sz3(sz3, gallery, monkeypatch):
    monkeypatch.setenv("H5ZWASM_PATH", f"{gallery('sloppy').parent}:{sz3.parent}")


def waves(shape, dtype):
    index = np.arange(np.prod(shape)).reshape(shape)
    return np.round(100 + 90 * np.sin(index / 300), 1).astype(dtype)


def assert_within(back, data, bound, fill=None):
    exact = ~np.isfinite(data) | (data == fill)
    assert_same(back[exact], data[exact])
    assert not (back[~exact] == fill).any()
    assert np.abs(back[~exact].astype("f8") - data[~exact].astype("f8")).max(initial=0) <= bound


@pytest.mark.usefixtures("_with_sz3")
@pytest.mark.parametrize("name", ["sloppy", "sz3"])
@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">f8"])
@pytest.mark.parametrize("bound", [0.3, 1e-9])
def test_awkward_values(name, dtype, bound):
    data, random, limits = waves((40, 50, 30), dtype), np.random.default_rng(1), np.finfo(dtype)
    data[random.random(data.shape) < 0.1] = np.nan
    data[:16, :16], data[20, 3:9], data[21] = np.nan, -1e34, -999
    odd = [np.inf, -np.inf, limits.max, limits.min, limits.smallest_subnormal, -0.0, -999.001]
    data[30, 0, : len(odd)] = odd
    data.view(dtype.replace("f", "u"))[31, 0, 0] = np.iinfo(dtype.replace("f", "u")).max - 5
    write("a.h5", data, (16, 16, 30), fillvalue=-999, **h5zwasm.filter(f"{name}(abs={bound})|zstd"))
    assert_within(read("a.h5"), data, bound, fill=-999)
    assert stored_size("a.h5") < data.nbytes * 0.9


@pytest.mark.parametrize(("bound", "changed"), [(0.9, False), (3.99, True)])
def test_integers(bound, changed):
    data = waves((50_000,), ">i2")
    back = h5zwasm.decode(h5zwasm.encode(f"sloppy(abs={bound}, fill=101)|zstd", data))
    assert_within(back, data, bound, fill=101)
    assert (back != data).any() == changed


@pytest.mark.parametrize(("fill", "option"), [(-9999, ", fill=-9999"), (9e36, "")])
def test_rel_leaves_out_the_fill_value_and_the_padding(fill, option):
    data = 1000 + waves((300, 1000), "f4")
    data[7] = fill
    write("a.h5", data, (256, 1000), **h5zwasm.filter(f"grid(rel=0.01{option})|zstd"))
    back = read("a.h5")
    assert_within(back, data, 0.01 * 180, fill=np.float32(fill))
    assert np.abs(back - data).max() > 0.1


def test_a_lossy_stage_without_a_bound():
    data = waves((50_000,), "f4")
    assert_same(h5zwasm.decode(h5zwasm.encode("blur|zstd", data)), np.floor(data))


@pytest.mark.usefixtures("_with_sz3")
def test_sz3_on_real_data(sz3, capfd):
    data, chunks = real_array("wind_zonal_f32")
    write("a.h5", data, chunks, **h5zwasm.filter("sz3(rel=1e-3)"))
    assert_within(read("a.h5"), data, 1e-3 * (float(data.max()) - float(data.min())))
    assert stored_size("a.h5") < data.nbytes / 6
    assert capfd.readouterr().err == ""
    run(CLI, "validate", sz3, timeout=300)


@pytest.mark.parametrize(
    ("spec", "dtype", "options", "cause"),
    [
        ("grid", "f4", {}, "needs the option `abs`.*or else `rel`"),
        ("grid(abs=0)", "f4", {}, "needs a positive `abs`"),
        ("grid(abs=-1)", "f4", {}, "at least 0.0"),
        ("grid(abs=nan)", "f4", {}, "finite"),
        ("grid(rel=0)", "f4", {}, "must be a positive number"),
        ("grid(abs=1,rel=1)", "f4", {}, "not both"),
        ("grid(abs=1,fill=1e39)", "f4", {}, "not a value of type f32"),
        ("grid(abs=1,fill=0.5)", "i2", {}, "not a value of type i16"),
        ("blur(rel=1)", "f4", {}, "no option `rel`"),
        ("shuffle|grid(abs=1)", "f4", {}, "put it first"),
        ("grid(abs=1)", "i4", {}, "knows only these types: u8, i16, f32, f64"),
        ("blur", "S70000", {}, "knows only these types"),
        ("grid(abs=1)", "f4", {"shuffle": True}, "other HDF5 filters come first.*is lossy"),
        ("blur", "i2", {"scaleoffset": 0}, "other HDF5 filters come first.*is lossy"),
    ],
)
def test_refusals(spec, dtype, options, cause):
    with pytest.raises(ValueError, match=cause):
        write("a.h5", np.zeros(8, dtype), (8,), **options, **h5zwasm.filter(spec))


@pytest.mark.parametrize(
    ("spec", "warned"),
    [("grid(abs=0.3)", False), ("grid(rel=0.01)", True), ("sloppy(abs=1)", True)],
)
def test_appends_are_stable_or_get_one_warning(spec, warned):
    data = waves((20, 999), "f4")
    np.save("data.npy", data)
    result = python(f"""
        with h5py.File("a.h5", "w") as file:
            options = h5zwasm.filter("{spec}|zstd")
            file.create_dataset("data", (20, 999), "f4", chunks=(20, 999), **options)
        for index, row in enumerate(np.load("data.npy")):
            with h5py.File("a.h5", "a") as file:
                file["data"][index] = row
    """)
    assert result.stderr.count("not rewrite-stable") == warned
    if not warned:
        assert_within(read("a.h5"), data, 0.3)


@pytest.mark.parametrize("folder", sorted(GOLDEN.glob("wit-*")), ids=lambda it: it.name)
def test_prebuilt_components_read_what_they_wrote(folder):
    python(
        f"""
        with h5py.File("{folder}/data.h5") as file:
            for name in ("delta", "sloppy"):
                assert file[name][...].tobytes() == file[name + "-decoded"][...].tobytes()
        """,
        H5ZWASM_PATH=folder,
    )
    with h5py.File(folder / "data.h5") as file:
        dataset = file["sloppy"].id
        words = dataset.get_create_plist().get_filter_by_id(h5zwasm.FILTER_ID)[1]
        decoded, kinds = read_chunk(words, dataset.read_direct_chunk((0,))[1])
        assert (decoded, kinds) == (file["sloppy-decoded"][...].tobytes(), ["encoded"])
