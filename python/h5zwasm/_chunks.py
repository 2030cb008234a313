"""Bare chunks, which are coded from and into numpy's own memory. No call holds the GIL."""

from __future__ import annotations

import ctypes
import json
from ctypes import byref, c_size_t, c_ubyte, c_uint, c_void_p
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Callable, TypedDict

import numpy as np

from ._arrays import check_dtype, layout_of
from ._library import MAX_CD_VALUES, c_spec, check, lib

if TYPE_CHECKING:
    from numpy.typing import NDArray

    CdValues = ctypes.Array[c_uint]


class Filter(TypedDict):
    """One of a dataset's HDF5 filters."""

    id: int
    cd_values: list[int]


def checked_cd_values(
    spec: str | None, dtype: np.dtype[Any], shape: tuple[int, ...], fill: bytes | None
) -> CdValues:
    """Raises `Error` if the spec doesn't take such chunks."""
    return _made_by(lib.h5zwasm_chunk_cd_values, spec, dtype, shape, fill)


@lru_cache(maxsize=256)
def cd_values(
    spec: str, dtype: np.dtype[Any], shape: tuple[int, ...], fill: bytes | None
) -> CdValues:
    """For a spec that was checked when it was stored."""
    return _made_by(lib.h5zwasm_private_chunk_cd_values, spec, dtype, shape, fill)


def _made_by(
    function: Callable[..., int],
    spec: str | None,
    dtype: np.dtype[Any],
    shape: tuple[int, ...],
    fill: bytes | None,
) -> CdValues:
    check_dtype(dtype)
    values, count = (c_uint * MAX_CD_VALUES)(), c_size_t()
    check(function(c_spec(spec), *layout_of(dtype, shape), fill, values, byref(count)))
    return (c_uint * count.value).from_buffer_copy(values)


def fill_of(value: object, dtype: np.dtype[Any]) -> bytes | None:
    """Zero is Zarr's default, as it is HDF5's. It stays zero, but doesn't mark missing data."""
    if value is None or dtype.kind not in "iuf":
        return None
    fill = np.array(value, dtype).tobytes()
    return fill if any(fill) else None


class _Owner:
    """Releases the library's memory once no array uses it."""

    def __init__(self, start: c_void_p) -> None:
        self._start, self._free = start, lib.h5zwasm_free

    def __del__(self) -> None:
        self._free(self._start)


def encode(words: CdValues, data: NDArray[Any], note: bytes | None = None) -> NDArray[np.uint8]:
    """The stored form of an array in C order. With a note, that is a packet."""
    start, size = c_void_p(), c_size_t()
    chunk = (words, len(words), data.ctypes.data, data.nbytes)
    check(lib.h5zwasm_private_encode(*chunk, note, byref(start), byref(size)))
    stored = (c_ubyte * size.value).from_address(start.value or 0)
    stored._owner = _Owner(start)  # type: ignore[attr-defined]
    return np.frombuffer(stored, np.uint8)


def decode(words: CdValues, stored: NDArray[np.uint8], out: NDArray[Any]) -> None:
    chunk = (words, len(words), stored.ctypes.data, stored.nbytes)
    check(lib.h5zwasm_decode_chunk(*chunk, out.ctypes.data, out.nbytes))


def undo(filters: list[Filter], stored: NDArray[np.uint8], size: int) -> NDArray[np.uint8]:
    """Takes a chunk back through HDF5's filters, which are in the order of writing."""
    out, chain = np.empty(size, np.uint8), json.dumps(filters).encode()
    check(lib.h5zwasm_private_undo(chain, stored.ctypes.data, stored.nbytes, out.ctypes.data, size))
    return out
