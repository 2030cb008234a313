"""Random sequences of direct calls on several datasets and files, which an accident cuts short.

It runs as a script: `accident_cases.py FIRST_SEED COUNT kill|disk|limit`. Each case is a forked
child, which writes in the folder `disk`. For `disk` that must be a small file system of its own.
"""

import contextlib
import os
import random
import resource
import signal
import sys
import traceback
from pathlib import Path

import h5py
import numpy as np

import h5zwasm

FRAME, LENGTH = (64, 64), 96
FILTERS = [
    lambda: h5zwasm.filter("shuffle|lz4"),
    lambda: h5zwasm.filter("shuffle|lz4"),
    lambda: {**h5zwasm.filter("lz4"), "fletcher32": True},
    lambda: {"compression": "gzip", "compression_opts": 1, "shuffle": True},
    dict,
]


def frames(start, count):
    """Noise, which tells each frame from all others. None is zero, the fill value."""
    index = np.arange(start * 4096, (start + count) * 4096, dtype="u8").reshape(count, *FRAME)
    return (index * index * 0x9E3779B97F4A7C15 >> 52).astype("u2") + 1


class Target:
    """A dataset that gets its frames in order, from writers or from `write`."""

    def __init__(self, pick, file, name):
        self.pick, self.writer, self.taken = pick, None, 0
        self.appends = pick.random() < 0.6 or file.libver[0] != "earliest"
        chunks = (pick.choice([1, 1, 4, 7]), *pick.choice([FRAME, (32, 64)]))
        shape, greatest = (0 if self.appends else LENGTH, *FRAME), (None, *FRAME)
        options = {"chunks": chunks, "maxshape": greatest, **pick.choice(FILTERS)()}
        self.dset = file.create_dataset(name, shape, "u2", **options)
        self.key = f"{file.filename} {name}"

    def stored(self):
        return len(self.dset) if self.appends else self.taken

    def starts_a_chunk(self):
        """Whether the next frames leave all stored chunks alone."""
        return self.appends and self.stored() % self.dset.chunks[0] == 0

    def add(self):
        count = self.pick.randint(1, 6)
        if not self.appends:
            count = min(count, LENGTH - self.taken)
            h5zwasm.write(self.dset, frames(self.taken, count), self.taken)
            self.taken += count
            return
        self.writer = self.writer or h5zwasm.Writer(self.dset)
        self.writer.append(frames(self.writer.frames, count))

    def flush(self):
        (self.writer or self.dset.file).flush()

    def close(self):
        writer, self.writer = self.writer, None
        (writer.close if writer else self.dset.file.flush)()

    def read(self):
        h5zwasm.read(self.dset)


def set_up(pick):
    files, targets = [], []
    for number in range(pick.randint(1, 3)):
        libver, is_swmr = pick.choice(
            [(None, False), (None, False), ("latest", False), ("latest", True)]
        )
        file = h5py.File(f"disk/{number}{'-swmr' * is_swmr}.h5", "w", libver=libver)
        file["earlier"] = frames(0, 2)
        targets += [Target(pick, file, str(name)) for name in range(pick.randint(1, 4))]
        if is_swmr:
            file.swmr_mode = True
        # Only a flush of ours makes a file in the newer format open after a kill.
        h5zwasm.Writer(file.create_dataset("empty", (0,), "u1", maxshape=(None,))).close()
        files.append(file)
    return files, targets


def be_killed(pick, report):
    _, targets = set_up(pick)
    for _ in range(pick.randint(1, 60)):
        target = pick.choice(targets)
        step = pick.choice([target.add] * 5 + [target.flush, target.close, target.read])
        if step in (target.flush, target.close) and target.appends:
            target.writer = target.writer or h5zwasm.Writer(target.dset)
        elif step in (target.flush, target.close):
            step = target.flush
        step()
        if step in (target.flush, target.close):
            report(target.key, target.stored())
    # Some end within a call. Outside SWMR, HDF5 can't be cut short while it replaces a chunk.
    if pick.random() < 0.6 and (target.starts_a_chunk() or target.dset.file.swmr_mode):
        signal.setitimer(signal.ITIMER_REAL, pick.uniform(1e-4, 1e-2))
        for _ in range(200):
            target.add()
    os.kill(os.getpid(), signal.SIGKILL)


def run_out_of_room(pick, report, accident):
    files, targets = set_up(pick)
    # A limit is there from the start, where another program may fill the disk at any time.
    at, refusals = pick.randint(0, 150) * (accident is take_the_disk), 0
    for step in range(400):
        if step == at:
            accident(pick)
        target = pick.choice(targets)
        try:
            pick.choice([target.add] * 9 + [target.flush, target.close])()
        except OSError as error:
            if "no space is left" not in str(error):
                raise
            refusals += 1
    for target in targets:
        with contextlib.suppress(h5zwasm.FileError):
            target.close()
        report(target.key, target.stored())
    for file in files:
        file.close()
    report("refusals", refusals)


def take_the_disk(pick):
    """Do what another program does that fills the disk at once."""
    disk = os.statvfs("disk")
    left = pick.choice([0, 0, pick.randrange(1 << 20)])
    with open("disk/ballast", "wb") as ballast:
        os.posix_fallocate(ballast.fileno(), 0, max(disk.f_bavail * disk.f_frsize - left, 1))


def set_a_limit(pick):
    longest = max(path.stat().st_size for path in Path("disk").iterdir())
    resource.setrlimit(resource.RLIMIT_FSIZE, (longest + (64 << 10) + pick.randrange(2 << 20), -1))


def one_case(seed, accident):
    """Returns how many frames were safe, and how many calls were refused."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            pick, report = (
                random.Random(seed),
                lambda *pair: os.write(writing, f"{pair[0]}={pair[1]}\n".encode()),
            )
            if accident == "kill":
                be_killed(pick, report)
            run_out_of_room(pick, report, {"disk": take_the_disk, "limit": set_a_limit}[accident])
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    os.close(writing)
    with open(reading) as pipe:
        safe = {key: int(count) for key, count in (line.split("=") for line in pipe)}
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in ((-signal.SIGKILL, -signal.SIGALRM) if accident == "kill" else (0,))

    refusals = safe.pop("refusals", 0)
    for path in Path("disk").glob("*.h5"):
        with h5py.File(path, swmr=accident == "kill" and "swmr" in path.name) as file:
            assert (file["earlier"][...] == frames(0, 2)).all()
            for name in set(file) - {"earlier", "empty"}:
                count = safe.get(f"{path} {name}", 0)
                assert len(file[name]) >= count
                assert (file[name][:count] == frames(0, count)).all(), (path, name)
    for path in Path("disk").iterdir():
        path.unlink()
    return sum(safe.values()), refusals


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    totals = np.zeros(2, int)
    for seed in range(first, first + count):
        try:
            totals += one_case(seed, sys.argv[3])
        except Exception as error:
            raise AssertionError(f"case {seed}") from error
    print(*totals)
