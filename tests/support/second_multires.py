"""A decoder for `multires` that follows docs/multires.md, and shares no code with it.

A grid is a numpy array of four axes here, whose first is the block's fastest.
"""

import itertools
import struct
from collections import Counter, defaultdict

import numpy as np

from second_reader import Stream
from second_streams import Bits, as_signed, extents, unzigzag

ABSENT, GREATEST, COAST = -1, 1 << 28, (1 << 28) + 1
LEAST = [*range(9), 10, 12, 16, 24, 32, 48, 80]
NEIGHBOURS = {
    **{"1000": 0, "2000": 0, "0100": 4, "1100": 2, "-100": 3, "0200": 0},
    **{"0010": 4, "1010": 0, "-010": 2, "0110": 0, "0-10": 2, "0001": 4},
}
BACK = [tuple(-1 if digit == "-" else int(digit) for digit in it) for it in NEIGHBOURS]


def half_octave(number):
    return 2 * number.bit_length() - 2 + (number >> number.bit_length() - 2 & 1)


def squeezed(shape):
    return (*(it for it in shape if it > 1), 1, 1, 1, 1)[:4]


def places(shape):
    """In the order of memory."""
    return (place[::-1] for place in np.ndindex(*shape[::-1]))


def halves(grid, axis):
    return [
        None if grid is None else grid[(slice(None),) * axis + (slice(it, None, 2),)]
        for it in (0, 1)
    ]


def joined(even, odd, axis):
    grid = np.concatenate([even, odd], axis)
    for half, values in zip(halves(grid, axis), (even, odd)):
        half[...] = values
    return grid


class Coder:
    """Each flag and each set of tokens has a name, under which its counts are kept."""

    def __init__(self, stream):
        code, self.plain = stream.string(), Bits(stream.read())
        head = 4 + len(code) % 4
        self.state = int.from_bytes(code[:head], "little")
        self.words = np.frombuffer(code[head:], "<u4").tolist()[::-1]
        self.flags, self.tokens = defaultdict(lambda: [0, 0]), {}

    def choose(self, starts):
        self.state, slot = divmod(self.state, 32768)
        choice = sum(start <= slot for start in starts) - 1
        self.state = self.state * (starts[choice + 1] - starts[choice]) + slot - starts[choice]
        if self.state < 1 << 24 and self.words:
            self.state = self.state << 32 | self.words.pop()
        return choice

    def flag(self, *name):
        counts = self.flags[name]
        value = self.choose([0, (2 * counts[0] + 1) * 32768 // (2 * sum(counts) + 2), 32768])
        counts[value] += 1
        if sum(counts) == 4096:
            counts[:] = [it // 2 for it in counts]
        return value

    def token(self, level, *rest):
        counts, starts, due = self.tokens.get((level, *rest)) or (first_counts(level % 16), [], 0)
        if due == 0:
            total, sums = sum(counts), [0, *itertools.accumulate(counts)]
            starts = [it + (sums[it] * ((32752 << 32) // total) >> 32) for it in range(16)]
            due = ((total // 256) ** 2 >> 12) + 1
            counts = [it // 2 for it in counts] if total > 640 * 256 else counts
        token = self.choose([*starts, 32768])
        counts[token] += 256
        self.tokens[(level, *rest)] = counts, starts, due - 1
        return token

    def whole(self, *name):
        length = next(it for it in range(33) if it == 32 or not self.flag(*name, it))
        return length and (1 << length - 1) + self.plain.take(length - 1)

    def axis(self, shape):
        axes = [it for it in range(4) if shape[it] > 1]
        return axes[self.plain.take((len(axes) - 1).bit_length()) % len(axes)]

    def change(self, name, weights, used):
        if any(used) and self.flag("change", name):
            grain = self.plain.take(3)
            for at in itertools.compress(range(len(used)), used):
                weights[at] = as_signed(
                    weights[at] + (unzigzag(self.whole("weight", name)) << grain)
                )


def first_counts(level):
    mean = (2 + level % 2 << min(level, 12 + level % 2) // 2) / 32 + 0.25
    bases = [1 + least / (4 * mean) for least in LEAST]
    tails = [*(1 / ((it * it) * (it * it)) for it in bases), 0]
    return [1 + int(3072 * (tails[it] - tails[it + 1])) for it in range(16)]


def miss(coder, prediction, activity, hint_class, is_owed):
    level, shift = half_octave(activity + 32) - 10, 0
    if level < 14:
        distance = abs(2 * ((prediction >> 5) % 32) - 31) // 2
        lean = sum(distance > it for it in (0, 3, 8))
        token = coder.token(16 if is_owed else level, lean, hint_class)
    else:
        token, shift = coder.token(14 + level % 2, 0, hint_class), (level - 14) // 2 + 1
    if token == 15:
        length = coder.plain.take(5)
        return unzigzag((1 << length) + coder.plain.take(length))
    bits = (LEAST[token + 1] - LEAST[token]).bit_length() - 1
    return unzigzag(((LEAST[token] << shift) + coder.plain.take(bits + shift)) % (1 << 32))


def band(coder, hints, weights):
    shape, size = hints.shape, squeezed(hints.shape)
    hints, numbers = hints.reshape(size, order="F"), np.zeros(size, "i8")
    if coder.flag("empty"):
        return numbers.reshape(shape)
    coder.change("band", weights, [all(abs(a) < b for a, b in zip(it, size)) for it in BACK])
    known, misses, coded = defaultdict(int), defaultdict(int), set()

    def octave(hint):
        return 23 if hint == COAST else min(half_octave(int(hint) + 96) - 13, 22)

    def behind(place, back):
        return tuple(a - b for a, b in zip(place, back))

    for row in places(size[1:]):
        shares = {
            back: share
            for back, share in list(zip(BACK, NEIGHBOURS.values()))[2:]
            if all(0 <= at < end for at, end in zip(behind(row, back[1:]), size[1:]))
        }
        is_alone = not any(behind(row, back[1:]) in coded for back in shares)
        row_hints = hints[(..., *row)].tolist()
        if is_alone and (max(row_hints) == ABSENT or not coder.flag("row", octave(max(row_hints)))):
            continue
        shares = {back: 64 * it // (4 + sum(shares.values())) for back, it in shares.items()}
        own_share, recent = 64 - sum(shares.values()), 0
        for start in range(0, size[0], 16):
            group = [(x, *row) for x in range(start, min(start + 16, size[0]))]
            around = [
                sum(misses[behind(it, back)] * shares[back] for back in shares) for it in group
            ]
            hint, activity = max(row_hints[start : start + 16]), recent * own_share + max(around)
            is_owed = hint != ABSENT and activity < 48
            kind = 3 if is_alone and row not in coded else (activity > 0) + (activity > 12)
            if hint == ABSENT or (is_owed and not coder.flag("group", kind, octave(hint))):
                recent = 0
                continue
            coded.add(row)
            for place, above in zip(group, around):
                hint, size_of_miss = row_hints[place[0]], 0
                if hint != ABSENT:
                    terms = (by * known[behind(place, back)] for by, back in zip(weights, BACK))
                    prediction = as_signed(512 + sum(terms))
                    steps = sum(hint >> it > above + 256 for it in (0, 2, 4))
                    hint_class = 4 if hint == COAST else steps
                    error = miss(coder, prediction, above + recent * own_share, hint_class, is_owed)
                    number = (prediction >> 10) + (-error if prediction & 512 else error)
                    numbers[place] = known[place] = as_signed(number)
                    size_of_miss = min(abs(error), 1 << 19)
                    recent, is_owed = (
                        5 * recent + 48 * size_of_miss >> 3,
                        is_owed and not known[place],
                    )
                misses[place] = 48 * size_of_miss + (above >> 6) >> 2
    return numbers.reshape(shape, order="F")


def stencil(place, shape, axis):
    """The class of a place, its two neighbours, and its eight terms as places with factors."""

    def moved(along, aside=0, other=0):
        return tuple(
            at + along * (it == axis) + aside * (it == other) for it, at in enumerate(place)
        )

    def term(first, direction, *factors):
        taps = [(moved(first + direction * nth), by) for nth, by in enumerate(factors)]
        return taps * all(0 <= at[axis] < shape[axis] for at, _ in taps)

    left, right = place[axis], shape[axis] - 1 - place[axis]
    if right == 0:
        kind, terms = 2, [term(0, -1, 1, -1), term(0, -1, 1, -2, 1)]
    elif left == 0 or right == 1:
        start = (1, -1) if left else (0, 1)
        kind, terms = 1, [term(*start, -1, 2, -1), term(*start, -1, 3, -3, 1)]
    else:
        kind, terms = 0, [term(-1, 1, -1, 1, 1, -1), term(-2, 1, 1, -3, 2, 2, -3, 1)]
    for factors in ((1, -2, 1, 1, -2, 1), (-1, 0, 1, *((1, 0, -1) if right else (0, 0, 0)))):
        for other in (it for it in range(4) if it != axis):
            around = [
                moved(along, aside, other) for along in (0, min(right, 1)) for aside in (-1, 0, 1)
            ]
            terms.append(
                [it for it in zip(around, factors) if it[1]] * (0 < place[other] < shape[other] - 1)
            )
    return kind, (place, moved(min(right, 1))), terms


def interpolate(coder, coarse, masks, axis, weights, step):
    """The prediction and the hint for each odd place."""
    stencils = {it: stencil(it, coarse.shape, axis) for it in places(masks[1].shape)}
    for kind in range(3):
        own = [terms for it, _, terms in stencils.values() if it == kind]
        coder.change(kind, weights[kind], [any(it[nth] for it in own) for nth in range(8)])
    predictions, hints = np.zeros((2, *masks[1].shape), "i8")
    scale = max(16384 // step, 1)
    for place, (kind, pair, terms) in stencils.items():
        sums = [as_signed(sum(by * int(coarse[at]) for at, by in term)) for term in terms]
        factors = Counter()
        for weight, term in zip(weights[kind], terms):
            for at, by in term:
                factors[at] += weight * by
        (left, right), (no_left, no_right) = (
            [int(it[at]) for at in pair] for it in (coarse, masks[0])
        )
        difference = as_signed(right - left)
        base = left + (difference >> 1) if no_left == no_right else right if no_left else left
        count = 1 if any(masks[0][at] for at, by in factors.items() if by) else 8
        is_coast = no_left or no_right or any(masks[0][at] for at, _ in terms[0])
        total = sum(a * b for a, b in zip(weights[kind][: 0 if is_coast else count], sums))
        predictions[place] = as_signed(base + (as_signed(total + 512) >> 10))
        roughness = min(abs(difference) + (abs(sums[0]) >> 1), GREATEST // scale)
        hints[place] = ABSENT if masks[1][place] else COAST if is_coast else roughness * scale >> 4
    return predictions, hints


def pyramid(coder, mask, finest):
    tightness, band_weights = coder.plain.take(2), defaultdict(lambda: [0] * 12)
    pass_weights = defaultdict(lambda: [[first, *[0] * 7] for first in (40, 64, 192)])

    def step_of(grid):
        cut = min(6 * max((mask.size // grid.size).bit_length() - 4, 0), 64) * tightness
        return finest // 2 * 256 // (256 + cut) * 2 + 1

    def part(mask, hints, owner):
        is_errors = hints is not None
        if mask.size < (256 if is_errors else 2) or (is_errors and not coder.flag("split")):
            hints = hints if is_errors else -mask.astype("i8")
            return as_signed(band(coder, hints, band_weights[owner]) * step_of(mask))
        axis = coder.axis(mask.shape)
        masks, given, owner = halves(mask, axis), halves(hints, axis), (is_errors, axis)
        coarse = part(masks[0], given[0], owner)
        fine, hints = interpolate(
            coder, coarse, masks, axis, pass_weights[owner], step_of(masks[1])
        )
        errors = part(masks[1], np.maximum(hints, given[1]) if is_errors else hints, owner)
        return joined(coarse, as_signed(fine + errors), axis)

    return part(mask, None, (False, 0))


def wavelet(coder, shape):
    (step,) = np.array([coder.plain.take(16) << 15], "u4").view("f4")
    energy, weights = np.zeros((1, 1, 1, 1), "f4"), defaultdict(lambda: [0] * 12)

    def leaf(shape, high):
        nonlocal energy
        nearest = [
            (2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(energy.shape, shape)
        ]
        before = energy[np.ix_(*nearest)]
        numbers = band(coder, (before * 2048).clip(0, GREATEST).astype("i8"), weights[high])
        energy = np.abs(numbers.astype("f4"))
        for axis in (it for it in range(4) if shape[it] > 1):
            around = np.pad(np.arange(shape[axis]), 1, "reflect")
            energy = 0.5 * energy + 0.25 * (
                energy.take(around[:-2], axis) + energy.take(around[2:], axis)
            )
        energy = 0.5 * (energy + before)
        return numbers.astype("f4")

    def node(shape, high):
        if np.prod(shape) == 1 or not coder.flag("split", high == 0):
            return leaf(shape, high)
        axis, gain = coder.axis(shape), np.float32(1.1496044)
        even, odd = (it.shape for it in halves(np.empty(shape), axis))
        bands = [node(even, high) * (1 / gain), node(odd, high | 1 << axis) * gain]
        for turn, factor in enumerate([-0.44350687, -0.8829111, 0.05298012, 1.5861343]):
            own, other = bands[turn % 2], bands[1 - turn % 2]
            at = np.arange(own.shape[axis]) + turn % 2
            own += np.float32(factor) * (
                other.take(at - 1, axis, mode="clip") + other.take(at, axis, mode="clip")
            )
        return joined(*bands, axis)

    return np.rint(node(shape, 0) * step).astype("i8").clip(-(2**31), 2**31 - 1)


def read_mask(coder, shape):
    size, rows, last = squeezed(shape), {}, 3
    for y, z, w in places(size[1:]):
        sources = [rows.get(it) for it in ((y, z, w - 1), (y, z - 1, w), (y - 1, z, w))]
        last = next((it for it in range(3) if sources[it] and coder.flag("repeat", it, last)), 3)
        row = rows[y, z, w] = sources[last] if last < 3 else {}
        for x in range(0 if last < 3 else size[0]):
            near = [(x - 2, y, z), (x - 1, y, z), *((x + it, y - 1, z) for it in range(-1, 3))]
            near += [
                *((x + it, y, z - 1) for it in (-1, 0, 1)),
                (x, y + 1, z - 1),
                (x, y - 1, z - 1),
            ]
            row[x] = coder.flag("mask", *(rows.get((*it[1:], w), {}).get(it[0], 0) for it in near))
    return np.array([it for row in rows.values() for it in row.values()], bool).reshape(
        shape, order="F"
    )


def plus(value, offset, dtype):
    if dtype.kind == "f":
        return np.array(value + offset).astype(np.promote_types(dtype, "f4")).astype(dtype).item()
    return min(max(value + round(offset), np.iinfo(dtype).min), np.iinfo(dtype).max)


def move_to_sides(coder, values, mask, size):
    count, dtype = coder.whole("thresholds"), values.dtype
    (reach,) = struct.unpack("<d", struct.pack("<Q", coder.plain.take(64 if count else 0)))
    bits = [coder.plain.take(8 * dtype.itemsize) for _ in range(count)]
    marks = np.array(bits, f"u{dtype.itemsize}").view(dtype).tolist()
    for nth, mark in enumerate(marks):
        least = (
            max(float(np.spacing(dtype.type(abs(mark)))), 2.0**-1022) if dtype.kind == "f" else 1
        )
        gaps = [abs(marks[it] - mark) if 0 <= it < count else reach for it in (nth - 1, nth + 1)]
        below, above = (max(min(it, reach) / 4, least) for it in gaps)
        targets = [plus(mark, -below, dtype), mark, plus(mark, above, dtype)]

        def side(at, mark=mark):
            return 0 if at < 0 else (values.item(at) >= mark) + (values.item(at) > mark)

        for at in np.flatnonzero(~mask).tolist():
            if (distance := abs(values.item(at) - mark)) <= reach:
                far = sum(distance / reach > it for it in (0.06, 0.15, 0.3, 0.5))
                around = [side(at - it) for it in (0, 1, size[0], size[0] - 1, size[0] * size[1])]
                context = nth, far, *around
                wanted = 1 if coder.flag("equal", *context) else 2 * coder.flag("above", *context)
                values[at] = values[at] if wanted == side(at) else targets[wanted]
    return count > 0


def multires(data, dtype, shape):
    """The values, and the name of the way in which they were coded."""
    coder, width = Coder(Stream(data)), 8 * dtype.itemsize
    take, unsigned = coder.plain.take, f"u{dtype.itemsize}"
    low, high = np.array([take(width), take(width)], unsigned).view(dtype)
    (unit,), keeps_zero = struct.unpack("<d", struct.pack("<Q", take(23) << 40)), take(1)
    step, fine = 2 * coder.whole("step") + 1, coder.whole("fine")
    gap = coder.whole("gap") if keeps_zero else 0
    changes = [unzigzag(coder.whole("entry")) for _ in range(coder.whole("palette"))]
    palette = np.array(changes, "i8").cumsum().cumsum()

    order, has_mask, is_wavelet = np.roll(range(4), -take(2)), take(1), take(1)
    size = tuple(extents(shape)[it] for it in order)
    mask = read_mask(coder, size) if has_mask else np.zeros(size, bool)
    grid = wavelet(coder, size) if is_wavelet else pyramid(coder, mask, 1 if changes else step)
    grid, mask = (it.transpose(np.argsort(order)).ravel("F") for it in (grid, mask))
    grid = as_signed(palette.take(grid, mode="clip") * step) if changes else grid
    if fine:
        units = grid + np.array([0 if it else take(fine) / 2**fine for it in mask])
    else:
        units = grid - grid.clip(-gap, gap)
    origin = 0 if keeps_zero else low.item()
    if dtype.kind == "f":
        values = (origin + units * unit).astype(np.promote_types(dtype, "f4")).astype(dtype)
    else:
        values = np.array([origin + int(it) for it in np.rint(units * unit)], object)
    values = np.where(
        values < low, low.item(), np.where(values > high, high.item(), values)
    ).astype(dtype)

    def exact_values(name):
        recent = [0, 0]
        while True:
            nth = next((it for it in (0, 1) if coder.flag(name, it)), None)
            bits = take(width) if nth is None else recent[nth]
            recent = recent if bits == recent[0] else [bits, recent[0]]
            yield bits

    left, runs, patches, at = np.flatnonzero(mask), exact_values("run"), exact_values("patch"), -1
    while len(left):
        bits, length = next(runs), coder.whole("length") + 1
        values.view(unsigned)[left[:length]], left = bits, left[length:]
    has_thresholds = move_to_sides(coder, values, mask, extents(shape))
    for _ in range(coder.whole("patches")):
        at += coder.whole("skip") + 1
        values.view(unsigned)[at] = next(patches)
    assert (coder.state, coder.words, coder.plain.rest) == (0, [], 0)
    ways = {
        "mask": has_mask,
        "palette": changes,
        "fine": fine,
        "zero": keeps_zero,
        "patches": at >= 0,
    }
    ways |= {
        "thresholds": has_thresholds,
        "rotated": order[0],
        "wavelet" if is_wavelet else "pyramid": True,
    }
    return values, {f"multires {name}" for name, is_used in ways.items() if is_used}
