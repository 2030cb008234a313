"""Sandboxed WebAssembly compressors for HDF5.

Importing this package makes the filter available to h5py, for reading, creating and appending::

    with h5py.File("out.h5", "w") as f:
        f.create_dataset("t", data=array, **h5zwasm.filter("shuffle|zstd(level=3)"))
"""

from ._arrays import decode, encode
from ._datasets import filter, register, spec
from ._library import FILTER_ID, Error

__all__ = ["FILTER_ID", "Error", "decode", "encode", "filter", "spec"]

register()
del register
