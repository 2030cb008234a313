"""`h5zwasm validate` passes what is sound, and says what is wrong with the rest."""

import json
import re
import shlex
import shutil

import h5py
import numpy as np
import pytest

import h5zwasm
from harness import CLI, FAULTY, GOLDEN, PLAIN, PLUGIN, ROOT, field, run

COMPRESSORS = sorted(PLUGIN / f"{it.name}.wasm" for it in ROOT.glob("guests/compressors/*"))
# For each guest of the gallery: the check that must catch it, and what that must say.
GALLERY = {
    "odd": ("round-trip", r"u8 of shape \[1\]: it claims to be lossless.*only with: odd lengths"),
    "nan": ("round-trip", r"f32 of shape \[1\].*loses NaN payloads.*only with: f32"),
    "zero": ("round-trip", r"0\.0 \(0x00000000\) instead of -0\.0.*the sign of zero"),
    "large": ("round-trip", r"shape \[65536\].*only with: .*over 65,536 elements"),
    "level": ("round-trip", r"level\(level=9\) on .*only with: level\(level=9\)"),
    "rank": ("round-trip", r"shape \[1, 1, 1\].*only with: .*rank 3"),
    "assert": (
        "round-trip",
        r"encode fails: it trapped after it said: Assertion failed.*INT32_MIN",
    ),
    "spin": ("round-trip", r"encode fails: it exceeded its time limit"),
    "picky": ("round-trip", r"it lists f64, but takes no such block: no doubles"),
    "needy": ("round-trip", r"takes no block at all.*it needs `magic`"),
    "previous": ("isolation", r"it depends on an earlier call.*decode's element 0"),
    "late": ("isolation", r"it depends on an earlier call.*encode gives other bytes"),
    "counter": ("determinism", r"the same input gives other bytes"),
    "leak": ("memory", r"it leaks about \d\d bytes"),
    "loop": ("damaged-input", r"decode loops on damaged input"),
    "sloppy": ("traits", r"claims to be error-bounded.*misses abs=0\.01"),
    "unguarded": ("traits", r"claims to be self-guarding, but with abs=0\.01 and"),
    "liar": ("traits", r"claims to give the decoded block, but element 0"),
    "drift": ("traits", r"claims to be rewrite-stable"),
    "promise": ("traits", r"promises an output of 1 bytes, but encode returns 2"),
    "default": ("description", r"`level` must be an integer from 1 to 9, but its default is .*10"),
}
# A guest that depends on calls before it also fails to repeat itself, and the other way round.
ALSO_FAILS = {"counter": {"isolation"}}
HAS_NO_INPUT = {"picky", "needy", "default"}


def validate(*arguments, status=0, **variables):
    result = run(CLI, "validate", *arguments, "--json", status=status, timeout=300, **variables)
    report = json.loads(result.stdout)
    assert report["passed"] == (status == 0)
    return report


def failures(report):
    return {check["name"]: check for check in report["checks"] if not check["passed"]}


@pytest.mark.parametrize("name", GALLERY)
def test_the_gallery(name, gallery):
    check, diagnosis = GALLERY[name]
    timeout = 0.5 if name in ("spin", "loop") else None
    failed = failures(validate(gallery(name), status=1, H5ZWASM_TIMEOUT=timeout))
    assert set(failed) == {check} | ALSO_FAILS.get(name, set())
    found = failed[check]
    assert re.search(diagnosis, " ".join([found["detail"], *found["notes"]]))
    if name not in HAS_NO_INPUT:
        assert np.load(found["input"]).size
        replay = shlex.split(found["replay"])
        assert replay[:2] == ["h5zwasm", "validate"]
        again = failures(validate(*replay[2:], status=1, H5ZWASM_TIMEOUT=timeout))
        assert again[check]["detail"].split(": ")[0] == found["detail"].split(": ")[0]


@pytest.mark.parametrize("path", [*COMPRESSORS, PLAIN], ids=lambda it: it.stem)
def test_stock_and_plain_compressors_pass(path):
    report = validate(path)
    assert len(report["checks"]) == 12
    assert all(result["ratio"] > 0.99 and result["encode_mb_per_s"] for result in report["results"])


@pytest.mark.parametrize(
    ("name", "traits"),
    [("store", "lossless"), ("blur", "lossy"), ("grid", "error-bounded, rewrite-stable")],
)
def test_the_sound_guests_of_the_gallery_pass(name, traits, gallery):
    assert re.search(f"traits +pass +{traits}\n", run(CLI, "validate", gallery(name)).stdout)


def test_a_miss_by_rounding_gets_a_remark_and_installs(gallery, plugin_copy):
    result = run(CLI, "install", gallery("rounding"), "--to", plugin_copy)
    assert re.search(r"traits +pass +error-bounded\n.*rounding", result.stdout)


@pytest.mark.parametrize("path", sorted(GOLDEN.glob("wit-*/*.wasm")), ids=lambda it: it.stem)
def test_prebuilt_components_still_load_and_round_trip(path):
    failed = failures(validate(path, status=int(path.stem == "sloppy")))
    assert set(failed) <= {"traits"}


def test_the_name_must_be_the_files(gallery):
    shutil.copy(gallery("store"), "mine.wasm")
    (found,) = failures(validate("mine.wasm", status=1)).values()
    assert "rename that to store.wasm" in found["detail"]


def test_a_panic_shows_its_message_and_line():
    np.save("block.npy", np.array([0xBD, 1, 2], "u1"))
    report = validate(FAULTY, "--spec", "faulty(fault=panic)", "--replay", "block.npy", status=1)
    detail = failures(report)["round-trip"]["detail"]
    assert re.search(r"panicked at faulty/src/lib.rs:\d+:\d+: \d bytes are too many", detail)


def test_a_spec_fixes_options(gallery):
    report = validate(gallery("level"), "--spec", "shuffle | Level(mode=small) | zstd")
    assert report["results"][0]["spec"] == "shuffle|level(mode=small)|zstd"


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("store", "newer", None),
        ("newer", "store", "the data has stream format 2, and this version reads up to 1"),
        ("inverse", "store", "element 0 is 255 instead of 0"),
    ],
)
def test_against_an_old_build(old, new, complaint, gallery):
    report = validate(gallery(new), "--against", gallery(old), status=int(bool(complaint)))
    if complaint:
        found = failures(report)["against"]
        assert complaint in found["detail"]
        assert set(failures(validate(*shlex.split(found["replay"])[2:], status=1))) == {"against"}


def test_a_fault_that_only_the_users_data_shows(gallery):
    data = field((3, 1 << 18), "i4")
    data[2, 77_777] = 0x7654321
    np.save("mine.npy", data)
    found = failures(validate(gallery("rare"), "--data", "mine.npy", status=1))["round-trip"]
    assert np.load(found["input"]).tolist() == [0x7654321]


def test_speed_on_the_users_datasets(gallery):
    with h5py.File("mine.h5", "w") as file:
        file.create_dataset(
            "a/ours", data=field((90, 70), ">f8"), chunks=(50, 50), **h5zwasm.filter()
        )
        file.create_dataset("gzip", data=field((5000,), "i4"), compression="gzip")
    report = validate(gallery("grid"), "--spec", "grid(abs=0.5)|zstd", "--data", "mine.h5")
    assert [(it["data"], it["bytes"]) for it in report["results"]] == [("/a/ours", 50400)] * 2
    assert "doesn't take /gzip" in report["checks"][-1]["notes"][0]
    report = validate(gallery("grid"), "--data", "mine.h5:gzip", status=1)
    assert failures(report)["speed"]["detail"] == "it takes none of your data"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--spec", "lz4"], "has no stage `zstd`"),
        (["--spec", "zstd(level=99)"], "from -50 to 22"),
        (["--spec", "zstd|nothing"], "`nothing` is not installed"),
        (["--data", "nowhere.npy"], "can't read nowhere.npy"),
        (["--against", "nowhere.wasm"], "can't read nowhere.wasm"),
    ],
)
def test_a_wrong_request(arguments, cause):
    result = run(CLI, "validate", PLUGIN / "zstd.wasm", *arguments, status=1)
    assert cause in result.stderr
    assert result.stdout == ""
