"""Checks on a GPU that the kernels write and read the CPU's bytes, and measures their speed.

It needs numpy, h5py and CuPy, and also tries PyTorch and JAX if they are installed.
`./dev gpu-bundle` puts it beside all else that it needs. It exits with 1 if any case fails.
"""

from __future__ import annotations

import argparse
import importlib
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
# Each part's module and function, and the package that it is left out without.
PARTS = {
    "arrays": ("array_cases", "cases", "cupy"),
    "streams": ("producer_cases", "cupy_cases", "cupy"),
    "torch": ("producer_cases", "torch_cases", "torch"),
    "jax": ("producer_cases", "jax_cases", "jax"),
    "speed": ("speeds", "device_cases", "cupy"),
    "cpu": ("speeds", "cpu_cases", "numpy"),
}
OPTIONAL = ("torch", "jax")
TIME_LIMIT = 240


def run_here(part: str, mib: int, repeats: int) -> bool:
    """Runs each case of a part, whatever becomes of the others."""
    module, function, _ = PARTS[part]
    passed = True
    for name, case in getattr(importlib.import_module(module), function)(mib, repeats):
        try:
            figures = case()
        except Exception as error:
            print(f"FAILED  {part}: {name}: {type(error).__name__}: {error}", flush=True)
            passed = False
        else:
            print(f"ok      {part}: {name}{f': {figures}' if figures else ''}", flush=True)
    return passed


def run_apart(part: str) -> bool:
    """Runs a part in a process of its own, since a device error spoils a whole process."""
    package = PARTS[part][2]
    if package in OPTIONAL and importlib.util.find_spec(package) is None:
        print(f"skipped {part}: {package} is not installed", flush=True)
        return True
    # JAX would otherwise take most of the device's memory.
    variables = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **os.environ}
    if (HERE / "plugin").is_dir():
        variables["HDF5_PLUGIN_PATH"] = str(HERE / "plugin")
    command = [sys.executable, __file__, *sys.argv[1:], "--here", "--only", part]
    try:
        status = subprocess.run(command, env=variables, timeout=TIME_LIMIT).returncode
    except subprocess.TimeoutExpired:
        print(f"FAILED  {part}: it has not ended after {TIME_LIMIT} s", flush=True)
        return False
    if status < 0:
        print(f"FAILED  {part}: signal {-status} has ended it", flush=True)
    return status == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--mib", type=int, default=1024, help="the size of the timed array")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if min(arguments.mib, arguments.repeats) < 1:
        parser.error("--mib and --repeats must be positive")
    if arguments.here:
        return 0 if run_here(arguments.only[0], arguments.mib, arguments.repeats) else 1
    failed = [part for part in arguments.only if not run_apart(part)]
    print(f"These parts have failed: {', '.join(failed)}" if failed else "All cases have passed.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
