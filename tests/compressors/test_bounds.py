"""A stated bound holds, whatever the compressor does."""

import h5py
import numpy as np
import pytest

import h5zwasm
from harness import (
    CLI,
    GOLDEN,
    WRAPPED,
    assert_same,
    python,
    read,
    real_array,
    run,
    stored_size,
    write,
)
from second_reader import read_chunk


@pytest.fixture(autouse=True)
def _lossy_guests(gallery, numcodecs, monkeypatch):
    for name in ("grid", "blur"):
        gallery(name)
    monkeypatch.setenv("H5ZWASM_PATH", f"{gallery('sloppy').parent}:{numcodecs}")


def waves(shape, dtype):
    index = np.arange(np.prod(shape)).reshape(shape)
    return np.round(100 + 90 * np.sin(index / 300), 1).astype(dtype)


def assert_within(back, data, bound, fill=None):
    exact = ~np.isfinite(data) | (data == fill)
    assert_same(back[exact], data[exact])
    assert not (back[~exact] == fill).any()
    assert np.abs(back[~exact].astype("f8") - data[~exact].astype("f8")).max(initial=0) <= bound


@pytest.mark.parametrize("name", ["sloppy", *WRAPPED, "zfp", "quant", "multires"])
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
    # SPERR gains nothing under a bound that is below the precision of the values.
    assert stored_size("a.h5") < data.nbytes * 0.9 or ("sperr" in name and bound < 0.3)


def awkward(random, dtype):
    """An array with a random shape, scale and sprinkling of hard values, and a bound for it."""
    rank = random.integers(5)
    shape = tuple(random.integers(1, [3000, 90, 24, 10, 6][rank], rank + 1))
    is_float = np.dtype(dtype).kind == "f"
    limits = (np.finfo if is_float else np.iinfo)(dtype)
    hard = [limits.max, limits.min, 0]
    if is_float:
        hard += [np.nan, np.inf, -np.inf, limits.smallest_subnormal, -0.0, limits.tiny, 7]
        scale = float(random.choice([1, 1, limits.tiny * 8, limits.max / 400]))
    else:
        scale = float(random.choice([0.5, limits.max // 400 + 0.5]))
    smooth = waves(shape, "f8") + random.random(shape) * random.choice([0, 1, 30])
    data = (smooth * scale).astype(dtype)
    spots = random.random(shape) < random.choice([0, 0.02, 0.6])
    data[spots] = random.choice(np.array(hard, dtype), spots.sum())
    return data, scale * float(random.choice([300, 2, 0.25, 0.01, 1e-5, 1e-12]))


FLOATS, INTEGERS = ["<f4", ">f4", "<f8", ">f8"], ["u1", "i1", ">i2", "u2", "i4", "u4", "i8", ">u8"]


@pytest.mark.parametrize(
    ("spec", "dtypes"),
    [
        *((f"quant(level={level},", [*FLOATS, "f2", *INTEGERS]) for level in (0, 1, 2)),
        *((f"multires(stable={it},", [*FLOATS, "f2", *INTEGERS]) for it in (0, 1)),
        ("multires(stable=0,favour_psnr=true,", [*FLOATS, "f2", *INTEGERS]),
        *((f"{name}(stable={stable},", FLOATS) for name in ("zfp", *WRAPPED) for stable in (0, 1)),
        ("sloppy(stable=true,", [*FLOATS, "i2", "u1"]),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_random_arrays_keep_the_bound_and_stay_put(spec, dtypes, capfd):
    random, smaller = np.random.default_rng(1), 0
    for dtype in dtypes * (240 // len(dtypes)):
        data, bound = awkward(random, dtype)
        fill = random.choice([None, 7])
        full = f"{spec}abs={bound!r}{',fill=7' * bool(fill)})|lz4"
        packet = h5zwasm.encode(full, data)
        back = h5zwasm.decode(packet)
        if data.dtype.kind == "f":
            assert_within(back, data, bound, fill)
        else:
            assert np.abs(back.astype(object) - data.astype(object)).max() <= bound
            assert ((back == fill) == (data == fill)).all()
        if "stable=0" not in spec and len(packet) < data.nbytes:
            np.testing.assert_array_equal(h5zwasm.decode(h5zwasm.encode(full, back)), back)
        smaller += len(packet) < data.nbytes
    assert smaller > 60
    # That build of SPERR refuses a block whose values span more bounds than its integers hold.
    assert all("Sperr failed to encode" in it for it in capfd.readouterr().err.splitlines())


@pytest.mark.parametrize("name", ["quant", "multires", "zfp"])
@pytest.mark.parametrize("array", ["ocean_temp_f32", "femm_bfield_f64", "md_positions_f32"])
def test_real_arrays_with_an_undeclared_fill_value(name, array):
    data, chunks = real_array(array)
    valid = data[np.abs(data) < 1e30]
    bound = 1e-3 * float(valid.max() - valid.min())
    write("a.h5", data, chunks, **h5zwasm.filter(f"{name}(abs={bound})"))
    assert_within(read("a.h5"), data, bound)
    assert stored_size("a.h5") < data.nbytes / {"quant": 9, "multires": 10, "zfp": 1.5}[name]


def test_a_reused_creation_list_takes_the_new_type_and_fill_value():
    write("a.h5", waves((999,), "f4"), (999,), fillvalue=1, **h5zwasm.filter("quant(abs=2)"))
    data = waves((50, 70), ">f8")
    with h5py.File("a.h5") as file:
        creation = file["data"].id.get_create_plist()
    write("b.h5", data, (16, 16), fillvalue=100.3, dcpl=creation)
    assert_within(read("b.h5"), data, 2, fill=100.3)
    assert stored_size("b.h5") < data.nbytes / 4


def test_an_untrusted_guest_that_fails_to_guard_itself_loses_nothing(gallery, capfd):
    gallery("unguarded")
    data = waves((9999,), "f4")
    data[77] = np.nan
    assert_same(h5zwasm.decode(h5zwasm.encode("unguarded(abs=1)|lz4", data)), data)
    assert "breaks the bound at element 77" in capfd.readouterr().err


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8"])
def test_bitround_rounds_to_the_nearest_and_only_once(dtype):
    data = np.tile(
        np.array([1.0625, 1.1875, 1.07, -3.2, 999, np.nan, np.inf, np.finfo(dtype).max], dtype), 99
    )
    expected = np.tile(np.array([1, 1.25, 1.125, -3.25, 999, *data[5:8]], dtype), 99)
    for given in (data, expected):
        write("a.h5", given, data.shape, fillvalue=999, **h5zwasm.filter("bitround(bits=3)|auto"))
        assert_same(read("a.h5"), expected)


def test_the_modes_of_zfp():
    data = waves((64, 64), "f4")
    sizes = {}
    for mode, error in (("rate=8", 1), ("precision=16", 0.2), ("reversible=true", 0)):
        packet = h5zwasm.encode(f"zfp({mode})", data)
        assert np.abs(h5zwasm.decode(packet) - data).max() <= error
        sizes[mode] = len(packet)
    assert 0 < sizes["rate=8"] - data.size < 120
    with pytest.raises(h5zwasm.Error, match="takes one of"):
        h5zwasm.encode("zfp(rate=8, abs=1)", data)


def test_list_says_what_is_safe_for_appends():
    entries = {entry.split()[0]: entry for entry in run(CLI, "list").stdout.split("\n\n")}
    assert "appends: safe with abs=, and not with rel=; also safe with pw_rel=" in entries["quant"]
    assert "appends: safe only with abs= and stable=true" in entries["zfp"]
    assert "appends: safe\n" in entries["bitround"]
    assert "appends: not safe" in entries["blur"]
    assert "appends" not in entries["auto"]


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


@pytest.mark.parametrize(("name", "ratio"), [("sz3", 6.8), ("sperr", 7.3)])
def test_wrapped_libraries_on_real_data(name, ratio, capfd):
    data, chunks = real_array("wind_zonal_f32")
    bound = 1e-3 * float(np.ptp(data))
    write("a.h5", data, chunks, **h5zwasm.filter(f"{name}(abs={bound})"))
    assert_within(read("a.h5"), data, bound)
    assert stored_size("a.h5") < data.nbytes / ratio
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", WRAPPED)
def test_tiny_and_constant_blocks(name, capfd):
    shapes = [*np.ndindex(4, 4, 4), *((it,) for it in range(20))] * (name != "nc-sperr")
    for data in np.full((30, 30), 3.0), *(waves(np.add(it, 1), "f8") * 999 for it in shapes):
        back = h5zwasm.decode(h5zwasm.encode(f"{name}(rel=0.01)", data))
        assert_within(back, data, 0.01 * np.ptp(data))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", ["sz3", "sperr"])
@pytest.mark.parametrize("power", [31, 32, 52, 62, 63, 64])
def test_a_step_of_more_bounds_than_an_integer_holds(name, power):
    data = np.zeros(9000)
    data[[1, 777, 4096]] = -1, 1, -1
    back = h5zwasm.decode(h5zwasm.encode(f"{name}(abs={2.0**-power!r})", data))
    assert_within(back, data, 2.0**-power)


@pytest.mark.parametrize(
    ("spec", "dtype", "options", "cause"),
    [
        ("grid", "f4", {}, "needs the option `abs`.*or else `rel`"),
        ("grid(abs=0)", "f4", {}, "needs a positive `abs`"),
        ("grid(abs=-1)", "f4", {}, "at least 0.0"),
        ("grid(abs=nan)", "f4", {}, "finite"),
        ("quant(abs=0)", "f4", {}, "needs a positive `abs`"),
        ("zfp(abs=0)", "f4", {}, "needs a positive `abs`"),
        ("zfp(rel=1,stable=true)", "f4", {}, "`stable` needs `abs`"),
        ("zfp(rate=4,stable=true)", "f4", {}, "keeps no error bound"),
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
    ("spec", "advice"),
    [
        ("quant(abs=0.3)", None),
        ("quant(abs=0.3,level=0)", None),
        ("multires(abs=0.3,stable=true)", None),
        ("multires(abs=0.3)", "add `stable=true`"),
        ("zfp(abs=0.3,stable=true)", None),
        ("zfp(abs=0.3)", "add `stable=true`"),
        ("quant(rel=0.01)", "use `abs`"),
    ],
)
def test_appends_are_stable_or_get_one_warning(spec, advice):
    data = waves((100, 999), "f4") + np.random.default_rng(1).random((100, 999), "f4")
    np.save("data.npy", data)
    result = python(f"""
        with h5py.File("a.h5", "w") as file:
            options = h5zwasm.filter("{spec}")
            file.create_dataset("data", (100, 999), "f4", chunks=(100, 500), **options)
        for index, row in enumerate(np.load("data.npy")):
            with h5py.File("a.h5", "a") as file:
                file["data"][index] = row
    """)
    if advice:
        (warning,) = result.stderr.splitlines()
        assert warning.endswith(advice)
    else:
        assert result.stderr == ""
        assert_within(read("a.h5"), data, 0.3)
        assert stored_size("a.h5") < data.nbytes / 2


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
