"""Our HDF5 and netCDF files through VirtualiZarr, kerchunk's format and Icechunk."""

import http.server
import itertools
import re
import shutil
import threading
import zlib
from pathlib import Path

import h5py
import pytest

import h5zwasm
from harness import GOLDEN, WHEELS_PYTHON, field, python, stored_chunks, write
from netcdf_rig import XARRAY

REFERENCES = """
import os, h5py, zarr, obstore, virtualizarr
from obspec_utils.registry import ObjectStoreRegistry
warnings.simplefilter("ignore")
here = f"file://{os.getcwd()}/"
registry = ObjectStoreRegistry({"file://": obstore.store.LocalStore()})
def parsed(name, **options):
    return zarr.open_group(h5zwasm.zarr.Parser(**options)(here + name, registry), mode="r")
def assert_read_alike(name, **options):
    group, count = parsed(name, **options), 0
    with h5py.File(name) as file:
        for path, array in group.members(max_depth=None):
            if isinstance(array, zarr.Array):
                values = file[options.get("group", "/")][path][...]
                assert np.array_equal(array[...], values, values.dtype.kind == "f"), path
                count += 1
    return count
"""
MONTHS = """
ds["t"] = ds.t.where(wave < 299)
ds["packed"], ds["rain"] = ds.t.copy(), (ds.t - 280).clip(0).astype("f4")
ds.packed.encoding = dict(dtype="i2", scale_factor=0.01, add_offset=280, _FillValue=-32768)
ds.rain.attrs.update(units="mm", valid_range=np.array([0, 99], "f4"))
ds.attrs["title"], ds.coords["height"] = "Three months", 2.0
ds["count"] = dims, wave.astype("i4") % 3
names = ["a.nc", "b.nc", "c.nc"]
for at, name in enumerate(names):
    specs = dict(t=f"quant(abs=0.{at + 1})", rain=f"opt(psnr={50 + at},a=[quant(level={at})])")
    month = ds.assign_coords(time=time + np.timedelta64(31 * at, "D")).chunk(time=4)
    month.time.encoding["units"] = "days since 2020-01-01"
    h5zwasm.to_netcdf(month, name, specs, engine="h5netcdf")
h5zwasm.embed("a.nc")
expected = xr.open_mfdataset(names).load()
def joined(start, registry):
    options = dict(parser=h5zwasm.zarr.Parser(), registry=registry)
    parts = [virtualizarr.open_virtual_dataset(start + it, **options) for it in names]
    return xr.concat(parts, "time", coords="minimal", compat="override")
"""


def test_groups_other_filters_and_odd_chunks(beside_zarr):
    data, ours = field((60, 100)), h5zwasm.filter("shuffle|lz4")
    h5zwasm.register_compat()
    with h5py.File("a.h5", "w", userblock_size=512) as file:

        def create(name, values=data, **options):
            return file.create_dataset(name, data=values, chunks=(25, 40), **options)

        create("g/h/big-endian", data.astype(">i2"), **h5zwasm.filter("quant(abs=2)"))
        create("g/checksum", fletcher32=True, shuffle=True, **ours)
        create("gzip", compression="gzip")
        create("bitshuffle", compression=32008, compression_opts=(0, 2))
        create("compound", data.astype([("a", "u2"), ("b", "f8")]), **ours)
        create("unwritten", None, shape=(60, 100), dtype="f4", fillvalue=-9, **ours)[30, 50] = 1
        create("unfiltered", **ours).id.write_direct_chunk((25, 0), data[:25, :40].tobytes(), 1)
        masked = create("not shuffled", shuffle=True, compression="gzip")
        masked.id.write_direct_chunk((0, 40), zlib.compress(data[:25, :40].tobytes()), 1)
        file["g/plain"], file["g/text"], file["alias"] = (
            data,
            ["é", "b"],
            h5py.SoftLink("/g/checksum"),
        )
        file["g/h/circle"], file["broken"] = file["g"], h5py.SoftLink("/nowhere")
        file["g"].attrs["title"], file["compound"].attrs["names"] = "é", [["a", "b"], ["c", "d"]]
    code = """
        assert assert_read_alike("a.h5", drop_variables="text") == 10
        assert assert_read_alike("a.h5", group="g/h", drop_variables=["circle"]) == 1
        group = parsed("a.h5")
        assert group["g/text"][...].tolist() == ["é", "b"] and group["g"].attrs["title"] == "é"
        assert group["compound"].attrs["names"] == [["a", "b"], ["c", "d"]]
        assert [it.to_dict()["name"] for it in group["gzip"].compressors] == ["numcodecs.zlib"]
        with raises("no group 'gzip'"):
            parsed("a.h5", group="gzip")
    """
    beside_zarr(code, REFERENCES)


def test_an_unlimited_axis_that_is_not_the_first(beside_zarr):
    data, filters = field((8, 16, 6)), [{}, {"compression": "gzip"}, h5zwasm.filter("lz4")]
    for libver in "earliest", "latest":
        with h5py.File(f"{libver}.h5", "w", libver=libver) as file:
            for at, (options, axis, end) in enumerate(itertools.product(filters, (1, 2), (8, 16))):
                greatest = [None if it == axis else 20 for it in range(3)]
                layout = {"chunks": (4, 4, 3), "maxshape": greatest, **options}
                file.create_dataset(str(at), data.shape, "f4", **layout)[:, :end] = data[:, :end]
    code = 'assert assert_read_alike("earliest.h5") == assert_read_alike("latest.h5") == 12'
    beside_zarr(code, REFERENCES)


def test_golden_files_and_what_is_refused(beside_zarr):
    shutil.copy(GOLDEN / "v1.h5", ".")
    shutil.copy(GOLDEN / "codebooks" / "v1.h5", "codebooks.h5")
    write("a.h5", field((60, 100)), (30, 100), **h5zwasm.filter("shuffle|lz4"))
    chunk = stored_chunks("a.h5")[1]
    Path("a.h5").write_bytes(Path("a.h5").read_bytes().replace(chunk, chunk[::-1]))
    code = """
        with raises("/bytes in .*v1.h5: filter 6 has no sandboxed version.*drop_variables"):
            parsed("v1.h5")
        assert assert_read_alike("v1.h5", drop_variables=["bytes", "verbatim"]) == 8
        assert parsed("v1.h5", drop_variables=["bytes"])["verbatim"][3] == "word 3"
        assert assert_read_alike("codebooks.h5") > 3
        h5py.File("gaps.h5", "w")["data"] = np.zeros(9, np.dtype("i2,f8", align=True))
        with raises("compound type has gaps"):
            parsed("gaps.h5")
        open("b.nc", "w").write("CDF" * 999)
        with raises("can't open .*b.nc as an HDF5"):
            parsed("b.nc")
        with raises("checksum"):
            parsed("a.h5")["data"][...]
    """
    beside_zarr(code, REFERENCES)


def test_files_with_different_bounds_join_in_kerchunk_and_icechunk(beside_zarr):
    code = """
        import icechunk
        virtual = joined(here, registry)
        virtual.drop_vars("height").vz.to_kerchunk("old.json", format="json")
        old = xr.open_dataset("old.json", engine="kerchunk")
        assert old.t.identical(expected.t.drop_vars("height"))
        virtual.vz.to_kerchunk("all.json", format="json", zarr_format=3)
        new = xr.open_zarr("reference://", storage_options={"fo": "all.json"}, consolidated=False)
        xr.testing.assert_identical(new, expected)

        config = icechunk.RepositoryConfig.default()
        folder = icechunk.local_filesystem_store(os.getcwd())
        config.set_virtual_chunk_container(icechunk.VirtualChunkContainer(here, folder))
        access = dict(authorize_virtual_chunk_access={here: None})
        repository = icechunk.Repository.create(icechunk.in_memory_storage(), config, **access)
        store = repository.writable_session("main").store
        virtual.vz.to_icechunk(store)
        xr.testing.assert_identical(xr.open_zarr(store, consolidated=False), expected)

        array = zarr.open_array(store, path="t")
        array[1, 1, 1] = expected.t[1, 1, 1] = 1 / 3
        assert np.array_equal(array[...], expected.t, equal_nan=True)

        month.packed.encoding["scale_factor"] = 0.02
        h5zwasm.to_netcdf(month, "c.nc", specs, engine="h5netcdf")
        with raises("different codecs.*scale_factor=0.01.*scale_factor=0.02", NotImplementedError):
            joined(here, registry)
    """
    beside_zarr(code, REFERENCES + XARRAY + MONTHS)


class Ranges(http.server.SimpleHTTPRequestHandler):
    asked = None

    def do_GET(self):
        whole = Path(self.translate_path(self.path)).read_bytes()
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        part = whole[first : last + 1]
        self.asked.append(len(part))
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(whole)}")
        self.send_header("Content-Length", len(part))
        self.end_headers()
        self.wfile.write(part)

    def log_message(self, *_):
        pass


@pytest.fixture
def origin():
    Ranges.asked = []
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Ranges) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_cluster_reads_through_references_over_http(beside_zarr, origin, wheel):
    code = f"""
        remote = obstore.store.HTTPStore("{origin}", client_options={{"allow_http": True}})
        virtual = joined("{origin}/", ObjectStoreRegistry({{"{origin}": remote}}))
        virtual.vz.to_kerchunk("all.json", format="json", zarr_format=3)
        expected.to_netcdf("expected.nc")
    """
    direct = {"no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}
    beside_zarr(code, REFERENCES + XARRAY + MONTHS, **direct)
    Ranges.asked.clear()
    code = """
        import distributed, sys, xarray as xr
        options = dict(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
        with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
            remote = dict(fo="all.json", remote_protocol="http", remote_options={"asynchronous": 1})
            ds = xr.open_zarr("reference://", storage_options=remote, consolidated=False)
            xr.testing.assert_equal(ds.compute(), xr.open_dataset("expected.nc"))
            counts = client.run(lambda: sum(sys.modules["h5zwasm"].counters().values()))
            assert len(counts) == 2 and all(counts.values())
    """
    options = {"PYTHONPATH": wheel, "HDF5_PLUGIN_PATH": None, **direct}
    python(code, prelude="", program=(WHEELS_PYTHON,), **options)
    assert len(Ranges.asked) >= 27
    assert max(Ranges.asked) < Path("b.nc").stat().st_size / 3
