"""Finds the filter's library and declares its C API."""

from __future__ import annotations

import ctypes
import os
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path
from typing import Callable

from _h5zwasm_folders import FILTER, dist, listed

MAX_CD_VALUES = 256
MAX_SPEC = 1024


class Error(ValueError):
    """A wrong spec, a missing or failing compressor, or damaged data."""

    __module__ = "h5zwasm"


class FileError(Error, OSError):
    """Reading or writing a dataset has failed. h5py raises an OSError for the same."""

    __module__ = "h5zwasm"


class StoredRawError(Error):
    """All data is written, but a compressor has failed, so some of it is not compressed."""

    __module__ = "h5zwasm"


class Region(ctypes.Structure):
    """``h5zwasm_region``."""

    _fields_ = (("rank", c_size_t), *((name, c_uint64 * 32) for name in ("start", "count", "step")))


class HeldLock(ctypes.Structure):
    """The functions by which a call lets go of the caller's lock, and takes it again."""

    _fields_ = (("release", ctypes.CFUNCTYPE(None)), ("acquire", ctypes.CFUNCTYPE(None)))


class Survey(ctypes.Structure):
    """What the library tells of a dataset that has filters, or is virtual."""

    _fields_ = (
        *((name, c_size_t) for name in ("rank", "item_bytes", "cache_bytes")),
        ("is_virtual", ctypes.c_bool),
        *((name, c_uint64 * 32) for name in ("shape", "greatest", "chunk")),
    )


def _find() -> Path:
    # HDF5's own search comes first, so that this is the copy that HDF5 would load.
    folders = [*map(Path, listed("HDF5_PLUGIN_PATH")), dist() / "plugin"]
    for folder in folders:
        if os.path.isfile(folder / FILTER):
            return folder.resolve()
    raise ImportError(
        f"{FILTER} is not in {', '.join(map(str, folders))}. "
        "Run `./dev build`, or add its folder to HDF5_PLUGIN_PATH."
    )


PLUGIN_FOLDER = _find()
lib = ctypes.CDLL(str((PLUGIN_FOLDER / FILTER).resolve()))
_size_p = POINTER(c_size_t)
lib.h5zwasm_last_error.restype = c_char_p
lib.h5zwasm_filter_class.restype = POINTER(c_int)
lib.h5zwasm_cd_values.argtypes = [c_char_p, POINTER(c_uint), _size_p]
lib.h5zwasm_spec.argtypes = [POINTER(c_uint), c_size_t, c_char_p]
lib.h5zwasm_encode.argtypes = [
    *(c_char_p, c_char_p, c_size_t, c_int, c_size_t, _size_p),
    *(c_void_p, c_char_p, POINTER(c_void_p), _size_p),
]
for _function in (lib.h5zwasm_chunk_cd_values, lib.h5zwasm_private_chunk_cd_values):
    _function.argtypes = [*lib.h5zwasm_encode.argtypes[:6], c_char_p, POINTER(c_uint), _size_p]
_chunk = (POINTER(c_uint), c_size_t, c_void_p, c_size_t)
lib.h5zwasm_private_encode.argtypes = [*_chunk, c_char_p, POINTER(c_void_p), _size_p]
lib.h5zwasm_decode_chunk.argtypes = [*_chunk, c_void_p, c_size_t]
lib.h5zwasm_private_undo.argtypes = [c_char_p, c_void_p, c_size_t, c_void_p, c_size_t]
for _name in ("decide", "apply_loss", "ranges"):
    getattr(lib, f"h5zwasm_private_{_name}").argtypes = [c_char_p, c_void_p, c_size_t, c_void_p]
lib.h5zwasm_embed_in.argtypes = [c_void_p, c_int64, c_int, c_void_p]
lib.h5zwasm_peek.argtypes = [c_void_p, c_size_t, _size_p, POINTER(c_void_p), _size_p]
lib.h5zwasm_decode.argtypes = [c_void_p, c_size_t, c_void_p, c_size_t]
lib.h5zwasm_private_provider.argtypes = [c_void_p, c_char_p]
lib.h5zwasm_private_provider.restype = c_void_p
lib.h5zwasm_free.argtypes = [c_void_p]
lib.h5zwasm_free.restype = None
lib.h5zwasm_set_resource.argtypes = [c_char_p, c_char_p, c_char_p]
_array = (c_void_p, c_void_p, c_void_p)
lib.h5zwasm_write_strided.argtypes = [c_void_p, c_int64, c_int64, POINTER(Region), *_array]
lib.h5zwasm_private_read.argtypes = [
    *lib.h5zwasm_write_strided.argtypes[:4],
    c_void_p,
    POINTER(HeldLock),
    *_array,
]
lib.h5zwasm_private_new_cache.argtypes = [c_size_t]
lib.h5zwasm_private_new_cache.restype = c_void_p
lib.h5zwasm_private_free_cache.argtypes = [c_void_p]
lib.h5zwasm_private_free_cache.restype = None
lib.h5zwasm_private_read_cached.argtypes = [c_void_p, c_char_p, c_void_p]
lib.h5zwasm_private_survey.argtypes = [c_void_p, c_int64, POINTER(Survey)]
lib.h5zwasm_private_survey.restype = ctypes.c_bool
lib.h5zwasm_private_suits_engine.argtypes = [c_void_p, c_int64, c_int, POINTER(c_int)]
for _function in (lib.h5zwasm_write_device_strided, lib.h5zwasm_read_device_strided):
    _function.argtypes = [c_void_p, c_int64, c_int64, POINTER(Region), c_void_p, *_array]
lib.h5zwasm_private_guard.argtypes = [c_void_p, c_int64, POINTER(Region), c_uint64, c_void_p]
lib.h5zwasm_writer_open_in.argtypes = [c_void_p, c_int64, POINTER(c_void_p)]
lib.h5zwasm_writer_append_strided.argtypes = [c_void_p, c_int64, c_uint64, *_array]

# The id is the second field of HDF5's filter class.
FILTER_ID: int = lib.h5zwasm_filter_class()[1]


def check(status: int, failure: type[Error] = Error) -> None:
    """Raise the library's last error if a call has failed, as `failure` unless the caller erred."""
    if status != 0:
        kind = {-1: Error, -4: StoredRawError}.get(status, failure)
        raise kind(lib.h5zwasm_last_error().decode(errors="replace"))


def text_from(function: Callable[..., int], *arguments: object) -> str:
    """Call a function that returns a text through its last argument."""
    text = c_void_p()
    check(function(*arguments, byref(text)))
    try:
        return ctypes.string_at(text).decode()
    finally:
        lib.h5zwasm_free(text)


def c_spec(spec: str | None) -> bytes | None:
    """The spec as the C API takes it."""
    if spec is None:
        return None
    if not isinstance(spec, str):
        raise TypeError(f"a spec is a str such as 'shuffle|zstd', not {type(spec).__name__}")
    if "\0" in spec:
        position = spec.index("\0") + 1
        raise Error(f"syntax error at position {position} of the spec: a NUL character")
    return spec.encode(errors="replace")
