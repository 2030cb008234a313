"""examples/viewer, in Chromium."""

import base64
import json
import os
from pathlib import Path

import h5py
import numpy as np
import pytest

import h5zwasm
from harness import field, real_array, stored_chunks, write
from js_rig import Script

HELPERS = """
    const drawn = () => page.locator("#figure:not([hidden]):not([aria-busy])").waitFor();
    const problem = () => page.locator("#problem:not([hidden])").textContent();
    const texts = (...ids) => Promise.all(ids.map((id) => page.locator("#" + id).textContent()));
    async function table() {
        await page.locator("tbody tr:last-child td:nth-child(6)").waitFor();
        const rows = await page.locator("tbody tr").all();
        return Promise.all(rows.map((row) => row.locator("td").allTextContents()));
    }
    const pixels = () => page.$eval("#image", (canvas) => {
        const { width, height } = canvas;
        return [height, width, [...canvas.getContext("2d").getImageData(0, 0, width, height).data]];
    });
"""


@pytest.fixture
def viewer(site):
    script = Script(site, "viewer")
    yield lambda code: script(HELPERS + code)
    assert {request.split()[0] for request in script.requests} == {"GET"}


def assert_shows(pixels, ends, values):
    """The blanks are the missing values, and the green of the others rises with them."""
    *shape, flat = pixels
    image, is_valid = np.reshape(flat, (*shape, 4)), ~np.isnan(values)
    assert np.array_equal(image[..., 3] > 0, is_valid)
    assert (np.diff(image[..., 1][is_valid][np.argsort(values[is_valid])]) >= 0).all()
    assert list(map(float, ends)) == pytest.approx([np.nanmin(values), np.nanmax(values)], rel=1e-5)


def test_real_arrays(viewer):
    ocean, chunks = real_array("ocean_temp_f32")
    brain, _ = real_array("mri_brain_u8")
    with h5py.File("real.h5", "w") as file:
        options = {"chunks": chunks, "fillvalue": ocean.min(), **h5zwasm.filter("quant(abs=0.05)")}
        dataset = file.create_dataset("a ocean/temperature", data=ocean, **options)
        dataset.attrs.update(_FillValue=ocean.min(), units="°C")
        file.create_dataset("brain", data=brain, **h5zwasm.filter()).attrs["scale_factor"] = 0.5
        file.create_dataset("depth", data=np.arange(19.0), compression="gzip")
    with h5py.File("real.h5") as file:
        dataset = file["a ocean/temperature"]
        sea, ratio = dataset[6, 2], dataset.nbytes / dataset.id.get_storage_size()
    shots = json.dumps(os.environ.get("SCREENSHOTS", "."))
    rows, first, second = viewer(f"""
        await page.setInputFiles("#file", "real.h5");
        const rows = await table();
        await page.locator("#sliders input").nth(0).fill("6");
        await page.locator("#sliders input").nth(1).fill("2");
        await page.check("#flip");
        await drawn();
        await page.hover("#image");
        const first = [await pixels(), await texts("low", "high", "units", "value")];
        await page.screenshot({{ path: {shots} + "/ocean.png" }});
        await page.click("text=/brain/");
        await page.uncheck("#flip");
        await page.selectOption("#columns", "axis 0");
        await page.locator("#sliders input").fill("90");
        await drawn();
        await page.screenshot({{ path: {shots} + "/brain.png" }});
        return [rows, first, [await pixels(), await texts("low", "high")]];
    """)
    shape = " \u00d7 ".join(map(str, ocean.shape))
    assert rows[0] == [
        "/a ocean/temperature",
        "f32",
        shape,
        "quant(abs=0.05)",
        "0.05",
        f"{ratio:.2f}",
    ]
    assert rows[1][3:5] == ["auto", "exact"]
    assert rows[2] == ["/depth", "f64", "19", "gzip", "exact", "\u2013"]
    assert_shows(first[0], first[1][:2], np.where(sea == ocean.min(), np.nan, sea)[::-1])
    assert first[1][2] == "°C"
    row, column, value = first[1][3].translate(str.maketrans("", "", "[],")).split()
    assert float(value) == pytest.approx(sea[int(row), int(column)], rel=1e-5)
    assert_shows(*second, 0.5 * brain[:, :, 90].T)


def test_a_bad_file_is_explained(viewer):
    write("good.h5", field((60, 1000)), (60, 1000), **h5zwasm.filter("shuffle|lz4"))
    whole, (chunk,) = Path("good.h5").read_bytes(), stored_chunks("good.h5")
    cases = {
        "it is empty": b"",
        "it is not an HDF5": b"a,b\n1,2\n",
        "it is a netCDF-3 file": b"CDF\x01" + bytes(99),
        "it is cut short": whole[:3000],
        "it is damaged": whole.replace(b"TREE", b"BUSH", 1),
        "checksum": whole.replace(chunk, chunk[::-1]),
    }
    for at, contents in enumerate(cases.values()):
        Path(f"{at}.h5").write_bytes(contents)
    *found, is_hidden = viewer(f"""
        const found = [];
        for (let at = 0; at < {len(cases)}; at++) {{
            await page.setInputFiles("#file", at + ".h5");
            found.push(await problem());
        }}
        await page.setInputFiles("#file", "good.h5");
        await drawn();
        return [...found, await page.isHidden("#problem")];
    """)
    assert [message for cause, message in zip(cases, found) if cause not in message] == []
    assert is_hidden


def test_names_stay_text_and_an_embedded_compressor_waits_for_a_click(viewer, guests):
    markup = "<img src=x onerror=alert(1)><b>é"
    with h5py.File("a.h5", "w") as file:
        dataset = file.create_dataset(markup, data=field((3, 9, 4999)), **h5zwasm.filter("visitor"))
        dataset.attrs["units"] = markup
        file[f"{markup}2"] = np.arange(3)
        file[f"{markup}2"].make_scale()
        dataset.dims[0].attach_scale(file[f"{markup}2"])
    h5zwasm.embed("a.h5")
    contents = base64.b64encode(Path("a.h5").read_bytes()).decode()
    rows, refusal, shown, elements, image = viewer(f"""
        const dataTransfer = await page.evaluateHandle(([name, text]) => {{
            const transfer = new DataTransfer();
            const bytes = Uint8Array.from(atob(text), (it) => it.charCodeAt(0));
            transfer.items.add(new File([bytes], name));
            return transfer;
        }}, ["{markup}", "{contents}"]);
        await page.dispatchEvent("header", "drop", {{ dataTransfer }});
        const found = [await table(), await problem()];
        await page.click("#allow");
        await drawn();
        found.push(await texts("name", "title", "units", "sliders"));
        found.push(await page.locator("img, b").count());
        return [...found, [await pixels(), await texts("low", "high")]];
    """)
    assert [row[0] for row in rows] == [f"/{markup}", f"/{markup}2"]
    assert rows[0][3:5] == ["visitor", "unknown"]
    assert refusal.endswith("the compressor `visitor` is missing.")
    assert shown == [markup, f"/{markup}", markup, f"{markup}20"]
    assert elements == 0
    assert_shows(*image, field((3, 9, 4999))[0, :, ::3])
