"""The decoded blocks that reads of parts of chunks keep for an open dataset."""

from __future__ import annotations

import struct
from ctypes import byref, c_char, c_void_p
from typing import TYPE_CHECKING, Any, Callable

import numpy as np
from numpy.typing import NDArray

from ._h5py import libhdf5, lock_to_lend, memos_of
from ._library import lib
from ._selection import Picks, axes_of, region_of, with_all_axes
from ._transfer import transfer

if TYPE_CHECKING:
    import h5py

KEY = "h5zwasm.blocks"


class BlockCache:
    """It is as large as the dataset's chunk cache, and lives as long as h5py's object."""

    def __init__(self, dset: h5py.Dataset, datatype: h5py.h5t.TypeID) -> None:
        self.id, self.shape, self.dtype, self.datatype = dset.id, dset.shape, dset.dtype, datatype
        # Where HDF5 has no value for an unwritten chunk, h5py gives zeros.
        self.new_array: Callable[..., NDArray[Any]] = (
            np.empty if _has_fill_value(dset) else np.zeros
        )
        self._lends = self.dtype.kind in "iuf" and self.dtype.itemsize <= 8
        self._pack = struct.Struct(f"{1 + 3 * len(self.shape)}Q").pack
        size = dset.id.get_access_plist().get_chunk_cache()[1]
        self._free = lib.h5zwasm_private_free_cache
        self.handle = c_void_p(lib.h5zwasm_private_new_cache(size))

    def __del__(self) -> None:
        if hasattr(self, "handle"):
            self._free(self.handle)

    def read(self, picks: Picks) -> NDArray[Any]:
        """The values. If all are here this calls no HDF5, and must be quicker than h5py."""
        numbers, shape = [len(picks)], []
        for pick in picks:
            if isinstance(pick, range):
                count = len(pick)
                numbers += pick.start, pick.step if count > 1 else 1, count
                shape.append(count)
            else:
                numbers += pick, 1, 1
        values: NDArray[Any] = self.new_array(shape, self.dtype)
        if not values.size:
            return values
        # This is thrice as quick as numpy's own way to an address, but not for all types.
        start = byref(c_char.from_buffer(values)) if self._lends else values.ctypes.data
        if not lib.h5zwasm_private_read_cached(self.handle, self._pack(*numbers), start):
            with libhdf5() as hdf5, lock_to_lend() as lock:
                arguments = (hdf5.H5Dwrite_chunk, self.id.id, self.datatype.id)
                aids = (region_of(axes_of(picks)), self.handle, lock)
                view = with_all_axes(values, picks)
                transfer(lib.h5zwasm_private_read, *arguments, *aids, array=view)
        return values


def _has_fill_value(dset: h5py.Dataset) -> bool:
    from h5py import h5d

    plist = dset.id.get_create_plist()
    is_defined = plist.fill_value_defined() != h5d.FILL_VALUE_UNDEFINED
    return bool(is_defined and plist.get_fill_time() != h5d.FILL_TIME_NEVER)


def cache_for(dset: h5py.Dataset) -> BlockCache | None:
    """None unless the dataset has chunks, and can't change while it is open."""
    from h5py import h5f, h5i, h5t

    memos = memos_of(dset)
    if KEY not in memos:
        is_steady = h5i.get_file_id(dset.id).get_intent() == h5f.ACC_RDONLY
        # The blocks have the file's bytes, which must need no conversion.
        datatype = h5t.py_create(dset.dtype, logical=True)
        is_fit = is_steady and dset.chunks and dset.id.get_type() == datatype
        memos[KEY] = BlockCache(dset, datatype) if is_fit else None
    cache: BlockCache | None = memos[KEY]
    return cache
