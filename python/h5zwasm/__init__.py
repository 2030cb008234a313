"""Sandboxed WebAssembly compressors for HDF5.

Importing this package makes the filter available to h5py, for reading, creating and appending::

    with h5py.File("out.h5", "w") as f:
        f.create_dataset("t", data=array, **h5zwasm.filter("shuffle|zstd(level=3)"))
"""

from . import mpi
from ._arrays import decode, encode
from ._datasets import filter, register, register_compat, spec
from ._direct import read, write
from ._library import FILTER_ID, Error, FileError, StoredRawError
from ._resources import counters, explain, get_resource, resources, set_resources
from ._writer import Writer

__all__ = [
    "FILTER_ID",
    "Error",
    "FileError",
    "StoredRawError",
    "Writer",
    "counters",
    "decode",
    "encode",
    "explain",
    "filter",
    "get_resource",
    "mpi",
    "read",
    "register_compat",
    "resources",
    "set_resources",
    "spec",
    "write",
]

register()
del register
