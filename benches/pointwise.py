"""`quant(pw_rel=...)` beside bit rounding, and beside `quant(abs=...)` for speed."""

from __future__ import annotations

from collections.abc import Iterator

import h5zwasm
from rounds import Array, Shape, Way, geometric_mean, measure, real_arrays, verdict

PART = 0.01
# The fewest bits that keep that part.
BITROUND = "bitround(bits=6)|auto"
RATIO_TARGET, SPEED_TARGET = 1.15, 0.7


def fields() -> Iterator[tuple[str, Array, Shape]]:
    """Those whose values span orders of magnitude."""
    for name, data, chunks in real_arrays():
        if name.startswith("echam5"):
            yield from ((f"{name}[{index}]", data[index], chunks[1:]) for index in (1, 2))
        elif name.startswith(("wind", "vorticity")):
            yield name, data, chunks


def abs_of_the_same_size(data: Array) -> float:
    """The bound at which `quant` has as much to code. A looser one would make it faster."""
    wanted = len(h5zwasm.encode(f"quant(pw_rel={PART})", data))
    bounds = [float(abs(data).max()) * 2 ** (-step / 2) for step in range(8, 40)]
    return min(bounds, key=lambda it: abs(len(h5zwasm.encode(f"quant(abs={it!r})", data)) - wanted))


def compare(threads: int, repeats: int) -> None:
    print(
        f"\nThreads: {threads}. quant(pw_rel={PART}): ratio / {BITROUND}, speeds / quant(abs=...)"
    )
    speeds = []
    for name, data, chunks in fields():
        bound = abs_of_the_same_size(data)
        ways = [
            Way(h5zwasm.filter(f"quant(pw_rel={PART})"), part=PART),
            Way(h5zwasm.filter(BITROUND), part=PART),
            Way(h5zwasm.filter(f"quant(abs={bound!r})"), bound=bound),
        ]
        ours, rounded, absolute = measure(data, chunks, ways, repeats)
        speeds.append(ours.over(absolute))
        ratio = verdict(ours.over(rounded).ratio, RATIO_TARGET)
        own = f"ratio {ours.ratio:.2f}, {ours.write:.0f} and {ours.read:.0f} MB/s"
        gains = f"ratio {ratio}, write {speeds[-1].write:.2f}, read {speeds[-1].read:.2f}"
        print(f"  {name:<15} {own:<32} {gains}", flush=True)
    mean = geometric_mean(speeds)
    write, read = verdict(mean.write, SPEED_TARGET), verdict(mean.read, SPEED_TARGET)
    print(f"  geometric means: write {write}, read {read}")
