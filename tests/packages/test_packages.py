"""The wheel and the tarball, as a user on another machine gets them. `./dev test` makes them."""

import filecmp
import json
import os
import shutil
import sys
import tarfile
import textwrap
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

import h5zwasm
from harness import HDF5, PLUGIN, ROOT, assert_same, code_blocks, field, run, write

PACKAGES = ROOT / "dist" / "packages"
TOOLCHAIN = ROOT / ".dev" / "env"
SYSTEM = "/usr/bin:/bin"
# Nothing in the environment leads to the checkout.
ELSEWHERE = {"PATH": SYSTEM, "HDF5_PLUGIN_PATH": None, "PYTHONPATH": None}
PAGE = "docs/installing.md"


def shell(folder, script, **options):
    """Runs with the bin/ of this folder first on PATH."""
    options = {**ELSEWHERE, "PATH": f"{folder}/bin:{SYSTEM}", "timeout": 500, **options}
    return run("bash", "-eu", "-c", textwrap.dedent(script), **options)


def new_venv(folder):
    """Of the system's Python, unless that is too old for today's h5py."""
    code = "import sys; sys.exit(sys.version_info < (3, 10))"
    system = shutil.which("python3", path=SYSTEM)
    python = system if system and not run(system, "-c", code, status=None).returncode else None
    run(python or sys.executable, "-m", "venv", "--without-pip", folder)
    return folder


def pip_install(venv, *what, **options):
    pip = (sys.executable, "-m", "pip", "--python", venv / "bin" / "python")
    run(*pip, "install", "--quiet", "--no-compile", *what, **{"timeout": 500, **options})


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = new_venv(tmp_path_factory.mktemp("wheel") / "venv")
    (wheel,) = PACKAGES.glob("h5zwasm-*-py3-none-manylinux_2_28_x86_64.whl")
    pip_install(folder, wheel, "h5py", "netCDF4")
    return folder


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tarball")
    with tarfile.open(*PACKAGES.glob("*-linux-x86_64.tar.gz")) as archive:
        archive.extractall(folder, filter="data")
    return next(folder.iterdir()).rename(folder / "moved")


@pytest.fixture(params=["venv", "unpacked"])
def install(request):
    return request.getfixturevalue(request.param)


def test_both_hold_the_same_files_of_this_build(unpacked):
    files = {path for path in unpacked.rglob("*") if path.is_file() and not path.is_symlink()}
    with zipfile.ZipFile(*PACKAGES.glob("*-manylinux_2_28_x86_64.whl")) as wheel:
        for path in files:
            assert wheel.read(f"h5zwasm/dist/{path.relative_to(unpacked)}") == path.read_bytes()
        assert sum(name.startswith("h5zwasm/dist/") for name in wheel.namelist()) == len(files)
    for name in "bin/h5zwasm", "plugin/libh5zwasm.so", "plugin/auto.wasm", "include/h5zwasm.f90":
        assert filecmp.cmp(unpacked / name, ROOT / "dist" / name, shallow=False)
    notices = (unpacked / "THIRD-PARTY-NOTICES").read_text()
    for text in "wasmtime", "The HDF Group", "Zstandard", "Jean-loup Gailly", "pco", "\nmpi-sys":
        assert text in notices


def follow_the_readme(folder, **variables):
    Path("example.py").write_text(code_blocks("README.md", "python")[0])
    commands = next(it for it in code_blocks("README.md", "sh") if "h5zwasm inspect" in it)
    h5diff = HDF5["1.12"] / "bin" / "h5diff"
    result = shell(folder, f"python example.py\n{commands}{h5diff} out.h5 small.h5 t", **variables)
    assert result.stderr == ""
    assert Path("small.h5").stat().st_size < Path("out.h5").stat().st_size < 10**7
    return result.stdout


def test_the_readme_from_the_wheel(venv, tmp_path):
    stdout = follow_the_readme(venv, H5ZWASM_CACHE_DIR=None, XDG_CACHE_HOME=tmp_path)
    assert str(ROOT.resolve()) not in stdout
    shell(venv, "ulimit -v 4000000; python example.py", H5ZWASM_CACHE_DIR=tmp_path / "h5zwasm")
    assert not (tmp_path / "h5zwasm").exists(), "something had to be compiled"
    listed = json.loads(shell(venv, "h5zwasm list --json").stdout)["compressors"]
    assert all(it["trusted"] and it["path"].startswith(str(venv)) for it in listed)
    assert {"auto", "quant", "filter-32001"} <= {it["name"] for it in listed}


def test_the_wheel_serves_netcdf4_and_keeps_its_zstd(venv):
    Path("write.py").write_text(
        textwrap.dedent("""
        import netCDF4, h5zwasm
        with netCDF4.Dataset("a.nc", "w") as file:
            file.createDimension("x", 999)
            h5zwasm.set_filter(file.createVariable("ours", "i4", "x"))
            file.createVariable("theirs", "i4", "x", compression="zstd")
            file["ours"][:] = file["theirs"][:] = range(999)
        """)
    )
    Path("read.py").write_text(
        'import netCDF4; f = netCDF4.Dataset("a.nc"); print(sum(f["ours"][:] + f["theirs"][:]))'
    )
    script = 'python write.py; eval "$(h5zwasm env)"; python read.py'
    assert shell(venv, script).stdout == f"{2 * sum(range(999))}\n"


def test_a_pip_package_adds_a_compressor(venv):
    Path("source/my_compressors").mkdir(parents=True)
    Path("source/my_compressors/__init__.py").write_text("raise SystemExit('it was imported')")
    shutil.copy(PLUGIN / "zstd.wasm", "source/my_compressors/mine.wasm")
    Path("source/pyproject.toml").write_text(
        '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
        '[project]\nname = "my-compressors"\nversion = "1"\n' + code_blocks(PAGE, "toml")[0]
    )
    # Not into the environment, which other tests share.
    pip_install(venv, "./source", "--target", "site")
    Path("write.py").write_text(
        "import h5py, h5zwasm\n"
        "with h5py.File('a.h5', 'w') as file:\n"
        "    file.create_dataset('t', data=range(999), **h5zwasm.filter('mine'))"
    )
    script = f"""
        python write.py
        h5zwasm doctor | grep 'only Python and this command find those in .*my_compressors'
        eval "$(h5zwasm env)"
        {HDF5["2.2"]}/bin/h5dump a.h5
        h5zwasm doctor a.h5
    """
    stdout = shell(venv, script, PYTHONPATH=Path("site").resolve()).stdout
    assert "998" in stdout
    assert stdout.count("only Python and") == 1


@pytest.mark.parametrize("tool", ["pkg-config", "cmake"])
def test_c_programs_link_it(install, tool):
    shutil.copy(ROOT / "tests" / "clients" / "api.c", "program.c")
    prefix = HDF5["1.12"]
    flags = f"-I{prefix}/include -L{prefix}/lib -Wl,-rpath,{prefix}/lib -Wl,--allow-shlib-undefined"
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.15)\nproject(p C)\nadd_executable(program program.c)\n"
        f"{code_blocks(PAGE, 'cmake')[0]}target_link_libraries(program PRIVATE hdf5)"
    )
    build = {
        "pkg-config": f"{code_blocks(PAGE, 'sh')[1].strip()} {flags} -o program",
        "cmake": f"cmake . -DCMAKE_C_FLAGS='{flags}' && make",
    }
    script = f'eval "$(h5zwasm env)"\nPATH=$PATH:{TOOLCHAIN}/bin\n{build[tool]}\n'
    shell(install, script + "env -i H5ZWASM_CACHE_DIR=$H5ZWASM_CACHE_DIR ./program")
    with h5py.File("api.h5") as file:
        assert h5zwasm.spec(file["data"])
        assert_same(file["data"][...], np.arange(1000, dtype="i4"))


def test_the_shims_serve_a_registered_filter(install):
    write("plain.h5", field((9000,)), (3000,))
    tools = HDF5["2.2"] / "bin"
    script = f"""
        eval "$(h5zwasm env --compat)"
        {tools}/h5repack -f UD=32004,0,1,0 plain.h5 lz4.h5
        {tools}/h5diff plain.h5 lz4.h5
    """
    shell(install, script)
    assert Path("lz4.h5").stat().st_size < Path("plain.h5").stat().st_size / 2


@pytest.mark.parametrize("family", ["env", "openmpi"], ids=["MPICH", "Open MPI"])
def test_groups_need_no_build_for_either_family_of_mpi(unpacked, family):
    options = "--allow-run-as-root --oversubscribe --mca btl self,sm" * (family == "openmpi")
    script = f"""
        eval "$(h5zwasm env)"
        export PATH={ROOT}/.dev/{family}/bin:$PATH MPICH_CC=$CC OMPI_CC=$CC
        h5zwasm doctor | grep -c 'serves programs on'
        mpicc {ROOT}/tests/clients/group.c $({TOOLCHAIN}/bin/pkg-config --cflags --libs h5zwasm) \\
            -lm -Wl,--allow-shlib-undefined,-rpath,{ROOT}/.dev/{family}/lib
        mpiexec -n 2 {options} ./a.out orderly 'opt(psnr=60)'
    """
    # mpiexec may interleave the ranks' lines.
    assert shell(unpacked, script).stdout.replace("\n", "") == "1donedone"


def test_it_runs_on_glibc_2_28(unpacked):
    old = TOOLCHAIN / "x86_64-conda-linux-gnu" / "sysroot" / "lib64"
    assert (old / "libc-2.28.so").exists()
    loader = (old / "ld-linux-x86-64.so.2", "--library-path", f"{old}:{TOOLCHAIN}/lib")
    variables = {**ELSEWHERE, "HDF5_PLUGIN_PATH": unpacked / "plugin", "LD_BIND_NOW": 1}
    data = field((300, 1000))
    write("gzip.h5", data, (100, 1000), compression="gzip")
    run(*loader, unpacked / "bin" / "h5zwasm", "repack", "gzip.h5", "a.h5", **variables)
    dump = (TOOLCHAIN / "bin" / "h5dump", "-d", "data", "-b", "LE", "-o", "out.raw", "a.h5")
    run(*loader, *dump, **variables)
    assert_same(np.fromfile("out.raw", "f4"), data.ravel())
    assert "auto" in run(unpacked / "bin" / "h5zwasm", "inspect", "a.h5", **ELSEWHERE).stdout


@pytest.mark.timeout(1800)
def test_pip_builds_it_from_a_git_url(tmp_path):
    """pip clones a commit of the working tree, where `dev` sets up its own toolchain and builds.

    To spare the wait for wasmtime, a hook gives that clone a copy of cargo's folder and of
    the precompiled code, and the times of the files that it was built from.
    """
    names = run("git", "-C", ROOT, "ls-files", "-z", "-co", "--exclude-standard").stdout
    for name in filter(lambda it: (ROOT / it).is_file(), names.split("\0")):
        Path("repo", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, Path("repo", name))
    author = "-c user.name=t -c user.email=t@example.org -c commit.gpgsign=false"
    run("sh", "-c", f"cd repo && git init -q && git add -A && git {author} commit -qnm all")
    hook = tmp_path / "hooks" / "post-checkout"
    hook.parent.mkdir()
    hook.write_text(
        "#!/bin/sh\n[ -d target ] || { mkdir target; "
        f"find '{ROOT}/target' -mindepth 1 -maxdepth 1 ! -name '*port*' ! -name package "
        "-exec cp -a --reflink=auto -t target {} + ; }\n"
        f"mkdir -p dist/plugin; cp -R '{ROOT}/dist/plugin/precompiled' dist/plugin\n"
        "find target -name CMakeCache.txt -delete\n"
        f"git ls-tree -rtz --name-only HEAD | xargs -0 -I @ touch -r '{ROOT}/@' @\n"
    )
    hook.chmod(0o755)
    git = {"GIT_CONFIG_COUNT": 1, "GIT_CONFIG_KEY_0": "core.hooksPath"}
    # These paths are among what cargo compares.
    same = {
        "H5ZWASM_SYSROOT": TOOLCHAIN / "x86_64-conda-linux-gnu" / "sysroot",
        "CMAKE_TOOLCHAIN_FILE": ROOT / "tools" / "hdf5.cmake",
    }
    same = {name: os.environ.get(name, value) for name, value in same.items()}
    folder = new_venv(tmp_path / "venv")
    url = f"h5zwasm[h5py] @ git+{Path('repo').resolve().as_uri()}"
    pip_install(folder, url, timeout=1700, GIT_CONFIG_VALUE_0=hook.parent, **git, **same)
    shutil.rmtree("repo")
    follow_the_readme(folder)


def test_the_readme_from_the_checkout():
    Path("bin").mkdir()
    Path("bin/python").symlink_to(sys.executable)
    variables = json.loads(run(ROOT / "dist/bin/h5zwasm", "env", "--json", **ELSEWHERE).stdout)
    variables["PATH"] = f"{Path.cwd()}/bin:{variables['PATH']}"
    assert str(PLUGIN) in follow_the_readme(Path.cwd(), **variables)
