"""Holds the direct chunk engine against plain h5py, on random datasets and selections.

It is a script too, so that it can run under another h5py.
"""

import random
import sys

import h5py
import numpy as np

import h5zwasm

DTYPES = ["u1", "<i2", ">i2", "<f4", ">f8", "f2", "?", "c8", "S5", [("a", "u1"), ("b", ">f4")]]
SPECS = ["lz4", "shuffle|zstd", "best(a=[lz4],b=[bitshuffle|lz4])"]
FILES = [
    {},
    {"libver": "latest"},
    {"userblock_size": 1024},
    {"userblock_size": 512, "libver": "latest", "rdcc_nbytes": 0},
    {"driver": "core"},
    {"driver": "stdio"},
    {"driver": "family", "memb_size": 1 << 14},
    {"fs_strategy": "page", "page_buf_size": 1 << 16},
]


def same(actual, expected):
    assert type(actual) is type(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def values(pick, shape, dtype):
    """An array whose strides may be anything."""
    numbers = np.random.default_rng(pick.getrandbits(32)).integers(0, pick.choice([2, 99]), shape)
    array = np.array(numbers.astype(dtype))
    kind = pick.randrange(5)
    if kind == 0:
        return np.asfortranarray(array)
    if kind == 1:
        return np.repeat(array, 2, axis=-1)[..., ::2][::-1]
    return np.broadcast_to(array[:1], shape) if kind == 2 else array


def selection(pick, shape):
    def along(extent):
        kind = pick.randrange(6)
        if kind == 0 and extent:
            return pick.randrange(-extent, extent)
        start, stop = sorted(pick.randint(0, extent) for _ in "ab")
        return slice(start, stop, pick.choice([1, 1, 2, 3, 7])) if kind < 4 else slice(None)

    items = [along(extent) for extent in shape]
    cut = pick.randint(0, len(items))
    return pick.choice([tuple(items), tuple(items), tuple(items[:cut]), (..., *items[cut:])])


def check_reads(pick, ours, plain):
    for index in [(), *(selection(pick, ours.shape) for _ in range(3))]:
        expected = plain[index]
        same(h5zwasm.read(ours, index), expected)
        same(ours[index], expected)
        if np.ndim(expected):
            out = np.zeros(expected.shape[::-1], expected.dtype).T[::-1]
            assert h5zwasm.read(ours, index, out=out) is out
            same(out, expected)
    if ours.dtype.kind in "iuf" and ours.size:
        same(h5zwasm.read(ours, out=np.zeros(ours.shape, ">i4")), plain.astype(">i4")[...])


def one_case(seed):
    pick = random.Random(seed)
    rank, dtype = pick.randint(1, 4), np.dtype(pick.choice(DTYPES))
    shape = tuple(pick.randint(1, [300, 40, 14, 8][rank - 1]) for _ in range(rank))
    options = {
        "chunks": tuple(pick.randint(max(extent // 9, 1), extent) for extent in shape),
        "maxshape": tuple(pick.choice([extent, extent, extent + 9, None]) for extent in shape),
        "fillvalue": pick.choice([None, 7]) if dtype.kind in "iuf" else None,
        "fill_time": pick.choice(["ifset", "ifset", "alloc", "never"]),
    }
    filters = {**h5zwasm.filter(pick.choice(SPECS)), "fletcher32": pick.random() < 0.1}
    opening = pick.choice(FILES)
    name = "case%d.h5" if opening.get("driver") == "family" else "case.h5"
    with h5py.File("plain.h5", "w", driver="core", backing_store=False) as reference:
        plain = reference.create_dataset("data", shape, dtype, **options, **filters)
        with h5py.File(name, "w", **opening) as file:
            ours = file.create_dataset("data", shape, dtype, **options, **filters)
            for _ in range(pick.randint(0, 5)):
                box = [
                    sorted(pick.choice([0, extent, pick.randint(0, extent)]) for _ in "ab")
                    for extent in shape
                ]
                box = pick.choice(
                    [
                        box,
                        [
                            (start, max(stop, start + 1)) if start < extent else (0, extent)
                            for (start, stop), extent in zip(box, shape)
                        ],
                    ]
                )
                given = pick.choice([dtype, dtype, "<f8"]) if dtype.kind in "iuf" else dtype
                data = values(pick, [stop - start for start, stop in box], given)
                index = tuple(slice(*ends) for ends in box)
                plain[index] = data
                if pick.random() < 0.3:
                    ours[index] = data
                else:
                    h5zwasm.write(ours, data, [start for start, _ in box])
                if pick.random() < 0.4:
                    check_reads(pick, ours, plain)
        reopening = {key: opening[key] for key in ("driver", "memb_size") if key in opening}
        with h5py.File(name, pick.choice(["r", "r+"]), **reopening) as file:
            check_reads(pick, file["data"], plain)


def main(first, count):
    for seed in range(first, first + count):
        try:
            with h5zwasm.resources(nthreads=[1, 2, 8][seed % 3]):
                one_case(seed)
        except Exception as error:
            raise AssertionError(f"case {seed}") from error


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
