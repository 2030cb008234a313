"""The codecs for Zarr 3, which zarr finds through entry points."""

from __future__ import annotations

import asyncio
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from zarr.abc.codec import ArrayBytesCodec, BytesBytesCodec
from zarr.registry import register_codec

from . import _chunks
from ._datasets import spec_in
from ._library import Error
from ._numcodecs import Hdf5Filters

if TYPE_CHECKING:
    from zarr.core.array_spec import ArraySpec
    from zarr.core.buffer import Buffer, NDBuffer

# A new array's spec is tried on a chunk of this extent, as zarr doesn't tell the real one.
_TRIAL_EXTENT = 2


def _configuration(data: dict[str, Any], *keys: str) -> list[Any]:
    given = data.get("configuration")
    if not isinstance(given, dict) or set(given) != set(keys):
        raise Error(f"the codec {data.get('name')} takes {', '.join(keys)}, but has {given!r}")
    return [given[key] for key in keys]


def _element(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Complex numbers are opaque here, since the metadata can't say that chunks hold the parts."""
    return np.dtype(f"V{dtype.itemsize}") if dtype.kind == "c" else dtype


def _stored_dtype(chunk: ArraySpec) -> np.dtype[Any]:
    """Zarr's types have no byte order of their own."""
    dtype: np.dtype[Any] = chunk.dtype.to_native_dtype()
    return dtype if dtype.hasobject else dtype.newbyteorder("<")


@dataclass(frozen=True)
class Frames(ArrayBytesCodec):  # type: ignore[misc]
    """Stores each chunk as the frame that the HDF5 filter would make of it."""

    is_fixed_size = False

    spec: str
    # Whether the spec is yet to be checked against the array, and completed.
    is_new: bool = False

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Frames:
        return cls(*_configuration(data, "spec"))

    def to_dict(self) -> dict[str, Any]:
        return {"name": "h5zwasm", "configuration": {"spec": self.spec}}

    def evolve_from_array_spec(self, array_spec: ArraySpec) -> Frames:
        if not self.is_new:
            return self
        dtype = _stored_dtype(array_spec)
        shape = (_TRIAL_EXTENT,) * min(len(array_spec.shape), 8)
        fill = _chunks.fill_of(array_spec.fill_value, dtype)
        try:
            words = _chunks.checked_cd_values(self.spec, _element(dtype), shape, fill)
        except Error as error:
            if dtype.kind != "c":
                raise
            raise Error(f"{error} (format 3 takes complex numbers only without loss)") from None
        return Frames(spec_in(words))

    def _cd_values(self, chunk: ArraySpec) -> _chunks.CdValues:
        dtype = _stored_dtype(chunk)
        fill = _chunks.fill_of(chunk.fill_value, dtype)
        return _chunks.cd_values(self.spec, _element(dtype), tuple(chunk.shape), fill)

    def _encode_sync(self, chunk_array: NDBuffer, chunk_spec: ArraySpec) -> Buffer:
        data = np.asarray(chunk_array.as_numpy_array(), _stored_dtype(chunk_spec), order="C")
        stored = _chunks.encode(self._cd_values(chunk_spec), data)
        return chunk_spec.prototype.buffer.from_array_like(stored)

    def _decode_sync(self, chunk_bytes: Buffer, chunk_spec: ArraySpec) -> NDBuffer:
        words = self._cd_values(chunk_spec)
        out = np.empty(chunk_spec.shape, _stored_dtype(chunk_spec))
        _chunks.decode(words, np.ascontiguousarray(chunk_bytes.as_numpy_array()), out)
        out = out.astype(chunk_spec.dtype.to_native_dtype(), copy=False)
        return chunk_spec.prototype.nd_buffer.from_numpy_array(out)

    async def _encode_single(self, chunk_array: NDBuffer, chunk_spec: ArraySpec) -> Buffer:
        return await asyncio.to_thread(self._encode_sync, chunk_array, chunk_spec)

    async def _decode_single(self, chunk_bytes: Buffer, chunk_spec: ArraySpec) -> NDBuffer:
        return await asyncio.to_thread(self._decode_sync, chunk_bytes, chunk_spec)

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: ArraySpec) -> int:
        raise NotImplementedError


@dataclass(frozen=True)
class ReferencedChunks(BytesBytesCodec):  # type: ignore[misc]
    """`Hdf5Filters` for Zarr 3, under the name that VirtualiZarr gives a codec of numcodecs."""

    is_fixed_size = False
    name = f"numcodecs.{Hdf5Filters.codec_id}"

    filters: list[_chunks.Filter]
    size: int
    meaning: str

    def __hash__(self) -> int:
        return hash(self.size)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> ReferencedChunks:
        return cls(*_configuration(data, "filters", "size", "meaning"))

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "configuration": asdict(self)}

    def get_config(self) -> dict[str, Any]:
        """VirtualiZarr writes this into kerchunk's references."""
        return {"id": Hdf5Filters.codec_id, **asdict(self)}

    def _decode_sync(self, chunk_bytes: Buffer, chunk_spec: ArraySpec) -> Buffer:
        chunk = Hdf5Filters(self.filters, self.size).decode(chunk_bytes.as_numpy_array())
        return chunk_spec.prototype.buffer.from_array_like(chunk)

    def _encode_sync(self, chunk_bytes: Buffer, chunk_spec: ArraySpec) -> Buffer:
        return chunk_bytes

    async def _decode_single(self, chunk_bytes: Buffer, chunk_spec: ArraySpec) -> Buffer:
        return await asyncio.to_thread(self._decode_sync, chunk_bytes, chunk_spec)

    async def _encode_single(self, chunk_bytes: Buffer, chunk_spec: ArraySpec) -> Buffer:
        return chunk_bytes

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: ArraySpec) -> int:
        raise NotImplementedError


register_codec("h5zwasm", Frames)
register_codec(ReferencedChunks.name, ReferencedChunks)
