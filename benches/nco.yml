# The peer for folders of netCDF files.
channels:
  - conda-forge
dependencies:
  - nco=5.3.7
