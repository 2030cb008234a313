"""The codecs for Zarr 2 and kerchunk, which numcodecs finds through entry points."""

from __future__ import annotations

from typing import Any

import numpy as np
from numcodecs.abc import Codec
from numcodecs.compat import ensure_contiguous_ndarray, ensure_ndarray, ndarray_copy
from numcodecs.registry import register_codec
from numpy.typing import NDArray

from . import _arrays, _chunks
from ._library import Error


class Packets(Codec):  # type: ignore[misc]
    """Stores each chunk as a packet, since a codec is told nothing about what it decodes."""

    codec_id = "h5zwasm"

    def __init__(self, spec: str | None = None, fill_value: float | None = None) -> None:
        self.spec = spec
        # NaN and the infinities are kept anyway, and JSON has no word for them.
        fill = np.array(fill_value)
        self.fill_value = fill.item() if fill.dtype.kind in "iuf" and np.isfinite(fill) else None

    def encode(self, buf: object) -> NDArray[np.uint8]:
        # Times become integers in `ensure_ndarray`, where a lossy spec would take them.
        data = buf if isinstance(buf, np.ndarray) else ensure_ndarray(buf)
        # Zarr takes the bytes back in the order in which they lay in memory.
        data = np.asarray(data.T if np.isfortran(data) else data, order="C")
        note, fill = _arrays.note_of(data), _chunks.fill_of(self.fill_value, data.dtype)
        words = _chunks.checked_cd_values(self.spec, data.dtype, data.shape, fill)
        packet = _chunks.encode(words, data, note)
        if data.dtype == np.uint8 and data.ndim == 1 and (self.decode(packet) != data).any():
            cause = "plain bytes, which another codec may have made; put it first"
            raise Error(f'"{self.spec}" is lossy, and would spoil {cause}')
        return packet

    def decode(self, buf: object, out: object = None) -> Any:  # noqa: ANN401
        return ndarray_copy(_arrays.decode(_bytes_of(buf).data).reshape(-1).view(np.uint8), out)


class Hdf5Filters(Codec):  # type: ignore[misc]
    """Reads the chunks of an HDF5 dataset, each of which has `size` bytes when it is decoded.

    References can't say that a chunk has skipped its filters, so that is told by its length.
    """

    codec_id = "h5zwasm_hdf5"

    def __init__(self, filters: list[_chunks.Filter], size: int, meaning: str = "") -> None:
        self.filters, self.size, self.meaning = filters, size, meaning

    def encode(self, buf: object) -> NDArray[np.uint8]:
        """The filters have lost their options, so a chunk that Zarr adds stays as it is."""
        return _bytes_of(buf)

    def decode(self, buf: object, out: object = None) -> Any:  # noqa: ANN401
        stored = _bytes_of(buf)
        is_plain = stored.nbytes == self.size
        chunk = stored if is_plain else _chunks.undo(self.filters, stored, self.size)
        return ndarray_copy(chunk, out)


def _bytes_of(buffer: object) -> NDArray[np.uint8]:
    flat: NDArray[Any] = ensure_contiguous_ndarray(buffer)
    return flat.view(np.uint8)


register_codec(Packets)
register_codec(Hdf5Filters)
