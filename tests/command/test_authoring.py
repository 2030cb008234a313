"""`h5zwasm new` and `build`, and what guests of ordinary toolchains get to see."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

import h5zwasm
from harness import CLI, PLAIN, ROOT, code_blocks, python, run

PAGE = "docs/writing-a-compressor.md"
# Stores the block as it is, after BEFORE has run in encode.
STORE = """
#include <string.h>
#include <h5zwasm_compressor.h>
void h5zw_describe(void) { h5zw_compressor("probe", "1", "Stores", 1); }
h5zw_status h5zw_plan(const h5zw_layout *input) { return H5ZW_OK; }
h5zw_status h5zw_encode(const h5zw_layout *input, void *data) {
    BEFORE
    memcpy(h5zw_stream(input->size), data, input->size);
    return H5ZW_OK;
}
h5zw_status h5zw_decode(const h5zw_layout *output, uint32_t format, const uint8_t *stream,
                        size_t size, void *data) {
    memcpy(data, stream, size);
    return H5ZW_OK;
}
"""


def build(*arguments, **options):
    return run(CLI, "build", *arguments, timeout=500, **options)


def write_probe(file, head, before):
    Path(file).parent.mkdir(exist_ok=True, parents=True)
    Path(file).write_text(head + STORE.replace("BEFORE", before))


def messages_of(spec, folder, calls=1, **variables):
    code = f"for _ in range({calls}): compresses({spec!r}, healthy)"
    result = python(code, H5ZWASM_PATH=folder, **variables)
    assert result.stdout == ""
    return result.stderr


@pytest.mark.usefixtures("shared_crates")
@pytest.mark.parametrize("language", ["rust", "c", "cpp"])
def test_the_tutorial(language, plugin_copy, tmp_path):
    home = tmp_path / "some where"
    home.mkdir()
    # A copy of the command alone, so nothing can come from the checkout.
    (tmp_path / "bin").mkdir()
    shutil.copy(CLI, tmp_path / "bin")
    script = "cd 'some where'\n" + "".join(code_blocks(PAGE, f"sh|sh {language}"))
    result = run(
        *("bash", "-euo", "pipefail", "-c", script),
        timeout=590,
        PATH=f"{tmp_path}/bin:{os.environ['PATH']}",
        HDF5_PLUGIN_PATH=plugin_copy,
        PYTHONPATH=ROOT / "python",
    )
    assert "warning" not in result.stderr
    assert f"{home}/mine/mine.wasm\n" in result.stdout
    assert re.search(r"against +pass", result.stdout)
    assert "mine 0.2.0" in run(CLI, "list", HDF5_PLUGIN_PATH=plugin_copy).stdout
    project = home / "mine"
    assert not [
        it
        for it in project.glob("*.*")
        if it.is_file() and bytes(ROOT) + b"/guests" in it.read_bytes()
    ]
    if language == "rust":
        run("cargo", "clippy", "--manifest-path", project / "Cargo.toml", "--", "-D", "warnings")
        shutil.rmtree(project / "h5zwasm-sdk")
        (project / "src" / "lib.rs").write_text(
            '#[cfg(not(target_feature = "simd128"))] compile_error!("no SIMD");\n'
            + (project / "src" / "lib.rs").read_text().replace("//!", "//")
        )
        assert build(project, RUSTFLAGS="-Ctarget-cpu=native").stdout == f"{project}/mine.wasm\n"
        shutil.rmtree(project / "target")


# test_metrics.py starts a metric in C, and test_sandboxed_filters.py a filter in Rust.
@pytest.mark.usefixtures("shared_crates")
@pytest.mark.parametrize(("kind", "language"), [("metric", "rust"), ("filter", "c")])
def test_other_kinds_of_project(kind, language, plugin_copy):
    run(CLI, "new", "mine", "--kind", kind, "--lang", language)
    script = re.findall(r"(?m)^h5zwasm .*", Path("mine/README.md").read_text())
    variables = {
        "PATH": f"{CLI.parent}:{os.environ['PATH']}",
        "HDF5_PLUGIN_PATH": plugin_copy,
        "CARGO_TARGET_DIR": ROOT / "target" / "guests",
    }
    result = run("bash", "-euc", "\n".join(["cd mine", *script]), timeout=500, **variables)
    assert "warning" not in result.stderr
    metric = """
        data = np.sin(np.arange(9000) / 99)
        error = h5zwasm.decode(h5zwasm.encode("opt(metric=[mine(max=0.01)])", data)) - data
        assert 0.009 < np.sqrt(np.mean(error**2)) <= 0.01
    """
    filter = """
        assert 33000 in h5zwasm.register_compat()
        with h5py.File("a.h5", "w") as file:
            file.create_dataset("data", data=healthy, compression=33000)
        data = h5py.File("a.h5")["data"]
        assert (data[...] == healthy).all() and data.id.get_chunk_info(0).filter_mask == 0
    """
    assert python(metric if kind == "metric" else filter, **variables).stderr == ""


def test_a_c_guest_sees_nothing_and_its_output_goes_to_the_log(tmp_path):
    Path("secret").write_text("x")
    head = "#include <stdio.h>\n#include <stdlib.h>\n#include <time.h>\n#include <wasm_simd128.h>\n"
    before = """
        volatile v128_t simd = wasm_i8x16_splat(1);
        fprintf(stderr, "env %d read %d write %d stdin %d time %d\\n", !!getenv("HOME"),
                fopen("secret", "r") || fopen("/etc/passwd", "r"), !!fopen("new", "w"), getchar(),
                (int)time(NULL));
        puts("out\\x1b[2J");
        fflush(stdout);
    """
    write_probe("p/src/deep/probe.c", head, before)
    build("p", CFLAGS="-march=native")
    assert messages_of("probe", "p").splitlines() == [
        "h5zwasm: `probe` says: env 0 read 0 write 0 stdin -1 time 0",
        "h5zwasm: `probe` says: out\\u{1b}[2J",
    ]
    assert not Path("new").exists()
    assert len(messages_of("probe", "p", calls=100).splitlines()) == 21
    assert messages_of("probe", "p", calls=100, H5ZWASM_LOG="Info").count("says") == 200
    assert messages_of("probe", "p", H5ZWASM_LOG="error") == ""


def test_a_wasip2_guest_sees_nothing():
    first, second = messages_of("plain(look=true)", PLAIN.parent, calls=2).splitlines()
    assert first == second
    assert (
        'env [] args [] cwd None folders 0 stdin None tcp Some("access-denied") '
        'udp Some("access-denied") time 0' in first
    )


@pytest.mark.parametrize(
    ("before", "said"),
    [
        ('try { throw std::length_error("too long"); } catch (...) {}', "length_error): too long"),
        ("std::vector<int>().at(3);", "out_of_range"),
        ('if (!std::ifstream("secret").is_open()) exit(3);', "it called exit"),
    ],
)
def test_how_cpp_fails(before, said):
    Path("secret").write_text("x")
    head = "#include <cstdlib>\n#include <fstream>\n#include <stdexcept>\n#include <vector>\n"
    write_probe("p/probe.cpp", head, before)
    build("p")
    assert said in messages_of("probe", "p")


def test_an_existing_cmake_project():
    write_probe(
        "p/glue.cpp", 'extern "C" int answer(void);\n', "if (answer() != 42) __builtin_trap();"
    )
    Path("p/lib.c").write_text(
        "int answer(void) {\n  int sum = 0;\n#pragma omp parallel for reduction(+:sum)\n"
        "  for (int i = 0; i < 42; i++) sum++;\n  return sum;\n}\n"
    )
    Path("p/tool.c").write_text("#include <sys/wait.h>\nint main(void) { return fork(); }\n")
    Path("p/CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(theirs C CXX)\nfind_package(OpenMP)\n"
        "add_library(theirs lib.c)\nadd_executable(tool tool.c)\n"
        + code_blocks("docs/toolchains.md", "cmake")[0]
    )
    assert "--target NAME" in build("p", status=1).stderr
    assert build("p", "--target", "compressor").stdout == f"{Path.cwd()}/p/probe.wasm\n"
    assert messages_of("probe", "p") == ""
    build(Path("p").rename("moved"), "--target", "compressor")


def test_the_probes_of_cmake_tell_the_truth_in_shared_memory():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        write_probe(f"{folder}/probe.c", "", "")
        Path(folder, "CMakeLists.txt").write_text("""
            cmake_minimum_required(VERSION 3.20)
            project(theirs C)
            include(CheckFunctionExists)
            include(CheckTypeSize)
            check_function_exists(strlen REAL)
            check_function_exists(no_such_function UNREAL)
            check_function_exists(fork FORK)
            check_type_size(long LONG)
            file(WRITE found "${CMAKE_SIZEOF_VOID_P},${CMAKE_C_BYTE_ORDER},${LONG},")
            file(APPEND found "${REAL},${UNREAL},${FORK}")
            add_executable(probe probe.c)
        """)
        build(folder)
        assert Path(folder, "found").read_text() == "4,LITTLE_ENDIAN,4,1,,"
        assert messages_of("probe", folder) == ""


def test_a_feature_that_is_lacking_is_no_damage():
    # A component whose one module has a shared memory.
    module = b"\0asm\1\0\0\0\5\4\1\3\1\1"
    Path("threaded.wasm").write_bytes(b"\0asm\r\0\1\0\1" + bytes([len(module)]) + module)
    result = run(CLI, "validate", "threaded.wasm", status=1)
    assert "needs a feature of WebAssembly" in result.stdout
    assert "damaged" not in result.stdout


def test_a_core_module_is_wrapped(monkeypatch):
    module = ROOT / "target" / "guests" / "wasm32-unknown-unknown" / "release" / "lz4.wasm"
    build(module, "-o", "wrapped.wasm")
    monkeypatch.setenv("H5ZWASM_PATH", ".")
    assert len(h5zwasm.encode("wrapped", np.arange(9999) // 99)) < 9999
    assert "a component already" in build("wrapped.wasm", status=1).stderr


@pytest.mark.parametrize(
    ("language", "remedy"),
    [("rust", "rustup target add wasm32-unknown-unknown"), ("c", "pip install 'ziglang")],
)
def test_a_missing_toolchain_is_named(language, remedy):
    run(CLI, "new", "p", "--lang", language)
    assert remedy in build("p", status=1, PATH="/nowhere").stderr
    if language == "c":
        Path("p/CMakeLists.txt").touch()
        assert "pip install cmake ninja" in build("p", status=1, PATH="/nowhere").stderr


def test_a_rust_without_the_target_is_named(tmp_path):
    run(CLI, "new", "p")
    mock = tmp_path / "rustc"
    mock.write_text("#!/bin/sh\necho /nowhere\n")
    mock.chmod(0o755)
    assert "this Rust lacks the target" in build("p", status=1, RUSTC=mock).stderr


def test_what_is_no_project():
    assert "`h5zwasm new NAME` starts a project" in build(status=1).stderr
    assert "can't find nowhere" in build("nowhere", status=1).stderr
    Path("broken.c").write_text("int x = ;")
    assert "broken.c:1:9: error" in build(status=1).stderr
    Path("broken.c").write_text("int x;")
    assert "exports no compressor" in build(status=1).stderr


@pytest.mark.parametrize("name", ["my codec", "-x", "é", "x" * 65, "a.b", "taken"])
def test_new_refuses_bad_names_and_overwrites_nothing(name):
    Path("taken").mkdir()
    Path("taken/notes").write_text("mine")
    assert subprocess.run([CLI, "new", "--", name], capture_output=True).returncode == 1
    assert [str(path) for path in sorted(Path().rglob("*"))] == ["taken", "taken/notes"]
