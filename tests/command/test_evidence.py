"""The statistics of `verify --against`, and its page in a real browser."""

import json
import re
from pathlib import Path

import h5py
import numpy as np
import pytest

import h5zwasm  # noqa: F401
from harness import CLI, field, read, real_array, run, write
from js_rig import chromium

NAME = "<img src=x onerror=\"document.title='hit'\"> & co"


def shown(page):
    """The page as a browser has it, once any script has run."""
    options = ("--headless", "--no-sandbox", f"--user-data-dir={Path.cwd()}/profile", "--dump-dom")
    return run(chromium(), *options, Path(page).resolve().as_uri()).stdout


@pytest.mark.parametrize(("factor", "offset"), [(1, 0), (-0.5, 8)])
def test_statistics_are_those_of_numpy(factor, offset):
    data = real_array("wind_zonal_f32")[0][:3]
    data[0, :5], data[1, :9] = -999, np.nan
    with h5py.File("in.h5", "w") as file:
        dataset = file.create_dataset("data", data=data, fillvalue=-999)
        dataset.attrs.update(scale_factor=float(factor), add_offset=float(offset))
    run(CLI, "repack", "in.h5", "out.h5", "--rule", "data=quant(abs=0.5)")
    (found,) = json.loads(run(CLI, "verify", "out.h5", "--against=in.h5", "--json").stdout)[
        "datasets"
    ]
    old, new = (it[data > -999].astype("f8") * factor + offset for it in (data, read("out.h5")))
    assert found["bias"] == pytest.approx((new - old).mean())
    assert found["max_relative_error"] == pytest.approx(
        abs(new[old != 0] / old[old != 0] - 1).max()
    )
    for side, values in ("before", old), ("after", new):
        assert found[side] == {"min": values.min(), "max": values.max(), "zeros": sum(values == 0)}
    assert (
        f" {old.max():.6g} to {new.max():.6g} "
        in run(CLI, "verify", "out.h5", "--against=in.h5").stdout
    )


def test_the_page_of_a_folder_needs_nothing_else_and_keeps_names_as_text():
    Path("in").mkdir()
    wind = real_array("wind_zonal_f32")[0][:3]
    odd = {"line": wind.ravel(), "thin": wind.reshape(-1, 3), "huge": wind.astype("f8") * 1e305}
    with h5py.File("in/<b>.h5", "w") as file:
        file.update({NAME: wind, "counts": field((99, 99), "i4"), **odd})
    write("in/other.h5", wind, None)
    run(CLI, "repack", "in", "out", "--spec", "quant(rel=0.01)")
    result = run(CLI, "verify", "out", "--against", "in", "--report", "page.html")
    assert result.stderr == ""
    page = shown("page.html")
    assert "<title>Verification of out</title>" in page
    assert "Every guarantee holds." in page
    assert "<h2>&lt;b&gt;.h5</h2>" in page
    assert "<h3>/&lt;img src=x onerror=" in page
    assert page.count("<svg") == page.count('<img src="data:image/png') == page.count("<img") == 10
    assert page.count('<td class="good">yes</td>') == 6
    assert not re.search(
        r"<script|<link|href=|NaN|" + re.escape(str(Path.cwd())), re.sub('src=".*?"', "", page)
    )


def test_the_page_says_what_has_not_held():
    data = field((99, 99)) / 7
    write("in.h5", data, None)
    run(CLI, "repack", "in.h5", "out.h5", "--spec", "quant(abs=0.1)")
    data[5, 5] += 1
    write("in.h5", data, None)
    run(CLI, "verify", "out.h5", "--against", "in.h5", "--report", "page.html", status=3)
    page = Path("page.html").read_text()
    assert "It has 1 fault." in page
    assert '<td>0.1, keeps 0</td><td class="bad">no</td>' in page
    assert "1 value missed its bound of 0.1" in page
    assert (
        ".html"
        in run(CLI, "verify", "out.h5", "--against=in.h5", "--report=in.h5", status=2).stderr
    )
