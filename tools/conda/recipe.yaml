# For conda-forge, whose copy takes a release's archive as its source. docs/platforms.md says how to
# build it from a checkout.
context:
  version: "0.1.0"

package:
  name: h5zwasm
  version: ${{ version }}

source:
  path: ../..

build:
  number: 0
  python:
    entry_points:
      - h5zwasm = _h5zwasm_folders:run_command
  skip: not linux
  script:
    - H5ZWASM_TOOLCHAIN="$BUILD_PREFIX" "$PYTHON" -m pip install . --no-deps --no-build-isolation -vv
    # conda's HDF5 searches this folder, so its programs need no HDF5_PLUGIN_PATH.
    - mkdir -p "$PREFIX/lib/hdf5/plugin"
    - ln -sr "$SP_DIR/h5zwasm/dist/plugin/libh5zwasm.so" "$PREFIX/lib/hdf5/plugin"
    - cp "$SP_DIR"/h5zwasm/dist/THIRD-PARTY-NOTICES .
  dynamic_linking:
    # Only a program that has this MPI loaded asks for the library that needs it.
    missing_dso_allowlist:
      - "libmpi.so.12"

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ stdlib('c') }}
    - rust 1.96.*
    - rust-std-wasm32-unknown-unknown 1.96.*
    - clang 22.*
    - libclang13 22.*
    - llvm-tools 22.*
    - cuda-nvrtc 12.0.*
    - cmake
    - make
    - zig 0.15.*
    - mpich
  host:
    - python
    - pip
    - hatchling >=1.27
  run:
    - python
    - numpy

tests:
  - script:
      - h5zwasm doctor --self-test
      - python -c "import h5py, h5zwasm; h5py.File('a.h5', 'w').create_dataset('a', data=[7] * 999, **h5zwasm.filter('lz4'))"
      - h5dump --dataset a --start 998 --count 1 a.h5 | grep '(998). 7'
    requirements:
      run:
        - h5py
        - hdf5

about:
  summary: Sandboxed WebAssembly compressors for HDF5
  license: MIT OR Apache-2.0
  license_file:
    - LICENSE-APACHE
    - LICENSE-MIT
    - THIRD-PARTY-NOTICES
