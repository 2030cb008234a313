"""The recipes of docs/other-programs.md. docs/testing.md says how to get the programs."""

import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import h5zwasm
from harness import CLI, WHEELS_PYTHON, code_blocks, python, run
from netcdf_rig import XARRAY, wheels

PAGE = "docs/other-programs.md"


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


@pytest.fixture
def values():
    wheels('h5zwasm.to_netcdf(ds, "in.nc", "quant(abs=0.1)", unlimited_dims=["time"])', XARRAY)
    with h5py.File("in.nc") as file:
        return file["t"][...]


def test_pandas_in_either_order():
    options = {"program": (WHEELS_PYTHON,), "prelude": "", "HDF5_PLUGIN_PATH": None}
    path = f"{CLI.parent}{os.pathsep}{os.environ['PATH']}"
    assert "99999  99999" in python(*code_blocks(PAGE, "python"), PATH=path, **options).stdout
    for at, order in enumerate(["h5zwasm, tables", "tables, h5zwasm"]):
        code = f"""
            import {order}, pandas
            pandas.DataFrame({{"x": [7]}}).to_hdf("in.h5", key="events", append=True)
            print(pandas.read_hdf("in.h5", "events").x.sum() - sum(range(100_000)))
        """
        assert int(python(code, **options).stdout) == 7 * (at + 1)
    with h5py.File("in.h5") as file:
        table, masks = file["events/table"], []
        table.id.chunk_iter(lambda chunk: masks.append(chunk.filter_mask))
        assert (h5zwasm.spec(table), set(masks)) == ("auto", {0})


def test_garbled_parameters_name_the_remedy_for_nco():
    code = """
        file = h5py.File("a.h5", "w")
        file.create_dataset("a", (9,), "u1", compression=42617, compression_opts=(1152,))
    """
    assert "NCO garbles them" in python(code, status=1).stderr


def test_nco(values):
    need("ncks")
    assert "--cmp=none" in run("ncks", "in.nc", "out.nc", status=1).stderr
    run("sh", "-ec", code_blocks(PAGE, "sh")[0])
    with h5py.File("part.nc") as part, h5py.File("mean.nc") as mean:
        assert np.array_equal(part["t"], values[:4])
        assert np.allclose(mean["t"][0], values.mean(0), rtol=1e-12)


def test_cdo(values):
    need("cdo")
    run("sh", "-ec", code_blocks(PAGE, "sh")[1])
    with h5py.File("mean.nc") as mean:
        assert np.allclose(mean["t"][0], values.mean(0), rtol=1e-12)


@pytest.mark.parametrize(("block", "count"), [(0, 2), (1, 1)])
def test_r(values, block, count):
    need("Rscript")
    Path("recipe.r").write_text(code_blocks(PAGE, "r")[block])
    means = [float(line.split()[1]) for line in run("Rscript", "recipe.r").stdout.splitlines()]
    assert means == pytest.approx([values.mean()] * count, abs=1e-4)
