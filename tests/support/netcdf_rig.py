"""Runs code on the wheels of netCDF4-python, xarray and Dask."""

import h5py
import pytest

import h5zwasm
from harness import WHEELS_PYTHON, python

PRELUDE = """
import contextlib, re, warnings, numpy as np, h5zwasm
wave = 280 + 20 * np.sin(np.arange(12 * 40 * 50) / 300).reshape(12, 40, 50)
@contextlib.contextmanager
def raises(pattern, kind=h5zwasm.Error):
    try:
        yield
    except kind as error:
        assert re.search(pattern, str(error)), error
    else:
        raise AssertionError(f"no error about {pattern}")
"""
NETCDF4 = """
import netCDF4
def create(path, **options):
    file = netCDF4.Dataset(path, "w", **options)
    for name, extent in zip("tyx", (None, 40, 50)):
        file.createDimension(name, extent)
    return file
"""
XARRAY = """
import xarray as xr
dims = ("time", "y", "x")
time = np.datetime64("2020-01-01", "ns") + np.arange(12) * np.timedelta64(1, "D")
ds = xr.Dataset({"t": (dims, wave)}, {"time": time, "x": np.linspace(0, 1, 50)})
"""
engines = pytest.mark.parametrize("engine", ["netcdf4", "h5netcdf"])


def wheels(code, prelude="", **options):
    options = {"HDF5_PLUGIN_PATH": None, **options}
    return python(code, prelude=PRELUDE + prelude, program=(WHEELS_PYTHON,), **options)


def specs(path):
    """Of each dataset that has the filter. No chunk may have skipped it."""
    found = {}

    def visit(name, item):
        if isinstance(item, h5py.Dataset) and h5zwasm.spec(item):
            masks = []
            item.id.chunk_iter(lambda chunk: masks.append(chunk.filter_mask))
            assert set(masks) == {0}
            assert item.id.get_create_plist().get_nfilters() == 1
            found[name] = h5zwasm.spec(item)

    with h5py.File(path) as file:
        file.visititems(visit)
    return found
