"""`h5zwasm.read` follows virtual datasets, and agrees with HDF5 where it can't."""

import os
import random

import h5py
import numpy as np
import pytest

import h5zwasm
from direct_cases import same, selection
from harness import counting, field, write

FRAMES = field((24, 20, 30), "u2")


def source(name, data, chunks=(1, 10, 30)):
    write(f"run/{name}", data, chunks, **h5zwasm.filter("bitshuffle|lz4"))
    return h5py.VirtualSource(name, "data", data.shape, data.dtype)


def stacked(layout):
    for part in range(3):
        layout[8 * part : 8 * part + 8] = source(f"{part}.h5", FRAMES[8 * part :][:8])


def interleaved(layout):
    for part in range(4):
        layout[part::4] = source(f"{part}.h5", FRAMES[part::4])


def frame_by_frame_with_gaps(layout):
    for index in range(0, 24, 2):
        layout[index, 3:, :20] = source(f"{index}.h5", FRAMES[index], (7, 7))[:17, 10:]


def overlapping_and_strided(layout):
    whole = source("0.h5", FRAMES)
    layout[:20] = whole[4:]
    layout[18:] = whole[:6]
    layout[10:22, ::2] = whole[::2, 10:]


def with_a_missing_source(layout):
    stacked(layout)
    os.unlink("run/1.h5")


def reshaped(layout):
    layout[:12] = source("0.h5", FRAMES[:12].reshape(12, 600), (1, 600))
    layout[12:] = source("1.h5", FRAMES[12:].astype(">f4"))


def of_another_type(layout):
    layout[...] = source("0.h5", FRAMES.astype(">f4"))


def nested(layout):
    inner = h5py.VirtualLayout(FRAMES.shape, FRAMES.dtype)
    stacked(inner)
    with h5py.File("run/inner.h5", "w") as file:
        file.create_virtual_dataset("data", inner)
    layout[1:] = h5py.VirtualSource(os.path.abspath("run/inner.h5"), "data", FRAMES.shape)[:-1]


def through_a_link_in_the_master(layout):
    source("0.h5", FRAMES)
    layout[...] = h5py.VirtualSource(".", "link", FRAMES.shape)


def make_master(arrange):
    os.mkdir("run")
    layout = h5py.VirtualLayout(FRAMES.shape, FRAMES.dtype)
    arrange(layout)
    with h5py.File("run/master.h5", "w", libver="latest") as file:
        file["link"] = h5py.ExternalLink("0.h5", "data")
        file.create_virtual_dataset("data", layout, fillvalue=999)


@pytest.mark.parametrize(
    "arrange",
    [
        stacked,
        interleaved,
        frame_by_frame_with_gaps,
        overlapping_and_strided,
        with_a_missing_source,
        reshaped,
        of_another_type,
        nested,
        through_a_link_in_the_master,
    ],
    ids=lambda arrange: arrange.__name__,
)
@pytest.mark.parametrize("mode", ["r", "r+"])
def test_layouts(arrange, mode):
    make_master(arrange)
    pick = random.Random(1)
    with h5py.File("run/master.h5", mode) as file:
        with counting() as counts:
            whole = h5zwasm.read(file["data"])
        assert counts["direct.chunks_read"] >= 24 or arrange in (with_a_missing_source, reshaped)
        same(whole, file["data"][...])
        for index in (selection(pick, FRAMES.shape) for _ in range(60)):
            same(h5zwasm.read(file["data"], index), whole[index])


def test_namesakes_in_another_working_folder_are_not_taken():
    make_master(stacked)
    with h5py.File("run/master.h5") as file:
        os.mkdir("elsewhere")
        os.chdir("elsewhere")
        make_master(interleaved)
        same(h5zwasm.read(file["data"]), FRAMES)


def test_an_unlimited_mapping_and_a_write():
    os.mkdir("run")
    write("run/0.h5", FRAMES, (1, 20, 30), maxshape=(None, 20, 30), **h5zwasm.filter())
    layout = h5py.VirtualLayout(FRAMES.shape, FRAMES.dtype, (None, 20, 30))
    endless = np.s_[0 : h5py.h5s.UNLIMITED]
    layout[endless] = h5py.VirtualSource("0.h5", "data", FRAMES.shape, maxshape=(None, 20, 30))[
        endless
    ]
    with h5py.File("run/master.h5", "w", libver="latest") as file:
        file.create_virtual_dataset("data", layout)
    with h5py.File("run/master.h5", "a") as file:
        same(h5zwasm.read(file["data"]), FRAMES)
        h5zwasm.write(file["data"], FRAMES + 1)
    with h5py.File("run/0.h5") as file:
        same(file["data"][...], FRAMES + 1)
