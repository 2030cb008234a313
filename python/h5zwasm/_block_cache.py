"""The decoded blocks that reads of parts of chunks keep for an open dataset."""

from __future__ import annotations

import struct
from ctypes import c_void_p
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ._h5py import memos_of
from ._library import lib
from ._selection import Picks

if TYPE_CHECKING:
    import h5py

KEY = "h5zwasm.blocks"


class BlockCache:
    """It is as large as the dataset's chunk cache, and lives as long as h5py's object."""

    def __init__(self, dset: h5py.Dataset) -> None:
        self.id, self.shape, self.dtype = dset.id, dset.shape, dset.dtype
        self._pack = struct.Struct(f"{1 + 3 * len(self.shape)}Q").pack
        size = dset.id.get_access_plist().get_chunk_cache()[1]
        self._free = lib.h5zwasm_private_free_cache
        self.handle = c_void_p(lib.h5zwasm_private_new_cache(size))

    def __del__(self) -> None:
        if hasattr(self, "handle"):
            self._free(self.handle)

    def read(self, picks: Picks) -> NDArray[Any] | None:
        """The values, if all are here. This calls no HDF5, and must be quicker than h5py."""
        numbers, shape = [len(picks)], []
        for pick in picks:
            if isinstance(pick, range):
                count = len(pick)
                numbers += pick.start, pick.step if count > 1 else 1, count
                shape.append(count)
            else:
                numbers += pick, 1, 1
        values: NDArray[Any] = np.empty(shape, self.dtype)
        is_here = lib.h5zwasm_private_read_cached(self.handle, self._pack(*numbers), values.ctypes.data)
        return values if is_here else None


def cache_for(dset: h5py.Dataset) -> BlockCache | None:
    """None unless the dataset has chunks, and can't change while it is open."""
    from h5py import h5f, h5i, h5t

    memos = memos_of(dset)
    if KEY not in memos:
        is_steady = h5i.get_file_id(dset.id).get_intent() == h5f.ACC_RDONLY
        # The blocks have the file's bytes, which must need no conversion.
        is_fit = is_steady and dset.chunks and dset.id.get_type() == h5t.py_create(dset.dtype, True)
        memos[KEY] = BlockCache(dset) if is_fit else None
    cache: BlockCache | None = memos[KEY]
    return cache
