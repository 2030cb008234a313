"""Compressing arrays to self-contained bytes, with no HDF5."""

from __future__ import annotations

import ast
import contextlib
import ctypes
import math
from ctypes import byref, c_size_t, c_void_p
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from numpy.ma import MaskedArray  # Not `np.ma`: a fork during its lazy import hangs the child.
from numpy.typing import ArrayLike, NDArray

from ._library import Error, c_spec, check, lib

_MAX_RANK = 32
_MAX_ELEMENT_SIZE = 1 << 16
_MAX_NOTE_SIZE = 1 << 20


def encode(spec: str | None, array: ArrayLike) -> bytes:
    """Compress an array. The bytes hold the spec, the dtype and the shape too."""
    if isinstance(array, MaskedArray):
        raise TypeError("the mask would be lost; encode the array's data and mask separately")
    data = np.asarray(array, order="C")
    note = note_of(data)
    packet, packet_size = c_void_p(), c_size_t()
    layout = layout_of(data.dtype, data.shape)
    results = (byref(packet), byref(packet_size))
    check(lib.h5zwasm_encode(c_spec(spec), *layout, data.ctypes.data, note, *results))
    try:
        return _bytes_at(packet, packet_size)
    finally:
        lib.h5zwasm_free(packet)


def decode(data: bytes | bytearray | memoryview) -> NDArray[Any]:
    """Restore the array that `encode` was given. Raises `Error` if the bytes are damaged."""
    packet = np.frombuffer(data, np.uint8)
    size, note, note_size = c_size_t(), c_void_p(), c_size_t()
    results = (byref(size), byref(note), byref(note_size))
    check(lib.h5zwasm_peek(packet.ctypes.data, packet.size, *results))
    dtype, shape = _read_note(_bytes_at(note, note_size), size.value)
    array: NDArray[Any] = np.ndarray(shape, dtype)
    check(lib.h5zwasm_decode(packet.ctypes.data, packet.size, array.ctypes.data, array.nbytes))
    return array


def element_name(dtype: np.dtype[Any]) -> str:
    if dtype.kind == "c" and dtype.itemsize <= 16:
        return "complex"
    is_number = dtype.kind in "iuf" and dtype.itemsize <= 8
    return f"{dtype.kind}{8 * dtype.itemsize}" if is_number else "opaque"


def layout_of(dtype: np.dtype[Any], shape: tuple[int, ...]) -> tuple[object, ...]:
    """The five arguments by which the C API knows such an array, within its limits."""
    name, size, count = element_name(dtype), dtype.itemsize, math.prod(shape)
    if count * size == 0 or size > _MAX_ELEMENT_SIZE:
        name, size, shape = "opaque", 1, (count * size,)
    elif not 1 <= len(shape) <= _MAX_RANK:
        shape = (count,)
    return name.encode(), size, dtype.str[0] == ">", len(shape), (c_size_t * len(shape))(*shape)


def check_dtype(dtype: np.dtype[Any]) -> None:
    if dtype.hasobject:
        raise TypeError(f"can't encode dtype {dtype}, whose values lie outside the array")


def note_of(data: NDArray[Any]) -> bytes:
    """The text by which a packet keeps an array's dtype and shape."""
    check_dtype(data.dtype)
    note = repr((dtype_to_descr(data.dtype), data.shape)).encode()
    with contextlib.suppress(Error):
        if _read_note(note, data.nbytes)[0] == data.dtype:
            return note
    raise TypeError(f"can't encode dtype {data.dtype}, as decode could not restore it")


def _read_note(note: bytes, size: int) -> tuple[np.dtype[Any], tuple[int, ...]]:
    """The dtype and shape of an array of `size` bytes. The note is untrusted."""
    problem = Error("these bytes don't describe a numpy array")
    if len(note) > _MAX_NOTE_SIZE:
        raise problem
    try:
        descr, extents = ast.literal_eval(note.decode())
        dtype, shape = descr_to_dtype(descr), tuple(map(int, extents))
    except Exception as cause:
        raise problem from cause
    if dtype.hasobject or min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize != size:
        raise problem
    return dtype, shape


def _bytes_at(start: c_void_p, size: c_size_t) -> bytes:
    # ctypes.string_at stops at 2 GiB.
    return (ctypes.c_char * size.value).from_address(start.value or 0).raw
