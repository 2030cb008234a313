"""Sandboxed filters from third parties: shipping one, and living with one that misbehaves."""

import json
import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from harness import CLI, FAULTY, PLUGIN, plain_python, python, run

FILTER = FAULTY.with_name("filter-40000.wasm")
WRITE_FAULTS = {
    1: "it trapped after it said: panicked",
    2: "exceeded its time limit",
    3: "its output decodes to other data",
    4: "it made 0 bytes of 4096",
    5: "it made 67108864 bytes of 4096",
    6: "it was told to fail",
    7: "ran out of memory",
}
PRELUDE = """
    import pytest
    assert 40000 in h5zwasm.register_compat()
    data = np.stack([healthy, poisoned, healthy])[:, :4000]
    def create(file, *request, shape=data.shape):
        options = {"chunks": (1, 4096), "maxshape": (None, None), "compression_opts": request}
        return file.create_dataset("data", shape, "u1", compression=40000, **options)
"""


@pytest.fixture
def faulty(guests):
    shutil.copy(FILTER, guests)
    return lambda code: python(PRELUDE + code, H5ZWASM_TIMEOUT=0.5)


@pytest.mark.parametrize("fault", WRITE_FAULTS)
def test_a_fault_in_writing_costs_no_data(faulty, fault):
    code = f"""
    def stream(dset):
        with h5zwasm.Writer(dset) as writer:
            writer.append(data)
    for way in ("h5py", "write", "stream"):
        with h5py.File("a.h5", "w") as file:
            dset = create(file, {fault}, shape=(0, 4000) if way == "stream" else data.shape)
            if way == "h5py":
                dset[...] = data
            else:
                with pytest.raises(h5zwasm.StoredRawError, match="{WRITE_FAULTS[fault]}"):
                    stream(dset) if way == "stream" else h5zwasm.write(dset, data)
        with h5py.File("a.h5") as file:
            dset = file["data"]
            assert (dset[...] == data).all() and (h5zwasm.read(dset) == data).all()
            assert [dset.id.get_chunk_info(at).filter_mask for at in range(3)] == [0, 1, 0]
    """
    assert WRITE_FAULTS[fault] in faulty(code).stderr


@pytest.mark.parametrize("write", ["dset[...] = values", "h5zwasm.write(dset, values)"])
def test_chunks_can_change_between_skipped_and_filtered(faulty, write):
    code = f"""
    import contextlib
    with h5py.File("a.h5", "w") as file:
        create(file, 6)
    for values in (data, data[[1, 0, 1]], data, data[[0, 0, 0]]):
        with h5py.File("a.h5", "a") as file:
            dset = file["data"]
            with contextlib.suppress(h5zwasm.StoredRawError):
                {write}
            assert (dset[...] == values).all()
        with h5py.File("a.h5") as file:
            assert (file["data"][...] == values).all()
    """
    faulty(code)


def test_the_engine_keeps_a_chunk_that_hdf5_could_not_mark_as_skipped(faulty):
    code = """
    with h5py.File("a.h5", "w") as file:
        dset = create(file, 6, 0)
        h5zwasm.write(dset, data[[0, 0, 0]])
        with pytest.raises(h5zwasm.Error, match="keeps its old values.*told to fail"):
            h5zwasm.write(dset, data)
    with h5py.File("a.h5") as file:
        assert (file["data"][...] == data[0]).all()
    """
    faulty(code)


@pytest.mark.parametrize("trusted", [False, True])
@pytest.mark.parametrize(
    ("fault", "by_engine", "by_h5py"),
    [
        (11, "told to panic", "told to panic"),
        (12, "time limit", "time limit"),
        (13, "1 bytes instead of 4096", None),
        (14, "0 bytes instead of 4096", "decodes to nothing"),
        (15, "8388608 bytes instead of 4096", None),
    ],
)
def test_a_fault_in_reading_ends(faulty, trusted, fault, by_engine, by_h5py):
    if trusted:
        run(CLI, "trust", "filter-40000")
    code = f"""
    with h5py.File("a.h5", "w") as file:
        dset = create(file, {fault})
        h5zwasm.write(dset, data)
        dset.id.write_direct_chunk((1, 0), b"damaged")
    with h5py.File("a.h5") as file:
        dset = file["data"]
        with pytest.raises(h5zwasm.Error, match=r"chunk at .1, 0.*{by_engine}"):
            h5zwasm.read(dset)
        if {by_h5py!r}:
            with pytest.raises(OSError, match="filter-40000.*{by_h5py}"):
                dset[...]
        else:
            assert dset[1].shape == (4000,)
        assert (dset[::2] == data[::2]).all()
    """
    faulty(code)


@pytest.mark.parametrize(
    ("fault", "message"), [(20, "told to refuse"), (22, "300"), (23, "time limit")]
)
def test_a_fault_in_set_local_stops_the_creation(faulty, fault, message):
    code = f"""
    with h5py.File("a.h5", "w") as file, pytest.raises(ValueError, match="{message}"):
        create(file, {fault})
    """
    faulty(code)


@pytest.mark.parametrize(
    ("fault", "check", "message"),
    [
        (12, "damaged-input", "decode loops on damaged input"),
        (20, "round-trip", "refuses every chunk.*told to refuse"),
        (21, "round-trip", "set-local changes its own result"),
        (22, "round-trip", "300 values, too many"),
        (23, "round-trip", "set-local.*time limit"),
        (24, "round-trip", "chunk-size says 3 for a chunk of 1 bytes"),
        (25, "isolation", "depends on an earlier call"),
        (26, "memory", "it leaks"),
        (1, "round-trip", "your data: encode.*told to panic"),
        (3, "round-trip", "your data: element 1 is 1 instead of 0"),
    ],
)
def test_validate_catches(fault, check, message):
    np.save("mine", np.array([0xBD, 0, 0], "u1"))
    arguments = (FILTER, "--cd-values=0", f"--cd-values={fault}", "--data=mine.npy", "--json")
    result = run(CLI, "validate", *arguments, status=1, H5ZWASM_TIMEOUT=0.5)
    (failed,) = (it for it in json.loads(result.stdout)["checks"] if not it["passed"])
    assert failed["name"] == check
    assert re.search(message, failed["detail"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("validate", FILTER, "--spec", "zstd"), "a sandboxed filter takes --cd-values"),
        (("validate", FILTER, "--cd-values", "1,x"), "`x` is no whole number"),
        (("validate", FILTER, "--against", FAULTY), "is no sandboxed filter"),
        (("validate", FAULTY, "--cd-values", "1"), "is for sandboxed filters"),
        (("cd-values", "filter-32015"), "is no stage of a spec"),
        (("shim", "255"), "255 is not in 256"),
        (("shim", "65536"), "65536 is not in 256"),
        (("shim", "zstd"), "invalid value 'zstd'"),
        (("shim", "42617"), "needs no shim"),
        (("shim", "32099"), "filter-32099` is not installed"),
        (("shim", "32098"), "holds `zstd`, which doesn't implement"),
        (("shim", "32097"), "holds `filter-40000`"),
        (("shim", "32015", "--output", "file/below"), "can't write file/below"),
    ],
    ids=lambda it: it if isinstance(it, str) else it[0],
)
def test_wrong_commands_are_named(guests, arguments, message):
    shutil.copy(PLUGIN / "zstd.wasm", guests / "filter-32098.wasm")
    shutil.copy(FILTER, guests / "filter-32097.wasm")
    Path("file").touch()
    result = run(CLI, *arguments, status=None)
    assert result.returncode in (1, 2)
    assert message in result.stderr


def test_a_misnamed_sandboxed_filter_is_pointed_out(guests):
    path = shutil.copy(FILTER, guests / "filter-32097.wasm")
    assert "rename the file to filter-40000.wasm" in run(CLI, "validate", path, status=1).stdout
    assert "so its file must be filter-40000.wasm" in run(CLI, "list").stdout
    result = python("print(*h5zwasm.register_compat())")
    assert "32015" in result.stdout
    assert "32097" not in result.stdout
    assert "filter-32097.wasm holds" in result.stderr


@pytest.mark.usefixtures("shared_crates")
def test_the_route_from_source_to_a_plain_program(plugin_copy, tmp_path):
    def command(*arguments, **options):
        return run(CLI, *arguments, HDF5_PLUGIN_PATH=plugin_copy, timeout=590, **options)

    def build(source):
        Path("mine/src/lib.rs").write_text(source)
        target = FAULTY.parent.parent / "guests"
        return command("build", "mine", CARGO_TARGET_DIR=target).stdout.split()[-1]

    command("new", "mine", "--kind", "filter", "--lang", "rust")
    source = Path("mine/src/lib.rs").read_text()
    built = build(source)
    assert built.endswith("mine/filter-33000.wasm")
    assert "run `h5zwasm shim 33000`" in command("install", built).stdout
    assert re.search(r"filter 33000.*\n.*\(untrusted", command("list").stdout)
    command("trust", "filter-33000")
    assert re.search(r"filter 33000.*\n.*\(trusted", command("list").stdout)
    command("shim", "33000")

    folders = f"{plugin_copy}:{tmp_path / 'plugin-compat'}"
    code = 'h5py.File("a.h5", "w").create_dataset("data", data=np.zeros(999), compression=33000)'
    plain_python(code, HDF5_PLUGIN_PATH=folders)
    plain_python('assert not h5py.File("a.h5")["data"][...].any()', HDF5_PLUGIN_PATH=folders)
    python('assert not h5zwasm.read(h5py.File("a.h5")["data"]).any()', HDF5_PLUGIN_PATH=plugin_copy)
    with h5py.File("a.h5") as file:
        assert file["data"].id.get_storage_size() < 100
        assert file["data"].id.get_create_plist().get_filter(0)[3] == b"mine"

    # A build with another format can't take over the first one's data.
    other = source.replace("[run.len() as u8, run[0]]", "[run[0], run.len() as u8]")
    other = other.replace("&[count, byte]", "&[byte, count]")
    assert "can't take over the data" in command("install", build(other), status=1).stderr
    command("install", built, "--replace")
    assert re.search(r"filter 33000.*\n.*\(untrusted", command("list").stdout)
