"""Wrong specs, missing compressors and damaged files give errors that name the cause."""

import re
import shutil
import struct

import h5py
import numpy as np
import pytest

import h5zwasm
from harness import (
    CLI,
    PLUGIN,
    assert_same,
    cd_values,
    field,
    plain_python,
    read,
    run,
    stored_chunks,
    write,
)
from second_reader import crc


def unchecked(spec):
    """The filter's arguments for any text, as a C program could pass them."""
    text = spec.encode()
    length = (
        bytes([len(text)]) if len(text) < 128 else bytes([len(text) % 128 + 128, len(text) >> 7])
    )
    body = length + text + bytes(-len(length + text) % 4)
    words = (0x48355A01, *struct.unpack(f"<{len(body) // 4}I", body))
    return {"compression": h5zwasm.FILTER_ID, "compression_opts": words}


WRONG_SPECS = {
    "shuffle|zstd(level=3": "syntax error at position 21",
    "shufle|zstd": "`shufle` is not installed. Did you mean `shuffle`?",
    "zlib": "Did you mean `deflate`?",
    "blosc": "bitshuffle, deflate, ",
    "zstd(lvl=3)": "no option `lvl`. Did you mean `level`?",
    "lz4(level=3)": "no option `level`. Its options: none",
    "zstd(level=23)": "must be an integer from -50 to 22, not `23`",
    "zstd(level=3.5)": "must be an integer",
    "zstd(level=[lz4])": "not `[lz4]`",
    "faulty(gain=nan)": "must be a finite number from 0.5 to 2.0",
    "faulty(tell=maybe)": "must be true or false",
    "faulty(in=between)": "must be one of plan, encode, decode",
}


@pytest.mark.usefixtures("guests")
@pytest.mark.parametrize(("spec", "cause"), WRONG_SPECS.items())
def test_a_wrong_spec_fails_at_creation(spec, cause, capfd):
    with pytest.raises(h5zwasm.Error, match=re.escape(cause)):
        h5zwasm.filter(spec)
    with h5py.File("a.h5", "w") as file:
        with pytest.raises(ValueError, match=re.escape(cause)):
            file.create_dataset("data", (10,), "f4", **unchecked(spec))
        assert "data" not in file
    assert cause in capfd.readouterr().err


@pytest.mark.usefixtures("guests")
@pytest.mark.parametrize(
    ("spec", "options", "cause"),
    [
        ("shuffle|faulty(trait=lossy)", {}, "put it first"),
        ("faulty(trait='needs:magic')", {}, "it needs `magic`"),
        ("faulty(trait=whole-chunk)", {"chunks": (2**29,)}, "at most 1 GiB"),
        ("faulty(in=plan,fault=trap)", {}, "`faulty` can't take f32 of shape [10]: it trapped"),
        ("faulty(tell=on)", {"shuffle": True}, "other HDF5 filters come first"),
    ],
)
def test_a_spec_that_does_not_suit_the_dataset_fails_at_creation(spec, options, cause):
    options = {"chunks": (10,), **options, **h5zwasm.filter(spec)}
    with h5py.File("a.h5", "w") as file, pytest.raises(ValueError, match=re.escape(cause)):
        file.create_dataset("data", (2**29,), "f4", **options)


@pytest.mark.parametrize(
    ("words", "cause"),
    [((3,), "h5zwasm cd-values SPEC"), ((0x48355A09, 0), "version 9")],
)
def test_foreign_parameters_fail_at_creation(words, cause):
    with pytest.raises(ValueError, match=cause):
        write("a.h5", field((10,)), (10,), compression=h5zwasm.FILTER_ID, compression_opts=words)


def test_the_filter_cannot_be_set_twice():
    twice = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    twice.set_filter(h5zwasm.FILTER_ID, 1, ())
    with pytest.raises(ValueError, match="set twice"):
        write("a.h5", field((10,)), (10,), dcpl=twice, **h5zwasm.filter("lz4"))


def test_a_missing_compressor_is_named_and_can_be_dropped_in_while_running(guests):
    write("a.h5", field((1000,), "i4"), (100,), **h5zwasm.filter("visitor"))
    (guests / "visitor.wasm").rename("elsewhere")
    result = plain_python(f"""
        import shutil
        try:
            h5py.File("a.h5")["data"][...]
        except OSError as error:
            print(error)
        shutil.copy("elsewhere", "{guests}/Visitor.wasm")
        assert h5py.File("a.h5")["data"][999] == 76
    """)
    assert "`visitor` is not installed" in result.stdout
    assert f"Searched: {guests}, {PLUGIN}." in result.stdout


def test_appending_without_the_compressor_loses_nothing(guests):
    data = field((2000,))
    write("a.h5", data[:1000], (1000,), maxshape=(None,), **h5zwasm.filter("visitor"))
    result = plain_python(
        """
        assert h5py.h5z.filter_avail(42617)
        with h5py.File("a.h5", "a") as file:
            file["data"].resize((2000,))
            file["data"][1000:] = np.arange(1000)
        """,
        H5ZWASM_PATH=None,
    )
    assert "Nothing is lost" in result.stderr
    data[1000:] = np.arange(1000)
    assert_same(read("a.h5"), data)


@pytest.mark.parametrize("name", [b"../evil", b"./evil.", b"evil\0.."])
def test_a_name_from_a_file_is_no_path(guests, tmp_path, name):
    write("a.h5", field((1000,)), (1000,), **h5zwasm.filter("visitor"))
    shutil.copy(guests / "visitor.wasm", tmp_path / "evil.wasm")
    file = tmp_path / "a.h5"
    file.write_bytes(file.read_bytes().replace(b"visitor", name))
    with pytest.raises(OSError, match="parameters are damaged: syntax error"):
        read("a.h5")


def test_another_compressor_under_the_same_name_is_caught(guests):
    shutil.copy(PLUGIN / "shuffle.wasm", guests / "mixer.wasm")
    write("a.h5", field((1024,)), (1024,), **h5zwasm.filter("mixer|lz4"))
    shutil.copy(PLUGIN / "bitshuffle.wasm", guests / "mixer.wasm")
    assert (
        "not the one that wrote the file"
        in plain_python("h5py.File('a.h5')['data'][0]", status=1).stderr
    )


LZ4 = (PLUGIN / "lz4.wasm").read_bytes()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty; build or copy it again"),
        (b"(component)", "a text file, not a WebAssembly file; download"),
        (b"\0asm\1\0\0\0", "a core WebAssembly module, .* `h5zwasm build FILE`"),
        (b"\0asm\x0d\0\1\0", "a component, but no compressor"),
        (LZ4.replace(b"@1.0.0", b"@2.0.0"), "for version 2.0.0 of .*; upgrade h5zwasm"),
        (LZ4.replace(b"@1.0.0", b"@1.1.0"), "for version 1.1.0 of .*; upgrade h5zwasm"),
        (LZ4.replace(b":plugin/log", b":future/log"), "imports `h5zwasm:future/log@1.0.0`"),
        (LZ4[:9999], "not a valid component"),
    ],
    ids=["empty", "text", "module", "other", "major", "minor", "import", "truncated"],
)
def test_a_bad_file_is_named_and_affects_no_other(guests, content, cause):
    (guests / "bad.wasm").write_bytes(content)
    with pytest.raises(h5zwasm.Error, match=f"{guests}/bad.wasm: .*{cause}"):
        h5zwasm.filter("bad")
    assert h5zwasm.filter("faulty")
    assert re.search(
        f"component +FAIL .*{cause}", run(CLI, "validate", guests / "bad.wasm", status=1).stdout
    )


def resealed(frame):
    return frame[:-4] + crc(frame[:-4])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda frame, _: frame[:-1], "checksum is wrong"),
        (lambda frame, _: bytes(len(frame)), "checksum is wrong"),
        (lambda frame, _: resealed(b"\2" + frame[1:]), "frame version 2.*upgrade"),
        (lambda frame, _: resealed(frame[:1] + b"\x42" + frame[2:]), "flags 0x42 are unknown"),
        (lambda frame, _: resealed(b"\1\6" + frame[2:8] + b"\1\x09\0" + frame[8:]), "section 9"),
        (lambda frame, _: resealed(frame[:9] + b"\x63" + frame[10:]), "`auto`.*stream format 99"),
        (lambda _, shorter: shorter, "holds 2000 bytes, but the dataset's chunks hold 4000"),
    ],
)
def test_a_damaged_or_later_chunk_spares_the_others(change, cause):
    data = field((2000,))
    write("short.h5", data, (500,), **h5zwasm.filter())
    write("a.h5", data, (1000,), **h5zwasm.filter())
    chunk = change(stored_chunks("a.h5")[0], stored_chunks("short.h5")[0])
    with h5py.File("a.h5", "a") as file:
        file["data"].id.write_direct_chunk((0,), chunk)
    with h5py.File("a.h5") as file:
        with pytest.raises(OSError, match=cause):
            file["data"][0]
        assert_same(file["data"][1000:], data[1000:])


def test_every_bit_flip_in_the_stored_parameters_gives_an_error_or_the_right_data(tmp_path):
    data = field((30, 40), ">i2")
    write("a.h5", data, (30, 40), fillvalue=5, **h5zwasm.filter("shuffle|zstd(level=3)"))
    original = (tmp_path / "a.h5").read_bytes()
    start, errors = original.index(b"\x01Z5H"), 0
    for bit in range(8 * 36):
        damaged = bytearray(original)
        damaged[start + bit // 8] ^= 1 << bit % 8
        (tmp_path / "b.h5").write_bytes(damaged)
        try:
            assert_same(read("b.h5"), data)
        except OSError:
            errors += 1
    assert errors > 150


def test_a_forged_short_chunk_shows_no_foreign_memory():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("data", (10**8,), "u1", chunks=(10**8,), **h5zwasm.filter("lz4"))
    words, chunk = np.array(cd_values("a.h5"), "<u4").tobytes(), b"\0" + bytes([7] * 8)
    with h5py.File("a.h5", "a") as file:
        file["data"].id.write_direct_chunk((0,), chunk + crc(words + chunk))
    plain_python('assert h5py.File("a.h5")["data"][...].sum() == 56')
