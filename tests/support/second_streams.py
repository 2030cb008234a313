"""Decoders for `auto` and `quant` that follow docs/streams.md, and share no code with them."""

import itertools
import math
import struct

import numpy as np

from second_reader import TYPES, Stream, undo

WORD = 1 << 32


def unzigzag(number):
    return number >> 1 ^ -(number & 1)


def as_signed(word):
    return (word + WORD // 2) % WORD - WORD // 2


def signed(stream):
    return unzigzag(stream.number())


def extents(shape):
    long = [extent for extent in reversed(shape) if extent != 1] + [1] * 4
    return [*long[:3], math.prod(long[3:])]


def add_up(values, shape, axes):
    values = values.reshape(extents(shape)[::-1])
    for axis in (axis for axis in range(4) if axes >> axis & 1):
        values = values.cumsum(3 - axis, values.dtype)
    return values.ravel()


def ordered(bits, width):
    return bits ^ (bits >> width - 1) * ((1 << width - 1) - 1)


class Bits:
    def __init__(self, data):
        self.rest = int.from_bytes(data, "little")

    def take(self, count):
        self.rest, value = divmod(self.rest, 1 << count)
        return value

    def zeros(self):
        return next(count for count in itertools.count() if self.take(1))


def digits(byte, width):
    return [byte >> shift & (1 << width) - 1 for shift in range(0, 8, width)]


def coded_bytes(stream, count):
    if count == 0:
        return []
    bits = Bits(stream.string())
    precision, width = bits.take(3) + 5, 1 << bits.take(2)
    size, codes = 1 << precision, [0]
    for _ in range(bits.take(width) + 1):
        zeros = bits.zeros()
        codes.append(codes[-1] + unzigzag((1 << zeros) + bits.take(zeros) - 1))
    of_digit = [code and (2 + code % 2 << code // 2) // 2 for code in codes[1:]] + [0] * 256
    weights = [math.prod(of_digit[digit] for digit in digits(byte, width)) for byte in range(256)]
    sums = [0, *itertools.accumulate(max(weight - sum(weights) // size, 0) for weight in weights)]
    shares = [it * (size - sum(map(bool, weights))) // sums[-1] for it in sums]
    counts = [bool(weights[byte]) + shares[byte + 1] - shares[byte] for byte in range(256)]

    owners, steps = [0] * size, []
    for turn, byte in enumerate(np.repeat(range(256), counts).tolist()):
        owners[turn * (size // 8 * 5 + 3) % size] = byte
    for byte in owners:
        more = precision + 1 - counts[byte].bit_length()
        steps.append((byte, more, (counts[byte] << more) - size))
        counts[byte] += 1
    bits.zeros()
    states, result = [bits.take(precision) for _ in range(4)], []
    for turn in range(-(-count // 4) * 4):
        byte, more, base = steps[states[turn % 4]]
        states[turn % 4] = base + bits.take(more)
        result.append(byte)
    assert (states, bits.rest) == ([0] * 4, 0)
    return result[:count]


def number_list(stream, count):
    classes, tables = coded_bytes(stream, -(-count // 32)), [itertools.repeat(0)]
    for table in range(1, 7):
        width = 2 if table < 3 else 4
        coded = coded_bytes(stream, 4 * width * sum(min(it, 6) == table for it in classes))
        tables.append(iter([digit for byte in coded for digit in digits(byte, width)]))
    plain = Bits(stream.read(sum(4 * max(it - 4, 0) for it in classes)))
    widths = coded_bytes(stream, stream.number())
    rests = Bits(stream.string())
    escapes, numbers = iter([(1 << it) - 1 + rests.take(it) for it in widths]), []
    for group in np.repeat(classes, 32).tolist():
        top, low = next(tables[min(group, 6)]), max(group - 4, 0)
        top += next(escapes) if top == (3 if group < 3 else 15) else 0
        numbers.append(unzigzag((top << low) + plain.take(low)))
    return numbers[:count]


def rows(shape):
    first, second, third, fourth = extents(shape)
    if first <= 4 and second > 1:
        return fourth, third, first * second, first
    return third * fourth, second, first, 1


ABOVE = [(0, 1, 0), (0, 1, 1), (0, 1, -1), (0, 2, 0)]
FIELD_TAPS = [
    [*ABOVE, (0, 1, 2), (0, 1, -2), (0, 2, 1), (0, 2, -1)],
    [*ABOVE, (1, 0, 0), (1, 1, 0), (1, -1, 0), (1, 2, 0)],
    [*ABOVE, (1, 0, 0), (1, 1, 0), (1, -1, 0), (2, 0, 0)],
]


def field(stream, shape, holes):
    depth, height, width, lane = rows(shape)
    order, shift, centre = stream.byte(), stream.byte(), signed(stream)
    weights = [[signed(stream) for _ in range(9)] for _ in range(min(depth, 3) * (height > 1))]
    errors = iter(number_list(stream, int((~holes).sum())))
    assert stream.read() == b""
    holes, words, taps = holes.reshape(depth, height, width), {}, {}

    def neighbour(z, y, x):
        if x >= lane:
            return words[z, y, x - lane]
        return words[z, y - 1, x] if y else words.get((z - 1, 0, x), 0)

    def tap(z, y, x, steps):
        row = (z - steps[0], min(max(y - steps[1], 0), height - 1))
        x -= steps[2] * lane
        while not 0 <= x < width:
            x += lane if x < 0 else -lane
        return taps[(*((z - 1, y) if row == (z, y) else row), x)]

    for place in np.ndindex(holes.shape):
        z, y, x = place
        if holes[place]:
            word = 0 if order else neighbour(*place)
        elif z or y:
            bias, *factors = weights[min(z, 2)]
            total = sum(by * tap(*place, it) for by, it in zip(factors, FIELD_TAPS[min(z, 2)]))
            word = next(errors) + centre + (as_signed(bias + total) >> 12 - shift)
        else:
            word = next(errors) + (neighbour(*place) if order == 0 and height > 1 else centre)
        words[place] = word % WORD
        taps[place] = min(max(as_signed(word - centre) >> shift, -32768), 32767)
        follows = any(holes[z, y, at] > holes[z, y, at + 1] for at in range(max(x - lane, 0), x))
        if order and follows:
            taps[place] = 0
    for place in list(words) * order:
        words[place] = (words[place] + neighbour(*place)) % WORD
    return np.array(list(words.values()), "u4")


def auto_field(stream, dtype, shape):
    width, count = 8 * dtype.itemsize, math.prod(shape)
    holes, runs, filler, end = np.zeros(count, bool), stream.number(), 0, 0
    if runs:
        filler = int.from_bytes(stream.read(dtype.itemsize), "little")
        zigzags = [(it << 1) ^ (it >> 63) for it in number_list(stream, 2 * runs)]
        for gap, length in zip(zigzags, zigzags[runs:]):
            end += gap + length + 1
            holes[end - length - 1 : end] = True
    zeros, kind = stream.byte(), stream.byte()
    low, origin = struct.unpack("<BQ", stream.read(9)) if kind == 1 else (0, 0)
    exponent = stream.number() if kind == 2 else None
    plain, top = Bits(stream.string()), (dtype.kind != "u") << width - 1

    def element(word):
        if kind < 2:
            bits = ((word << low) + plain.take(low) + origin << zeros) % (1 << width) ^ top
            return ordered(bits, width) >> zeros << zeros if dtype.kind == "f" else bits
        sign, mantissa = word >> 31, np.finfo(dtype).nmant
        size = word ^ sign * (WORD - 1)
        if size == 0:
            return sign * top + (plain.take(width - 1 - zeros) << zeros)
        known = size.bit_length() - 1
        bits = ((exponent + known - 1 << known) + size) << mantissa - known
        return sign * top + bits + (plain.take(mantissa - zeros - known) << zeros)

    words = field(stream, shape, holes).tolist()
    elements = [filler if hole else element(word) for word, hole in zip(words, holes)]
    return np.array(elements, f"u{dtype.itemsize}").view(dtype), f"field {kind}"


def auto_records(stream, dtype, shape):
    members, columns = [], []
    while sum(it.itemsize * count for it, count, _ in members) < dtype.itemsize:
        (is_big, code), count = divmod(stream.number(), 16), stream.number()
        members.append((np.dtype(TYPES[code] or f"V{count}"), count if code else 1, is_big))
    for member, count, is_big in members:
        values, _ = auto(stream.string(), member, (*shape, count))
        columns.append(
            (values.byteswap() if is_big else values).view("u1").reshape(math.prod(shape), -1)
        )
    return np.hstack(columns).view(dtype), "records"


def auto_sparse(stream, dtype, shape):
    values, count = (
        np.frombuffer(stream.string().ljust(dtype.itemsize, b"\0"), dtype).repeat(math.prod(shape)),
        stream.number(),
    )
    if count == 0:
        return values, "sparse 0"
    low, code = stream.byte(), stream.string()
    if low == 255:
        gaps, _ = auto(code, np.dtype("u4"), (count,))
    else:
        bits = Bits(code)
        gaps = np.array([(bits.zeros() << low) + bits.take(low) for _ in range(count)])
    values[np.cumsum(gaps + 1) - 1] = auto(stream.read(), dtype, (count,))[0]
    return values, "sparse nested" if low == 255 else "sparse Rice"


def auto_mirror(stream, dtype, shape):
    axis, size, width = 3 - stream.byte(), extents(shape)[::-1], 8 * dtype.itemsize

    def half(data, dtype, extent):
        shape = [*size[:axis], extent, *size[axis + 1 :]]
        return auto(data, np.dtype(dtype), shape)[0].view(f"u{width // 8}").reshape(shape)

    first = half(stream.string(), dtype, (size[axis] + 1) // 2)
    differences = half(stream.read(), f"i{width // 8}", size[axis] // 2)
    images, sign = first.take(range(size[axis] // 2), axis), 1 << width - 1
    second = (images + (differences >> 1)) % sign | (images ^ differences << width - 1) & sign
    return np.concatenate([first, np.flip(second, axis)], axis).ravel().view(dtype), "mirror"


def auto_unpacked(stream, dtype, shape):
    integers, _ = auto(stream.string(), np.dtype("i4"), shape)
    plane, values = math.prod(extents(shape)[:2]), []
    for numbers in integers.reshape(-1, plane if plane >= 512 else len(integers)).astype("i8"):
        origin, spacing = (
            np.frombuffer(stream.read(dtype.itemsize), dtype).item(),
            2.0 ** signed(stream),
        )
        values.append(origin + as_signed(numbers - round(origin / spacing)) * spacing)
    values = np.concatenate(values).astype(dtype)
    if marker := stream.read():
        values[integers == -(2**31)] = np.frombuffer(marker, dtype)
    return values, "unpacked with a marker" if marker else "unpacked"


def auto(data, dtype, shape):
    """The values, and the name of the way in which they were coded."""
    size, count, last = dtype.itemsize, math.prod(shape), data[-1]
    if 10 <= last <= 13:
        way = [auto_mirror, auto_unpacked, auto_sparse, auto_records][last - 10]
        return way(Stream(data[:-1]), dtype, shape)
    if last == 15:
        (length,) = struct.unpack("<H", data[-3:-1])
        start = len(data) - 3 - length * size
        ranks, _ = auto(data[:start], np.dtype("u1" if length <= 256 else "u2"), shape)
        return np.frombuffer(data[start:-3], dtype)[ranks], "palette"
    if last == 14:
        first, places, others = struct.unpack("<iBB", data[-7:-1])
        start = len(data) - 7 - 8 * others
        integers, _ = auto(data[:start], np.dtype("i4"), shape)
        values, power = integers.astype(dtype), dtype.type(10 ** (places % 16))
        values = values * (1 / power) if places >= 16 else values / power
        for index, bits in enumerate(np.frombuffer(data[start:-7], "u8")):
            values.view(f"u{size}")[integers == first + index] = bits
        return values, f"decimal {places // 16}"
    axes, coder = divmod(last, 16)
    if coder == 6:
        return auto_field(Stream(data[:-1]), dtype, shape)
    if coder == 5:
        raise NotImplementedError("Pcodec has a specification of its own")
    names = ["lz4", "shuffle|lz4", "bitshuffle|lz4", "zstd", "shuffle|zstd"][coder].split("|")
    data = data[:-1]
    for name in reversed(names):
        data = undo(name, size, -(-count // 8) * 8 if name == "lz4" else count, data)
    if not axes:
        return np.frombuffer(data, dtype), "plain"
    values = add_up(np.frombuffer(data, f"u{size}"), shape, axes)
    return (ordered(values, 8 * size) if dtype.kind == "f" else values).view(dtype), "differences"


def packed(stream, shape, _):
    axes, widths = stream.byte(), stream.read(-(-math.prod(shape) // 32))
    words = []
    for width in widths:
        planes = list(enumerate(struct.unpack(f"<{width}I", stream.read(4 * width))))
        words += (sum((plane >> at & 1) << bit for bit, plane in planes) for at in range(32))
    words = [unzigzag(word) % WORD for word in words[: math.prod(shape)]]
    return add_up(np.array(words, "u4"), shape, axes)


MODEL_TAPS = [
    *((0, 0, 1), (0, 0, 2), (0, 1, 0), (0, 1, 1), (0, 1, -1), (0, 1, 2), (0, 2, 0), (0, 2, 1)),
    *((0, 2, -1), (0, 2, 2), (1, 0, 0), (1, 0, 1), (1, 1, 0), (1, 1, 1), (1, 0, -1), (1, -1, 0)),
    *((1, 0, 2), (1, 2, 0), (2, 0, 0), (2, 0, 1), (2, 1, 0), (2, 1, 1)),
]


def rans(stream):
    """A function from a context to the next number."""
    tables = []
    for _ in range(stream.byte()):
        counts = [it if it < 8 else 4 + it % 4 << it // 4 - 1 for it in stream.read(stream.byte())]
        spare = 4096 - sum(map(bool, counts))
        tables.append([it and 1 + it * spare // sum(counts) for it in counts])
        if counts:
            commonest = max(range(len(counts)), key=lambda it: (tables[-1][it], it))
            tables[-1][commonest] += 4096 - sum(tables[-1])
    plain, states = Bits(stream.string()), list(struct.unpack("<2I", stream.read(8)))

    def take(context):
        (state, slot), token = divmod(states.pop(0), 4096), 0
        while slot >= tables[context][token]:
            slot, token = slot - tables[context][token], token + 1
        state = state * tables[context][token] + slot
        if state < 1 << 16:
            state = state << 16 | int.from_bytes(stream.read(2), "little")
        states.append(state)
        bits = token // 2 - 5
        return token if token < 16 else (2 + token % 2 << bits) + plain.take(bits)

    return take


def model(stream, shape, holes):
    depth, height, width, lane = rows(shape)
    shift, classes = stream.byte(), stream.number()
    weights = [[signed(stream) for _ in range(21 * (classes >> it & 1))] for it in range(12)]
    take, words, errors, word = rans(stream), {}, {}, 0
    for (z, y, x), hole in zip(np.ndindex(depth, height, width), holes):
        taps = {it: words.get((z - it[0], y - it[1], x - it[2] * lane), 0) for it in MODEL_TAPS}
        factors = weights[4 * min(z, 2) + (3 if 1 < y == height - 1 else min(y, 2))]
        if factors and 2 * lane <= x < width - lane:
            total = sum(a * b for a, b in zip([-sum(factors), *factors], taps.values()))
        else:
            total = taps[0, 1, 0] + taps[1, 0, 0] + taps[1, 1, 1] - taps[1, 1, 0]
            total = total - taps[0, 1, 1] - taps[1, 0, 1] << shift
        above = (z, y - 1) if y else (z - 1, 0)
        near = [(*above, x), (z, y, x - lane)] * 2 + [(*above, x - lane), (*above, x + lane)]
        near += [(z - 1, y, x) if z else (*above, x), (z, y, x - 2 * lane)]
        around = 1 + sum(errors.get(it, 0) for it in near)
        level = 2 * around.bit_length() - 4 + (4 * around >> around.bit_length())
        eighths = (8 * total >> shift) % 8
        if not hole:
            number = take(4 * level + min(eighths, 7 - eighths) if level < 8 else 24 + level)
            errors[z, y, x] = min(number, 1 << 20)
            step = as_signed(total + (1 << shift - 1)) >> shift
            word = taps[0, 0, 1] + step + unzigzag(number) * (-1 if eighths < 4 else 1)
        words[z, y, x] = word % WORD
    return np.array(list(words.values()), "u4")


def quant(data, dtype, shape):
    """The values, and the name of the way in which they were coded."""
    stream, count = Stream(data), math.prod(shape)
    flags, (step,) = stream.byte(), struct.unpack("<d" if dtype.kind == "f" else "<Q", data[1:9])
    holes, exact, end, common = np.zeros(count, bool), np.zeros(count, dtype), 0, None
    stream.read(8)
    for _ in range(stream.number()):
        start, (length, kind) = end + stream.number(), divmod(stream.number(), 3)
        value = np.frombuffer(stream.read(dtype.itemsize), dtype) if kind else common
        end, common = start + length + 1, value if kind == 1 else common
        holes[start:end], exact[start:end] = True, value
    words = [packed, field, model][flags % 4]
    indices = words(Stream(stream.string()), shape, holes).view("i4").astype("i8")
    if flags & 4:
        indices += words(Stream(stream.string()), shape, holes).astype("i8") << 32
    if dtype.kind == "f":
        kind = dtype if dtype.itemsize > 2 else np.dtype("f8")
        values = (indices.astype(kind) * kind.type(step)).astype(dtype)
    else:
        indices = indices.astype(dtype if dtype in ("u4", "u8") else "i8").astype(object)
        values = (indices * step).clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    if flags & 8:
        nudges, width = Stream(stream.string()), 8 * dtype.itemsize
        length, bits = nudges.number(), values.view(f"u{dtype.itemsize}")
        gaps = [(it << 1) ^ (it >> 63) for it in number_list(nudges, length)]
        for at, by in zip(itertools.accumulate(it + 1 for it in gaps), number_list(nudges, length)):
            bits[at - 1] = ordered((ordered(int(bits[at - 1]), width) + by) % (1 << width), width)
    return np.where(holes, exact, values), f"quant {flags}"
