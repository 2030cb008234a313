"""Lending MPI ranks to compressors. The plain filter under parallel HDF5 needs none of this."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ._h5py import libhdf5
from ._library import FileError, check, lib
from ._resources import resources

__all__ = ["Group", "group"]


@dataclass(frozen=True)
class Group:
    """This rank's place in its group."""

    is_leader: bool


@contextmanager
def group(
    comm: Any,  # noqa: ANN401 (mpi4py is optional)
    settings: Mapping[str, Any] | None = None,
    *,
    n_worker_groups: int | None = None,
    nthreads: int | None = None,
) -> Iterator[Group]:
    """Lend the ranks of an mpi4py communicator to collective compressors. All of them must enter.

    Rank 0 leads, and uses HDF5 within the block. The others serve it at the end of the block, until
    it has left. The other arguments are as for `h5zwasm.resources`.
    """
    if not hasattr(comm, "py2f"):
        raise TypeError(f"expected an mpi4py communicator, not {type(comm).__name__}")
    own = {"distributed:mpi_comm": comm}
    if n_worker_groups is not None:
        own["distributed:n_worker_groups"] = n_worker_groups
    with resources({**own, **(settings or {})}, nthreads=nthreads):
        is_leader = comm.Get_rank() == 0
        yield Group(is_leader)
        # After an exception the leaders may be out of step, and a flush can be collective.
        if is_leader and "h5py" in sys.modules:
            with libhdf5() as hdf5:
                check(lib.h5zwasm_flush_in(hdf5.H5Dwrite_chunk), FileError)
