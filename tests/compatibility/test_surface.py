"""A program that was written against a release keeps working.

The Rust items are held by hdf5-filter/tests/released_client.rs, and WIT by the golden components.
"""

import json

import pytest

import surface
from harness import GOLDEN


@pytest.fixture(params=sorted((GOLDEN / "surface").glob("*.json")), ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_text())


def test_c_symbols(released):
    assert set(released["c"]) <= set(surface.c_symbols())


def test_names_in_headers_and_sdks(released):
    current = surface.source_names()
    for folder, names in released["source"].items():
        assert set(names) <= set(current[folder]), folder


def test_python_signatures(released):
    current = surface.python_names()
    for name, parameters in released["python"].items():
        old, added = current[name][: len(parameters)], current[name][len(parameters) :]
        assert old == parameters, name
        assert all("=" in parameter for parameter in added), name


def test_flags(released):
    current = surface.flags()
    for command, flags in released["flags"].items():
        assert set(flags) <= set(current[command]), command
