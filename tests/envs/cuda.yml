# ptxas assembles the kernels, and the mock of the driver is built against NVIDIA's header.
channels:
  - conda-forge
dependencies:
  - cuda-nvcc-tools=12.4
  - cuda-cudart-dev_linux-64=12.4
