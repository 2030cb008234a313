"""Where the chunks of one HDF5 dataset lie, and the codec that reads them."""

from __future__ import annotations

import json
import math
from typing import TYPE_CHECKING, Any, NamedTuple

import h5py
import numpy as np
from numcodecs import VLenUTF8
from numpy.lib.recfunctions import repack_fields
from virtualizarr.manifests import ChunkManifest
from virtualizarr.manifests.manifest import INLINED_CHUNK_PATH

from ._chunk_index import stored_chunks
from ._chunks import Filter, undo
from ._datasets import filters_of
from ._library import FILTER_ID, Error, lib, text_from
from ._zarr_codecs import ReferencedChunks

if TYPE_CHECKING:
    from numpy.typing import NDArray

# Every Zarr reader has codecs for gzip, shuffle and Fletcher32.
_COMMON = {1, 2, 3}
_DECODING = ("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned")
# A verbatim chunk is so much longer than its values, without or with a Fletcher32 checksum.
_VERBATIM_EXTRA = (5, 9)


class References(NamedTuple):
    manifest: ChunkManifest
    dtype: np.dtype[Any]
    chunk: tuple[int, ...]
    fill_value: object
    codecs: list[dict[str, Any]]


def references(dataset: h5py.Dataset, url: str) -> References | None:
    """None if VirtualiZarr's own parser gets the dataset right."""
    if dataset.is_virtual or dataset.external:
        raise Error("its values lie in other datasets or files")
    dtype = dataset.dtype
    if dtype.names and not dtype.hasobject and repack_fields(dtype, recurse=True) != dtype:
        raise Error("its compound type has gaps, which Zarr's types can't have")
    filters = list(filters_of(dataset))
    is_common = {it["id"] for it in filters} <= _COMMON
    # That parser copies values of variable length, which it reads through h5py.
    if not dataset.chunks or (is_common and dataset.dtype.hasobject):
        return None
    if dataset.dtype.hasobject:
        return _copied_strings(dataset)
    (chunks, are_listed_right), every = stored_chunks(dataset), (1 << len(filters)) - 1
    # It takes no notice of chunks that have skipped a filter.
    if is_common and are_listed_right and not any(it.filter_mask & every for it in chunks):
        return None

    size = math.prod(dataset.chunks) * dataset.dtype.itemsize
    grid = [-(-extent // part) for extent, part in zip(dataset.shape, dataset.chunks)]
    paths = np.full(grid, "", np.dtypes.StringDType())
    (offsets, lengths), inlined = np.zeros((2, *grid), np.uint64), {}
    suspects = []
    for chunk in chunks:
        place = tuple(start // part for start, part in zip(chunk.chunk_offset, dataset.chunks))
        skipped = chunk.filter_mask & every
        paths[place], offsets[place], lengths[place] = url, chunk.byte_offset, chunk.size
        # The codec can't tell how these are stored, so the references hold their values.
        if skipped != every and (skipped or chunk.size == size):
            applied = [it for at, it in enumerate(filters) if not skipped >> at & 1]
            inlined[place] = undo(applied, _stored(dataset, chunk), size).tobytes()
            paths[place], offsets[place], lengths[place] = INLINED_CHUNK_PATH, 0, size
        elif not skipped and chunk.size - size in _VERBATIM_EXTRA:
            suspects.append(chunk)
    manifest = ChunkManifest.from_arrays(
        paths=paths, offsets=offsets, lengths=lengths, inlined=inlined
    )
    codec = ReferencedChunks(
        _for_reading(dataset, filters, suspects, size), size, _meaning(dataset)
    )
    return References(manifest, dataset.dtype, dataset.chunks, dataset.fillvalue, [codec.to_dict()])


def _copied_strings(dataset: h5py.Dataset) -> References:
    """Their chunks hold only addresses in the file."""
    if not h5py.check_string_dtype(dataset.dtype):
        raise Error("its values have variable lengths")
    grid, strings = (min(dataset.size, 1),) * dataset.ndim, np.dtypes.StringDType()
    stored = bytes(VLenUTF8().encode(dataset.asstr()[...]))
    manifest = ChunkManifest.from_arrays(
        paths=np.full(grid, INLINED_CHUNK_PATH, strings),
        offsets=np.zeros(grid, np.uint64),
        lengths=np.full(grid, len(stored), np.uint64),
        inlined=dict.fromkeys(np.ndindex(grid), stored),
    )
    return References(manifest, strings, tuple(max(it, 1) for it in dataset.shape), "", [])


def _meaning(dataset: h5py.Dataset) -> str:
    """Arrays concatenate if their codecs are equal, and the first one's attributes then hold for
    all. So the codec states those that turn stored values into physical ones."""
    found = {
        key: np.ravel(dataset.attrs[key]).tolist() for key in _DECODING if key in dataset.attrs
    }
    units = dataset.attrs.get("units")
    units = units.decode(errors="replace") if isinstance(units, bytes) else str(units)
    if " since " in units:
        found["units"] = [units]
    return " ".join(f"{key}={','.join(map(str, values))}" for key, values in found.items())


def _stored(dataset: h5py.Dataset, chunk: h5py.h5d.StoreInfo) -> NDArray[np.uint8]:
    return np.frombuffer(dataset.id.read_direct_chunk(chunk.chunk_offset)[1], np.uint8)


def _for_reading(
    dataset: h5py.Dataset, filters: list[Filter], suspects: list[Any], size: int
) -> list[Filter]:
    """The filters without their options, so that files with other bounds can be concatenated."""
    answer = json.loads(text_from(lib.h5zwasm_private_for_reading, json.dumps(filters).encode()))
    reduced: list[Filter] = answer["filters"]
    try:
        for chunk in suspects:
            undo(reduced, _stored(dataset, chunk), size)
    except Error:
        # The checksum of a verbatim chunk covers the options too.
        return filters
    dtype = dataset.dtype
    # Behind another filter, ours sees only bytes.
    if answer["array"] and filters[0]["id"] == FILTER_ID and dtype.kind in "iuf":
        element, shape, is_big = answer["array"]
        recorded = np.dtype(f"{'>' if is_big else '<'}{element[0]}{int(element[1:]) // 8}")
        if (recorded, tuple(shape)) != (dtype, dataset.chunks):
            raise Error("the filter's parameters don't fit its type or the shape of its chunks")
    return reduced
