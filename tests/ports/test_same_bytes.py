"""Each platform reads what x86-64 Linux has written, and writes the very same chunks."""

import json
import shutil

import h5py
import pytest

import h5zwasm
from harness import CLI, PLUGIN, ROOT, run
from reference import CHUNKS, REGISTERED, SPECS, digest, options_of

REFERENCE = ROOT / "target" / "port-kit" / "reference.h5"
CASES = [(dtype, spec) for dtype, specs in SPECS.items() for spec in specs]
CASES += [("i2", str(number)) for number in REGISTERED]


def chunks_of(dataset):
    return [dataset.id.read_direct_chunk((0, y, 0)) for y in (0, CHUNKS[1])]


@pytest.mark.wheel
@pytest.mark.skipif(not REFERENCE.exists(), reason=f"bring {REFERENCE} from x86-64 Linux")
@pytest.mark.parametrize(("dtype", "case"), CASES)
def test_the_chunks_are_those_of_the_reference(dtype, case):
    if case.isdigit():
        h5zwasm.register_compat(replace=True)
    with h5py.File(REFERENCE) as theirs:
        expected, data = theirs[dtype][case], theirs[dtype]["source"][...]
        with h5py.File("a.h5", "w") as file:
            options = {"chunks": CHUNKS, **options_of(case)}
            with h5zwasm.resources(nthreads=1):
                file.create_dataset("filter", data=data, **options).id.flush()
            with h5zwasm.resources(nthreads=3):
                h5zwasm.write(file.create_dataset("direct", data.shape, dtype, **options), data)
        with h5py.File("a.h5") as file:
            assert chunks_of(file["filter"]) == chunks_of(expected)
            assert chunks_of(file["direct"]) == chunks_of(expected)
        assert digest(expected[...]) == expected.attrs["sha256"]
        assert digest(h5zwasm.read(expected)) == expected.attrs["sha256"]


def test_the_self_test_passes():
    report = json.loads(run(CLI, "doctor", "--self-test", "--json", timeout=800).stdout)
    found = [(it["check"], it["level"]) for it in report["findings"]]
    assert found == [("chunks", "ok"), ("traps", "ok")]


def test_the_self_test_has_every_stock_compressor():
    with h5py.File(ROOT / "cli" / "src" / "doctor" / "references.h5") as file:
        names = " ".join(file)
    # HDF5 has the filters 1 to 4 itself, and the last two leave their chunks as they are.
    others = {f"filter-{it}" for it in (1, 2, 3, 4, 32022, 32023)}
    stock = {path.stem for path in PLUGIN.glob("*.wasm")} - others
    assert len(stock) > 15
    assert [name for name in stock if name not in names] == []


@pytest.mark.toolchain
def test_the_self_test_names_what_differs(guests):
    shutil.copy(PLUGIN / "shuffle.wasm", guests / "delta.wasm")
    (guests / "pco.wasm").write_text("text")
    result = run(CLI, "doctor", "--self-test", status=3)
    faults = [line for line in result.stdout.splitlines() if "FAULT" in line]
    assert len(faults) == 2
    assert "delta|deflate on i2: " in result.stdout
    assert "pco on i2: " in result.stdout
