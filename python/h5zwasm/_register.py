"""Giving the filter to each copy of HDF5 that this process, or one that it starts, will use.

HDF5 reads HDF5_PLUGIN_PATH only once, and doesn't look for a plugin before it appends.
"""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from _h5zwasm_folders import FILTER, add_compressor_packages, extend, folder_of, listed

from ._h5py import libhdf5
from ._library import PLUGIN_FOLDER, lib
from ._system import HDF5_PLUGIN_FOLDER, for_plugin_search, linked


def register() -> None:
    add_compressor_packages()
    defaults = [str(Path(sys.base_prefix, "lib", "hdf5", "plugin"))]
    if find_spec("h5py") is not None:
        with libhdf5() as hdf5:
            _give_filter(hdf5, "h5py")
            defaults = _search_path(hdf5)
    _export(defaults)
    sys.meta_path.insert(0, _AwaitClients())
    for name in _CLIENTS.keys() & sys.modules.keys():
        _CLIENTS[name](sys.modules[name])


def _give_filter(hdf5: ctypes.CDLL, owner: str) -> None:
    if hdf5.H5Zregister(lib.h5zwasm_filter_class()) < 0:
        raise ImportError(f"the HDF5 of {owner} refused the h5zwasm filter")


def _search_path(hdf5: ctypes.CDLL) -> list[str]:
    count, folder = ctypes.c_uint(), ctypes.create_string_buffer(4096)
    hdf5.H5PLsize(ctypes.byref(count))
    room = ctypes.c_size_t(len(folder))
    names = [folder.value for at in range(count.value) if hdf5.H5PLget(at, folder, room) > 0]
    # On Windows these are in the code page, where not every name is valid UTF-8.
    return [name.decode(sys.getfilesystemencoding(), "surrogateescape") for name in names]


def _netcdf_plugins() -> list[str]:
    """The netCDF4 wheel's own folder, which it uses only if HDF5_PLUGIN_PATH is unset."""
    package = folder_of("netCDF4")
    if package and any(it.suffix in (".so", ".dylib", ".dll") for it in package.glob("plugins/*")):
        return [for_plugin_search(package / "plugins")]
    return []


def _export(defaults: list[str]) -> None:
    """For Dask's workers and other children, which may never import this package."""
    given = listed("HDF5_PLUGIN_PATH")
    if any(os.path.isfile(os.path.join(folder, FILTER)) for folder in given):
        return
    # Setting the variable hides the folders that are searched without it.
    kept = given or [*filter(os.path.isdir, [*defaults, HDF5_PLUGIN_FOLDER]), *_netcdf_plugins()]
    os.environ["HDF5_PLUGIN_PATH"] = for_plugin_search(PLUGIN_FOLDER)
    extend("HDF5_PLUGIN_PATH", kept)


def _serve_netcdf(extension: ModuleType) -> None:
    hdf5 = linked(str(extension.__file__), "nc_open", "H5Zregister")
    # A netCDF that was built for the classic formats only has no HDF5.
    if hasattr(hdf5, "H5Zregister"):
        _give_filter(hdf5, "netCDF4")
        for folder in set(_netcdf_plugins()) - set(_search_path(hdf5)):
            hdf5.H5PLappend(os.fsencode(folder))


def _serve_tables(extension: ModuleType) -> None:
    _give_filter(linked(str(extension.__file__), "H5Zregister"), "PyTables")


# The extensions that may bring an HDF5 of their own.
_CLIENTS = {"netCDF4._netCDF4": _serve_netcdf, "tables.utilsextension": _serve_tables}


class _AwaitClients(MetaPathFinder):
    """Serves each client once it is imported, which most programs never do."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in _CLIENTS else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_serve(module: ModuleType) -> None:
            execute(module)
            _CLIENTS[name](module)

        spec.loader.exec_module = execute_and_serve  # type: ignore[method-assign]
        return spec
