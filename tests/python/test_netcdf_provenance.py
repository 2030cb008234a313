"""`to_netcdf` under gzip, and the attributes that state its loss."""

import pytest

from harness import CLI, WHEELS_PYTHON, python, run

PRELUDE = """
import h5zwasm, numpy as np, xarray as xr
wave = (20 * np.sin(np.arange(600_000) / 77.7)).astype("f4").reshape(10, 200, 300)
wave[0, 0, :2] = np.nan, 0
attrs = {"actual_range": np.float32([0, 1]), "quantization_nsd": 5}
ds = xr.Dataset({"v": (tuple("tyx"), wave, attrs), "n": ("x", np.arange(300))})
ds.attrs["history"] = "old"
"""
ENGINES = pytest.mark.parametrize("engine", ["netcdf4", "h5netcdf"])


def wheels(code, prelude=PRELUDE, **options):
    return python(code, prelude=prelude, program=(WHEELS_PYTHON,), **options)


@ENGINES
def test_gzip_needs_no_plugin_and_keeps_the_guarantee(engine):
    wheels(f"""
        h5zwasm.to_netcdf(ds, "exact.nc", to="gzip", engine={engine!r})
        for name, it in ("lossy.nc", ds), ("dask.nc", ds.chunk(t=3, y=150)):
            h5zwasm.to_netcdf(it, name, "quant(digits=3)", to="gzip", engine={engine!r})
        assert ds.attrs == {{"history": "old"}} and ds.v.attrs == attrs and list(ds) == ["v", "n"]
        assert np.array_equal(ds.v, wave, equal_nan=True)
    """)
    check = """
        import os, numpy as np, xarray as xr
        old, new, lazy = (xr.load_dataset(f"{it}.nc") for it in ("exact", "lossy", "dask"))
        assert old.attrs == {"history": "old"} and "h5zwasm_spec" not in old.v.attrs
        assert new.equals(lazy) and new.n.equals(old.n) and new.v.encoding["zlib"]
        assert 0.01 < abs(new.v - old.v).max() <= 0.05 and new.v.count() == old.v.count()
        assert [*lazy.v.actual_range] == [new.v.min(), new.v.max()]
        assert new.v.quantization_nsd == 3 and new[new.v.quantization].algorithm
        assert new.history.startswith("old\\n20")
        assert os.path.getsize("lossy.nc") < os.path.getsize("exact.nc") / 2
    """
    wheels(check, prelude="", HDF5_PLUGIN_PATH=None, PYTHONPATH=None)
    run(CLI, "verify", "lossy.nc", "--against", "exact.nc")


@ENGINES
def test_when_the_filter_states_its_loss(engine):
    wheels(f"""
        def stated(ds, **options):
            h5zwasm.to_netcdf(ds, "a.nc", "quant(abs=0.5)", engine={engine!r}, **options)
            return xr.load_dataset("a.nc")
        assert "earlier loss" in stated(ds).v.h5zwasm_guarantee
        assert "quantization_nsd" not in stated(ds).v.attrs
        assert list(stated(ds, provenance=False).v.attrs) == list(attrs)
        plain = ds.drop_attrs()
        assert not stated(plain).v.attrs
        assert stated(plain, provenance=True).v.h5zwasm_guarantee.startswith("error at most 0.5;")
        more = stated(plain.rename(v="w")[["w"]], provenance=True, mode="a")
        assert more.history.count("lossy compression") == 2
        array = plain.v.copy()
        array.encoding["least_significant_digit"] = 3
        h5zwasm.to_netcdf(array, "b.nc", "quant(abs=5)", to="gzip", engine={engine!r})
        back = xr.load_dataarray("b.nc")
        assert "least_significant_digit" not in {{**back.attrs, **back.encoding}}
        h5zwasm.to_netcdf(plain.v, "b.nc", "quant(digits=2)", to="gzip", engine={engine!r})
        assert xr.load_dataarray("b.nc").quantization_nsd == 2
        packing = {{"v": {{"dtype": "i2", "scale_factor": 0.1, "_FillValue": -999}}}}
        packed = stated(ds, to="gzip", encoding=packing).v
        assert 0.1 < abs(packed - ds.v).max() <= 0.5
        assert np.allclose(packed.actual_range, [packed.min(), packed.max()])
    """)
