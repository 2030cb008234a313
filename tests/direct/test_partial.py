"""A read of a part of a chunk decodes only its blocks, and still notices damage."""

import io
import os
import random
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import direct_cases
import h5zwasm
from harness import PLUGIN, assert_same, counting, field, python, read, write

FRAMES = np.random.default_rng(1).poisson(9, (3, 1500, 1000)).astype("u4")
CHUNK = (1, *FRAMES.shape[1:])
TOP, BOTTOM = np.s_[1, :9, :9], np.s_[1, -9:, -9:]


@pytest.fixture
def frames():
    write("a.h5", FRAMES, CHUNK, **h5zwasm.filter("shuffle|zstd"))
    return "a.h5"


def damage(path, part):
    """Flips a bit at this part of the second chunk's length."""
    with h5py.File(path) as file:
        place = file["data"].id.get_chunk_info(1)
    with open(path, "r+b") as raw:
        raw.seek(place.byte_offset + int(part * (place.size - 1)))
        byte = raw.read(1)[0]
        raw.seek(-1, os.SEEK_CUR)
        raw.write(bytes([byte ^ 16]))


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_only_the_touched_blocks_are_decoded(frames, mode):
    with h5py.File(frames, mode, rdcc_nbytes=1 << 20) as file, counting() as counts:
        assert_same(h5zwasm.read(file["data"], TOP), FRAMES[TOP])
    assert counts["stage.zstd.decode.calls"] == 1


@pytest.mark.parametrize("opened", [str, lambda path: io.BytesIO(Path(path).read_bytes())])
def test_many_reads_decode_each_block_once(frames, opened):
    with counting() as whole, h5py.File(frames) as file:
        h5zwasm.read(file["data"], 1)
    with h5py.File(opened(frames), rdcc_nbytes=1 << 23) as file, counting() as counts:
        dset = file["data"]
        for row in range(0, 1500, 7):
            assert_same(h5zwasm.read(dset, np.s_[1, row : row + 9]), FRAMES[1, row : row + 9])
    assert counts["stage.zstd.decode.calls"] == whole["stage.zstd.decode.calls"]
    assert counts["direct.chunks_read"] == 1


def test_later_reads_fetch_only_their_blocks(frames):
    with h5py.File(frames, rdcc_nbytes=0) as file:
        dset = file["data"]
        h5zwasm.read(dset, TOP)
        with counting() as counts:
            assert_same(h5zwasm.read(dset, BOTTOM), FRAMES[BOTTOM])
        assert 0 < counts["direct.bytes_fetched"] < dset.id.get_chunk_info(1).size / 4


@pytest.mark.parametrize("part", [0, 0.01, 0.5, 1])
def test_the_first_read_notices_damage_anywhere(frames, part):
    damage(frames, part)
    with h5py.File(frames) as file:
        dset = file["data"]
        for _ in range(3):
            with pytest.raises(OSError, match="checksum is wrong"):
                h5zwasm.read(dset, TOP)
        assert_same(h5zwasm.read(dset, np.s_[2, :9]), FRAMES[2, :9])


@pytest.mark.posix
@pytest.mark.parametrize("part", [0, 0.999])
def test_a_later_read_notices_new_damage_to_its_blocks(frames, part):
    with h5py.File(frames, rdcc_nbytes=0) as file:
        dset = file["data"]
        h5zwasm.read(dset, TOP)
        damage(frames, part)
        with pytest.raises(OSError, match=r"\[1, 0, 0\].*checksum is wrong"):
            h5zwasm.read(dset, BOTTOM)


def test_an_untrusted_decoder_is_held_to_the_checksum_of_all_blocks(tmp_path):
    shutil.copy(PLUGIN / "zstd.wasm", "visitor.wasm")
    code = """
        data, name = np.arange(1 << 20) // 9, "stage.visitor.decode.calls"
        with h5py.File("a.h5", "w") as file:
            file.create_dataset("data", data=data, chunks=data.shape, **h5zwasm.filter("visitor"))
        before = h5zwasm.counters()[name]
        assert (h5zwasm.read(h5py.File("a.h5")["data"], slice(9)) == data[:9]).all()
        assert h5zwasm.counters()[name] - before == 32
    """
    python(code, H5ZWASM_PATH=tmp_path)


def test_reads_see_what_was_written_meanwhile(frames):
    with h5py.File(frames, "r+") as file:
        dset = file["data"]
        for value in range(3):
            dset[TOP] = value
            assert (h5zwasm.read(dset, TOP) == value).all()


@pytest.mark.parametrize("fill_time", ["never", "ifset"])
def test_unwritten_chunks_never_show_old_memory(fill_time):
    with h5py.File("a.h5", "w") as file:
        options = {"chunks": (9, 99), "fill_time": fill_time, **h5zwasm.filter("lz4")}
        file.create_dataset("data", (99, 99), "u1", **options)[:9] = 0
    with h5py.File("a.h5") as file:
        dset = file["data"]
        for _ in range(9):
            values = h5zwasm.read(dset)
            assert not values.any()
            values[:] = 7
            del values


def test_a_closed_file_is_free_and_gives_no_more_values(frames):
    with h5py.File(frames) as file:
        dset = file["data"]
        for selection in TOP, BOTTOM:
            h5zwasm.read(dset, selection)
    h5py.File(frames, "w").close()
    with pytest.raises(ValueError, match="closed"):
        h5zwasm.read(dset, TOP)


@pytest.mark.parametrize(
    ("spec", "dtype"),
    [
        ("bitshuffle|lz4", ">i4"),
        ("shuffle|zstd", "u1"),
        ("auto(level=1)", "c8"),
        ("auto(level=1)", [("a", "u1"), ("b", ">f4")]),
        ("quant(abs=0.7, threshold=5)", "f8"),
        ("quant(pw_rel=0.1)", "c16"),
        ("zfp(abs=0.7, stable=true)", "f4"),
        pytest.param("multires(abs=0.7)", "f8", marks=pytest.mark.heavy),
    ],
)
def test_random_selections_give_what_a_whole_read_does(spec, dtype):
    data, pick = field((110, 130, 150)).astype(dtype), random.Random(1)
    write("a.h5", data, (100, 128, 101), fletcher32=dtype == "u1", **h5zwasm.filter(spec))
    whole = read("a.h5")
    for cache in 0, 1 << 20, 1 << 26:
        with h5py.File("a.h5", rdcc_nbytes=cache) as file:
            dset = file["data"]
            for _ in range(12):
                index = direct_cases.selection(pick, data.shape)
                direct_cases.same(h5zwasm.read(dset, index), whole[index])
