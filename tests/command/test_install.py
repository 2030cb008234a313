"""`h5zwasm install`, `trust` and `bench`."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest

import h5zwasm
from harness import CLI, PLUGIN, field, python, run


@pytest.fixture
def cli(plugin_copy):
    return lambda *arguments, **options: run(
        CLI, *arguments, HDF5_PLUGIN_PATH=plugin_copy, **options
    )


def test_install_validates_copies_and_precompiles(cli, gallery, plugin_copy, tmp_path):
    cache = tmp_path / "cache"
    assert "untrusted" in cli("install", gallery("store"), H5ZWASM_CACHE_DIR=cache).stdout
    assert (plugin_copy / "store.wasm").read_bytes() == gallery("store").read_bytes()
    assert (plugin_copy / "store.wasm").stat().st_mode == (plugin_copy / "zstd.wasm").stat().st_mode
    entries = sorted(cache.rglob("*"))
    python("compresses('store', healthy)", HDF5_PLUGIN_PATH=plugin_copy, H5ZWASM_CACHE_DIR=cache)
    assert sorted(cache.rglob("*")) == entries != []


def test_a_faulty_compressor_is_not_installed(cli, gallery, plugin_copy):
    assert "not installed" in cli("install", gallery("odd"), "--trust", status=1).stderr
    assert not (plugin_copy / "odd.wasm").exists()
    assert "odd" not in (plugin_copy / "trusted.sha256").read_text()


def test_an_upgrade_must_read_the_old_data(cli, gallery, plugin_copy):
    shutil.copy(gallery("inverse"), plugin_copy / "store.wasm")
    assert "can't take over the data" in cli("install", gallery("store"), status=1).stderr
    assert (plugin_copy / "store.wasm").read_bytes() == gallery("inverse").read_bytes()
    assert ", trusted" in cli("install", gallery("store"), "--replace", "--trust").stdout
    (backup,) = plugin_copy.glob("store.wasm.*.old")
    assert backup.read_bytes() == gallery("inverse").read_bytes()


def test_a_folder_that_is_not_searched(cli, gallery):
    assert "add that to H5ZWASM_PATH" in cli("install", gallery("store"), "--to", "new/dir").stderr
    assert Path("new/dir/store.wasm").is_file()


def test_trust(cli, gallery, plugin_copy):
    def is_trusted():
        return "store.wasm (trusted)" in cli("list").stdout

    shutil.copy(gallery("store"), plugin_copy)
    before = (plugin_copy / "trusted.sha256").read_text()
    (plugin_copy / "trusted.sha256").write_text(before.rstrip())
    assert not is_trusted()
    cli("trust", "Store")
    cli("trust", plugin_copy / "store.wasm")
    assert is_trusted()
    subprocess.run(
        ["sha256sum", "--check", "--quiet", "trusted.sha256"], cwd=plugin_copy, check=True
    )
    cli("trust", "--remove", "store")
    assert (plugin_copy / "trusted.sha256").read_text() == before
    Path("junk.wasm").write_text("junk")
    assert "a text file" in cli("trust", "junk.wasm", status=1).stderr


def test_cp_is_enough_while_a_program_runs(gallery, guests):
    python(f"""
        wasm = open("{PLUGIN}/lz4.wasm", "rb").read()
        with open("{guests}/late.wasm", "wb", buffering=0) as file:
            file.write(wasm[:5000])
            try:
                h5zwasm.filter("late")
                sys.exit("half a file was taken")
            except h5zwasm.Error:
                file.write(wasm[5000:])
        assert compresses("late", healthy)
        open("{guests}/late.wasm", "wb").write(open("{gallery("store")}", "rb").read())
        assert not compresses("late", healthy)
    """)


def bench(*arguments, **options):
    return json.loads(run(CLI, "bench", *arguments, "--json", **options).stdout)


@pytest.mark.parametrize("dtype", ["<f4", ">i2", "f2", "c8", [("a", "u1"), ("b", "f4")]], ids=str)
def test_bench_gives_the_true_ratio(dtype):
    data = field((100, 300), dtype)
    np.save("a.npy", data)
    report = bench("shuffle|zstd", "lz4", "--data", "a.npy", "--threads", 3)
    assert report["threads"] == 3
    for result, spec in zip(report["results"], ["shuffle|zstd", "lz4"]):
        assert (result["spec"], result["bytes"], result["max_error"]) == (spec, data.nbytes, None)
        # A packet has a header besides.
        assert 0 < len(h5zwasm.encode(spec, data)) - result["stored_bytes"] < 120


def test_bench_uses_a_datasets_own_chunks():
    with h5py.File("a:b.h5", "w") as file:
        data = file.create_dataset(
            "g/t", data=field((200, 200)), chunks=(50, 100), **h5zwasm.filter("lz4")
        )
        stored = data.id.get_storage_size()
        file["whole"], file["text"], file["scalar"] = field((700, 700)), ["a"], 1.0
    results = bench("lz4", "--data", "a:b.h5")["results"]
    assert [(it["data"], it["bytes"]) for it in results] == [
        ("/g/t", 160_000),
        ("/whole", 1_960_000),
    ]
    assert results[0]["stored_bytes"] == stored
    assert re.search(
        r"/g/t +lz4 +0.16 .* exact", run(CLI, "bench", "lz4", "--data", "a:b.h5:/g/t").stdout
    )


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("a.h5:/nothing", "'nothing' doesn't exist"),
        ("a.h5", "no array of numbers"),
        ("text", "not an HDF5 or netCDF-4 file"),
        ("short.npy", "cut short"),
        ("objects.npy", "Python objects"),
        ("empty.npy", "is empty"),
        (".", "not a regular file"),
    ],
)
def test_bench_names_bad_data(data, cause):
    h5py.File("a.h5", "w").close()
    Path("text").write_text("1,2,3")
    np.save("objects.npy", np.array([{}]))
    np.save("empty.npy", np.zeros((0, 3)))
    np.save("short.npy", np.zeros(99))
    Path("short.npy").write_bytes(Path("short.npy").read_bytes()[:-1])
    assert cause in run(CLI, "bench", "lz4", "--data", data, status=1).stderr


def test_bench_does_not_pass_off_a_fallback_as_a_result(gallery):
    np.save("a.npy", field((999,), "u1"))
    result = run(
        CLI, "bench", "odd", "lz4", "--data", "a.npy", status=1, H5ZWASM_PATH=gallery("odd").parent
    )
    assert "decodes to other data" in result.stderr
    assert "lz4" in result.stdout
    assert "odd" not in result.stdout


def test_the_perf_switch_names_guest_functions():
    np.save("a.npy", field((9999,)))
    process = subprocess.Popen(
        [CLI, "bench", "zstd", "--data", "a.npy", "--perf"], stdout=subprocess.PIPE
    )
    process.communicate()
    names = Path(f"/tmp/perf-{process.pid}.map")
    assert "ZSTD_compressBlock" in names.read_text()
    names.unlink()
