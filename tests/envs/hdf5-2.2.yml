# The newest HDF5 that the filter serves, and netCDF's tools.
channels:
  - conda-forge
dependencies:
  - hdf5=2.2.0=nompi*
  - libnetcdf
