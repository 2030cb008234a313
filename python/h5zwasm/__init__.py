"""Sandboxed WebAssembly compressors for HDF5.

Importing this package makes the filter available to h5py, netCDF4 and PyTables, in any order::

    with h5py.File("out.h5", "w") as f:
        f.create_dataset("t", data=array, **h5zwasm.filter("shuffle|zstd(level=3)"))
"""

from . import mpi, zarr
from ._accelerate import accelerate
from ._arrays import decode, encode
from ._datasets import filter, register_compat, spec
from ._direct import read, write
from ._embed import embed
from ._library import FILTER_ID, Error, FileError, StoredRawError
from ._netcdf import set_filter
from ._register import register
from ._resources import counters, explain, get_resource, resources, set_resources
from ._writer import Writer
from ._xarray import to_netcdf, to_zarr

__all__ = [
    "FILTER_ID",
    "Error",
    "FileError",
    "StoredRawError",
    "Writer",
    "accelerate",
    "counters",
    "decode",
    "embed",
    "encode",
    "explain",
    "filter",
    "get_resource",
    "mpi",
    "read",
    "register_compat",
    "resources",
    "set_filter",
    "set_resources",
    "spec",
    "to_netcdf",
    "to_zarr",
    "write",
    "zarr",
]

register()
del register
