"""The commands for whole files, given folders."""

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

import h5zwasm  # noqa: F401
from harness import CLI, PLUGIN, assert_same, field, read, run, write

DATA = ["a.h5", "deep/er/b.nc", "deep/no suffix é"]


def wave(seed, shape=(60, 200)):
    return np.sin(np.arange(np.prod(shape)).reshape(shape) / (90 + seed)).astype("f4")


@pytest.fixture(autouse=True)
def _archive():
    Path("in/deep/er").mkdir(parents=True)
    Path("in/empty").mkdir()
    for seed, name in enumerate(DATA):
        write(f"in/{name}", wave(seed), None)
    Path("in/deep/README").write_text("About these")


def tree(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*"))


def report(*arguments, **options):
    found = json.loads(run(CLI, *arguments, "--json", **options).stdout)
    return found | {"files": {Path(it["file"]).as_posix(): it for it in found["files"]}}


def test_the_tree_is_kept_and_each_command_takes_it():
    Path("in/deep").chmod(0o700)
    done = report("repack", "in", "out", "--spec", "quant(abs=0.01)")
    assert tree("out") == tree("in")
    assert Path("out/deep").stat().st_mode & 0o77 == 0
    assert Path("out/deep/README").read_text() == "About these"
    actions = {name: it["action"] for name, it in done["files"].items()}
    assert actions == {**dict.fromkeys(DATA, "repacked"), "deep/README": "copied"}
    assert done["output_bytes"] == sum(Path("out", it).stat().st_size for it in actions)
    for seed, name in enumerate(DATA):
        assert 0.005 < abs(read(f"out/{name}") - wave(seed)).max() <= 0.01

    files = report("inspect", "out")["files"]
    assert {name: it["datasets"][0]["bound"] for name, it in files.items()} == {
        name: {"abs": 0.01} for name in DATA
    }
    assert "In 3 files: 144.0 kB stored in" in run(CLI, "inspect", "out").stdout
    checked = report("verify", "out", "--against", "in")
    assert checked["ok"]
    assert 0.005 < checked["files"]["a.h5"]["datasets"][0]["max_error"] <= 0.01
    assert "4 files, with 3 datasets. All can be read." in run(CLI, "verify", "out").stdout


def test_the_command_that_tune_prints_works():
    write("in/large.h5", wave(9, (200, 200)), None)
    write("in/counts.h5", field((60, 200), "i4"), None)
    lines = run(CLI, "tune", "in", "--abs", "2").stdout.splitlines()
    assert lines[0].endswith("on 160.0 kB")
    run(CLI, *shlex.split(lines[-1])[1:])
    assert 0 < abs(read("OUT/a.h5") - wave(0)).max() <= 2
    assert_same(read("OUT/counts.h5"), field((60, 200), "i4"))
    assert "no file has" in run(CLI, "tune", "in", "nothing", status=1).stderr


def test_bad_files_are_listed_and_a_second_run_does_only_the_rest():
    Path("in/cut.h5").write_bytes(Path("in/a.h5").read_bytes()[:9000])
    Path("in/empty.NC").touch()
    Path("in/deep/loop").symlink_to("..")
    Path("in/nowhere").symlink_to("gone")
    os.mkfifo("in/pipe")
    bad = ["cut.h5", "deep/loop", "empty.NC", "nowhere", "pipe"]
    result = run(CLI, "repack", "in", "out", status=1)
    failures = [it for it in result.stdout.splitlines() if it.startswith("failed: ")]
    assert [it.split(": ")[1] for it in failures] == bad
    assert "it is truncated" in failures[0]
    assert result.stderr == "h5zwasm: error: 5 files of in couldn't be repacked\n"
    assert tree("out") == sorted(set(tree("in")) - set(bad))

    for name in bad:
        Path("in", name).unlink()
    write("in/cut.h5", wave(7), None)
    before = Path("out/a.h5").stat()
    files = report("repack", "in", "out")["files"]
    assert [name for name, it in files.items() if it["action"] != "skipped"] == ["cut.h5"]
    assert Path("out/a.h5").stat().st_ino == before.st_ino
    assert "all else is exact" in run(CLI, "verify", "out", "--against", "in").stdout

    write("in/a.h5", wave(8), None)
    os.utime("in/a.h5", (time.time() - 999,) * 2)
    assert "a.h5 was not made from it" in run(CLI, "repack", "in", "out", status=1).stdout
    run(CLI, "repack", "in", "out", "--force")
    assert_same(read("out/a.h5"), wave(8))


def test_verify_names_what_is_missing_changed_or_damaged():
    run(CLI, "repack", "in", "out")
    Path("out/a.h5").unlink()
    Path("out/deep/README").write_text("About those")
    write("out/deep/er/b.nc", wave(5), None)
    Path("out/more.h5").write_bytes(b"no HDF5")
    files = report("verify", "out", "--against", "in", status=3)["files"]
    assert "signature" not in files.pop("more.h5")["error"]
    causes = {name: [it["cause"][-24:] for it in file["findings"]] for name, file in files.items()}
    assert causes == {
        "a.h5": ["the file is missing"],
        "deep/README": ["the file has other bytes"],
        "deep/er/b.nc": ["its filters are lossless"],
        "deep/no suffix é": [],
    }


def test_links_between_files_lead_to_the_copies():
    with h5py.File("in/master.nxs", "w") as file:
        file["data"] = h5py.ExternalLink("deep/er/b.nc", "data")
    assert run(CLI, "repack", "in", "out", "--spec", "quant(abs=0.01)").stderr == ""
    run(CLI, "verify", "out", "--against", "in")
    shutil.rmtree("in")
    assert 0 < abs(read("out/master.nxs") - wave(1)).max() <= 0.01


@pytest.mark.parametrize("out", ["in", ".", "in/deep", "in/new/er", "elsewhere", "in/a.h5"])
def test_the_input_is_never_written_to(out):
    Path("elsewhere/deep").mkdir(parents=True)
    Path("in/link").symlink_to("../elsewhere/deep")
    before = tree(".")
    cause = "is no folder" if out == "in/a.h5" else "overlaps the input"
    assert cause in run(CLI, "repack", "in", out, "--force", status=1).stderr
    assert tree(".") == before


def test_files_with_no_original_are_not_called_exact():
    run(CLI, "repack", "in", "out", "--spec", "quant(abs=0.01)")
    shutil.rmtree("in/deep")
    result = run(CLI, "verify", "out", "--against", "in", "--report", "page.html", status=1)
    assert result.stdout.count("the file has no original") == 2
    assert "Some of it could not be checked" in Path("page.html").read_text()
    assert "its own original" in run(CLI, "verify", "out", "--against", "out/", status=1).stderr


def test_data_is_known_by_its_signature_and_links_out_of_the_tree_get_a_warning():
    write("outside.h5", wave(1), None)
    with h5py.File("in/a.mat", "w", userblock_size=16384) as file:
        file["data"] = h5py.ExternalLink("../outside.h5", "data")
    result = run(CLI, "repack", "in", "far/out")
    assert "a.mat: " in result.stdout
    assert "../outside.h5 is not beside it" in result.stderr


def test_a_rule_need_not_fit_each_file():
    with h5py.File("in/other.h5", "w") as file:
        file["wind"] = wave(3)
    assert run(CLI, "repack", "in", "out", "--rule", "wind=gzip").stderr == ""
    with h5py.File("out/other.h5") as file:
        assert file["wind"].compression == "gzip"
    slip = (CLI, "repack", "in", "out", "--force", "--rule", "wnid=gzip")
    assert "'wnid=gzip' applies to no dataset" in run(*slip, status=1).stderr
    assert "'wnid=gzip' has applied to no dataset" in run(*slip, PMI_RANK=0, PMI_SIZE=2).stderr


def test_ranks_share_the_files_out():
    for index in range(9):
        write(f"in/{index}.h5", wave(index, (20 + 9 * index, 200)), None)
    lines = run("mpiexec", "-n", 3, CLI, "repack", "in", "out").stdout.splitlines()
    assert sorted(it.split(": ")[0] for it in lines if "dataset" in it) == sorted(
        [*DATA, *(f"{index}.h5" for index in range(9))]
    )
    assert sorted(it[:11] for it in lines if "repacked" in it) == [
        f"Rank {it} of 3" for it in "012"
    ]
    run(CLI, "verify", "out", "--against", "in")

    # A batch script has a rank but no step, and must do all files.
    slurm = {"SLURM_PROCID": 0, "SLURM_NTASKS": 2}
    assert len(report("inspect", "in", **slurm)["files"]) == 12
    share = report("inspect", "in", **slurm, SLURM_STEP_NUM_TASKS=2)
    assert (share["rank"], share["ranks"], len(share["files"])) == (0, 2, 6)


def child_of(parent):
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            if f"\nPPid:\t{parent}\n" in status.read_text():
                return int(status.parent.name)
    raise AssertionError("it has no worker")


def test_a_worker_that_dies_costs_one_file():
    write("in/slow.h5", field((3000, 1000)) + wave(1, (3000, 1000)), None)
    variables = {**os.environ, "HDF5_PLUGIN_PATH": str(PLUGIN), "H5ZWASM_NTHREADS": "1"}
    command = [CLI, "repack", "in", "out", "--spec", "opt(psnr=60,a=[sperr])"]
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as parent:
        while parent.poll() is None and not list(Path("out").glob(".h5zwasm-*")):
            time.sleep(0.01)
        os.kill(child_of(parent.pid), signal.SIGKILL)
        printed = parent.communicate(timeout=100)[0]
    assert parent.returncode == 1
    assert "failed: slow.h5: the process that worked on it has ended, with signal: 9" in printed
    assert all(Path("out", name).exists() for name in DATA)
    assert not Path("out/slow.h5").exists()
