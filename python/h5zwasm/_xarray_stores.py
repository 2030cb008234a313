"""xarray's two writers of netCDF-4, with the filter.

A Dask worker that is sent one of these imports h5zwasm, and so has the filter when it writes.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from importlib.util import find_spec
from typing import Any

import xarray
from xarray.backends import H5NetCDFStore, NetCDF4DataStore
from xarray.backends.common import ArrayWriter

from ._datasets import filter
from ._library import Error
from ._netcdf import define_filter


class _Netcdf4Store(NetCDF4DataStore):  # type: ignore[misc]
    specs: Mapping[Hashable, str]

    def prepare_variable(self, name: str, *args: object, **options: object) -> object:
        is_new = name not in self.ds.variables
        prepared = super().prepare_variable(name, *args, **options)
        if is_new and name in self.specs:
            define_filter(self.ds.variables[name], self.specs[name])
        return prepared


class _H5netcdfStore(H5NetCDFStore):  # type: ignore[misc]
    specs: Mapping[Hashable, str]

    def prepare_variable(
        self, name: str, variable: xarray.Variable, *args: object, **options: object
    ) -> object:
        if name in self.specs:
            variable.encoding.update(filter(self.specs[name]))
        return super().prepare_variable(name, variable, *args, **options)


_STORES: dict[str, Any] = {"netcdf4": _Netcdf4Store, "h5netcdf": _H5netcdfStore}


def write(
    ds: xarray.Dataset,
    path: str,
    specs: Mapping[Hashable, str],
    mode: str,
    group: str | None,
    engine: str | None,
    unlimited_dims: Iterable[Hashable] | None,
) -> None:
    engine = engine or ("netcdf4" if find_spec("netCDF4") else "h5netcdf")
    if engine not in _STORES:
        raise Error(f"the engine must be 'netcdf4' or 'h5netcdf', not {engine!r}")
    if mode not in ("w", "a"):
        raise Error(f"the mode must be 'w' or 'a', not {mode!r}")
    unlimited = _unlimited(ds, unlimited_dims)
    store = _STORES[engine].open(path, mode=mode, group=group, autoclose=_has_workers(ds))
    store.specs, writer = specs, ArrayWriter()
    try:
        ds.dump_to_store(store, writer=writer, unlimited_dims=unlimited)
        if store.autoclose:
            store.close()
        writer.sync()
    finally:
        store.close()


def _unlimited(ds: xarray.Dataset, given: Iterable[Hashable] | None) -> list[Hashable]:
    names = ds.encoding.get("unlimited_dims", ()) if given is None else given
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        if given is not None and name not in ds.dims:
            raise Error(f"the dataset has no dimension {name!r}")
    return [name for name in names if name in ds.dims]


def _has_workers(ds: xarray.Dataset) -> bool:
    """Whether other processes will write, each of which must close the file after its turn."""
    if not any(variable.chunks for variable in ds.variables.values()):
        return False
    from dask.base import get_scheduler

    scheduler = get_scheduler()
    return getattr(scheduler, "__module__", "").startswith(("distributed", "dask.multiprocessing"))
