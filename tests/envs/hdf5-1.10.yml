# The oldest HDF5 that the filter serves.
channels:
  - conda-forge
dependencies:
  - hdf5=1.10.6=nompi*
