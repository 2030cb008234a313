"""Holds random sequences of h5py's calls and ours against a numpy array.

It runs as a script: `model_cases.py FIRST_SEED COUNT plugins|bare`. With `bare`, HDF5 lacks the
registered filters, so h5py itself reads and writes only the datasets that need none.
"""

import random
import sys
import zlib

import h5py
import numpy as np

import h5zwasm
from direct_cases import selection

BOUND = 0.5
REGISTERED = {"zstd": 32015, "bitshuffle": 32008}
FILES = [{}, {"libver": "latest"}, {"rdcc_nbytes": 0}, {"userblock_size": 512}, {"driver": "core"}]


def filters(name, dtype):
    unknown = {"compression": REGISTERED.get(name), "allow_unknown_filter": True}
    return {
        "lz4": h5zwasm.filter("shuffle|lz4"),
        "quant": h5zwasm.filter(f"quant(abs={BOUND})"),
        "checked": {**h5zwasm.filter("zstd"), "fletcher32": True},
        "gzip": {"compression": "gzip", "shuffle": True},
        "gzip and checksum": {"compression": "gzip", "fletcher32": True},
        "none": {},
        "zstd": {**unknown, "compression_opts": (3,)},
        # With no codec, each chunk keeps its length. The first three values come from the set-up.
        "bitshuffle": {
            **unknown,
            "compression_opts": (0, 4, dtype.itemsize, 0, 0)[3 * HAS_PLUGINS :],
        },
    }[name]


class Case:
    def __init__(self, seed):
        self.pick = pick = random.Random(seed)
        self.name = pick.choice(
            ["lz4", "quant", "checked", "gzip", "gzip", "gzip and checksum", "none", *REGISTERED]
        )
        self.dtype = np.dtype("f4" if self.name == "quant" else pick.choice(["u2", ">i4", "f8"]))
        self.frame = tuple(pick.randint(1, 12) for _ in range(pick.randint(0, 2)))
        self.chunks = (pick.choice([1, 4, 16]), *(pick.randint(1, it) for it in self.frame))
        self.fill, self.opening = pick.choice([0, 7]), pick.choice(FILES)
        self.model = np.full((pick.randint(0, 20), *self.frame), self.fill, self.dtype)
        self.h5py_can = HAS_PLUGINS or self.name not in REGISTERED
        self.has_skipped, self.steps = False, []

        plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        times = [
            h5py.h5d.ALLOC_TIME_EARLY,
            h5py.h5d.ALLOC_TIME_LATE,
            *[h5py.h5d.ALLOC_TIME_INCR] * 3,
        ]
        plist.set_alloc_time(time := pick.choice(times))
        self.file = h5py.File("case.h5", "w", **self.opening)
        self.dset = self.file.create_dataset(
            *("data", self.model.shape, self.dtype),
            **{"chunks": self.chunks, "maxshape": (None, *self.frame), "fillvalue": self.fill},
            **{"dcpl": plist, **filters(self.name, self.dtype)},
        )
        if time == h5py.h5d.ALLOC_TIME_INCR and self.model.size and pick.random() < 0.5:
            self.skip_filters()

    def skip_filters(self):
        """Store some chunks as a program does that lacks a filter."""
        forms = {
            "gzip": (1, zlib.compress),
            "lz4": (1, bytes),
            **dict.fromkeys(REGISTERED, (1, bytes)),
        }
        if self.name not in forms:
            return
        mask, form = forms[self.name]
        for index in self.dset.iter_chunks():
            if self.pick.random() < 0.6:
                chunk = np.full(self.chunks, self.fill, self.dtype)
                self.model[index] = values = self.values(self.model[index].shape)
                chunk[tuple(map(slice, values.shape))] = values
                origin = [it.start for it in index]
                self.dset.id.write_direct_chunk(origin, form(chunk.tobytes()), mask)
        # HDF5's own write can lose the mask of such a chunk, unless our filter is the one.
        self.has_skipped = self.name != "lz4"
        self.reopen()

    def values(self, shape, dtype=None):
        random = np.random.default_rng(self.pick.getrandbits(32))
        return random.integers(0, self.pick.choice([2, 99]), shape).astype(dtype or self.dtype)

    def box(self):
        ends = [sorted(self.pick.sample(range(extent + 1), 2)) for extent in self.model.shape]
        return tuple(
            self.pick.choice([slice(*it), slice(0, all)]) for it, all in zip(ends, self.model.shape)
        )

    def compare(self, actual, expected):
        assert np.shape(actual) == np.shape(expected)
        error = np.abs(np.asarray(actual, "f8") - expected)
        assert (error <= BOUND * (self.name == "quant")).all()

    def write(self):
        if self.model.size:
            box = self.box()
            self.model[box] = data = self.values(
                self.model[box].shape, self.pick.choice([None, "i8"])
            )
            h5zwasm.write(self.dset, data, [it.start for it in box])

    def write_by_h5py(self):
        if self.model.size and self.h5py_can and not self.has_skipped:
            box = self.box()
            self.dset[box] = self.model[box] = self.values(self.model[box].shape)

    def append(self):
        with h5zwasm.Writer(self.dset) as writer:
            for _ in range(self.pick.randint(0, 3)):
                frames = self.values((self.pick.randint(0, 9), *self.frame))
                writer.append(frames)
                self.model = np.concatenate([self.model, frames], dtype=self.dtype)
                if self.pick.random() < 0.3:
                    writer.flush()
                    self.compare(h5zwasm.read(self.dset), self.model[: len(self.dset)])

    def resize(self):
        old, new = len(self.model), self.pick.randint(0, 30)
        # To cut a chunk, HDF5 writes it again.
        if new < old and (self.has_skipped or not self.h5py_can):
            new -= new % self.chunks[0]
        self.dset.resize(new, 0)
        more = np.full((max(new - old, 0), *self.frame), self.fill, self.dtype)
        self.model = np.concatenate([self.model[:new], more], dtype=self.dtype)

    def read(self):
        index = selection(self.pick, self.model.shape)
        self.compare(h5zwasm.read(self.dset, index), self.model[index])
        out = np.full(np.shape(self.model[index]), -1.0)
        self.compare(h5zwasm.read(self.dset, index, out=out), self.model[index])

    def read_by_h5py(self):
        if self.h5py_can:
            index = selection(self.pick, self.model.shape)
            self.compare(self.dset[index], self.model[index])

    def flush(self):
        self.file.flush()

    def reopen(self):
        for mode in ("r", "r+"):
            self.file.close()
            self.file = h5py.File("case.h5", mode, **{**self.opening, "userblock_size": None})
            self.dset = self.file["data"]
            self.compare(h5zwasm.read(self.dset), self.model)
            self.read_by_h5py()

    def run(self):
        reads, writes = (
            [self.read, self.read_by_h5py],
            [self.write, self.write_by_h5py, self.append],
        )
        steps = [*reads, *writes, *writes, self.resize, self.flush, self.reopen]
        for step in [*self.pick.choices(steps, k=14), self.reopen]:
            self.steps.append(step.__name__)
            step()
        self.file.close()


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    HAS_PLUGINS = sys.argv[3] == "plugins"
    if HAS_PLUGINS:
        h5zwasm.register_compat()
    for seed in range(first, first + count):
        with h5zwasm.resources(nthreads=1 + seed % 3):
            case = Case(seed)
            try:
                case.run()
            except Exception as error:
                raise AssertionError(f"case {seed}, {case.name}: {case.steps}") from error
    assert all(h5py.h5z.filter_avail(it) == HAS_PLUGINS for it in REGISTERED.values())
