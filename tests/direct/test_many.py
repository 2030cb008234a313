"""Thousands of open datasets or mappings don't slow a call down.

The sizes are such that a call which went through them all would take these tests past their limit.
"""

import sys

import pytest

from harness import WHEELS_PYTHON, python

COUNT = 6000
CREATE = f"""
with h5py.File("a.h5", "w", libver="latest") as file:
    for at in range({COUNT}):
        file.create_dataset(str(at), data=np.arange(200 + at) // 50, chunks=(200 + at,), **options)
"""
# The first half is opened before any is read, and the second while the others stay open.
READ = f"""
file = h5py.File("a.h5")
opened = [file[str(at)] for at in range({COUNT // 2})]
for at in range({COUNT}):
    opened += [file[str(at)]] * (at == len(opened))
    assert opened[at][-1] == (199 + at) // 50
"""


@pytest.mark.parametrize("program", [(sys.executable,), (WHEELS_PYTHON,)], ids=["1.14", "2.0"])
def test_datasets_of_a_registered_filter(program):
    options = "h5zwasm.register_compat(); options = dict(compression=32015, compression_opts=(1,))"
    python(options + CREATE + READ, program=program)


def test_datasets_whose_decoder_the_file_carries(guests):
    python("options = h5zwasm.filter('visitor')" + CREATE + "    h5zwasm.embed(file)")
    python(READ, H5ZWASM_PATH=None, H5ZWASM_EMBEDDED="allow")


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_frames_of_a_virtual_dataset(mode):
    code = f"""
        data = np.arange({COUNT} * 64, dtype="u4").reshape(-1, 64)
        with h5py.File("a.h5", "w", libver="latest") as file:
            dset = file.create_dataset("source", data=data, chunks=(1, 64), **h5zwasm.filter("lz4"))
            layout, source = h5py.VirtualLayout(data.shape, "u4"), h5py.VirtualSource(dset)
            for at in range(1, {COUNT}):
                layout[at] = source[at]
            file.create_virtual_dataset("data", layout, fillvalue=7)
        data[0] = 7
        dset = h5py.File("a.h5", "{mode}")["data"]
        for at in range({COUNT}):
            assert (h5zwasm.read(dset, at) == data[at]).all()
    """
    python(code)
