"""Writing an xarray dataset: which variables get which spec, and in which chunks."""

from __future__ import annotations

import math
import os
import re
import warnings
from collections.abc import Container, Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ._conventions import fitted, is_lossy
from ._datasets import canonical
from ._library import Error

if TYPE_CHECKING:
    import xarray

# What an encoding says about the filters and the layout of the file that it was read from.
_STORAGE = {
    *("zlib", "szip", "zstd", "bzip2", "blosc", "compression", "compression_opts", "complevel"),
    *("shuffle", "blosc_shuffle", "szip_coding", "szip_pixels_per_block", "fletcher32"),
    *("contiguous", "chunksizes", "original_shape"),
}
# What else the caller's encoding may say about a variable that is compressed.
_VALUES = {
    *("dtype", "scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned", "units"),
    *("calendar", "coordinates", "grid_mapping", "endian", "least_significant_digit"),
    *("significant_digits", "quantize_mode", "chunksizes"),
}
# Attributes that name other variables as coordinates.
_REFERENCES = ("coordinates", "bounds", "climatology", "formula_terms", "node_coordinates")
_COORDINATE_UNITS = re.compile(r"^degrees?_(north|east)$| since ", re.IGNORECASE)
_CHUNK_BYTES = 4 << 20
_MAX_DASK_CHUNK_BYTES = 16 << 20


def to_netcdf(
    ds: xarray.Dataset | xarray.DataArray,
    path: str | os.PathLike[str],
    spec: str | Mapping[Hashable, str | None] | None = None,
    *,
    mode: str = "w",
    group: str | None = None,
    engine: str | None = None,
    encoding: Mapping[Hashable, Mapping[str, Any]] | None = None,
    unlimited_dims: Iterable[Hashable] | None = None,
) -> None:
    """Write a netCDF-4 file whose data variables are compressed with `spec`, or else the default.

    A lossy spec touches only floating-point and packed data, and ``abs`` is in physical units.
    A mapping gives specs to variables by name, and the default to the other data variables.
    The other arguments are xarray's, but `encoding` adds to what the variables have.
    """
    import xarray

    from ._xarray_stores import unlimited, write

    if isinstance(ds, xarray.DataArray):
        ds = ds.to_dataset()
    if not isinstance(ds, xarray.Dataset):
        raise TypeError(f"expected an xarray.Dataset or DataArray, not {type(ds).__name__}")
    named, usual = (spec, canonical(None)) if isinstance(spec, Mapping) else ({}, canonical(spec))
    encoding = encoding or {}
    for name in (*named, *encoding):
        if name not in ds.variables:
            raise Error(f"the dataset has no variable {name!r}")

    growing = unlimited(ds, unlimited_dims)
    ds, spared, specs = ds.copy(), _coordinates(ds), {}
    for name, variable in ds.variables.items():
        given = encoding.get(name, {})
        fits = variable.ndim > 0 and variable.dtype.kind in "biufcmM"
        if name in named and not fits:
            raise Error(f"can't compress {name!r}: it is no array of numbers")
        if name not in named and (name in spared or not fits):
            # h5py's word for a plugin, which no writer takes.
            if variable.encoding.get("compression") == "unknown":
                variable.encoding = _without_storage(variable.encoding)
            variable.encoding.update(given)
            continue
        for key in sorted(set(given) - _VALUES):
            cause = "the spec takes its place" if key in _STORAGE else "it is unknown"
            raise Error(f"can't use {key!r} in the encoding of {name!r}: {cause}")
        inherited, variable.encoding = variable.encoding, {**variable.encoding, **given}
        chunk = _align(variable, given.get("chunksizes"), inherited.get("chunksizes"), growing)
        variable.encoding = {**_without_storage(variable.encoding), "chunksizes": chunk}
        try:
            if name in named:
                specs[name] = fitted(named[name], *_as_stored(variable))
            else:
                specs[name] = _if_suitable(usual, name, variable)
        except Error as error:
            raise Error(f"can't compress {name!r}: {error}") from None
    write(ds, os.fspath(path), specs, mode, group, engine, growing)


def _coordinates(ds: xarray.Dataset) -> set[Hashable]:
    notes = [
        ds.attrs,
        *(it for each in ds.variables.values() for it in (each.attrs, each.encoding)),
    ]
    texts = (note.get(key) for note in notes for key in _REFERENCES)
    named = (name for text in texts if isinstance(text, str) for name in text.split())
    return {*ds.coords, *named, *(name for name, it in ds.items() if _is_coordinate(it.attrs))}


def _is_coordinate(attrs: Mapping[Hashable, object]) -> bool:
    return (
        "axis" in attrs
        or str(attrs.get("standard_name")) in ("latitude", "longitude", "time")
        or _COORDINATE_UNITS.search(str(attrs.get("units"))) is not None
    )


def _without_storage(encoding: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in encoding.items() if key not in _STORAGE}


def _as_stored(variable: xarray.Variable) -> tuple[np.dtype[Any], tuple[int, ...], dict[str, Any]]:
    """Its type, chunk and attributes in the file."""
    dtype = np.dtype(variable.encoding.get("dtype", variable.dtype))
    dtype = np.dtype({"b": "i1", "m": "i8", "M": "i8"}.get(dtype.kind, dtype))
    return dtype, variable.encoding["chunksizes"], {**variable.attrs, **variable.encoding}


def _if_suitable(spec: str, name: Hashable, variable: xarray.Variable) -> str:
    """The spec for a variable that wasn't named: the default, where loss is not wanted or safe."""
    dtype, chunk, attrs = _as_stored(variable)
    is_measured = variable.dtype.kind in "iuf" and (dtype.kind == "f" or "scale_factor" in attrs)
    try:
        if is_measured or not is_lossy(spec, dtype, chunk):
            return fitted(spec, dtype, chunk, attrs)
    except Error as error:
        if is_measured:
            warnings.warn(f"storing {name!r} without loss, as {error}", stacklevel=3)
    return canonical(None)


def _align(
    variable: xarray.Variable,
    given: Iterable[int] | None,
    inherited: Iterable[int] | None,
    growing: Container[Hashable],
) -> tuple[int, ...]:
    """The file's chunk. Dask's become multiples of it, so that each is compressed only once."""
    shape = [max(extent, 1) for extent in variable.shape]
    size = np.dtype(variable.encoding.get("dtype", variable.dtype)).itemsize
    blocks = [max(*along, 1) for along in variable.chunks] if variable.chunks else None
    if given is not None:
        chunk = list(given)
        if len(chunk) != len(shape) or min(chunk) < 1:
            raise Error(f"chunksizes {tuple(chunk)} don't fit the dimensions {variable.dims}")
    elif blocks:
        chunk = _divided(blocks, shape, _MAX_DASK_CHUNK_BYTES // size)
    elif inherited is not None and len(tuple(inherited)) == len(shape):
        chunk = list(inherited)
    else:
        chunk = _divided(shape, shape, _CHUNK_BYTES // size)
    chunk = [
        int(part if dim in growing else min(part, extent))
        for part, extent, dim in zip(chunk, shape, variable.dims)
    ]
    if blocks and variable.size:
        multiples = (-(-block // part) * part for block, part in zip(blocks, chunk))
        variable.data = variable.chunk(dict(zip(variable.dims, multiples))).data
    return tuple(chunk)


def _divided(block: list[int], shape: list[int], limit: int) -> list[int]:
    """A part of the block with at most `limit` elements, cut along the slowest axes."""
    chunk = list(block)
    for axis, extent in enumerate(block):
        room = max(limit // math.prod(chunk[axis + 1 :]), 1)
        least = -(-extent // room)
        # Unless the block spans the axis, a divisor is best: it leaves Dask's chunks as they are.
        even = (count for count in range(least, 2 * least) if extent % count == 0)
        pieces = least if extent == shape[axis] else next(even, least)
        chunk[axis] = -(-extent // pieces)
    return chunk
