"""All tools follow the same conventions, and an encoding counts against the bound."""

import h5py
import numpy as np
import pytest

import h5zwasm
from harness import CLI, ROOT, WHEELS_PYTHON, run
from netcdf_rig import NETCDF4, XARRAY, engines, specs, wheels
from whole_files import repack, wavy


@pytest.mark.parametrize("spec", ["quant(abs=0.05)", "zfp(abs=0.05)"])
def test_one_table_of_cases_for_all_five(spec):
    script = ROOT / "tests" / "support" / "convention_cases.py"
    run(WHEELS_PYTHON, script, CLI, spec, PYTHONPATH=ROOT / "python", timeout=500)


def test_the_indexes_of_pytables_and_pandas_stay_exact():
    names = ["log/_i_table/depth/ranges", "frame/axis1", "frame/axis1_level0", "series/index"]
    with h5py.File("in.h5", "w") as file:
        for name in [*names, "frame/block0_values"]:
            file[name] = wavy((5000,))
    notes = {path[1:]: it["notes"] for path, it in repack("--spec=quant(abs=0.5)").items()}
    assert notes.pop("frame/block0_values") == []
    assert notes == {name: ["lossless, as it is part of an index"] for name in names}


def test_a_dataset_is_judged_by_the_chunks_that_are_written():
    with h5py.File("in.h5", "w") as file:
        for name, values in ("field", wavy((5000,))), ("axis", np.arange(5000) / 7):
            file.create_dataset(name, (2**40,), "f4", chunks=(5000,))[5000:10000] = values
    assert [it["lossy"] for it in repack("--spec=quant(abs=0.5)").values()] == [False, True]


@pytest.mark.parametrize("scale", [0.01, -0.01])
def test_thresholds_and_zero_are_physical_for_packed_data(scale):
    stored = wavy((100, 300)) * 100
    with h5py.File("in.h5", "w") as file:
        dataset = file.create_dataset("data", data=stored.astype("i2"))
        dataset.attrs.update(scale_factor=scale, add_offset=3.333, valid_max=np.float32(17.005))
    repack("--rule=data=quant(abs=0.5,threshold=-7.5055)")
    old, new = (h5py.File(it)["data"][...] * scale + 3.333 for it in ("in.h5", "out.h5"))
    assert 0.4 < np.abs(new - old).max() <= 0.5 + 1e-9
    for threshold in 0, -7.5055, 17.005:
        assert ((new > threshold) == (old > threshold)).all()
    result = run(CLI, "repack", "in.h5", "new.h5", "--rule=data=quant(pw_rel=0.01)", status=1)
    assert "add_offset" in result.stderr


@pytest.mark.parametrize("lazily", ["", ".chunk(time=5)"])
def test_an_encoding_that_cannot_hold_the_values_is_refused(lazily):
    code = f"""
        import os
        ds["gaps"], ds["vast"] = ds.t.where(ds.t < 299), ds.t * 1e300
        ds = ds{lazily}
        packed = dict(dtype="i2", scale_factor=0.01, add_offset=280)
        for name, encoding, cause in [
            ("t", {{**packed, "scale_factor": 1e-4}}, "some would change by"),
            ("t", dict(dtype="i1"), "some would change by"),
            ("t", {{**packed, "_FillValue": 0}}, "become missing"),
            ("gaps", packed, "become missing"),
            ("vast", dict(dtype="f4"), "become missing"),
            ("x", dict(dtype="i1", scale_factor=1e-3), "some would change by"),
        ]:
            for spec in "auto", "quant(abs=1)":
                with raises(f"'{{name}}': its encoding .*{{cause}}.*drop_encoding"):
                    h5zwasm.to_netcdf(ds, "a.nc", spec, encoding={{name: encoding}})
        assert not os.listdir()
    """
    wheels(code, XARRAY)


def test_an_encoding_counts_against_the_bound():
    code = """
        def errors(spec, **encoding):
            h5zwasm.to_netcdf(ds, "a.nc", spec, encoding={"t": encoding})
            return abs(xr.load_dataset("a.nc").t.astype("f8") - ds.t)

        packed = dict(dtype="i2", scale_factor=0.01, _FillValue=-1)
        rounded = [dict(least_significant_digit=2), dict(significant_digits=5), packed]
        for encoding in rounded:
            assert 0.02 < errors("quant(abs=0.04)", **encoding).max() <= 0.04, encoding
            assert 0.02 < errors("quant(rel=0.001)", **encoding).max() <= 0.04, encoding
            assert 1e-4 < (errors("quant(pw_rel=2e-4)", **encoding) / ds.t).max() <= 2e-4, encoding
            assert 0.1 < errors("quant(digits=3)", **encoding).max() <= 0.5, encoding
            noise = float((errors("opt(psnr=60)", **encoding) ** 2).mean()) ** 0.5
            assert 60 <= 20 * np.log10(40 / noise) < 70, encoding
            for spec in "quant(abs=0.001)", "quant(digits=7)", "best(a=[lz4],b=[zfp(rel=1e-5)])":
                if encoding is not packed or "zfp" not in spec:
                    with raises("can't hold, since its encoding .* Give a looser"):
                        errors(spec, **encoding)
        assert errors("quant(abs=4e-5)", dtype="f4").max() <= 4e-5
        assert (errors("bitround(bits=20)|auto", dtype="f4") <= 2.0**-13).all()
        with raises("`abs=1e-6` can't hold"):
            errors("quant(abs=1e-6)", dtype="f4")

        # Values that lie on the steps already lose nothing to them.
        errors("auto", **packed)
        ds = xr.load_dataset("a.nc")
        assert errors("quant(abs=0.001)").max() == 0
    """
    wheels(code, XARRAY)


def test_no_route_around_the_filter_hides_what_an_encoding_does():
    code = """
        packed = dict(dtype="i2", scale_factor=0.5, _FillValue=-999)
        ds = xr.Dataset({"v": ds.t.variable})
        for encoding, attrs, spec in [
            (dict(dtype="i2", _FillValue=-999), {}, "quant(abs=0.01)"),
            (packed, {}, "quant(abs=0.01,only=floats)"),
            (packed, {}, "zfp(abs=0.01)"),
            (packed, {"flag_meanings": "a b"}, "quant(abs=0.01)"),
        ]:
            ds.v.encoding, ds.v.attrs = encoding, attrs
            with raises("`abs=0.01` can't hold"):
                h5zwasm.to_netcdf(ds, "a.nc", spec)
        ds.v.attrs, middle = {}, float(ds.v.mean())
        warnings.simplefilter("error")
        h5zwasm.to_netcdf(ds, "a.nc", "quant(abs=1,threshold=9999)")
        with raises("reach or cross the threshold", UserWarning):
            h5zwasm.to_netcdf(ds, "a.nc", f"quant(abs=1,threshold={middle})")
    """
    wheels(code, XARRAY)


def test_repack_adds_a_new_fill_value_to_the_same_spec():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("data", data=wavy((60, 80)), **h5zwasm.filter("quant(abs=0.1,fill=-9)"))
    run(CLI, "repack", "a.h5", "b.h5", '--spec=quant(abs=0.1,fill="-9,-8")')
    assert 'fill="-9,-8"' in h5zwasm.spec(h5py.File("b.h5")["data"])


def test_set_filter_counts_what_netcdf4_does_to_values():
    code = """
        with create("a.nc") as file:
            rounded = file.createVariable("rounded", "f8", tuple("tyx"), least_significant_digit=1)
            packed = file.createVariable("packed", "i2", tuple("tyx"))
            packed.scale_factor = 0.1
            digits = file.createVariable("digits", "f8", tuple("tyx"), significant_digits=3)
            for variable in rounded, packed, digits:
                with raises("can't hold"):
                    h5zwasm.set_filter(variable, "quant(abs=0.01)")
            h5zwasm.set_filter(rounded, "quant(abs=0.1)")
            h5zwasm.set_filter(digits, "quant(pw_rel=0.01)")
            rounded[:] = digits[:] = wave
        with netCDF4.Dataset("a.nc") as file:
            assert 0.05 < abs(file["rounded"][:] - wave).max() <= 0.1
            assert 0.003 < abs(file["digits"][:] / wave - 1).max() <= 0.01
    """
    wheels(code, NETCDF4)


@engines
def test_complex_numbers_and_arrays_with_no_usable_name(engine):
    code = f"""
        ds["s"] = np.exp(1j * ds.t)
        h5zwasm.to_netcdf(ds, "a.nc", "quant(abs=0.01)", engine="{engine}")
        assert (xr.load_dataset("a.nc", auto_complex=True).s == ds.s).all()
        for name in None, "x":
            h5zwasm.to_netcdf(ds.t.rename(name), "b.nc", engine="{engine}")
            xr.testing.assert_identical(xr.load_dataarray("b.nc"), ds.t.rename(name))
    """
    wheels(code, XARRAY)
    assert specs("a.nc") == {"s": "auto", "t": "quant(abs=0.01,threshold=0)"}
    assert h5zwasm.spec(h5py.File("b.nc")["__xarray_dataarray_variable__"]) == "auto"
