"""`h5zwasm repack` copies the odd files that h5repack copies."""

import ctypes
import itertools
from pathlib import Path

import h5py
import numpy as np
import pytest
from h5py import h5d, h5o, h5p, h5s, h5t

import h5zwasm
from harness import CLI, HDF5, assert_same, field, run
from whole_files import creation_list, dump, refusal, repack, report, wavy

LIBHDF5 = ctypes.CDLL(h5p.__file__)
REQUESTS = [[], ["--spec", "keep"], ["--to", "gzip"], ["--to", "none"]]


def verify():
    run(CLI, "verify", "out.h5", "--against", "in.h5")


def address(it):
    return h5o.get_info(it.id).addr.to_bytes(8, "little")


def region(dataset, start, count):
    """The bytes of a reference to these elements."""
    space, reference = dataset.id.get_space(), ctypes.create_string_buffer(12)
    space.select_hyperslab((start,), (count,))
    ids = ctypes.c_int64(dataset.id.id), ctypes.c_int64(space.id)
    assert LIBHDF5.H5Rcreate(reference, ids[0], b".", h5py.h5r.DATASET_REGION, ids[1]) == 0
    return reference.raw


def add_holder(group, name, fill, datatype=h5t.STD_REF_OBJ, **settings):
    """A dataset of four elements, whose fill value has these bytes."""
    plist = creation_list(**settings)
    ids = ctypes.c_int64(plist.id), ctypes.c_int64(datatype.id)
    assert LIBHDF5.H5Pset_fill_value(*ids, fill) == 0
    space = h5s.create_simple((4,))
    return h5py.Dataset(h5d.create(group.id, name.encode(), datatype, space, plist))


def fill_of(dataset):
    plist, datatype = dataset.id.get_create_plist(), dataset.id.get_type()
    fill = ctypes.create_string_buffer(datatype.get_size())
    assert (
        LIBHDF5.H5Pget_fill_value(ctypes.c_int64(plist.id), ctypes.c_int64(datatype.id), fill) == 0
    )
    return fill.raw


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("arguments", REQUESTS[:3])
def test_fill_values_that_are_references(libver, arguments):
    pair = h5t.create(h5t.COMPOUND, 21)
    pair.insert(b"n", 0, h5t.STD_U8LE)
    pair.insert(b"object", 1, h5t.STD_REF_OBJ)
    pair.insert(b"region", 9, h5t.STD_REF_DSETREG)
    with h5py.File("in.h5", "w", libver=libver, userblock_size=512) as file:
        # The holders come first in the order of names, and their targets lie deeper.
        target = file.create_dataset("z/#refs#/a", data=field((9000,)))
        add_holder(file, "cells", address(target))[0] = file.ref
        add_holder(file, "chunked", address(target), chunk=(2,), deflate=1)[0] = file.ref
        add_holder(file, "early", address(file["z"]), alloc_time=h5d.ALLOC_TIME_EARLY)
        add_holder(file, "compact", address(file), layout=h5d.COMPACT)
        add_holder(file, "b chained", address(file["cells"]))
        add_holder(file, "a chained", address(file["b chained"]))
        add_holder(file, "region", region(target, 5, 7), h5t.STD_REF_DSETREG)
        add_holder(file, "pair", b"\x09" + address(target) + region(target, 1, 2), pair)
    repack(*arguments)
    verify()
    with h5py.File("out.h5") as file:
        target = file["z/#refs#/a"]
        leads = {"cells": target, "chunked": target, "early": file["z"], "compact": file}
        leads |= {"b chained": file["cells"], "a chained": file["b chained"]}
        for name, expected in leads.items():
            assert fill_of(file[name]) == address(expected)
            assert file[file[name][3]] == expected
        assert_same(file[file["region"][3]][file["region"][3]], target[5:12])
        number, whole, part = file["pair"][3]
        assert (number, file[whole], len(file[part][part])) == (9, target, 2)
        assert h5o.get_info(target.id).rc == 1


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("count", [1, 3])
def test_fill_values_in_a_cycle(libver, count):
    """The first run finds the addresses that the second one needs."""
    places = [bytes(8)] * count
    for _ in range(2):
        with h5py.File("in.h5", "w", libver=libver) as file:
            file["z"] = field((9000,))
            holders = [add_holder(file, str(i), places[(i + 1) % count]) for i in range(count)]
            places = list(map(address, holders))
            file["a"] = field((9000,))
    repack()
    verify()
    with h5py.File("out.h5") as file:
        assert address(file["0"]) != places[0]
        for index in range(count):
            assert file[file[str(index)][0]] == file[str((index + 1) % count)]


def test_fill_values_that_lead_to_what_has_no_name():
    with h5py.File("in.h5", "w") as file:
        add_holder(file, "dangling", (1 << 40).to_bytes(8, "little"))
        unnamed = file.create_dataset(None, data=np.arange(5))
        assert LIBHDF5.H5Oincr_refcount(ctypes.c_int64(unnamed.id.id)) == 0
        add_holder(file, "unnamed", address(unnamed))
    assert "/dangling refers to a deleted object" in run(CLI, "repack", "in.h5", "out.h5").stderr
    verify()
    with h5py.File("out.h5") as file:
        assert fill_of(file["dangling"]) == bytes(8)
        assert list(file[file["unnamed"][0]]) == [*range(5)]


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("arguments", [*REQUESTS, ["--spec", "quant(abs=0.5)"], ["--chunks=9,9"]])
def test_chunks_that_are_longer_than_a_fixed_axis(libver, arguments):
    cases = {
        "row": ((2500,), (3000,), (4096,)),
        "both": ((30, 40), (30, 50), (64, 64)),
        "sparse": ((30, 900, 7), (30, None, 7), (64, 100, 4)),
        "empty": ((0, 5), (0, 5), (8, 8)),
    }
    with h5py.File("in.h5", "w", libver=libver) as file:
        for (name, (shape, greatest, chunk)), level in itertools.product(cases.items(), (0, 4)):
            limits = tuple(h5s.UNLIMITED if it is None else it for it in greatest)
            space = h5s.create_simple((0,) * len(shape), limits)
            plist = creation_list(chunk=chunk, **({"deflate": level} if level else {}))
            made = h5d.create(file.id, f"{name} {level}".encode(), h5t.IEEE_F64LE, space, plist)
            made.set_extent(shape)
            part = np.s_[:, 310:320] if name == "sparse" else ...
            h5py.Dataset(made)[part] = field(shape, "f8")[part]
    repack(*arguments)
    verify()
    with h5py.File("in.h5") as old, h5py.File("out.h5") as new:
        for name, dataset in old.items():
            assert new[name].maxshape == dataset.maxshape
            assert np.allclose(new[name][...], dataset[...], rtol=0, atol=0.5)
        assert (new["sparse 4"].chunks, new["sparse 4"].id.get_num_chunks()) == ((64, 100, 4), 2)


def test_an_old_file_with_12_bit_integers(c_program):
    with h5py.File("in.h5", "w", libver="earliest") as file:
        file.create_dataset("data", data=wavy((99, 99)), **h5zwasm.filter("lz4"))
    run(c_program("odd_files", "1.14"), "narrow", "in.h5")
    assert report("inspect", "in.h5")["datasets"]["/narrow"]["type"] == "integer"
    run(CLI, "verify", "in.h5")
    assert run(CLI, "tune", "in.h5").stderr == ""
    assert h5zwasm.embed("in.h5") == ["lz4"]
    assert repack()["/narrow"]["changed"]
    verify()
    h5dump = (HDF5["1.12"] / "bin" / "h5dump", "-d", "narrow")
    assert run(*h5dump, "out.h5").stdout[14:] == run(*h5dump, "in.h5").stdout[13:]


def szip_samples(dtype):
    """Between them, these need every option of the coder, and scan lines with padding."""
    random, size = np.random.default_rng(1), np.dtype(dtype).itemsize
    noise = np.frombuffer(random.bytes(9000 * size), dtype)
    yield field((90, 100), dtype)
    yield (random.random((3, 3001)) < 0.1).astype(dtype)
    yield (random.random(9000) < 0.002).astype(dtype)
    yield (wavy((70, 13), "f8") * 3 + 64 + random.integers(0, 4, (70, 13))).astype(dtype)
    yield np.where(np.arange(9000) % 500 < 70, noise, noise[:1]).astype(dtype)


def test_szip_is_decoded():
    dtypes = ["u1", "<i2", ">u2", "<i4", ">f4", "<f8"]
    with h5py.File("in.h5", "w") as file:
        for dtype, coding, block in itertools.product(dtypes, ("nn", "ec"), (2, 10, 32)):
            for index, data in enumerate(szip_samples(dtype)):
                options = {"compression": "szip", "compression_opts": (coding, block)}
                name = f"{dtype} {coding} {block} {index}"
                file.create_dataset(name, data=data, chunks=data.shape, **options)
        for bits in (17, 20, 24):
            narrow, plist = h5t.STD_U32LE.copy(), creation_list(chunk=(5000,))
            narrow.set_precision(bits)
            plist.set_szip(h5py.h5z.SZIP_NN_OPTION_MASK, 16)
            made = h5d.create(file.id, b"%d" % bits, narrow, h5s.create_simple((5000,)), plist)
            h5py.Dataset(made)[...] = field((5000,), "u4") * 1000
        masks = [it.id.get_chunk_info(0).filter_mask for it in file.values()]
        assert masks.count(0) > 0.8 * len(masks)
    for arguments, filters in (["--to", "none"], []), (["--spec", "keep"], ["szip"]):
        assert all(it["filters"] == filters for it in repack("--force", *arguments).values())
        verify()
        with h5py.File("in.h5") as old, h5py.File("out.h5") as new:
            for name, dataset in old.items():
                assert_same(new[name][...], dataset[...])


def test_damaged_szip_is_an_error():
    random = np.random.default_rng(2)
    with h5py.File("in.h5", "w") as file:
        data = field((300, 500), "u2")
        dataset = file.create_dataset("data", data=data, chunks=(1, 500), compression="szip").id
        for row in range(300):
            chunk = bytearray(dataset.read_direct_chunk((row, 0))[1])
            chunk[random.integers(len(chunk))] ^= 1 << random.integers(8)
            dataset.write_direct_chunk((row, 0), bytes(chunk[: 9 if row == 0 else None]))
    assert "the chunk at [0, 0]" in run(CLI, "verify", "in.h5", status=3).stdout


def test_addresses_in_an_external_file_move_inside():
    Path("raw.bin").touch()
    with h5py.File("in.h5", "w") as file:
        file["target"] = field((9000,))
        file.create_dataset("text", (2,), h5py.string_dtype(), external=[("raw.bin", 0, 32)])
        file.create_dataset("links", (1,), h5py.ref_dtype, external=[("raw.bin", 32, 8)])
        file["text"][:], file["links"][0] = ["a", "bb"], file["target"].ref
    raw = Path("raw.bin").read_bytes()
    assert "moved into the file" in repack()["/text"]["notes"][0]
    verify()
    assert Path("raw.bin").read_bytes() == raw
    Path("raw.bin").unlink()
    with h5py.File("out.h5") as file:
        assert (list(file["text"]), file[file["links"][0]]) == ([b"a", b"bb"], file["target"])


def test_a_virtual_dataset_whose_source_has_grown():
    with h5py.File("source.h5", "w") as file:
        file.create_dataset("data", data=np.arange(9), maxshape=(None,))
    layout = h5py.VirtualLayout((4,), "i8", maxshape=(None,))
    source = h5py.VirtualSource("source.h5", "data", (4,), maxshape=(None,))
    layout[: h5s.UNLIMITED] = source[: h5s.UNLIMITED]
    with h5py.File("in.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    repack()
    verify()
    assert dump("out.h5") == dump("in.h5")


def test_a_user_defined_link_is_refused_as_by_h5repack(c_program):
    h5py.File("in.h5", "w").close()
    run(c_program("odd_files", "1.14"), "link", "in.h5")
    assert "/custom: it is a user-defined link" in refusal("repack", "in.h5", "out.h5")
    run("h5repack", "in.h5", "out.h5", status=1)


@pytest.mark.parametrize("unlimited", [1, 2, 3])
def test_few_chunks_in_a_vast_grid_whose_unlimited_axis_is_not_the_first(unlimited):
    """A look-up for each of the 10^11 or more cells would take days."""
    shape, greatest, chunk = [7, 9, 5, 6], [11, 9, 8, 6], (2, 4, 3, 5)
    shape[unlimited], greatest[unlimited] = 10**11, None
    places = [(0, 0, 0, 0), (6, 8, 4, 5), (3, 5, 1, 2), (2, 0, 4, 0)]
    with h5py.File("in.h5", "w", libver="latest") as file:
        options = {"maxshape": tuple(greatest), "chunks": chunk, "compression": "gzip"}
        dataset = file.create_dataset("data", shape, "f4", **options)
        for value, place in enumerate(places, 1):
            dataset[place] = value
    assert report("inspect", "in.h5")["datasets"]["/data"]["stored_chunks"] == 4
    run(CLI, "verify", "in.h5")
    for arguments in REQUESTS[:2]:
        repack("--force", *arguments)
        verify()
        with h5py.File("out.h5") as file:
            assert [file["data"][place] for place in places] == [1, 2, 3, 4]
            assert file["data"].id.get_num_chunks() == 4
