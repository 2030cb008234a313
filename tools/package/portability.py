"""Fails if a program or library in a folder needs more than a system with glibc 2.28 has."""

from __future__ import annotations

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

# The limits of manylinux_2_28.
NEWEST = {"GLIBC": (2, 28), "GCC": (7, 0, 0)}
LIBRARIES = {"c", "m", "dl", "rt", "pthread", "util", "gcc_s", "ld-linux-x86-64"}


def faults(path: Path) -> Iterator[str]:
    command = ["llvm-readelf", "--dynamic", "--version-info", str(path)]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    # Only a program that has its MPI loaded asks for that library.
    allowed = LIBRARIES | ({"mpi"} if path.name == "libh5zwasm_mpi.so" else set())
    for library in re.findall(r"\(NEEDED\).*\[(.*)\]", text):
        if library.removeprefix("lib").partition(".so")[0] not in allowed:
            yield library
    yield from re.findall(r"\(R(?:UN)?PATH\).*\[(.+)\]", text)
    for family, version in re.findall(r"Name: ([A-Z]+)_(\S+)", text):
        numbers = tuple(map(int, re.findall(r"\d+", version)))
        if not numbers or numbers > NEWEST.get(family, ()):
            yield f"{family}_{version}"


def main(folder: Path) -> None:
    files = [path for path in sorted(folder.rglob("*")) if path.is_file()]
    native = [path for path in files if path.read_bytes().startswith(b"\x7fELF")]
    found = [f"{path} needs {fault}" for path in native for fault in faults(path)]
    if found:
        sys.exit("\n".join(["The packages would not run on glibc 2.28:", *found]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
