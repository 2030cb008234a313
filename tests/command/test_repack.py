"""`h5zwasm repack` keeps everything, or refuses."""

import hashlib
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

import h5zwasm
from harness import (
    CLI,
    HDF5,
    POISON,
    WHEELS_PYTHON,
    assert_same,
    field,
    plain_python,
    python,
    read,
    run,
    write,
)
from whole_files import (
    dump,
    refusal,
    repack,
    report,
    wavy,
    write_everything,
    write_netcdf,
    write_nexus,
)


def settings(path):
    """What the superblock says."""
    with h5py.File(path) as file:
        plist = file.id.get_create_plist()
        space = plist.get_file_space_strategy(), plist.get_file_space_page_size()
        return plist.get_version(), plist.get_sizes(), plist.get_userblock(), space


def written(dataset):
    """Which elements lie in chunks that exist."""
    mask = np.zeros(dataset.shape, bool)
    for chunk in dataset.iter_chunks():
        try:
            mask[chunk] = bool(dataset.id.read_direct_chunk([part.start for part in chunk]))
        except RuntimeError:
            mask[chunk] = False
    return mask


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ({"libver": "earliest"}, ["--spec", "shuffle|zstd"]),
        ({"libver": "latest", "track_order": True}, []),
        ({"libver": "v108"}, ["--to", "gzip", "--chunks", "7,9", "--chunks", "1kB"]),
        ({"libver": "latest"}, ["--spec", "keep"]),
        ({"fs_strategy": "page", "fs_page_size": 512}, ["--to", "none"]),
    ],
)
def test_everything_is_kept(options, arguments):
    write_everything("in.h5", **options)
    untouched = {name: Path(name).read_bytes() for name in ("in.h5", "raw.bin", "other.h5")}
    datasets = repack(*arguments)
    assert any(entry["changed"] for entry in datasets.values()) == ("keep" not in arguments)
    assert untouched == {name: Path(name).read_bytes() for name in untouched}
    assert dump("out.h5") == dump("in.h5")
    assert settings("out.h5") == settings("in.h5")
    assert Path("out.h5").read_bytes()[:1024] == untouched["in.h5"][:1024]
    with h5py.File("in.h5") as old, h5py.File("out.h5") as new:
        assert list(new) == list(old)
        assert list(new["z ordered"].attrs) == list(old["z ordered"].attrs)
        assert new["twin"] == new["values/half"]
        assert new["storage/checked"].dims[1][0] == new["a references/axis1"]
        for name, dataset in old["storage"].items():
            twin = new["storage"][name]
            assert (twin.fillvalue, twin.external) == (dataset.fillvalue, dataset.external)
            assert twin.is_virtual == dataset.is_virtual
            if name.startswith("sparse"):
                assert written(twin)[written(dataset)].all()
                assert written(twin).mean() <= written(dataset).mean() * 2 < 1
        assert new["storage/unwritten"].id.get_storage_size() == 0
        lost = [new[f"early/lost {copy}"].id.get_type() for copy in "ab"]
        assert lost[0].committed()
        assert len({h5py.h5o.get_info(datatype).addr for datatype in lost}) == 1
        assert h5py.Datatype(lost[0]).attrs["about"] == "the lost"
    run(CLI, "verify", "out.h5", "--against", "in.h5")


@pytest.mark.toolchain
@pytest.mark.parametrize("libver", ["earliest", "v108", "v110"])
def test_the_format_stays_as_old_as_it_was(libver):
    with h5py.File("in.h5", "w", libver=libver) as file:
        file["data"] = field((300, 300))
        file.create_dataset("rows", data=field((300, 300)), maxshape=(None, 300))
    repack()
    h5dump = HDF5["1.10"] / "bin" / "h5dump"
    assert run(h5dump, "-B", "out.h5").stdout[16:] == run(h5dump, "-B", "in.h5").stdout[15:]


def test_a_large_attribute_in_a_file_that_began_old():
    h5py.File("in.h5", "w", libver="earliest").close()
    with h5py.File("in.h5", "a", libver="latest") as file:
        file.create_group("group").attrs["large"] = np.arange(20000)
    repack()
    assert (dump("out.h5"), settings("out.h5")) == (dump("in.h5"), settings("in.h5"))


def test_references_of_the_new_kind(c_program):
    program = c_program("references", "1.14")
    run(program, "write", "in.h5", "other.h5")
    repack()
    run(CLI, "verify", "out.h5", "--against", "in.h5")
    os.remove("in.h5")
    expected = ["out.h5 /target - 0", "out.h5 /target - 7", "out.h5 /target note 0"]
    shown = run(program, "show", "out.h5").stdout.replace(f"{Path.cwd()}/", "")
    assert shown.splitlines() == 2 * [*expected, "other.h5 /far - 0", "null"]


def test_references_to_what_has_no_name():
    with h5py.File("in.h5", "w") as file:
        file["unlinked"], file["deleted"] = np.arange(5), np.arange(5)
        file.attrs["refs"] = np.array([file[name].ref for name in file], h5py.ref_dtype)
        address = h5py.h5o.get_info(file["deleted"].id).addr
        file["last"] = np.arange(5)
    with h5py.File("in.h5", "a") as file:
        del file["unlinked"], file["deleted"]
    with open("in.h5", "r+b") as raw:
        raw.seek(address)
        raw.write(bytes(16))
    assert "refers to a deleted object" in run(CLI, "repack", "in.h5", "out.h5").stderr
    with h5py.File("out.h5") as file:
        deleted, unlinked = file.attrs["refs"]
        assert (list(file), bool(deleted), list(file[unlinked])) == (["last"], False, [*range(5)])


@pytest.mark.toolchain
@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF4_CLASSIC"])
def test_netcdf(kind):
    write_netcdf(kind)
    datasets = report("repack", "in.nc", "out.nc", "--spec", "shuffle|zstd")["datasets"]
    assert datasets["/temp"]["spec"] == "shuffle|zstd"
    run(CLI, "repack", "out.nc", "plain.nc", "--to", "gzip")
    expected = run("ncdump", "-h", "-n", "x", "in.nc").stdout
    for name, plugins in (("out.nc", {}), ("plain.nc", {"HDF5_PLUGIN_PATH": None})):
        assert run("h5diff", "in.nc", name, **plugins).returncode == 0
        assert run("ncdump", "-h", "-n", "x", name, **plugins).stdout == expected
        assert run("ncdump", "-k", name).stdout == run("ncdump", "-k", "in.nc").stdout
    if kind == "NETCDF4_CLASSIC":
        assert "nccopy" in refusal("repack", "in.nc", "carrier.nc", "--embed")
    code = """
        with netCDF4.Dataset("out.nc", "a") as new:
            new["temp"][6] = new["temp"][0]
        with netCDF4.Dataset("in.nc") as old, netCDF4.Dataset("out.nc") as new:
            assert new["temp"][6].tolist() == old["temp"][0].tolist()
        """
    python(code, prelude="import netCDF4\n", program=(WHEELS_PYTHON,))


@pytest.mark.toolchain
def test_nexus():
    write_nexus("in.h5")
    datasets = repack("--rule", "/entry/instrument/*/data=bitshuffle|lz4")
    assert datasets["/entry/data/data"]["spec"] == "bitshuffle|lz4"
    assert run("h5diff", "in.h5", "out.h5").stdout == ""
    assert dump("out.h5", "--onlyattr") == dump("in.h5", "--onlyattr")


@pytest.mark.parametrize("chunks", ["1,500,500", "40x3x7", "999,999,999", "(13, 77, 101)", "64KiB"])
def test_rechunking(chunks):
    data = field((40, 130, 210), "u2")
    write("in.h5", data, (3, 50, 64), **h5zwasm.filter("lz4"))
    shape = repack("--spec", "zstd", "--chunks", f"data={chunks}")["/data"]["chunk_shape"]
    assert shape != [3, 50, 64]
    assert_same(read("out.h5"), data)


def test_rules():
    with h5py.File("in.h5", "w") as file:
        for name in ("a/x", "a/b/x", "a/b/y", "c/y", "k=v", "t[K]"):
            file.create_dataset(name, data=field((99, 99)), compression="gzip")
    rules = ["/a/*=lz4", "a/**=zstd(level=1)", "y= NONE", "k=v=deflate(level=1)", "t[K]=keep"]
    datasets = repack(*(f"--rule={rule}" for rule in rules))
    assert {path: entry["filters"] for path, entry in datasets.items()} == {
        "/a/x": ["lz4"],
        "/a/b/x": ["zstd(level=1)"],
        "/a/b/y": ["zstd(level=1)"],
        "/c/y": [],
        "/k=v": ["deflate(level=1)"],
        "/t[K]": ["gzip(4)"],
    }


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--spec", "zsdt"], "Did you mean `zstd`"),
        (["--spec", "quant"], "abs"),
        (["--spec", "shuffle|quant(abs=1)"], "put it first"),
        (["--rule", "dtaa=keep"], "'dtaa=keep' applies to no dataset"),
        (["--rule", "*=lz4", "--rule", "data=keep"], "an earlier one has taken"),
        (["--rule", "lz4"], "GLOB="),
        (["--rule", "data=zstd(level=99)"], "from -50 to 22"),
        (["--rule", "data=zfp(abs=1)"], "/data: "),
        (["--chunks", "0,5"], "neither a shape"),
        (["--chunks", "5"], "applies to no dataset"),
        (["--chunks", "data=5"], "don't have the rank"),
        (["--chunks", "9999999999,99"], "4 GiB"),
    ],
)
def test_wrong_requests(arguments, cause):
    write("in.h5", field((99, 99), "u2"), (9, 99), maxshape=(None, 99))
    assert cause in refusal("repack", "in.h5", "out.h5", *arguments)


def test_no_file_is_replaced_by_accident():
    write("part.h5", field((9, 9)), None)
    with h5py.File("in.h5", "w") as file:
        file["link"] = h5py.ExternalLink("part.h5", "data")
    os.chmod("in.h5", 0o400)
    os.link("in.h5", "twin.h5")
    Path("out.h5").write_text("old")
    assert "--force" in refusal("repack", "in.h5", "out.h5")
    assert "is the input" in refusal("repack", "in.h5", "twin.h5", "--force")
    assert "refers to part.h5" in refusal("repack", "in.h5", "part.h5", "--force")
    assert "is a folder" in refusal("repack", "in.h5", ".", "--force")
    assert "can't write no/out.h5" in refusal("repack", "in.h5", "no/out.h5")
    repack("--force")
    assert os.stat("out.h5").st_mode & 0o777 == (0o600 if os.name == "posix" else 0o666)
    os.mkdir("far")
    assert "part.h5 is not beside it" in run(CLI, "repack", "in.h5", "far/out.h5").stderr


def test_a_damaged_chunk_stops_it():
    write("in.h5", field((99, 99)), (9, 99), compression="gzip")
    with h5py.File("in.h5", "a") as file:
        file["data"].id.write_direct_chunk((18, 0), b"rubbish")
    assert "in.h5: /data: " in refusal("repack", "in.h5", "out.h5")


def test_a_missing_filter_is_refused_or_kept(guests):
    data = field((99, 99))
    write("in.h5", data, (9, 99), **h5zwasm.filter("visitor"))
    with h5py.File("in.h5", "a") as file:
        options = {"compression": 400, "compression_opts": (1, 2), "allow_unknown_filter": True}
        file.create_dataset("alien", (9,), "u1", **options).id.write_direct_chunk((0,), b"secret")
    assert "filter-400.wasm" in refusal("repack", "in.h5", "out.h5")
    alone = {"H5ZWASM_PATH": None}
    assert "visitor.wasm" in refusal("repack", "in.h5", "out.h5", "--rule=alien=keep", **alone)
    repack("--spec", "keep", **alone)
    assert_same(read("out.h5"), data)
    with h5py.File("out.h5") as file:
        assert file["alien"].id.read_direct_chunk((0,)) == (0, b"secret")
        assert file["alien"].id.get_create_plist().get_filter(0)[2] == (1, 2)


def test_a_file_that_carries_its_decoder(guests):
    data, alone = field((99, 99)), {"H5ZWASM_PATH": None}
    allowed = {**alone, "H5ZWASM_EMBEDDED": "allow"}
    write("old.h5", data, (9, 99), compression="gzip")
    result = report("repack", "old.h5", "in.h5", "--spec", "shuffle|visitor", "--embed")
    assert result["embedded"] == ["shuffle", "visitor"]
    plain_python("assert h5py.File('in.h5')['data'][0, 13] == 1", **allowed)

    seen = report("inspect", "in.h5", **alone)
    assert (list(seen["datasets"]), seen["missing"]) == (["/data"], ["visitor.wasm"])
    digest = hashlib.sha256((guests / "visitor.wasm").read_bytes()).hexdigest()
    assert {"name": "visitor", "sha256": digest} in seen["embedded"]
    assert "H5ZWASM_EMBEDDED=allow" in run(CLI, "inspect", "in.h5", **alone).stdout
    assert "H5ZWASM_EMBEDDED=allow" in run(CLI, "verify", "in.h5", status=1, **alone).stdout
    assert "H5ZWASM_EMBEDDED=allow" in refusal("repack", "in.h5", "out.h5", **alone)
    run(CLI, "verify", "in.h5", "--against", "old.h5", **allowed)
    repack("--to", "gzip", **allowed)
    plain_python("assert h5py.File('out.h5')['data'][0, 13] == 1", HDF5_PLUGIN_PATH=None)

    repack("--force", "--spec", "keep", "--embed", **alone)
    run(CLI, "verify", "out.h5", "--against", "in.h5", **allowed)
    assert "--embed" in run(CLI, "repack", "in.h5", "new.h5", "--spec", "lz4").stderr
    run(CLI, "extract", "new.h5", "visitor")
    assert Path("visitor.wasm").read_bytes() == (guests / "visitor.wasm").read_bytes()


def test_the_build_that_wrote_the_chunks_is_the_one_that_is_carried(guests):
    write("old.h5", field((99, 99)), None)
    run(CLI, "repack", "old.h5", "in.h5", "--spec", "visitor", "--embed")
    with open(guests / "visitor.wasm", "ab") as wasm:
        wasm.write(b"\0\2\1x")
    assert "another build" in refusal("repack", "in.h5", "out.h5", "--spec=keep", "--embed")
    repack("--spec", "visitor(level=1)", "--embed")
    digest = hashlib.sha256((guests / "visitor.wasm").read_bytes()).hexdigest()
    assert report("inspect", "out.h5")["embedded"] == [{"name": "visitor", "sha256": digest}]
    run(CLI, "verify", "out.h5", "--against", "in.h5")
    with h5py.File("out.h5", "a") as file:
        next(iter(file["_h5zwasm"].values()))[100] ^= 1
    assert "damaged: /_h5zwasm/visitor" in run(CLI, "verify", "out.h5", status=3).stdout


def test_a_failing_compressor_costs_only_space(guests):
    data = np.repeat(np.uint8([1, 2, POISON, 3]), 2048)
    write("in.h5", data, (4096,), compression="gzip")
    spec = "faulty(fault=trap)"
    assert "Nothing is lost" in run(CLI, "repack", "in.h5", "out.h5", "--spec", spec).stderr
    assert_same(read("out.h5"), data)


@pytest.mark.toolchain
def test_a_full_disk_leaves_nothing():
    write("in.h5", np.random.default_rng(1).random((500, 500)), (50, 500))
    script = f"trap '' XFSZ; ulimit -f 1000; exec {CLI} repack in.h5 out.h5"
    assert "no space is left" in run("sh", "-c", script, status=1).stderr
    assert os.listdir() == ["in.h5"]


@pytest.mark.not_qemu
@pytest.mark.posix
@pytest.mark.parametrize("number", [9, signal.SIGINT])
def test_a_killed_repack_leaves_nothing(number):
    write("in.h5", wavy((200, 100_000)), (1, 100_000))
    shutil.copy("in.h5", "out.h5")
    command = [CLI, "repack", "in.h5", "out.h5", "--force", "--spec", "zstd(level=19)"]
    with subprocess.Popen(command, start_new_session=True) as process:
        while not any(path.stat().st_size > 500_000 for path in Path().glob(".*.partial")):
            assert process.poll() is None
            time.sleep(0.01)
        os.killpg(process.pid, number)
    assert process.returncode == -number
    while len(os.listdir()) > 2:
        time.sleep(0.01)
    assert Path("out.h5").read_bytes() == Path("in.h5").read_bytes()
