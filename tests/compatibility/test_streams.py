"""The stock compressors' streams stay as docs/streams.md has them, and damage is an error."""

import zlib

import h5py
import numpy as np
import pytest

import h5zwasm
import second_streams
from harness import GOLDEN, assert_same, number, random_field
from second_multires import multires
from second_reader import crc, read_chunk

DECODERS = {"auto": second_streams.auto, "quant": second_streams.quant, "multires": multires}
WAYS = {
    "v1": {
        *("plain", "differences", "palette", "decimal 0", "decimal 1"),
        *(f"field {kind}" for kind in range(3)),
        *(f"quant {flags}" for flags in (0, 1, 2, 4, 5, 6)),
    },
    "v2": {
        *("records", "sparse Rice", "sparse nested", "unpacked", "unpacked with a marker"),
        *("quant 9", "quant 10", "parts", "mirror"),
        *(f"multires {it}" for it in ("pyramid", "wavelet", "mask", "palette", "fine", "zero")),
        *("multires rotated", "multires patches", "multires thresholds"),
    },
}


def stored(dataset):
    words = dataset.id.get_create_plist().get_filter_by_id(h5zwasm.FILTER_ID)[1]
    return words, dataset.id.read_direct_chunk((0,) * dataset.ndim)[1]


def stream_of(dataset):
    """The stream of a dataset that has one block and one stage."""
    streams = []

    def take(_name, _size, _count, stream):
        streams.append(stream)
        return dataset[...].tobytes()

    read_chunk(*stored(dataset), take)
    return streams[0]


def compare_with_the_second_reader(dataset):
    """Returns the ways in which a dataset of one small chunk is coded, if it knows them."""
    ways = set()

    def undo(name, size, _count, stream):
        is_part = size < dataset.dtype.itemsize
        dtype = np.dtype(f"f{size}") if is_part else dataset.dtype
        values, way = DECODERS[name](stream, dtype, dataset.shape)
        ways.update([way] if isinstance(way, str) else way, ["parts"] * is_part)
        return values.tobytes()

    try:
        decoded, _ = read_chunk(*stored(dataset), undo)
    except NotImplementedError:
        return set()
    assert_same(np.frombuffer(decoded, dataset.dtype).reshape(dataset.shape), dataset[...])
    return ways


@pytest.mark.parametrize("path", sorted(GOLDEN.glob("streams/*.h5")), ids=lambda it: it.name)
def test_the_golden_streams(path):
    with h5py.File(path) as file:
        assert len(file) > 30
        for dataset in file.values():
            assert zlib.crc32(dataset[...].tobytes()) == dataset.attrs["crc32"], dataset.name
        ours = [it for name, it in file.items() if name.split()[1].startswith(tuple(DECODERS))]
        assert WAYS[path.stem].difference(*map(compare_with_the_second_reader, ours)) == set()


@pytest.mark.parametrize("path", sorted(GOLDEN.glob("catalog/*.h5")), ids=lambda it: it.name)
def test_the_golden_streams_of_wrapped_libraries(path):
    with h5py.File(path) as file:
        assert len(file) > 7
        for dataset in file.values():
            assert zlib.crc32(dataset[...].tobytes()) == dataset.attrs["crc32"], dataset.name


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    "spec",
    [
        "auto",
        *(f"quant(abs=1,level={it})" for it in range(3)),
        *(f"multires(abs=2,favour_psnr={it})" for it in ("false", "true")),
    ],
)
def test_a_second_reader_reads_random_fields(spec):
    random, ways = np.random.default_rng(1), []
    with h5py.File("a.h5", "w", rdcc_nbytes=0) as file:
        for dtype in ["u1", "i2", "u4", "i8", "f2", "f4", "f8"] * 3:
            data = random_field(random, dtype, 6000)
            dataset = file.create_dataset(
                None, data=data, chunks=data.shape, **h5zwasm.filter(spec)
            )
            ways.append(compare_with_the_second_reader(dataset))
    assert ways.count(set()) < len(ways) / 2


@pytest.mark.parametrize(
    "spec", ["auto", "quant(abs=0.01)", "multires(abs=0.01)", "multires(abs=2,favour_psnr=true)"]
)
def test_damage_behind_a_sound_checksum_is_refused_without_a_trap(spec):
    y, x = np.indices((30, 40))
    data = np.where(x + y < 9, np.nan, 50 * np.sin(x / 7) * np.cos(y / 5)).astype("f4")
    with h5py.File("a.h5", "w", rdcc_nbytes=0) as file:
        dataset = file.create_dataset("a", data=data, chunks=data.shape, **h5zwasm.filter(spec))
        stream, frame = stream_of(dataset), dataset.id.read_direct_chunk((0, 0))[1]
        head = frame[: frame.index(stream) - len(number(len(stream)))]

        def error(stream):
            body = head + number(len(stream)) + stream
            dataset.id.write_direct_chunk((0, 0), body + crc(body))
            try:
                dataset[...]
            except OSError as error:
                return str(error)
            return ""

        assert error(stream) == ""
        assert error(stream[:-1] + b"\0" + stream[-1:])
        assert all(error(stream[:end]) for end in range(1, len(stream), 3))
        flipped = np.frombuffer(stream, "u1") ^ np.diag(1 << np.arange(len(stream)) % 8)
        errors = [error(row.astype("u1").tobytes()) for row in flipped]
    assert not [it for it in errors if "trap" in it or "panic" in it]
    assert sum("the stream is damaged" in it for it in errors) > len(errors) / 10
