"""These tests use what `./dev package` has made."""

import zipfile

import pytest

import js_rig
from harness import ROOT
from netcdf_rig import wheels


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    return js_rig.install(tmp_path_factory.mktemp("npm") / "site")


@pytest.fixture(params=["node", "browser"])
def js(site, request):
    return js_rig.Script(site, request.param)


@pytest.fixture
def node(site):
    return js_rig.Script(site, "node")


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """The unpacked wheel, which has the entry points that a checkout lacks."""
    folder = tmp_path_factory.mktemp("wheel")
    with zipfile.ZipFile(*(ROOT / "dist" / "packages").glob("*-manylinux*_x86_64.whl")) as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture
def beside_zarr(wheel):
    """Runs Python code that has zarr, its neighbours and our wheel."""
    return lambda code, prelude="", **options: wheels(code, prelude, PYTHONPATH=wheel, **options)
