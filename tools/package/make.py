"""Builds the host for one platform, and makes its wheel and its archive.

`./dev package` sets up the toolchain and runs this. On Windows it is run by itself.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

import notices
import portability
from platforms import PLATFORMS, Platform

ROOT = Path(__file__).resolve().parents[2]
VERSION = re.findall(r'(?m)^version = "(.+)"', (ROOT / "Cargo.toml").read_text())[0]
# HDF5 has the filters below this id itself, so they need no shim.
FIRST_PLUGIN_ID = 256
MAX_WHEEL_BYTES = 50_000_000


@dataclass
class Built:
    filter: Path
    command: Path
    shim: Path
    precompile: Path


def build(platform: Platform) -> Built:
    """Runs cargo, for which the environment has chosen the target."""
    command = [
        "cargo",
        "build",
        "--release",
        "--locked",
        "--message-format=json-render-diagnostics",
    ]
    quiet = [] if "CARGO_BUILD_TARGET" in os.environ else ["--quiet"]
    result = subprocess.run([*command, *quiet], cwd=ROOT, stdout=subprocess.PIPE)
    if result.returncode != 0:
        sys.exit(f"the build for {platform.name} has failed; the lines above say why")
    paths = []
    for message in map(json.loads, result.stdout.splitlines()):
        paths += message.get("filenames", [])
        paths += [value for name, value in message.get("env", []) if name == "SHIM_TEMPLATE"]
    found = {path.name: path for path in map(Path, paths)}
    names = platform.library("h5zwasm_hdf5"), platform.command, platform.library("h5zwasm-ID")
    precompile = platform.command.replace("h5zwasm", "precompile")
    return Built(*(found[name] for name in (*names, precompile)))


def filter_ids() -> list[int]:
    manifests = [*ROOT.glob("guests/filters/*/Cargo.toml"), ROOT / "guests" / "CMakeLists.txt"]
    found = (re.findall(r"\bfilter[_-](\d+)", path.read_text()) for path in manifests)
    return sorted({int(number) for numbers in found for number in numbers})


def copy(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    (shutil.copytree if source.is_dir() else shutil.copy)(source, destination)


def stage(platform: Platform, folder: Path, dist: Path, mpi: Path | None) -> None:
    """Lays out what both packages hold. What a user has installed into `dist` stays out."""
    built, plugin = build(platform), folder / "plugin"
    copy(built.command, folder / "bin" / platform.command)
    copy(built.filter, plugin / platform.library("h5zwasm"))
    for path in ROOT / "README.md", ROOT / "docs", *ROOT.glob("LICENSE-*"):
        copy(path, folder / path.name)
    if mpi:
        copy(mpi, folder / "lib")
    for name in "include", "lib/cmake", "lib/pkgconfig":
        copy(dist / name, folder / name)

    names = [it.name for kind in ("compressors", "metrics") for it in ROOT.glob(f"guests/{kind}/*")]
    names += (f"filter-{number}" for number in filter_ids())
    with open(plugin / "trusted.sha256", "w", newline="\n") as trusted:
        for name in names:
            wasm = plugin / f"{name}.wasm"
            copy(dist / "plugin" / wasm.name, wasm)
            print(hashlib.sha256(wasm.read_bytes()).hexdigest(), "", wasm.name, file=trusted)

    # A build for another platform can't run here, but then `dist` has a command that can.
    is_foreign = "CARGO_UNSTABLE_BUILD_STD" in os.environ
    command = dist / "bin" / "h5zwasm" if is_foreign else folder / "bin" / platform.command
    for number in filter(lambda it: it >= FIRST_PLUGIN_ID, filter_ids()):
        options = ["--template", str(built.shim), "--output", str(folder / "plugin-compat")]
        subprocess.run([command, "shim", str(number), *options], check=True, stdout=subprocess.PIPE)
    # What `dist` has compiled already is kept if it fits, and otherwise removed.
    copy(dist / "plugin" / "precompiled", plugin / "precompiled")
    precompile = ROOT / "target" / "release" / "precompile" if is_foreign else built.precompile
    subprocess.run([precompile, platform.triple, plugin, *names], check=True)
    if platform.system == "windows":
        write_import_library(plugin / "h5zwasm.dll", folder / "lib" / "h5zwasm.lib")
    (folder / "THIRD-PARTY-NOTICES").write_text(notices.text(platform, dist), encoding="utf-8")
    for path in folder, *folder.rglob("*"):
        path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)


def write_import_library(library: Path, destination: Path) -> None:
    """Cargo's own names the library as it was before it was renamed."""
    names = [name for name in portability.exports(library) if name.startswith("h5zwasm_")]
    definition = destination.with_suffix(".def")
    definition.write_text("\n".join([f"LIBRARY {library.name}", "EXPORTS", *names, ""]))
    options = ["-m", "i386:x86-64", "-d", str(definition), "-l", str(destination)]
    subprocess.run(["llvm-dlltool", *options], check=True)
    definition.unlink()


def write_wheel(platform: Platform, staged: Path, out: Path) -> None:
    variables = {"H5ZWASM_STAGED": str(staged), "H5ZWASM_WHEEL_TAG": platform.wheel_tag}
    command = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={out}"]
    subprocess.run(command, cwd=ROOT, env={**os.environ, **variables}, check=True)
    (wheel,) = out.glob(f"*-{platform.wheel_tag}.whl")
    if wheel.stat().st_size >= MAX_WHEEL_BYTES:
        sys.exit(f"{wheel.name} has {wheel.stat().st_size} bytes, and may have {MAX_WHEEL_BYTES}")


def write_archive(platform: Platform, staged: Path, out: Path) -> None:
    def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return entry

    name = out / f"{staged.name}-{platform.name}"
    if platform.system == "windows":
        print(shutil.make_archive(str(name), "zip", staged.parent, staged.name))
        return
    # A wheel can hold no link.
    library = platform.library("h5zwasm")
    (staged / "lib" / library).symlink_to(f"../plugin/{library}")
    with tarfile.open(f"{name}.tar.gz", "w:gz", compresslevel=6) as archive:
        archive.add(staged, staged.name, filter=anonymous)
    print(archive.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("platform", choices=PLATFORMS)
    parser.add_argument(
        "--dist", type=Path, default=ROOT / "dist", help="any platform's, for its compressors"
    )
    parser.add_argument("--mpi", type=Path, help="the folder with the MPI libraries")
    parser.add_argument("--stage", type=Path, help="only lay the files out, in this new folder")
    arguments = parser.parse_args()
    platform, out = PLATFORMS[arguments.platform], ROOT / "dist" / "packages"

    staged = arguments.stage or ROOT / "target" / "package" / platform.name / f"h5zwasm-{VERSION}"
    if not arguments.stage:
        shutil.rmtree(staged.parent, ignore_errors=True)
    stage(platform, staged, arguments.dist, arguments.mpi)
    # A distribution's own toolchain links that distribution's libraries.
    if "H5ZWASM_TOOLCHAIN" not in os.environ:
        portability.check(platform, staged)
    if arguments.stage:
        print(platform.wheel_tag)
        return
    for old in *out.glob(f"*-{platform.wheel_tag}.whl"), *out.glob(f"*-{platform.name}.*"):
        old.unlink()
    write_wheel(platform, staged, out)
    write_archive(platform, staged, out)


if __name__ == "__main__":
    main()
