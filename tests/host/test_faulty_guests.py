"""No compressor can cost data or the process."""

import hashlib
import re

import h5py
import numpy as np
import pytest

import h5zwasm
from harness import POISON, assert_same, python, read, stored_chunks

pytestmark = pytest.mark.usefixtures("guests")

CAUSES = {
    "trap": "it trapped",
    "divide": "divide by zero",
    "stray": "out of bounds",
    "loop": "time limit of 0.3 s",
    "memory": "out of memory",
    "stack": "exhausted its stack",
    "wrong": "other data",
    "short": "4095 bytes instead of 4096",
    "huge": "returned 209715200 bytes",
    "panic": "4096 bytes are too many",
    "refuse": r"no thanks\u{1b}[2J",
}
WRITE = """
data = np.stack([healthy, poisoned, poisoned, healthy])
creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
creation.set_filter(h5zwasm.FILTER_ID, {flag}, h5zwasm.filter("{spec}")["compression_opts"])
with h5py.File("a.h5", "w", rdcc_nbytes={cache}) as file:
    file.create_dataset("data", data=data, chunks=(1, 4096), dcpl=creation)
np.save("expected.npy", data)
"""


def timeout_for(spec):
    return 0.3 if "loop" in spec else None


def assert_survives_writing(spec, cause, flag=1, cache=1 << 20):
    result = python(
        WRITE.format(spec=spec, flag=flag, cache=cache), H5ZWASM_TIMEOUT=timeout_for(spec)
    )
    (warning,) = result.stderr.splitlines()
    assert "`faulty` failed to encode" in warning
    assert cause in warning
    assert_same(read("a.h5"), np.load("expected.npy"))
    assert [len(chunk) > 4096 for chunk in stored_chunks("a.h5")] == [False, True, True, False]


@pytest.mark.parametrize("place", ["encode", "decode"])
@pytest.mark.parametrize("fault", CAUSES)
def test_a_fault_on_write_gives_raw_blocks_and_one_warning(fault, place):
    assert_survives_writing(f"faulty(fault={fault},in={place})", CAUSES[fault])


@pytest.mark.parametrize("cache", [0, 1 << 20])
@pytest.mark.parametrize("flag", [h5py.h5z.FLAG_MANDATORY, h5py.h5z.FLAG_OPTIONAL])
def test_under_either_flag_and_behind_another_stage(flag, cache):
    assert_survives_writing("shuffle|faulty(fault=trap)|lz4", "it trapped", flag, cache)


def test_remembering_the_input_does_not_pass_for_decoding():
    assert_survives_writing("faulty(fault=remember,in=decode)", "can't decode its own output")


def test_a_broken_promise_is_a_fault():
    result = python('assert not compresses("faulty(promise=true)|lz4", healthy)')
    assert "it promised 1 bytes" in result.stderr


@pytest.mark.parametrize("fault", CAUSES)
def test_a_fault_on_read_is_a_clean_error(fault, guests):
    # Only a trusted compressor gets to write what it can't read.
    digest = hashlib.sha256((guests / "faulty.wasm").read_bytes()).hexdigest()
    (guests / "trusted.sha256").write_text(
        f"\ufeff{digest.upper()}  faulty.wasm\r\n", "utf-8", newline=""
    )
    spec = f"faulty(fault={fault},in=decode)"
    assert python(WRITE.format(spec=spec, flag=1, cache=0)).stderr == ""
    (guests / "trusted.sha256").unlink()
    result = python(
        """
        data = h5py.File("a.h5")["data"]
        try:
            data[1]
        except OSError as error:
            print(error)
        assert (data[3] == healthy).all()
        """,
        H5ZWASM_TIMEOUT=timeout_for(spec),
    )
    assert "faulty" in result.stdout
    assert CAUSES[fault] in result.stdout


def test_an_instance_that_wears_out_is_replaced():
    code = 'assert all(compresses("faulty(fault=wear,in=decode)", poisoned) for _ in range(5))'
    assert python(code).stderr == ""


def test_a_guest_that_always_loops_does_not_hang_the_job():
    code = """
        data = np.tile(poisoned, (3000, 1))
        with h5py.File("a.h5", "w") as file:
            options = h5zwasm.filter("faulty(fault=loop)")
            file.create_dataset("data", data=data, chunks=(1, 4096), **options)
    """
    python(code, H5ZWASM_TIMEOUT=0.2, timeout=60)
    assert (read("a.h5")[:, 0] == POISON).all()


def test_there_is_a_deadline_by_default():
    result = python('h5zwasm.encode("faulty(fault=loop,in=plan)", healthy)', status=1)
    assert "time limit of 5.0 s" in result.stderr


def test_time_spent_suspended_does_not_count():
    """The guest loops, so its deadline fires, but only after it has really had its second."""
    python(
        """
        import subprocess, time
        assert compresses("faulty", healthy)
        pid, start = os.getpid(), time.thread_time()
        subprocess.Popen(f"sleep 0.2; kill -STOP {pid}; sleep 2; kill -CONT {pid}", shell=True)
        assert not compresses("faulty(fault=loop)", poisoned)
        assert time.thread_time() - start >= 1
        """,
        H5ZWASM_TIMEOUT=1,
    )


@pytest.mark.parametrize(
    ("dtype", "fill", "seen"),
    [
        (">i2", 258, "element: I16, shape: [6, 4, 5] }, fill Some([2, 1]), gain 1.5"),
        ("<f4", None, "element: F32, shape: [6, 4, 5] }, fill None"),
        ("<f8", None, "element: Opaque(8)"),
        (h5py.enum_dtype({"a": 0}, basetype="i2"), None, "element: Opaque(2)"),
    ],
)
def test_what_a_guest_is_shown(dtype, fill, seen):
    options = {
        "chunks": (2, 3, 4, 5),
        "fillvalue": fill,
        **h5zwasm.filter("faulty(tell=1,gain=1.5)"),
    }
    with h5py.File("a.h5", "w") as file, pytest.raises(ValueError, match=re.escape(seen)):
        file.create_dataset("data", (9, 9, 9, 9), dtype, **options)
