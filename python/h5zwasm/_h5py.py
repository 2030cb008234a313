"""h5py's own copy of libhdf5, and its lock."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from ._system import linked


def check_dataset(dset: object) -> None:
    """Raise unless this is an open dataset."""
    import h5py

    if not isinstance(dset, h5py.Dataset):
        raise TypeError(f"expected an h5py.Dataset, not {type(dset).__name__}")
    if not dset.id.valid:
        raise ValueError("the dataset's file is closed")


@contextmanager
def libhdf5() -> Iterator[ctypes.CDLL]:
    """h5py's copy of libhdf5, with h5py's lock held."""
    from h5py import _objects, defs

    with _objects.phil:
        yield _hdf5_of(defs.__file__)


@cache
def _hdf5_of(extension: str) -> ctypes.CDLL:
    return linked(extension, "H5Zregister")
