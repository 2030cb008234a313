"""Fails if the top-level modules of a Rust crate import each other in a loop.

Usage: import_loops.py SRC_FOLDER...

It reads paths as text. Items that a crate's root defines itself, and unit tests, don't count.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

COMMENT = re.compile(r"//.*")
# A path up to its first name, or to the end of a group such as `{a::{B, C}, d}`.
PATH = r"(\w+|\{(?:[^{}]|\{[^{}]*\})*\})"


def first_names(path: str) -> list[str]:
    """The first name of a path, or of each path in a group."""
    if not path.startswith("{"):
        return [path]
    return re.findall(r"(?:^|,)\s*(\w+)", re.sub(r"\{[^{}]*\}", "", path[1:-1]))


def homes(root: Path, modules: set[str]) -> dict[str, str]:
    """The module behind each name that the crate's root has."""
    found = {module: module for module in modules}
    for statement in re.findall(r"\buse ([^;]*);", COMMENT.sub("", root.read_text())):
        module = None
        for name in re.findall(r"\w+", statement):
            if name in modules:
                module = name
            elif module:
                found.setdefault(name, module)
    return found


def imports(file: Path, depth: int) -> Iterator[str]:
    """The names of the crate's root that a file uses, whose module lies `depth` beneath that."""
    code = COMMENT.sub("", file.read_text()).partition("#[cfg(test)]")[0]
    # `$crate` is left out, as a macro's paths are those of the code that uses it.
    for path in re.findall(rf"(?<![\w:$])(?:crate::|(?:super::){{{depth}}}){PATH}", code):
        yield from first_names(path)


def graph(source: Path) -> dict[str, set[str]]:
    """The top-level modules that each one imports."""
    root = next(path for path in (source / "lib.rs", source / "main.rs") if path.exists())
    files = [path for path in sorted(source.rglob("*.rs")) if path != root]
    places = {file: file.relative_to(source).with_suffix("").parts for file in files}
    edges: dict[str, set[str]] = {parts[0]: set() for parts in places.values()}
    home = homes(root, set(edges))
    for file, parts in places.items():
        names = imports(file, len(parts) - (parts[-1] == "mod"))
        edges[parts[0]] |= {home[name] for name in names if name in home} - {parts[0]}
    return edges


def main() -> int:
    status = 0
    for source in sys.argv[1:]:
        try:
            TopologicalSorter(graph(Path(source))).prepare()
        except CycleError as error:
            loop = " imports ".join(reversed(error.args[1]))
            print(f"{source} has an import loop: {loop}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
