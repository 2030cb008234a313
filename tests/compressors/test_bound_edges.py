"""Bounds at the ends of what a type holds, of the kinds that the fuzz target `bounds` tries."""

import numpy as np
import pytest

import h5zwasm
from harness import read, write


@pytest.mark.parametrize(
    "data",
    [
        np.geomspace(1e-312, 1e-305, 5000),
        np.repeat([0, 5e-324], 2500),
        1_700_000_000_000_000_100 + np.random.default_rng(0).integers(0, 300, 5000),
        np.uint64(2**63 + 1000) + np.arange(5000, dtype="u8") % 2100,
    ],
    ids=["subnormal bound", "no range", "time stamps", "unsigned"],
)
@pytest.mark.parametrize("rel", [0.1, 1e-6])
@pytest.mark.parametrize("name", ["quant", "multires"])
def test_rel_holds_where_an_f64_cannot_express_it(data, rel, name):
    write("a.h5", data, data.shape, **h5zwasm.filter(f"{name}(rel={rel})"))
    old, new = data.astype(np.longdouble), read("a.h5").astype(np.longdouble)
    assert np.abs(new - old).max() <= rel * np.ptp(old[old != 0])


@pytest.mark.parametrize("fill", [0.0, -0.0])
def test_bitround_turns_no_value_into_a_fill_value_of_zero(fill):
    data = np.tile(np.array([1e-44, -1e-44, 1.001, 0.0], "f4"), 500)
    write("a.h5", data, data.shape, fillvalue=fill, **h5zwasm.filter("bitround(bits=5)|lz4"))
    assert list(read("a.h5")[:4]) == [data[0], data[1], 1, 0]


@pytest.mark.parametrize("spec", ["quant(", "quant(level=2,", "multires("])
@pytest.mark.parametrize(
    ("dtype", "offset", "bound"),
    [("f4", 288, 2e-4), ("f4", -101325, 0.02), ("f4", 288, 4e-5), ("f8", 1.7e9, 1e-6)],
)
def test_a_field_far_from_zero_costs_about_what_it_does_near_zero(spec, dtype, offset, bound):
    y, x = np.indices((200, 300))
    noise = np.random.default_rng(1).normal(0, 8, x.shape)
    far = (offset + bound * (5000 * np.sin(x / 40) * np.cos(y / 50) + noise)).astype(dtype)
    packets = [h5zwasm.encode(f"{spec}abs={bound})", it) for it in (far, far - far[0, 0])]
    assert np.abs(h5zwasm.decode(packets[0]).astype("f8") - far).max() <= bound
    assert len(packets[0]) < 1.2 * len(packets[1])
