# Builds for Linux on Arm, and runs what it has built.
channels:
  - conda-forge
dependencies:
  - gcc_impl_linux-aarch64=15.2
  - gxx_impl_linux-aarch64=15.2
  - sysroot_linux-aarch64=2.28
  - qemu-execve-aarch64
