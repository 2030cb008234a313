"""The stock compressors' streams stay as docs/streams.md has them, and damage is an error."""

import zlib

import h5py
import numpy as np
import pytest

import h5zwasm
import second_streams
from harness import GOLDEN, assert_same, number, random_field
from second_reader import crc, read_chunk


def stream_of(dataset):
    """The stream of a dataset that has one block and one stage."""
    words = dataset.id.get_create_plist().get_filter_by_id(h5zwasm.FILTER_ID)[1]
    frame, streams = dataset.id.read_direct_chunk((0,) * dataset.ndim)[1], []

    def take(_name, _size, _count, stream):
        streams.append(stream)
        return dataset[...].tobytes()

    read_chunk(words, frame, take)
    return streams[0] if streams else None


def compare_with_the_second_reader(dataset):
    """Returns the way in which the dataset is coded, if the second reader knows it."""
    name, stream = h5zwasm.spec(dataset).split("(")[0], stream_of(dataset)
    try:
        decode = getattr(second_streams, name)
        values, way = decode(stream, dataset.dtype, dataset.shape) if stream else (None, None)
    except NotImplementedError:
        return None
    if way:
        assert_same(values.reshape(dataset.shape), dataset[...])
    return way


@pytest.mark.parametrize("path", sorted(GOLDEN.glob("streams/*.h5")), ids=lambda it: it.name)
def test_the_golden_streams(path):
    with h5py.File(path) as file:
        assert len(file) > 30
        for dataset in file.values():
            assert zlib.crc32(dataset[...].tobytes()) == dataset.attrs["crc32"], dataset.name
        ours = [it for name, it in file.items() if name.split()[1].startswith(("auto", "quant"))]
        assert set(map(compare_with_the_second_reader, ours)) >= {
            *("plain", "differences", "palette", "decimal 0", "decimal 1"),
            *(f"field {kind}" for kind in range(3)),
            *(f"quant {flags}" for flags in (0, 1, 2, 4, 5, 6)),
        }


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("spec", ["auto", *(f"quant(abs=1,level={it})" for it in range(3))])
def test_a_second_reader_reads_random_fields(spec):
    random, ways = np.random.default_rng(1), []
    with h5py.File("a.h5", "w", rdcc_nbytes=0) as file:
        for dtype in ["u1", "i2", "u4", "i8", "f2", "f4", "f8"] * 3:
            data = random_field(random, dtype, 6000)
            dataset = file.create_dataset(
                None, data=data, chunks=data.shape, **h5zwasm.filter(spec)
            )
            ways.append(compare_with_the_second_reader(dataset))
    assert ways.count(None) < len(ways) / 2


@pytest.mark.parametrize("spec", ["auto", "quant(abs=0.01)"])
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
