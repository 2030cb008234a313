# The other family of MPI.
channels:
  - conda-forge
dependencies:
  - openmpi
