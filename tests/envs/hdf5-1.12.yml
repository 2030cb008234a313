# HDF5 1.12, with its tools and headers.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - hdf5=1.12.2=nompi*
