"""One table of variables, on which `repack`, `tune`, `verify`, `to_netcdf` and `set_filter` agree.

It runs as a script, in the Python that has netCDF4 and xarray. It takes the command and a spec.
"""

import json
import logging
import shlex
import subprocess
import sys
from typing import NamedTuple

import h5py
import netCDF4
import numpy as np
import xarray

import h5zwasm

BOUND = 0.05
Y, X = np.mgrid[:60, :80]
WAVE = (np.sin(X / 9) * np.cos(Y / 7) * 3 + np.sin(X * Y) / 9).astype("f4")
LAND = (X - 40) ** 2 + (Y - 30) ** 2 < 200
COORDINATE, FLAGS, INDEX = "it is a coordinate", "it holds flags", "it is part of an index"
LIKE_AXIS = "it is sorted or evenly spaced, like an axis"
LIKE_FLAGS = "it holds only a few whole numbers, like flags"


class Case(NamedTuple):
    name: str
    # Why it stays exact, or else None.
    reason: object
    attributes: dict = {}  # noqa: RUF012 (no case is changed)
    values: np.ndarray = WAVE
    # Stored values that stay exact, and that no other value reaches or crosses.
    marks: tuple = ()


def masked(*fills):
    return np.where(LAND, np.float32(fills)[X % len(fills)], WAVE)


LISTINGS = {
    "coordinates": "a1",
    "face_coordinates": "a2 a3",
    "edge_coordinates": "a4",
    "cell_measures": "area: a5",
    "grid_mapping": "crs: a6 a7",
    "coordinate_interpolation": "a8: bi_linear",
    "formula_terms": "sigma: a9",
    "climatology": "a10",
}
FILL, DEFAULT = "_FillValue", float(np.float32(9.96921e36))
CASES = [
    Case("plain", None, LISTINGS, marks=(0,)),
    Case("rain", None, {}, np.maximum(WAVE, 0) ** 4, (0,)),
    Case("ice", None, {"valid_range": np.float32([0, 1])}, WAVE.clip(0, 1), (0, 1)),
    Case("capped", None, {"valid_max": np.float32(0.99)}, WAVE.clip(None, 0.99), (0.99,)),
    Case(
        "two_fills", None, {FILL: -2.2, "missing_value": [-999.9, 1.1]}, masked(-2.2, -999.9, 1.1)
    ),
    Case("text_fill", None, {"missing_value": "-99.9"}, masked(-99.9), (-99.9,)),
    Case("default_fill", None, {}, masked(DEFAULT), (DEFAULT,)),
    Case("leaf_area_index", None),
    Case("long_wave", None, {"units": "degrees_C", "positive": "down"}),
    Case("counts", None, {}, np.round(WAVE * 999) + np.float32(1e4)),
    Case("falls_with_height", None, {}, np.stack([WAVE - 9 * it for it in range(9)])),
    *(Case(f"a{number}", COORDINATE) for number in range(1, 11)),
    *(Case(it, COORDINATE) for it in ("lat2d", "grid_center_lat", "lonCell", "XLONG", "lev_bnds")),
    Case("east", COORDINATE, {"standard_name": "projection_x_coordinate"}),
    Case("rotated", COORDINATE, {"standard_name": "grid_latitude"}),
    Case("north", COORDINATE, {"units": "degrees_N"}),
    Case("level", COORDINATE, {"axis": "Z"}),
    Case("when", "it holds times", {"units": "days since 2000-01-01"}),
    Case("cover", FLAGS, {"flag_meanings": "crop wood"}),
    Case("indptr", INDEX),
    Case("station_of", INDEX, {"instance_dimension": "station"}),
    Case("whole", "it isn't floating-point", {}, (WAVE * 999).astype("i2")),
    Case("sorted", LIKE_AXIS, {}, np.sort(np.resize(WAVE, 400_000) + 1e-7 * np.arange(400_000))),
    Case("falling", LIKE_AXIS, {}, -np.geomspace(1, 9, 5000)),
    Case("wrapping", LIKE_AXIS, {}, (200 + np.arange(5000) * 0.0713) % 360),
    Case("mesh", LIKE_AXIS, {}, np.float32(X * 0.013)),
    Case("curved", LIKE_AXIS, {}, np.float32(Y * 0.31 + np.sin(X / 9))),
    Case("broadcast", LIKE_AXIS, {}, np.float32([Y * Y * 0.013] * 3)),
    Case("classes", LIKE_FLAGS, {}, np.float32([10, 11, 61, np.nan])[X * Y % 4]),
    Case("masked_classes", LIKE_FLAGS, {FILL: -0.5}, np.where(LAND, -0.5, np.round(WAVE) + 61)),
]


def dimensions(case):
    return [f"n{extent}" for extent in case.values.shape]


def write_with_netcdf4(path, spec=None):
    with netCDF4.Dataset(path, "w") as file:
        for case in CASES:
            for name in set(dimensions(case)) - set(file.dimensions):
                file.createDimension(name, int(name[1:]))
            attributes = dict(case.attributes)
            options = {"fill_value": attributes.pop(FILL, None), "chunksizes": case.values.shape}
            variable = file.createVariable(
                case.name, case.values.dtype, dimensions(case), **options
            )
            variable.set_auto_maskandscale(False)
            variable.setncatts(attributes)
            # To `set_filter`, every variable is named.
            if spec and not case.reason:
                h5zwasm.set_filter(variable, spec)
            variable[:] = case.values


def write_with_xarray(path, spec):
    """Returns the reasons that are logged."""
    ds = xarray.Dataset({it.name: (dimensions(it), it.values, it.attributes) for it in CASES})
    encoding = {it.name: {FILL: None} for it in CASES if FILL not in it.attributes}
    lines, handler = [], logging.Handler()
    handler.emit = lambda record: lines.append(record.getMessage())
    logging.getLogger("h5zwasm").addHandler(handler)
    logging.getLogger("h5zwasm").setLevel("INFO")
    h5zwasm.to_netcdf(ds, path, spec, encoding=encoding)
    return {line.split("'")[1]: line.partition(", as ")[2] for line in lines}


def command(*arguments, status=0):
    result = subprocess.run([sys.argv[1], *arguments], capture_output=True, text=True)
    assert result.returncode == status, (arguments, result.stdout, result.stderr)
    return result.stdout


def report(*arguments):
    return {it["path"][1:]: it for it in json.loads(command(*arguments, "--json"))["datasets"]}


def check_values(path):
    """Returns the specs of the lossy variables."""
    with h5py.File(path) as file:
        for case in CASES:
            old, new = case.values, file[case.name][...]
            # zfp has no need to change whole numbers.
            is_exact = old.tobytes() == new.tobytes()
            assert is_exact == bool(case.reason) or case.name == "counts", (path, case.name)
            if not case.reason:
                assert np.abs(new - old).max() <= BOUND, (path, case.name)
                for mark in np.float32(case.marks):
                    assert (np.sign(new - mark) == np.sign(old - mark)).all(), (path, case.name)
                fills = np.float32([-2.2, -999.9, 1.1] * (FILL in case.attributes))
                assert (np.isin(new, fills) == np.isin(old, fills)).all(), (path, case.name)
        return {it.name: h5zwasm.spec(file[it.name]) for it in CASES if not it.reason}


def check_tune():
    for case in CASES:
        with h5py.File("one.h5", "w") as one:
            one.attrs.update(LISTINGS, _NCProperties="version=2")
            one.create_dataset(case.name, data=case.values).attrs.update(case.attributes)
        entry = report("tune", "one.h5", f"--abs={BOUND}")[case.name]
        assert entry["note"] == (case.reason and f"lossless, as {case.reason}"), case.name
        assert (entry["trials"][0]["max_error"] is None) == bool(case.reason), case.name
    # Its figures are those of the spec that `repack` then stores.
    advice = command("tune", "in.nc", "default_fill", "--psnr=50").splitlines()[-1]
    command(*shlex.split(advice)[1:], "--spec=keep")
    assert 50 <= report("verify", "OUT", "--against=in.nc")["default_fill"]["psnr"] < 51.5


def check_verify():
    """A copy that ignores the conventions is found out, where they ask more than its spec."""
    with h5py.File("in.nc") as old, h5py.File("re.nc", "a") as new:
        for case in CASES[2:7]:
            data, attributes = old[case.name][...], dict(old[case.name].attrs)
            del new[case.name]
            moved = np.where(np.abs(data) < 1e30, data + np.float32(0.04), np.nextafter(data, 0))
            new.create_dataset(case.name, data=moved, **h5zwasm.filter("quant(abs=0.02)"))
            new[case.name].attrs.update({key: attributes[key] for key in case.attributes})
    found = json.loads(command("verify", "re.nc", "--against=in.nc", "--json", status=3))[
        "findings"
    ]
    causes = ("valid range", "fill value")
    paths = {it["path"][1:] for it in found if it["cause"].endswith(causes)}
    assert paths == {case.name for case in CASES[2:7]}, found


def main(spec):
    write_with_netcdf4("in.nc")
    write_with_netcdf4("set.nc", spec)
    logged, repacked = (
        write_with_xarray("xr.nc", spec),
        report("repack", "in.nc", "re.nc", "--spec", spec),
    )
    for case in CASES:
        assert repacked[case.name]["notes"] == [f"lossless, as {case.reason}"] * bool(
            case.reason
        ), case
        assert logged.get(case.name) == (None if case.reason == COORDINATE else case.reason), case
    assert check_values("re.nc") == check_values("xr.nc") == check_values("set.nc")
    for path in "re.nc", "set.nc":
        command("verify", path, "--against=in.nc")
    if spec.startswith("quant"):
        check_tune()
        check_verify()


if __name__ == "__main__":
    main(sys.argv[2])
