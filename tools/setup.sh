# shellcheck shell=bash
# The environments under .dev/. Each is made again when the file that describes it changes.

# Until the toolchain is in use, this must also work with the bash 3 and the BSD tools of macOS.

# It may be a link, as to a larger disk. The environments record their real place.
state=${root:?}/.dev
[[ ! -L $state ]] || (cd "$root" && mkdir -p "$(readlink .dev)")
mkdir -p "$state"
state=$(cd "$state" && pwd -P)

say() { printf 'dev: %s\n' "$*" >&2; }
fail() {
    say "$*"
    exit 1
}

# This machine, by our name for it and by conda's.
case $(uname -s)-$(uname -m) in
    Linux-x86_64) native=linux-x86_64 conda_platform=linux-64 ;;
    Linux-aarch64) native=linux-aarch64 conda_platform=linux-aarch64 ;;
    Darwin-arm64) native=macos-arm64 conda_platform=osx-arm64 ;;
    Darwin-x86_64) native=macos-x86_64 conda_platform=osx-64 ;;
    *) fail "this works on Linux and macOS, on x86-64 and Arm. docs/platforms.md says how to build on Windows" ;;
esac

# is_current FOLDER FILE: whether FOLDER was made, where it is now, from FILE as it is now.
is_current() { [[ -f $1/made-from && $(<"$1/made-from") == "$1 $(<"$2")" ]]; }
mark_current() { printf '%s %s' "$1" "$(<"$2")" >"$1/made-from"; }

# for_this_machine FILE: its lines, but for those that end with another system or platform of conda's,
# as in `# [linux]` or `# [linux-64]`.
for_this_machine() {
    sed -E -e "s/ +# \[(${conda_platform%-*}|$conda_platform)\]$//" -e '/ # \[[a-z0-9-]+\]$/d' "$1"
}

conda_tool() {
    local tool
    # Shells often have these tools as functions, and then name the program in a variable.
    tool=$(type -P micromamba || type -P mamba || type -P conda || echo "${MAMBA_EXE:-${CONDA_EXE:-}}")
    [[ -x $tool ]] || fail "this needs micromamba, mamba or conda, and found none of them.
The smallest is micromamba, which needs no root rights:

    \"\${SHELL}\" <(curl -L micro.mamba.pm/install.sh)

Then open a new shell and try again. Other ways: https://mamba.readthedocs.io"
    echo "$tool"
}

# conda_environment NAME FILE
conda_environment() {
    local prefix="$state/$1" file="$state/${1//\//-}.$$.yml" tool
    is_current "$prefix" "$root/$2" && return
    tool=$(conda_tool)
    say "setting up $prefix from $2"
    rm -rf "$prefix"
    for_this_machine "$root/$2" >"$file"
    CONDA_CHANNELS=conda-forge CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
        "$tool" env create --quiet --prefix "$prefix" --file "$file" >&2
    rm "$file"
    mark_current "$prefix" "$root/$2"
}

# A distribution that builds with its own tools names their prefix in H5ZWASM_TOOLCHAIN.
toolchain=${H5ZWASM_TOOLCHAIN:-$state/env}

use_toolchain() {
    # The tests share this cache, so that zig builds its C and C++ libraries once.
    export PYTHONNOUSERSITE=1 ZIG_GLOBAL_CACHE_DIR="$state/zig"
    if [[ -n ${H5ZWASM_TOOLCHAIN:-} ]]; then
        export H5ZWASM_SYSROOT=''
        unset CARGO_TARGET_DIR CARGO_BUILD_TARGET
        return
    fi
    conda_environment env environment.yml
    # The system's compiler links against nothing of conda's, so the result runs outside it.
    local cpu=${native#*-}
    if [[ $native == macos-* ]]; then
        xcode-select -p >/dev/null || fail "this needs Apple's compiler; run: xcode-select --install"
        export CC=/usr/bin/cc
        export CARGO_TARGET_AARCH64_APPLE_DARWIN_LINKER=$CC CARGO_TARGET_X86_64_APPLE_DARWIN_LINKER=$CC
    else
        CC=$(PATH=/usr/bin:/bin type -P gcc || echo "$toolchain/bin/$cpu-conda-linux-gnu-gcc")
        export CC "CARGO_TARGET_$(echo "$cpu" | tr '[:lower:]' '[:upper:]')_UNKNOWN_LINUX_GNU_LINKER=$CC"
        # .cargo/config.toml names that of x86-64.
        [[ $cpu == x86_64 ]] || export H5ZWASM_SYSROOT=${H5ZWASM_SYSROOT-$toolchain/$cpu-conda-linux-gnu/sysroot}
    fi
    [[ $PATH == "$toolchain/bin:"* ]] || export PATH="$toolchain/bin:$PATH"
    # These would override the project's own settings, or send its output elsewhere.
    unset RUSTFLAGS CFLAGS CARGO_TARGET_DIR CARGO_BUILD_TARGET
}

# The wheels of h5py, netCDF4 and hdf5plugin, which bring their own copies of HDF5.
set_up_wheels() {
    local folder="$state/wheels" file="$root/tests/envs/wheels.txt"
    is_current "$folder" "$file" && return
    say "setting up $folder"
    python -m venv --clear "$folder"
    "$folder/bin/pip" install --quiet --only-binary :all: --requirement "$file" >&2
    mark_current "$folder" "$file"
}

# The same with the compressors that only the benchmarks need.
set_up_peers() {
    local mark="$state/wheels/peers" file="$root/benches/peers.txt"
    set_up_wheels
    is_current "$mark" "$file" && return
    "$state/wheels/bin/pip" install --quiet --only-binary :all: --requirement "$file" >&2
    mkdir -p "$mark"
    mark_current "$mark" "$file"
}

set_up_numcodecs() {
    local folder="$state/numcodecs" file="$root/tests/envs/numcodecs.txt"
    is_current "$folder" "$file" && return
    rm -rf "$folder"
    "$state/wheels/bin/pip" download --quiet --no-deps --dest "$folder" --requirement "$file" >&2
    mark_current "$folder" "$file"
}

# The other versions of HDF5 that the tests drive.
set_up_clients() {
    local file
    for file in "$root"/tests/envs/*.yml; do
        conda_environment "$(basename "$file" .yml)" "${file#"$root"/}"
    done
    set_up_wheels
    set_up_numcodecs
}
