"""Rules by attributes, rules in a file, and merging small chunks."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest

import h5zwasm  # noqa: F401
from harness import CLI, assert_same, code_blocks, field, read, run, write

RULES = code_blocks("docs/folders.md", "toml")[1]
VARIABLES = {
    "t2m": {"standard_name": "air_temperature", "units": "K"},
    "sst": {"standard_name": np.bytes_("sea_surface_temperature "), "units": np.bytes_("K")},
    "skin": {"standard_name": "surface_temperature", "units": "degF"},
    "rain_total": {"units": "kg m**-2"},
    "wind": {},
}


@pytest.fixture(autouse=True)
def _source():
    with h5py.File("in.h5", "w") as file:
        for name, attributes in VARIABLES.items():
            data = 5 + np.sin(np.arange(12_000).reshape(60, 200) / 90)
            file.create_dataset(name, data=data, chunks=(1, 200)).attrs.update(attributes)


def repack(*arguments, source="in.h5"):
    return json.loads(run(CLI, "repack", source, "out.h5", "--force", "--json", *arguments).stdout)


def specs(*arguments):
    datasets = repack(*arguments)["datasets"]
    return {it["path"][1:]: it["spec"].partition(",")[0].rstrip(")") for it in datasets}


def test_rules_go_by_attributes():
    rules = "standard_name:air_*=lz4", "units:K=zstd", "units:kg m**-2=pco"
    assert specs(*(f"--rule={it}" for it in rules)) == {
        **{"t2m": "lz4", "sst": "zstd", "skin": "auto", "rain_total": "pco", "wind": "auto"}
    }
    result = run(CLI, "repack", "in.h5", "b.h5", "--rule", "units:k=lz4", status=1)
    assert "--rule 'units:k=lz4' applies to no dataset" in result.stderr


@pytest.mark.parametrize(
    "saved",
    [RULES, "\ufeff" + RULES.replace("\n", "\r\n"), RULES.replace("quant(", "Quant( ").rstrip()],
    ids=["plain", "from Windows", "other letters"],
)
def test_the_file_of_the_manual(saved):
    Path("rules.toml").write_bytes(saved.encode())
    assert specs("--rules", "rules.toml") == {
        **dict.fromkeys(["t2m", "sst"], "quant(abs=0.05"),
        **dict.fromkeys(["skin", "wind"], "quant(digits=3"),
        "rain_total": "quant(pw_rel=0.01",
    }
    with h5py.File("out.h5") as file:
        assert file["wind"].chunks == (60, 200)
    run(CLI, "verify", "out.h5", "--against", "in.h5")


def test_a_rule_of_a_file_that_does_nothing_gets_a_warning():
    Path("rules.toml").write_text('\n[[rule]]\nname = "Wind"\nspec = "auto"')
    result = run(CLI, "repack", "in.h5", "out.h5", "--rules", "rules.toml")
    assert "the rule at rules.toml, line 2, has applied to no dataset" in result.stderr


def test_the_command_line_goes_first():
    Path("rules.toml").write_text(RULES)
    found = specs("--rules", "rules.toml", "--rule", "sst=lz4", "--spec", "zstd")
    assert [found[it] for it in ("sst", "t2m", "wind")] == ["lz4", "quant(abs=0.05", "zstd"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('\n[[rule]]\nunit = "K"', "line 3: unknown field `unit`"),
        ('[[rule]]\r\nunits = "K"\r\n\r\nspec = "quant(abz=1)"', "line 4: `quant` has no option"),
        ('spec = "lz4"\n\n[[rule]]\nspec = "zstd"', "line 3: a rule needs `name`"),
        ('[[rule]]\nname = "a"', "line 1: a rule needs `spec` or `chunks`"),
        ('# Ours\nchunks = "big"', "line 2: `big` is neither"),
        ("\nspec = quant(abs=1)", "line 2: "),
        ('spec = "lz4"'.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_mistake_is_named_with_its_line(text, cause):
    Path("rules.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    result = run(CLI, "repack", "in.h5", "out.h5", "--rules", "rules.toml", status=1)
    assert cause in result.stderr
    assert "rules.toml" in result.stderr
    assert not Path("out.h5").exists()


@pytest.mark.parametrize("chunks", [(1, 3), (1, 60)], ids=["left unfiltered", "filtered"])
def test_small_chunks_are_pointed_out_and_merged(chunks):
    data = field((2000, 60))[:, : chunks[1]]
    write("small.h5", data, chunks, maxshape=(None, chunks[1]))
    assert "--chunks auto" in run(CLI, "repack", "small.h5", "out.h5").stdout
    before = Path("out.h5").stat().st_size
    done = repack("--chunks", "Auto", source="small.h5")
    assert not done["has_small_chunks"]
    assert done["datasets"][0]["chunk_shape"] == list(data.shape)
    assert done["output_bytes"] < before / 10
    assert_same(read("out.h5"), data)
    assert not repack("--spec", "keep", source="small.h5")["has_small_chunks"]


def test_auto_leaves_good_chunks_and_small_datasets():
    with h5py.File("good.h5", "w") as file:
        file.create_dataset("large", data=field((8, 200, 200)), chunks=(1, 200, 200))
        file["tiny"] = field((9,))
    large, tiny = repack("--chunks", "auto", source="good.h5")["datasets"]
    assert (large["chunk_shape"], tiny["chunk_shape"]) == ([1, 200, 200], None)
