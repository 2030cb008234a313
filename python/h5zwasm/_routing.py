"""Which of h5py's own reads and writes the engine would do faster.

Small ones stay with h5py, and so do those that HDF5's chunk cache may serve now or later.
"""

from __future__ import annotations

import math
import sys
import threading
from collections.abc import Sequence
from ctypes import byref, c_int
from typing import TYPE_CHECKING, Any

import numpy as np

from ._datasets import filters_of
from ._h5py import libhdf5, library_and_lock, memos_of
from ._library import FILTER_ID, Survey, lib
from ._resources import get_resource
from ._selection import spelt_out
from ._transfer import is_parallel, memory_type

if TYPE_CHECKING:
    import h5py

KEY = "h5zwasm.route"
# With fewer bytes to encode or decode, setting the engine up costs more than it saves.
MIN_BYTES = 512 << 10
# Ours, gzip and LZF, for which the engine beats HDF5 even on one thread.
_QUICKER_FILTERS = {FILTER_ID, 1, 32000}
_BLOSC = 32001


def route_for(dset: h5py.Dataset) -> Route | None:
    """None if all of a dataset's transfers stay with h5py."""
    route = None
    # h5py sets the id of a closed object to zero.
    if not dset.id.id:
        return None
    # Other ranks might have to join in a question about a dataset that they share.
    if dset.id.get_offset() is None and not (_has_other_ranks() and is_parallel(dset)):
        survey, is_readonly = Survey(), getattr(dset, "_readonly", False)
        hdf5, lock = library_and_lock()
        with lock:
            is_known = lib.h5zwasm_private_survey(hdf5.H5Dwrite_chunk, dset.id.id, survey)
        if is_known and (is_readonly or not survey.is_virtual):
            route = Route(dset.id, survey, is_readonly)
    memos_of(dset)[KEY] = route
    return route


def _has_other_ranks() -> bool:
    mpi = sys.modules.get("mpi4py.MPI")
    return bool(mpi and mpi.Is_initialized() and not mpi.Is_finalized() and mpi.COMM_WORLD.size > 1)


class Route:
    """What decides for one dataset. A virtual one counts as having chunks of one element."""

    def __init__(self, identifier: h5py.h5d.DatasetID, survey: Survey, is_readonly: bool) -> None:
        self.id, self.is_virtual, self.is_readonly = identifier, survey.is_virtual, is_readonly
        self.chunk: list[int] = survey.chunk[: survey.rank]
        self.item_bytes, self.cache_bytes = survey.item_bytes, survey.cache_bytes
        self.chunk_bytes = self.item_bytes * math.prod(self.chunk)
        shape = survey.shape[: survey.rank]
        self._greatest = shape if is_readonly else survey.greatest[: survey.rank]
        self._may_grow = self._greatest != shape
        # For each axis, the chunks around those of the last few calls.
        self._recent: list[range] = []
        self._suits: dict[bool, bool] = {}

    def may_pay(self, selection: object, shape: Sequence[int] = ()) -> bool:
        """A first look, which every small access has to wait for. It asks HDF5 only if it must."""
        extents = shape or self._greatest
        items = selection if type(selection) is tuple else (selection,)
        if len(items) != len(extents):
            items = spelt_out(items, len(extents))
        wanted, touched, at = self.item_bytes, self.chunk_bytes, 0
        for item in items:
            if type(item) is slice:
                start, stop, _ = item.indices(extents[at])
                wanted *= stop - start
                touched *= (stop - 1) // self.chunk[at] - start // self.chunk[at] + 1
            elif item is Ellipsis:
                wanted *= extents[at]
                touched *= -(-extents[at] // self.chunk[at])
            at += 1  # noqa: SIM113 (`enumerate` is slower)
        if touched < MIN_BYTES or (wanted < MIN_BYTES and touched <= self.cache_bytes):
            return False
        return bool(shape) or not self._may_grow or self.may_pay(selection, self.id.shape)

    def takes_read(self, dset: h5py.Dataset, axes: list[range]) -> bool:
        touched = self._count_touched(axes)
        if touched * self.chunk_bytes <= self.cache_bytes:
            # In a file that is being written, the cache may hold the only copy.
            is_once = self.is_readonly and self._whole_chunks(axes) == axes
            if self.is_virtual or not is_once or self._is_repeat(axes):
                return False
        return self._is_quicker(dset, touched, is_write=False)

    def part_to_write(self, dset: h5py.Dataset, axes: list[range]) -> list[range] | None:
        """The part of a write that goes to the engine. HDF5's cache takes the chunks around it."""
        touched, inner = self._count_touched(axes), self._whole_chunks(axes)
        whole = self._count_touched(inner)
        if (touched - whole) * self.chunk_bytes > self.cache_bytes and touched > 1:
            inner, whole = axes, touched
        # Later writes would find exact values in the cache, and in the file those with an error.
        fits = touched * self.chunk_bytes <= self.cache_bytes
        if self.is_virtual or self.is_readonly or (fits and self._is_repeat(inner)):
            return None
        return inner if self._is_quicker(dset, whole, is_write=True, exactly=fits) else None

    def give_up(self, dset: h5py.Dataset) -> None:
        """Leaves all later calls to h5py."""
        memos_of(dset)[KEY] = None

    def _count_touched(self, axes: list[range]) -> int:
        spans = map(_chunks_along, axes, self.chunk)
        return math.prod(min(len(axis), len(span)) for axis, span in zip(axes, spans))

    def _whole_chunks(self, axes: list[range]) -> list[range]:
        """The part of a selection that covers its chunks, even once the dataset has grown."""

        def covered(axis: range, chunk: int, extent: int) -> range:
            if chunk == 1:
                return axis
            if axis.step > 1 and len(axis) > 1:
                return range(0)
            end = axis.start + len(axis)
            return range(
                -(-axis.start // chunk) * chunk, end if end == extent else end - end % chunk
            )

        return list(map(covered, axes, self.chunk, self._greatest))

    def _is_repeat(self, axes: list[range]) -> bool:
        """Whether HDF5's cache would still have one of these chunks, had it seen all calls."""
        spans = list(map(_chunks_along, axes, self.chunk))
        pairs = list(zip(spans, self._recent or spans))
        hull = [range(min(a.start, b.start), max(a.stop, b.stop)) for a, b in pairs]
        overlaps = all(a.start < b.stop and b.start < a.stop for a, b in pairs)
        fits = math.prod(map(len, hull)) * self.chunk_bytes <= self.cache_bytes
        is_repeat, self._recent = overlaps and bool(self._recent), hull if fits else spans
        return is_repeat

    def _is_quicker(
        self, dset: h5py.Dataset, chunks: int, *, is_write: bool, exactly: bool = False
    ) -> bool:
        if not chunks or chunks * self.chunk_bytes < MIN_BYTES:
            return False
        if self.is_virtual:
            return get_resource() > 1
        if exactly not in self._suits:
            self._filters = {it["id"] for it in filters_of(dset)}
            self._suits[exactly] = _suits_engine(dset, exactly)
        if not self._suits[exactly] or self._filters & _QUICKER_FILTERS:
            return self._suits[exactly]
        # The other native filters outrun one thread of the sandbox. Reads in threads, as Dask
        # makes them, overlap even if each has one chunk.
        may_overlap = not is_write and threading.current_thread() is not threading.main_thread()
        threads = get_resource() if may_overlap else min(get_resource(), chunks)
        return threads >= (3 if is_write and _BLOSC in self._filters else 2)


def _chunks_along(axis: range, chunk: int) -> range:
    return range(axis.start // chunk, axis[-1] // chunk + 1) if axis else range(0)


def _suits_engine(dset: h5py.Dataset, exactly: bool) -> bool:
    answer = c_int()
    with libhdf5() as hdf5:
        lib.h5zwasm_private_suits_engine(hdf5.H5Dwrite_chunk, dset.id.id, exactly, byref(answer))
    return bool(answer)


def converts_like_h5py(dset: h5py.Dataset, dtype: np.dtype[Any]) -> bool:
    """Whether the engine does with arrays of this type just what h5py does."""
    from h5py import h5t

    if dset.dtype.ndim or dtype.kind not in "biufcSV" or memory_type(dset, dtype) is None:
        return False
    stored = h5t.py_create(dtype if dtype == dset.dtype else dset.dtype, logical=True)
    return bool(stored == dset.id.get_type())
