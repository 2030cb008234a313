"""The manual's walk-through, on real files. netCDF4-python, xarray and ncdump judge the result."""

import os
import re
import shlex
from pathlib import Path

import pytest

from harness import CLI, PLUGIN, WHEELS_PYTHON, code_blocks, python, run

FERRET = Path("/usr/share/ferret-vis/data")
CONFIRM = """
import collections, pathlib, netCDF4, numpy as np, xarray
seen = collections.Counter()
for path in pathlib.Path("runs").iterdir():
    ds = xarray.open_dataset(f"archive/{path.name}", decode_times=False, engine="netcdf4")
    copy = netCDF4.Dataset(f"archive/{path.name}")
    for name, variable in netCDF4.Dataset(path).variables.items():
        old, new = (np.ma.filled(it[...].astype("f8"), np.nan) for it in (variable, copy[name]))
        assert np.array_equal(ds[name], new, equal_nan=True)
        assert np.array_equal(np.sign(old), np.sign(new), equal_nan=True)
        units = getattr(variable, "units", "").upper()
        if variable.ndim == 1:
            kind, bound = "exact", 0
        elif units == "DEG C" or name == "TEMP":
            kind, bound = "abs", 0.05
        elif units in ("G/KG", "GR/KG") or name.endswith("SPD"):
            kind, bound = "pw_rel", 0.01 * np.abs(old)
        else:
            with np.errstate(divide="ignore"):
                kind, bound = "digits", 0.5 * 10 ** (np.floor(np.log10(np.abs(old))) - 2)
            assert getattr(copy[name], "quantization_nsd", 3) == 3
        assert not (np.abs(new - old) > bound * (1 + 1e-12)).any(), (path, name)
        seen[kind] += "h5zwasm_guarantee" in ds[name].attrs
assert seen["exact"] == 0 and min(seen[it] for it in ("abs", "pw_rel", "digits")) >= 5, seen
"""

pytestmark = pytest.mark.toolchain


def header(path):
    text = run("ncdump", "-h", path).stdout
    # Between the two formats, ncdump differs in where it breaks a line.
    text = re.sub(r'\\n",\n\s+"', r"\\n", text)
    text = re.sub(r"(\\n)?20\d\d-[\dT:-]+Z: h5zwasm [^\"]*", "", text)
    ours = re.compile(r'h5zwasm_|quantization|:history = "" ;|^$|// global')
    return [line for line in text.splitlines() if not ours.search(line)]


@pytest.mark.parametrize(("form", "megabytes"), [([], 13), (["--to", "gzip"], 19)])
def test_the_whole_job(form, megabytes):
    if not FERRET.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("install Debian's ferret-datasets")
    Path("runs").symlink_to(FERRET)
    Path("rules.toml").write_text(code_blocks("docs/folders.md", "toml")[0])
    for line in code_blocks("docs/folders.md", "sh")[0].splitlines()[2 if form else 0 :]:
        _, *arguments = shlex.split(line, comments=True)
        assert run(CLI, *arguments, *form * (arguments[0] == "repack")).stderr == ""
    assert "Every guarantee holds" in Path("report.html").read_text()
    assert sum(it.stat().st_size for it in Path("archive").iterdir()) < megabytes * 1e6
    python(CONFIRM, prelude="", program=(WHEELS_PYTHON,), HDF5_PLUGIN_PATH=None if form else PLUGIN)
    for path in FERRET.iterdir():
        assert header(path) == header(Path("archive", path.name))
