# shellcheck shell=bash
# Sets up what make.py needs to make a platform's wheel and archive.

# stage_mpi PLATFORM FOLDER: the MPI libraries for both families of MPI.
stage_mpi() {
    local mpich="${toolchain:?}/bin/mpicc" openmpi="${state:?}/openmpi/bin/mpicc"
    rm -rf "$2"
    mkdir -p "$2"
    [[ $1 == linux-* ]] || return 0
    if [[ $1 != "${native:?}" ]]; then
        mpich=$(cross_mpicc "$toolchain" libmpi.so.12)
        openmpi=$(cross_mpicc "$state/openmpi" libmpi.so.40)
    fi
    build_mpi "$mpich" "$2"
    [[ -v H5ZWASM_TOOLCHAIN ]] || build_mpi "$openmpi" "$2/openmpi"
}

# package [--target PLATFORM] [--stage FOLDER]: with a folder, only what the wheel's hook needs.
package() (
    local platform=$native options=()
    while (($# > 0)); do
        case $1:$# in
            --target=*) platform=${1#*=} ;;
            --target:1 | --stage:1) fail "$1 needs a value" ;;
            --target:*) platform=$2 && shift ;;
            --stage:*)
                [[ ! -e $2 ]] || fail "$2 exists already"
                options=(--stage "$(realpath --canonicalize-missing "$2")")
                shift
                ;;
            *) fail "package takes only --target PLATFORM, not '$1'" ;;
        esac
        shift
    done
    triple_of "$platform" >/dev/null
    build
    if [[ $platform == linux-* && ! -v H5ZWASM_TOOLCHAIN ]]; then
        conda_environment openmpi tests/envs/openmpi.yml
    fi
    if [[ $platform != "$native" && $platform != *-x86_64 ]]; then
        (cd "${root:?}" && cargo build --release --locked --bin precompile --features h5zwasm/arm-compiler)
    fi
    [[ $platform == "$native" ]] || use_cross_toolchain "$platform"
    local mpi="${root:?}/target/package/mpi"
    stage_mpi "$platform" "$mpi"
    H5ZWASM_CACHE_DIR="$state/cache" python "$root/tools/package/make.py" "$platform" --mpi "$mpi" "${options[@]}"
    # It serves all platforms, and pip's build needs only the stage.
    [[ $platform != "$native" || ${#options[@]} -gt 0 ]] || package_npm
)
