# shellcheck shell=bash
# Tests a platform's wheel beside the wheels of real clients: natively, or under qemu or Wine.

# Debian 13's Wine 10, unpacked beside its own libc. That needs no root rights.
set_up_wine() {
    local folder="${state:?}/wine" file="${root:?}/tools/ports/wine.txt" name
    local usr="$folder/usr" lib="$folder/usr/lib/x86_64-linux-gnu" apt="$folder/apt"
    local keys=/usr/share/keyrings/debian-archive-keyring.gpg
    is_current "$folder" "$file" && return
    [[ -f $keys ]] && type -P apt-get >/dev/null ||
        fail "fetching Wine needs apt and Debian's keys. Or name a Wine of version 10 or later in WINE"
    say "setting up $folder"
    rm -rf "$folder"
    mkdir -p "$apt"/{lists/partial,cache,none}
    echo "deb [signed-by=$keys] ${DEBIAN_MIRROR:-http://deb.debian.org/debian} trixie main" >"$apt/list"
    local own=(-qq -o "Dir::Etc::SourceList=$apt/list" -o "Dir::Etc::SourceParts=$apt/none"
        -o "Dir::State::Lists=$apt/lists" -o "Dir::Cache=$apt/cache" -o "APT::Sandbox::User=$(id -un)")
    (cd "$apt" && apt-get "${own[@]}" update && grep -v '^#' "$file" | xargs apt-get "${own[@]}" download)
    for name in "$apt"/*.deb; do
        dpkg-deb --extract "$name" "$folder"
    done
    rm -r "$apt"
    for name in wine64 wineserver64; do
        "$state/windows-x86_64/bin/patchelf" --set-interpreter "$lib/ld-linux-x86-64.so.2" \
            --force-rpath --set-rpath "$lib" "$usr/lib/wine/$name"
    done
    # Debian's packages count on their fixed paths, and on a script that marks zlib as Wine's own.
    ln -sf wineserver64 "$usr/lib/wine/wineserver"
    ln -s . "$usr/share/wine/wine"
    cp "$usr/x86_64-w64-mingw32/lib/zlib1.dll" "$lib/wine/x86_64-windows"
    { printf 'Wine builtin DLL' && head -c 16 /dev/zero; } |
        dd of="$lib/wine/x86_64-windows/zlib1.dll" bs=1 seek=64 conv=notrunc status=none
    mark_current "$folder" "$file"
}

# add_mpich PREFIX PIP_PLATFORM...: pip would leave out its library, which lies beside the packages.
add_mpich() {
    local tags=("${@:2}") work="$1/mpich"
    python -m pip download --quiet --only-binary :all: "${tags[@]/#/--platform=}" --dest "$work" mpich >&2
    python -m zipfile --extract "$work"/*.whl "$work"
    chmod +x "$work"/*.data/data/bin/*
    cp -r "$work"/*.data/data/* "$1"
    rm -r "$work"
}

# set_up_python FOLDER CONDA_PLATFORM SITE PIP_PLATFORM...: another platform's Python, with the clients.
set_up_python() {
    local file="$root/tests/envs/ports.txt" tags=("${@:4}")
    is_current "$1" "$file" && return
    say "setting up $1"
    rm -rf "$1"
    CONDA_SUBDIR=$2 "$(conda_tool)" create --yes --quiet --prefix "$1" --override-channels \
        --channel conda-forge python=3.12 >&2
    # pip goes by this machine where a requirement names a system, so those are given here.
    local only_there=(colorama tzdata)
    [[ $2 == win-* ]] || only_there=(mpi4py)
    python -m pip install --quiet --root-user-action ignore --no-compile --upgrade --only-binary :all: --python-version 3.12 \
        "${tags[@]/#/--platform=}" --target "$1/$3" --requirement "$file" "${only_there[@]}" >&2
    [[ $2 == win-* ]] || add_mpich "$1" "${tags[@]}"
    python -m compileall -qq -j0 "$1/${3%/*}" || true
    mark_current "$1" "$file"
}

# use_python_of PLATFORM: sets `python` to the command for that platform's Python.
use_python_of() {
    local prefix="$state/python-$1"
    case $1 in
        "${native:?}")
            is_current "$prefix" "$root/tests/envs/ports.txt" || {
                python -m venv --clear "$prefix"
                "$prefix/bin/pip" install --quiet --only-binary :all: --requirement "$root/tests/envs/ports.txt"
                [[ $1 != linux-* ]] || "$prefix/bin/pip" install --quiet --only-binary :all: mpi4py mpich
                mark_current "$prefix" "$root/tests/envs/ports.txt"
            }
            python=("$prefix/bin/python")
            ;;
        linux-aarch64)
            set_up_python "$prefix" "$1" lib/python3.12/site-packages manylinux{2014,_2_27,_2_28}_aarch64
            # qemu then runs the children too. An older CPU is quicker to emulate.
            export QEMU_EXECVE="$state/$1/bin/qemu-execve-aarch64" QEMU_CPU=neoverse-n1
            export QEMU_LD_PREFIX="$state/$1/aarch64-conda-linux-gnu/sysroot"
            # qemu can't read another process's memory, as MPICH would for long messages.
            export MPIR_CVAR_CH4_CMA_ENABLE=0
            # The sysroot's loader finds no libgcc_s, which every real system has.
            cp "$prefix/lib/libgcc_s.so.1" "$QEMU_LD_PREFIX/lib64/"
            python=("$QEMU_EXECVE" "$prefix/bin/python3.12")
            ;;
        windows-x86_64)
            [[ -v WINE ]] || set_up_wine
            set_up_python "$prefix" win-64 Lib/site-packages win_amd64
            export WINEPREFIX="$state/wine-prefix" WINEDEBUG=${WINEDEBUG--all} LC_ALL=C.UTF-8
            # Wine's C runtime lacks functions that the wheels need. conda's Python has Microsoft's.
            export WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe,winedbg.exe=;ucrtbase=n,b'
            unset DISPLAY
            python=("${WINE:-$state/wine/usr/lib/wine/wine64}" "$prefix/python.exe")
            ;;
    esac
}

# test_port PLATFORM [PYTEST ARGS...]
test_port() (
    local platform=$1 python wheel kit="$root/target/port-kit"
    shift
    triple_of "$platform" >/dev/null
    package --target "$platform"
    wheel=$(cd "$root/tools/package" && python -c "from platforms import *; print(PLATFORMS['$platform'].wheel_tag)")
    if [[ $platform == macos-* && $platform != "$native" ]]; then
        rm -rf "$root/target/package/$platform/installed"
        python -m pip install --quiet --root-user-action ignore --no-deps --no-index --find-links "$root/dist/packages" \
            --platform "$wheel" --only-binary :all: --target "$root/target/package/$platform/installed" h5zwasm
        python "$root/tools/package/portability.py" "$platform" "$root/target/package/$platform/installed/h5zwasm/dist"
        say "the wheel for $platform installs and passes its checks. Only a Mac can run it"
        return
    fi
    build_test_guests
    # Other platforms must write these very chunks. On a machine of theirs, bring the file along.
    mkdir -p "$kit"
    if [[ $native == linux-x86_64 ]]; then
        (use_product && H5ZWASM_CACHE_DIR="$state/cache" python "$root/tests/support/reference.py" "$kit/reference.h5")
    fi
    if [[ $platform == linux-aarch64 && $platform != "$native" ]]; then
        conda_environment cuda tests/envs/cuda.yml
        (use_product && cd "$root/tests/support" && PATH=$PATH:$state/$platform/bin python cuda_rig.py "$kit/cuda-$platform" aarch64)
    fi
    use_python_of "$platform"
    cd "$root" || exit
    unset PYTHONPATH HDF5_PLUGIN_PATH
    # pip runs this machine's own `uname`.
    env -u QEMU_EXECVE "${python[@]}" -m pip install --quiet --no-deps --no-index --force-reinstall --no-warn-script-location \
        --root-user-action ignore --disable-pip-version-check dist/packages/h5zwasm-*-"$wheel".whl
    "${python[@]}" -m pytest -c tests/ports.ini --rootdir . "$@"
)
