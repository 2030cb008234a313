"""NeXus master files, and the data files that they lead to."""

import re
import shlex
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from h5py import h5d, h5p, h5s, h5t

import h5zwasm  # noqa: F401
from harness import CLI, noisy_waves, run
from whole_files import refusal, report

FRAMES = noisy_waves((540, 70)).reshape(9, 60, 70)
PATHS = ["/entry/data/first", "/entry/data/soft", "/entry/data/all", "/entry/data/numbered"]


def write(folder="raw", name=lambda it: it, frames=FRAMES):
    """`name` turns a data file's name in the folder into the one that the master has."""
    Path(folder, "sub").mkdir(parents=True)
    files = ["f_0.h5", "f_1.h5", "sub/f_1.h5"]
    for file, part in zip(files, np.split(frames, 3)):
        with h5py.File(Path(folder, file), "w") as data:
            data["entry/data/data"], data["entry/omega"] = part, np.sin(np.arange(3000.0))
            if "sub" not in file:
                data["back"] = h5py.ExternalLink("scan.nxs", "/entry/title")
    with h5py.File(Path(folder, "scan.nxs"), "w") as master:
        master.create_group("entry").attrs["NX_class"] = "NXentry"
        master["entry/title"] = "a scan"
        group = master.create_group("entry/data")
        group.attrs["axes"] = "omega"
        group["first"] = h5py.ExternalLink(name(files[0]), "/entry/data/data")
        group["soft"] = h5py.SoftLink("/entry/data/first")
        group["gone"] = h5py.ExternalLink("f_9.h5", "/entry/data/data")
        layout, shape = h5py.VirtualLayout(frames.shape, "f4"), (3, *frames.shape[1:])
        for index, file in enumerate(files):
            source = h5py.VirtualSource(name(file), "/entry/data/data", shape)
            layout[3 * index : 3 * index + 3] = source if index else source[:3]
        group.create_virtual_dataset("all", layout)
        space, settings = (
            h5s.create_simple(shape, (h5s.UNLIMITED, *shape[1:])),
            h5p.create(h5p.DATASET_CREATE),
        )
        space.select_hyperslab((0, 0, 0), (h5s.UNLIMITED, 1, 1), shape, shape)
        settings.set_virtual(
            space, name("f_%b.h5").encode(), b"/entry/data/data", h5s.create_simple(shape)
        )
        h5d.create(group.id, b"numbered", h5t.NATIVE_FLOAT, space, settings)


def errors(master):
    """The greatest error under each of the master's paths."""
    with h5py.File(master) as file:
        found = [file[path][...] for path in PATHS]
        assert file[PATHS[0]].file["back"][()] == b"a scan"
    assert [len(it) for it in found] == [3, 3, 9, 6]
    return [float(np.abs(it - FRAMES[: len(it)]).max()) for it in found]


def files(folder):
    return sorted(it.relative_to(folder).as_posix() for it in Path(folder).rglob("*.*"))


@pytest.mark.parametrize(
    ("spelling", "output", "copies"),
    [
        ("{}", "scan.nxs", ["f_0.h5", "f_1.h5", "sub/f_1.h5"]),
        ("{}", "5%b.nxs", ["5%b_0_f_0.h5", "5%b_0_f_1.h5", "5%b_1_f_1.h5"]),
        ("../raw/{}", "scan.nxs", ["0_f_0.h5", "0_f_1.h5", "1_f_1.h5"]),
        ("{here}/raw/{}", "scan.nxs", ["0_f_0.h5", "0_f_1.h5", "1_f_1.h5"]),
    ],
)
def test_the_copies_lead_to_each_other(spelling, output, copies):
    write(name=lambda it: spelling.format(it, here=Path.cwd().as_posix()))
    Path("out").mkdir()
    result = run(CLI, "repack", "raw/scan.nxs", f"out/{output}", "--spec", "quant(abs=0.1)")
    assert result.stderr.count("\n") == 1
    assert "missing: f_9.h5" in result.stderr
    assert files("out") == sorted([output, *copies])
    checked = report("verify", f"out/{output}", "--against", "raw/scan.nxs")["datasets"]
    assert sum(bool(it.get("max_error")) for it in checked.values()) == 3
    shutil.rmtree("raw")
    assert all(0.05 < error <= 0.1 for error in errors(Path("out").rename("moved") / output))
    with h5py.File(f"moved/{copies[0]}") as file:
        assert np.array_equal(file["entry/omega"], np.sin(np.arange(3000.0)))


def test_a_copy_beside_the_master_leaves_the_originals():
    write()
    before = {it: it.read_bytes() for it in Path("raw").rglob("*.*")}
    run(CLI, "repack", "raw/scan.nxs", "raw/small.nxs", "--spec", "quant(abs=0.1)", "--force")
    assert "can't be replaced" in refusal("repack", "raw/scan.nxs", "raw/f_0.h5", "--force")
    assert all(path.read_bytes() == old for path, old in before.items())
    assert all(errors("raw/small.nxs"))


@pytest.mark.parametrize("spelling", ["{}", "../raw/{}", "{here}/raw/{}"])
def test_within_a_folder_the_links_lead_to_the_copies(spelling):
    write(name=lambda it: spelling.format(it, here=Path.cwd().as_posix()))
    assert run(CLI, "repack", "raw", "out", "--rule", "all=quant(abs=0.1)").stderr == ""
    run(CLI, "verify", "out", "--against", "raw")
    assert all(errors("out/scan.nxs"))


@pytest.mark.parametrize("arguments", [[], *([path] for path in PATHS)])
def test_the_command_that_tune_prints_works(arguments):
    write()
    lines = run(CLI, "tune", "raw/scan.nxs", *arguments, "--abs", "0.1").stdout.splitlines()
    run(CLI, *["small.nxs" if it == "OUT" else it for it in shlex.split(lines[-1])[1:]])
    assert all(0 < error <= 0.1 for error in errors("small.nxs"))


@pytest.mark.parametrize("paths", [("raw/scan.nxs", "out/scan.nxs"), ("raw", "out")])
def test_what_the_master_says_counts_for_the_data_files(paths):
    marked = FRAMES.copy()
    marked[:, 0] = -999.9
    write(frames=marked)
    Path("out").mkdir()

    def copy(attributes, *options):
        with h5py.File("raw/scan.nxs", "a") as master:
            master[PATHS[2]].attrs.update(attributes)
        run(CLI, "repack", *paths, *options, "--force")
        run(CLI, "verify", paths[1], "--against", paths[0])
        with h5py.File("out/scan.nxs") as master, h5py.File("out/f_0.h5") as data:
            assert np.array_equal(data["entry/omega"], np.sin(np.arange(3000.0)))
            assert (master[PATHS[2]][:, 0] == marked[:, 0]).all()
            stated = data["entry/data/data"].attrs.get("h5zwasm_guarantee", b"")
            return np.abs(master[PATHS[2]][...] - marked).max(), stated.decode()

    attributes = {"units": "K", "missing_value": np.float32(-999.9), "scale_factor": 100.0}
    error, stated = copy(attributes, "--rule", "units:K=quant(abs=0.5)")
    assert 0.004 < error <= 0.005
    assert stated.startswith("error at most 0.005;")
    assert copy({"standard_name": "latitude"}, "--spec", "quant(abs=0.5)") == (0, "")


def test_missing_data_files_are_named():
    write()
    Path("raw/f_0.h5").unlink()
    result = run(CLI, "verify", "raw/scan.nxs")
    assert "missing: f_0.h5, f_9.h5" in result.stderr
    assert re.search("not checked: .*f_0.h5", result.stdout)
    assert "f_1.h5" not in result.stdout.splitlines()[-1]
    Path("raw/scan.nxs").rename("alone.nxs")
    assert "missing: f_0.h5" in run(CLI, "repack", "alone.nxs", "out.nxs").stderr


def test_inspect_and_verify_follow():
    write()
    run(CLI, "repack", "raw/scan.nxs", "small.nxs")
    listed = report("inspect", "small.nxs")
    assert listed["datasets"]["small_1_f_1.h5:/entry/data/data"]["spec"] == "auto"
    assert listed["bytes"] > FRAMES.nbytes
    with h5py.File("small_1_f_1.h5", "a") as file:
        file["entry/data/data"].id.write_direct_chunk((0, 0, 0), b"damaged")
    assert "small_1_f_1.h5:/entry/data/data" in run(CLI, "verify", "small.nxs", status=3).stdout
    Path("small_0_f_0.h5").unlink()
    faults = run(CLI, "verify", "small.nxs", "--against", "raw/scan.nxs", status=3).stdout
    assert "only the original has" in faults


def test_an_existing_data_file_is_used_only_if_it_is_a_copy():
    write()
    write("other", frames=FRAMES + 1)
    Path("out").mkdir()
    run(CLI, "repack", "raw/scan.nxs", "out/scan.nxs")
    Path("out/scan.nxs").unlink()
    assert "no copy of" in refusal("repack", "other/scan.nxs", "out/scan.nxs")
    assert "already" in run(CLI, "repack", "raw/scan.nxs", "out/scan.nxs").stderr
    assert not any(errors("out/scan.nxs"))


def test_nothing_is_written_for_a_wrong_rule_or_a_damaged_data_file():
    write()
    assert "applies to no dataset" in refusal("repack", "raw/scan.nxs", "a.nxs", "--rule", "x=lz4")
    Path("raw/sub/f_1.h5").write_bytes(b"not this")
    assert "f_1.h5: it is not an HDF5" in refusal("repack", "raw/scan.nxs", "a.nxs")


def test_following_is_the_default_only_for_nexus():
    write()
    run(CLI, "repack", "raw/scan.nxs", "alone.nxs", "--no-follow")
    with h5py.File("raw/scan.nxs", "a") as master:
        del master["entry"].attrs["NX_class"]
    run(CLI, "repack", "raw/scan.nxs", "plain.h5")
    assert sorted(it.name for it in Path().glob("*.*")) == ["alone.nxs", "plain.h5"]
    run(CLI, "repack", "raw/scan.nxs", "all.h5", "--follow")
    assert not any(errors("all.h5"))
