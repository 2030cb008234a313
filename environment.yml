# The toolchain and the main clients. `./dev` installs them under .dev/env. A line that ends with a
# system or a platform in brackets is for that one alone.
name: h5zwasm
channels:
  - conda-forge
dependencies:
  # The host and the guests
  - rust=1.96.0
  - rust-std-wasm32-unknown-unknown=1.96.0
  # To build and lint for other platforms
  - rust-src=1.96.0  # [linux-64]
  - clang=22
  - llvm-tools=22
  # Compiles the CUDA kernels, without a GPU. Newer drivers run the PTX of an older release.
  - cuda-nvrtc=12.0  # [linux]
  # For the MPI library's bindings
  - libclang13=22
  # The command's own HDF5, and compressors in C and C++
  - cmake
  - make
  - zig=0.15
  # The oldest glibc that the product runs on, and the packages
  - sysroot_linux-64=2.28  # [linux-64]
  - sysroot_linux-aarch64=2.28  # [linux-aarch64]
  - hatchling
  - pkg-config
  # For `dev` itself
  - bash  # [osx]
  - coreutils  # [osx]
  - diffutils  # [osx]
  - grep  # [osx]
  # Real clients
  - hdf5=1.14.6=mpi_mpich*
  - libnetcdf=*=mpi_mpich*
  - mpich
  - gfortran_impl_linux-64  # [linux-64]
  - gfortran_impl_linux-aarch64  # [linux-aarch64]
  - h5py=*=mpi_mpich*
  - mpi4py
  - python=3.12
  - numpy
  - pip
  # The demo's sample data, from the Met Office under the Open Government Licence
  - iris-sample-data
  # The benchmarks' plots
  - matplotlib-base
  # Tests. The codecs serve a second reader of the format, which shares no code with the filter.
  - pytest
  - pytest-timeout
  - pytest-xdist
  - scipy
  - lz4
  - zstandard
  # Linters
  - clang-format=22
  - ruff
  - mypy
  - shellcheck
  - actionlint
