"""A reader that follows docs/format.md, and shares no code with the filter."""

import io
import math
import re
import struct
import zlib
from fractions import Fraction

import lz4.block
import numpy as np
import zstandard

SIZES = [None, 1, 1, 2, 2, 4, 4, 8, 8, 2, 4, 8, 1]
TYPES = [None, "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8", None]
TABLE = list(range(256))
for _ in range(8):
    TABLE = [entry >> 1 ^ (0x82F63B78 if entry & 1 else 0) for entry in TABLE]


def crc(data):
    """CRC-32C, as its four stored bytes."""
    state = 0xFFFFFFFF
    for byte in data:
        state = state >> 8 ^ TABLE[(state ^ byte) & 0xFF]
    return struct.pack("<I", state ^ 0xFFFFFFFF)


class Stream(io.BytesIO):
    def byte(self):
        return (self.read(1) or b"\0")[0]

    def number(self):
        byte = self.byte()
        return byte if byte < 0x80 else byte - 0x80 + (self.number() << 7)

    def string(self):
        return self.read(self.number())

    def real(self):
        return struct.unpack("<d", self.read(8))[0]

    def layout(self, block_shape=None):
        rank, code = divmod(self.number(), 16)
        size, self.dtype = SIZES[code] or self.number(), TYPES[code]
        return size, [self.number() for _ in range(rank)] or block_shape


def patch(data, size, patches):
    block, stream = np.frombuffer(data, f"V{size}").copy(), Stream(patches)
    while stream.tell() < len(patches):
        kind, mask, end = stream.byte(), np.zeros(len(block), bool), 0
        if kind & 1:
            bits = np.frombuffer(stream.read(-(-len(block) // 8)), "u1")
            mask[:] = np.unpackbits(bits, count=len(block), bitorder="little")
        for _ in range(0 if kind & 1 else stream.number()):
            start = end + stream.number()
            end = start + stream.number()
            mask[start:end] = True
        values = stream.read(size * (1 if kind & 2 else mask.sum()))
        block[mask] = np.frombuffer(values, block.dtype)
    return block.tobytes()


def to_type(value, dtype):
    """A point as an element."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return dtype.type(np.float32(value) if dtype.itemsize < 8 else value)
    whole = int(math.copysign(math.floor(abs(Fraction(value)) + Fraction(1, 2)), value))
    return min(max(whole, np.iinfo(dtype).min), np.iinfo(dtype).max)


def on_curve(kind, parameter, number):
    if kind == 2:
        position = min(max(number * parameter, -1022), 1024)
        exponent = min(math.floor(position), 1023)
        base = position - exponent + 1
        return 2.0**exponent * ((base * base + 2) * (1 / 3))
    least = float(f"1e{int(parameter) - 1}")
    decade = math.floor(number / (9 * least))
    significand, places = least + (number - decade * 9 * least), decade + 1 - int(parameter)
    power = float(f"1e{abs(places)}")
    return significand / power if places < 0 else significand * power


def look_up(data, dtype, codebook):
    """The values that a block's codes stand for."""
    stream = Stream(codebook)
    flags, step, first = stream.byte(), stream.real(), stream.real()
    knee, offset, parameter = [stream.real() for _ in range(3)] if flags & 6 else [math.inf, 0, 0]
    splits = [
        (stream.real(), np.frombuffer(stream.string(), dtype)) for _ in range(stream.number())
    ]
    assert stream.read() == b""

    def value(code):
        index = first + code
        for cell, values in splits:
            if index < cell:
                break
            if index < cell + len(values):
                return values[int(index - cell)]
            index -= len(values) - 1
        magnitude = abs(index) * step
        if abs(index) > knee:
            magnitude = on_curve(flags & 6, parameter, abs(index) - knee + offset)
        return to_type(-magnitude if index < 0 else magnitude, dtype)

    codes = np.frombuffer(data, dtype if flags & 1 else f"u{dtype.itemsize}")
    if flags & 1:
        codes = np.floor(np.nan_to_num(codes.astype("f8")) + 0.5).clip(0, 2.0**64)
    distinct, places = np.unique(codes, return_inverse=True)
    return np.array([value(float(code)) for code in distinct], dtype)[places].tobytes()


def undo(name, size, count, data):
    if name == "sloppy":  # From the gallery
        return data[1:]
    if name == "shuffle":
        return np.frombuffer(data, "u1").reshape(size, count).T.tobytes()
    if name == "bitshuffle":
        planes = np.frombuffer(data, "u1").reshape(8 * size, -1)
        bits = np.unpackbits(planes, axis=1, count=count, bitorder="little")
        return np.packbits(bits.T, axis=1, bitorder="little").tobytes()
    if name == "lz4":
        return lz4.block.decompress(data, uncompressed_size=size * count)
    return {"zstd": zstandard.decompress, "deflate": zlib.decompress}[name](data)


def read_chunk(cd_values, chunk, undo=undo):
    """The decoded chunk, and the kind of each of its blocks. `undo` decodes a stage."""
    words = struct.pack(f"<{len(cd_values)}I", *cd_values)
    if chunk[0] == 0:
        assert crc(words + chunk[:-4]) == chunk[-4:]
        return chunk[1:-4], ["verbatim"]

    params = Stream(words)
    assert params.read(4) == b"\x01Z5H"
    names = re.sub(r"\(.*?\)", "", params.string().decode()).split("|")
    is_array = params.byte() == 1
    big_endian = is_array and params.byte() & 1

    assert crc(chunk[:-4]) == chunk[-4:]
    frame = Stream(chunk[:-4])
    assert frame.byte() == 1
    flags, length = frame.byte(), frame.number()
    size, shape = params.layout() if is_array else (1, [length])
    axis, pieces = (frame.number(), frame.number()) if flags & 1 else (0, 1)
    checksum = frame.read(4) if flags & 2 else None
    sections = {frame.number(): frame.string() for _ in range(frame.number() if flags & 4 else 0)}

    counts = [*shape[:axis], pieces, *[1] * (len(shape) - axis - 1)]
    if 5 in sections:
        boxes = Stream(sections[5])
        counts = [boxes.number() for _ in shape]

    table, array = [], np.empty(shape, f"V{size}")
    for place in np.ndindex(*counts) if array.size else []:
        sides = zip(place, shape, counts)
        part = array[tuple(slice(at * n // count, (at + 1) * n // count) for at, n, count in sides)]
        box = list(part.shape)
        kind = frame.number()
        steps = [(frame.number(), *frame.layout(box)) for _ in range(kind - 1)]
        stored = frame.number() if steps else size * (1 if kind else math.prod(box))
        table.append((["raw", "constant", "encoded"][min(kind, 2)], part, steps, stored))
    frame.read(1 if flags & 8 else 0)

    blocks, (patches, codebooks) = [], (Stream(sections.get(tag, b"")) for tag in (2, 4))
    for kind, part, steps, stored in table:
        data = frame.read(stored) * (part.size if kind == "constant" else 1)
        for name, (stream_format, step_size, step_shape) in reversed(list(zip(names, steps))):
            assert stream_format in ((1, 2) if name in ("auto", "quant") else (1,))
            data = undo(name, step_size, math.prod(step_shape), data)
        if codebook := codebooks.string():
            data = look_up(data, np.dtype(params.dtype), codebook)
        data = patch(data, size, patches.string())
        if steps and big_endian:
            data = np.frombuffer(data, "u1").reshape(-1, size)[:, ::-1].tobytes()
        blocks.append(data)
        part[...] = np.frombuffer(data, part.dtype).reshape(part.shape)
    assert frame.read() == b""
    assert checksum in (None, crc(b"".join(map(crc, blocks))))
    decoded = array.tobytes() + sections.get(1, b"")
    assert len(decoded) == length
    return decoded, [kind for kind, *_ in table]


def read_packet(packet):
    """The note, the decoded data, and the kind of each block."""
    stream = Stream(packet)
    assert stream.read(4) == b"H5ZW"
    words, note = stream.string(), stream.string()
    assert crc(packet[: stream.tell()]) == stream.read(4)
    return note, *read_chunk(np.frombuffer(words, "<u4").tolist(), stream.read())
