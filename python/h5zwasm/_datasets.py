"""The filter, as h5py meets it."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Iterator
from ctypes import byref, c_int64, c_size_t, c_uint
from typing import TYPE_CHECKING, Any

from ._h5py import check_dataset, libhdf5
from ._library import FILTER_ID, MAX_CD_VALUES, MAX_SPEC, Error, c_spec, check, lib, text_from

if TYPE_CHECKING:
    import h5py

    from ._chunks import Filter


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
    ours = (it["cd_values"] for it in filters_of(dset) if it["id"] == FILTER_ID)
    return next(map(spec_in, ours), None)


def filters_of(dset: h5py.Dataset) -> Iterator[Filter]:
    """h5py's own getter returns junk after 16 values, up to version 3.15."""
    plist, values = dset.id.get_create_plist(), (c_uint * MAX_CD_VALUES)()
    for index in range(plist.get_nfilters()):
        count = c_size_t(MAX_CD_VALUES)
        arguments = (byref(c_uint()), byref(count), values, c_size_t(0), None, None)
        with libhdf5() as hdf5:
            number = hdf5.H5Pget_filter2(c_int64(plist.id), index, *arguments)
        if count.value > MAX_CD_VALUES and number == FILTER_ID:
            raise Error(f"the filter's parameters are damaged: there are {count.value}")
        yield {"id": number, "cd_values": values[: count.value]}


def canonical(spec: str | None) -> str:
    """The spec as files store it. Raises `Error` as `filter` does."""
    return spec_in(filter(spec)["compression_opts"])


def spec_in(words: Iterable[int]) -> str:
    """The spec of these `cd_values`."""
    listed = tuple(words)
    text = ctypes.create_string_buffer(MAX_SPEC)
    check(lib.h5zwasm_spec((c_uint * len(listed))(*listed), len(listed), text))
    return text.value.decode()


def register_compat(*, replace: bool = False) -> list[int]:
    """Let h5py use the sandboxed versions of registered filters, and return their ids.

    A filter that HDF5 has, or finds a plugin for, stays as it is unless `replace` is set.
    """
    with libhdf5() as hdf5:
        ids = text_from(lib.h5zwasm_register_compat, hdf5.H5Zregister, int(replace))
    return list(map(int, ids.split()))
