"""Builds the mocks of tests/mocks/cuda, and runs Python against them."""

import os
import re
import shutil
import sys
from pathlib import Path

from harness import IS_WHEEL, ROOT, python, run

CUDA = ROOT / ".dev" / "cuda"
HEADER = f"-I{CUDA}/targets/x86_64-linux/include"
SOURCES = ROOT / "tests" / "mocks" / "cuda"
CC = os.environ.get("CC", "cc")
KERNELS = {
    "host": ROOT / "host" / "src" / "capabilities" / "cuda" / "kernels.cu",
    "quant": ROOT / "guests" / "compressors" / "quant" / "src" / "cuda" / "kernels.cu",
    "template": ROOT / "guests" / "templates" / "cuda" / "kernels.cu",
    "offload": ROOT / "tests" / "guests" / "offload" / "src" / "kernels.cu",
}
OUT_OF_MEMORY, NOT_READY, ILLEGAL_ADDRESS = 2, 600, 700

PRELUDE = """
import os, sys, time, cupy, h5py, h5zwasm, numpy as np
from collections import defaultdict
from contextlib import contextmanager

QUANT = "quant(abs=0.01,level=0)"
names = iter(range(10**6))

def waves(shape, dtype="f4", scale=10):
    index = np.indices(shape).astype("f8")
    smooth = sum(np.sin(axis / (7 + 3 * at)) for at, axis in enumerate(index))
    return (scale * (smooth + len(shape))).astype(dtype)

def create(like, chunks, spec=QUANT, file=None, **options):
    file = file or h5py.File(f"{next(names)}.h5", "w")
    options.update(h5zwasm.filter(spec))
    return file.create_dataset("data", like.shape, like.dtype, chunks=chunks, **options)

def reopened(dset, mode="r"):
    name = dset.file.filename
    dset.file.close()
    return h5py.File(name, mode)["data"]

def stored(dset):
    found = []
    dset.id.chunk_iter(lambda info: found.append(info.chunk_offset))
    return {origin: dset.id.read_direct_chunk(origin) for origin in found}

def granted(devices="all", name="quant", **options):
    return h5zwasm.resources({f"/{name}:cuda:devices": devices}, **options)

DRIVER = "bytes up", "bytes down", "cuStreamQuery", "cuMemAllocFromPoolAsync", "cuMemHostAlloc"
DRIVER += "cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2", "cuLaunchKernel", "cuModuleLoadDataEx"

@contextmanager
def counting():
    reading = lambda: {**h5zwasm.counters(), **{name: cupy.count(name) for name in DRIVER}}
    risen, before = defaultdict(int), reading()
    yield risen
    risen.update((name, count - before.get(name, 0)) for name, count in reading().items())

def on_cpu(data, chunks, spec=QUANT, **options):
    dset = create(data, chunks, spec, **options)
    with granted("none", spec.split("(")[0]):
        h5zwasm.write(dset, data)
        dset = reopened(dset)
        return stored(dset), dset[...]

def compare(data, chunks, spec=QUANT, place=cupy.asarray, **options):
    '''Writes and reads with a grant, as the CPU does. Returns the counts of both.'''
    frames, values = on_cpu(data, chunks, spec, **options)
    dset = create(data, chunks, spec, **options)
    source, target = place(data), place(np.zeros_like(data))
    with granted("all,require", spec.split("(")[0]):
        with counting() as writing:
            h5zwasm.write(dset, source)
        dset = reopened(dset)
        assert stored(dset) == frames, (spec, data.dtype, data.shape)
        with counting() as reading:
            assert h5zwasm.read(dset, out=target) is target
    back = target if isinstance(target, np.ndarray) else target.get()
    assert back.tobytes() == values.tobytes(), (spec, data.dtype, data.shape)
    return writing, reading

def fails(text, work, *arguments, **options):
    try:
        work(*arguments, **options)
    except (ValueError, OSError, TypeError) as error:
        assert text in str(error), error
    else:
        raise AssertionError(f"nothing said {text!r}")
"""

# Put this before code whose kernels the interpreter is to run.
INTERPRETING = """
        from ptx.device import Device
        device = Device().attach(cupy.driver)

        def interpreted(data, chunks=None, spec=QUANT, **options):
            device.forget()
            writing, reading = compare(data, chunks or data.shape, spec, **options)
            assert writing["cuda.chunks_encoded"] == reading["cuda.chunks_decoded"] > 0
            assert writing["cuda.chunks_declined"] == reading["cuda.chunks_declined"] == 0
"""


class Rig:
    """A folder with the mocks of libcuda and CuPy, and all kernels compiled for the CPU."""

    def __init__(self, folder: Path):
        self.folder, self.cc, self.target = folder, CC, []
        self.kernels = [folder / f"{name}.so" for name in KERNELS]

    def build(self, cpu=None):
        """For this machine, or for Linux on another CPU, whose gcc must be on the PATH."""
        if cpu:
            self.cc = f"{cpu}-conda-linux-gnu-gcc"
            sysroot = run(self.cc, "-print-sysroot").stdout.strip()
            self.target = [f"--target={cpu}-conda-linux-gnu", f"--sysroot={sysroot}"]
        self.link("libcuda.so.1", SOURCES / "driver.c", HEADER, "-Wl,-soname,libcuda.so.1")
        # This is for linking.
        (self.folder / "libcuda.so").symlink_to("libcuda.so.1")
        shutil.copy(SOURCES / "cupy.py", self.folder)
        for name, path in KERNELS.items():
            self.compile(name, path.read_text())
        return self

    def link(self, name, *arguments):
        flags = ("-shared", "-fPIC", "-O2", "-Wall", "-Werror", "-o", self.folder / name)
        run(self.cc, *flags, *arguments, "-ldl", "-pthread")
        return self.folder / name

    def compile(self, name, source):
        """A GPU faults on a misaligned access, so this does too."""
        kernels = re.findall(r"__global__ void(?: __launch_bounds__\(.*\))?\s+(\w+)", source)
        wrapped, built = self.folder / f"{name}.cpp", self.folder / f"{name}.o"
        wrapped.write_text(source + "".join(f"MOCK_KERNEL({it})\n" for it in kernels))
        flags = "-c -std=c++20 -O2 -fPIC -ffp-contract=off -fno-exceptions -fno-strict-aliasing"
        checks = "-fsanitize=alignment,bounds,shift-exponent -fsanitize-trap=all -Wall -Werror"
        includes = (f"-I{KERNELS['quant'].parent}", f"-I{ROOT}/guests/sdk-c/include")
        shim = ("-include", SOURCES / "kernels.hpp", "-Wno-unused-function", "-Wno-pass-failed")
        run(
            "clang",
            *self.target,
            *flags.split(),
            *checks.split(),
            *includes,
            *shim,
            wrapped,
            "-o",
            built,
        )
        return self.link(f"{name}.so", built)

    def flags(self):
        """For a C program that calls the driver."""
        return HEADER, self.folder / "libcuda.so"

    def variables(self, *kernels):
        libraries = ":".join(map(str, [*kernels, *self.kernels]))
        return {"LD_LIBRARY_PATH": self.folder, "MOCK_KERNELS": libraries}

    def python(self, code, kernels=(), **options):
        """Runs code after the prelude above, and returns what it has logged."""
        package = "" if IS_WHEEL else f"{ROOT}/python:"
        options = {
            "PYTHONPATH": f"{package}{ROOT}/tests/support:{self.folder}",
            "timeout": 400,
            **options,
        }
        return python(code, prelude=PRELUDE, **self.variables(*kernels), **options).stderr


if __name__ == "__main__":
    shutil.rmtree(sys.argv[1], ignore_errors=True)
    os.makedirs(sys.argv[1])
    Rig(Path(sys.argv[1])).build(sys.argv[2])
