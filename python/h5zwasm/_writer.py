"""Appending frames to a dataset as they arrive."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_uint64, c_void_p
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from ._h5py import check_dataset, libhdf5
from ._library import Error, FileError, check, lib
from ._transfer import as_array, call, memory_type, transfer

if TYPE_CHECKING:
    import h5py


class Writer:
    """Appends frames along a dataset's first axis, and compresses them in the background.

    Each chunk is written once, and the dataset grows only as chunks are written. Close the writer
    before the file, best through ``with``. It keeps the resources that hold when it is made.
    """

    def __init__(self, dset: h5py.Dataset) -> None:
        self._handle, self._busy = c_void_p(), False
        with libhdf5() as hdf5:
            check_dataset(dset)
            if dset.dtype.ndim:
                raise Error("a writer can't take a dataset whose elements are arrays")
            # Closing the last id of a reopened file flushes it, so hold it until the writer does.
            (self._dset, _file), self._frame_shape = _reopened(dset), (dset.shape or ())[1:]
            own = None if self._dset is dset else self._dset.id
            status = lib.h5zwasm_writer_open_in(
                hdf5.H5Dwrite_chunk, self._dset.id.id, byref(self._handle)
            )
            del _file
            with _released(own if status else None):
                check(status, FileError)
        # A writer that is forgotten still gets closed, at the latest when Python ends.
        self._finalizer = weakref.finalize(self, _close, self._handle, self._dset, own, os.getpid())

    def append(self, frames: ArrayLike) -> None:
        """Copy one frame, or a stack of them. This waits while too many chunks are under way.

        After an error or an interrupt, `frames` tells how many were taken, and the writer goes on.
        """
        from h5py import h5t

        with libhdf5():
            handle = self._open_handle()
            data = as_array(self._dset, frames)
            data = data[None] if data.shape == self._frame_shape else data
            if data.ndim == 0 or data.shape[1:] != self._frame_shape:
                raise Error(
                    f"a frame has shape {self._frame_shape}, which {data.shape} doesn't fit"
                )
            if data.dtype.hasobject:
                raise TypeError("a writer can't take Python objects")
            datatype = memory_type(self._dset, data.dtype) or h5t.py_create(
                data.dtype, logical=True
            )
            self._busy = True
            try:
                function = lib.h5zwasm_writer_append_strided
                transfer(function, handle, datatype.id, len(data), array=data)
            finally:
                self._busy = False

    @property
    def frames(self) -> int:
        """The length that the dataset will have, with all frames that were taken."""
        with libhdf5():
            count = c_uint64()
            check(lib.h5zwasm_writer_frames(self._open_handle(), byref(count)))
            return count.value

    def flush(self) -> None:
        """Write all complete chunks, so that they survive a kill and SWMR readers see them."""
        with libhdf5():
            check(call(lib.h5zwasm_writer_flush, self._open_handle()), FileError)

    def close(self) -> None:
        """Write the rest. Raises `StoredRawError` if a compressor has failed on any chunk."""
        with libhdf5():
            if self._busy:
                raise Error("a signal handler can't close the writer; raise an exception instead")
            try:
                self._finalizer()
            finally:
                self.__dict__.pop("_dset", None)

    def __enter__(self) -> Writer:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open_handle(self) -> c_void_p:
        if not self._finalizer.alive or self._busy:
            raise Error("the writer is in use" if self._busy else "the writer is closed")
        check_dataset(self._dset)
        return self._handle


def _reopened(dset: h5py.Dataset) -> tuple[h5py.Dataset, h5py.h5f.FileID]:
    """The same dataset and its file through ids of their own, which ``File.close`` leaves open."""
    import h5py

    file = dset.file
    if dset.name is None or file.driver == "mpio":
        return dset, file.id
    own = file.id.reopen()
    return h5py.Dataset(h5py.h5r.dereference(dset.ref, own)), own


@contextmanager
def _released(own: h5py.h5d.DatasetID | None) -> Iterator[None]:
    """Close the writer's own id afterwards. A traceback would hold on to it, and so to the file."""
    try:
        yield
    finally:
        if own is not None:
            own.close()


def _close(
    handle: c_void_p, _keeps_open: h5py.Dataset, own: h5py.h5d.DatasetID | None, process: int
) -> None:
    if os.getpid() == process:
        with libhdf5(), _released(own):
            check(call(lib.h5zwasm_writer_close, handle), FileError)
