"""The `h5zwasm` command and `./dev`."""

import re
import shlex
import shutil

import h5py
import numpy as np
import pytest

import h5zwasm
from harness import CLI, PLUGIN, ROOT, code_blocks, field, python, run


def test_list(guests):
    shutil.copy(PLUGIN / "deflate.wasm", guests / "lz4.wasm")
    (guests / "bad.wasm").write_text("hello")
    (guests / "my codec.wasm").touch()
    output = run(CLI, "list", HDF5_PLUGIN_PATH=None).stdout
    sections = {section.split()[0].rstrip(":"): section for section in output.split("\n\n")}
    assert "an integer from -50 to 22, default 3" in sections["zstd"]
    assert f"from {PLUGIN}/zstd.wasm (trusted)" in sections["zstd"]
    assert f"from {guests}/lz4.wasm (untrusted" in sections["lz4"]
    assert f"hides {PLUGIN}/lz4.wasm" in sections["lz4"]
    assert "not a WebAssembly file" in sections["bad"]
    assert "rename it" in sections["my"]
    assert "\x1b" not in sections["faulty"]


def test_cd_values_are_those_of_the_package():
    words = h5zwasm.filter("shuffle|zstd(level=3)")["compression_opts"]
    numbers = ",".join(map(str, words))
    output = run(CLI, "cd-values", "Shuffle | zstd(level=3)").stdout
    assert f"cd_values: {numbers}\n" in output
    assert f"h5repack -f UD=42617,1,{len(words)},{numbers}\n" in output
    assert f"nccopy -F '*,42617,{numbers}'\n" in output


def test_cd_values_refuses_a_wrong_spec():
    result = run(CLI, "cd-values", "zstd(level=99)", status=1)
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert "from -50 to 22" in result.stderr


def test_cd_values_warns_of_a_spec_too_long_for_h5repack():
    assert "h5repack" in run(CLI, "cd-values", "|".join(["bitshuffle"] * 9)).stderr


def test_demo_on_sample_data():
    output = run(ROOT / "dev", "demo", timeout=590).stdout
    ratios = dict(re.findall(r"^(\S.*?) +[\d,]+ +(\d+\.\d\d) ", output, re.MULTILINE))
    rows = "shuffle + gzip 4", "auto", "quant, to 0.01% of range", "quant, to 1% of range"
    assert all(float(ratios[a]) < float(ratios[b]) for a, b in zip(rows, rows[1:]))
    assert "bit for bit" in output


def test_demo_on_a_given_file():
    with h5py.File("my data.h5", "w") as file:
        file["group/field"] = field((700, 900))
        file["table"] = np.zeros(9, np.dtype([("a", "u1"), ("b", "f8")], align=True))
        file["scalar"], file["text"], file["none"] = 1, ["a", "b"], h5py.Empty("f4")
    output = run(ROOT / "dev", "demo", "my data.h5").stdout
    assert "2 datasets, 2,520,144 bytes" in output
    assert output.count("Leaving out") == 3


def test_demo_keeps_missing_values_exact():
    gaps = field((300, 400))
    gaps[::7], gaps[1::7], gaps[2, :9] = np.nan, -9999, np.inf
    with h5py.File("gaps.h5", "w") as file:
        file.create_dataset("gaps", data=gaps.astype(">f8"), fillvalue=-9999)
        file["flat"], file["void"], file["vast"] = np.ones(99), [np.nan] * 9, [1e308, -1e308]
    assert "quant, to 1% of range" in run(ROOT / "dev", "demo", "gaps.h5").stdout


@pytest.mark.parametrize(
    ("name", "cause"), [("none.h5", "there is no file"), (__file__, "not an HDF5 file")]
)
def test_demo_names_a_bad_file(name, cause):
    assert cause in run(ROOT / "dev", "demo", name, status=1).stderr


def test_dev_says_how_to_get_micromamba(tmp_path):
    shutil.copytree(ROOT / "tools", tmp_path / "tools")
    for name in ("dev", "environment.yml", "Cargo.toml"):
        shutil.copy(ROOT / name, tmp_path / name)
    for name in ("bash", "dirname", "grep", "mkdir", "readlink", "uname"):
        (tmp_path / name).symlink_to(shutil.which(name))
    result = run(tmp_path / "dev", "demo", status=1, PATH=tmp_path, MAMBA_EXE=None, CONDA_EXE=None)
    assert "micro.mamba.pm/install.sh" in result.stderr


def test_the_readme_example():
    python(code_blocks("README.md", "python")[0], prelude="")
    with h5py.File("out.h5") as file:
        assert file["t"].id.get_storage_size() < file["t"].nbytes / 10


@pytest.mark.parametrize(
    "page", [f"docs/{it}.md" for it in ("accidents", "direct", "lossy", "resources")]
)
def test_the_examples_in_the_manual(page):
    (example,) = code_blocks(page, "python")
    assert "assert" in example
    assert python(example, prelude="").stderr == ""


def test_the_tree_in_the_manual():
    command, *lines = code_blocks("docs/resources.md", "console")[0].splitlines()
    assert run(CLI, *shlex.split(command)[2:]).stdout.splitlines() == lines


def test_the_numbers_in_the_manual():
    numbers = ", ".join(map(str, h5zwasm.filter("shuffle|zstd")["compression_opts"]))
    assert "{" + numbers + "}" in code_blocks("docs/using.md", "c")[0]
