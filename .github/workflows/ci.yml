# Builds and tests on each platform's own machines.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  linux-x86_64:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: ./dev lint --all
      # The real arrays are not in the repository. Without CI, the tests that need them are skipped.
      - run: env --unset=CI ./dev test
      - run: ./dev test-port linux-x86_64
      # The other platforms must write the chunks of reference.h5, and Windows builds no guests.
      - uses: actions/upload-artifact@v4
        with:
          name: kit
          path: |
            dist/include
            dist/lib/cmake
            dist/lib/pkgconfig
            dist/notices
            dist/plugin/*.wasm
            target/port-kit/reference.h5
            target/test-guests
      - uses: actions/upload-artifact@v4
        with:
          name: packages-linux-x86_64
          path: dist/packages

  unix:
    name: ${{ matrix.platform }}
    needs: linux-x86_64
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-aarch64, machine: ubuntu-24.04-arm }
          - { platform: macos-arm64, machine: macos-15 }
          - { platform: macos-x86_64, machine: macos-15-intel }
    runs-on: ${{ matrix.machine }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: actions/download-artifact@v5
        with:
          name: kit
      # Its packages are not kept. Those that ship are built on x86-64 Linux, with one set of compressors.
      - run: ./dev test-port ${{ matrix.platform }}

  windows-x86_64:
    needs: linux-x86_64
    runs-on: windows-2025
    timeout-minutes: 90
    env:
      CMAKE_GENERATOR: Ninja
      RUSTUP_TOOLCHAIN: 1.96.0-x86_64-pc-windows-gnu
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          name: kit
      - uses: msys2/setup-msys2@v2
        id: msys2
        with:
          msystem: UCRT64
          pacboy: gcc:p llvm-tools:p
      - run: echo "$MSYS2/ucrt64/bin" >>"$GITHUB_PATH"
        env:
          MSYS2: ${{ steps.msys2.outputs.msys2-location }}
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: python -m pip install hatchling --requirement tests/envs/ports.txt
      - run: python tools/package/make.py windows-x86_64
      - run: python -m pip install --no-deps dist/packages/*.whl
      - run: python -m pytest -c tests/ports.ini --rootdir .
      - uses: actions/upload-artifact@v4
        with:
          name: packages-windows-x86_64
          path: dist/packages
