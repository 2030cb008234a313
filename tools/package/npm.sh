# shellcheck shell=bash
# The JavaScript package.

# Puts Node and the tools of js/package-lock.json within reach.
use_node() {
    local folder="${root:?}/js/node_modules"
    conda_environment node tools/js.yml
    export PATH="$PATH:$folder/.bin"
    PATH="${state:?}/node/bin:$PATH"
    is_current "$folder" "$root/js/package-lock.json" && return
    say "setting up $folder"
    (cd "$root/js" && npm ci --ignore-scripts --loglevel=error >&2)
    mark_current "$folder" "$root/js/package-lock.json"
}

lint_javascript() (
    use_node
    cd "$root" || exit
    cargo fmt --check --manifest-path js/reader/Cargo.toml
    guest_cargo js/reader clippy -- -D warnings
    prettier --config js/.prettierrc.json --log-level warn --check '{benches,examples,js,tests}/**/*.{css,html,js,mjs,ts}'
    eslint --config js/eslint.config.js benches examples js tests
    tsc --project js --noEmit
    tsc --project js/tsconfig.scripts.json
)

# Makes dist/packages/h5zwasm-VERSION.tgz from the compressors in dist/.
package_npm() (
    local staged="$root/target/package/npm" name
    use_node
    rm -rf "$staged"
    mkdir -p "$staged"/wasm/{bridge,reader} "$root/dist/packages"
    cd "$root/js" || exit
    tsc --outDir "$staged/lib"
    guest_cargo js/reader build --quiet
    cp "${modules:?}/h5zwasm_reader.wasm" "$staged/wasm/reader/reader.wasm"
    # HDF5 loads each library in a plugin folder, so this one has a folder to itself.
    clang --no-default-config --target=wasm32-unknown-emscripten -O2 -Wall -Werror -fPIC \
        -fvisibility=hidden -nostdlib -c bridge.c -o "$staged.o"
    zig wasm-ld --experimental-pic -shared --strip-all "$staged.o" -o "$staged/wasm/bridge/libh5zwasm.so"
    for name in "$root"/guests/compressors/*; do
        cp "$root/dist/plugin/${name##*/}.wasm" "$staged/wasm"
    done
    cp package.json "$root"/LICENSE-* "$staged"
    cp "$root/docs/javascript.md" "$staged/README.md"
    python "$root/tools/package/notices.py" >"$staged/THIRD-PARTY-NOTICES"
    cd "$staged" || exit
    npm pkg delete devDependencies
    npm pkg set "version=${version:?}"
    echo "$root/dist/packages/$(npm pack --loglevel=error --pack-destination "$root/dist/packages")"
)
