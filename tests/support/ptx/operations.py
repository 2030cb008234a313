"""The instructions that only compute. A register holds its bits in a u64, one for each thread."""

import operator

import numpy as np

from .memory import Fault

KINDS = {"b": "u", "u": "u", "s": "i", "f": "f"}
ORDERED = {it: getattr(operator, it) for it in ("eq", "lt", "le", "gt", "ge")}
ORDERED["ne"] = lambda a, b: (a < b) | (a > b)
ROUNDINGS = {"rni": np.rint, "rzi": np.trunc}
PLAIN = {
    "add": np.add,
    "sub": np.subtract,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "min": np.minimum,
    "max": np.maximum,
    "not": np.invert,
    "neg": np.negative,
    "abs": np.abs,
    "mov": lambda a: a,
    "cvta": lambda a: a,
    "popc": lambda a: np.bitwise_count(a),
    "clz": lambda a: (32 - np.frexp(a.astype("f8"))[1]).astype("u4"),
}


def dtype_of(suffix):
    return np.dtype(bool if suffix == "pred" else f"{KINDS[suffix[0]]}{int(suffix[1:]) // 8}")


def typed(bits, dtype):
    return bits.astype(f"u{dtype.itemsize}").view(dtype)


def bits_of(values):
    """Signed numbers fill the whole register, as a load or conversion to a narrow type does."""
    if values.dtype == "f4":
        # A GPU's arithmetic gives one NaN only.
        return np.where(np.isnan(values), 0x7FFFFFFF, values.view("u4")).astype("u8")
    return values.view("u8") if values.dtype == "f8" else values.astype("u8")


def compute(name, suffixes, sources):
    """The result's bits, from those of the sources."""
    dtype = dtype_of(suffixes[-1])
    if name == "selp":
        return np.where(sources[2] != 0, *sources[:2])
    if name == "mov" and dtype.kind == "f":
        return sources[0]
    values = [typed(source, dtype) for source in sources]
    if name in PLAIN:
        return bits_of(PLAIN[name](*values))
    if name in ("shl", "shr"):
        return bits_of(shift(name, values[0], typed(sources[1], np.dtype("u4"))))
    if name in ("mul", "mad"):
        product = multiply(suffixes[0], *values[:2])
        return bits_of(product + typed(sources[2], product.dtype) if name == "mad" else product)
    if name not in OTHERS:
        raise Fault(f"the interpreter lacks `{name}`")
    return bits_of(OTHERS[name](suffixes, *values))


def shift(name, value, count):
    width = 8 * value.itemsize
    within = np.minimum(count, width - 1).astype(value.dtype)
    shifted = value << within if name == "shl" else value >> within
    return shifted if value.dtype.kind == "i" else np.where(count < width, shifted, 0)


def multiply(half, a, b):
    if half == "wide":
        return a.astype(f"{a.dtype.kind}{2 * a.itemsize}") * b
    if half == "hi":
        return (a.astype(object) * b.astype(object) >> 8 * a.itemsize).astype(a.dtype)
    return a * b


def divide(_, a, b):
    return a / b if a.dtype.kind == "f" else (a - remainder(_, a, b)) // b


def remainder(_, a, b):
    if not b.all():
        raise Fault("a division by zero")
    return np.fmod(a, b)


def compare(suffixes, a, b):
    """The comparisons that end in `u` also hold if either side is NaN."""
    test, is_unordered = suffixes[0], (a != a) | (b != b)
    if test == "nan":
        return is_unordered
    return ORDERED[test[:2]](a, b) | (is_unordered & test.endswith("u"))


def convert(suffixes, value):
    target = dtype_of(suffixes[-2])
    value = ROUNDINGS.get(suffixes[0], lambda it: it)(value)
    if value.dtype.kind == "f" and target.kind != "f":
        limits = np.iinfo(target)
        value = np.clip(np.nan_to_num(value, nan=0), limits.min, limits.max)
    return value.astype(target)


def joined(low, high):
    return high.astype("u8") << 32 | low


def funnel(suffixes, low, high, count):
    assert suffixes[:2] == ["r", "wrap"]
    return (joined(low, high) >> count % 32).astype("u4")


def permute(_, low, high, selectors):
    result = np.zeros_like(low)
    for byte in range(4):
        selector = selectors >> 4 * byte & 15
        picked = (joined(low, high) >> 8 * (selector & 7) & 255).astype("u4")
        result |= np.where(selector & 8, (picked >> 7) * 255, picked) << 8 * byte
    return result


def insert(_, bits, into, start, count):
    mask = ~shift("shl", ~np.zeros_like(into), count) << start
    return into & ~mask | bits << start & mask


def extract(_, value, start, count):
    width = 8 * value.itemsize
    return value << (width - start - count) >> (width - count)


OTHERS = {
    "div": divide,
    "rem": remainder,
    "setp": compare,
    "cvt": convert,
    "shf": funnel,
    "prmt": permute,
    "bfi": insert,
    "bfe": extract,
}
