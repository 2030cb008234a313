# HDF5 1.12, also as a static library.
channels:
  - conda-forge
dependencies:
  - hdf5=1.12.2=nompi*
  - hdf5-static=1.12.2
  - zlib
