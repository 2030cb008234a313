"""Files that carry their decoders."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ._h5py import libhdf5
from ._library import lib, text_from

if TYPE_CHECKING:
    import h5py


def embed(file: h5py.File | str | os.PathLike[str], *, replace: bool = False) -> list[str]:
    """Store each compressor that the file's datasets need inside it, and return their names.

    Raises `Error` if the file carries another build of one, unless `replace` is set.
    """
    import h5py

    if isinstance(file, (str, os.PathLike)):
        with h5py.File(file, "r+") as opened:
            return embed(opened, replace=replace)
    if not isinstance(file, h5py.File):
        raise TypeError(f"expected an h5py.File or a path, not {type(file).__name__}")
    with libhdf5() as hdf5:
        if not file.id.valid:
            raise ValueError("the file is closed")
        arguments = (hdf5.H5Dwrite_chunk, file.id.id, bool(replace))
        return text_from(lib.h5zwasm_embed_in, *arguments).split()
