"""Direct calls on registered filters, in a process whose HDF5 lacks those."""

import pytest

from harness import WHEELS_PYTHON, python

DATA = "data = np.arange(10 * 512, dtype='u4').reshape(10, 512) % 1000\n"


def without_plugin(creation, code):
    """Create the dataset with the native filter, and run `code` without it."""
    head = f"import hdf5plugin as native\n{DATA}file = h5py.File('a.h5', 'w')\n"
    python(head + creation + "\nfile.close()", program=(WHEELS_PYTHON,))
    head = f"{DATA}file = h5py.File('a.h5', 'r+')\ndset = file['data']\n"
    python(head + code + "\nfile.close()", program=(WHEELS_PYTHON,))


def create(rows, more="**native.Zstd()"):
    shapes = "chunks=(4, 512), maxshape=(None, 512)"
    return f"file.create_dataset('data', data=data[:{rows}], {shapes}, {more})"


def native_reads(expected="data"):
    code = f"assert np.array_equal(h5py.File('a.h5')['data'][...], {expected})"
    python(f"import hdf5plugin\n{DATA}{code}", program=(WHEELS_PYTHON,))


EARLY = """
plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
plist.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
"""
APPEND = """
with h5zwasm.Writer(dset) as writer:
    writer.append(data[len(dset) :])
assert (h5zwasm.read(dset) == data).all()
"""


@pytest.mark.parametrize("rows", [0, 4, 6])
@pytest.mark.parametrize("native", ["Zstd()", "Bitshuffle(cname='none')"])
def test_appending_with_early_allocation(rows, native):
    check = "assert not h5py.h5z.filter_avail(32015) and not h5py.h5z.filter_avail(32008)"
    without_plugin(EARLY + create(rows, f"dcpl=plist, **native.{native}"), APPEND + check)
    native_reads()


def test_appending_with_early_allocation_and_a_mandatory_filter():
    mandatory = "plist.set_filter(32015, h5py.h5z.FLAG_MANDATORY, (3,))\n"
    without_plugin(EARLY + mandatory + create(6, "dcpl=plist"), APPEND)
    native_reads()


def test_a_converting_read_leaves_unwritten_places_alone_if_there_is_no_fill_value():
    code = """
out = h5zwasm.read(dset, out=np.full((14, 512), -1.0))
assert (out[:10] == data).all() and (out[12:] == -1).all() and not h5py.h5z.filter_avail(32015)"""
    without_plugin(create(10, "fill_time='never', **native.Zstd()") + ".resize(14, 0)", code)


def test_an_append_that_fails_leaves_the_shape():
    code = """
writer = h5zwasm.Writer(dset)
for call in (lambda: writer.append(data[6:]) or writer.flush(), writer.close):
    try:
        call()
        sys.exit("no error")
    except h5zwasm.FileError as error:
        assert "the chunk at [4, 0]" in str(error) and dset.shape == (6, 512), error"""
    without_plugin(create(6) + ".id.write_direct_chunk((4, 0), b'damaged')", code)
    python("assert h5py.File('a.h5')['data'].shape == (6, 512)")


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("assert (h5zwasm.read(dset, [1, 5, 8]) == data[[1, 5, 8]]).all()", "data"),
        ("assert (h5zwasm.read(dset, out=np.zeros(data.shape, 'f2')) == data).all()", "data"),
        ("h5zwasm.write(dset, (data[:7] + 1).astype('f2'))", "data + (np.arange(10) < 7)[:, None]"),
        ("assert (h5zwasm.read(file['reshaped']) == data.ravel()).all()", "data"),
    ],
    ids=["a list", "reading half floats", "writing half floats", "a virtual dataset"],
)
def test_what_only_hdf5_can_transfer(code, expected):
    virtual = """
layout = h5py.VirtualLayout((data.size,), "u4")
layout[...] = h5py.VirtualSource(file["data"])
file.create_virtual_dataset("reshaped", layout)"""
    without_plugin(create(10) + virtual, code)
    native_reads(expected)
