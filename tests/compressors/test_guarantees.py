"""What the host guarantees for every compressor: `pw_rel`, `digits`, `threshold`, `fill`."""

import h5py
import numpy as np
import pytest

import h5zwasm
from harness import CLI, WRAPPED, assert_same, python, read, real_array, run, stored_size, write

WIDE = np.longdouble
FLOATS, INTEGERS = ["<f4", ">f4", "<f8", ">f8"], ["u1", "i1", ">i2", "u2", "i4", "u4", "i8", ">u8"]


@pytest.fixture(autouse=True)
def _lossy_guests(gallery, numcodecs, monkeypatch):
    for name in ("grid", "blur", "wavelet", "shifted"):
        gallery(name)
    monkeypatch.setenv("H5ZWASM_PATH", f"{gallery('sloppy').parent}:{numcodecs}")


def tolerance(values, abs=0, pw_rel=0, digits=None):
    magnitude = np.abs(values)
    allowed = np.maximum(WIDE(abs), WIDE(pw_rel) * magnitude)
    if digits:
        decade = np.floor(np.log10(np.where(magnitude > 0, magnitude, 1)))
        allowed = np.maximum(allowed, (magnitude > 0) * WIDE(10) ** (decade + 1 - digits) / 2)
    return allowed


def assert_kept(back, data, fill=(), threshold=(), **bound):
    """Holds values to the words of docs/lossy.md, in a float that has room for any integer."""
    is_exact = ~np.isfinite(data) | np.isin(data, np.array([*fill, *threshold], data.dtype))
    if "abs" not in bound:
        is_exact |= data == 0
    assert_same(back[is_exact], data[is_exact])
    old, new = (it[~is_exact].astype(WIDE) for it in (data, back))
    assert (np.abs(new - old) <= tolerance(old, **bound)).all()
    assert not np.isin(back[~is_exact], np.array(fill, data.dtype)).any()
    for mark in np.array(threshold, data.dtype).astype(WIDE):
        assert (np.sign(new - mark) == np.sign(old - mark)).all()


def spec_of(name, **options):
    def text(value):
        return f'"{",".join(map(repr, value))}"' if isinstance(value, list) else repr(value)

    return f"{name}{','.join(f'{key}={text(it)}' for key, it in options.items() if it != [])})"


def hard_case(random, dtype):
    """Values over many orders of magnitude, with hard ones among them, and guarantees for them."""
    rank, is_float = random.integers(1, 4), np.dtype(dtype).kind == "f"
    shape = tuple(random.integers(2, [0, 5000, 80, 20][rank], rank))
    limits, at = (np.finfo if is_float else np.iinfo)(dtype), np.arange(np.prod(shape))
    least = float(limits.smallest_subnormal) if is_float else 1
    low, high = np.log(WIDE(least)), np.log(WIDE(limits.max)) - 1e-6
    if random.random() < 0.7:
        low, high = np.sort(random.uniform(float(max(low, -30)), float(min(high, 45)), 2))
    wave = (np.sin(at / random.uniform(30, 900)) + 1) / 2
    values = np.exp(WIDE(low) + (high - low) * wave)
    if limits.min < 0 and random.random() < 0.6:
        values *= np.sign(np.cos(at / random.uniform(5, 300)))
    data = values.astype(dtype).reshape(shape)

    marks = [it.item() for it in random.choice(data.ravel(), 4)] + [0, 1]
    options = {
        key: [marks[at] for at in random.choice(6, random.choice([0, 0, 1, 3]), replace=False)]
        for key in ("fill", "threshold")
    }
    hard = [limits.max, limits.min, 0, 0, *marks]
    if is_float:
        hard += [np.nan, np.inf, -np.inf, -0.0, least, -least, limits.tiny]
    spots = random.random(shape) < random.choice([0, 0.01, 0.3])
    data[spots] = random.choice(np.array(hard, dtype), spots.sum())
    data.ravel()[: random.choice([0, data.size // 3])] = random.choice(np.array(hard, dtype))

    kind = random.choice(["pw_rel", "pw_rel", "digits", "abs"])
    if kind == "pw_rel":
        options[kind] = float(random.choice([0.9, 0.1, 0.01, 0.01, 1e-3, 1e-5, 1e-7, 1e-13, 1e-30]))
    if kind == "digits":
        options[kind] = int(random.choice([1, 2, 3, 3, 4, 6, 9, 15, 19]))
    if kind == "abs" or random.random() < 0.3:
        typical = max(abs(float(marks[0])), 1e-300)
        options["abs"] = min(typical * float(random.choice([3, 0.1, 0.01, 1e-6])), 1e308)
    return data, options


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    ("name", "dtypes", "is_stable"),
    [
        *((f"quant(level={level},", [*FLOATS, "f2", *INTEGERS], True) for level in (0, 1, 2)),
        ("multires(", [*FLOATS, "f2", *INTEGERS], False),
        ("multires(stable=true,", [*FLOATS, "i2"], True),
        *((f"{name}(", FLOATS, False) for name in ("zfp", *WRAPPED)),
        *((f"{name}(stable=true,", FLOATS, True) for name in ("zfp", *WRAPPED)),
        ("sloppy(", [*FLOATS, "i2", "u1"], False),
        ("grid(", FLOATS, True),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_no_value_breaks_a_guarantee_or_moves_twice(name, dtypes, is_stable, capfd):
    random, changed = np.random.default_rng(1), 0
    for dtype in dtypes * (400 // len(dtypes)):
        data, options = hard_case(random, dtype)
        spec = spec_of(name, **options) + "|lz4"
        back = h5zwasm.decode(h5zwasm.encode(spec, data))
        assert_kept(back, data, **options)
        changed += back.tobytes() != data.tobytes()
        if is_stable or {"pw_rel", "digits"} & set(options):
            # As in an append, the block has other values now.
            half = data.size // 2
            again = np.concatenate([back.ravel()[:half], np.flip(data).ravel()[half:]], dtype=dtype)
            back = h5zwasm.decode(h5zwasm.encode(spec, again))
            assert_kept(back[:half], data.ravel()[:half], **options)
    assert changed > 50
    # That build of SPERR refuses a block whose values span more bounds than its integers hold.
    assert all("Sperr failed to encode" in it for it in capfd.readouterr().err.splitlines())


def rainfall(shape):
    y, x = np.indices(shape)
    wet = np.sin(x / 17) * np.cos(y / 23) + 0.3 * np.sin(x / 5 + y / 7)
    return (np.maximum(wet, 0) ** 4 * 30).astype("f4")


def sea_ice(shape):
    y, x = np.indices(shape)
    return np.clip(3 * np.sin(x / 30) * np.cos(y / 40), 0, 1).astype("f4")


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (rainfall, {"pw_rel": 0.01}),
        (rainfall, {"digits": 2, "threshold": [0.1, 10]}),
        (rainfall, {"pw_rel": 0.05, "abs": 0.003, "threshold": [0]}),
        (sea_ice, {"abs": 0.03, "threshold": [0, 0.15, 1]}),
    ],
)
def test_a_hundred_appends(make, options):
    data = make((100, 999))
    np.save("data.npy", data)
    result = python(f"""
        with h5py.File("a.h5", "w") as file:
            options = h5zwasm.filter('{spec_of("quant(", **options)}')
            shapes = dict(chunks=(100, 500), maxshape=(None, 999))
            file.create_dataset("data", (0, 999), "f4", **shapes, **options)
        for index, row in enumerate(np.load("data.npy")):
            with h5py.File("a.h5", "a") as file:
                file["data"].resize(index + 1, 0)
                file["data"][index] = row
    """)
    assert result.stderr == ""
    assert_kept(read("a.h5"), data, **options)
    assert stored_size("a.h5") < data.nbytes / 6


def test_digits_gives_the_decimals_that_a_person_would_write():
    data = np.tile([123456.0, 0.00987649, -1.0049, 999.6, 1e-20 / 3], 99)
    back = h5zwasm.decode(h5zwasm.encode("quant(digits=3)", data))
    assert back[:5].tolist() == [123000, 0.00988, -1, 1000, 3.33e-21]


# A threshold adds a contour to the field, which counts for more where the bound leaves few others.
@pytest.mark.parametrize("name", ["quant", "multires", "zfp"])
@pytest.mark.parametrize(("bound", "most"), [(0.03, 1.25), (0.001, 1.1)])
@pytest.mark.parametrize(("make", "threshold"), [(sea_ice, [0, 1]), (rainfall, [0])])
def test_thresholds_cost_little_where_a_field_saturates(name, most, bound, make, threshold):
    data = make((300, 400))
    plain, packet = (
        h5zwasm.encode(spec_of(f"{name}(", abs=bound, threshold=it), data) for it in ([], threshold)
    )
    assert_kept(h5zwasm.decode(packet), data, abs=bound, threshold=threshold)
    assert len(packet) < most * len(plain)


@pytest.mark.parametrize("index", [1, 2])
def test_pw_rel_beats_bit_rounding_on_real_fields(index):
    data = real_array("echam5_f32")[0][index]
    packet = h5zwasm.encode("quant(pw_rel=0.01)", data)
    assert_kept(h5zwasm.decode(packet), data, pw_rel=0.01)
    assert 1.15 * len(packet) < len(h5zwasm.encode("bitround(bits=6)|auto", data))


@pytest.mark.parametrize(
    "name",
    [
        *("quant(abs=0.4,", "quant(rel=0.01,", "zfp(abs=0.4,", "zfp(rate=8,", "zfp(precision=9,"),
        *(f"{name}(abs=0.4," for name in WRAPPED),
        *("nc-sperr(mode=bpp,bpp=1,", "nc-bit-round(mode=keepbits,keepbits=3,"),
        *("bitround(bits=3,", "blur(", "opt(psnr=40,", "best(a=[zfp(rate=4)],b=[quant(abs=2)],"),
    ],
)
def test_every_lossy_stage_keeps_all_fill_values_and_thresholds(name):
    data = rainfall((100, 300))
    data[::7, 50:90], data[1::7, 50:90], data[2::7, 50:90], data[3, :9] = -999.9, 5.1, 1e30, np.nan
    spec = spec_of(name, fill=[-999.9, 5.1], threshold=[0, 2.5]) + "|zstd"
    write("a.h5", data, (64, 128), fillvalue=1e30, **h5zwasm.filter(spec))
    back = read("a.h5")
    assert_kept(back, data, [-999.9, 5.1, 1e30], [0, 2.5], abs=20)
    assert np.nanmax(np.abs(back - data)) > 0.01


def test_zfp_with_a_rate_keeps_one_fill_value_at_no_cost_to_its_neighbours():
    data = 280 + sea_ice((64, 64))
    data[::5, 9:30] = -9999
    back = h5zwasm.decode(h5zwasm.encode("zfp(rate=16,fill=-9999)", data))
    assert_kept(back, data, [-9999], abs=0.01)


@pytest.mark.parametrize(
    "spec",
    [
        *("zfp(abs=0.03)", "zfp(abs=0.03,fill=-1)", "zfp(rel=0.01)", "zfp(rate=8)"),
        *(f"{name}(abs=0.03)" for name in WRAPPED),
        *("shifted(abs=0.03)|zstd", "opt(psnr=40,a=[zfp])", "quant(abs=0.03,threshold=0.01)"),
    ],
)
def test_places_that_a_resize_uncovers_are_zero(spec):
    options = {"maxshape": (None, None), **h5zwasm.filter(spec)}
    write("a.h5", 280 + sea_ice((50, 70)), (32, 64), **options)
    assert stored_size("a.h5") < 50 * 70 * 4
    with h5py.File("a.h5", "a") as file:
        file["data"].resize((64, 128))
    back = read("a.h5")
    assert not back[50:].any()
    assert not back[:, 70:].any()


@pytest.mark.parametrize("spec", ["quant(abs=1,only=floats)", "bitround(bits=2,only=FLOATS)|zstd"])
def test_only_floats_gives_other_types_auto(spec):
    numbers = np.arange(5000) * 7 % 1001
    arrays = [numbers.astype(it) for it in ("i4", ">u8", "S4", "c8", "?", "f4", ">f8")]
    with h5py.File("a.h5", "w") as file:
        for data in arrays:
            file.create_dataset(data.dtype.str, data=data, **h5zwasm.filter(spec))
    with h5py.File("a.h5") as file:
        for data in arrays:
            dataset, is_float = file[data.dtype.str], data.dtype.kind == "f"
            assert h5zwasm.spec(dataset) == (spec if is_float else "auto")
            for back in dataset[...], h5zwasm.decode(h5zwasm.encode(spec, data)):
                assert (back != data).any() == is_float


def test_a_compressor_keeps_its_own_option_of_the_same_name():
    data = sea_ice((50, 70)) + 5.01
    assert "pw_rel= digits= fill= stable=" in run(CLI, "list").stdout.partition("wavelet 1")[2]
    back = h5zwasm.decode(h5zwasm.encode("wavelet(abs=0.25,threshold=haar)|zstd", data))
    assert (back == np.round(data * 4) / 4).all()
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("data", data=data).attrs["valid_max"] = 5.99
    run(CLI, "repack", "in.h5", "out.h5", "--spec", "wavelet(abs=0.25,threshold=haar)|zstd")
    assert_kept(read("out.h5"), data, threshold=[5.99], abs=0.25)
    assert (read("out.h5") != data).any()


@pytest.mark.parametrize(
    ("spec", "dtype", "options", "cause"),
    [
        ("quant(pw_rel=1)", "f4", {}, "above 0 and below 1"),
        ("quant(pwrel=0.01)", "f4", {}, "Did you mean `pw_rel`"),
        ("quant(digits=2.5)", "f4", {}, "whole number from 1 to 19"),
        ("quant(digits=3,pw_rel=0.1)", "f4", {}, "`pw_rel` or `digits`, not both"),
        ("quant(rel=0.1,pw_rel=0.1)", "f4", {}, "`rel` or `pw_rel`, not both"),
        ("quant(threshold=0)", "f4", {}, "needs the option `abs`"),
        ("quant(abs=1,threshold=nan)", "f4", {}, "must be a number"),
        ('quant(abs=1,threshold="0,,1")', "f4", {}, "must be a number"),
        ('quant(abs=1,fill="' + "1," * 64 + '1")', "f4", {}, "up to 64"),
        ("quant(abs=1,threshold=0.5)", "i2", {}, "`threshold=0.5` is not a value of type i16"),
        ("quant(abs=1,only=ints)", "f4", {}, "must be `floats`"),
        ("quant(abs=1,levl=1,only=floats)", "i4", {}, "no option `levl`"),
        ("quant(abs=1,only=floats)", "f4", {"shuffle": True}, "other HDF5 filters come first"),
        ("shuffle|zstd(only=floats)", "f4", {}, "give it to the first stage"),
        ("best(a=[quant(abs=1,only=floats)],b=[lz4])", "f4", {}, "give it to the first stage"),
        ("zfp(rate=8,pw_rel=0.01)", "f4", {}, "takes one of"),
        ("bitround(bits=3,digits=2)", "f4", {}, "no option `digits`"),
        ("opt(psnr=60,pw_rel=0.01)", "f4", {}, "can't keep `pw_rel`"),
        ("auto(threshold=0)", "f4", {}, "loses nothing"),
        ("quant(abs=1)|auto(fill=0)", "f4", {}, "loses nothing"),
    ],
)
def test_no_option_is_ignored(spec, dtype, options, cause):
    with pytest.raises(ValueError, match=cause):
        write("a.h5", np.zeros(8, dtype), (8,), **options, **h5zwasm.filter(spec))


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("opt(psnr=30,a=[quant(pw_rel=0.01)])", "`pw_rel` can't be kept while `abs` is varied"),
        ("opt(ratio=30,b=[zfp(digits=3)])", "`digits` can't be kept while `abs` is varied"),
        ("quant(abs=1,threshold=0,1)", "A list goes in quotes"),
        ("quant(abs=1,fill=[-9,-8])", "A list goes in quotes"),
    ],
)
def test_a_likely_mistake_is_named(spec, cause):
    with pytest.raises(h5zwasm.Error, match=cause):
        h5zwasm.encode(spec, rainfall((30, 40)))
