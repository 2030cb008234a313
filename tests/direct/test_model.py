"""Seeded sequences of ordinary and direct calls give what a numpy array gives."""

import sys

import pytest

from harness import ROOT, WHEELS_PYTHON, run


@pytest.mark.parametrize("filters", ["plugins", "bare"])
@pytest.mark.parametrize(
    ("program", "first"), [(sys.executable, 0), (WHEELS_PYTHON, 1000)], ids=["1.14", "2.0"]
)
def test_random_sequences(program, first, filters):
    script = ROOT / "tests" / "support" / "model_cases.py"
    result = run(program, script, first, 300, filters, PYTHONPATH=ROOT / "python", timeout=500)
    assert not result.stderr
