# Builds for Windows, with MinGW for the Universal C Runtime.
channels:
  - conda-forge
dependencies:
  - gcc_impl_win-64=15.2
  - patchelf
