"""The steps of an exchange between the native filters and the sandboxed ones.

Each runs in a process of its own: `registered_cases.py STEP FILE ID`. The file has a group for each
case, with the `source`, what each side has made of it, and the values that must come `back`.
"""

import ast
import itertools
import random
import sys

import h5py
import numpy as np

TYPES = ["u1", "i2", ">u2", "f4", "i4", "f8", ">f8", "i8", "S3", "S17", "S300", "u1,f8", "(3,)f4"]
# Each with its chunks.
SHAPES = [
    ((5,), (5,)),
    ((1000,), (333,)),
    ((70, 90), (32, 64)),
    ((3, 41, 53), (1, 41, 53)),
    ((9, 10, 11, 6), (5, 10, 7, 6)),
]
LARGE = ((700, 501), (650, 501))


def requests(filter_id):
    """The options for `create_dataset`, as hdf5plugin and h5py make them."""
    import hdf5plugin as native

    if filter_id == 1:
        return [{"compression": "gzip", "compression_opts": level} for level in (0, 1, 4, 9)]
    if filter_id == 32001:
        codecs = ("blosclz", "lz4", "lz4hc", "snappy", "zlib", "zstd")
        settings = itertools.product(codecs, (1, 5, 9), (0, 1, 2))
        bare = [{"compression": 32001}, native.Blosc("lz4", 0)]
        return bare + [native.Blosc(*setting) for setting in settings]
    if filter_id == 32008:
        settings = itertools.product((0, 8, 1000, 1 << 17), ("none", "lz4", "zstd"))
        more = [{"compression": 32008}, native.Bitshuffle(0, "zstd", 12)]
        return more + [native.Bitshuffle(*setting) for setting in settings]
    if filter_id == 32013:
        modes = [{"rate": 3.5}, {"rate": 32}, {"precision": 14}, {"accuracy": 0.01}, {}]
        expert = {"minbits": 20, "maxbits": 600, "maxprec": 30, "minexp": -9}
        return [native.Zfp(**mode) for mode in (*modes, {"reversible": True}, expert)]
    if filter_id == 4:
        settings = itertools.product(("nn", "ec"), (2, 8, 32))
        return [{"compression": "szip", "compression_opts": setting} for setting in settings]
    if filter_id == 32026:
        settings = itertools.product(("blosclz", "lz4", "lz4hc", "zlib", "zstd"), (1, 9), range(4))
        bare = [{"compression": 32026}, native.Blosc2("lz4", 0)]
        return bare + [native.Blosc2(*setting) for setting in settings]
    if filter_id == 32028:
        modes = [{"rate": 2.5}, {"peak_signal_to_noise_ratio": 50}, {"absolute": 0.01}]
        settings = itertools.product(modes, (False, True), range(3))
        return [
            native.Sperr(**mode, swap=swap, missing_value_mode=it) for mode, swap, it in settings
        ]
    return {
        307: [{"compression": 307}, native.BZip2(1), native.BZip2(9)],
        32000: [{"compression": "lzf"}] * 3,
        32004: [{"compression": 32004}, *map(native.LZ4, (0, 3, 1000, 65536))],
        32015: [{"compression": 32015}, *map(native.Zstd, (-7, 1, 3, 9, 22))],
    }[filter_id]


def values(pick, shape, dtype):
    """Smooth numbers, with a stretch of zeros, one of noise, and a distant repeat."""
    dtype, noise = np.dtype(dtype), np.random.default_rng(pick.getrandbits(32))
    count = int(np.prod(shape))
    wave = 50 + 40 * np.sin(np.arange(count) / 29) + noise.random(count) * pick.choice([0, 1, 30])
    wave[count // 8 : count // 4] = 0
    wave[-count // 9 :] = wave[count // 2 :][: -(-count // 9)]
    if dtype.kind in "iuf":
        return wave.astype(dtype).reshape(shape)
    raw = np.repeat(wave.astype("u1"), dtype.itemsize) + np.resize(
        np.arange(3, dtype="u1"), count * dtype.itemsize
    )
    return np.frombuffer(raw, dtype).reshape(shape + dtype.shape)


def create(group, name, write):
    """Make a dataset as the group's attributes ask, and fill it with `write`."""
    options = ast.literal_eval(group.attrs["options"])
    dset = group.create_dataset(name, **options)
    write(dset, group["source"][...])


def plain_write(dset, data):
    dset[...] = data


def native_write(file, filter_id):
    pick = random.Random(filter_id)
    is_lossy, all_requests = filter_id in (32013, 32028), requests(filter_id)
    types = {4: TYPES[:8], 32013: ["f4", "f8", "i4", "i8", "u4"], 32028: ["f4", "f8"]}
    # The native Blosc2 can't read its own arrays of large elements.
    types = {32026: [it for it in TYPES if it != "S300"], **types}.get(filter_id, TYPES)
    shapes = {4: SHAPES[1:], 32028: [*SHAPES[2:4], ((20, 30, 25), (9, 16, 25))]}.get(
        filter_id, SHAPES
    )
    rounds = max(6, 100 // len(all_requests))
    for index, request in enumerate(all_requests * rounds):
        is_large = index < len(all_requests)
        dtype = pick.choice([it for it in types if it in ("f4", "i4") or not is_large])
        shape, chunks = LARGE if is_large else pick.choice(shapes)
        source = values(pick, shape, dtype)
        if filter_id == 32028 and (missing := request["compression_opts"][1:]) not in ((), (0,)):
            source[source > pick.choice([60, 89, 999])] = np.nan if missing == (1,) else -1e36
        # HDF5's szip skips a chunk that doesn't shrink.
        if not is_lossy and filter_id != 4 and pick.random() < 0.15:
            source = np.frombuffer(pick.randbytes(source.nbytes), source.dtype).reshape(
                source.shape
            )
        others = {
            "shuffle": not is_lossy and pick.random() < 0.3,
            "fletcher32": pick.random() < 0.2,
        }
        group = file.create_group(str(index))
        options = {"shape": shape, "dtype": dtype, "chunks": chunks, **request, **others}
        group.attrs["options"], group["source"] = repr(options), source
        create(group, "native", plain_write)
        # Only a dataset that has been closed is decoded.
        group["back"] = group["native"][...]
        assert is_lossy or same(group["back"], source)


def same(dset, data):
    return dset[...].tobytes() == data.tobytes()


def our_turn(file, filter_id):
    import h5zwasm

    # h5py brings an lzf of its own. All others come by their shims.
    if filter_id == 32000:
        h5zwasm.register_compat(replace=True)
    for group in file.values():
        assert same(group["back"], group["native"][...]), group.attrs["options"]
        assert same(group["back"], h5zwasm.read(group["native"])), group.attrs["options"]
        create(group, "shim", plain_write)
        create(group, "engine", h5zwasm.write)
        if filter_id == 32028:
            # The mean that stands in for missing values may differ in its last bit.
            assert np.allclose(group["shim"], group["back"], 0, 1e-9, equal_nan=True)
            group["back"][...] = group["shim"][...]
    counts = h5zwasm.counters()
    assert "hdf5plugin" not in sys.modules
    assert counts["direct.chunks_written"] >= len(file) <= counts["direct.chunks_read"]
    calls = counts[f"stage.filter-{filter_id}.encode.calls"]
    assert calls >= counts["direct.chunks_written"] * (1 if filter_id < 256 else 2)


def description(dset):
    plist = dset.id.get_create_plist()
    filters = [plist.get_filter(index) for index in range(plist.get_nfilters())]
    # H5Z-ZFP leaves the byte after a long header as it finds it.
    return [
        (
            number,
            (*words[:5], *(w & 0xFFFFF for w in words[5:])) if number == 32013 else words,
            name,
        )
        for number, _, words, name in filters
    ]


def native_read(file, filter_id):
    requests(filter_id)
    sizes = []
    for group, name in itertools.product(file.values(), ("shim", "engine")):
        dset, options = group[name], group.attrs["options"]
        assert same(dset, group["back"][...]), (name, options)
        assert description(dset) == description(group["native"]), (description(dset), options)
        places = range(dset.id.get_num_chunks())
        skipped = any(dset.id.get_chunk_info(at).filter_mask for at in places)
        assert not skipped or (filter_id, name) == (4, "shim"), options
        sizes.append((dset.id.get_storage_size(), group["native"].id.get_storage_size()))
    print(np.divide(*np.sum(sizes, axis=0)))


if __name__ == "__main__":
    step, path, number = sys.argv[1:]
    with h5py.File(path, "a") as opened:
        globals()[step](opened, int(number))
