"""Compressing arrays to self-contained bytes, with no HDF5."""

from __future__ import annotations

import ast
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
    if data.dtype.hasobject:
        raise TypeError(f"can't encode dtype {data.dtype}, whose values lie outside the array")
    note = repr((dtype_to_descr(data.dtype), data.shape)).encode()
    try:
        restorable = _read_note(note, data.nbytes)[0] == data.dtype
    except Error:
        restorable = False
    if not restorable:
        raise TypeError(f"can't encode dtype {data.dtype}, as decode could not restore it")

    element, size, shape = _layout(data)
    packet, packet_size = c_void_p(), c_size_t()
    layout = (element, size, data.dtype.str[0] == ">", len(shape), (c_size_t * len(shape))(*shape))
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


def _layout(data: NDArray[Any]) -> tuple[bytes, int, tuple[int, ...]]:
    """The element's name and size, and the shape, within the limits of the C API."""
    kind, size = data.dtype.kind, data.dtype.itemsize
    if data.nbytes == 0 or size > _MAX_ELEMENT_SIZE:
        return b"opaque", 1, (data.nbytes,)
    name = f"{kind}{8 * size}" if kind in "iuf" and size <= 8 else "opaque"
    return name.encode(), size, data.shape if 1 <= data.ndim <= _MAX_RANK else (data.size,)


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
