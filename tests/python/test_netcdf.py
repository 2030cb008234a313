"""netCDF4-python, xarray and Dask, from their wheels. Only the import gives them the filter."""

from pathlib import Path

import h5py
import pytest

import h5zwasm
from harness import HDF5, PLUGIN, WHEELS_PYTHON, code_blocks, python, run
from netcdf_rig import NETCDF4, PRELUDE, XARRAY, engines, specs, wheels


@pytest.mark.posix
@pytest.mark.parametrize("path", [None, PLUGIN], ids=["unset", "ours alone"])
@pytest.mark.parametrize("order", ["h5zwasm, netCDF4, h5py", "netCDF4, h5py, h5zwasm"])
def test_either_order_serves_both_wheels_and_keeps_zstd(order, path):
    code = f"""
        import {order}, numpy as np
        data = np.arange(5000.0)
        with netCDF4.Dataset("a.nc", "w") as file:
            file.createDimension("x", 5000)
            h5zwasm.set_filter(file.createVariable("ours", "f8", "x"))
            file.createVariable("theirs", "f8", "x", compression="zstd")[:] = data
            file["ours"][:] = data
        with netCDF4.Dataset("a.nc") as file:
            assert file["theirs"].filters()["zstd"]
            assert (file["ours"][:] == data).all() and (file["theirs"][:] == data).all()
        assert (h5py.File("a.nc")["ours"][...] == data).all()
    """
    python(code, prelude="", program=(WHEELS_PYTHON,), HDF5_PLUGIN_PATH=path)
    assert specs("a.nc") == {"ours": "auto"}


@pytest.mark.posix
def test_children_that_never_import_the_package_inherit_both_folders():
    wheels(
        """
        import subprocess, sys
        with create("a.nc") as file:
            h5zwasm.set_filter(file.createVariable("ours", "f8", tuple("tyx")), "zstd")
            file.createVariable("theirs", "f8", tuple("tyx"), compression="zstd")
            file["ours"][:] = file["theirs"][:] = wave
        child = "import netCDF4; f = netCDF4.Dataset('a.nc')"
        child += "; print((f['ours'][:] == f['theirs'][:]).all())"
        assert subprocess.check_output([sys.executable, "-c", child]) == b"True\\n"
        """,
        NETCDF4,
    )


def test_netcdf4_is_served_without_h5py_and_not_imported_unasked():
    code = """
        import sys
        sys.modules["h5py"] = None
        import h5zwasm
        assert "netCDF4" not in sys.modules and "xarray" not in sys.modules
        import xarray
        h5zwasm.to_netcdf(xarray.Dataset({"a": ("x", range(999))}), "a.nc")
        assert xarray.load_dataset("a.nc").a.sum() == sum(range(999))
    """
    python(code, prelude="", program=(WHEELS_PYTHON,), HDF5_PLUGIN_PATH=None)
    assert specs("a.nc") == {"a": "auto"}


@pytest.mark.toolchain
def test_set_filter_keeps_bounds_in_physical_units_and_across_appends():
    wheels(
        """
        masked = np.ma.masked_where(wave > 299, wave)
        with create("a.nc") as file:
            options = dict(fill_value=1950, chunksizes=(8, 40, 50))
            packed = file.createVariable("packed", "i2", tuple("tyx"), **options)
            packed.scale_factor, packed.add_offset = 0.01, 280.0
            marked = file.createVariable("marked", "f4", tuple("tyx"))
            marked.missing_value = np.float32(-99.9)
            for variable in packed, marked:
                h5zwasm.set_filter(variable, "quant(abs=0.2)")
        for step in range(12):
            with netCDF4.Dataset("a.nc", "a") as file:
                file["packed"][step] = file["marked"][step] = masked[step]
        with netCDF4.Dataset("a.nc") as file:
            for name in "packed", "marked":
                assert (file[name][:].mask == masked.mask).all()
                assert 0.1 < abs(file[name][:] - masked).max() <= 0.2 + 1e-4
        """,
        NETCDF4,
    )
    assert specs("a.nc") == {
        "packed": "quant(abs=19,fill=1950,threshold=-28000)",
        "marked": "quant(abs=0.2,fill=-99.9,threshold=0)",
    }
    run(HDF5["2.2"] / "bin" / "ncdump", "a.nc")


def test_set_filter_refuses_before_the_file_comes_to_harm():
    wheels(
        """
        with create("a.nc") as file:
            def refuses(pattern, *arguments, spec="quant(abs=1)", attrs={}, **options):
                variable = file.createVariable(f"v{len(file.variables)}", *arguments, **options)
                variable.setncatts(attrs)
                with raises(pattern):
                    h5zwasm.set_filter(variable, spec)
            refuses("'v0': a scalar", "f4")
            refuses("variable length", str, "x")
            refuses("zlib and shuffle already", "f4", "x", zlib=True)
            refuses("Did you mean `zstd`", "f4", "x", spec="zsdt")
            refuses("`bitround` can't take", "i2", "x", spec="bitround(bits=3)")
            refuses("_Unsigned", "i2", "x", attrs={"_Unsigned": "true"})
            refuses("scale_factor is 0", "i2", "x", attrs={"scale_factor": 0})
            late = file.createVariable("late", "f4", "x")
            late[:] = 1
            with raises("before any data is written"):
                h5zwasm.set_filter(late)
        with raises("closed", ValueError):
            h5zwasm.set_filter(late)
        with raises("not ndarray", TypeError):
            h5zwasm.set_filter(wave)
        with create("b.nc", format="NETCDF4_CLASSIC") as file, raises("format is NETCDF4_CLASSIC"):
            h5zwasm.set_filter(file.createVariable("v", "f4", "x"))
        assert netCDF4.Dataset("a.nc")["late"][:].sum() == 50
        """,
        NETCDF4,
    )


@engines
def test_to_netcdf_gives_each_variable_what_suits_it(engine):
    wheels(
        f"""
        ds["packed"] = ds.t.where(ds.t < 299)
        ds.packed.encoding = dict(dtype="i2", scale_factor=0.01, add_offset=280, _FillValue=-32768)
        ds["count"] = ds.t.astype("i4")
        ds["flag"] = ds["count"].where(ds.t < 299)
        ds.flag.encoding = dict(dtype="i2", _FillValue=-1)
        ds["warm"], ds["when"] = ds.t > 280, ("time", time)
        ds["label"], ds["scalar"], ds["nothing"] = ("x", ["a"] * 50), 1.5, ("none", np.zeros(0))
        ds["x_bounds"] = ("x", "side"), np.linspace(0, 1, 100).reshape(50, 2)
        ds.x.attrs["bounds"] = "x_bounds"
        ds["lat"] = ("y", "x"), wave[1], dict(units="degrees_north")
        ds.coords["height"] = ("y", "x"), wave[0]
        ds.t.encoding = dict(zlib=True, shuffle=True, fletcher32=True, chunksizes=(3, 40, 50))
        ds.to_netcdf("gzip.nc", unlimited_dims="time")

        source = xr.open_dataset("gzip.nc", engine="{engine}")
        h5zwasm.to_netcdf(source, "a.nc", "quant(abs=0.1)", engine="{engine}")
        assert source.t.encoding["shuffle"]
        for reader in "netcdf4", "h5netcdf":
            back = xr.load_dataset("a.nc", engine=reader)
            xr.testing.assert_identical(*(it.drop_vars(["t", "packed"]) for it in (back, source)))
            assert back.encoding["unlimited_dims"] >= {{"time"}}
            assert back.t.encoding["chunksizes"] == (3, 40, 50)
            assert [back.packed.encoding[key] for key in ("dtype", "_FillValue")] == ["i2", -32768]
            for name in "t", "packed":
                assert (back[name].isnull() == ds[name].isnull()).all()
                assert 0.05 < abs(back[name] - ds[name]).max() <= 0.1
        # What was read from such a file can be written again.
        named = dict(x="zstd", count="quant(abs=2)")
        h5zwasm.to_netcdf(back.drop_vars("nothing"), "b.nc", named, engine="{engine}")
        h5zwasm.to_netcdf(back.t, "b.nc", "lz4", mode="a", group="more", engine="{engine}")
        """,
        XARRAY,
    )
    with h5py.File("a.nc", "a") as file:
        del file["nothing"]
    exact = dict.fromkeys(["count", "flag", "warm", "when"], "auto")
    assert specs("a.nc") == {
        **exact,
        "t": "quant(abs=0.1,threshold=0)",
        "packed": "quant(abs=9,fill=-32768,threshold=-28000)",
    }
    named = {"x": "zstd", "count": "quant(abs=2,fill=-2147483647,threshold=0)", "more/t": "lz4"}
    assert specs("b.nc") == {**exact, "t": "auto", "packed": "auto", **named}


def test_to_netcdf_refuses_early_and_warns_where_it_stays_exact():
    wheels(
        """
        import os
        ds["label"] = "x", ["a"] * 50
        for pattern, spec, options in [
            ("Did you mean", "zsdt", {}),
            ("no variable 'T'", {"T": "zstd"}, {}),
            ("'label': it is no array of numbers", {"label": "zstd"}, {}),
            ("not 'scipy'", None, dict(engine="scipy")),
            ("no dimension 'z'", None, dict(unlimited_dims=["z"])),
            ("don't fit", None, dict(encoding={"t": {"chunksizes": (1, 2)}})),
            ("'chunks' .* is unknown", None, dict(encoding={"t": {"chunks": (1, 2, 3)}})),
            ("'zlib' .* takes its place", None, dict(encoding={"t": {"zlib": True}})),
        ]:
            with raises(pattern):
                h5zwasm.to_netcdf(ds, "a.nc", spec, **options)
        assert not os.path.exists("a.nc")
        with warnings.catch_warnings(record=True) as caught:
            packing = dict(dtype="i2", scale_factor=0.01, _FillValue=-1)
            h5zwasm.to_netcdf(ds, "a.nc", "bitround(bits=4)|zstd", encoding={"t": packing})
        assert any("storing 't' without loss" in str(it.message) for it in caught)
        """,
        XARRAY,
    )
    assert specs("a.nc") == {"t": "auto"}


@pytest.mark.heavy
@engines
def test_dask_s_threads_compress_each_chunk_once_and_its_processes_read(engine):
    wheels(
        f"""
        ragged = ds.chunk(time=(5, 2, 5), y=16)
        for given, chunk, count in (None, (5, 16, 50), 9), ((4, 40, 25), (4, 40, 25), 6):
            before = h5zwasm.counters().get("encode.chunks", 0)
            options = dict(engine="{engine}", encoding=dict(t=dict(chunksizes=given)))
            h5zwasm.to_netcdf(ragged, "a.nc", "quant(rel=1e-3)", **options)
            assert h5zwasm.counters()["encode.chunks"] - before == count
            with xr.open_dataset("a.nc", engine="{engine}", chunks={{}}) as back:
                assert back.t.encoding["chunksizes"] == chunk
                scheduler = "processes" if given else "threads"
                values = back.t.compute(scheduler=scheduler, num_workers=2)
                assert 0 < abs(values - wave).max() <= 0.04
        assert ragged.t.chunks[0] == (5, 2, 5)
        """,
        XARRAY,
    )


@pytest.mark.parametrize(("engine", "longest"), [("netcdf4", 99), ("h5netcdf", 12)])
def test_chunks_that_are_longer_than_a_dimension(engine, longest):
    code = f"""
        options = dict(unlimited_dims="time", encoding=dict(t=dict(chunksizes=(99, 99, 5))))
        h5zwasm.to_netcdf(ds, "a.nc", engine="{engine}", **options)
        assert xr.load_dataset("a.nc").t.encoding["chunksizes"] == ({longest}, 40, 5)
    """
    wheels(code, XARRAY)


@pytest.mark.posix
@engines
def test_writing_under_dask_s_processes_and_over_the_source(engine):
    wheels(
        f"""
        import dask, os
        ds.to_netcdf("a.nc")
        os.chmod("a.nc", 0o640)
        with dask.config.set(scheduler="processes"):
            source = xr.open_dataset("a.nc", engine="{engine}", chunks=dict(time=4))
            source.close()
            h5zwasm.to_netcdf(source, "a.nc", "lz4", engine="{engine}")
        def fail(block):
            raise ZeroDivisionError("in a task")
        ds["bad"] = dims, ds.t.chunk().data.map_blocks(fail, meta=wave[:0])
        with raises("in a task", ZeroDivisionError):
            h5zwasm.to_netcdf(ds, "a.nc", engine="{engine}")
        assert os.listdir() == ["a.nc"] and os.stat("a.nc").st_mode & 0o777 == 0o640
        assert (xr.load_dataset("a.nc").t == wave).all()
        """,
        XARRAY,
    )
    assert specs("a.nc") == {"t": "lz4"}


@pytest.mark.toolchain
@pytest.mark.parametrize("spec", ["quant(abs=0.3)", "zfp(rel=0.01)", "bitround(bits=6)|zstd"])
@pytest.mark.parametrize("fill", [-999.9, 1e36])
def test_missing_data_stays_missing(spec, fill):
    code = f"""
        ds["t"] = ds.t.where(ds.t < 299).astype("f4")
        ds.t.encoding["_FillValue"] = {fill}
        h5zwasm.to_netcdf(ds, "a.nc", "{spec}")
    """
    wheels(code, XARRAY)
    # A copy has no fill value of HDF5's, so the spec must name it.
    run(HDF5["2.2"] / "bin" / "nccopy", "a.nc", "b.nc")
    for path in ["a.nc", "b.nc"]:
        assert specs(path)["t"].startswith(spec[:3])
        wheels(f'assert (xr.load_dataset("{path}").t.isnull() == (wave >= 299)).all()', XARRAY)


@pytest.mark.heavy
def test_a_dask_cluster_that_started_before_the_import_writes():
    code = f"""
        from dask.distributed import Client
        with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
            exec({PRELUDE + XARRAY!r})
            for engine in "netcdf4", "h5netcdf":
                h5zwasm.to_netcdf(ds.chunk(time=3), f"{{engine}}.nc", "shuffle|zstd", engine=engine)
                xr.testing.assert_identical(xr.load_dataset(f"{{engine}}.nc"), ds)
    """
    python(code, prelude="", program=(WHEELS_PYTHON,), HDF5_PLUGIN_PATH=None)
    assert specs("netcdf4.nc") == specs("h5netcdf.nc") == {"t": "shuffle|zstd"}


@pytest.mark.parametrize(
    ("block", "shape", "chunk"),
    [
        ([10, 20], [99, 99], [5, 20]),
        ([7, 300], [99, 300], [1, 100]),
        ([13, 20], [13, 20], [5, 20]),
        ([9, 20], [99, 20], [3, 20]),
    ],
)
def test_large_blocks_are_divided(block, shape, chunk):
    assert h5zwasm._xarray_plan._divided(block, shape, 100) == chunk


def test_the_manual_s_examples():
    wheels("\n".join(code_blocks("docs/netcdf.md", "python")))
    assert len([path for path in Path().glob("*.nc") if specs(path)]) == 3
