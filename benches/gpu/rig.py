"""The data of the GPU's cases, and the comparison with the CPU."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any, Optional

import h5py
import numpy as np
from numpy.typing import NDArray

import h5zwasm

SPEC = "quant(abs=0.01,level=0)"
CHUNK = (1, 512, 512)
FILL = 99

Array = NDArray[Any]
Shape = tuple[int, ...]
# A case has a name. It fails by raising, and may return figures to print.
Cases = Iterator[tuple[str, Callable[[], Optional[str]]]]

_names = itertools.count()


class MismatchError(Exception):
    """The device has done something else than it should."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise MismatchError(otherwise)


def field(slices: int, dtype: str = "f4") -> Array:
    """Waves with some noise, which change from slice to slice."""
    y, x = np.indices(CHUNK[1:], "f4")
    image = 20 * np.sin(x / 40) * np.cos(y / 30) + 30
    image += np.random.default_rng(0).normal(0, 0.05, image.shape)
    return np.asarray(image + np.sin(np.arange(slices, dtype="f4"))[:, None, None], dtype)


def masked_field(slices: int) -> Array:
    """The same with ragged land of the fill value, a third of all, and some NaN."""
    data, (y, x) = field(slices), np.indices(CHUNK[1:])
    coast = np.sin(x / 25) + np.cos(y / 35) + np.random.default_rng(1).normal(0, 0.05, x.shape)
    data[:, coast > 0.4] = FILL
    data[:, ::37, ::41] = np.nan
    return data


def create(like: Array, chunks: Shape, spec: str = SPEC, file: h5py.File = None) -> h5py.Dataset:
    """A dataset, by default in a file that lies in memory."""
    if file is None:
        file = h5py.File(f"{next(_names)}.h5", "w", driver="core", backing_store=False)
    options = {"chunks": chunks, "fillvalue": FILL, **h5zwasm.filter(spec)}
    return file.create_dataset("data", like.shape, like.dtype, **options)


def on(devices: str, work: Callable[..., object], *arguments: object) -> dict[str, int]:
    """Does some work with these devices granted, and returns how the counters have risen."""
    before = h5zwasm.counters()
    with h5zwasm.resources({"/quant:cuda:devices": devices}):
        work(*arguments)
    return {name: count - before.get(name, 0) for name, count in h5zwasm.counters().items()}


class Reference:
    """What the CPU stores of an array, and what it reads back."""

    def __init__(self, data: Array, chunks: Shape = CHUNK, spec: str = SPEC) -> None:
        self.data, self.chunks, self.spec = data, chunks, spec
        self.dset, self.values = create(data, chunks, spec), np.empty_like(data)
        on("none", h5zwasm.write, self.dset, data)
        on("none", h5zwasm.read, self.dset, (), self.values)

    def check_write(self, make: Callable[[], Any], on_device: bool = True) -> None:
        """Writes the array that `make` returns, at once, so that work on it may be pending."""
        ours = create(self.data, self.chunks, self.spec)
        risen = on("all,require" if on_device else "all", lambda: h5zwasm.write(ours, make()))
        for place in self.dset.iter_chunks():
            origin = tuple(axis.start for axis in place)
            stored = [it.id.read_direct_chunk(origin) for it in (ours, self.dset)]
            require(stored[0] == stored[1], f"the chunk at {origin} has other bytes")
        self._check_counts(risen, "cuda.chunks_encoded", on_device)

    def check_read(
        self, make: Callable[[], Any], fetch: Callable[[Any], Array], on_device: bool = True
    ) -> None:
        """Reads into the array that `make` returns, which `fetch` brings to the host."""
        out = make()
        risen = on("all,require" if on_device else "all", h5zwasm.read, self.dset, (), out)
        require(fetch(out).tobytes() == self.values.tobytes(), "it reads other values")
        self._check_counts(risen, "cuda.chunks_decoded", on_device)

    def _check_counts(self, risen: dict[str, int], name: str, on_device: bool) -> None:
        require(not risen.get("cuda.failures"), "the device has failed")
        has_all = risen.get(name) == self.dset.id.get_num_chunks()
        require(has_all == on_device, f"{name} has risen by {risen.get(name, 0)}")
