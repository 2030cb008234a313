"""`h5zwasm inspect`, `verify` and `tune`, and what all commands have in common."""

import contextlib
import json
import os
import pty
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest

import h5zwasm
from harness import CLI, assert_same, code_blocks, field, read, run, write
from whole_files import refusal, report, wavy, write_netcdf

COMMANDS = [["inspect"], ["verify"], ["tune"], ["repack", "out.h5"]]


def test_inspect(guests):
    with h5py.File("a.h5", "w") as file:
        options = {"chunks": (10, 1000), "dtype": "f4"}
        data = file.create_dataset("g/data", (50, 1000), **options, **h5zwasm.filter("visitor"))
        data[:10] = field((10, 1000))
        data[10:20] = np.random.default_rng(1).integers(0, 2**32, (10, 1000), "u4").view("f4")
        data.id.write_direct_chunk((20, 0), bytes(40000), filter_mask=1)
        lossy = h5zwasm.filter("quant(rel=0.01)")
        file.create_dataset("lossy", data=wavy((50, 1000)), **options, **lossy)
        file.create_dataset("old", data=field((50, 1000)), shuffle=True, compression=6)
        file["plain"] = 1
        stored = file["lossy"].id.get_storage_size()
    result = report("inspect", "a.h5", H5ZWASM_PATH=None)
    data, lossy, old, plain = result["datasets"].values()
    assert result["missing"] == data["missing"] == ["visitor.wasm"]
    kinds = ("stored", "raw", "unfiltered", "unwritten")
    assert [data[f"{kind}_chunks"] for kind in kinds] == [3, 1, 1, 2]
    assert (lossy["bound"], lossy["ratio"]) == ({"rel": 0.01}, pytest.approx(200_000 / stored))
    assert (old["filters"], old["lossy"]) == (["shuffle", "gzip(6)"], False)
    assert (plain["layout"], plain["shape"], plain["spec"]) == ("contiguous", [], None)
    text = run(CLI, "inspect", "a.h5").stdout
    assert re.search(r"/g/data +f32 +50x1000 +10x1000 +visitor +exact .* 1 of 5 chunks raw", text)
    assert "Missing" not in text


@pytest.mark.parametrize(
    "options", [h5zwasm.filter("lz4"), {"compression": "gzip"}, {"scaleoffset": 0}]
)
def test_verify_names_each_damaged_chunk(options):
    options = {"compression": "gzip", **options}
    write("good.h5", field((60, 400), "i4"), (10, 200), **options)
    assert "1 dataset, with 12 chunks" in run(CLI, "verify", "good.h5").stdout
    damaged, contents = [[10, 200], [50, 0]], bytearray(Path("good.h5").read_bytes())
    with h5py.File("good.h5") as file:
        for origin in damaged:
            chunk = file["data"].id.get_chunk_info_by_coord(tuple(origin))
            contents[chunk.byte_offset + chunk.size // 2] ^= 0x10
    Path("bad.h5").write_bytes(contents)
    for against in ([], ["--against", "good.h5"]):
        findings = report("verify", "bad.h5", *against, status=3)["findings"]
        assert [(it["kind"], it["chunk"]) for it in findings] == [("damaged", at) for at in damaged]
    assert "damaged: /data, the chunk at [10, 200]" in run(CLI, "verify", "bad.h5", status=3).stdout
    assert "the original" in run(CLI, "verify", "good.h5", "--against=bad.h5", status=1).stdout


def test_a_damaged_object_hides_no_other():
    with h5py.File("good.h5", "w") as file:
        file["a"] = file["b/c"] = file["d"] = np.arange(9)
        address = h5py.h5o.get_info(file["b"].id).addr
    with open(shutil.copy("good.h5", "bad.h5"), "r+b") as raw:
        raw.seek(address)
        raw.write(bytes(16))
    for against in ([], ["--against", "good.h5"]):
        result = report("verify", "bad.h5", *against, status=3)
        assert [(it["kind"], it["path"]) for it in result["findings"]] == [("damaged", "/b")]
        assert list(result["datasets"]) == ["/a", "/d"]
    datasets = report("inspect", "bad.h5", status=1)["datasets"]
    assert [path for path in datasets if "error" not in datasets[path]] == ["/a", "/d"]
    assert "/b: " in refusal("repack", "bad.h5", "out.h5")


def test_values_in_other_files_are_not_passed_off_as_checked():
    for path, start in (("a.h5", 0), ("b.h5", 1)):
        with h5py.File(path, "w") as file:
            layout = h5py.VirtualLayout((5,), "i4")
            layout[:] = h5py.VirtualSource("frames.h5", "data", (9,))[start : start + 5]
            file.create_virtual_dataset("data", layout)
            file["link"] = h5py.ExternalLink("mask.h5", "/data")
    assert report("inspect", "a.h5")["other_files"] == ["frames.h5", "mask.h5"]
    assert "not checked: frames.h5, mask.h5" in run(CLI, "verify", "a.h5").stdout
    assert "other places" in run(CLI, "verify", "a.h5", "--against=b.h5", status=3).stdout


def test_verify_tells_a_missing_compressor_from_damage(guests):
    write("a.h5", field((60, 400)), (10, 200), **h5zwasm.filter("visitor"))
    output = run(CLI, "verify", "a.h5", status=1, H5ZWASM_PATH=None).stdout
    assert "unchecked: /data: it needs visitor.wasm" in output


def test_verify_measures_the_error():
    data = wavy((60, 400))
    data[3, :9], data[4, :9] = np.nan, -999
    write("old.h5", data.astype(">f4"), None, fillvalue=-999)
    write("new.h5", data, (16, 128), fillvalue=-999, **h5zwasm.filter("quant(abs=0.1)"))
    entry = report("verify", "new.h5", "--against", "old.h5")["datasets"]["/data"]
    old, new = (it[data > -999].astype("f8") for it in (data, read("new.h5")))
    assert entry["max_error"] == np.abs(new - old).max()
    assert entry["psnr"] == pytest.approx(
        20 * np.log10(np.ptp(old) / np.sqrt(np.mean((new - old) ** 2)))
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("f['exact'][7] += 1", "1 value changed, though"),
        ("f['lossy'][7] += 1", "1 value missed its bound of 0.1"),
        ("f['lossy'][7] = np.nan", "to or from NaN"),
        ("f['sparse'][-1] = 1", "1 value changed"),
        ("f['sparse'].resize((2**41,))", f"its shape is {2**41}"),
        ("f['words'][1] = 'c'", "other values"),
        ("del f['exact']", "/exact: it is missing"),
        ("del f['link']; f['link'] = h5py.SoftLink('lossy')", "leads elsewhere"),
        ("f.attrs['title'] = 'other'", '"title" has another value'),
        ("f.attrs['pick'] = f['exact'].regionref[:3]", '"pick" has another value'),
        ("del f.attrs['title']", '"title" is missing'),
    ],
)
def test_verify_finds_what_differs(change, cause):
    with h5py.File("old.h5", "w") as f:
        f["exact"], f["words"] = 2**62 + np.arange(99), np.array(["a", "b"], h5py.string_dtype())
        f.create_dataset("lossy", data=wavy((999,)), **h5zwasm.filter("quant(abs=0.1)"))
        f.create_dataset("sparse", (2**40,), "u1", chunks=(999,), maxshape=(None,))[5] = 1
        f["link"] = h5py.SoftLink("exact")
        f.attrs.update(title="title", pick=f["exact"].regionref[:2])
    with h5py.File(shutil.copy("old.h5", "new.h5"), "a") as f:
        exec(change)
    assert cause in run(CLI, "verify", "new.h5", "--against", "old.h5", status=3).stdout


def test_tune_gives_a_command_that_does_what_it_says(guests):
    data = field((200, 1000), "u2")
    write("in.h5", data, (100, 1000))
    (guests / "faulty.wasm").unlink()
    trials = report("tune", "in.h5", "data")["datasets"]["/data"]["trials"]
    assert {"auto", "shuffle|zstd", "bitshuffle|visitor"} <= {trial["spec"] for trial in trials}
    assert 0 < sum(trial["best"] for trial in trials) < len(trials) / 2
    output = run(CLI, "tune", "in.h5", "--plot", "plot.svg", H5ZWASM_PATH=None).stdout
    run(CLI, *shlex.split(output.splitlines()[-1])[1:])
    assert_same(read("OUT"), data)
    spec, ratio, *_ = output.splitlines()[2].split()
    assert f"{report('inspect', 'OUT')['datasets']['/data']['ratio']:.2f}" == ratio
    assert spec in {text.strip() for text in ElementTree.parse("plot.svg").getroot().itertext()}


@pytest.mark.parametrize(
    ("chunks", "fault"),
    [((1, 1000), "too small"), ((3000, 1000), "too large"), ((250, 1000), None)],
)
def test_tune_advises_on_chunks(chunks, fault):
    data = np.zeros((3000, 1000), "f4")
    data[:50] = field((50, 1000))
    write("in.h5", data, chunks)
    advice = re.search(
        r"Its chunks .* are (.*) Add (--chunks \S+),", run(CLI, "tune", "in.h5").stdout
    )
    assert bool(advice) == bool(fault)
    if advice:
        assert advice[1].startswith(fault)
        run(CLI, "repack", "in.h5", "out.h5", *shlex.split(advice[2]))
        with h5py.File("out.h5") as file:
            assert 2**19 <= 4 * np.prod(file["data"].chunks) <= 2**21
        assert_same(read("out.h5"), data)


@pytest.mark.parametrize("name", ["marked", "packed"])
def test_tune_finds_the_bound_for_a_psnr(name):
    write_netcdf()
    trials = report("tune", "in.nc", name, "--psnr", "55")["datasets"][f"/{name}"]["trials"]
    assert all(trial["psnr"] >= 55 for trial in trials)
    run(CLI, "repack", "in.nc", "out.nc", "--spec=keep", f"--rule={name}={trials[0]['spec']}")
    assert 55 <= report("verify", "out.nc", "--against=in.nc")["datasets"][f"/{name}"]["psnr"] < 56


def test_tune_keeps_to_a_bound_and_spares_integers():
    with h5py.File("a.h5", "w") as file:
        file["real"], file["whole"] = wavy((99, 99)), field((99, 99), "i4")
    real, whole = report("tune", "a.h5", "--abs", "0.1")["datasets"].values()
    assert {trial["spec"].split("(")[0] for trial in real["trials"]} >= {"quant", "zfp"}
    assert all(0 < trial["max_error"] <= 0.1 for trial in real["trials"])
    assert all(trial["max_error"] is None for trial in whole["trials"])
    assert "/nothing: " in refusal("tune", "a.h5", "nothing")
    assert "positive" in run(CLI, "tune", "a.h5", "--abs", "-1", status=2).stderr


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("missing", "No such file"),
        ("empty", "it is empty"),
        ("text", "not an HDF5 or netCDF-4 file"),
        ("classic", "netCDF-3 header is damaged"),
        ("short", "truncated: 3000 of its"),
        ("stub", "truncated"),
        ("locked", "locked"),
        ("pipe", "not a regular file"),
    ],
)
def test_a_bad_file_gets_one_line(name, cause):
    write("locked", field((99, 99)), None)
    whole = Path("locked").read_bytes()
    for path, contents in {"empty": b"", "short": whole[:3000], "stub": whole[:20]}.items():
        Path(path).write_bytes(contents)
    Path("text").write_text("netcdf a { dimensions: x = 1; }")
    Path("classic").write_bytes(b"CDF\x01" + whole)
    os.mkfifo("pipe")
    with h5py.File("locked", "a"):
        for command, *rest in COMMANDS:
            assert re.search(f"{name}: .*{cause}", refusal(command, name, *rest))


@pytest.mark.parametrize("command", [*COMMANDS, ["verify", "--against=b.h5"]])
def test_names_are_only_text_and_a_terminal_gets_progress(command):
    name = "\x1b]0;title\x07\x9b2J\n"
    for path, offset in (("a.h5", 0), ("b.h5", 1)):
        with h5py.File(path, "w") as file:
            file[name] = wavy((99, 99)) + offset
    arguments = [CLI, command[0], "a.h5", *command[1:]]
    result = run(*arguments, "--json", status=None)
    assert json.loads(result.stdout)["datasets"][0]["path"] == f"/{name}"
    assert "\x1b" not in result.stderr
    Path("out.h5").unlink(missing_ok=True)

    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    subprocess.run(arguments, stdout=theirs, stderr=theirs, env=environment, timeout=100)
    os.close(theirs)
    screen = b""
    with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while True:
            screen += terminal.read(65536)
    assert "░" in screen.decode()
    assert not re.search("\x07|\x9b|\x1b]", screen.decode() + result.stdout)


def test_every_command_has_examples():
    commands = re.findall(r"^  ([a-z-]+)  ", run(CLI, "--help").stdout, re.MULTILINE)
    assert len(commands) > 10
    for command in set(commands) - {"help"}:
        assert re.search(
            f"Examples?:\n.*h5zwasm {command}", run(CLI, command, "--help").stdout, re.S
        )


def test_json_of_the_other_commands():
    listed = {it["name"]: it for it in json.loads(run(CLI, "list", "--json").stdout)["compressors"]}
    assert (listed["zstd"]["trusted"], listed["zstd"]["options"][0]["name"]) == (True, "level")
    words = json.loads(run(CLI, "cd-values", "lz4", "--json").stdout)["cd_values"]
    assert tuple(words) == tuple(h5zwasm.filter("lz4")["compression_opts"])


def test_the_commands_in_the_manual():
    write_netcdf()
    os.rename("in.nc", "ocean.nc")
    script = "\n".join(code_blocks("docs/files.md", "sh"))
    run("sh", "-ec", script, PATH=f"{CLI.parent}:{os.environ['PATH']}")
    assert os.path.getsize("small.nc") < os.path.getsize("ocean.nc")
