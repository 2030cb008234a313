"""The npm package reads what the filter reads, in Node and in Chromium."""

import hashlib
import json
import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import h5zwasm
import reference
from harness import (
    CLI,
    FAULTY,
    GOLDEN,
    PLAIN,
    PLUGIN,
    POISON,
    ROOT,
    cd_values,
    code_blocks,
    field,
    run,
    stored_chunks,
    write,
)
from js_rig import Script

DATA = field((60, 1000))
# h5wasm's own getters refuse f16, and take compounds apart.
READ_ALL = """
    const module = await h5wasm.ready, found = {};
    for (const name of names) {
        const file = await open(name);
        for (const path of file.paths()) {
            const dataset = file.get(path);
            if (!dataset.filters?.some(({ id }) => id === 42617)) continue;
            const { size, total_size, type, vlen } = dataset.metadata;
            let values;
            if (vlen || type === 0 || type === 1 && size > 2) values = dataset.value;
            else {
                const start = module._malloc(size * total_size);
                module.get_dataset_data(file.file_id, path, null, null, null, BigInt(start));
                values = module.HEAPU8.slice(start, start + size * total_size);
            }
            found[name + path] = await digest(values);
        }
    }
    return found;
"""


def digest(values):
    if values.dtype.hasobject:
        return [text.decode() for text in values]
    # h5wasm turns numbers little-endian, but not those in compounds.
    dtype = values.dtype if values.dtype.names else values.dtype.newbyteorder("<")
    raw = values if dtype == values.dtype else values.byteswap()
    return hashlib.sha256(raw.tobytes()).hexdigest()


def through_the_filter(names):
    found = {}
    for name in names:

        def visit(path, item, name=name):
            if isinstance(item, h5py.Dataset) and h5zwasm.spec(item):
                found[name + path] = digest(item[...])

        with h5py.File(name) as file:
            file.visititems(visit)
    return found


@pytest.fixture(scope="module")
def every_spec(tmp_path_factory):
    path = tmp_path_factory.mktemp("specs") / "specs.h5"
    with h5py.File(path, "w") as file:
        for dtype, specs in reference.SPECS.items():
            for spec in specs:
                options = {"data": reference.source(dtype), "chunks": reference.CHUNKS}
                file.create_dataset(f"{dtype} {spec}", **options, **h5zwasm.filter(spec))
    return path


def test_golden_files_and_every_stock_spec(js, every_spec):
    golden = [
        it for it in GOLDEN.rglob("*.h5") if not it.parent.name.startswith(("wit-", "numcodecs"))
    ]
    names = [shutil.copy(it, f"{at}.h5") for at, it in enumerate([every_spec, *golden])]
    expected = through_the_filter(names)
    assert len(expected) > 100
    assert js(f"const names = {json.dumps(names)}; {READ_ALL}") == expected


def adding(*paths):
    copies = [Path(shutil.copy(path, "guests")) for path in paths]
    return "".join(f'h5zwasm.addCompressor("{it.stem}", await bytes("{it}"));' for it in copies)


@pytest.mark.parametrize("folder", sorted(GOLDEN.glob("wit-*")), ids=lambda it: it.name)
def test_golden_components(js, guests, folder):
    shutil.copy(folder / "data.h5", ".")
    found = js(f'const names = ["data.h5"]; {adding(*folder.glob("*.wasm"))} {READ_ALL}')
    assert found == through_the_filter(["data.h5"]) != {}


def test_the_package_has_each_stock_compressor(site, every_spec):
    stock = {path.name for path in (ROOT / "guests" / "compressors").iterdir()}
    for name in stock:
        packed = site / "node_modules" / "h5zwasm" / "wasm" / f"{name}.wasm"
        assert packed.read_bytes() == (PLUGIN / packed.name).read_bytes()
    with h5py.File(every_spec) as file:
        assert stock <= set(re.findall(r"\w+", " ".join(file)))


def test_guarantees_and_ratios_are_those_of_inspect(node, every_spec):
    shutil.copy(every_spec, "a.h5")
    more = ["zfp", "opt(psnr=60,a=[zfp],vary=precision)", "best(a=[quant(abs=1)],b=[zfp(abs=2)])"]
    with h5py.File("a.h5", "r+") as file:
        for spec in more:
            file.create_dataset(spec, data=DATA, chunks=(7, 300), **h5zwasm.filter(spec))
        options = h5zwasm.filter("quant(abs=3,threshold=10)")
        packed = file.create_dataset("packed", data=DATA.astype("i2"), **options)
        packed.attrs.update(scale_factor=np.float32(0.01), add_offset=273.0)
    found = node("""
        const file = await open("a.h5");
        return file.keys().map((name) => ["/" + name, h5zwasm.describe(file.get(name))]);
    """)
    table = run(CLI, "inspect", "a.h5").stdout.splitlines()
    for path, it in found:
        (cells,) = (re.split(r"  +", line) for line in table if line.startswith(f"{path}  "))
        assert [it["spec"], it["guarantee"], f"{it['ratio']:.2f}"] == [cells[4], cells[5], cells[7]]
        assert (it["missing"], it["isEstimate"]) == ([], False)


def test_the_ratio_of_many_chunks_is_an_estimate(node):
    write("a.h5", field((999, 1000)), (1, 500), **h5zwasm.filter("shuffle|lz4"))
    found = node('return h5zwasm.describe((await open("a.h5")).get("data"))')
    assert found["isEstimate"]
    assert found["ratio"] == pytest.approx(3996000 / sum(map(len, stored_chunks("a.h5"))), rel=0.1)


def test_slices_and_the_oldest_h5wasm(js):
    write("a.h5", DATA, (7, 300), **h5zwasm.filter("auto"))
    code = 'return digest((await open("a.h5")).get("data").slice([[5, 50, 3], [290, 610]]))'
    assert js(code, h5wasm="h5wasm-oldest") == digest(DATA[5:50:3, 290:610])


def test_a_page_fetches_only_the_decoders_that_it_needs(site):
    write("a.h5", DATA, (20, 1000), **h5zwasm.filter("shuffle|lz4"))
    page = Script(site, "browser")
    assert page('return digest((await open("a.h5")).get("data").value)') == digest(DATA)
    fetched = [Path(it).name for it in page.requests if it.endswith(".wasm")]
    assert sorted(fetched) == ["lz4.wasm", "reader.wasm", "shuffle.wasm"]


def test_chunks_and_packets(js):
    write("a.h5", DATA, (60, 1000), **h5zwasm.filter("shuffle|zstd"))
    Path("chunk").write_bytes(stored_chunks("a.h5")[0])
    packet = Path(shutil.copy(GOLDEN / "v1.packet", "packet")).read_bytes()
    found = js(f"""
        const [chunk, packet] = [await bytes("chunk"), await bytes("packet")];
        const array = await h5zwasm.decodePacket(packet);
        return [
            await digest(await h5zwasm.decodeChunk({list(cd_values("a.h5"))}, chunk)),
            {{ ...array, data: await digest(array.data) }},
            await failure(() => h5zwasm.decodePacket(chunk)),
            await failure(() => h5zwasm.decodePacket(packet.subarray(0, -1))),
            await failure(() => h5zwasm.decodeChunk([1, 2], chunk)),
        ];
    """)
    assert found[0] == digest(DATA)
    assert found[1] == {
        "data": hashlib.sha256(h5zwasm.decode(packet)).hexdigest(),
        **{"spec": "shuffle|zstd", "note": "('>f8', (30, 50))", "shape": [30, 50]},
        **{"element": "f64", "elementSize": 8, "bigEndian": True},
    }
    for message, cause in zip(found[2:], ["don't come from", "checksum", "not h5zwasm's"]):
        assert re.match(f"H5zwasmError: .*{cause}", message)


@pytest.mark.parametrize("handler", ["", "(await h5wasm.ready).activate_throwing_error_handler();"])
def test_damage_throws(js, handler):
    write("a.h5", DATA, (20, 1000), **h5zwasm.filter("shuffle|lz4"))
    whole, chunk = Path("a.h5").read_bytes(), stored_chunks("a.h5")[1]
    Path("a.h5").write_bytes(whole.replace(chunk, chunk[:99] + b"????" + chunk[103:]))
    found = js(f"""
        const data = (await open("a.h5")).get("data");
        {handler}
        return [await failure(() => data.value), await digest(data.slice([[40]]))];
    """)
    assert re.match("H5zwasmError: can't read /data: the chunk .*checksum", found[0])
    assert found[1] == digest(DATA[40:])


def test_parameters_that_do_not_fit_the_dataset_throw(node):
    write("a.h5", DATA, (20, 1000), **h5zwasm.filter("quant(abs=1)"))
    # The layout's message has no checksum in this version of the format.
    old, new = (np.array([*chunk, 4], "<u4").tobytes() for chunk in ((20, 1000), (20, 500)))
    Path("a.h5").write_bytes(Path("a.h5").read_bytes().replace(old, new))
    found = node('return failure(async () => (await open("a.h5")).get("data").slice([[0, 5]]))')
    assert "don't fit its type or chunks" in found


def test_a_write_is_refused(node):
    write("a.h5", DATA, (20, 1000), maxshape=(None, 1000), **h5zwasm.filter("lz4"))
    found = node("""
        const file = new h5wasm.File("a.h5", "a"), values = new Float32Array(1000).fill(7);
        file.create_dataset({ name: "plain", data: values }).write_slice([[0, 1]], [8]);
        return [
            await failure(() => file.get("data").write_slice([[0, 1]], values)),
            await failure(() => file.get("data").resize([9, 1000])),
            file.get("plain").value[0],
        ];
    """)
    assert found == ["H5zwasmError: can't change /data: in JavaScript h5zwasm only reads"] * 2 + [8]


def test_behind_a_lossy_filter_the_guarantee_is_unknown(node):
    write("a.h5", DATA, (20, 1000), scaleoffset=0, **h5zwasm.filter("lz4"))
    assert node('return h5zwasm.describe((await open("a.h5")).get("data")).guarantee') == "unknown"


def poisoned():
    data = np.repeat(np.arange(8, dtype="u1"), 1024).reshape(2, -1)
    data[1, 0] = POISON
    return data


def write_trusted(path, data, spec, guests):
    """A compressor that fails to decode gets past the writer only if that trusts it."""
    run(CLI, "trust", guests / "faulty.wasm")
    write(path, data, (1, data.shape[1]), **h5zwasm.filter(spec))


def test_faulty_compressors_throw_and_the_next_read_works(js, guests):
    causes = {
        **{"trap": "trapped", "stray": "trapped", "stack": "trapped", "panic": "trapped.*printed"},
        **{"wrong": "decoded other data", "short": "instead of 4096", "refuse": "failed to decode"},
    }
    for fault in causes:
        write_trusted(f"{fault}.h5", poisoned(), f"faulty(fault={fault},in=decode)", guests)
    missing, *found = js(f"""
        const found = [await failure(async () => (await open("trap.h5")).get("data").value)];
        h5zwasm.addCompressor("faulty", await bytes("guests/faulty.wasm"));
        for (const fault of {json.dumps([*causes])}) {{
            const data = (await open(fault + ".h5")).get("data");
            found.push([await failure(() => data.value), await digest(data.slice([[0, 1]]))]);
        }}
        return found;
    """)
    assert "the compressor `faulty` is missing" in missing
    for cause, (message, healthy) in zip(causes.values(), found):
        assert re.match(f"H5zwasmError: can't read /data: (?=.*faulty).*{cause}", message)
        assert healthy == digest(poisoned()[:1])


def test_compressors_of_other_toolchains_with_children(js, guests, gallery):
    add = adding(gallery("store"), PLAIN, *map(FAULTY.with_name, ("jobs.wasm", "ranks.wasm")))
    specs = ["store|lz4", "plain", "jobs(child=[jobs(child=[store|zstd])])", "ranks"]
    with h5py.File("a.h5", "w") as file:
        for spec in specs:
            dataset = file.create_dataset(
                spec, data=np.repeat(poisoned()[0], 9), **h5zwasm.filter(spec)
            )
            assert dataset.id.get_storage_size() < dataset.nbytes / 2
    assert js(f'const names = ["a.h5"]; {add} {READ_ALL}') == through_the_filter(["a.h5"])


def verdict(path):
    report = json.loads(run(CLI, "validate", path, "--json", "--replay", "a.npy").stdout)
    return next(it for it in report["checks"] if it["name"] == "javascript")


def test_validate_says_what_runs_there(node):
    np.save("a.npy", DATA)
    assert verdict(PLUGIN / "delta.wasm")["detail"] == "runs in browsers and Node"
    # The core module's own names are no part of the contract, so this one is still valid.
    Path("delta.wasm").write_bytes(
        (PLUGIN / "delta.wasm").read_bytes().replace(b"0#decode", b"0#decodf")
    )
    assert verdict("delta.wasm")["detail"] == "does not run in browsers or Node"
    found = node("""
        const wasm = await bytes("delta.wasm");
        const given = [wasm, wasm.subarray(0, 999), new TextEncoder().encode("<html>")];
        return Promise.all(given.map((it) => failure(() => h5zwasm.addCompressor("mine", it))));
    """)
    for message, cause in zip(found, ["h5zwasm validate", "cut short", "not a WebAssembly"]):
        assert re.match(f"H5zwasmError: can't load the compressor `mine`: .*{cause}", message)


def test_an_embedded_compressor_runs_on_request_and_if_its_hash_is_right(js, guests):
    with h5py.File("a.h5", "w") as file:
        options = {
            "data": DATA,
            "chunks": (20, 500),
            **h5zwasm.filter("best(a=[shuffle|visitor],b=[lz4])"),
        }
        file.create_dataset("g/data", **options)
        first = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        first.set_deflate(0)
        file.create_dataset("behind gzip", **options, dcpl=first)
    h5zwasm.embed("a.h5")
    wasm, whole = (guests / "visitor.wasm").read_bytes(), Path("a.h5").read_bytes()
    Path("b.h5").write_bytes(whole.replace(wasm, wasm[:-1] + b"?"))
    found = js("""
        const [a, b] = [await open("a.h5"), await open("b.h5")];
        return [
            await digest(await h5zwasm.readEmbedded(a.get("g/data"))),
            await digest(await h5zwasm.readEmbedded(a.get("behind gzip"))),
            await digest(await h5zwasm.readEmbedded(a.get("g/data"), { ranges: [[15, 25]] })),
            await failure(() => a.get("g/data").value),
            await failure(() => h5zwasm.readEmbedded(b.get("g/data"))),
        ];
    """)
    assert found[:3] == [digest(DATA), digest(DATA), digest(DATA[15:25])]
    assert re.search("`visitor` is missing.*readEmbedded", found[3])
    assert re.search("the file's `visitor`.*SHA-256 is wrong", found[4])


def test_an_embedded_compressor_that_loops_is_ended(js, guests):
    write_trusted("a.h5", poisoned(), "faulty(fault=loop,in=decode)", guests)
    h5zwasm.embed("a.h5")
    found = js("""
        const data = (await open("a.h5")).get("data");
        const signal = AbortSignal.timeout(1500);
        return [
            await failure(() => h5zwasm.readEmbedded(data, { timeout: 1.5 })),
            await failure(() => h5zwasm.readEmbedded(data, { timeout: Infinity, signal })),
            await digest(await h5zwasm.readEmbedded(data, { ranges: [[0, 1]] })),
        ];
    """)
    assert found[0].endswith("/data: the file's compressor was ended, as it took over 1.5 s")
    assert found[1].startswith("TimeoutError")
    assert found[2] == digest(poisoned()[:1])


def test_the_manual(node):
    write("out.h5", DATA, (20, 1000), **h5zwasm.filter("auto"))
    node("")
    Path("example.js").write_text(code_blocks("docs/javascript.md", "js")[0])
    assert "Float32Array(1000)" in run("node", "example.js").stdout
