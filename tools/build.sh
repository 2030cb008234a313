# shellcheck shell=bash
# Builds the host and the guests, and lays them out under dist/.

stock=("${root:?}"/guests/{compressors,metrics}/*)
stock=("${stock[@]##*/}")
mapfile -t filter_ids < <(grep -hsoP '^(name = "filter_|add_executable\(filter-)\K\d+' \
    "${root:?}"/guests/{filters/*/Cargo.toml,CMakeLists.txt})
stock+=("${filter_ids[@]/#/filter-}")
mapfile -t cpp_guests < <(grep -oP '^add_executable\(\K\S+' "${root:?}/guests/CMakeLists.txt")
cpp_project="${root:?}/target/guests/cpp"
version=$(grep -m1 -oP '^version = "\K[^"]+' "${root:?}/Cargo.toml")
modules="${root:?}/target/guests/wasm32-unknown-unknown/release"
suffix=so
[[ ${native:?} == linux-* ]] || suffix=dylib

# guest_cargo WORKSPACE COMMAND [ARGS...]
guest_cargo() (
    cd "$root/$1" || exit
    # A distribution's flags are for its own CPU.
    unset CFLAGS CPPFLAGS RUSTFLAGS
    cargo "$2" --release --locked --target wasm32-unknown-unknown --target-dir "$root/target/guests" "${@:3}"
)

# mpi_cargo MPICC COMMAND [ARGS...]: each MPI gets a target folder, as cargo doesn't notice a change.
mpi_target() { echo "$root/target/mpi-$("$1" -show | sed 's/^[^ ]*//' | cksum | cut -d' ' -f1)"; }
mpi_cargo() (
    cd "$root" || exit
    local target other
    target=$(mpi_target "$1")
    other=$(find "$root/target" -maxdepth 2 -path '*/mpi-*/release' -print -quit 2>/dev/null || true)
    # Most of the time goes into bindgen, which is the same for any MPI.
    if [[ ! -d $target && -n $other ]]; then
        mkdir "$target"
        cp -a "$other" "$target"
        env -u CARGO_BUILD_TARGET cargo clean --quiet --release --manifest-path mpi/Cargo.toml --target-dir "$target" \
            --package mpi-sys --package h5zwasm-mpi
    fi
    MPICC=$1 MPICH_CC=$CC OMPI_CC=$CC LIBCLANG_PATH="${toolchain:?}/lib" cargo "$2" --release --locked \
        --manifest-path "$root/mpi/Cargo.toml" --target-dir "$target" "${@:3}"
)

# build_mpi MPICC FOLDER
build_mpi() {
    mpi_cargo "$1" build --quiet
    place "$(mpi_target "$1")/${CARGO_BUILD_TARGET:-}/release/libh5zwasm_mpi.so" "$2/libh5zwasm_mpi.so"
}

# place SOURCE DESTINATION: replaces a file in one step, since a running program may be using it.
place() {
    cmp --silent "$1" "$2" && return
    mkdir -p "$(dirname "$2")"
    cp "$1" "$(dirname "$2")/.new.$$"
    mv "$(dirname "$2")/.new.$$" "$2"
}

command_here() { H5ZWASM_CACHE_DIR="${state:?}/cache" "$root/dist/bin/h5zwasm" "$@" >/dev/null; }

# componentize NAME FOLDER
componentize() {
    local module=${1/%pco/pcodec}
    if [[ " ${cpp_guests[*]} " == *" $1 "* ]]; then
        place "$cpp_project/$1.wasm" "$2/$1.wasm"
    else
        command_here build "$modules/${module/-/_}.wasm" --output "$2/$1.wasm"
    fi
}

# Builds the guests that are in C++, in a copy under target/, unless nothing has changed.
build_cpp_guests() (
    cd "$root/guests" || exit
    local file name stamp sources=(CMakeLists.txt {compressors,filters,libs}/*/*.[ch]pp)
    stamp=$(find "${sources[@]}" sdk-c ../wit ../cli/{build.rs,src/build} -type f -exec cat {} + | cksum)
    [[ ! -f $cpp_project/made-from || $(<"$cpp_project/made-from") != "$stamp" ]] || return 0
    say "building ${cpp_guests[*]}"
    for file in "${sources[@]}"; do
        place "$file" "$cpp_project/$file"
    done
    for name in "${cpp_guests[@]}"; do
        command_here build "$cpp_project" --target "$name" 2>"$cpp_project/log" ||
            fail "$(tail -n 40 "$cpp_project/log")"
    done
    echo "$stamp" >"$cpp_project/made-from"
)

# place_cpp_notices FOLDER: the licences of the code in those guests, for the packages.
place_cpp_notices() {
    local from="$cpp_project/build-wasm/cmake/sources" zig
    zig=$(cd / && zig env | grep -oP 'lib_dir = "\K[^"]+')
    zig=/${zig#/}
    place "$from"/sz3/*/SZ3/copyright-and-BSD-license.txt "$1/SZ3"
    place "$from"/sz3/*/SZ3/include/SZ3/utils/ska_hash/LICENSE.txt "$1/ska_hash, in SZ3"
    place "$from"/zstd/*/zstd/LICENSE "$1/Zstandard, in SZ3"
    place "$from"/sperr/*/lib/SPERR/LICENSE "$1/SPERR"
    place "$zig/libc/wasi/LICENSE-MIT" "$1/wasi-libc"
    place "$zig/libc/musl/COPYRIGHT" "$1/musl, in wasi-libc"
    place "$zig/libcxx/LICENSE.TXT" "$1/libc++"
    place "$zig/libcxxabi/LICENSE.TXT" "$1/libc++abi"
}

build() {
    local dist="$root/dist" name quiet=(--quiet)
    if [[ ! -d $dist ]]; then
        say "building; the first time takes some minutes"
        quiet=()
    fi
    (cd "$root" && cargo build "${quiet[@]}" --release --locked)
    guest_cargo guests build "${quiet[@]}"

    place "$root/target/release/libh5zwasm_hdf5.$suffix" "$dist/plugin/libh5zwasm.$suffix"
    place "$root/target/release/h5zwasm" "$dist/bin/h5zwasm"
    for name in "$root"/hdf5-filter/include/*; do
        place "$name" "$dist/include/${name##*/}"
    done
    [[ $native != linux-* ]] || build_mpi "$toolchain/bin/mpicc" "$dist/lib"
    # A link, so that programs which call the C API share one runtime with the filter.
    mkdir -p "$dist/lib"
    ln -sfn "../plugin/libh5zwasm.$suffix" "$dist/lib/libh5zwasm.$suffix"
    for name in pkgconfig/h5zwasm.pc cmake/h5zwasm/h5zwasm-config{,-version}.cmake; do
        sed "s/@VERSION@/$version/" "$root/hdf5-filter/link/${name##*/}" >"$modules/filled-in"
        place "$modules/filled-in" "$dist/lib/$name"
    done

    build_cpp_guests
    place_cpp_notices "$dist/notices"
    for name in "${stock[@]}"; do
        componentize "$name" "$dist/plugin"
    done
    for name in "${filter_ids[@]}"; do
        ((name < 256)) || command_here shim "$name" --output "$dist/plugin-compat"
    done
    local files=("${stock[@]/%/.wasm}")
    {
        # The user's own lines stay.
        grep -sv -F "${files[@]/#/--regexp=  }" "$dist/plugin/trusted.sha256" || true
        (cd "$dist/plugin" && sha256sum "${files[@]}")
    } | sort >"$modules/trusted.sha256"
    place "$modules/trusted.sha256" "$dist/plugin/trusted.sha256"
    "$root/target/release/precompile" here "$dist/plugin" "${stock[@]}"
}

# build_for_demo FOLDER: a plugin folder with the filter and the compressors that the demo shows.
build_for_demo() {
    local name names=(auto bitshuffle lz4 quant shuffle zstd) quiet=(--quiet)
    if [[ ! -d $root/target ]]; then
        say "building; the first time takes some minutes"
        quiet=()
    fi
    # Choosing targets, and not packages, keeps the features of a full build, which then reuses all.
    (cd "$root" && cargo build "${quiet[@]}" --release --locked --lib --bin componentize)
    # For the guests that isn't possible, so after a full build it is quicker to ask for all.
    local packages=("${names[@]/#/--package=h5zwasm-}")
    [[ ! -d $root/dist/plugin ]] || packages=()
    guest_cargo guests build "${quiet[@]}" "${packages[@]}"
    place "$root/target/release/libh5zwasm_hdf5.$suffix" "$1/libh5zwasm.$suffix"
    for name in "${names[@]}"; do
        "$root/target/release/componentize" "$modules/$name.wasm" "$modules/component"
        place "$modules/component" "$1/$name.wasm"
    done
    (cd "$1" && sha256sum "${names[@]/%/.wasm}") >"$modules/trusted.sha256"
    place "$modules/trusted.sha256" "$1/trusted.sha256"
}

build_test_guests() {
    guest_cargo tests/guests build --quiet
    local name
    for name in faulty filter-40000 jobs offload plain ranks; do
        componentize "$name" "$root/target/test-guests"
    done
}

# gpu_bundle FOLDER: all that a machine with Python, h5py and CuPy needs to try the kernels.
gpu_bundle() {
    local name
    for name in libh5zwasm.so {auto,bitshuffle,lz4,multires,quant,shuffle,zstd}.wasm trusted.sha256; do
        place "$root/dist/plugin/$name" "$1/plugin/$name"
    done
    # Of this code, the next line keeps what those compressors need.
    cp -R "$root/dist/plugin/precompiled" "$1/plugin"
    "$root/target/release/precompile" here "$1/plugin" auto bitshuffle lz4 multires quant shuffle zstd
    for name in "$root"/python/*.py "$root"/python/h5zwasm/*.py; do
        place "$name" "$1/${name#"$root"/python/}"
    done
    for name in "$root"/benches/gpu/*.py; do
        place "$name" "$1/${name##*/}"
    done
    say "made $1. Copy it to the machine with the GPU, and there run: python $(basename "$1")/check.py"
}
