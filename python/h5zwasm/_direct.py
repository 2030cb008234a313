"""Reading and writing datasets on several threads."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._block_cache import KEY, cache_for
from ._device import DeviceArray, describe
from ._h5py import check_dataset, libhdf5, lock_to_lend, memos_of
from ._library import Error, FileError, lib
from ._selection import axes_of, picks_of, region_of, shape_of, with_all_axes
from ._transfer import as_array, memory_type, through_h5py, transfer

if TYPE_CHECKING:
    import h5py


def write(
    dset: h5py.Dataset, array: ArrayLike | DeviceArray, offset: int | Sequence[int] = ()
) -> None:
    """Write `array` with its first element at `offset`, which is 0 along the axes it leaves out.

    An array of lower rank than the dataset lies along the last axes. If a compressor fails, all
    is written nonetheless, and then `StoredRawError` is raised. The array may be on a CUDA device.
    """
    device = describe(array)
    with libhdf5():
        check_dataset(dset)
        data, shape = device[0] if device else as_array(dset, array), _shape(dset)
        # Elements that are arrays take up the last axes.
        rank = data.ndim - dset.dtype.ndim
        start = [operator.index(at) for at in np.ravel(np.array(offset, object))]
        if max(rank, len(start)) > len(shape):
            raise Error(f"the array or the offset has more axes than the dataset, of shape {shape}")
        data = data[(None,) * (len(shape) - rank) + (...,)]
        start += [0] * (len(shape) - len(start))
        axes = [range(at, at + count) for at, count in zip(start, data.shape)]
        if any(axis.start < 0 or axis.stop > extent for axis, extent in zip(axes, shape)):
            raise Error(
                f"an array of shape {data.shape} at {tuple(start)} doesn't fit into the dataset, "
                f"of shape {shape}"
            )
        write_axes(dset, axes, data, device[1] if device else None)


def write_axes(
    dset: h5py.Dataset, axes: list[range], data: NDArray[Any], device: object = None
) -> None:
    """Write an array that has the shape of a region. `device` says where it lies, if not here."""
    with libhdf5() as hdf5:
        datatype = memory_type(dset, data.dtype)
        if datatype is None:
            if device is not None:
                raise _unfit(dset, data)
            _write_through_h5py(dset, axes, data)
            return
        arguments = (hdf5.H5Dwrite_chunk, dset.id.id, datatype.id, region_of(axes))
        if device is not None:
            transfer(lib.h5zwasm_write_device_strided, *arguments, device, array=data)
        else:
            transfer(lib.h5zwasm_write_strided, *arguments, array=data)


def read(
    dset: h5py.Dataset, selection: object = (), out: NDArray[Any] | DeviceArray | None = None
) -> Any:  # noqa: ANN401 (whatever h5py returns)
    """Return ``dset[selection]``. With `out`, which must have that shape, read into it.

    Integers, slices and ``...`` take the fast way, and any other selection goes through h5py.
    `out` may be on a CUDA device.
    """
    cache = memos_of(dset).get(KEY) if out is None else None
    # h5py sets the id of a closed object to zero.
    if cache and cache.id.id and (picks := picks_of(selection, cache.shape)):
        values = cache.read(picks)
        return values if values.ndim else values[()]
    return _read_from_file(dset, selection, out)


def _read_from_file(
    dset: h5py.Dataset, selection: object, out: NDArray[Any] | DeviceArray | None
) -> Any:  # noqa: ANN401 (whatever h5py returns)
    device = describe(out)
    target = device[0] if device else out
    if target is not None and not (isinstance(target, np.ndarray) and target.flags.writeable):
        raise TypeError("`out` must be a writable numpy array or device array")
    with libhdf5() as hdf5:
        check_dataset(dset)
        dtype = dset.dtype if target is None else target.dtype
        datatype = memory_type(dset, dtype) if dset.shape and not dset.dtype.ndim else None
        picks = None if datatype is None else picks_of(selection, dset.shape)
        if datatype is None or picks is None:
            if target is None:
                return through_h5py(dset, lambda: dset[selection])
            if device:
                raise _unfit(dset, target)
            source = dset if dtype == dset.dtype.base else dset.astype(dtype)
            values = through_h5py(dset, lambda: source[selection])
            _check_out(target, np.shape(values))[...] = values
            return out

        shape, cache = shape_of(picks), cache_for(dset)
        # Clearing a large array first would take a tenth of the time, on one thread.
        new_array = cache.new_array if cache else np.zeros
        result = new_array(shape, dtype) if target is None else _check_out(target, shape)
        view = with_all_axes(result, picks)
        arguments = (hdf5.H5Dwrite_chunk, dset.id.id, datatype.id, region_of(axes_of(picks)))
        if device:
            transfer(lib.h5zwasm_read_device_strided, *arguments, device[1], array=view)
        else:
            with lock_to_lend() as lock:
                aids = (cache and cache.handle, lock)
                transfer(lib.h5zwasm_private_read, *arguments, *aids, array=view)
        if out is not None:
            return out
        return result if shape else result[()]


def _write_through_h5py(dset: h5py.Dataset, axes: list[range], data: NDArray[Any]) -> None:
    """Data may fit the disk only once it is compressed, so what is refused is tried in halves."""
    assign = partial(dset.__setitem__, tuple(slice(axis.start, axis.stop) for axis in axes), data)
    try:
        through_h5py(dset, assign, region_of(axes), _heap_bytes(dset.dtype, data))
        return
    except FileError:
        edges = [
            range(axis.start // size * size + size, axis.stop, size)
            for axis, size in zip(axes, dset.chunks or ())
        ]
        at = next((at for at, inner in enumerate(edges) if inner), None)
        if at is None:
            raise
    cut = edges[at][len(edges[at]) // 2] - axes[at].start
    for half in (slice(cut), slice(cut, None)):
        part = data[(slice(None),) * at + (half,)]
        _write_through_h5py(dset, [*axes[:at], axes[at][half], *axes[at + 1 :]], part)


def _heap_bytes(dtype: np.dtype[Any], data: NDArray[Any]) -> int:
    """At most how much the strings and sequences among `data` take in a dataset of `dtype`."""
    from h5py import check_vlen_dtype

    if dtype.names:
        shared = set(dtype.names) & set(data.dtype.names or ())
        return sum(_heap_bytes(dtype[name], data[name]) for name in shared)
    item = check_vlen_dtype(dtype.base)
    if item is None:
        return 0
    # A character takes up to 4 bytes of UTF-8, and HDF5 gives each value a header.
    size = item.itemsize if isinstance(item, np.dtype) else 4
    return sum(32 + size * operator.length_hint(value, 1) for value in data.flat)


def _unfit(dset: h5py.Dataset, array: NDArray[Any]) -> Error:
    return Error(
        f"only h5py can do this transfer between {array.dtype} and {dset.dtype}, and it takes no "
        "device array. Use the dataset's type, a selection of integers and slices, and a file "
        "that is not open under MPI, or else an array on the host"
    )


def _shape(dset: h5py.Dataset) -> tuple[int, ...]:
    if dset.shape is None:
        raise Error("the dataset has a null dataspace, and takes no values")
    return tuple(dset.shape)


def _check_out(out: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    if out.shape != shape:
        raise Error(f"`out` has shape {out.shape}, and the selection {shape}")
    return out
