"""The example for hdf5-metno, as docs/rust.md runs it."""

import re
from pathlib import Path

import h5py

import h5zwasm
from harness import ROOT, code_blocks, run


def test_python_reads_what_the_example_writes():
    (script,) = code_blocks("docs/rust.md", "sh")
    script = script.replace("out.h5", str(Path("out.h5").resolve()))
    output = run("sh", "-ec", f"cd {ROOT}\n{script}", timeout=590).stdout
    ratio, error = map(float, re.findall(r"\d+\.\d+", output))
    assert ratio > 4
    assert 0 < error <= 0.01
    with h5py.File("out.h5") as file:
        assert h5zwasm.spec(file["temperature"]) == "quant(abs=0.01)"
        assert abs(file["temperature"][0, 0, 0] - 260) <= 0.01
