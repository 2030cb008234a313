# shellcheck shell=bash
# Building for other platforms, on x86-64 Linux. conda has no current standard library for most of
# them, so cargo builds that from its source.

# triple_of PLATFORM
triple_of() {
    case $1 in
        linux-x86_64) echo x86_64-unknown-linux-gnu ;;
        linux-aarch64) echo aarch64-unknown-linux-gnu ;;
        windows-x86_64) echo x86_64-pc-windows-gnu ;;
        macos-arm64) echo aarch64-apple-darwin ;;
        macos-x86_64) echo x86_64-apple-darwin ;;
        *) fail "there is no platform '$1'. Take linux-x86_64, linux-aarch64, windows-x86_64, macos-arm64 or macos-x86_64" ;;
    esac
}

# Stands in for Apple's SDK, which may not be redistributed: zig's copy of the open headers, and
# its list of what libSystem exports.
set_up_macos_sdk() {
    local sdk="${state:?}/MacOSX.sdk" libc="${toolchain:?}/lib/zig/libc" name
    mkdir -p "$sdk/usr/lib"
    ln -sfn "$libc/include/any-macos-any" "$sdk/usr/include"
    for name in System c m dl; do
        ln -sfn "$libc/darwin/libSystem.tbd" "$sdk/usr/lib/lib$name.tbd"
    done
    # The libc crate links this, and we call nothing in it.
    printf '%s\n' '--- !tapi-tbd' 'tbd-version: 4' 'targets: [ arm64-macos, x86_64-macos ]' \
        'install-name: /usr/lib/libiconv.2.dylib' ... >"$sdk/usr/lib/libiconv.tbd"
    export SDKROOT=$sdk
}

# use_cross_toolchain PLATFORM: after this, cargo builds for that platform. Call it in a subshell.
use_cross_toolchain() {
    local triple compiler archiver linker flags=()
    triple=$(triple_of "$1")
    [[ ${native:?} == linux-x86_64 ]] || fail "only x86-64 Linux builds for other platforms"
    case $1 in
        linux-aarch64 | windows-x86_64)
            conda_environment "$1" "tools/ports/$1.yml"
            export PATH="$PATH:$state/$1/bin"
            compiler=aarch64-conda-linux-gnu-gcc
            [[ $1 == linux-* ]] || compiler=x86_64-w64-mingw32-gcc
            archiver=${compiler%gcc}ar linker=$compiler
            # conda's gcc would write its own folder into everything that it links.
            find "$state/$1/lib/gcc" -name specs -exec sed -i -E 's/%\{!static:-rpath [^}]*\}//' {} +
            export BINDGEN_EXTRA_CLANG_ARGS_aarch64_unknown_linux_gnu="'--sysroot=$state/$1/aarch64-conda-linux-gnu/sysroot'"
            ;;
        macos-*)
            set_up_macos_sdk
            compiler=clang archiver=llvm-ar linker=clang
            # The linker comes with Rust.
            PATH="$PATH:$(rustc --print=target-libdir)/../bin/gcc-ld"
            flags=("-Clink-arg=--target=$triple" -Clink-arg=-fuse-ld=lld)
            export "CFLAGS_${triple//-/_}=-fuse-ld=lld -Wno-unused-command-line-argument"
            ;;
    esac
    local lower=${triple//-/_}
    export "CC_$lower=$compiler" "AR_$lower=$archiver" "CARGO_TARGET_${lower^^}_LINKER=$linker"
    export "CARGO_TARGET_${lower^^}_RUSTFLAGS=${flags[*]}"
    export CARGO_BUILD_TARGET=$triple CARGO_TARGET_DIR="${root:?}/target/ports"
    export RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_STD=std,panic_unwind H5ZWASM_SYSROOT=''
}

# cross_mpicc PREFIX LIBRARY: prints a stand-in for mpicc that builds for Arm Linux. An MPI's header
# is the same there, and the linker needs only the library's name and one of its functions.
cross_mpicc() {
    local folder="$state/linux-aarch64/$2"
    mkdir -p "$folder"
    echo 'void MPI_Initialized(void) {}' |
        aarch64-conda-linux-gnu-gcc -shared -x c - "-Wl,-soname,$2" -o "$folder/libmpi.so"
    cat >"$folder/mpicc" <<TEXT
#!/bin/sh
[ "\$1" = -show ] || exec aarch64-conda-linux-gnu-gcc '-I$1/include' "\$@"
echo "cc '-I$1/include' '-L$folder' -lmpi"
TEXT
    chmod +x "$folder/mpicc"
    echo "$folder/mpicc"
}

# lint_ports [--all]: clippy for the other platforms. It takes the crate that has all the code which
# differs between them, or else every crate. No C is compiled, so it needs none of their toolchains.
lint_ports() (
    local platform triple hdf5 options=()
    # HDF5's bindings read only its version and its settings, which this platform's build has too.
    hdf5=$(find "$root"/target/release/build/hdf5-metno-src-*/out/include/H5pubconf.h | tail -n 1)
    hdf5=${hdf5%/include/*}
    for platform in linux-aarch64 windows-x86_64 macos-arm64 macos-x86_64; do
        triple=$(triple_of "$platform")
        export "CC_${triple//-/_}=$root/tools/ports/no-compiler" "AR_${triple//-/_}=true"
        options+=("--target=$triple")
        options+=("--config=target.$triple.hdf5src."{"root='$hdf5'","include='$hdf5/include'","library='hdf5'","zlib='z'"})
    done
    (($# > 0)) || options+=(--package=h5zwasm-platform)
    export CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUSTFLAGS=-Cdlltool=llvm-dlltool
    export RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_STD=std,panic_unwind CARGO_TARGET_DIR="$root/target/lint-ports"
    # That one lint errs under MinGW.
    cargo clippy --release --locked "${options[@]}" -- -D warnings -A clippy::missing_const_for_thread_local

    local headers="$toolchain/lib/zig/libc/include"
    local check=(clang --no-default-config -nostdlibinc -fsyntax-only -Wall -Werror '-DLIBRARY=""')
    "${check[@]}" --target=x86_64-w64-mingw32 -idirafter "$headers/any-windows-any" platform/shim/{shim,windows}.c
    "${check[@]}" --target=arm64-apple-macos11 -idirafter "$headers/any-macos-any" platform/shim/{shim,unix}.c
)
