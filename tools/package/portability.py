"""Checks that a platform's programs and libraries need no more than its oldest system has."""

from __future__ import annotations

import hashlib
import re
import struct
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from platforms import PLATFORMS, Platform

# The limits of manylinux_2_28.
NEWEST = {"GLIBC": (2, 28), "GCC": (7, 0, 0)}
LINUX_LIBRARIES = r"(lib(c|m|dl|rt|pthread|util|gcc_s)|ld-linux-(x86-64|aarch64))\.so\.\d+"
# What Windows 10 has. MinGW's own libraries are not among it.
WINDOWS_LIBRARIES = (
    r"(api-ms-win-.*|advapi32|bcryptprimitives|kernel32|ntdll|shlwapi|userenv|ws2_32)\.dll"
)
# Arm kernels have pages of up to this size, and load only what is aligned to theirs.
LARGEST_PAGE = 64 << 10
MACHINES = {"x86_64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}


def output(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def exports(path: Path) -> list[str]:
    if path.suffix in (".dll", ".exe"):
        return re.findall(r"Name: (\S+)", output("llvm-readobj", "--coff-exports", path))
    if path.read_bytes().startswith(b"\x7fELF"):
        return output("llvm-nm", "--dynamic", "--defined-only", "-j", path).split()
    return re.findall(r"0x\w+ +_(\S+)", output("llvm-objdump", "--macho", "--exports-trie", path))


def linux_faults(platform: Platform, path: Path) -> Iterator[str]:
    text = output("llvm-readelf", "--dynamic", "--version-info", "--program-headers", path)
    # Only a program that has its MPI loaded asks for that library.
    allowed = LINUX_LIBRARIES + (r"|libmpi\.so\.\d+" if path.name == "libh5zwasm_mpi.so" else "")
    for library in re.findall(r"\(NEEDED\).*\[(.*)\]", text):
        if not re.fullmatch(allowed, library):
            yield f"needs {library}"
    yield from (f"needs {folder}" for folder in re.findall(r"\(R(?:UN)?PATH\).*\[(.+)\]", text))
    for family, version in re.findall(r"Name: ([A-Z]+)_(\S+)", text):
        numbers = tuple(map(int, re.findall(r"\d+", version)))
        if not numbers or numbers > NEWEST.get(family, ()):
            yield f"needs {family}_{version}"
    alignment = min(int(it, 16) for it in re.findall(r"(?m)^ +LOAD .* (0x\w+)$", text))
    if platform.name == "linux-aarch64" and alignment < LARGEST_PAGE:
        yield f"needs pages of at most {alignment} bytes"


def windows_faults(_: Platform, path: Path) -> Iterator[str]:
    for library in re.findall(r"Name: (\S+)", output("llvm-readobj", "--coff-imports", path)):
        if not re.fullmatch(WINDOWS_LIBRARIES, library.lower()):
            yield f"needs {library}"


def macos_faults(_: Platform, path: Path) -> Iterator[str]:
    text = output("llvm-objdump", "--macho", "--private-headers", path)
    for name in re.findall(r"(?m)^ +(?:name|path) (\S+) \(offset", text):
        if not name.startswith(("/usr/lib/", "@rpath/libh5zwasm")):
            yield f"needs {name}"
    yield from (f"needs macOS {it}" for it in re.findall(r"minos (\S+)", text) if it != "11.0")
    signature = re.search(r"LC_CODE_SIGNATURE\s+cmdsize \d+\s+dataoff (\d+)", text)
    if not signature or not is_signature_right(path.read_bytes(), int(signature[1])):
        yield "has no valid signature"


def is_signature_right(file: bytes, start: int) -> bool:
    """Whether the code directory, the signature's first part, has the hash of each page."""
    directory = start + struct.unpack_from(">I", file, start + 16)[0]
    table, count, end, page_bits = struct.unpack_from(">16xI8xII3xB", file, directory)
    pages = (file[at : min(at + (1 << page_bits), end)] for at in range(0, end, 1 << page_bits))
    hashes = b"".join(hashlib.sha256(page).digest() for page in pages)
    return end == start and file[directory + table :][: 32 * count] == hashes


def faults(platform: Platform, path: Path) -> Iterator[str]:
    checks = {"linux": linux_faults, "macos": macos_faults, "windows": windows_faults}
    yield from checks[platform.system](platform, path)
    if f"Arch: {MACHINES[platform.name.partition('-')[2]]}" not in output(
        "llvm-readobj", "-h", path
    ):
        yield "is for another CPU"
    # Any other could take the place of a namesake in the application.
    ours = r"H5.*" if path.parent.name == "bin" else r"h5zwasm_.*|H5PLget_plugin_(type|info)"
    names = exports(path)
    if foreign := [name for name in names if not re.fullmatch(ours, name)]:
        yield f"exports {', '.join(foreign[:5])}"
    if not names:
        yield "exports nothing"


def check(platform: Platform, folder: Path) -> None:
    files = [folder / "bin" / platform.command, *sorted(folder.rglob(platform.library("*")))]
    found = [f"{path} {fault}" for path in files for fault in faults(platform, path)]
    if found:
        sys.exit("\n".join([f"The packages are not fit for {platform.name}:", *found]))


if __name__ == "__main__":
    check(PLATFORMS[sys.argv[1]], Path(sys.argv[2]))
