"""Handing a numpy array to one of the library's long calls."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Generator
from typing import TYPE_CHECKING, Any, Callable, TypeVar

import numpy as np
from numpy.ma import MaskedArray
from numpy.typing import NDArray

from ._dlpack import is_on_cuda
from ._h5py import libhdf5
from ._library import FileError, Region, check, lib

if TYPE_CHECKING:
    import h5py

_Callback = ctypes.CFUNCTYPE(ctypes.c_int)
_T = TypeVar("_T")


def as_array(dset: h5py.Dataset, values: object) -> NDArray[Any]:
    """Values to write. As in h5py, an array keeps its type, and the rest get the dataset's."""
    if isinstance(values, MaskedArray):
        raise TypeError("the mask would be lost; pass array.filled(fill_value)")
    if hasattr(values, "__cuda_array_interface__") or is_on_cuda(values):
        raise TypeError("a writer takes arrays on the host; h5zwasm.write takes those on a device")
    return np.asarray(values, None if isinstance(values, np.ndarray) else dset.dtype.base)


def is_parallel(dset: h5py.Dataset) -> bool:
    from h5py import get_config

    return bool(get_config().mpi and dset.file.driver == "mpio")


def memory_type(dset: h5py.Dataset, dtype: np.dtype[Any]) -> h5py.h5t.TypeID | None:
    """HDF5's type for arrays of `dtype`, or None if they must go through h5py."""
    from h5py import h5t

    # h5py alone knows whether the program wants a collective transfer.
    if is_parallel(dset):
        return None
    if dtype == dset.dtype:
        if dtype.hasobject:
            return None
        return h5t.py_create(dset.dtype, logical=True)
    # h5py casts to and from half floats itself.
    plain = all(t.kind in "iuf" and t.char != "e" and not t.metadata for t in (dtype, dset.dtype))
    return h5t.py_create(dtype) if plain else None


def call(function: Callable[..., int], *arguments: object) -> int:
    """Call a function that calls HDF5, which for a file object calls Python, which may raise."""
    try:
        return function(*arguments)
    except SystemError as error:
        raise error.__cause__ or error from None


def transfer(function: Callable[..., int], *arguments: object, array: NDArray[Any]) -> None:
    """Call a function whose last arguments are an array's data, its strides and `keep_going`.

    The GIL is released meanwhile. Signal handlers run in `keep_going`, and their exception stops
    the call.
    """
    caught: list[BaseException] = []

    # A plain function could be interrupted before its `try`, and ctypes would drop the exception.
    def answers() -> Generator[int, None, None]:
        try:
            while True:
                yield 1
        except GeneratorExit:
            return
        except BaseException as error:
            caught.append(error)
        while True:
            yield 0

    keep_going = None
    if threading.current_thread() is threading.main_thread():
        generator = answers()
        next(generator)
        keep_going = _Callback(generator.__next__)
    strides = (ctypes.c_ssize_t * array.ndim)(*array.strides)
    status = 0 if caught else call(function, *arguments, array.ctypes.data, strides, keep_going)
    if caught:
        raise caught.pop()
    check(status, FileError)


def through_h5py(
    dset: h5py.Dataset, work: Callable[[], _T], written: Region | None = None, heap_bytes: int = 0
) -> _T:
    """Run a transfer of h5py's under the guards that the library's own have.

    It gets the sandboxed filters that it needs. A write runs only if the disk has room for
    the region `written`, and for `heap_bytes` of strings and sequences.
    """
    if is_parallel(dset):
        return work()
    results: list[_T] = []
    caught: list[BaseException] = []

    def attempt() -> int:
        caught.clear()
        try:
            results.append(work())
        except BaseException as error:
            caught.append(error)
            return isinstance(error, OSError)
        return 0

    with libhdf5() as hdf5:
        arguments = (hdf5.H5Dwrite_chunk, dset.id.id, written, heap_bytes, _Callback(attempt))
        status = call(lib.h5zwasm_private_guard, *arguments)
    if caught:
        raise caught.pop()
    check(status, FileError)
    # ctypes drops an exception that comes before the `try`, as only an interrupt can.
    if not results:
        raise KeyboardInterrupt
    return results.pop()
