"""Runs JavaScript on the packed npm package, in Node or in Chromium."""

import json
import os
import shutil
import textwrap
from pathlib import Path

import pytest

from harness import ROOT, run

TOOLS = ROOT / "js" / "node_modules"
IMPORTS = {
    "node": """
        import h5wasm from "h5wasm/node";
        import * as h5zwasm from "h5zwasm";
        import { readFile as bytes } from "node:fs/promises";
        const open = async (name) => new h5wasm.File(name, "r");
    """,
    "browser": """
        import h5wasm from "/node_modules/h5wasm/dist/esm/hdf5_hl.js";
        import * as h5zwasm from "/node_modules/h5zwasm/lib/browser.js";
        const bytes = async (name) => new Uint8Array(await (await fetch(name)).arrayBuffer());
        async function open(name) {
            (await h5wasm.ready).FS.writeFile(name, await bytes(name));
            return new h5wasm.File(name, "r");
        }
    """,
}
HELPERS = """
    async function digest(values) {
        if (Array.isArray(values)) return values;
        const hash = new Uint8Array(await crypto.subtle.digest("SHA-256", values));
        return Array.from(hash, (byte) => byte.toString(16).padStart(2, "0")).join("");
    }
    async function failure(work) {
        try { await work(); } catch (error) { return `${error.name}: ${error.message}`; }
    }
    await h5zwasm.register(h5wasm);
"""


def install(folder):
    """Follows the viewer's README, with the h5wasm that the project has locked."""
    shutil.copytree(ROOT / "examples" / "viewer", folder, ignore=shutil.ignore_patterns("node_*"))
    (packed,) = (ROOT / "dist" / "packages").glob("h5zwasm-*.tgz")
    options = ("--no-save", "--offline", "--no-audit", "--legacy-peer-deps", "--prefix", folder)
    run("npm", "install", *options, packed)
    for name in "h5wasm", "h5wasm-oldest":
        (folder / "node_modules" / name).symlink_to(TOOLS / name)
    (folder / "blank.html").write_text('<!doctype html><link rel="icon" href="data:,">')
    return folder


def chromium():
    found = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("install chromium, or set CHROMIUM")
    return found


class Script:
    """Calling it runs the body of an async function, and returns the result."""

    def __init__(self, site, where):
        self.site, self.where, self.requests = site, where, []

    def __call__(self, code, h5wasm="h5wasm"):
        head = "" if self.where == "viewer" else IMPORTS[self.where] + HELPERS
        head = head.replace("h5wasm/", f"{h5wasm}/")
        body = f"export default async (page) => {{{textwrap.dedent(code)}}};"
        Path("case.js").write_text(head + body)
        Path("package.json").write_text('{"type": "module"}')
        if not os.path.lexists("node_modules"):
            os.symlink(self.site / "node_modules", "node_modules")
        driver = (ROOT / "tests" / "support" / "js" / "drive.mjs", self.where, self.site)
        browser = None if self.where == "node" else chromium()
        answer = json.loads(run("node", *driver, CHROMIUM=browser).stdout.splitlines()[-1])
        self.requests = answer["requests"]
        return answer["result"]
