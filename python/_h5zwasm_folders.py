"""Where an install keeps its parts. It lies outside the package so that the command starts fast."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterable
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path

ENTRY_POINTS = "h5zwasm.compressors"
FILTER = {"win32": "h5zwasm.dll", "darwin": "libh5zwasm.dylib"}.get(sys.platform, "libh5zwasm.so")


def dist() -> Path:
    """The folder with bin/ and plugin/: inside the package in a wheel, or else the checkout's."""
    here = Path(__file__).resolve().parent
    packaged = here / "h5zwasm" / "dist"
    return packaged if packaged.is_dir() else here.parent / "dist"


def command() -> Path:
    """The program ``h5zwasm`` itself."""
    return dist() / "bin" / ("h5zwasm.exe" if sys.platform == "win32" else "h5zwasm")


def listed(variable: str) -> list[str]:
    """The folders in a search path."""
    return [folder for folder in os.environ.get(variable, "").split(os.pathsep) if folder]


def extend(variable: str, folders: Iterable[str | Path]) -> None:
    """Add folders to the end of a search path, unless it has them."""
    before = listed(variable)
    new = [folder for folder in dict.fromkeys(map(str, folders)) if folder not in before]
    if new:
        os.environ[variable] = os.pathsep.join(before + new)


def folder_of(package: str) -> Path | None:
    """An installed package's folder. Nothing is imported."""
    top, *rest = package.split(".")
    try:
        spec = find_spec(top)
    except (ImportError, ValueError):
        return None
    places = (Path(place, *rest) for place in (spec and spec.submodule_search_locations) or ())
    return next((place for place in places if place.is_dir()), None)


def add_compressor_packages() -> None:
    """Put the folders that other packages name in their entry points on H5ZWASM_PATH."""
    points = [
        it for each in distributions() for it in each.entry_points if it.group == ENTRY_POINTS
    ]
    for name, value in sorted({(point.name, point.value) for point in points}):
        folder = folder_of(value)
        if folder:
            extend("H5ZWASM_PATH", [folder])
        else:
            message = f"ignoring the {ENTRY_POINTS} entry point {name!r}: {value!r} is no package"
            warnings.warn(message, stacklevel=2)


def run_command() -> None:
    """Become the ``h5zwasm`` command."""
    given = len(listed("H5ZWASM_PATH"))
    add_compressor_packages()
    # These two are for `env` and `doctor`.
    os.environ["H5ZWASM_PYTHON"] = sys.executable
    os.environ["H5ZWASM_PYTHON_ONLY"] = os.pathsep.join(listed("H5ZWASM_PATH")[given:])
    try:
        _become(command(), sys.argv[1:])
    except OSError as error:
        sys.exit(f"h5zwasm: error: can't run {command()}: {error.strerror}")


def _become(program: Path, arguments: list[str]) -> None:
    import signal

    if sys.platform == "win32":
        import subprocess

        # There `execv` returns to the shell at once. Ctrl-C reaches the child by itself.
        signal.signal(signal.SIGINT, lambda *_: None)
        status = subprocess.call([program, *arguments])
        # The status of a crash has its top bit set, and `exit` takes a signed number.
        sys.exit(status - (status >> 31 << 32))
    else:
        # Python ignores these, and the command would inherit that.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execv(program, [str(program), *arguments])
