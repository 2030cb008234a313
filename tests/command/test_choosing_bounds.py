"""`tune --information` and `tune --lossy`."""

import json
import shlex

import numpy as np
import pytest
from scipy.stats import entropy, norm

import h5zwasm  # noqa: F401
from harness import CLI, read, real_array, run, write


def tuned(*arguments):
    return json.loads(run(CLI, "tune", "in.h5", *arguments, "--json").stdout)["datasets"][0]


def follow(*arguments):
    """Runs the command that `tune` prints. Returns all that it has printed, and the new values."""
    text = run(CLI, "tune", "in.h5", *arguments).stdout
    run(CLI, *shlex.split(text.splitlines()[-1])[1:])
    return text, read("OUT")


def information_by_bit(data):
    """As in the paper, with sign and magnitude in the exponent, and chance taken out at 99%."""
    exponent = np.frexp(data)[1] - 1
    words = data.view("u4") & 0x807FFFFF | (abs(exponent) | (exponent < 0) << 7).astype("u4") << 23
    is_valid = np.isfinite(data[..., :-1] + data[..., 1:])
    first, second = words[..., :-1][is_valid], words[..., 1:][is_valid]
    found, shares = [], []
    for bit in reversed(range(32)):
        joint = np.bincount(2 * (first >> bit & 1) + (second >> bit & 1), minlength=4).reshape(2, 2)
        parts = [entropy(it, base=2) for it in (joint.sum(0), joint.sum(1), joint.ravel())]
        found.append(parts[0] + parts[1] - parts[2])
        shares.append(joint[1].sum() / joint.sum())
    lucky = 0.5 + norm.ppf(0.995) / 2 / first.size**0.5
    found = np.where(np.array(found) > 1 - entropy([lucky, 1 - lucky], base=2), found, 0)
    for at in range(9, 31):
        if 0.4 < shares[at] < 0.6 and found[at] < min(0.01, found[at + 1]):
            found[at + 1 :] = 0
    return found


@pytest.mark.parametrize(("index", "part"), [(0, 0.9), (0, 0.99), (1, 0.99)])
def test_the_real_information_of_a_field(index, part):
    # These have been through GRIB, which has left patterns in their last bits.
    data = real_array("echam5_f32")[0][index, :4]
    data[0, :9, 30:90] = np.nan
    write("in.h5", data, (4, 96, 1))
    expected = information_by_bit(data)
    keepbits = np.argmax(expected.cumsum() >= part * expected.sum()) - 8
    found = tuned("data", "--information", part)
    assert found["information"]["per_bit"] == pytest.approx(expected, abs=1e-9)
    assert 1 < found["information"]["keepbits"] == keepbits < 16
    assert found["proposed"].startswith(f"bitround(bits={keepbits})|")
    _, back = follow("--information", part)
    assert 0.4 < np.nanmax(abs(back / data - 1)) * 2 ** (keepbits + 1) <= 1


@pytest.mark.parametrize("kind", ["f8", "i4", "positions"])
def test_what_has_no_information_stays_lossless(kind):
    data = real_array("md_positions_f32")[0][:5] if kind == "positions" else np.ones((90, 99), kind)
    write("in.h5", data, None)
    text, back = follow("data", "--information", 0.99)
    assert "It stays lossless" in text
    assert (back == data).all()


def waves():
    y, x = np.indices((200, 300))
    return np.sin(x / 17) * np.cos(y / 23) + 0.3 * np.sin(x / 5 + y / 7)


def test_a_survey_of_an_ordinary_field():
    write("in.h5", (280 + 10 * waves()).astype("f4"), None)
    found = tuned("--lossy")
    errors = [it["max_error"] for it in found["trials"]]
    assert errors == sorted(errors, reverse=True)
    assert errors[0] > 5000 * errors[-1]
    assert (found["proposed"], found["character"]["thresholds"]) == ("multires(abs=0.02)", [])


@pytest.mark.parametrize("top", [1, 0.9])
def test_a_field_that_saturates_gets_thresholds(top):
    data = np.clip(3 * waves(), 0, top).astype("f4")
    write("in.h5", data, None)
    text, back = follow("--lossy")
    assert "It saturates at 0," in text
    assert (back != data).any()
    assert all(((back == end) == (data == end)).all() for end in (0, np.float32(top)))


def test_a_field_over_many_magnitudes_gets_pw_rel():
    data = (10 ** (4 * waves() - 9)).astype("f4")
    write("in.h5", data, None)
    text, back = follow("--lossy")
    assert "orders of magnitude" in text
    assert 0.005 < abs(back.astype("f8") / data - 1).max() <= 0.01
