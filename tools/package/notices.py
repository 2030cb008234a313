"""The licence notices of all third-party code in the packages."""

from __future__ import annotations

import html
import json
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from platforms import Platform

ROOT = Path(__file__).resolve().parents[2]
NOTICE = re.compile(r"(un)?licen[cs]e|copying|copyright|notice", re.IGNORECASE)
# Crates bundle C libraries whole, and these parts of them are not built.
UNUSED = {"test", "tests", "examples", "contrib", "programs", "doc", "doxygen", "java", "zlib-ng"}
MINGW = """MinGW-w64's runtime is in the public domain or under the Zope Public License 2.1
and similar terms:
https://github.com/mingw-w64/mingw-w64/tree/master/COPYING.MinGW-w64-runtime
GCC's is covered by the GCC Runtime Library Exception 3.1."""
RULE = "=" * 100


def output(*command: str, folder: Path = ROOT) -> str:
    return subprocess.check_output(command, cwd=folder, encoding="utf-8")


# Each is a workspace, with its target and what ships from it.
Workspace = tuple[Path, str, list[str]]
# These take C source from crates that no target builds.
GUESTS: Workspace = (ROOT / "guests", "all", ["--workspace"])
JAVASCRIPT: list[Workspace] = [(ROOT / "js" / "reader", "wasm32-unknown-unknown", []), GUESTS]


def workspaces_of(platform: Platform) -> list[Workspace]:
    host = (ROOT, platform.triple, ["--package=h5zwasm-cli", "--package=h5zwasm-hdf5"])
    mpi = (ROOT / "mpi", platform.triple, ["--package=h5zwasm-mpi"])
    return [host, mpi, GUESTS] if platform.system == "linux" else [host, GUESTS]


def crates(workspaces: list[Workspace]) -> Iterator[dict[str, Any]]:
    for folder, target, members in workspaces:
        tree = ("--edges=normal,no-proc-macro", "--prefix=none", f"--target={target}", *members)
        lines = output("cargo", "tree", "--locked", *tree, folder=folder).splitlines()
        linked = {tuple(line.split()[:2]) for line in lines}
        options = ["--locked", "--format-version=1"]
        options += [f"--filter-platform={target}"] * (target != "all")
        for crate in json.loads(output("cargo", "metadata", *options, folder=folder))["packages"]:
            if crate["source"] and (crate["name"], f"v{crate['version']}") in linked:
                yield crate


def texts_of(crate: dict[str, Any]) -> Iterator[str]:
    folder = Path(crate["manifest_path"]).parent
    for path in sorted(folder.rglob("*")):
        is_notice = NOTICE.match(path.name) and path.suffix not in (".rs", ".html", ".py", ".sh")
        if is_notice and path.is_file() and not UNUSED & set(path.relative_to(folder).parts):
            text = path.read_text(encoding="utf-8", errors="replace").strip()
            # Where there is a choice, as with zstd, we take the other licence.
            if "GNU GENERAL PUBLIC LICENSE" not in text[:200]:
                yield text


def standard_library() -> str:
    folder = Path(output("rustc", "--print=sysroot").strip(), "share", "doc", "rust")
    page = (folder / "COPYRIGHT-library.html").read_text(encoding="utf-8").partition("<body>")[2]
    text = html.unescape(re.sub(r"<[^>]*>", "", page))
    return re.sub(r"\n\s*\n", "\n\n", text).strip()


def text(platform: Platform | None, dist: Path = ROOT / "dist") -> str:
    """For a platform's packages, or with none for the JavaScript package."""
    workspaces = workspaces_of(platform) if platform else JAVASCRIPT
    found = {f"{crate['name']} {crate['version']}": crate for crate in crates(workspaces)}
    users = defaultdict(list)
    lines = ["h5zwasm contains the following, some of it with C libraries inside.", ""]
    for label, crate in sorted(found.items()):
        lines.append(f"{label}: {crate['license'] or 'see below'}")
        lines += [*(f"    {it}" for it in [*crate["authors"], crate["repository"]] if it), ""]
        for notice in dict.fromkeys(texts_of(crate)):
            users[notice].append(label)
    for path in sorted((dist / "notices").iterdir()):
        users[path.read_text(encoding="utf-8").strip()].append(path.name)
    users[standard_library()].append("Rust's standard library")
    if platform and platform.system == "windows":
        users[MINGW].append("the start-up code of MinGW-w64 and GCC")
    for notice, labels in users.items():
        lines += [RULE, f"For {', '.join(labels)}", RULE, notice, ""]
    return "\n".join(lines)


if __name__ == "__main__":
    print(text(None))
