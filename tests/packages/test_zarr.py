"""Zarr's own arrays, written with our codecs."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest

import h5zwasm
from harness import WHEELS_PYTHON, code_blocks, python, stored_chunks, write
from netcdf_rig import XARRAY

ZARR = """
import zarr
warnings.simplefilter("ignore")
data = wave.astype("f4")
data[3, 5:9], data[4, 4, 4], data[5] = -99.9, np.nan, data[5] - 380
"""


def test_the_chunks_are_the_filters_own_and_need_no_import(beside_zarr, wheel):
    code = """
        options = h5zwasm.zarr.codecs("quant(abs=0.5)")
        zarr.create_array("a.zarr", data=data, chunks=(5, 40, 50), fill_value=-99.9, **options)
        np.save("data.npy", data)
        options = h5zwasm.zarr.codecs("quant(abs=0.5)", zarr_format=2, fill_value=np.float32(-99.9))
        zarr.create_array("b.zarr", data=data, chunks=(5, 40, 50), **options)
    """
    beside_zarr(code, ZARR)
    options = {"fillvalue": -99.9, **h5zwasm.filter("quant(abs=0.5)")}
    write("a.h5", np.load("data.npy"), (5, 40, 50), **options)
    assert [Path(f"a.zarr/c/{at}/0/0").read_bytes() for at in range(3)] == stored_chunks("a.h5")
    codecs = json.loads(Path("a.zarr/zarr.json").read_text())["codecs"]
    assert codecs == [{"name": "h5zwasm", "configuration": {"spec": "quant(abs=0.5)"}}]

    code = (
        'import numpy, zarr; numpy.save("back.npy", [zarr.open(it + ".zarr")[...] for it in "ab"])'
    )
    python(code, prelude="", program=(WHEELS_PYTHON,), PYTHONPATH=wheel, HDF5_PLUGIN_PATH=None)
    with h5py.File("a.h5") as file:
        assert np.load("back.npy").tobytes() == 2 * file["data"][...].tobytes()


def test_guarantees_hold_with_shards_orders_and_rewrites(beside_zarr):
    code = """
        layouts = [{}, dict(shards=(10, 40, 100)), dict(config={"order": "F"}), dict(order="F")]
        for spec, bound in [
            ("quant(abs=0.5,threshold=280)", lambda old: 0.5),
            ("zfp(abs=0.5,stable=true,threshold=280)", lambda old: 0.5),
            ("quant(pw_rel=0.01,threshold=280)", lambda old: 0.01 * abs(old)),
        ]:
            for layout, dtype in zip(layouts, ["<f4", ">f4", "f8", ">f8"]):
                old, store = data.astype(dtype), {}
                version = 2 if "order" in layout else 3
                options = h5zwasm.zarr.codecs(spec, zarr_format=version, fill_value=old[3, 5, 0])
                array = zarr.create_array(
                    store, shape=old.shape, dtype=dtype, chunks=(5, 20, 50), **layout, **options
                )
                for at in range(11):
                    array[at] = old[at]
                old[11] = array.fill_value
                new = zarr.open(store)[...]
                assert np.array_equal(np.isnan(new), np.isnan(old))
                assert np.array_equal(new == array.fill_value, old == array.fill_value)
                assert np.array_equal(new > 280, old > 280)
                assert not (abs(new - old) > bound(old)).any() and (new != old).mean() > 0.5, spec
                assert array.nbytes_stored() < old.nbytes / 2, (spec, layout)
    """
    assert beside_zarr(code, ZARR).stderr == ""


def test_any_fixed_type_comes_back(beside_zarr):
    code = """
        types = ["?", "u1", ">i2", "f2", "c8", "M8[s]", "S3", "U2", [("a", "u1"), ("b", "f8")]]
        for version in 2, 3:
            for dtype in types:
                for shape in (), (0, 3), (70, 9):
                    old = (np.arange(np.prod(shape, dtype=int)) // 5).reshape(shape)
                    old, store = np.asarray(old).astype(dtype), {}
                    options = h5zwasm.zarr.codecs(zarr_format=version)
                    zarr.create_array(store, data=old, **options)
                    assert np.array_equal(zarr.open(store)[...], old), (version, dtype, shape)
    """
    beside_zarr(code, ZARR)


def test_errors_name_their_cause(beside_zarr):
    code = """
        import json, pathlib
        def create(store, dtype, spec):
            return zarr.create_array(store, shape=(99,), dtype=dtype, **h5zwasm.zarr.codecs(spec))
        with raises("Did you mean `quant`"):
            h5zwasm.zarr.codecs("quamt(abs=1)")
        with raises("zfp.*i32"):
            create(store := {}, "i4", "zfp(abs=1)")
        assert store == {}
        with raises("complex numbers only without loss"):
            create({}, "c8", "quant(abs=1)")
        with raises("outside the array", TypeError):
            create({}, str, "zstd")
        for version, more in (3, dict(filters=[])), (2, dict(fill_value=7)):
            with raises("multiple values", TypeError):
                options = h5zwasm.zarr.codecs("quant(abs=1)", zarr_format=version)
                zarr.create_array({}, data=data, **more, **options)
        assert create({}, "i4", "quant(abs=1,only=floats)").serializer.spec == "auto"

        create("a.zarr", "i4", "lz4")[...] = np.arange(99) // 9
        chunk, metadata = pathlib.Path("a.zarr/c/0"), pathlib.Path("a.zarr/zarr.json")
        metadata.write_text(metadata.read_text().replace("lz4", "gone"))
        with raises("`gone` is not installed"):
            zarr.open("a.zarr")[...]
        chunk.write_bytes(chunk.read_bytes()[1:])
        with raises("checksum"):
            zarr.open("a.zarr")[...]
        metadata.write_text(metadata.read_text().replace('"spec"', '"speck"'))
        with raises("takes spec, but has"):
            zarr.open("a.zarr")
    """
    beside_zarr(code, ZARR)


def test_numcodecs_by_itself(beside_zarr):
    code = """
        import numcodecs, pickle
        codec = numcodecs.get_codec({"id": "h5zwasm", "spec": "shuffle|zstd"})
        assert pickle.loads(pickle.dumps(codec)) == numcodecs.get_codec(codec.get_config())
        assert np.array_equal(h5zwasm.decode(codec.encode(wave)), wave)
        assert codec.decode(codec.encode(b"text" * 9)).tobytes() == b"text" * 9
        codec.decode(codec.encode(wave[:, ::2]), out := np.empty((12, 20, 50)))
        assert np.array_equal(out, wave[:, ::2])
        with raises("would spoil plain bytes"):
            lossy = numcodecs.get_codec({"id": "h5zwasm", "spec": "quant(abs=2)"})
            lossy.encode(numcodecs.Shuffle(8).encode(wave))
    """
    beside_zarr(code)


@pytest.mark.parametrize("version", [2, 3])
def test_to_zarr_follows_the_rules_of_to_netcdf(beside_zarr, version):
    code = f"""
        warnings.simplefilter("ignore", UserWarning)
        ds["t"] = ds.t.where(wave < 299)
        ds["packed"], ds["huge"] = ds.t.copy(), ds.t.copy()
        ds["flags"] = dims, (wave % 7).astype("i2"), {{"flag_values": np.arange(7)}}
        ds["lat"] = dims[1:], wave[0] / 4, {{"units": "degrees_north"}}
        ds["name"] = "time", np.array(list("abcdefghijkl"), object)
        ds.packed.encoding = dict(dtype="i2", scale_factor=0.01, add_offset=280, _FillValue=-32768)
        ds.huge.encoding = dict(_FillValue=1e36, zlib=True)
        for spec in "quant(abs=0.25)", "quant(rel=0.00625)":
            h5zwasm.to_netcdf(ds, "a.nc", spec)
            h5zwasm.to_zarr(ds.chunk(time=5), "a.zarr", spec, mode="w", zarr_format={version})
            back = xr.open_zarr("a.zarr").load()
            for name in "t", "packed", "huge":
                assert back[name].isnull().equals(ds.t.isnull())
                assert 0.1 < abs(back[name] - ds.t).max() <= 0.25, name
            assert back[["flags", "lat", "name"]].equals(ds[["flags", "lat", "name"]])
            with xr.open_dataset("a.nc") as other:
                assert "rel" in spec or other.packed.equals(back.packed)

        h5zwasm.to_zarr(back, "b.zarr", {{"t": "quant(abs=1)"}}, encoding={{"t": dict(
            chunks=(2, 20, 50), shards=(4, 40, 50))}})
        h5zwasm.to_zarr(back, "b.zarr", append_dim="time")
        again = xr.open_zarr("b.zarr")
        assert again.t.encoding["shards"] == (4, 40, 50)
        assert again.packed[12:].equals(back.packed) and abs(again.t[12:] - back.t).max() <= 1
        encoding = {{"new": {{"chunks": (20, -1, 25)}}}}
        h5zwasm.to_zarr(ds.t.rename("new"), "a.zarr", "quant(abs=1)", mode="a", encoding=encoding)
        assert xr.open_zarr("a.zarr").new.encoding["chunks"] == (20, 40, 25)
        with raises("can't compress 't': 'compressors'"):
            h5zwasm.to_zarr(ds, "c.zarr", encoding={{"t": {{"compressors": None}}}})
        ds.packed.encoding["scale_factor"] = 1e-5
        with raises("can't compress 'packed'"):
            h5zwasm.to_zarr(ds, "c.zarr")
        assert not __import__("os").path.exists("c.zarr")
    """
    beside_zarr(code, XARRAY)


def test_a_named_complex_variable_is_lossy_in_format_2(beside_zarr):
    code = """
        import xarray
        data = np.exp(1j * np.arange(6000).reshape(60, 100) / 99).astype("c8")
        dataset = xarray.Dataset({"z": (("y", "x"), data)})
        h5zwasm.to_zarr(dataset, "a.zarr", {"z": "multires(abs=0.01)"}, zarr_format=2)
        assert 0 < np.abs((zarr.open("a.zarr")["z"][...] - data).view("f4")).max() <= 0.01
    """
    beside_zarr(code, ZARR)


def test_the_manual(beside_zarr):
    prelude = (
        XARRAY + 'h5zwasm.to_netcdf(ds, "jan.nc"); h5zwasm.to_netcdf(ds, "feb.nc"); a = wave\n'
    )
    code = "".join(code_blocks("docs/zarr.md", "python"))
    beside_zarr(code + "assert (joined.t[12:] == wave).all()", prelude)
