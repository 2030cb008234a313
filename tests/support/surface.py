"""What programs can rely on: symbols, names in source, signatures and flags.

At a release, run it as a script and keep its output in golden/surface.
"""

import inspect
import json
import re

import h5zwasm
from harness import CLI, PLUGIN, ROOT, run


def c_symbols():
    library = PLUGIN / "libh5zwasm.so"
    names = run("nm", "--dynamic", "--defined-only", "--just-symbols", library).stdout.split()
    return sorted(name for name in names if "_private_" not in name)


def source_names(root=ROOT):
    """The names that the Rust SDK, the C headers and the Fortran module offer."""
    places = {
        "guests/sdk/src": r"(?m)^ *pub (?:const )?(?:fn|struct|enum|trait|type|const) (\w+)",
        "guests/sdk-c/include": r"\b((?:h5zw|H5ZW)_\w+)",
        "hdf5-filter/include": r"\b((?:h5zwasm|H5ZWASM)_\w+)",
    }
    found = {}
    for folder, pattern in places.items():
        texts = (path.read_text() for path in (root / folder).rglob("*") if path.is_file())
        found[folder] = sorted({name for text in texts for name in re.findall(pattern, text)})
    return found


def parameters(function):
    """Each one's name, kind and default, as one text."""
    found = inspect.signature(function).parameters.values()
    return [
        f"{it.kind.name.lower()} {it.name}" + ("" if it.default is it.empty else f"={it.default!r}")
        for it in found
    ]


def python_names(owner=h5zwasm, prefix="h5zwasm"):
    """The parameters of each function and method, and the base classes of each error."""
    names = getattr(owner, "__all__", None) or [it for it in vars(owner) if it[0] != "_"]
    found = {}
    for name in names:
        value, path = getattr(owner, name), f"{prefix}.{name}"
        if inspect.isclass(value) and issubclass(value, Exception):
            found[path] = [base.__name__ for base in value.__mro__]
            continue
        found[path] = parameters(value) if callable(value) else []
        if inspect.ismodule(value) or inspect.isclass(value):
            found |= python_names(value, path)
    return found


def flags():
    """The flags of each command, short and long."""
    listing = run(CLI, "--help").stdout.partition("Commands:\n")[2].partition("\n\n")[0]
    commands = [line.split()[0] for line in listing.splitlines() if not line.startswith("  help")]
    pattern = re.compile(r"^ +(?:(-\w), )?(--[\w-]+)", re.MULTILINE)
    pages = {command: run(CLI, command, "--help").stdout for command in commands}
    return {
        command: sorted(flag for pair in pattern.findall(page) for flag in pair if flag)
        for command, page in pages.items()
    }


if __name__ == "__main__":
    parts = {"c": c_symbols(), "python": python_names(), "flags": flags(), "source": source_names()}
    print(json.dumps(parts, indent=1))
