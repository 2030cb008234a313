# shellcheck shell=bash
# The environments under .dev/. Each is made again when the file that describes it changes.

# It may be a link, as to a larger disk. The environments record their real place.
state=$(realpath --canonicalize-missing "${root:?}/.dev")

say() { printf 'dev: %s\n' "$*" >&2; }
fail() {
    say "$*"
    exit 1
}

# is_current FOLDER FILE: whether FOLDER was made, where it is now, from FILE as it is now.
is_current() { [[ -f $1/made-from && $(<"$1/made-from") == "$1 $(<"$2")" ]]; }
mark_current() { printf '%s %s' "$1" "$(<"$2")" >"$1/made-from"; }

# conda_environment NAME FILE
conda_environment() {
    local prefix="$state/$1" file="$root/$2" tool
    is_current "$prefix" "$file" && return
    # Shells often have these tools as functions, and then name the program in a variable.
    tool=$(type -P micromamba || type -P mamba || type -P conda || echo "${MAMBA_EXE:-${CONDA_EXE:-}}")
    [[ -x $tool ]] || fail "this needs micromamba, mamba or conda, and found none of them.
The smallest is micromamba, which needs no root rights:

    \"\${SHELL}\" <(curl -L micro.mamba.pm/install.sh)

Then open a new shell and try again. Other ways: https://mamba.readthedocs.io"
    say "setting up $prefix from $2"
    rm -rf "$prefix"
    CONDA_CHANNELS=conda-forge CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
        "$tool" env create --quiet --prefix "$prefix" --file "$file" >&2
    mark_current "$prefix" "$file"
}

use_toolchain() {
    conda_environment env environment.yml
    # The system's compiler links against nothing of conda's, so the result runs outside it.
    local compiler
    compiler=$(PATH=/usr/bin:/bin type -P gcc || echo "$state/env/bin/x86_64-conda-linux-gnu-gcc")
    export CC=$compiler CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=$compiler
    export PATH="$state/env/bin:$PATH" PYTHONNOUSERSITE=1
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

# The other versions of HDF5 that the tests drive.
set_up_clients() {
    local file
    for file in "$root"/tests/envs/*.yml; do
        conda_environment "$(basename "$file" .yml)" "${file#"$root"/}"
    done
    set_up_wheels
}
