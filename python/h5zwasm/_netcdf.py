"""Writing with netCDF4-python, which has no way of its own to name a filter."""

from __future__ import annotations

import ctypes
import sys
from typing import TYPE_CHECKING

import numpy as np

from ._conventions import Variable, decide
from ._datasets import filter
from ._library import FILTER_ID, Error
from ._system import linked

if TYPE_CHECKING:
    import netCDF4

_OTHER_FILTERS = ("zlib", "szip", "zstd", "bzip2", "blosc", "shuffle")
# NC_EINDEFINE and NC_ELATEDEF
_TOO_LATE = (-39, -123)


def set_filter(variable: netCDF4.Variable, spec: str | None = None) -> None:
    """Compress a new variable with `spec`, or else the default.

    Call it before any data is written to the file, and after setting its attributes. Bounds and
    thresholds are in physical units, and its fill values and valid range are added to the spec.
    """
    netcdf = sys.modules.get("netCDF4")
    if netcdf is None or not isinstance(variable, netcdf.Variable):
        raise TypeError(f"expected a netCDF4.Variable, not {type(variable).__name__}")
    # netCDF gives a closed file's number to the next one that is opened.
    root = variable.group()
    while root.parent is not None:
        root = root.parent
    if not root.isopen():
        raise ValueError("the variable's file is closed")
    try:
        _check_fit(variable, root.data_model)
        dtype = np.dtype(variable.dtype)
        attrs = {name: variable.getncattr(name) for name in variable.ncattrs()}
        quantization = variable.quantization()
        attrs.update(zip(("significant_digits", "quantize_mode"), quantization or ()))
        chunk = variable.chunking()
        if chunk == "contiguous":
            chunk = [min(max(extent, 1), 16) for extent in variable.shape]
        described = Variable(variable.name, dtype, variable.shape, chunk, attrs, True)
        decision = decide(spec, described)
        if decision.kind != "spec":
            raise Error(decision.reason)
        define_filter(variable, decision.spec)
    except Error as error:
        raise Error(f"can't compress {variable.name!r}: {error}") from None


def _check_fit(variable: netCDF4.Variable, model: str) -> None:
    if model != "NETCDF4":
        raise Error(f"the file's format is {model}; create it with format='NETCDF4'")
    if not variable.dimensions:
        raise Error("a scalar has no chunks")
    if isinstance(variable.datatype, sys.modules["netCDF4"].VLType):
        raise Error("values of variable length lie outside the chunks, where no filter reaches")
    others = [name for name in _OTHER_FILTERS if variable.filters().get(name)]
    if others:
        raise Error(f"it has {' and '.join(others)} already; create it without compression")


def define_filter(variable: netCDF4.Variable, spec: str) -> None:
    """``nc_def_var_filter``, with the spec as it is."""
    words = filter(spec)["compression_opts"]
    extension = str(sys.modules["netCDF4._netCDF4"].__file__)
    netcdf = linked(extension, "nc_def_var_filter", kind=ctypes.PyDLL)
    values = (ctypes.c_size_t(len(words)), (ctypes.c_uint * len(words))(*words))
    status = netcdf.nc_def_var_filter(variable._grpid, variable._varid, FILTER_ID, *values)
    if status in _TOO_LATE:
        raise Error("it exists in the file already; set the filter before any data is written")
    if status != 0:
        netcdf.nc_strerror.restype = ctypes.c_char_p
        raise Error(netcdf.nc_strerror(status).decode())
