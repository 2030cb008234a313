# shellcheck shell=bash
# Makes the tarball and the wheel from dist/.

# stage FOLDER: what both hold. That leaves out the compressors and shims that were installed since
# the build.
stage() {
    local name files=("${stock[@]/%/.wasm}")
    rm -rf "$1"
    mkdir -p "$1"/{lib,plugin,plugin-compat}
    cp -r "${root:?}"/dist/{bin,include} "$root"/{README.md,LICENSE-*,docs} "$1"
    cp -r "$root"/dist/lib/{cmake,pkgconfig,libh5zwasm_mpi.so} "$1/lib"
    conda_environment openmpi tests/envs/openmpi.yml
    build_mpi "${state:?}/openmpi/bin/mpicc" "$1/lib/openmpi"
    (cd "$root/dist/plugin" && cp libh5zwasm.so "${files[@]}" "$1/plugin")
    (cd "$1/plugin" && sha256sum "${files[@]}" >trusted.sha256)
    for name in "${filter_ids[@]}"; do
        ((name < 256)) || cp "$root/dist/plugin-compat/libh5zwasm-$name.so" "$1/plugin-compat"
    done
    python "$root/tools/package/notices.py" >"$1/THIRD-PARTY-NOTICES"
    chmod -R u+w,go-w,a+rX "$1"
    python "$root/tools/package/portability.py" "$1"
}

# package [--stage FOLDER]: with the option, only what the wheel's hook needs.
package() {
    local name="h5zwasm-${version:?}" work="$root/target/package" out="$root/dist/packages"
    case $#:${1:-} in
        0:) ;;
        2:--stage)
            [[ ! -e $2 ]] || fail "$2 exists already"
            stage "$(realpath --canonicalize-missing "$2")"
            return
            ;;
        *) fail "package takes no arguments" ;;
    esac
    stage "$work/$name"
    rm -rf "$out"
    mkdir -p "$out"
    (cd "$root" && H5ZWASM_STAGED="$work/$name" python -m hatchling build --target wheel --directory "$out")
    # A wheel can hold no link.
    ln -s ../plugin/libh5zwasm.so "$work/$name/lib/libh5zwasm.so"
    tar --create --gzip --sort=name --owner=0 --group=0 --numeric-owner --directory "$work" \
        --file "$out/$name-linux-x86_64.tar.gz" "$name"
    echo "$out/$name-linux-x86_64.tar.gz"
}
