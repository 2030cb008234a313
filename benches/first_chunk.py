"""Prints the seconds that this process takes for its first chunk, loading the filter included.

`first_chunk.py FILE FILTER_ID CD_VALUES...` writes the chunk, and `first_chunk.py FILE` reads it.
"""

import sys
import time

import h5py
import numpy as np

path, numbers = sys.argv[1], [int(number) for number in sys.argv[2:]]
data = np.sin(np.arange(1 << 18, dtype=np.float32) / 100)

start = time.perf_counter()
with h5py.File(path, "w" if numbers else "r") as file:
    if numbers:
        options = {"compression": numbers[0], "compression_opts": tuple(numbers[1:])}
        file.create_dataset("data", data=data, chunks=data.shape, **options)
    else:
        file["data"][...]
print(time.perf_counter() - start)
