"""Files for the commands that take a whole one, and HDF5's own view of them."""

import json
import re
from pathlib import Path

import h5py
import numpy as np
from h5py import h5a, h5d, h5o, h5p, h5s, h5t

from harness import CLI, IS_WHEEL, WHEELS_PYTHON, field, python, real_array, run


def report(command, *arguments, **options):
    """The JSON of a command, with its datasets by path."""
    result = json.loads(run(CLI, command, *arguments, "--json", **options).stdout)
    return {**result, "datasets": {entry["path"]: entry for entry in result["datasets"]}}


def repack(*arguments, **options):
    return report("repack", "in.h5", "out.h5", *arguments, **options)["datasets"]


def refusal(*arguments, **options):
    """The one line with which a command fails. It must leave no file behind."""
    before = sorted(Path().iterdir())
    result = run(CLI, *arguments, status=1, **options)
    assert result.stderr.count("\n") == 1, result.stderr
    assert sorted(Path().iterdir()) == before
    return result.stderr


def dump(path, *options):
    """All that h5dump shows, in the order of creation, but for the file's name and addresses."""
    if IS_WHEEL:
        # No tools come with it, which leaves the names.
        with h5py.File(path) as file:
            names = []
            file.visititems(lambda name, item: names.append((name, list(item.attrs))))
        return names
    text = run("h5dump", "--sort_by=creation_order", "--region", "-m%.17g", *options, path).stdout
    text = re.sub(r'(DATASET|GROUP|DATATYPE) \d+ "', r'\1 "', text.split("\n", 1)[1])
    return re.sub(r'#\d+"', '#"', text.replace(str(path), "")).splitlines()


def wavy(shape, dtype="f4"):
    return (20 * np.sin(np.arange(np.prod(shape)) / 77.7)).astype(dtype).reshape(shape)


def creation_list(**settings):
    plist = h5p.create(h5p.DATASET_CREATE)
    for name, value in settings.items():
        getattr(plist, f"set_{name}")(value)
    return plist


def add_kinds_of_values(group):
    record = np.dtype([("id", "<i2"), ("at", ">f8", (2,)), ("tag", "S3")], align=True)
    ragged = np.dtype([("flag", "u1"), ("name", h5py.string_dtype()), ("n", h5py.vlen_dtype("i2"))])
    rows = [(i % 7, "é" * (i % 5), np.arange(i % 4, dtype="i2")) for i in range(1500)]
    values = {
        "big-endian": wavy((70, 50), ">f8"),
        "half": wavy((5000,), "f2"),
        "complex": wavy((40, 40), "c8") * 1j,
        "bool": field((9000,), "u1") > 50,
        "enum": field((9000,), "i1").view(h5py.enum_dtype({"a": 0, "b": 1}, "i1")) % 2,
        "fixed": np.array([b"x" * (i % 17) for i in range(600)], "S17"),
        "opaque": np.frombuffer(bytes(range(250)) * 40, "V5"),
        "record": np.array([(i, (i, -i), b"abc") for i in range(400)], record),
        "strings": np.array([f"ü{i}" * (i % 3) for i in range(3000)], h5py.string_dtype()),
        "ragged": np.array(rows, ragged),
    }
    for name, data in values.items():
        group[name] = data
        chunks = tuple(n // 3 + 1 for n in data.shape)
        group.create_dataset(f"{name} in gzip", data=data, chunks=chunks, compression="gzip")
        group.attrs[name] = data[:3]
    group["scalar"], group["text"], group["null"] = 2.5, "words", h5py.Empty("f4")
    group["no rows"] = np.zeros((0, 3))
    group.attrs.update({"null": h5py.Empty("i8"), "none": np.zeros((0, 2)), "näme": "", "n": 1})


def add_kinds_of_storage(group):
    data = field((60, 50), "i4")
    group.create_dataset("compact", data=data[:9], dcpl=creation_list(layout=h5d.COMPACT))
    group.create_dataset("unwritten", (99, 99), "f4", fillvalue=7)
    early = creation_list(alloc_time=h5d.ALLOC_TIME_EARLY)
    group.create_dataset("early", (60, 50), "i4", chunks=(16, 16), fillvalue=3, dcpl=early)[5] = 1
    group.create_dataset("checked", data=data, shuffle=True, fletcher32=True, compression=9)
    group.create_dataset("scaleoffset", data=data, scaleoffset=0)
    for name, greatest in (("fixed", (90, 70)), ("rows", (None, 50)), ("columns", (60, None))):
        options = {"chunks": (16, 16), "maxshape": greatest, "fillvalue": -1, "compression": 1}
        sparse = group.create_dataset(f"sparse {name}", (60, 50), "i4", **options)
        sparse[20:30, 40:], sparse[59, 0] = data[:10, :10], 5
    group.create_dataset("to grow", (0, 40), "f8", maxshape=(None, 40), chunks=(8, 40))

    data.tofile("raw.bin")
    early = creation_list(alloc_time=h5d.ALLOC_TIME_EARLY, fill_time=h5d.FILL_TIME_ALLOC)
    external = [("raw.bin", 0, data.nbytes)]
    group.create_dataset("external", data.shape, "i4", external=external, fillvalue=9, dcpl=early)
    with h5py.File("other.h5", "w") as other:
        other["data"] = -data
    layout = h5py.VirtualLayout((3, 60, 50), "i4")
    layout[0] = h5py.VirtualSource(".", group["checked"].name, data.shape)
    layout[2] = h5py.VirtualSource("other.h5", "data", data.shape)
    group.create_virtual_dataset("virtual", layout, fillvalue=-5)


def add_references(group, target):
    group["type"] = np.dtype([("a", "i4"), ("b", "f4")])
    objects = [target.ref, group.ref, group["type"].ref, h5py.Reference(), group.file.ref]
    regions = [target.regionref[2:9, ::7], target.regionref[field(target.shape) > 110]]
    nested = np.dtype([("n", "u1"), ("object", h5py.ref_dtype), ("region", h5py.regionref_dtype)])
    values = {
        "objects": np.array(objects, h5py.ref_dtype),
        "regions": np.array([*regions, h5py.RegionReference()], h5py.regionref_dtype),
        "nested": np.array([(1, target.ref, regions[0])] * 2, nested),
    }
    for name, data in values.items():
        group.create_dataset(name, data=data, chunks=(2,), compression="gzip")
        group.attrs[name] = data
    for axis, length in enumerate(target.shape):
        group[f"axis{axis}"] = np.arange(length) / 2
        group[f"axis{axis}"].make_scale(f"scale {axis}")
        target.dims[axis].attach_scale(group[f"axis{axis}"])
    target.dims[0].label = "first"


def add_committed_types(file):
    """The link to one comes after its use, and another has lost its link."""
    early = file.create_group("early")
    file["late type"], file["lost"] = np.dtype([("x", "f8"), ("y", "u2")]), np.dtype(">u8")
    for name in ("late type", "lost"):
        file[name].attrs["about"] = f"the {name}"
        for copy in "ab":
            early.create_dataset(f"{name} {copy}", data=np.ones(2000, file[name]), dtype=file[name])
        h5a.create(early.id, name.encode(), file[name].id, h5s.create(h5s.SCALAR))
    del file["lost"]


def write_everything(path, **options):
    with h5py.File(path, "w", userblock_size=1024, **options) as file:
        ordered = file.create_group("z ordered", track_order=True)
        for name in "qwertyuiopasdfghjkl":
            ordered.attrs[name] = ordered.create_group(name).name
        del ordered["e"], ordered.attrs["e"]
        ordered.attrs["large"] = np.arange(9000.0)
        add_kinds_of_values(file.create_group("values"))
        add_kinds_of_storage(file.create_group("storage"))
        add_references(file.create_group("a references"), file["storage/checked"])
        add_committed_types(file)
        ordered["cycle"], ordered["q/root"], file["twin"] = ordered, file, file["values/half"]
        file["soft"], file["dangling"] = h5py.SoftLink("values/fixed"), h5py.SoftLink("/no/where")
        file["outside"] = h5py.ExternalLink("other.h5", "/data")
        file["gone"] = h5py.ExternalLink("gone.h5", "/data")
        file.create_group("größe").create_group(b"\xff latin")
        file.id.set_comment(b"values", b"a remark")
        h5t.NATIVE_INT8.copy().commit(ordered.id, b"unused type")
        assert h5o.get_info(file["twin"].id).rc == 2
    with open(path, "r+b") as raw:
        raw.write(b"another program's header " * 40)


def write_nexus(path):
    """A scan of real detector frames, laid out as NXmx has it, with a master file beside it."""
    frame, _ = real_array("eiger_u32")
    frames = frame.reshape(4, -1, frame.shape[-1])[:, :200]
    with h5py.File(path, "w", libver="v110") as file:

        def group(name, nx_class, **attributes):
            file.create_group(name).attrs.update(NX_class=np.bytes_(nx_class), **attributes)
            return file[name]

        file.attrs.update(default="entry", file_time="2020-01-01T00:00:00")
        entry = group("entry", "NXentry", default="data")
        entry["definition"], entry["title"] = np.bytes_("NXmx"), "a rotation scan"
        group("entry/instrument", "NXinstrument")
        detector = group("entry/instrument/detector", "NXdetector")
        options = {"chunks": (1, *frames.shape[1:]), "maxshape": (None, *frames.shape[1:])}
        detector.create_dataset("data", data=frames, compression=1, **options)
        detector["data"].attrs.update(target=detector["data"].name, units="counts")
        detector["pixel_mask"] = (frames[0] == 2**32 - 1).astype("u4")
        detector["flatfield"] = 1 + wavy(frames.shape[1:]) / 200
        detector["x_pixel_size"] = 75e-6
        data = group("entry/data", "NXdata", signal="data", axes=["omega", ".", "q"])
        data["data"], data["omega"] = detector["data"], np.arange(4) / 10
        data["q"] = np.geomspace(0.01, 3, frames.shape[-1])
        data["mask"] = h5py.SoftLink(detector["pixel_mask"].name)
        layout = h5py.VirtualLayout(frames[::2].shape, frames.dtype)
        layout[:] = h5py.VirtualSource(".", "/entry/data/data", frames.shape)[::2]
        data.create_virtual_dataset("even frames", layout)


NETCDF = """
import netCDF4, numpy as np
data = np.load("ocean.npy")
with netCDF4.Dataset("in.nc", "w", format=FORMAT) as file:
    file.setncatts({"title": "ocean", "Conventions": "CF-1.8"})
    file.setncatts({f"n{9 - i}": i for i in range(9)})
    for name, length in {"time": None, "y": data.shape[1], "x": data.shape[2], "ends": 2}.items():
        file.createDimension(name, length)
    def add(name, values, dims, where=file, dtype=None, fill_value=None, **attributes):
        options = {"zlib": True, "complevel": 1} if values.ndim == 3 else {}
        dtype = dtype or values.dtype
        variable = where.createVariable(name, dtype, dims, fill_value=fill_value, **options)
        variable.set_auto_maskandscale(False)
        variable.setncatts(attributes)
        variable[:] = values
    cube, land = ("time", "y", "x"), data < -1e30
    plane = np.sin(np.arange(data[0].size) / 99).reshape(data[0].shape)
    add("time", np.arange(len(data)) / 3, "time", units="days since 2000-01-01", bounds="time_ends")
    add("time_ends", np.arange(2.0 * len(data)).reshape(-1, 2) / 7, ("time", "ends"))
    add("temp", data, cube, fill_value=-1e34, coordinates="north", units="degC")
    add("marked", np.where(land, np.float32(-99.9), data), cube, missing_value=np.float32(-99.9))
    packed = np.where(land, -32767, data.clip(-5) * 500).astype("i2")
    add("packed", packed, cube, fill_value=-32767, scale_factor=0.002, add_offset=1.0)
    add("north", 90 * plane, cube[1:])
    add("land", land[0].astype("i1"), cube[1:], flag_values=np.int8([0, 1]))
    add("crs", np.int32(4), ())
    file.createVariable("unwritten", "f4", cube)
    if FORMAT == "NETCDF4":
        group = file.createGroup("stations")
        group.setncattr_string("sources", ["buoy", "ship"])
        group.createDimension("station", None)
        pair = group.createCompoundType(np.dtype([("depth", "f4"), ("count", "i4")]), "pair")
        add("pairs", np.ones(3, pair.dtype), "station", group, pair)
        add("names", np.array(["ä", "", "c"], object), "station", group, str)
        kind = group.createEnumType("u1", "kind", {"buoy": 0, "ship": 1})
        add("kinds", np.uint8([0, 1, 1]), "station", group, kind, 0)
        casts = np.array([np.arange(n, dtype="f4") for n in range(3)], object)
        add("casts", casts, "station", group, group.createVLType("f4", "cast"))
        add("inner", plane, cube[1:], group.createGroup("deeper"))
"""


def write_netcdf(kind="NETCDF4"):
    """Has the netCDF library write real ocean temperatures to in.nc."""
    data, _ = real_array("ocean_temp_f32")
    np.save("ocean.npy", data.reshape(-1, *data.shape[-2:])[:6])
    python(NETCDF, prelude=f"FORMAT = {kind!r}\n", program=(WHEELS_PYTHON,))
