"""Arrays of every type and of many shapes, from CuPy and from the host."""

from __future__ import annotations

from functools import partial

import cupy
import numpy as np

from rig import CHUNK, FILL, SPEC, Array, Cases, Reference, Shape, field, masked_field

TYPES = ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8")
SHAPES = ((200_001,), (40_000, 3), (3, 40_000), (1201, 77), (37, 41, 59), (13, 14, 15, 17))


def round_trip(data: Array, chunks: Shape, spec: str = SPEC, on_device: bool = True) -> None:
    reference = Reference(data, chunks, spec)
    reference.check_write(lambda: cupy.asarray(data), on_device)
    reference.check_read(lambda: cupy.empty(data.shape, data.dtype), lambda it: it.get(), on_device)


def strided(data: Array, chunks: Shape, spec: str = SPEC) -> None:
    """From an array in Fortran's order, and into a reversed one."""
    reference = Reference(data, chunks, spec)
    reference.check_write(lambda: cupy.asarray(np.ascontiguousarray(data.T)).transpose())
    reference.check_read(lambda: cupy.empty(data.shape, data.dtype)[::-1], lambda it: it.get())


def from_host(data: Array) -> None:
    reference = Reference(data)
    reference.check_write(lambda: data)
    reference.check_read(lambda: np.empty_like(data), np.asarray)


def of_type(dtype: str) -> None:
    """With edge chunks, a constant block and exact values."""
    data = field(3, dtype)[:, :170, :150].copy()
    data[0, :120], data[1, 5:9, 20:90], data[2, ::9, ::7] = 7, FILL, FILL
    if data.dtype.kind == "f":
        limits = np.finfo(data.dtype)
        data[1, 50, :4] = np.nan, np.inf, limits.max, limits.smallest_subnormal
    strided(data, (1, 120, 100), SPEC if data.dtype.kind == "f" else "quant(abs=1,level=0)")


def of_shape(shape: Shape) -> None:
    """Noise that is summed along every axis is best predicted along them all."""
    data = np.random.default_rng(2).integers(-1, 2, shape)
    for axis in range(len(shape)):
        data = data.cumsum(axis)
    round_trip(data.astype("i4"), shape, "quant(abs=0.5,level=0)")


def many_runs() -> None:
    data, random = field(2), np.random.default_rng(3)
    places = random.random(data.shape) < 0.2
    data[places] = random.choice(np.array([np.nan, FILL, FILL, np.inf, 1e30], "f4"), places.sum())
    round_trip(data, CHUNK)


def partly_declined(slices: int) -> None:
    """Indices beyond 32 bits leave every third chunk to the CPU."""
    data = field(slices, "f8")
    data[::3] *= 1e9
    round_trip(data, CHUNK, on_device=False)


def through_host(slices: int, spec: str) -> None:
    round_trip(masked_field(slices), CHUNK, spec, on_device=False)


def cases(mib: int, _: int) -> Cases:
    slices = max(4, mib // 4)
    for dtype in TYPES:
        yield dtype, partial(of_type, dtype)
    for shape in SHAPES:
        yield f"shape {shape}", partial(of_shape, shape)
    yield "many runs of exact values", many_runs
    yield "large", lambda: round_trip(field(slices), CHUNK)
    yield "large, with NaN and fill values", lambda: round_trip(masked_field(slices), CHUNK)
    yield "large, strided, with edge chunks", lambda: strided(masked_field(slices), (3, 200, 300))
    yield "large, on the host", lambda: from_host(masked_field(slices))
    yield "large, partly left to the CPU", lambda: partly_declined(slices // 2)
    for spec in (
        "quant(pw_rel=0.01,level=0)",
        "quant(abs=0.01,level=0,threshold=30)",
        "quant(abs=0.01)",
    ):
        yield f"{spec}, through the host", partial(through_host, slices // 2, spec)
