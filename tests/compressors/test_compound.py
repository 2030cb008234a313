"""Compound types are coded member by member, and complex numbers part by part."""

import json

import h5py
import numpy as np
import pytest

import h5zwasm
from harness import CLI, assert_same, read, run, stored_size, write

EVENT = [("time", "u8"), ("x", "u2"), ("energy", ">f4"), ("flag", "u1")]
TYPES = {
    "packed": np.dtype(EVENT),
    "padded": np.dtype(EVENT, align=True),
    "nested": np.dtype([("id", "i4"), ("hit", EVENT), ("name", "S5"), ("is", "?")], align=True),
    "arrays": np.dtype([("place", "f4", 3), ("hits", EVENT, 2), ("wave", "c8")]),
    "unordered": np.dtype(
        {"names": ["b", "a"], "formats": ["i8", "i2"], "offsets": [7, 1], "itemsize": 19}
    ),
    "many": np.dtype([(f"m{it}", "i2" if it % 2 else "i4") for it in range(700)]),
}


def records(dtype, count):
    data, random = np.zeros(count, dtype), np.random.default_rng(1)

    def fill(part):
        for name in part.dtype.names or ():
            fill(part[name])
        if part.dtype.kind in "iufc":
            part[...] = random.poisson(3, part.shape).cumsum(0) % (
                1 << 7 * part.dtype.itemsize // 2
            )

    fill(data)
    return data


def waves(dtype):
    y, x = np.indices((150, 200))
    return (9 * np.exp(1j * (x / 9 + y / 31)) + y / 50).astype(dtype)


def part_error(back, data):
    return max(
        np.nanmax(np.abs(part(back).astype("f8") - part(data))) for part in (np.real, np.imag)
    )


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("level", [1, 2])
def test_records_come_back_whole_and_small(name, level):
    data = records(TYPES[name], 2000 if name == "many" else 30_000)
    write("a.h5", data, (len(data) // 2 + 1,), **h5zwasm.filter(f"auto(level={level})"))
    write("b.h5", data, (len(data) // 2 + 1,), shuffle=True, compression="gzip")
    assert (read("a.h5") == data).all()
    with h5py.File("a.h5") as file:
        assert (h5zwasm.read(file["data"]) == data).all()
    if name != "many":
        assert stored_size("a.h5") < stored_size("b.h5")


def test_padding_keeps_its_bytes():
    data = (
        np.random.default_rng(1).integers(3, size=(999, 24), dtype="u1").view(TYPES["padded"])[:, 0]
    )
    with h5py.File("a.h5", "w") as file:
        dataset = file.create_dataset(
            "data", data.shape, data.dtype, chunks=(999,), **h5zwasm.filter("auto")
        )
        dataset.id.write(h5py.h5s.ALL, h5py.h5s.ALL, data, dataset.id.get_type())
    with h5py.File("a.h5") as file:
        dataset, back = file["data"].id, np.empty_like(data)
        dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, back, dataset.get_type())
        assert dataset.get_storage_size() < data.nbytes / 2
    assert back.view("u1").tobytes() == data.view("u1").tobytes()


@pytest.mark.parametrize("dtype", ["c8", "c16", ">c8"])
@pytest.mark.parametrize(
    "spec", ["quant(abs=0.01)", "multires(abs=0.01)", "zfp(abs=0.01)", "opt(abs=0.01)"]
)
def test_a_bound_holds_for_each_part(spec, dtype):
    data = waves(dtype)
    data[3, 4], data[5, 6] = complex(np.nan, 2), complex(1, np.nan)
    write("a.h5", data, (64, 200), **h5zwasm.filter(spec))
    with h5py.File("a.h5") as file:
        direct = h5zwasm.read(file["data"])
    for back in (read("a.h5"), direct, h5zwasm.decode(h5zwasm.encode(spec, data))):
        assert back.dtype == data.dtype
        assert 0 < part_error(back, data) <= 0.01
        assert (np.isnan(back.real) == np.isnan(data.real)).all()
        assert (np.isnan(back.imag) == np.isnan(data.imag)).all()
    assert stored_size("a.h5") < data.nbytes / 2.5


@pytest.mark.parametrize("dtype", ["c8", ">c16"])
def test_auto_gives_complex_numbers_the_size_of_their_parts(dtype):
    data = waves(dtype)
    write("a.h5", data, data.shape, **h5zwasm.filter("auto"))
    assert_same(read("a.h5"), data)
    apart = sum(len(h5zwasm.encode("auto", part)) for part in (data.real, data.imag))
    assert max(stored_size("a.h5"), len(h5zwasm.encode("auto", data))) < 1.02 * apart


def test_a_complex_fill_value_stays_exact_through_appends():
    data, fill = waves("c8"), np.complex64(-99.123 + 0.777j)
    with h5py.File("a.h5", "w") as file:
        options = {"chunks": (64, 200), "fillvalue": fill, **h5zwasm.filter("quant(abs=0.1)")}
        file.create_dataset("data", data.shape, data.dtype, **options)
    for rows in (slice(9), slice(9, 40)):
        with h5py.File("a.h5", "a") as file:
            file["data"][rows] = data[rows]
    back = read("a.h5")
    assert 0 < part_error(back[:40], data[:40]) <= 0.1
    assert (back[40:] == fill).all()


def test_another_pair_of_floats_is_refused_by_a_lossy_spec():
    with pytest.raises(ValueError, match="quant"):
        write(
            "a.h5",
            np.zeros(99, [("lat", "f4"), ("lon", "f4")]),
            (99,),
            **h5zwasm.filter("quant(abs=1)"),
        )


def test_repack_makes_complex_data_lossy_only_by_name_and_verify_checks_the_parts():
    data = waves("c8")
    write("a.h5", data, (64, 200))
    result = run(CLI, "repack", "a.h5", "b.h5", "--spec", "quant(abs=0.01)")
    assert "it holds complex numbers" in result.stdout + result.stderr
    assert_same(read("b.h5"), data)
    run(CLI, "repack", "a.h5", "c.h5", "--rule", "/data=quant(abs=0.01)")
    assert 0 < part_error(read("c.h5"), data) <= 0.01
    report = run(CLI, "verify", "c.h5", "--against", "a.h5", "--json").stdout
    (row,) = json.loads(report)["datasets"]
    assert row["max_error"] == pytest.approx(part_error(read("c.h5"), data))
    with h5py.File("a.h5", "a") as file:
        file["data"][7, 7] += 0.1j
    result = run(CLI, "verify", "c.h5", "--against", "a.h5", status=3)
    assert "1 value missed its bound" in result.stdout + result.stderr


def test_repack_keeps_a_complex_fill_value_that_an_attribute_declares():
    data, fill = waves("c8"), np.complex64(-9999.123 + 3.21j)
    data[5:9] = fill
    write("a.h5", data, (64, 200))
    with h5py.File("a.h5", "a") as file:
        file["data"].attrs["_FillValue"] = fill
    run(CLI, "repack", "a.h5", "b.h5", "--rule", "/data=quant(abs=0.1)")
    assert 0 < part_error(read("b.h5"), data) <= 0.1
    assert_same(read("b.h5") == fill, data == fill)
    write("c.h5", data, (64, 200), **h5zwasm.filter("quant(abs=0.1)"))
    with h5py.File("c.h5", "a") as file:
        file["data"].attrs["_FillValue"] = fill
    assert "a fill value" in run(CLI, "verify", "c.h5", "--against", "a.h5", status=3).stdout
