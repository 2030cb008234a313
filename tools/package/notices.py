"""Prints the licence notices of all third-party code in the packages."""

from __future__ import annotations

import html
import json
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
# Each workspace, with its target and what ships from it.
WORKSPACES = [
    (ROOT, "x86_64-unknown-linux-gnu", ["--package=h5zwasm-cli", "--package=h5zwasm-hdf5"]),
    (ROOT / "mpi", "x86_64-unknown-linux-gnu", ["--package=h5zwasm-mpi"]),
    # These take C source from crates that no target builds.
    (ROOT / "guests", "all", ["--workspace"]),
]
NOTICE = re.compile(r"(un)?licen[cs]e|copying|copyright|notice", re.IGNORECASE)
# Crates bundle C libraries whole, and these parts of them are not built.
UNUSED = {"test", "tests", "examples", "contrib", "programs", "doc", "doxygen", "java", "zlib-ng"}
RULE = "=" * 100


def output(*command: str, folder: Path = ROOT) -> str:
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout


def crates() -> Iterator[dict[str, Any]]:
    for folder, target, members in WORKSPACES:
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
            text = path.read_text(errors="replace").strip()
            # Where there is a choice, as with zstd, we take the other licence.
            if "GNU GENERAL PUBLIC LICENSE" not in text[:200]:
                yield text


def standard_library() -> str:
    folder = Path(output("rustc", "--print=sysroot").strip(), "share", "doc", "rust")
    page = (folder / "COPYRIGHT-library.html").read_text().partition("<body>")[2]
    text = html.unescape(re.sub(r"<[^>]*>", "", page))
    return re.sub(r"\n\s*\n", "\n\n", text).strip()


def main() -> None:
    found = {f"{crate['name']} {crate['version']}": crate for crate in crates()}
    users = defaultdict(list)
    print("h5zwasm contains the following, some of it with C libraries inside.\n")
    for label, crate in sorted(found.items()):
        print(f"{label}: {crate['license'] or 'see below'}")
        print(
            *(f"    {line}\n" for line in [*crate["authors"], crate["repository"]] if line), sep=""
        )
        for text in dict.fromkeys(texts_of(crate)):
            users[text].append(label)
    users[standard_library()].append("Rust's standard library")
    for text, labels in users.items():
        print(RULE, f"For {', '.join(labels)}", RULE, text, "", sep="\n")


if __name__ == "__main__":
    main()
