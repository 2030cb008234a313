"""What the package does differently on Windows."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
from pathlib import Path

from ._library import lib

if sys.platform == "win32":
    HDF5_PLUGIN_FOLDER = os.path.expandvars(r"%ALLUSERSPROFILE%\hdf5\lib\plugin")
    _SHARING_VIOLATION = 32

    def linked(extension: str, *route: str, kind: type[ctypes.CDLL] = ctypes.CDLL) -> ctypes.CDLL:
        """The library that an extension reaches by way of those that have these functions.

        If there is none, it is the last one on the way.
        """
        handle = ctypes.CDLL(extension)._handle
        for function in route:
            handle = lib.h5zwasm_private_provider(handle, function.encode()) or handle
        return kind(extension, handle=handle)

    def for_plugin_search(folder: str | Path) -> str:
        """HDF5's search reads names by a code page, so those beyond ASCII need a short form."""
        short = ctypes.create_unicode_buffer(32768)
        if not str(folder).isascii():
            ctypes.WinDLL("kernel32").GetShortPathNameW(str(folder), short, len(short))
        return short.value or str(folder)

    def is_open_here(path: str | os.PathLike[str]) -> bool:
        """Whether this process may have the file open. Windows tells only whether any has."""
        try:
            os.rename(path, path)
        except OSError as error:
            return error.winerror == _SHARING_VIOLATION
        return False

    def replace(source: str, destination: str) -> None:
        try:
            os.replace(source, destination)
        except PermissionError as error:
            cause = (
                "Windows replaces no file that is open. Close it in other programs, and if the "
                "dataset comes from it, call `load()` and `close()` first"
            )
            raise PermissionError(error.errno, cause, destination) from None

else:
    HDF5_PLUGIN_FOLDER = "/usr/local/hdf5/lib/plugin"

    def linked(extension: str, *route: str, kind: type[ctypes.CDLL] = ctypes.CDLL) -> ctypes.CDLL:
        """A search in an extension also finds the functions of all the libraries that it links."""
        return kind(extension)

    def for_plugin_search(folder: str | Path) -> str:
        return str(folder)

    def is_open_here(path: str | os.PathLike[str]) -> bool:
        wanted = os.stat(path)
        for descriptor in os.listdir("/dev/fd"):
            # The listing's own descriptor is closed by now.
            with contextlib.suppress(OSError):
                if os.path.samestat(os.fstat(int(descriptor)), wanted):
                    return True
        return False

    def replace(source: str, destination: str) -> None:
        os.replace(source, destination)
