"""`verify --against` holds a file to all that its specs promise, wherever its values lie."""

import os
import shutil

import h5py
import numpy as np
import pytest

import h5zwasm
from harness import CLI, run, write
from whole_files import report, wavy

DATA = wavy((64, 300)) + np.float32(0.001)
BEST = "best(a=[quant(abs=0.1)],b=[zfp(abs=0.2)])"


def nudged(by):
    """The data with one value moved."""
    data = DATA.copy()
    data[40, 7] += by
    return data


@pytest.mark.parametrize(
    ("spec", "bound", "words", "bad", "cause"),
    [
        (
            "quant(pw_rel=0.01)",
            {"pw_rel": 0.01},
            "0.01 of each value",
            DATA * 1.02,
            "of each value",
        ),
        (
            "quant(digits=2)",
            {"digits": 2},
            "2 digits",
            nudged(1),
            "1 value missed its bound of 2 d",
        ),
        ("zfp(abs=0.1,pw_rel=0.1)", {"abs": 0.1, "pw_rel": 0.1}, "0.1 or 0.1 of", -DATA, "missed"),
        ("quant(abs=0.5,threshold=3)", {"abs": 0.5}, "0.5, keeps 3", DATA + 0.1, "threshold of 3"),
        ("quant(abs=0.5,fill=0.001)", {"abs": 0.5}, "0.5", DATA + 0.01, "a fill value"),
        ("quant(rel=0.01)", {"rel": 0.01}, "0.01 of the range", nudged(1), "of the range"),
        ("bitround(bits=6)|auto", {"bits": 6}, "6 bits", nudged(0.5), "1 value missed"),
        ("opt(psnr=60)", {"psnr": 60}, "PSNR 60 dB", nudged(9), "1 chunk missed its bound of PSNR"),
        ("opt(ks=0.5)", {"ks": 0.5}, "KS p-value 0.5", np.round(DATA / 4) * 4, "2 chunks missed"),
        (BEST, {"any_of": [{"abs": 0.1}, {"abs": 0.2}]}, "0.1 or 0.2", nudged(0.5), "its children"),
        (
            "best(a=[opt(psnr=70)],b=[lz4])",
            {"any_of": [{"psnr": 70}, {"abs": 0}]},
            "PSNR 70 dB",
            nudged(9),
            "its children",
        ),
        (
            "opt(ratio=12,vary=level,a=[quant(abs=0.1)])",
            {"any_of": [{"abs": 0.1}, {"abs": 0}]},
            "0.1",
            nudged(1),
            "its children",
        ),
    ],
)
def test_each_promise_is_shown_and_checked(spec, bound, words, bad, cause):
    write("old.h5", DATA, None)
    for path, data in ("good.h5", DATA), ("bad.h5", bad):
        write(path, data, (32, 300), **h5zwasm.filter(spec))
    assert report("inspect", "good.h5")["datasets"]["/data"]["bound"] == bound
    assert f"  {words}" in run(CLI, "inspect", "good.h5").stdout
    entry = report("verify", "good.h5", "--against=old.h5")["datasets"]["/data"]
    assert entry["bounded"]
    assert entry["max_error"] > 0
    assert cause in run(CLI, "verify", "bad.h5", "--against=old.h5", status=3).stdout


def test_rel_is_held_to_each_chunk_s_own_range():
    data = np.concatenate([DATA[:32], DATA[32:] / 1000])
    write("old.h5", data, None)
    write("new.h5", np.round(data, 1), (32, 300), **h5zwasm.filter("quant(rel=0.01)"))
    assert "of the range" in run(CLI, "verify", "new.h5", "--against=old.h5", status=3).stdout


def write_archive(folder, data, **options):
    """A master file that leads to three others, of which one leads back."""
    os.mkdir(folder)
    for name in "virtual-0", "virtual-1", "linked":
        write(f"{folder}/{name}.h5", data, (32, 300), **options)
    with h5py.File(f"{folder}/linked.h5", "a") as file:
        file["back"] = h5py.ExternalLink("master.h5", "/")
    with h5py.File(f"{folder}/master.h5", "w") as file:
        file["link"] = h5py.ExternalLink("linked.h5", "/")
        layout = h5py.VirtualLayout(data.shape, "f4")
        layout[...] = h5py.VirtualSource("virtual-0.h5", "data", data.shape)
        file.create_virtual_dataset("virtual", layout)
        rows = h5py.h5s.create_simple((0, 300), (h5py.h5s.UNLIMITED, 300))
        rows.select_hyperslab((0, 0), (h5py.h5s.UNLIMITED, 1), (64, 1), data.shape)
        creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        creation.set_virtual(rows, b"virtual-%b.h5", b"data", h5py.h5s.create_simple(data.shape))
        h5py.h5d.create(file.id, b"numbered", h5py.h5t.IEEE_F32LE, rows, dcpl=creation)


@pytest.mark.parametrize("name", ["virtual-0", "virtual-1", "linked"])
@pytest.mark.parametrize("folder", [".", "old"])
def test_virtual_datasets_and_external_links_are_followed(name, folder, monkeypatch):
    write_archive("old", DATA)
    write_archive("new", DATA, **h5zwasm.filter("quant(abs=0.1)"))
    new, old, part = map(os.path.abspath, ["new/master.h5", "old/master.h5", f"new/{name}.h5"])
    monkeypatch.chdir(folder)
    entry = report("verify", new, "--against", old)["datasets"][f"{name}.h5:/data"]
    assert 0.05 < entry["max_error"] <= 0.1

    with h5py.File(part, "a") as file:
        file["data"][3, 3] += 1
    output = run(CLI, "verify", new, "--against", old, status=3).stdout
    assert f"{name}.h5:/data: 1 value missed its bound" in output
    os.remove(part)
    assert "only the original has" in run(CLI, "verify", new, "--against", old, status=3).stdout


def test_what_neither_file_has_is_not_called_exact():
    write_archive("old", DATA)
    os.remove("old/linked.h5")
    shutil.copytree("old", "new")
    arguments = CLI, "verify", "new/master.h5", "--against=old/master.h5"
    output = run(*arguments).stdout
    assert "lead nowhere in either file: /link" in output
    assert "exact" not in output
    for folder in "old", "new":
        os.remove(f"{folder}/virtual-0.h5")
    assert "unchecked: /virtual" in run(*arguments, status=1).stdout


def test_a_virtual_dataset_s_own_missing_values_are_checked():
    data = np.where(DATA > 5, -999.03, DATA).astype("f4")
    for path, spec in (
        ("old", "lz4"),
        ("good", "quant(abs=0.07,fill=-999.03)"),
        ("bad", "quant(abs=0.07)"),
    ):
        with h5py.File(f"{path}.h5", "w") as file:
            file.create_dataset("source", data=data, **h5zwasm.filter(spec))
            layout = h5py.VirtualLayout(data.shape, "f4")
            layout[:] = h5py.VirtualSource(".", "source", data.shape)
            file.create_virtual_dataset("view", layout).attrs["missing_value"] = np.float32(-999.03)
    run(CLI, "verify", "good.h5", "--against=old.h5")
    assert "a fill value" in run(CLI, "verify", "bad.h5", "--against=old.h5", status=3).stdout


def test_inspect_shows_all_digits_of_a_threshold():
    write("a.h5", DATA, (32, 300), **h5zwasm.filter("quant(abs=0.5,threshold=273.15)"))
    assert "keeps 273.15" in run(CLI, "inspect", "a.h5").stdout
