"""A limit for the engine: liblz4 and libzstd alone, on planes that are shuffled already.

They get the blocks and the settings that our compressors use. There is no file and no checksum.
"""

from __future__ import annotations

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Callable

import lz4.block
import numpy as np
import zstandard

from rounds import Array, Result

Codec = tuple[Callable[[Array], bytes], Callable[[bytes], bytes]]


def lz4_codec() -> Codec:
    return lz4.block.compress, lz4.block.decompress


def zstd_codec() -> Codec:
    parameters = zstandard.ZstdCompressionParameters.from_level(
        3, source_size=512 << 10, min_match=7, hash_log=15, chain_log=14
    )
    compressor = zstandard.ZstdCompressor(compression_params=parameters)
    return lambda planes: compressor.compress(planes.data), zstandard.ZstdDecompressor().decompress


def planes_of(data: Array, bits: bool) -> list[Array]:
    size = data.itemsize
    count = (128 << 10) // size if bits else max(128 << 10, (256 << 10) // size)
    elements = data.view("u1").reshape(-1, size)
    blocks = np.array_split(elements, -(-len(elements) // count))
    if bits:
        unpacked = (np.unpackbits(block, axis=1, bitorder="little").T for block in blocks)
        return [np.packbits(block, axis=1, bitorder="little").ravel() for block in unpacked]
    return [block.T.ravel() for block in blocks]


def measure(data: Array, codec: str, threads: int, repeats: int) -> Result:
    """Each thread goes through all of `data`, and the fastest round counts."""
    blocks = planes_of(data, bits=codec == "lz4")
    codecs = [lz4_codec() if codec == "lz4" else zstd_codec() for _ in range(threads)]
    streams = list(map(codecs[0][0], blocks))

    def speed(work: Callable[[Codec], int]) -> float:
        seconds = []
        with ThreadPoolExecutor(threads) as pool:
            for _ in range(repeats):
                start = time.perf_counter()
                list(pool.map(work, codecs))
                seconds.append(time.perf_counter() - start)
        return threads * data.nbytes / 1e6 / min(seconds)

    return Result(
        data.nbytes / sum(map(len, streams)),
        speed(lambda pair: sum(map(len, map(pair[0], blocks)))),
        speed(lambda pair: sum(map(len, map(pair[1], streams)))),
    )
