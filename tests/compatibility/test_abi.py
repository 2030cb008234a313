"""The C header, the Fortran module and ctypes declare the functions as the library defines them."""

import ctypes
import os
import re
from pathlib import Path

import pytest

import surface
from h5zwasm import _library
from harness import ROOT, run

CC = os.environ.get("CC", "cc")
INCLUDE = ROOT / "hdf5-filter" / "include"
# Each type is reduced to how it is passed. Fortran has no unsigned integers, so signs don't count.
WIDTHS = {
    **dict.fromkeys(["int", "c_int", "unsigned int", "c_uint"], 4),
    **dict.fromkeys(
        ["size_t", "usize", "int64_t", "uint64_t", "long", "long int", "i64", "u64", "Id"], 8
    ),
    "bool": 1,
    "void": None,
}


def passed_as(text):
    return "pointer" if re.search(r"[*&]|Box<|keep_going|KeepGoing", text) else WIDTHS[text.strip()]


def rust_functions():
    sources = (ROOT / "hdf5-filter" / "src").rglob("*.rs")
    code = ""
    for text in map(Path.read_text, sources):
        text = re.sub(r': extern "C" fn\(.*', ": *callback,", text)
        # A file's one macro may define several functions alike.
        if macro := re.search(r'extern "C" fn \$name\([^{]*\{', text):
            names = re.findall(r"\w!\(\s*(?:///.*\s*)*(h5zwasm_\w+)", text)
            text += "".join(macro[0].replace("$name", name) for name in names)
        code += text
    found = re.findall(r'extern "C" fn (h5zwasm_\w+)\(([^{]*?)\)(?: -> ([^{]+))? \{', code)
    return {
        name: [passed_as(it) for it in [result or "void", *re.findall(r"\w+: ([^,]+)", arguments)]]
        for name, arguments, result in found
    }


def c_functions(header):
    """The functions that a header declares, as the compiler understands them."""
    Path("use.c").write_text(f'#include <stddef.h>\n#include "{header}"\n')
    run(CC, "-fsyntax-only", "-aux-info", "declared.txt", "use.c")
    pattern = r"extern (.*?)(h5zwasm_\w+) \((.*)\);"
    return {
        name: [passed_as(result), *filter(None, map(passed_as, (arguments or "void").split(",")))]
        for result, name, arguments in re.findall(pattern, Path("declared.txt").read_text())
    }


def ctypes_passed_as(kind):
    is_pointer = kind in (ctypes.c_void_p, ctypes.c_char_p) or hasattr(kind, "contents")
    return "pointer" if is_pointer else kind and ctypes.sizeof(kind)


@pytest.fixture(scope="module")
def defined():
    return rust_functions()


def test_the_header_declares_all_that_the_library_exports(defined):
    exported = [name for name in surface.c_symbols() if name.startswith("h5zwasm_")]
    # Only the shims call this one.
    exported.remove("h5zwasm_stand_in_class")
    assert c_functions(INCLUDE / "h5zwasm.h") == {name: defined[name] for name in exported}


def test_the_fortran_module(defined):
    source = INCLUDE / "h5zwasm.f90"
    compiler = ROOT / ".dev" / "env" / "bin" / "x86_64-conda-linux-gnu-gfortran"
    prototypes = run(compiler, "-fc-prototypes", "-fsyntax-only", source).stdout
    names = re.findall(r'name="(h5zwasm_\w+)"', source.read_text())
    Path("bound.h").write_text(prototypes.replace("strlen", "length").replace("()", "(void)"))
    assert len(names) > 5
    assert c_functions("bound.h") == {name: defined[name] for name in names}


def test_ctypes(defined):
    """Without `argtypes`, ctypes passes each number as an int, which would cut a longer one."""
    code = "".join(path.read_text() for path in (ROOT / "python" / "h5zwasm").glob("*.py"))
    names = set(re.findall(r"\blib\.(h5zwasm_\w+)", code))
    assert len(names) > 20
    for name in names:
        function, (result, *arguments) = getattr(_library.lib, name), defined[name]
        assert ctypes_passed_as(function.restype) == result, name
        if function.argtypes is None:
            assert 8 not in arguments, name
        else:
            assert list(map(ctypes_passed_as, function.argtypes)) == arguments, name


def test_constants_and_the_region():
    region = _library.Region
    expected = {
        "H5ZWASM_FILTER_ID": _library.FILTER_ID,
        "H5ZWASM_MAX_CD_VALUES": _library.MAX_CD_VALUES,
        "H5ZWASM_MAX_SPEC": _library.MAX_SPEC,
        "sizeof(h5zwasm_region)": ctypes.sizeof(region),
        **{
            f"offsetof(h5zwasm_region, {it})": getattr(region, it).offset
            for it, _ in region._fields_
        },
    }
    checks = "".join(f'_Static_assert({c} == {value}, "");\n' for c, value in expected.items())
    Path("check.c").write_text(f"#include <h5zwasm.h>\n{checks}")
    assert run(CC, "-fsyntax-only", f"-I{INCLUDE}", "check.c", status=None).stderr == ""
