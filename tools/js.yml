# Builds, checks and runs the JavaScript package.
channels:
  - conda-forge
dependencies:
  - nodejs=22
