"""Files that carry their decoders. The readers have never had the compressor."""

import hashlib
import json
import re
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import h5zwasm
from harness import (
    CLI,
    FAULTY,
    HDF5,
    PLUGIN,
    POISON,
    WHEELS_PYTHON,
    assert_same,
    field,
    plain_python,
    python,
    run,
    write,
)

DATA = field((40, 500))
STRANGER = {"H5ZWASM_PATH": None}
ALLOWED = {**STRANGER, "H5ZWASM_EMBEDDED": "allow"}
READ = 'h5py.File("a.h5")["data"][...].tofile("out.raw")'


def link(name, wasm):
    return f"_h5zwasm/{name}.{hashlib.sha256(wasm).hexdigest()}"


def carried(path="a.h5"):
    with h5py.File(path) as file:
        return {f"_h5zwasm/{name}": it[...].tobytes() for name, it in file["_h5zwasm"].items()}


def assert_read():
    assert_same(np.fromfile("out.raw", "f4"), DATA.ravel())
    Path("out.raw").unlink()


@pytest.fixture
def visitor(guests):
    """Writes a.h5, which carries a compressor from outside the plugin folder, and returns that."""
    write("a.h5", DATA, (10, 500), **h5zwasm.filter("shuffle|visitor"))
    assert h5zwasm.embed("a.h5") == ["shuffle", "visitor"]
    return (guests / "visitor.wasm").read_bytes()


def test_each_needed_compressor_is_stored_once(guests):
    with h5py.File("a.h5", "w") as file:
        assert h5zwasm.embed(file) == []
        assert list(file) == []
        file.create_dataset("a/b", data=DATA, **h5zwasm.filter("best(a=[visitor], b=[lz4])"))
        file.create_dataset("c", data=DATA, **h5zwasm.filter("visitor(level=1)"))
        file["a/loop"], file["soft"] = file, h5py.SoftLink("/nowhere")
        file["type"], file["far"] = np.dtype("f4"), h5py.ExternalLink("none.h5", "/")
        assert h5zwasm.embed(file) == ["best", "lz4", "visitor"]
    paths = PLUGIN / "best.wasm", PLUGIN / "lz4.wasm", guests / "visitor.wasm"
    assert carried() == {link(path.stem, path.read_bytes()): path.read_bytes() for path in paths}
    before = Path("a.h5").stat().st_size
    python('assert len(h5zwasm.embed("a.h5")) == 3', **STRANGER)
    assert Path("a.h5").stat().st_size == before


@pytest.mark.parametrize("version", HDF5)
def test_every_version_s_tools_read_it_if_allowed(version, visitor):
    dump = (HDF5[version] / "bin" / "h5dump", "-d", "data", "-b", "LE", "-o", "out.raw", "a.h5")
    stderr = run(*dump, status=1, **STRANGER).stderr
    assert re.search("`visitor` is not installed, but a.h5 carries it.*EMBEDDED=allow", stderr)
    assert run(*dump, **ALLOWED).stderr == ""
    assert_read()


@pytest.mark.parametrize("program", [sys.executable, WHEELS_PYTHON], ids=["conda", "wheel"])
def test_plain_h5py_reads_it_also_through_a_link(program, visitor):
    with h5py.File("links.h5", "w") as file:
        file["data"] = h5py.ExternalLink("a.h5", "data")
    for path in ("a.h5", "links.h5"):
        plain_python(READ.replace("a.h5", path), program=(program,), **ALLOWED)
        assert_read()


def test_it_runs_only_while_it_is_allowed(visitor):
    code = """
        import pytest
        data = h5py.File("a.h5", rdcc_nbytes=0)["data"]
        for read in h5zwasm.read, lambda it: it[...]:
            for value in "", "deny", "1":
                os.environ["H5ZWASM_EMBEDDED"] = value
                with pytest.raises(OSError, match="a.h5 carries it.*H5ZWASM_EMBEDDED=allow"):
                    read(data)
            os.environ["H5ZWASM_EMBEDDED"] = " Allow "
            read(data).tofile("out.raw")
        assert h5zwasm.counters()["direct.chunks_read"] >= 4
        with pytest.raises(h5zwasm.Error, match="not installed"):
            h5zwasm.filter("visitor")
    """
    stderr = python(code, H5ZWASM_LOG="info", **STRANGER).stderr
    assert_read()
    assert "should be allow or deny" in stderr
    assert stderr.count("loaded `visitor` from a data file, untrusted") == 1
    assert "`shuffle` from a data file" not in stderr


def test_a_child_is_found_and_an_append_loses_nothing(guests):
    options = h5zwasm.filter("best(a=[visitor], b=[shuffle])")
    write("a.h5", DATA[:25], (10, 500), maxshape=(40, 500), **options)
    np.save("rest", DATA[25:])
    h5zwasm.embed("a.h5")
    code = """
        with h5py.File("a.h5", "a") as file:
            file["data"].resize(40, 0)
            file["data"][25:] = np.load("rest.npy")
    """
    assert "storing data uncompressed" in python(code, **ALLOWED).stderr
    plain_python(READ, **ALLOWED)
    assert_read()


def test_one_file_s_decoder_never_serves_another(guests, visitor):
    shutil.copy(PLUGIN / "lz4.wasm", guests / "visitor.wasm")
    for path in ("other.h5", "bare.h5"):
        write(path, DATA, (10, 500), **h5zwasm.filter("shuffle|visitor"))
    h5zwasm.embed("other.h5")
    code = """
        import pytest
        def opened(path):
            return h5py.File(path)["data"]
        expected = opened("a.h5")[...]
        assert (opened("other.h5")[...] == expected).all()
        with pytest.raises(OSError, match="`visitor` is not installed"):
            opened("bare.h5")[...]
        for path in "other.h5", "bare.h5":
            ours, theirs = opened("a.h5"), opened(path)
            with pytest.raises(OSError, match="is open too"):
                theirs[...]
            # A direct call knows its file.
            assert (h5zwasm.read(ours) == expected).all()
        expected.tofile("out.raw")
    """
    python(code, **ALLOWED)
    assert_read()


def test_another_build_is_replaced_only_on_request(guests, visitor):
    newer = visitor + b"\0\2\1x"
    (guests / "visitor.wasm").write_bytes(newer)
    with pytest.raises(h5zwasm.Error, match=r"`visitor`.*another build.*replace=True"):
        h5zwasm.embed("a.h5")
    assert link("visitor", visitor) in carried()
    h5zwasm.embed("a.h5", replace=True)
    assert [name for name in carried() if "visitor" in name] == [link("visitor", newer)]


def damage(file, name, wasm):
    file[name] = np.frombuffer(wasm[:-1] + b"?", "u1")


FORGERIES = {
    "SHA-256 is wrong": damage,
    "may have 16 MiB": lambda file, name, _: file.create_dataset(
        name, (1 << 40,), "u1", chunks=True
    ),
    "not a row of bytes": lambda file, name, _: file.create_dataset(name, (9, 9), "u1"),
    "inside the file": lambda file, name, wasm: file.create_dataset(
        name, (len(wasm),), "u1", external="guests/visitor.wasm"
    ),
    "itself compressed": lambda file, name, wasm: file.create_dataset(
        name, data=np.frombuffer(wasm, "u1"), **h5zwasm.filter("visitor")
    ),
}


@pytest.mark.parametrize("cause", FORGERIES)
def test_a_bad_copy_is_refused_and_embedding_again_mends_it(cause, visitor):
    with h5py.File("a.h5", "a") as file:
        del file[link("visitor", visitor)]
        FORGERIES[cause](file, link("visitor", visitor), visitor)
    stderr = plain_python(READ, status=1, **ALLOWED).stderr
    assert re.search(f"OSError.*can't load `visitor` from a.h5.*{cause}", stderr)
    h5zwasm.embed("a.h5")
    assert carried()[link("visitor", visitor)] == visitor


def test_compiling_has_a_time_limit(visitor, tmp_path):
    limits = {"H5ZWASM_TIMEOUT": 0.01, "H5ZWASM_CACHE_DIR": tmp_path / "cache"}
    stderr = plain_python(READ, status=1, **ALLOWED, **limits).stderr
    assert "compiling it takes longer than 10ms" in stderr


def test_a_looping_one_meets_its_deadline_though_its_hash_is_trusted(guests, plugin_copy):
    # This leaves its untrusted form in the cache, so that compiling takes no time below.
    options = h5zwasm.filter("faulty(fault=loop,in=decode)")
    for folder in (guests, plugin_copy):
        with (folder / "trusted.sha256").open("a") as trusted:
            print(hashlib.sha256(FAULTY.read_bytes()).hexdigest(), file=trusted)
    write("a.h5", np.repeat(np.uint8([POISON, 1]), 500), (1000,), **options)
    h5zwasm.embed("a.h5")
    options = {**ALLOWED, "H5ZWASM_TIMEOUT": 0.5, "HDF5_PLUGIN_PATH": plugin_copy}
    assert re.search(
        "`faulty` failed to decode.*time", plain_python(READ, status=1, **options).stderr
    )


def test_a_virtual_source_needs_a_direct_call_or_an_install(visitor):
    layout = h5py.VirtualLayout(DATA.shape, DATA.dtype)
    layout[:] = h5py.VirtualSource("a.h5", "data", DATA.shape)
    with h5py.File("virtual.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    code = READ.replace("a.h5", "virtual.h5")
    assert "h5zwasm extract" in plain_python(code, status=1, **ALLOWED).stderr
    python('h5zwasm.read(h5py.File("virtual.h5")["data"]).tofile("out.raw")', **ALLOWED)
    assert_read()


def test_netcdf_s_readers_and_writers_are_not_upset(guests):
    def wheels(code, **options):
        prelude = "import h5zwasm, netCDF4, numpy as np, xarray as xr\n"
        return python(code, prelude=prelude, program=(WHEELS_PYTHON,), **options)

    wheels("""
        ds = xr.Dataset({"data": (("t", "x"), np.arange(6000.0).reshape(6, -1))}, {"t": range(6)})
        ds.to_netcdf("plain.nc")
        h5zwasm.to_netcdf(ds, "a.nc", "visitor")
        h5zwasm.embed("a.nc")
        with netCDF4.Dataset("a.nc", "a") as file:
            file.createDimension("more", 3)
            file.createVariable("more", "i4", "more")[:] = 1
    """)
    run(HDF5["2.2"] / "bin" / "nccopy", "a.nc", "copy.nc")
    wheels(
        """
        for path in "a.nc", "copy.nc":
            for engine in "netcdf4", "h5netcdf":
                back = xr.load_dataset(path, engine=engine).drop_vars("more")
                xr.testing.assert_identical(back, xr.load_dataset("plain.nc"))
                xr.open_datatree(path, engine=engine).close()
        """,
        **ALLOWED,
    )
    for version in ("1.14", "2.2"):
        dump = run(HDF5[version] / "bin" / "ncdump", "-v", "data", "a.nc", **ALLOWED).stdout
        assert "5999 ;" in dump


def test_what_cannot_be_embedded_leaves_the_file_alone(guests):
    write("a.h5", DATA, (10, 500), **h5zwasm.filter("shuffle|visitor"))
    with h5py.File("a.h5") as file:
        with pytest.raises(h5zwasm.Error, match="reading only"):
            h5zwasm.embed(file)
        with pytest.raises(TypeError, match="not Dataset"):
            h5zwasm.embed(file["data"])
    with pytest.raises(ValueError, match="closed"):
        h5zwasm.embed(file)
    (guests / "visitor.wasm").write_bytes(bytes(17 << 20))
    with pytest.raises(h5zwasm.Error, match="may have 16 MiB"):
        h5zwasm.embed("a.h5")
    (guests / "visitor.wasm").unlink()
    with pytest.raises(h5zwasm.Error, match="`visitor` is not installed"):
        h5zwasm.embed("a.h5")
    with h5py.File("a.h5", "a") as file:
        assert list(file) == ["data"]
        file.attrs["_nc3_strict"] = 1
        with pytest.raises(h5zwasm.Error, match="classic model"):
            h5zwasm.embed(file)


def test_the_commands_take_a_third_party_s_compressor_to_another_install(tmp_path, plugin_copy):
    run(CLI, "new", "mine", "--lang", "c")
    run(CLI, "build", "mine", timeout=500)
    wasm = Path("mine/mine.wasm").read_bytes()
    options = 'compression=42617, compression_opts=h5zwasm.filter("mine|lz4")["compression_opts"]'
    np.save("data", DATA)
    python(
        f'h5py.File("a.h5", "w").create_dataset("data", data=np.load("data.npy"), {options})',
        H5ZWASM_PATH="mine",
    )
    assert "added" in run(CLI, "embed", "a.h5", H5ZWASM_PATH="mine").stdout
    shutil.rmtree("mine")
    report = json.loads(run(CLI, "embed", "a.h5", "--json").stdout)["compressors"][1]
    digest = hashlib.sha256(wasm).hexdigest()
    assert report == {"name": "mine", "sha256": digest, "bytes": len(wasm), "added": False}

    # This install has no compressor at all.
    for path in plugin_copy.glob("*.wasm"):
        path.unlink()
    other = {"HDF5_PLUGIN_PATH": plugin_copy, "H5ZWASM_CACHE_DIR": tmp_path / "cache"}
    plain_python(READ, **other, **ALLOWED)
    assert_read()
    assert run(CLI, "extract", "a.h5", "-o", "out").stdout == "out/lz4.wasm\nout/mine.wasm\n"
    assert Path("out/mine.wasm").read_bytes() == wasm
    plain_python(READ, **other, H5ZWASM_PATH="out")
    assert_read()


def test_extract_replaces_nothing_unasked_and_writes_no_foreign_name(visitor):
    with h5py.File("a.h5", "a") as file:
        file[link("..\x1b", visitor)] = file[link("up/down", visitor)] = np.frombuffer(
            visitor, "u1"
        )
    Path("visitor.wasm").write_text("mine")
    assert "--force" in run(CLI, "extract", "a.h5", status=1).stderr
    assert "only shuffle, visitor" in run(CLI, "extract", "a.h5", "lz4", status=1).stderr
    assert not Path("shuffle.wasm").exists()
    assert run(CLI, "extract", "a.h5", "Visitor.wasm", "--force").stdout == "./visitor.wasm\n"
    assert Path("visitor.wasm").read_bytes() == visitor


@pytest.mark.parametrize("command", ["embed", "extract"])
def test_the_commands_name_what_is_wrong_with_a_file(command):
    write("a.h5", DATA, (10, 500))
    Path("cut.h5").write_bytes(Path("a.h5").read_bytes()[:5000])
    Path("old.nc").write_bytes(b"CDF\1" + bytes(28))
    causes = {"none": "No such file", "cut.h5": "truncated", "old.nc": "netCDF-3", "a.h5": "locked"}
    with h5py.File("a.h5", "a"):
        for path, cause in causes.items():
            (line,) = run(CLI, command, path, status=1).stderr.splitlines()
            assert cause in line
    result = run(CLI, command, "a.h5", status=int(command == "extract"))
    assert re.search("needs no compressor|carries no compressors", result.stdout + result.stderr)
