"""Memory that knows who has last read and written each byte."""

import bisect
from dataclasses import dataclass

import numpy as np

# A stamp is an epoch times STAMP, plus a thread or one of the other two.
STAMP, SEVERAL, ATOMIC = 2048, 1024, 1025


class Fault(Exception):
    pass


@dataclass
class Clock:
    """An epoch ends at each barrier, and with each CUDA block. Nothing else orders two threads."""

    epoch: int = 0
    # The first epochs of this launch and of this CUDA block.
    launch: int = 0
    block: int = 0

    def is_other_blocks(self, stamps):
        return (stamps >= self.launch * STAMP) & (stamps < self.block * STAMP)

    def is_other_threads(self, stamps, own):
        return (stamps >= self.epoch * STAMP) & (stamps != own)


class Region:
    def __init__(self, start, data):
        self.start, self.data = start, data
        self.is_defined = np.zeros(len(data), bool)
        self.read, self.written = np.zeros((2, len(data)), np.int64)

    def access(self, clock, threads, places, kind):
        """`places` has a row of offsets for each thread, and `kind` is "ld", "st" or "atom"."""
        own = (clock.epoch * STAMP + threads)[:, None]
        read, written = self.read[places], self.written[places]
        if kind != "st" and not self.is_defined[places].all():
            raise Fault("a read of bytes that nothing has written")
        clashes = clock.is_other_blocks(written) | clock.is_other_threads(written, own)
        if kind == "atom":
            clashes &= written % STAMP != ATOMIC
            own = clock.epoch * STAMP + ATOMIC
        if kind != "ld":
            clashes |= clock.is_other_blocks(read) | clock.is_other_threads(read, own)
            self.written[places], self.is_defined[places] = own, True
            # Of two threads that store at once, one finds the other's stamp.
            clashes |= self.written[places] != own
        if clashes.any():
            raise Fault("a race")
        if kind == "ld":
            self.read[places] = own
            is_shared = clock.is_other_threads(read, own) | (self.read[places] != own)
            self.read[places[is_shared]] = clock.epoch * STAMP + SEVERAL
            # An earlier CUDA block's read still counts after this one's next barrier.
            earlier = clock.is_other_blocks(read)
            self.read[places[earlier]] = read[earlier]


class Space:
    """An address space. All threads of one access must be in the same region of it."""

    def __init__(self):
        self.regions = []

    def add(self, start, data):
        region = Region(start, data)
        bisect.insort(self.regions, region, key=lambda it: it.start)
        return region

    def append(self, size):
        """A region of its own bytes, with a gap before it."""
        end = max((it.start + len(it.data) for it in self.regions), default=0)
        return self.add(end // 256 * 256 + 512, np.zeros(size, np.uint8))

    def find(self, low, high):
        at = bisect.bisect(self.regions, low, key=lambda it: it.start) - 1
        if at < 0 or high > self.regions[at].start + len(self.regions[at].data):
            raise Fault("an access out of bounds")
        return self.regions[at]

    def access(self, clock, threads, addresses, size, kind):
        """Checks an access. Returns the region's bytes, and each thread's offsets into them."""
        if (addresses % size).any():
            raise Fault("a misaligned access")
        region = self.find(int(addresses.min()), int(addresses.max()) + size)
        places = (addresses - region.start)[:, None] + np.arange(size)
        region.access(clock, threads, places, kind)
        return region.data, places
