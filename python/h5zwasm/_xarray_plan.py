"""Which variables of an xarray dataset get which spec, and in which chunks."""

from __future__ import annotations

import itertools
import logging
import math
import warnings
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Optional, Union

import numpy as np

from ._conventions import Variable, decide, listed
from ._datasets import canonical
from ._library import Error

if TYPE_CHECKING:
    import xarray

    Specs = Union[str, Mapping[Hashable, Optional[str]], None]
    Encodings = Mapping[Hashable, Mapping[str, Any]]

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
_CHUNK_BYTES = 4 << 20
_MAX_DASK_CHUNK_BYTES = 16 << 20


class Choice(NamedTuple):
    """How one variable is compressed."""

    spec: str
    variable: Variable
    # How its attributes can state the loss. It is empty if there is none.
    provenance: Mapping[str, Any]


def plan(
    ds: xarray.Dataset,
    spec: Specs,
    encoding: Encodings,
    growing: Container[Hashable],
    engine: str,
    *,
    is_portable: bool = False,
) -> dict[Hashable, Choice]:
    """Sets the encodings in `ds`, and returns the choice for each variable that gets a spec."""
    named, usual = (spec, canonical(None)) if isinstance(spec, Mapping) else ({}, canonical(spec))
    for name in (*named, *encoding):
        if name not in ds.variables:
            raise Error(f"the dataset has no variable {name!r}")

    notes = (it for each in ds.variables.values() for it in (each.attrs, each.encoding))
    coordinates, specs = listed([ds.attrs, *notes]) | set(map(str, ds.coords)), {}
    for name, variable in ds.variables.items():
        given, is_named = encoding.get(name, {}), name in named
        try:
            is_listed = str(name) in coordinates
            one = _Plan(str(name), variable, given, growing, engine, is_listed, is_portable)
            chosen = one.apply(named[name] if is_named else usual, is_named)
        except Error as error:
            raise Error(f"can't compress {name!r}: {error}") from None
        if chosen is not None:
            specs[name] = chosen
    return specs


def own_copy(ds: xarray.Dataset | xarray.DataArray) -> xarray.Dataset:
    """A dataset with the same values, whose encodings may be changed."""
    import xarray

    if isinstance(ds, xarray.DataArray):
        ds = _as_dataset(ds)
    if not isinstance(ds, xarray.Dataset):
        raise TypeError(f"expected an xarray.Dataset or DataArray, not {type(ds).__name__}")
    return ds.copy()


def _as_dataset(array: xarray.DataArray) -> xarray.Dataset:
    """With the names by which `xarray.open_dataarray` restores an array that has no usable one."""
    if array.name is not None and array.name not in (*array.coords, *array.dims):
        return array.to_dataset()
    ds = array.to_dataset(name="__xarray_dataarray_variable__")
    return ds if array.name is None else ds.assign_attrs(__xarray_dataarray_name__=array.name)


class _Plan(NamedTuple):
    """All that decides how one variable is stored."""

    name: str
    variable: xarray.Variable
    # The caller's additions to its encoding.
    given: Mapping[str, Any]
    growing: Container[Hashable]
    engine: str
    is_listed: bool
    is_portable: bool

    def apply(self, spec: str | None, is_named: bool) -> Choice | None:
        """Sets the variable's encoding, and returns nothing if it is to have no spec."""
        variable = self.variable
        fits = variable.ndim > 0 and variable.dtype.kind in "biufcmM"
        if is_named and not fits:
            raise Error("it is no array of numbers")
        inherited, variable.encoding = variable.encoding, {**variable.encoding, **self.given}
        if not fits or (not is_named and self._is_coordinate()):
            # h5py's word for a plugin, which no writer takes.
            if inherited.get("compression") == "unknown":
                variable.encoding = {**_without_storage(inherited), **self.given}
            if variable.dtype.kind in "iuf":
                # This refuses an encoding that can't hold the values.
                self._fit(None, True, (1,))
            return None
        for key in sorted(set(self.given) - _VALUES):
            cause = "the spec takes its place" if key in _STORAGE else "it is unknown"
            raise Error(f"{key!r} can't be in its encoding, as {cause}")
        sizes = (self.given.get("chunksizes"), inherited.get("chunksizes"))
        chunk = _align(variable, *sizes, self.growing)
        variable.encoding = {**_without_storage(variable.encoding), "chunksizes": chunk}
        return self._fit(spec, is_named, chunk)

    def _is_coordinate(self) -> bool:
        described = self._described([1] * self.variable.ndim)
        return decide(None, described, self._read).kind == "coordinate"

    def _fit(self, spec: str | None, is_named: bool, chunk: tuple[int, ...]) -> Choice:
        from ._encoding import change

        described = self._described(chunk)._replace(
            change=change(self.variable), is_portable=self.is_portable
        )
        decision = decide(spec, described, None if is_named else self._read)
        if decision.warning:
            warnings.warn(f"{self.name!r}: {decision.warning}", stacklevel=5)
        if decision.kind == "spec":
            return Choice(decision.spec, described, decision.provenance or {})
        if is_named:
            raise Error(decision.reason)
        message = f"storing {self.name!r} without loss, as {decision.reason}"
        if decision.kind == "unfit":
            warnings.warn(message, stacklevel=5)
        else:
            logging.getLogger("h5zwasm").info(message)
        return Choice(canonical(None), described, {})

    def _described(self, chunk: Sequence[int]) -> Variable:
        variable = self.variable
        dtype = np.dtype(variable.encoding.get("dtype", variable.dtype))
        dtype = np.dtype({"b": "i1", "m": "i8", "M": "i8"}.get(dtype.kind, dtype))
        merged = {**variable.attrs, **variable.encoding}
        # xarray gives floats this fill value, unless the encoding says None.
        defaults = {"_FillValue": np.nan} if dtype.kind == "f" else {}
        attrs = {key: it for key, it in {**defaults, **merged}.items() if it is not None}
        if variable.dtype.kind in "mM":
            attrs["units"] = "ticks since an epoch"
        if self.engine == "zarr" and "_FillValue" in attrs:
            # It need not become the array's fill value, so the spec must name it.
            marks = (attrs.pop("_FillValue"), attrs.get("missing_value", []))
            attrs["missing_value"] = [it for each in marks for it in np.ravel(each).tolist()]
        fills = self.engine == "netcdf4"
        return Variable(self.name, dtype, variable.shape, chunk, attrs, fills, self.is_listed)

    def _read(self, boxes: list[tuple[slice, ...]]) -> np.ndarray[Any, Any]:
        parts = [self.variable[box].data.ravel() for box in boxes]
        # Dask computes each of its blocks once, however many boxes lie in it.
        return np.asarray(np.concatenate(parts)) if parts else np.zeros(0)


def chunks_of(shape: Sequence[int], chunk: Sequence[int]) -> Iterator[tuple[slice, ...]]:
    """The boxes into which chunks cut an array."""
    axes = ([slice(at, at + one) for at in range(0, n, one)] for n, one in zip(shape, chunk))
    return itertools.product(*axes)


def _without_storage(encoding: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in encoding.items() if key not in _STORAGE}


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
