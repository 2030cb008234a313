"""Where the tests find the product, and how they run other programs."""

import json
import os
import re
import subprocess
import sys
import textwrap
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import pytest

import _h5zwasm_folders as folders

ROOT = Path(__file__).resolve().parents[2]
# `./dev test-port` runs a part of the tests on an installed wheel, where there is no toolchain.
IS_WHEEL = folders.dist() != ROOT / "dist"
PLUGIN = folders.dist() / "plugin"
SHIMS = folders.dist() / "plugin-compat"
CLI = folders.command()
GOLDEN = ROOT / "tests" / "golden"
PLAIN = ROOT / "target" / "test-guests" / "plain.wasm"
FAULTY = ROOT / "target" / "test-guests" / "faulty.wasm"
NUMCODECS = ROOT / ".dev" / "numcodecs"
DATA = Path(os.environ.get("H5ZWASM_DATA") or ROOT.parent / "shared" / "data")
WHEELS_PYTHON = sys.executable if IS_WHEEL else ROOT / ".dev" / "wheels" / "bin" / "python"
HDF5 = {
    "1.10": ROOT / ".dev" / "hdf5-1.10",
    "1.12": ROOT / ".dev" / "hdf5-1.12",
    "1.14": ROOT / ".dev" / "env",
    "2.2": ROOT / ".dev" / "hdf5-2.2",
}
SPECS = ["shuffle|zstd(level=3)", "bitshuffle|lz4", "deflate"]
# Error-bounded libraries of others. The last two need the fixture `numcodecs`.
WRAPPED = ["sz3", "sperr", "nc-sperr", "nc-zfp"]
# The faulty guest fails on blocks that start with this byte.
POISON = 0xBD

PRELUDE = """
import os, sys, h5py, h5zwasm, numpy as np
def runs(first, size=4096):
    data = np.repeat(np.arange(4, dtype="u1"), size // 4)
    data[0] = first
    return data
healthy, poisoned = runs(1), runs(0xBD)
def compresses(spec, data):
    packet = h5zwasm.encode(spec, data)
    assert h5zwasm.decode(packet).tobytes() == data.tobytes()
    return len(packet) < data.nbytes / 2
"""


def run(*command, status=0, timeout=120, **variables):
    """Run a program with HDF5_PLUGIN_PATH set. A variable given as None is removed."""
    merged = {**os.environ, "HDF5_PLUGIN_PATH": PLUGIN, "PYTHONIOENCODING": "utf-8", **variables}
    environment = {name: str(value) for name, value in merged.items() if value is not None}
    result = subprocess.run(
        list(map(str, command)),
        env=environment,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=timeout,
    )
    assert status is None or result.returncode == status, result.stdout[-2000:] + result.stderr
    return result


def python(code, *, prelude=PRELUDE, program=(sys.executable,), **options):
    """Run code in a new interpreter, which by default has imported the package."""
    options = {"PYTHONPATH": Path(folders.__file__).parent, **options}
    return run(*program, "-c", prelude + textwrap.dedent(code), **options)


def plain_python(code, **options):
    """Run code that has h5py and HDF5_PLUGIN_PATH, and nothing else of ours."""
    return python(code, prelude="import h5py, numpy as np\n", PYTHONPATH=None, **options)


def code_blocks(page, language):
    return re.findall(rf"```(?:{language})\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def write(path, data, chunks, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("data", data=data, chunks=chunks, **options)


def read(path):
    with h5py.File(path) as file:
        return file["data"][...]


def stored_chunks(path):
    """The stored bytes of each chunk. None may have skipped a filter."""
    with h5py.File(path) as file:
        dataset = file["data"].id
        places = (dataset.get_chunk_info(i).chunk_offset for i in range(dataset.get_num_chunks()))
        masks, chunks = zip(*map(dataset.read_direct_chunk, places))
    assert not any(masks)
    return list(chunks)


def stored_size(path):
    return sum(map(len, stored_chunks(path)))


@contextmanager
def counting():
    """Yields a dict, which at the end holds by how much each counter has risen."""
    import h5zwasm  # Not before conftest.py has cleared the environment.

    risen, before = defaultdict(int), h5zwasm.counters()
    yield risen
    risen.update((name, count - before.get(name, 0)) for name, count in h5zwasm.counters().items())


def cd_values(path, filter_id=42617):
    with h5py.File(path) as file:
        return file["data"].id.get_create_plist().get_filter_by_id(filter_id)[1]


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert np.array_equal(
        np.frombuffer(actual.tobytes(), "u1"), np.frombuffer(expected.tobytes(), "u1")
    )


def field(shape, dtype="f4"):
    """Smooth values that every pipeline can compress, the same on every machine."""
    index = np.arange(np.prod(shape, dtype=int))
    return (index // 13 % 97 + index // 1009 % 23).astype(dtype).reshape(shape)


def noisy_waves(shape, dtype="f4"):
    y, x = np.indices(shape)
    noise = np.random.default_rng(1).normal(0, 0.3, shape)
    return (60 + 50 * np.sin(x / 11) * np.cos(y / 17) + noise).astype(dtype)


def random_field(random, dtype, count):
    """A smooth array of up to about `count` elements, with random noise, gaps and stray bits."""
    rank, dtype = random.integers(1, 5), np.dtype(dtype)
    shape = [*random.integers(1, 1.5 * count ** (1 / rank), rank)]
    shape += [random.integers(2, 6)] * (random.random() < 0.25)
    wave = np.sin(np.tensordot(random.random(len(shape)) / 9, np.indices(shape), 1))
    wave += random.normal(size=shape) * random.choice([0, 1e-4, 0.02]) + random.choice([0, 0, 3])
    bits = f"{dtype.byteorder}u{dtype.itemsize}"
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        data = (wave * float(random.choice([1, 50, limits.tiny, limits.max / 8]))).astype(dtype)
    else:
        data = (wave * 2 ** random.uniform(1, 8 * dtype.itemsize - 4)).astype("i8").astype(dtype)
    stray = np.frombuffer(random.bytes(data.nbytes), bits).reshape(shape)
    raw, zeros = data.view(bits), int(random.choice([0, 0, 2, 5 * dtype.itemsize]))
    raw[...] = raw >> zeros << zeros
    np.copyto(raw, stray, where=random.random(shape) < random.choice([0, 0, 0.002, 0.05]))
    raw[wave < random.choice([-9, -9, -0.5, 0.5])] = stray.flat[0]
    raw[random.random(shape) < random.choice([0, 0, 0.1])] = stray.flat[0]
    return data


def number(value):
    """As docs/format.md stores it."""
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + number(value >> 7)


def shared_file(name):
    """A file of the shared data, without which the test can't run."""
    if not (DATA / name).is_file():
        message = f"{name} is not in {DATA}; set H5ZWASM_DATA"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(message)
    return DATA / name


def real_array(name):
    """An array of the shared data, and the chunks that its manifest gives."""
    manifest = shared_file("arrays/manifest.json")
    (entry,) = (e for e in json.loads(manifest.read_text()) if e["file"] == f"{name}.npy")
    return np.load(manifest.with_name(entry["file"])), tuple(entry["chunks"])
