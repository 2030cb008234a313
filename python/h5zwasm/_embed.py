"""Files that carry their decoders."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from typing import TYPE_CHECKING

from _h5zwasm_folders import command, listed

from ._h5py import libhdf5
from ._library import PLUGIN_FOLDER, FileError, lib, text_from
from ._system import is_open_here

if TYPE_CHECKING:
    import h5py

COMMAND = command()


def embed(file: h5py.File | str | os.PathLike[str], *, replace: bool = False) -> list[str]:
    """Store each compressor that the file's datasets need inside it, and return their names.

    Raises `Error` if the file carries another build of one, unless `replace` is set. Given the
    path of a closed file, it can be interrupted at any point and then be called again.
    """
    is_path = isinstance(file, (str, os.PathLike))
    # If this process has the file open, its own HDF5 must be the one to change it.
    if is_path and os.access(COMMAND, os.X_OK) and not is_open_here(file):
        return _embed_by_command(file, replace)

    import h5py

    if is_path:
        with h5py.File(file, "r+") as opened:
            return embed(opened, replace=replace)
    if not isinstance(file, h5py.File):
        raise TypeError(f"expected an h5py.File or a path, not {type(file).__name__}")
    with libhdf5() as hdf5:
        if not file.id.valid:
            raise ValueError("the file is closed")
        arguments = (hdf5.H5Dwrite_chunk, file.id.id, bool(replace))
        return text_from(lib.h5zwasm_embed_in, *arguments).split()


def _embed_by_command(path: str | os.PathLike[str], replace: bool) -> list[str]:
    """The command writes through a journal, which h5py's HDF5 can't be made to do."""
    folders = os.pathsep.join([*listed("H5ZWASM_PATH"), str(PLUGIN_FOLDER)])
    result = subprocess.run(
        [COMMAND, "embed", "--json", *(["--replace"] if replace else []), "--", path],
        env={**os.environ, "H5ZWASM_PATH": folders},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if result.returncode != 0:
        cause = result.stderr.rpartition("h5zwasm: error: ")[2].strip()
        raise FileError(cause or f"`h5zwasm embed` ended with status {result.returncode}")
    sys.stderr.write(result.stderr)
    return [compressor["name"] for compressor in json.loads(result.stdout)["compressors"]]
