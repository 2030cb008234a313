"""netCDF-3 as input. The netCDF library writes the files, and reads the copies."""

import random
import re
import struct
from pathlib import Path

import h5py
import pytest

import h5zwasm  # noqa: F401
from harness import CLI, WHEELS_PYTHON, python, run
from whole_files import refusal, report

FORMATS = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]
PRELUDE = "import h5zwasm, netCDF4, numpy as np\n"
WRITE = """
with netCDF4.Dataset("in.nc", "w", format=FORMAT) as file:
    for name, length in {"z": 3, "time": None, "y": 40, "x": 51, "unused": 9, "größe": 5}.items():
        file.createDimension(name, length)
    file.setncatts({"title": "a title", "empty": "", "b": np.int8([1, -2]), "long": "x" * 70000})
    kinds = ["i1", "i2", "i4", "f4", "f8"] + ["u1", "u2", "u4", "i8", "u8"] * ("DATA" in FORMAT)
    wave = 50 + 40 * np.sin(np.arange(7 * 40 * 51) / 99).reshape(7, 40, 51)
    for kind in kinds:
        for name, dimensions, values in (
            ("record", ("time", "y", "x"), wave),
            ("odd", ("time", "z"), wave[:, 0, :3]),
            ("fixed", ("y", "x"), wave[1]),
            ("scalar", (), 7),
        ):
            fill = 99 if name == "record" else None
            variable = file.createVariable(f"{name}_{kind}", kind, dimensions, fill_value=fill)
            variable.setncatts({"z": np.array([3, 2], kind), "a": "it", "none": np.zeros(0, kind)})
            variable[...] = np.asarray(values).astype(kind)
    file.createVariable("time", "f8", "time")[:] = np.arange(7) / 3
    file.createVariable("y", "i4", ("x", "y"))[:] = 4
    letters = np.frombuffer(b"ab\\0de" * 3, "S1").reshape(3, 5)
    file.createVariable("z", "S1", ("z", "größe"))[:] = letters
    file.createVariable("square", "f4", ("x", "x"))
"""
COMPARE = """
def contents(path):
    def attributes(item):
        values = ((name, np.asarray(item.getncattr(name))) for name in item.ncattrs())
        return [(name, it.dtype, it.tolist()) for name, it in values]
    with netCDF4.Dataset(path) as file:
        file.set_auto_maskandscale(False)
        dimensions = [(it.name, len(it), it.isunlimited()) for it in file.dimensions.values()]
        variables = [
            (it.name, it.dtype, it.dimensions, attributes(it), np.asarray(it[...]).tobytes())
            for it in file.variables.values()
        ]
        return [dimensions, attributes(file), *variables]
for old, new in zip(contents("in.nc"), contents("out.nc"), strict=True):
    assert old == new, (old[:4], new[:4])
"""
SMALL = """
with netCDF4.Dataset("in.nc", "w", format=FORMAT) as file:
    file.createDimension("time", None), file.createDimension("x", 3)
    file.title = "degree #"
    file.createVariable("x", "f4", "x")[:] = [1, 2, 3]
    for name in RECORDS:
        file.createVariable(name, "i2", ("time", "x"))[:] = np.arange(COUNT * 3).reshape(-1, 3)
"""


def wheels(code, **names):
    lines = "".join(f"{name} = {value!r}\n" for name, value in names.items())
    return python(code, prelude=PRELUDE + lines, program=(WHEELS_PYTHON,))


def small(kind=FORMATS[0], records=("a", "b"), count=5):
    wheels(SMALL, FORMAT=kind, RECORDS=records, COUNT=count)
    return Path("in.nc").read_bytes()


def copy(*options):
    result = run(CLI, "repack", "in.nc", "out.nc", "--force", *options)
    run(CLI, "verify", "out.nc", "--against", "in.nc")
    return result.stderr


@pytest.mark.parametrize(
    ("kind", "options"),
    list(zip(FORMATS, [[], ["--spec", "keep"], ["--to", "gzip", "--chunks", "2,9,9"]])),
)
def test_the_copy_is_netcdf4_with_all_the_same(kind, options):
    wheels(WRITE, FORMAT=kind)
    assert copy(*options) == ""
    wheels(
        COMPARE
        + """
import h5netcdf
with netCDF4.Dataset("out.nc", "a") as file:
    assert file.data_model == "NETCDF4"
    file["time"][7] = 3
    assert file["record_f4"][7].mask.all() and file["odd_i2"].shape == (8, 3)
with h5netcdf.File("out.nc") as file:
    assert file["y"].dimensions == ("x", "y") and file["record_f8"].shape == (8, 40, 51)
"""
    )


@pytest.mark.toolchain
def test_netcdfs_own_tools_agree():
    wheels(WRITE, FORMAT=FORMATS[2])
    copy()
    old, new = (run("ncdump", "-n", "a", it).stdout for it in ("in.nc", "out.nc"))
    assert old == new
    run("nccopy", "-k", "nc4", "in.nc", "theirs.nc")
    run(CLI, "verify", "theirs.nc", "--against", "in.nc")


@pytest.mark.parametrize(("records", "count"), [(["a"], 5), (["a", "b"], 0), (["a", "b"], 9000)])
def test_records(records, count):
    """A lone record variable has no padding."""
    small(records=records, count=count)
    copy()
    wheels(COMPARE)
    assert count < 9000 or report("inspect", "out.nc")["datasets"]["/a"]["chunk_shape"] == [9000, 3]


def test_the_other_commands_read_it():
    wheels(WRITE, FORMAT=FORMATS[0])
    entry = report("inspect", "in.nc")["datasets"]["/record_f8"]
    assert (entry["shape"], entry["type"], entry["ratio"]) == ([7, 40, 51], "f64", 1)
    assert report("tune", "in.nc", "record_f4", "--abs", "0.1")["datasets"]["/record_f4"]["trials"]
    run(CLI, "verify", "in.nc")
    copy()
    with h5py.File("out.nc", "a") as file:
        file["odd_f4"][6, 2] += 1
        del file["time"].attrs["REFERENCE_LIST"], file["fixed_i2"].attrs["a"]
    faults = run(CLI, "verify", "out.nc", "--against", "in.nc", status=3).stdout
    assert re.search("/odd_f4.*1 value changed", faults)
    assert re.search('/fixed_i2.*"a" is missing', faults)


def test_a_rule_finds_a_variable_that_has_the_name_of_a_dimension():
    wheels(WRITE, FORMAT=FORMATS[0])
    entries = report("repack", "in.nc", "out.nc", "--rule", "y=lz4")["datasets"]
    assert [path for path, it in entries.items() if it["spec"] == "lz4"] == ["/_nc4_non_coord_y"]


def test_text_keeps_its_bytes():
    Path("in.nc").write_bytes(small().replace(b"degree #", b"\xb0C\0\xe4 \0\0\0"))
    copy()
    assert Path("out.nc").read_bytes().count(b"\xb0C\0\xe4 \0\0\0") == 1


def test_a_reserved_name_is_changed_with_a_warning():
    Path("in.nc").write_bytes(small().replace(b"title", b"CLASS"))
    assert "is called CLASS_" in copy()
    wheels('assert netCDF4.Dataset("out.nc").CLASS_ == "degree #"')


def test_a_stream_has_the_records_that_are_there():
    whole = small()
    Path("in.nc").write_bytes(whole[:4] + b"\xff" * 4 + whole[8:])
    assert report("inspect", "in.nc")["datasets"]["/b"]["shape"] == [5, 3]


def test_records_beyond_the_count_get_a_warning():
    whole = small(count=9000)
    Path("in.nc").write_bytes(whole[:4] + struct.pack(">I", 10) + whole[8:])
    assert "room for 8990 more records" in copy()


@pytest.mark.parametrize("kind", FORMATS)
def test_a_truncated_file_gets_one_line(kind):
    whole = small(kind)
    for length in (4, 7, 30, len(whole) // 2, len(whole) - 3):
        Path("in.nc").write_bytes(whole[:length])
        assert re.search("in.nc: .*(truncated|cut short)", refusal("repack", "in.nc", "out.nc"))
    for command in ("inspect", "tune", "verify"):
        assert "truncated" in refusal(command, "in.nc")


@pytest.mark.linux
@pytest.mark.not_qemu
@pytest.mark.parametrize("kind", FORMATS[::2])
def test_no_word_of_a_header_can_cause_a_crash_or_a_large_allocation(kind):
    whole, choose = small(kind), random.Random(1).choice
    Path("in").mkdir()
    for at in range(4, len(whole) - 80, 4):
        for index, word in enumerate([0, 0x7FFFFFFF, 0xFFFFFFFF, choose([1, 2, 11, 1 << 20])]):
            damaged = whole[:at] + struct.pack(">I", word) + whole[at + 4 :]
            Path(f"in/{at}-{index}.nc").write_bytes(damaged)
    measure = f"""
        import resource, subprocess
        subprocess.run([{str(CLI)!r}, "repack", "in", "out", "--spec", "keep"])
        assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss < 100_000
    """
    result = python(measure, prelude="")
    assert "its netCDF-3 header is damaged" in result.stdout
    assert not re.search("process that worked|panic|memory", result.stdout + result.stderr)
    assert max(it.stat().st_size for it in Path("out").iterdir()) < 50_000
