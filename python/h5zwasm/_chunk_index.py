"""Listing a dataset's stored chunks, around HDF5's faults in that."""

from __future__ import annotations

import itertools
from ctypes import byref, c_int, c_int64, c_uint64
from typing import Any

import h5py

from ._h5py import libhdf5
from ._library import Error

_EXTENSIBLE_ARRAY = 4


def stored_chunks(dataset: h5py.Dataset) -> tuple[list[Any], bool]:
    """h5py's `StoreInfo` for each, and whether h5py itself lists them right."""
    if dataset.file.userblock_size and h5py.version.hdf5_version_tuple < (1, 14, 4):
        raise Error("HDF5 before 1.14.4 misplaces the chunks of a file that has a user block")
    listed: list[Any] = []
    dataset.id.chunk_iter(listed.append)
    unlimited = [axis for axis, extent in enumerate(dataset.maxshape) if extent is None]
    kind = c_int()
    with libhdf5() as hdf5:
        hdf5.H5Dget_chunk_index_type(c_int64(dataset.id.id), byref(kind))
    if kind.value != _EXTENSIBLE_ARRAY or unlimited == [0]:
        return listed, True

    # That index has the unlimited axis as the slowest, and lists its chunks in that order under
    # wrong origins. Its look-ups are right.
    cells = itertools.product(*map(range, itertools.repeat(0), dataset.shape, dataset.chunks))
    sizes = {origin: size for origin in cells if (size := _stored_size(dataset, origin))}
    origins = sorted(sizes, key=lambda origin: origin[unlimited[0]])
    if [sizes[origin] for origin in origins] != [chunk.size for chunk in listed]:
        raise Error("HDF5 doesn't tell where its chunks lie")
    return [it._replace(chunk_offset=origin) for it, origin in zip(listed, origins)], False


def _stored_size(dataset: h5py.Dataset, origin: tuple[int, ...]) -> int:
    size, place = c_uint64(), (c_uint64 * len(origin))(*origin)
    with libhdf5() as hdf5:
        status = hdf5.H5Dget_chunk_storage_size(c_int64(dataset.id.id), place, byref(size))
    return size.value if status >= 0 else 0
