"""An interpreter of the PTX that NVRTC makes, which finds races and bad accesses.

It shares nothing with the kernels' source, or with the mock's way of running that on the CPU.
It knows only the instructions that our kernels use, and names any other that it meets.
"""
