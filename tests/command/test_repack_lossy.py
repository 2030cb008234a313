"""Which datasets a lossy repack touches, and what it leaves exact in them."""

import h5py
import numpy as np
import pytest

import h5zwasm
from harness import CLI, assert_same, read, run, stored_chunks, write
from whole_files import refusal, repack, report, wavy, write_netcdf, write_nexus


def lossy(datasets):
    return {path for path, entry in datasets.items() if entry["lossy"]}


def test_netcdf_keeps_its_coordinates_integers_and_fill_values():
    write_netcdf()
    arguments = ("in.nc", "out.nc", "--spec", "quant(abs=0.05)")
    datasets = report("repack", *arguments)["datasets"]
    assert lossy(datasets) == {"/temp", "/marked", "/unwritten", "/stations/deeper/inner"}
    assert datasets["/north"]["notes"] == ["lossless, as it is a coordinate"]
    datasets = report("repack", *arguments, "--force", "--rule=packed=quant(abs=0.05)")["datasets"]
    assert datasets["/packed"]["spec"] == "quant(abs=25,fill=-32767,threshold=-500)"
    with h5py.File("in.nc") as old, h5py.File("out.nc") as new:
        for name in ("time", "time_ends", "north", "land"):
            assert_same(new[name][...], old[name][...])
        for name, fill, unit in ("temp", -1e34, 1), ("marked", -99.9, 1), ("packed", -32767, 0.002):
            before, after = old[name][...], new[name][...]
            assert ((before == fill) == (after == fill)).all()
            assert 0.04 < np.abs(before.astype("f8") - after).max() * unit <= 0.05
    assert report("inspect", "out.nc")["datasets"]["/packed"]["bound"] == {"abs": 0.05}
    assert report("verify", "out.nc", "--against=in.nc")["datasets"]["/packed"]["max_error"] > 0.04


def test_only_a_rule_without_wildcards_names_a_dataset():
    write_nexus("in.h5")
    assert lossy(repack("--rule=*=quant(abs=2)")) == {"/entry/instrument/detector/flatfield"}
    named = repack("--force", "--rule=q=quant(abs=2)", "--rule=/entry/data/data=quant(abs=2)")
    assert lossy(named) == {"/entry/data/q", "/entry/data/data"}


@pytest.mark.parametrize(
    ("spec", "attributes", "present"),
    [
        ("quant(rel=0.001)", {"missing_value": -9999.0}, [-9999]),
        ("zfp(abs=0.04)", {"missing_value": "-99.9"}, [-99.9]),
        ("quant(abs=0.04)", {"_FillValue": -77.7, "missing_value": -99.9}, [-77.7, -99.9]),
        ("quant(abs=0.04)", {"missing_value": [0, -99.9]}, [-99.9, 0]),
        ("quant(pw_rel=0.002, fill=-77.7)", {"missing_value": -99.9}, [-77.7, -99.9]),
        ("bitround(bits=10)|auto", {"_FillValue": -77.7, "missing_value": -99.9}, [-77.7, -99.9]),
        ("zfp(rate=16)", {"_FillValue": -1e34}, [-1e34]),
        ("zfp(rate=16)", {"_FillValue": 2.0**100}, [2.0**100]),
    ],
)
def test_fill_values_stay(spec, attributes, present):
    data = wavy((100, 300))
    for row, value in enumerate(present):
        data[row::7, 50:90] = value
    write("in.h5", data, (32, 300))
    with h5py.File("in.h5", "a") as file:
        file["data"].attrs.update(attributes)
    assert repack("--spec", spec)["/data"]["lossy"]
    back, special = read("out.h5"), np.isin(data, np.float32(present))
    assert (back[special] == data[special]).all()
    assert not np.isin(back[~special], np.float32(present)).any()
    assert 0 < np.abs(back - data).max() <= 0.04


def test_padding_with_a_huge_fill_value_spoils_no_neighbours():
    data = wavy((98, 300))
    write("in.h5", data, (32, 300), fillvalue=9.96921e36)
    assert repack("--spec", "zfp(rate=16)")["/data"]["lossy"]
    assert np.abs(read("out.h5") - data).max() < 0.04
    assert "no bound" in run(CLI, "verify", "out.h5", "--against=in.h5").stdout


def test_coordinates_are_known_through_soft_links_and_by_name():
    with h5py.File("in.h5", "w") as file:
        for name in ("stage/angle", "stage/counts", "stage/shift", "Latitude", "row", "state"):
            file[name] = wavy((5000,))
        file["stage/shift"].attrs["transformation_type"] = "translation"
        file["row"].attrs["units"], file["state"].attrs["flag_values"] = "degrees_N", [0, 1]
        plot = file.create_group("plot")
        plot.attrs["axes"], file["twin"], file["near"] = "x", file["stage"], h5py.SoftLink("stage")
        plot["x"], plot["y"] = h5py.SoftLink("/near/angle"), h5py.SoftLink("/stage/counts")
        plot["loop"] = h5py.SoftLink("loop")
    assert lossy(repack("--spec=quant(abs=1)")) == {"/stage/counts"}
    for path in ("/plot/y", "/twin/counts", "near/counts"):
        assert not lossy(repack("--force", "--spec=quant(abs=1)", f"--rule={path}=keep"))


@pytest.mark.parametrize(
    ("spec", "attributes", "end"),
    [
        ("zfp(abs=0.4)", {"valid_min": 0}, 0),
        ("zfp(rate=8)", {"valid_range": [0.5, 50]}, 0.5),
        ("quant(abs=0.4)", {"valid_max": 10.1}, 10.1),
    ],
)
def test_no_value_crosses_an_end_of_the_valid_range(spec, attributes, end):
    data = wavy((100, 300)).clip(0)
    write("in.h5", data, (32, 128))
    with h5py.File("in.h5", "a") as file:
        file["data"].attrs.update(attributes)
    assert repack("--spec", spec)["/data"]["lossy"]
    assert (np.sign(read("out.h5") - np.float32(end)) == np.sign(data - np.float32(end))).all()
    run(CLI, "verify", "out.h5", "--against", "in.h5")


def test_integers_that_are_read_as_unsigned_stay_exact():
    write("in.h5", wavy((100, 300), "i1"), None)
    with h5py.File("in.h5", "a") as file:
        file["data"].attrs["_Unsigned"] = "true"
    assert "_Unsigned" in refusal("repack", "in.h5", "out.h5", "--rule=data=quant(abs=2)")
    assert "_Unsigned" in refusal("tune", "in.h5", "data", "--abs=2")


def test_a_fill_value_that_only_the_old_spec_knows():
    data = wavy((100, 300))
    data[::7] = -99.9
    write("in.h5", data, (32, 300), **h5zwasm.filter("quant(abs=0.01, fill=-99.9)"))
    repack("--spec", "quant(abs=0.4)")
    assert_same(read("out.h5")[::7], data[::7])


def test_rubbish_beyond_the_edge_does_not_loosen_a_relative_bound():
    data = wavy((64, 300))
    with h5py.File("in.h5", "w") as file:
        dataset = file.create_dataset("data", (64, 300), "f4", chunks=(40, 300), shuffle=True)
        dataset[:40] = data[:40]
        edge = np.concatenate([data[40:], 1000 * data[:16]])
        dataset.id.write_direct_chunk((40, 0), edge.tobytes(), filter_mask=1)
    repack("--spec", "quant(rel=0.001)")
    assert 0 < np.abs(read("out.h5") - data).max() <= 0.04


def test_loss_does_not_pile_up_unannounced():
    write("in.h5", wavy((100, 300)), (32, 300), **h5zwasm.filter("zfp(abs=0.1)"))
    repack("--spec", "zfp(abs=0.1)")
    assert stored_chunks("out.h5") == stored_chunks("in.h5")
    output = run(CLI, "repack", "in.h5", "new.h5", "--spec", "quant(abs=0.1)").stdout
    assert "the error adds to that of zfp(abs=0.1)" in output
