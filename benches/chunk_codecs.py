"""Peers that have no HDF5 filter, or only an old one. We write and read their chunks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import blosc2
import h5py
import numpy as np
import openzl.ext as zl
import pcodec
import pysz

from rounds import Array, Shape, Way

# HDF5 keeps chunks of any length only under a filter. This id is for testing, and nothing has it.
ABSENT_FILTER = {"compression": 511, "allow_unknown_filter": True}


@dataclass
class Direct(Way):
    """A codec that gets each chunk without its padding."""

    encode: Callable[[Array], Any] = bytes
    decode: Callable[[bytes, np.dtype[Any], Shape], Any] = lambda stored, *_: stored

    def write(self, path: Path, data: Array, chunks: Shape) -> None:
        with h5py.File(path, "w") as file:
            dset = file.create_dataset(
                "data", data.shape, data.dtype, chunks=chunks, **self.options
            )
            for place in dset.iter_chunks():
                stored = self.encode(np.ascontiguousarray(data[place]))
                dset.id.write_direct_chunk(tuple(axis.start for axis in place), stored)

    def read(self, path: Path) -> Array:
        with h5py.File(path) as file:
            dset = file["data"]
            back: Array = np.empty(dset.shape, dset.dtype)
            for place in dset.iter_chunks():
                _, stored = dset.id.read_direct_chunk(tuple(axis.start for axis in place))
                shape = back[place].shape
                back[place] = np.frombuffer(
                    self.decode(stored, back.dtype, shape), back.dtype
                ).reshape(shape)
            return back


def sz3(bound: float) -> Way:
    def encode(chunk: Array) -> object:
        config = pysz.szConfig()
        config.errorBoundMode, config.absErrorBound = pysz.szErrorBoundMode.ABS, bound
        return pysz.sz.compress(chunk, config)[0]

    def decode(stored: bytes, dtype: np.dtype[Any], shape: Shape) -> object:
        return pysz.sz.decompress(np.frombuffer(stored, "u1"), dtype.type, shape)[0]

    return Direct(ABSENT_FILTER, bound=np.inf, encode=encode, decode=decode)


def pco() -> Way:
    def encode(chunk: Array) -> object:
        return pcodec.standalone.simple_compress(
            chunk.ravel(), pcodec.ChunkConfig(enable_8_bit=True)
        )

    return Direct(
        ABSENT_FILTER, encode=encode, decode=lambda it, *_: pcodec.standalone.simple_decompress(it)
    )


def bytedelta(level: int) -> Way:
    def encode(chunk: Array) -> object:
        size = chunk.itemsize
        filters = {
            "filters": [blosc2.Filter.SHUFFLE, blosc2.Filter.BYTEDELTA],
            "filters_meta": [0, size],
        }
        return blosc2.compress2(
            chunk, codec=blosc2.Codec.ZSTD, clevel=level, typesize=size, nthreads=1, **filters
        )

    return Direct(
        ABSENT_FILTER, encode=encode, decode=lambda it, *_: blosc2.decompress2(it, nthreads=1)
    )


def openzl() -> Way:
    """The smallest of its graph for numbers, that graph on differences, and one for floats."""
    generic = zl.graphs.Compress()

    def graphs(dtype: np.dtype[Any]) -> list[Callable[[object], object]]:
        found = [generic, partial(zl.nodes.DeltaInt(), successor=generic)]
        if dtype == "f4":
            parts = {"sign_frac": zl.graphs.FieldLz(), "exponent": zl.graphs.Fse()}
            found.append(partial(zl.nodes.Float32Deconstruct(), **parts))
        return found

    def run(graph: Callable[[object], object], chunk: Array) -> bytes:
        compressor, context = zl.Compressor(), zl.CCtx()
        compressor.select_starting_graph(graph(compressor))
        context.ref_compressor(compressor)
        context.set_parameter(zl.CParam.FormatVersion, zl.MAX_FORMAT_VERSION)
        return bytes(
            context.compress([zl.Input(zl.Type.Numeric, chunk.ravel().view(f"u{chunk.itemsize}"))])
        )

    return Direct(
        ABSENT_FILTER,
        encode=lambda chunk: min((run(graph, chunk) for graph in graphs(chunk.dtype)), key=len),
        decode=lambda it, *_: zl.DCtx().decompress(it)[0].content.as_bytes(),
    )


def by_columns(way: Way) -> Way:
    """The same codec on each member of a compound type, or on each part of complex numbers."""
    assert isinstance(way, Direct)

    def columns(records: Array) -> list[Array]:
        names = records.dtype.names
        return [records[name] for name in names] if names else [records.real, records.imag]

    def encode(chunk: Array) -> bytes:
        parts = [bytes(way.encode(np.ascontiguousarray(it))) for it in columns(chunk)]
        return b"".join(len(part).to_bytes(4, "little") + part for part in parts)

    def decode(stored: bytes, dtype: np.dtype[Any], shape: Shape) -> Array:
        records = np.zeros(shape, dtype)
        for column in columns(records):
            end = 4 + int.from_bytes(stored[:4], "little")
            values = way.decode(stored[4:end], column.dtype, shape)
            column[...], stored = np.frombuffer(values, column.dtype).reshape(shape), stored[end:]
        return records

    return Direct(ABSENT_FILTER, encode=encode, decode=decode)
