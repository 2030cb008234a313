"""The filter, as h5py meets it."""

from __future__ import annotations

import ctypes
from ctypes import byref, c_int64, c_size_t, c_uint
from typing import TYPE_CHECKING, Any

from ._h5py import check_dataset, libhdf5
from ._library import FILTER_ID, MAX_CD_VALUES, MAX_SPEC, Error, c_spec, check, lib, text_from

if TYPE_CHECKING:
    import h5py


def filter(spec: str | None = None) -> dict[str, Any]:
    """Keyword arguments for ``create_dataset`` that compress with `spec`, or else the default.

    Raises `Error` if the spec is wrong or names a compressor that isn't installed.
    """
    values, count = (c_uint * MAX_CD_VALUES)(), c_size_t()
    check(lib.h5zwasm_cd_values(c_spec(spec), values, byref(count)))
    return {"compression": FILTER_ID, "compression_opts": tuple(values[: count.value])}


def spec(dset: h5py.Dataset) -> str | None:
    """The spec that a dataset is compressed with, or None if it doesn't use h5zwasm."""
    check_dataset(dset)
    plist = dset.id.get_create_plist()
    values = (c_uint * MAX_CD_VALUES)()
    # h5py's own getter returns junk after 16 values, up to version 3.15.
    with libhdf5() as hdf5:
        for index in range(plist.get_nfilters()):
            count = c_size_t(MAX_CD_VALUES)
            arguments = (byref(c_uint()), byref(count), values, c_size_t(0), None, None)
            if hdf5.H5Pget_filter2(c_int64(plist.id), index, *arguments) == FILTER_ID:
                break
        else:
            return None
    if count.value > MAX_CD_VALUES:
        raise Error(f"the filter's parameters are damaged: there are {count.value}")
    return _spec_in(values, count)


def canonical(spec: str | None) -> str:
    """The spec as files store it. Raises `Error` as `filter` does."""
    words = filter(spec)["compression_opts"]
    return _spec_in((c_uint * len(words))(*words), c_size_t(len(words)))


def _spec_in(values: ctypes.Array[c_uint], count: c_size_t) -> str:
    text = ctypes.create_string_buffer(MAX_SPEC)
    check(lib.h5zwasm_spec(values, count, text))
    return text.value.decode()


def register_compat(*, replace: bool = False) -> list[int]:
    """Let h5py use the sandboxed versions of registered filters, and return their ids.

    A filter that HDF5 has, or finds a plugin for, stays as it is unless `replace` is set.
    """
    with libhdf5() as hdf5:
        ids = text_from(lib.h5zwasm_register_compat, hdf5.H5Zregister, int(replace))
    return list(map(int, ids.split()))
