"""h5py's own copy of libhdf5, and its lock."""

from __future__ import annotations

import atexit
import ctypes
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

from ._library import HeldLock
from ._system import linked


def check_dataset(dset: object) -> None:
    """Raise unless this is an open dataset."""
    import h5py

    if not isinstance(dset, h5py.Dataset):
        raise TypeError(f"expected an h5py.Dataset, not {type(dset).__name__}")
    if not dset.id.valid:
        raise ValueError("the dataset's file is closed")


def memos_of(dset: object) -> dict[str, Any]:
    """A place for what we know about a dataset. h5py empties it in ``refresh``."""
    return getattr(dset, "_cache_props", {})


# For each read that may give up h5py's lock, its process and a lock that it holds throughout.
_lending: set[tuple[int, threading.Lock]] = set()
_is_exiting = threading.Event()


@contextmanager
def lock_to_lend() -> Iterator[HeldLock | None]:
    """How the library can let go of h5py's lock, if any other thread could make use of that."""
    if threading.active_count() == 1:
        yield None
        return
    entry = (os.getpid(), threading.Lock())
    with entry[1]:
        try:
            _lending.add(entry)
            yield None if _is_exiting.is_set() else _lock_functions()
        finally:
            _lending.discard(entry)


@atexit.register
def _wait_for_reads() -> None:
    """Python would end a daemon thread inside the library, if it asked for the lock any later."""
    _is_exiting.set()
    for process, lock in _lending.copy():
        if process == os.getpid():
            # The reader holds h5py's lock a little longer than its own.
            with lock, libhdf5():
                pass


@cache
def _lock_functions() -> HeldLock | None:
    from h5py._objects import phil

    # Neither method of h5py's own lock runs any Python, so no interrupt can make it fail.
    if not type(phil).__module__.startswith("h5py"):
        return None
    action = ctypes.CFUNCTYPE(None)
    return HeldLock(action(phil.release), action(phil.acquire))


@contextmanager
def libhdf5() -> Iterator[ctypes.CDLL]:
    """h5py's copy of libhdf5, with h5py's lock held."""
    library, lock = library_and_lock()
    with lock:
        yield library


@cache
def library_and_lock() -> tuple[ctypes.CDLL, AbstractContextManager[object]]:
    from h5py import _objects, defs

    return linked(defs.__file__, "H5Zregister"), _objects.phil
