"""Stored data keeps its meaning, and docs/format.md says what that is."""

import hashlib
import re

import h5py
import lz4.block
import numpy as np
import pytest
from golden.make import values

import h5zwasm
from harness import GOLDEN, ROOT, SPECS, assert_same, field, number, real_array
from second_reader import crc, read_chunk, read_packet


@pytest.mark.parametrize("path", sorted(GOLDEN.glob("*.h5")), ids=lambda path: path.name)
def test_golden_files(path):
    with h5py.File(path) as file:
        assert len(file) >= 10
        for dataset in file.values():
            expected = values(dataset.shape, dataset.dtype, dataset.attrs["kind"])
            assert dataset[...].tolist() == expected.tolist()
    packet = path.with_suffix(".packet").read_bytes()
    assert_same(h5zwasm.decode(packet), values((30, 50), ">f8", "steps"))


def test_a_second_reader_reads_the_golden_file():
    kinds = set()
    with h5py.File(GOLDEN / "v1.h5") as file:
        for name, dataset in file.items():
            words = dataset.id.get_create_plist().get_filter_by_id(h5zwasm.FILTER_ID)[1]
            decoded, blocks = read_chunk(
                words, dataset.id.read_direct_chunk((0,) * dataset.ndim)[1]
            )
            kinds.update(blocks)
            # The other two hold what HDF5 makes of the values.
            if name not in ("bytes", "verbatim"):
                assert decoded.startswith(dataset[tuple(map(slice, dataset.chunks))].tobytes())
    assert kinds == {"raw", "constant", "encoded", "verbatim"}


@pytest.mark.parametrize("spec", ["shuffle|deflate", "bitshuffle|deflate"])
@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 8, 12, 16, 17, 33, 100])
def test_the_simd_transposers_agree_with_numpy(spec, size):
    for count in (7, 16, 17, 127, 128, 129, 1000, 8192 // size + 131, 9001):
        raw = np.random.default_rng(count).integers(0, 256, (count, size), "u1")
        raw[np.arange(count) // 200 % 2 == 0, ::2] = 0
        data = raw.view(f"V{size}")
        packet = h5zwasm.encode(spec, data)
        _, decoded, kinds = read_packet(packet)
        assert decoded == data.tobytes()
        assert count < 1000 or set(kinds) == {"encoded"}
        assert_same(h5zwasm.decode(packet), data)


@pytest.mark.parametrize(
    "spec", [*SPECS, "lz4", "zstd(level=-7)", "zstd(level=7)", "shuffle|zstd(level=22)"]
)
@pytest.mark.parametrize("name", ["eiger_u32", "mri_brain_u8", "ocean_temp_f32"])
def test_the_reference_libraries_read_our_streams(spec, name):
    data = real_array(name)[0].ravel()[1_000_000:][:100_003]
    _, decoded, kinds = read_packet(h5zwasm.encode(spec, data))
    assert decoded == data.tobytes()
    assert "encoded" in kinds


@pytest.mark.parametrize("mode", ["default", "high_compression"])
def test_our_lz4_reads_the_streams_of_liblz4(mode):
    random = np.random.default_rng(1)
    for _ in range(300):
        patterns = (random.integers(0, 256, random.integers(1, 40), "u1") for _ in range(12))
        parts = [np.resize(pattern, int(2 ** random.uniform(0, 10))) for pattern in patterns]
        data = np.concatenate([parts[index] for index in random.integers(0, 12, 20)])
        stream = lz4.block.compress(data, mode=mode, store_size=False)
        frame = b"\1\0" + number(data.size) + b"\2\1\x0c" + number(len(stream)) + stream
        with h5py.File("a.h5", "w") as file:
            out = file.create_dataset(
                "data", data.shape, "u1", chunks=data.shape, **h5zwasm.filter("lz4")
            )
            out.id.write_direct_chunk((0,), frame + crc(frame))
        with h5py.File("a.h5") as file:
            assert_same(file["data"][...], data)


# On Windows the wheel's `read_direct_chunk` crashes at this rank, with any filter.
@pytest.mark.posix
def test_a_one_block_frame_adds_at_most_32_bytes():
    with h5py.File("a.h5", "w") as file:
        data = field((1,) * 29 + (2, 100, 150), "f8")
        out = file.create_dataset(
            "data", data=data, chunks=data.shape, **h5zwasm.filter("bitshuffle|zstd")
        )
        frame = out.id.read_direct_chunk((0,) * 32)[1]
    assert frame.index(b"\x28\xb5\x2f\xfd") + 4 <= 32


def test_no_wit_package_changes_without_a_new_version():
    """A package's hash is that of its words, without the comments."""
    frozen = "".join(path.read_text() for path in GOLDEN.glob("*/packages.sha256"))
    for path in (ROOT / "wit").rglob("*.wit"):
        words = re.sub(r"//.*", "", path.read_text()).split()
        digest = hashlib.sha256(" ".join(words).encode()).hexdigest()
        assert f"{digest}  {words[1].rstrip(';')}" in frozen.splitlines()
